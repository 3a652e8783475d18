//! Whether a Service's new selector still leads to the pods of another Release.

use serde_json::Value;
use slipway_api::rendered::{Rendered, matches};
use slipway_api::role;

/// The Service of the same name among another Release's objects.
pub(super) fn counterpart<'a>(service: &Value, others: &'a [Value]) -> Option<&'a Value> {
    others
        .iter()
        .find(|old| service.is("", "Service") && old.is("", "Service") && old.name() == service.name())
}

/// The workloads that a Service leads to.
pub(super) fn served<'a>(service: &Value, objects: &'a [Value]) -> Vec<&'a Value> {
    let selector = service.chart_selector();
    let is_served = |workload: &&Value| {
        let is_selected =
            !selector.is_empty() && workload.is_workload() && matches(&selector, &workload.pod_labels());
        is_selected && (workload.is_stepped() || !service.is_shifted())
    };
    objects.iter().filter(is_served).collect()
}

/// Those of `old` that still run when `service` replaces it. In-place pods change together with an in-place Service.
pub(super) fn still_served<'a>(service: &Value, old: &Value, others: &'a [Value]) -> Vec<&'a Value> {
    let mut served = served(old, others);
    served.retain(|it| it.is_stepped() || service.role() != Some(role::IN_PLACE));
    served
}

/// How `service` would cut off pods that the Service of that name among `others` leads to.
pub fn cutoff(service: &Value, others: &[Value]) -> Option<String> {
    let after = service.chart_selector();
    still_served(service, counterpart(service, others)?, others).into_iter().find_map(|workload| {
        let (labels, title) = (workload.pod_labels(), workload.title());
        if !workload.is_stepped() && service.is_shifted() {
            return Some(format!("it would no longer select the pods of {title}"));
        }
        let (key, value) = after.iter().find(|(key, value)| labels.get(*key) != Some(value))?;
        Some(format!("the pods of {title} lack its selector's label {key}={value}"))
    })
}
