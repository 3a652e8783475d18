//! Whether a workload that keeps its name has finished updating.

use serde_json::Value;
use slipway_api::rendered::{Rendered, items};

use super::compare::covers;

/// What it still waits for.
pub fn shortfall(live: &Value) -> Option<String> {
    let (spec, status) = (&live["spec"], &live["status"]);
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let (due, updated, ready) = match live.kind() {
        "Deployment" => (spec["replicas"].as_i64()?, count("updatedReplicas"), count("availableReplicas")),
        "StatefulSet" => (spec["replicas"].as_i64()?, count("updatedReplicas"), count("readyReplicas")),
        "DaemonSet" => {
            (count("desiredNumberScheduled"), count("updatedNumberScheduled"), count("numberAvailable"))
        }
        _ => return None,
    };
    // The chart leaves some or all of the update to someone else.
    let to_update = match spec["updateStrategy"]["type"].as_str() {
        Some("OnDelete") => 0,
        _ => due - spec["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or(0),
    };
    let is_observed = status["observedGeneration"].as_i64() >= live["metadata"]["generation"].as_i64();
    let has_old_pods = live.kind() == "Deployment" && count("replicas") > updated;
    let failure = items(&status["conditions"])
        .iter()
        .find(|it| it["type"] == "ReplicaFailure" && it["status"] == "True");
    let cause = failure.and_then(|it| it["message"].as_str()).map(|it| format!(": {it}")).unwrap_or_default();
    (!is_observed || has_old_pods || updated < to_update || ready < due)
        .then(|| format!("{} has {updated} updated and {ready} ready pods of {due}{cause}", live.title()))
}

/// What an in-place Deployment waits for before the stepped pods that it replaces may go. Pods that cannot
/// start beside those do not count, or neither would ever move.
pub fn shortfall_as_successor(live: &Value, pods: &[Value]) -> Option<String> {
    let is_crowded_out = |pod: &&Value| {
        let mut said = items(&pod["status"]["conditions"]).iter().filter_map(|it| it["message"].as_str());
        said.any(|it| it.contains("free ports") || it.contains("anti-affinity"))
    };
    let excused = pods.iter().filter(is_crowded_out).count() as i64;
    let ready = live["status"]["availableReplicas"].as_i64().unwrap_or(0);
    shortfall(live).filter(|_| Some(ready + excused) < live["spec"]["replicas"].as_i64())
}

/// The CronJob's latest Job to have ended, if that ran its present template and failed.
pub fn failed_run<'a>(cron_job: &Value, jobs: &'a [Value]) -> Option<(&'a Value, String)> {
    let end = |job: &'a Value| {
        let is_end =
            |it: &&Value| it["status"] == "True" && (it["type"] == "Failed" || it["type"] == "Complete");
        let is_its = items(&job["metadata"]["ownerReferences"])
            .iter()
            .any(|it| it["uid"] == cron_job["metadata"]["uid"]);
        Some((job, items(&job["status"]["conditions"]).iter().find(is_end).filter(|_| is_its)?))
    };
    let (job, end) =
        jobs.iter().filter_map(end).max_by_key(|(it, _)| it["metadata"]["creationTimestamp"].as_str())?;
    (end["type"] == "Failed" && covers(job.pod(), cron_job.pod())).then(|| {
        (job, format!("{} has failed in its {}: {}", cron_job.title(), job.title(), explanation(end)))
    })
}

/// What the containers of these pods last said of themselves, if any did not do well.
pub fn trouble(pods: &[Value]) -> Option<String> {
    pods.iter().find_map(|pod| {
        let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| items(&pod["status"][list]));
        let states = statuses
            .into_iter()
            .flatten()
            .flat_map(|it| [&it["state"]["terminated"], &it["state"]["waiting"]]);
        let unscheduled =
            items(&pod["status"]["conditions"]).iter().filter(|it| it["reason"] == "Unschedulable");
        let is_trouble = |state: &&Value| {
            state["reason"]
                .as_str()
                .is_some_and(|it| !["Completed", "ContainerCreating", "PodInitializing"].contains(&it))
        };
        Some(format!("pod {}: {}", pod.name(), explanation(states.chain(unscheduled).find(is_trouble)?)))
    })
}

/// `reason: message`, of a condition or a container's state.
pub(super) fn explanation(state: &Value) -> String {
    let parts = ["reason", "message"].map(|field| state[field].as_str().unwrap_or_default().trim());
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}
