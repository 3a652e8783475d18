//! Grow, then shrink: who has to be ready, and where, before a version may lose anything.

use std::cmp::Ordering;

use slipway_api::Target;

use super::members::members_wait;
use super::returning::{awaits_rollback_hook, has_to_trade};
use crate::common::evidence::{has_pods_to_spare, saw_the_same_pods, was_once_available};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::permit::holds::Hold;

/// Whether it may lose capacity or traffic now.
pub fn may_shrink(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> bool {
    if cluster.is_vacated_by(instance) || cluster.awaits_replacement(instance) {
        return cluster.is_vacated_by(instance) && cluster.follower.is_none();
    }
    let is_going_back = (cluster.course.rolls_back && Some(instance.index) != cluster.lead)
        || Some(instance.index) > cluster.lead
        || (Some(instance.index) == cluster.lead && (!instance.leaving || instance.is_recalled));
    if is_going_back {
        may_shrink_going_back(rollout, cluster, instance)
            && !leaves_only_stopped_agents(rollout, instance, |it| it.index != instance.index)
    } else {
        // What the agent finds may show that it stands in for an incumbent.
        cluster.is_live()
            && !instance.targets.await_findings()
            && has_grown_around(rollout, cluster)
            && !leaves_only_stopped_agents(rollout, instance, |it| !std::ptr::eq(it, instance))
    }
}

/// Whether all that could take its traffic is in clusters of which nobody can say that they still serve.
fn leaves_only_stopped_agents(
    rollout: &Rollout,
    instance: &Instance,
    may_take: impl Fn(&Instance) -> bool,
) -> bool {
    let serves = |it: &Instance| may_take(it) && !it.version.deleted && it.targets.weight() > 0;
    let mut others = rollout.clusters.iter().filter(|it| it.instances.iter().any(serves)).peekable();
    instance.targets.weight() > 0 && others.peek().is_some() && !others.any(ClusterGoals::is_live)
}

/// Going forward, the growth must be met in every cluster that the lead covers, and that moves with this one.
pub fn has_grown_around(rollout: &Rollout, cluster: &ClusterGoals) -> bool {
    let is_met = |cluster: &ClusterGoals| match cluster.is_live() {
        true => all_have_grown(rollout, cluster, None),
        false => cluster.staying(cluster.lead).is_none() && !cluster.is_pending(),
    };
    if cluster.lag.is_some() {
        return is_met(cluster);
    }
    let is_emptied = cluster.instances.iter().all(|it| it.goal.weight == 0);
    rollout.clusters.iter().filter(|it| it.keeps_up()).all(is_met)
        && (!is_emptied || can_do_without_a_cluster(rollout))
}

/// Not while one of the lead's own has yet to get its first pods, or none of them has moved.
fn can_do_without_a_cluster(rollout: &Rollout) -> bool {
    let Some(lead) = rollout.lead_version() else { return true };
    let own = || rollout.clusters.iter().filter(|it| lead.is_chosen(it.name));
    let serves_on = |it: &ClusterGoals| {
        let incumbent = rollout.lead.and_then(|lead| rollout.lineage.incumbent_in(it.name, lead));
        it.lag.is_some() && incumbent.is_some_and(|index| rollout.lineage.versions[index].is_chosen(it.name))
    };
    own().all(ClusterGoals::keeps_up)
        || (own().any(ClusterGoals::keeps_up) && own().all(|it| it.keeps_up() || serves_on(it)))
}

/// Going back, each cluster moves on its own, so that a dead one holds up no other.
pub fn may_shrink_going_back(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> bool {
    let has_successor = |it: &&ClusterGoals| {
        it.instances.iter().any(|other| other.index != instance.index && other.goal.weight > 0)
    };
    let is_ready = |it: &ClusterGoals| it.is_live() && all_have_grown(rollout, it, Some(instance.index));
    // The lead takes its traffic here, once the cluster may move.
    let is_shut_out = Some(instance.index) == rollout.lead && instance.leaving;
    let is_delayed =
        cluster.stands_still(rollout) || (!is_shut_out && is_kept_from_traffic(rollout, cluster));
    let awaits_lead = is_delayed && rollout.lead_version().is_some_and(|it| it.is_chosen(cluster.name));
    if awaits_lead && instance.targets.weight() > 0 && !has_successor(&cluster) {
        return false;
    }
    // With none here, its traffic goes to other clusters. Those that answer must be ready, and one must answer.
    let elsewhere =
        Vec::from_iter(rollout.clusters.iter().filter(|it| !has_successor(&cluster) && has_successor(it)));
    is_ready(cluster)
        && elsewhere
            .iter()
            .filter(|it| it.keeps_up() && (it.is_live() || it.is_pending()))
            .all(|it| is_ready(it))
        && (elsewhere.is_empty() || elsewhere.iter().any(|it| it.is_live()))
}

/// Whether the lead's `targetStep` gives it traffic here, and a gate stands before that.
fn is_kept_from_traffic(rollout: &Rollout, cluster: &ClusterGoals) -> bool {
    let step = || {
        let (lead, release) = rollout.lead_version().zip(rollout.lead_release())?;
        release.spec.environment.strategy.step(lead.step_in(cluster.name, release.spec.target_step)?)
    };
    rollout.holds.iter().any(|it| matches!(it, Hold::Unapproved(..) | Hold::HandMade))
        && step().is_some_and(|it| it.traffic.contender > 0)
}

/// Whether this plan has stamped the cluster's targets, and everyone but `except` has what it is due.
fn all_have_grown(rollout: &Rollout, cluster: &ClusterGoals, except: Option<usize>) -> bool {
    cluster
        .instances
        .iter()
        .all(|it| it.fenced && (Some(it.index) == except || has_grown(rollout, cluster, it)))
}

pub fn has_grown(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> bool {
    // With no lead, everyone who stays only keeps what they have.
    if cluster.lead.is_none() {
        return true;
    }
    let (Some(capacity), Some(traffic)) = (&instance.targets.capacity, &instance.targets.traffic) else {
        return instance.leaving;
    };
    let goal = instance.goal;
    if capacity.spec.percent < goal.percent || traffic.spec.weight < goal.weight {
        return false;
    }
    if has_to_trade(cluster, instance) {
        is_installed(cluster, instance) && traffic.is_observed()
    } else if cluster.share_trend(instance) == Ordering::Greater || leads_forward(cluster, instance) {
        // A move waits for the pods of the version that gains by it, and for no other's.
        let serves = goal.weight == 0 || (traffic.is_ready() && saw_the_same_pods(capacity, traffic));
        has_capacity(rollout, cluster, instance) && serves
    } else {
        // An agent that has yet to see its weight would shrink the others by the old ones.
        (goal.percent == 0 || was_once_available(capacity)) && (goal.weight == 0 || traffic.is_observed())
    }
}

fn leads_forward(cluster: &ClusterGoals, instance: &Instance) -> bool {
    cluster.is_led_by(instance) && !cluster.goes_back()
}

/// A proven version needs no word on its chart: an abort must not wait for a repository.
pub fn is_installed(cluster: &ClusterGoals, instance: &Instance) -> bool {
    match instance.is_proven {
        true => !awaits_rollback_hook(cluster, instance),
        false => {
            !leads_forward(cluster, instance)
                || instance.targets.installation.as_ref().is_some_and(|it| it.is_ready())
        }
    }
}

pub fn has_capacity(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> bool {
    is_installed(cluster, instance)
        && (instance.is_proven
            || !leads_forward(cluster, instance)
            || members_wait(rollout, cluster, instance).is_none())
        && instance.targets.capacity.as_ref().is_some_and(|target| {
            target.spec.percent >= instance.goal.percent
                && (target.is_ready() || has_pods_to_spare(target) || has_to_trade(cluster, instance))
        })
}
