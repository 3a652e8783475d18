//! How many of a StatefulSet's members, and of a DaemonSet's nodes, are to run the lead.

use std::sync::Arc;

use slipway_api::condition::kind;
use slipway_api::{Conditions, Release, Target};

use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};

/// For the version that gives the form. Members cannot run beside each other, so the last step moves all.
pub fn due_members(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> Option<i32> {
    // In a replacement such members serve nobody, and might never let it be full.
    let has_members = |other: &Instance| {
        rollout.lineage.may_have_members(other.index, instance.index) && !cluster.is_filled_with(instance)
    };
    let runs_before = |other: &Instance| {
        other.index < instance.index
            && !other.leaving
            && (cluster.incumbent == Some(other.index) || other.goal.percent > 0 || has_members(other))
    };
    let is_stepped = cluster.lead == Some(instance.index)
        && !cluster.course.at_last_step
        && cluster.instances.iter().any(runs_before);
    Some(if is_stepped { instance.goal.percent } else { 100 })
}

/// For the lead. Once it takes the cluster over, Kubernetes moves the other nodes.
pub fn due_nodes(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> Option<i32> {
    let target = instance.targets.installation.as_ref().filter(|_| cluster.is_led_by(instance))?;
    target.inventory().filter(|it| !it.daemon_sets.is_empty() && !cluster.course.takes_over)?;
    let is_due = target.spec.node_percent.is_some() || is_on_its_way(cluster, instance);
    Some(instance.goal.percent).filter(|_| is_due && cluster.lead == rollout.lead)
}

/// False where it stands at its step already, or has failed there. An upgrade of Slipway then changes nothing there.
pub fn is_on_its_way(cluster: &ClusterGoals, instance: &Instance) -> bool {
    let has_met_it = |release: &Arc<Release>| {
        let here = release.placements().iter().find(|it| it.cluster == cluster.name);
        release.achieved_step() == Some(release.spec.target_step) && here.is_some_and(|it| it.step.is_some())
    };
    cluster.lag.is_some()
        || instance.targets.installation.is_none()
        || !(instance.version.release.is_some_and(has_met_it) || instance.version.has_failed())
}

/// What the lead's StatefulSets wait for.
pub fn members_wait(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> Option<String> {
    let target = instance.targets.installation.as_ref().filter(|_| cluster.is_led_by(instance))?;
    target.inventory().filter(|inventory| !inventory.stateful_sets.is_empty())?;
    let is_current =
        target.is_observed() && target.spec.member_percent == due_members(rollout, cluster, instance);
    match target.conditions().find(kind::MEMBERS_MOVED).filter(|_| is_current) {
        Some(moved) => (!moved.is_true()).then(|| moved.message.clone()),
        None => Some("the members of its StatefulSets have yet to follow the step".into()),
    }
}
