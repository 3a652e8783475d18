//! Moves a share of a DaemonSet's nodes to the contender, before that takes the cluster over.
//!
//! Meanwhile the DaemonSet is `OnDelete`, so a node changes only when its pod is made again. Its template is the
//! contender's only while pods are being replaced, so that a node that joins gets the incumbent's.

use serde::Deserialize;
use serde_json::{Value, json};
use slipway_api::rendered::Rendered;
use slipway_api::{Amount, annotation};
use xxhash_rust::xxh64::xxh64;

use super::health;
use crate::agent::members::{is_ready, template_of};

#[derive(Debug, Default)]
pub struct Plan<'a> {
    /// What to apply in place of the incumbent's render, so that what others have set stays.
    pub write: Option<Value>,
    pub replaced: Vec<&'a Value>,
    /// `None` once the nodes stand at the step.
    pub wait: Option<String>,
}

pub fn is_moving(live: &Value) -> bool {
    live.annotation(annotation::NODES_MOVING).is_some()
}

/// Whether some nodes can run the new pods while the rest of the chart has the form of `theirs`. They cannot if
/// they need configuration that changes in place.
pub fn has_canary(rendered: &Value, own: &[Value], theirs: &[Value]) -> bool {
    let earlier = |object: &Value| theirs.iter().find(|it| it.title() == object.title());
    let pod = rendered.pod().to_string();
    let is_used = |it: &&Value| {
        it.changes_last() && it.group().is_empty() && pod.contains(&json!(it.name()).to_string())
    };
    let has_changed = |new: &Value| {
        earlier(new)
            .is_some_and(|old| ["data", "stringData", "binaryData"].iter().any(|it| old[it] != new[it]))
    };
    earlier(rendered).is_none_or(|it| it.pod() != rendered.pod())
        && !own.iter().filter(is_used).any(has_changed)
}

/// Whether Kubernetes is still taking the nodes to the DaemonSet's template. `OnDelete` would stop that.
pub fn is_rolling(live: &Value) -> bool {
    let status = &live["status"];
    !is_moving(live)
        && live["spec"]["updateStrategy"]["type"] != "OnDelete"
        && (status["observedGeneration"] != live["metadata"]["generation"]
            || status["updatedNumberScheduled"].as_u64().unwrap_or(0)
                < status["desiredNumberScheduled"].as_u64().unwrap_or(0))
}

/// `percent` of the nodes, rounded up, are to run the template of `rendered`, and the others that of `old`.
pub fn plan<'a>([old, rendered]: [&Value; 2], live: &Value, pods: &'a [Value], percent: i32) -> Plan<'a> {
    let (spec, status) = (&live["spec"], &live["status"]);
    let (mut new, hash) =
        (rendered.pod().clone(), format!("{:x}", xxh64(rendered.pod().to_string().as_bytes(), 0)));
    new["metadata"]["annotations"][annotation::TEMPLATE] = hash.as_str().into();

    let count = |field: &str| status[field].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(0_usize);
    let nodes = count("desiredNumberScheduled");
    let due = (nodes * usize::try_from(percent).unwrap_or(0)).div_ceil(100);
    let mut alive = Vec::from_iter(pods.iter().filter(|it| it["metadata"]["deletionTimestamp"].is_null()));
    alive.sort_by_key(|it| (is_ready(it), it.name()));
    let absent = nodes.saturating_sub(alive.len());
    let ready = alive.iter().filter(|it| is_ready(it)).count().min(count("numberAvailable"));
    let (moved, mut others): (Vec<&Value>, Vec<_>) = alive.iter().partition(|it| template_of(it) == hash);
    // What a superseded Release has moved goes first.
    others.sort_by_key(|it| template_of(it).is_empty());
    let strays = others.iter().filter(|it| !template_of(it).is_empty()).count();

    let goes_forward = moved.len() + absent <= due && moved.len() < due;
    let candidates = match goes_forward {
        true => others[..(due - moved.len() - absent).min(others.len())].to_vec(),
        false => [&moved[..moved.len().saturating_sub(due)], &others[..strays]].concat(),
    };
    let limit = Amount::deserialize(&rendered["spec"]["updateStrategy"]["rollingUpdate"]["maxUnavailable"]);
    let mut room = limit.map_or(1, |it| it.rounded_up(nodes)).saturating_sub(nodes.saturating_sub(ready));
    let mut fits =
        |pod: &&Value| !is_ready(pod) || room.checked_sub(1).inspect(|left| room = *left).is_some();
    let mut replaced = Vec::from_iter(candidates.iter().copied().filter(&mut fits));

    let template = if goes_forward && (absent > 0 || !replaced.is_empty()) { &new } else { old.pod() };
    let is_set = spec["updateStrategy"]["type"] == "OnDelete"
        && is_moving(live)
        && template_of(live.pod()) == template_of(template);
    let write = (!is_set).then(|| {
        let mut next = old.clone();
        (next["spec"]["template"], next["spec"]["updateStrategy"]) =
            (template.clone(), json!({"type": "OnDelete"}));
        next["metadata"]["annotations"][annotation::NODES_MOVING] = "true".into();
        next
    });
    let is_observed = is_set && status["observedGeneration"] == live["metadata"]["generation"];
    replaced.retain(|_| is_observed);

    let well = moved.iter().filter(|it| is_ready(it)).count();
    let wait = (!is_observed || !candidates.is_empty() || well != due).then(|| {
        let trouble = moved.iter().chain(&others).find_map(|it| health::trouble(std::slice::from_ref(*it)));
        let trouble = trouble.map(|it| format!(" ({it})")).unwrap_or_default();
        format!(
            "{} is to have new pods on {due} of {nodes} nodes, and {well} are ready{trouble}",
            live.title()
        )
    });
    Plan { write, replaced, wait }
}
