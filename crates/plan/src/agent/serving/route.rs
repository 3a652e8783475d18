//! The backends of a route. While traffic is split, a Service's place there is taken by its *branches*:
//! one Service for each Release.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use slipway_api::annotation;
use slipway_api::rendered::items;

use super::route_note::{self, Noted};

const MAX_WEIGHT: i64 = 1_000_000;

type Note = route_note::Note<Entry>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Entry {
    branches: BTreeSet<String>,
    /// What it had where it was a rule's only backend.
    weight: Option<i64>,
    /// Makes a late write for older weights fail.
    stamp: String,
}

impl Noted for Entry {
    const ANNOTATION: &str = annotation::ROUTED;
}

/// By Service: its branches and their weights.
pub(super) type Splits<'a> = BTreeMap<&'a str, Vec<(String, i32)>>;

fn backend_lists(route: &mut Value) -> impl Iterator<Item = &mut Vec<Value>> {
    let rules = route.pointer_mut("/spec/rules").and_then(Value::as_array_mut).into_iter().flatten();
    rules.filter_map(|rule| rule.get_mut("backendRefs")?.as_array_mut())
}

/// Its name, if it is a Service beside the route.
pub(super) fn service_of<'a>(backend: &'a Value, namespace: &Value) -> Option<&'a str> {
    let is = |field: &str, default: &Value| backend[field].is_null() || backend[field] == *default;
    backend["name"]
        .as_str()
        .filter(|_| is("kind", &json!("Service")) && is("group", &json!("")) && is("namespace", namespace))
}

pub(super) fn weight(backend: &Value) -> i64 {
    backend["weight"].as_i64().unwrap_or(1)
}

pub(super) fn leads_to(route: &Value, service: &str) -> bool {
    let mut backends = items(&route["spec"]["rules"]).iter().flat_map(|rule| items(&rule["backendRefs"]));
    backends.any(|backend| service_of(backend, &route["metadata"]["namespace"]) == Some(service))
}

pub(super) fn is_split(route: &Value, service: &str) -> bool {
    Note::of(route)
        .services
        .get(service)
        .is_some_and(|entry| entry.branches.iter().any(|branch| leads_to(route, branch)))
}

/// The route as its author wrote it, as far as these Services are concerned.
pub(super) fn joined(route: &Value, services: &[&str]) -> Value {
    let (mut note, namespace, mut route) = (Note::of(route), &route["metadata"]["namespace"], route.clone());
    let own: BTreeMap<_, _> =
        services.iter().filter_map(|service| note.services.remove_entry(*service)).collect();
    for backends in backend_lists(&mut route) {
        let mut kept: Vec<(Value, bool)> = Vec::new();
        for mut backend in backends.drain(..) {
            let service = service_of(&backend, namespace)
                .and_then(|name| own.iter().find(|it| it.1.branches.contains(name)))
                .map(|it| it.0);
            service.into_iter().for_each(|service| backend["name"] = service.as_str().into());
            let is_twin =
                |it: &Value| ["name", "port", "filters"].iter().all(|field| it[field] == backend[field]);
            match kept
                .last_mut()
                .filter(|(last, was_branch)| *was_branch && service.is_some() && is_twin(last))
            {
                Some((twin, _)) => twin["weight"] = (weight(twin) + weight(&backend)).into(),
                None => kept.push((backend, service.is_some())),
            }
        }
        if let [(only, true)] = &mut kept[..] {
            only["weight"] = only["name"].as_str().and_then(|name| own.get(name)?.weight).unwrap_or(1).into();
        }
        backends.extend(kept.into_iter().map(|(backend, _)| backend));
    }
    note.put_on(&mut route);
    route
}

/// Beside other backends, the branches share their Service's weight, so that those keep their part.
pub(super) fn split(joined: &Value, splits: &Splits, stamp: &str) -> Result<Value, String> {
    let (mut route, mut note) = (joined.clone(), Note::of(joined));
    for backends in backend_lists(&mut route) {
        let is_alone = backends.len() == 1;
        for backend in std::mem::take(backends) {
            let found = service_of(&backend, &joined["metadata"]["namespace"])
                .and_then(|name| splits.get_key_value(name));
            let Some((service, branches)) = found.filter(|_| weight(&backend) > 0) else {
                backends.push(backend);
                continue;
            };
            let weights = Vec::from_iter(branches.iter().map(|(_, weight)| i64::from(*weight)));
            let total = if is_alone { weights.iter().sum::<i64>().min(MAX_WEIGHT) } else { weight(&backend) };
            let parts = share_out(total, &weights).ok_or_else(|| {
                format!("the weight {total} of its backend {service:?} is too small to be split; multiply that rule's weights by 100")
            })?;
            let entry = note.services.entry((*service).into()).or_default();
            (entry.stamp, entry.weight) = (stamp.into(), entry.weight.or(is_alone.then(|| weight(&backend))));
            for ((name, _), part) in branches.iter().zip(parts) {
                let mut branch = backend.clone();
                (branch["name"], branch["weight"]) = (name.as_str().into(), part.into());
                entry.branches.insert(name.clone());
                backends.push(branch);
            }
        }
    }
    note.put_on(&mut route);
    Ok(route)
}

