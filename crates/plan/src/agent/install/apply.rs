//! What is sent for a Helm-style object. Server-side apply merges it, and leaves what others have set.

use serde_json::{Value, json};
use slipway_api::annotation;
use slipway_api::rendered::{Rendered, items};
use slipway_api::role;

use super::compare::quantity;
use super::spelling::{as_stored, remove};

/// The field manager for all that a chart sets.
pub const MANAGER: &str = "slipway-chart";
/// Those that may have set a chart's fields before the first apply.
const EARLIER_MANAGERS: [&str; 2] = ["slipway", "helm"];
/// Those count too where we have taken the object over from them. Elsewhere they are someone's edit.
const KUBECTL: [&str; 2] = ["kubectl", "kubectl-client-side-apply"];

const WITH_INJECTED_CAS: [&str; 3] =
    ["admissionregistration.k8s.io", "apiextensions.k8s.io", "apiregistration.k8s.io"];

/// What the steps write on a chart's objects, and what lets Helm have one back.
const CARRIED_ANNOTATIONS: [&str; 11] = [
    annotation::AUTOSCALED,
    annotation::MOVING,
    annotation::PAUSED,
    annotation::PREVIEWED,
    annotation::RETRIED_AT,
    annotation::ROUTED,
    annotation::SCALED_FOR,
    annotation::TOTAL,
    annotation::WRITTEN_FOR,
    "meta.helm.sh/release-name",
    "meta.helm.sh/release-namespace",
];

pub fn creation(rendered: &Value) -> Value {
    let mut object = as_stored(rendered);
    // Its deletion would take every object of its kind along.
    if rendered.is_definition() {
        set(&mut object, &["metadata", "annotations", annotation::HELM_RESOURCE_POLICY], &"keep".into());
    }
    object
}

/// The rendered object, with `live`'s values wherever the chart has no say. It applies to this version only.
pub fn configuration(rendered: &Value, live: &Value) -> Value {
    let mut wanted = creation(rendered);
    drop_unset(&mut wanted, WITH_INJECTED_CAS.contains(&rendered.group()));
    let mut carry = |path: &[&str]| set(&mut wanted, path, path.iter().fold(live, |it, key| &it[key]));
    carry(&["metadata", "uid"]);
    carry(&["metadata", "resourceVersion"]);
    CARRIED_ANNOTATIONS.iter().for_each(|key| carry(&["metadata", "annotations", key]));
    if rendered.label(MANAGED_BY).is_none() {
        carry(&["metadata", "labels", MANAGED_BY]);
    }
    // A count that the chart does not set is an autoscaler's.
    if rendered.is_stepped() || (rendered.is_workload() && rendered["spec"]["replicas"].is_null()) {
        carry(&["spec", "replicas"]);
    }
    if rendered.is_task() || rendered.is("", "PersistentVolumeClaim") {
        carry(&["spec"]);
    } else if rendered.role() == Some(role::STATEFUL) {
        carry(&["spec", "template"]);
    } else if rendered.is_shifted() {
        carry(&["spec", "selector"]);
    } else if rendered.is_stepped() {
        carry(&["spec", "selector"]);
        carry(&["metadata", "annotations", annotation::CHART_REPLICAS]);
        let selected = live["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        selected.for_each(|(key, _)| carry(&["spec", "template", "metadata", "labels", key]));
    } else if rendered["aggregationRule"].is_object() {
        carry(&["rules"]);
    }
    if rendered.is("", "PersistentVolumeClaim") && grows(rendered, live) {
        set(&mut wanted, &["spec", "resources"], &rendered["spec"]["resources"]);
    }
    wanted
}

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

/// [`configuration`], to undo outside edits. A route's split is none, nor are a preview's rules.
pub fn repair(rendered: &Value, live: &Value) -> Value {
    let mut wanted = configuration(rendered, live);
    if [annotation::ROUTED, annotation::PREVIEWED].iter().any(|note| live.annotation(note).is_some()) {
        set(&mut wanted, &["spec", "rules"], &live["spec"]["rules"]);
    }
    wanted
}

fn grows(claim: &Value, live: &Value) -> bool {
    let size = |claim: &Value| quantity(&claim["spec"]["resources"]["requests"]["storage"]);
    size(claim) > size(live) && live["status"]["phase"] == "Bound"
}

/// Null removes the field. A path through what is no map is left for the API server to refuse.
fn set(object: &mut Value, path: &[&str], value: &Value) {
    let Some((last, parents)) = path.split_last() else { return };
    if value.is_null() {
        remove(object, &String::from_iter(parents.iter().map(|key| format!("/{key}"))), last);
    } else if let Some(slot) =
        path.iter().try_fold(object, |it, key| (it.is_object() || it.is_null()).then(|| &mut it[key]))
    {
        slot.clone_from(value);
    }
}

/// To apply these would take the field from whoever fills it in.
fn drop_unset(value: &mut Value, gets_a_ca: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|it| drop_unset(it, gets_a_ca)),
        Value::Object(map) => {
            map.retain(|key, it| !(it.is_null() || (gets_a_ca && key == "caBundle" && it == "")));
            map.values_mut().for_each(|it| drop_unset(it, gets_a_ca));
        }
        _ => {}
    }
}

