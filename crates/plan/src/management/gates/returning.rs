//! The way back to a proven version: what it does not wait for, and when its hooks are due.

use slipway_api::condition::{kind, reason};
use slipway_api::{Conditions, InstallationTarget, Target};

use crate::common::rollback::Rollback;
use crate::management::goals::roles::{ClusterGoals, Instance};

/// Whether a quota leaves its pods no room until others have gone. Going back, that is not waited for: the
/// agent is told the end state, and trades the pods a few at a time.
pub fn has_to_trade(cluster: &ClusterGoals, instance: &Instance) -> bool {
    let is_over_quota = instance.targets.capacity.as_ref().is_some_and(|target| {
        target.spec.percent >= instance.goal.percent
            && target.is_observed()
            && target.conditions().holds(kind::QUOTA_EXCEEDED)
    });
    let is_lead = cluster.lead == Some(instance.index);
    // It is not proven in a cluster that it has yet to catch up with, and an abort returns to it all the same.
    is_over_quota
        && (instance.is_proven || (is_lead && (cluster.course.rolls_back || cluster.follows_an_abort)))
        && (is_lead || cluster.goes_back() || cluster.is_partway)
}

/// The held rollback that returns the cluster to this version, while there is something to return from.
fn held_rollback<'c>(cluster: &'c ClusterGoals, instance: &Instance) -> Option<&'c Rollback> {
    let is_due = cluster.is_led_by(instance) && cluster.may_move;
    let mut newer = cluster.instances.iter().rev().filter(|other| is_due && other.index > instance.index);
    newer.find_map(|other| other.version.rolled_back.as_ref())
}

/// For an InstallationTarget that is being made. Where nothing ran before, a rollback is an install.
pub fn rollback_for_new_target(cluster: &ClusterGoals, instance: &Instance) -> Option<Rollback> {
    let follows = |other: &Instance| other.index < instance.index && other.targets.exist();
    let own =
        || Rollback::that_made(instance.version.release?).filter(|_| cluster.instances.iter().any(follows));
    held_rollback(cluster, instance).cloned().or_else(own)
}

/// The held rollback that the target has yet to be told of. Only Helm style has hooks.
pub fn untold_rollback<'c>(cluster: &'c ClusterGoals, instance: &Instance) -> Option<&'c Rollback> {
    let target = instance.targets.installation.as_ref().filter(|it| it.inventory().is_some())?;
    held_rollback(cluster, instance).filter(|held| Rollback::due_in(target).is_none_or(|it| it.id != held.id))
}

/// The agent ends this wait soon, whatever becomes of the hook.
pub fn awaits_rollback_hook(cluster: &ClusterGoals, instance: &Instance) -> bool {
    let may_be_running = |target: &InstallationTarget| {
        let is_running = target.complaint().is_some_and(|it| it.reason == reason::ROLLBACK_HOOK_RUNNING);
        target.inventory().is_some() && (is_running || !target.is_observed())
    };
    untold_rollback(cluster, instance).is_some()
        || (held_rollback(cluster, instance).is_some()
            && instance.targets.installation.as_deref().is_some_and(may_be_running))
}