/// A chart's route as it is to be written over `live`. With the chart's own backend, a canary would get its pods' share.
pub fn with_split(rendered: Value, live: &Value) -> Value {
    let (note, namespace) = (Note::of(live), &live["metadata"]["namespace"]);
    let weights = |entry: &Entry| {
        let branch =
            |it| Some((entry.branches.get(service_of(it, namespace)?)?.clone(), weight(it).try_into().ok()?));
        let rules = items(&live["spec"]["rules"]).iter();
        let mut by_rule =
            rules.map(|rule| Vec::from_iter(items(&rule["backendRefs"]).iter().filter_map(branch)));
        by_rule.find(|it| !it.is_empty())
    };
    let splits =
        Splits::from_iter(note.services.iter().filter_map(|(name, it)| Some((&**name, weights(it)?))));
    if splits.is_empty() {
        return rendered;
    }
    let mut whole = rendered.clone();
    Note::default().put_on(&mut whole);
    whole["metadata"]["namespace"] = namespace.clone();
    split(&whole, &splits, "").unwrap_or(rendered)
}

/// `None` if a part would be off by more than half a point.
fn share_out(total: i64, weights: &[i64]) -> Option<Vec<i64>> {
    let (sum, mut so_far, mut given) = (weights.iter().sum::<i64>().max(1), 0, 0);
    let part = |weight: &i64| {
        so_far += weight;
        let part = (2 * total * so_far + sum) / (2 * sum) - given;
        given += part;
        (200 * (part * sum - total * weight).abs() <= total * sum).then_some(part)
    };
    weights.iter().map(part).collect()
}

/// A mesh's route has a Service as its parent.
fn kind_of(parent: &Value) -> &str {
    parent["kind"].as_str().unwrap_or("Gateway")
}

/// Whether each of its gateways has taken its present spec. A broken backend counts only if it is one of ours.
pub(super) fn acceptance(route: &Value, branches: &[&str]) -> Result<(), String> {
    let parents = items(&route["spec"]["parentRefs"]);
    for parent in parents {
        let title = match kind_of(parent) {
            "Service" => format!("the mesh of the Service {}", parent["name"]),
            kind => format!("the {kind} {}", parent["name"]),
        };
        let is_its = |it: &&Value| {
            let told = &it["parentRef"];
            (kind_of(told), &told["name"]) == (kind_of(parent), &parent["name"])
                && ["namespace", "sectionName", "port"].iter().all(|field| {
                    told[field].is_null() || parent[field].is_null() || told[field] == parent[field]
                })
        };
        let conditions =
            items(&route["status"]["parents"]).iter().filter(is_its).flat_map(|it| items(&it["conditions"]));
        let current = Vec::from_iter(
            conditions.clone().filter(|it| it["observedGeneration"] == route["metadata"]["generation"]),
        );
        let is_refusal = |it: &&&Value| {
            it["status"] == "False"
                && (it["type"] == "Accepted"
                    || branches
                        .iter()
                        .any(|name| it["message"].as_str().is_some_and(|said| said.contains(name))))
        };
        if let Some(refusal) = current.iter().find(is_refusal) {
            return Err(format!("{title} refuses it: {} {}", refusal["reason"], refusal["message"]));
        }
        let accepts = |it: &Value| it["type"] == "Accepted" && it["status"] == "True";
        if !current.iter().any(|it| accepts(it)) {
            if conditions.clone().any(|it| accepts(it) && it["observedGeneration"].as_i64() < Some(1)) {
                return Err(format!(
                    "{title} gives no observedGeneration, so it never says which weights it has accepted; upgrade its controller, or roll out without this route"
                ));
            }
            return Err(format!("{title} has yet to accept it"));
        }
    }
    if parents.is_empty() { Err("it has no parentRefs; name a Gateway there".into()) } else { Ok(()) }
}