/// The entries of `managedFields` that hold what charts have set, and the others.
fn owners(live: &Value) -> (Vec<&Value>, Vec<&Value>) {
    let entries = items(&live["metadata"]["managedFields"]);
    let was_applied = entries.iter().any(is_our_apply);
    let is_kubectls = live.annotation(annotation::TAKEN_FROM).is_some();
    entries.iter().partition(|entry| {
        let is_one_of = |managers: [&str; 2]| managers.iter().any(|it| entry["manager"] == *it);
        let is_earlier = !was_applied && (is_one_of(EARLIER_MANAGERS) || (is_kubectls && is_one_of(KUBECTL)));
        entry["subresource"].is_null() && (entry["manager"] == MANAGER || is_earlier)
    })
}

fn is_our_apply(entry: &Value) -> bool {
    entry["manager"] == MANAGER && entry["operation"] == "Apply"
}

/// The merge patch that gives our apply the fields that a creation, Helm or an older Slipway has set. Without
/// it, those that the next chart drops would stay.
pub fn ownership_patch(live: &Value) -> Option<Value> {
    fn unite(all: &mut Value, more: &Value) {
        for (key, inner) in more.as_object().into_iter().flatten() {
            let Some(map) = all.as_object_mut() else { return };
            unite(map.entry(key).or_insert(json!({})), inner);
        }
    }
    let (ours, others) = owners(live);
    let mut united = (*ours.iter().find(|entry| !is_our_apply(entry))?).clone();
    (united["manager"], united["operation"]) = (MANAGER.into(), "Apply".into());
    ours.iter().for_each(|entry| unite(&mut united["fieldsV1"], &entry["fieldsV1"]));
    let entries = Vec::from_iter([&united].into_iter().chain(others));
    Some(
        json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": entries}}),
    )
}

/// A configuration that cannot be merged, as the whole object. Of what others have set, the metadata stays.
pub fn whole(mut configuration: Value, live: &Value) -> Value {
    let (ours, _) = owners(live);
    for field in ["labels", "annotations"] {
        for (key, value) in live["metadata"][field].as_object().into_iter().flatten() {
            let is_ours = |it: &&Value| {
                it["fieldsV1"]["f:metadata"][format!("f:{field}")][format!("f:{key}")].is_object()
            };
            if !ours.iter().any(is_ours) && configuration["metadata"][field][key].is_null() {
                set(&mut configuration, &["metadata", field, key], value);
            }
        }
    }
    ["finalizers", "ownerReferences"]
        .iter()
        .filter(|field| live["metadata"][field].is_array())
        .for_each(|field| set(&mut configuration, &["metadata", field], &live["metadata"][field]));
    configuration
}

/// Whether a trial of a write has changed more than the API server's own records.
pub fn would_change(live: &Value, tried: &Value) -> bool {
    let [live, tried] = [live, tried].map(|object| {
        let mut object = object.clone();
        remove(&mut object, "/metadata", "managedFields");
        object
    });
    live != tried
}
