//! What a target's status proves about what is behind it.

use slipway_api::condition::reason;
use slipway_api::{
    CapacityTarget, CapacityTargetStatus, Condition, InstallationTarget, Target, TrafficTarget,
};

/// What is said of something that is on its way.
pub fn is_under_way(condition: &Condition) -> bool {
    let reasons = [reason::IN_PROGRESS, reason::PODS_NOT_IN_ENDPOINTS, "ClustersNotReady", "Progressing"];
    !condition.is_true() && reasons.contains(&condition.reason.as_str())
}

/// The two statuses arrive apart, and traffic that was right for fewer pods says nothing about more.
pub fn saw_the_same_pods(capacity: &CapacityTarget, traffic: &TrafficTarget) -> bool {
    traffic.status.as_ref().and_then(|status| status.pods)
        == capacity.status.as_ref().and_then(|status| status.desired_replicas)
}

/// Whether every pod is available and there are too many. Their drain may be waiting for our next weights.
pub fn has_pods_to_spare(target: &CapacityTarget) -> bool {
    let has_spare = |s: &CapacityTargetStatus| {
        s.desired_replicas.is_some()
            && s.replicas > s.desired_replicas
            && Some(s.available_replicas) >= s.replicas
    };
    target.is_observed() && target.status.as_ref().is_some_and(has_spare)
}

/// Whether it has finished growing, even if pods have failed since.
pub fn was_once_available(target: &CapacityTarget) -> bool {
    let is_proven = target
        .status
        .as_ref()
        .is_some_and(|s| s.desired_replicas.is_some() && s.proven_replicas >= s.desired_replicas);
    target.is_ready() || (target.is_observed() && is_proven)
}

/// Whether pods that it once had have gone, and Kubernetes has yet to make them again or to say why it cannot.
pub fn has_lost_pods(target: &CapacityTarget) -> bool {
    was_once_available(target)
        && target.complaint().is_some_and(|it| it.reason == reason::IN_PROGRESS)
        && target.status.as_ref().is_some_and(|it| Some(it.available_replicas) < it.desired_replicas)
}

/// Whether it runs no more pods than are due.
pub fn capacity_is_within(target: &CapacityTarget) -> bool {
    let is_within =
        target.status.as_ref().is_some_and(|s| s.replicas.is_some() && s.replicas <= s.desired_replicas);
    target.is_ready() || (target.is_observed() && is_within)
}

/// Met for a Release that holds or loses: at or below its count, with no growth outstanding.
pub fn capacity_is_settled(target: &CapacityTarget) -> bool {
    capacity_is_within(target) && was_once_available(target)
}

/// Met for a Release that holds or loses: the right pods are selected, ready or not.
pub fn traffic_is_settled(target: &TrafficTarget) -> bool {
    target.is_ready()
        || target.complaint().is_some_and(|condition| condition.reason == reason::PODS_NOT_READY)
        || (target.spec.weight == 0 && selects_nothing(target))
}

pub fn selects_nothing(target: &TrafficTarget) -> bool {
    target.is_observed() && target.status.as_ref().is_some_and(|status| status.selected_pods == Some(0))
}

pub fn runs_nothing(target: &CapacityTarget) -> bool {
    target.is_observed() && target.status.as_ref().is_some_and(|status| status.replicas == Some(0))
}

/// The run of a `once` hook that the agent has come to, and that has yet to succeed.
pub fn awaited_run(target: &InstallationTarget) -> Option<&String> {
    target.status.as_ref()?.once.as_ref()?.reached.as_ref()
}

/// The `once` hooks that have succeeded here. The status keeps them when the render Secret has gone.
pub fn succeeded_runs(target: &InstallationTarget) -> &[String] {
    target.status.as_ref().and_then(|it| it.once.as_ref()).map_or(&[], |once| &once.done)
}
