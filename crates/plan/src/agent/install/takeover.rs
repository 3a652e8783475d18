//! Takes over what `helm install` or `kubectl apply` made, with no restart.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use slipway_api::meta::predecessor_name;
use slipway_api::rendered::{Labels, Rendered};
use slipway_api::{InstallationTarget, Meta, annotation, label};

use super::applied::is_applied;
use super::spelling::as_stored;

/// Whether the target may make it the Application's.
pub fn may_take(live: &ObjectMeta, target: &InstallationTarget) -> bool {
    // The predecessor has only the objects that a Release with `takeOver` has found.
    let is_predecessor = target.name() == predecessor_name(target.application_name().unwrap_or_default());
    let has_the_word = is_predecessor || (target.spec.layout.take_over && !target.spec.upgrade);
    is_helms(live, target) || (has_the_word && is_applied(live))
}

/// Whether Helm installed it under the Application's name, and no Release has had it yet.
pub fn is_helms(live: &ObjectMeta, target: &InstallationTarget) -> bool {
    let says = |key: &str| live.annotations.as_ref()?.get(key).map(String::as_str);
    live.labels.as_ref().is_none_or(|labels| !labels.contains_key(label::APP))
        && says("meta.helm.sh/release-name") == target.application_name()
        && says("meta.helm.sh/release-namespace") == Some(target.ns())
}

/// The labels that a Deployment's pods get.
pub fn pod_labels(rendered: &Value) -> Labels {
    let mut labels = rendered.pod_labels();
    labels.retain(|key, _| key.starts_with("shipper-"));
    labels
}

/// The merge patch that makes the object ours. It keeps every edit since it was installed.
pub fn patch(rendered: &Value, live: &Value) -> Value {
    let ours = |map: &Value, prefix: &str| -> Value {
        let entries = map.as_object().into_iter().flatten().filter(|(key, _)| key.starts_with(prefix));
        entries.map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let metadata = &as_stored(rendered)["metadata"];
    let mut patch = json!({"metadata": {
        "resourceVersion": live["metadata"]["resourceVersion"],
        "labels": ours(&metadata["labels"], "shipper-"),
        "annotations": ours(&metadata["annotations"], slipway_api::GROUP),
    }});
    if live.annotation("meta.helm.sh/release-name").is_none() {
        patch["metadata"]["annotations"][annotation::TAKEN_FROM] = "kubectl".into();
    }
    if rendered.is_stepped() {
        let annotations = &mut patch["metadata"]["annotations"];
        annotations[annotation::CHART_REPLICAS] = live["spec"]["replicas"].to_string().into();
        annotations[annotation::AUTOSCALED] =
            json!(rendered.annotation(annotation::AUTOSCALER_RANGE).map(|_| "true"));
        annotations[annotation::PAUSED] = Value::Null;
        patch["spec"] = json!({"paused": null, "template": {"metadata": {"labels": pod_labels(rendered)}}});
    } else if rendered.is("policy", "PodDisruptionBudget") {
        patch["spec"] = json!({"selector": rendered["spec"]["selector"]});
    } else if rendered.is("apps", "StatefulSet") {
        patch["spec"] = json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain", "whenScaled": "Retain"}});
    } else if rendered.is("batch", "Job") {
        // One that expired would be made again.
        patch["spec"] = json!({"ttlSecondsAfterFinished": null});
    }
    patch
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Wait(String),
    Pause,
    /// The ReplicaSet's template gets the same labels as the Deployment's, so that the two still match.
    Relabel,
}

pub fn deployment_step(live: &Value) -> Step {
    let (status, title) = (&live["status"], live.title());
    let is_observed = status["observedGeneration"] == live["metadata"]["generation"];
    match (live["spec"]["paused"] == true, live.annotation(annotation::PAUSED).is_some()) {
        (true, false) => Step::Wait(format!("{title} is paused; resume it, so that it can be taken over")),
        _ if !is_observed => Step::Wait(format!("{title} is being taken over")),
        (true, true) => Step::Relabel,
        _ if status["replicas"] != status["updatedReplicas"] => {
            Step::Wait(format!("{title} is taken over once its own rollout has ended"))
        }
        _ => Step::Pause,
    }
}
