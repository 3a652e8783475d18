//! When a cluster that is filled to replace another is full.

use slipway_api::Target;
use slipway_api::condition::reason;

use super::growth::{has_grown_around, may_shrink};
use crate::common::evidence::{
    has_pods_to_spare, runs_nothing, saw_the_same_pods, selects_nothing, traffic_is_settled,
    was_once_available,
};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::goals::split::whole;
use crate::management::observe::targets::{Share, Targets};

/// Whether those who move there hold what they hold in the replaced cluster, or may do with less.
pub fn is_filled(rollout: &Rollout, cluster: &ClusterGoals, movers: &[usize]) -> bool {
    let is_as_before = |it: &Instance| {
        let replaced = || it.version.replaced_targets(cluster.name);
        let before = held_before(cluster, it);
        let is_failing = |targets: &Targets| {
            targets
                .capacity
                .as_ref()
                .and_then(|it| it.complaint())
                .is_some_and(|it| it.reason != reason::IN_PROGRESS)
        };
        // A contender that cannot start, and serves nobody, is no reason to stay.
        let is_useless = before.weight == 0 && Some(it.index) == cluster.lead && replaced().any(is_failing);
        is_useless || stands_at(cluster, it, before)
    };
    let is_at_its_step = |it: &Instance| {
        (cluster.may_move || queues_at_its_step(cluster))
            && stands_at(cluster, it, it.goal)
            && may_shrink(rollout, cluster, it)
    };
    // A step back to before this cluster's wave gives it no targets here, and others have to take its place.
    let is_left_out = |index: &usize| {
        let version = &rollout.lineage.versions[*index];
        let may_run_in = |old: &str| {
            rollout.snapshot.is_blind(old)
                || version.targets.get(old).is_some_and(|it| it.may_hold_something())
        };
        cluster.instances.iter().all(|it| it.index != *index)
            && version.placement().replaced_by(cluster.name).any(may_run_in)
    };
    cluster.is_live()
        && (!movers.iter().any(is_left_out) || (cluster.may_move && has_grown_around(rollout, cluster)))
        && cluster.lag.is_none()
        && cluster.own_hold().is_none()
        && newcomers(cluster, movers).all(|it| is_as_before(it) || is_at_its_step(it))
        && shortfall(cluster, movers).is_none()
}

/// As after catching up. Its turn may not come before the cluster that it replaces has met the step.
fn queues_at_its_step(cluster: &ClusterGoals) -> bool {
    let has_arrived = |lead: &Instance| {
        let due = whole(lead.version, cluster.name);
        due.weight > 0 && lead.goal == due && stands_at(cluster, lead, due)
    };
    cluster.is_queued && cluster.staying(cluster.lead).is_some_and(has_arrived)
}

/// What it holds in the replaced clusters. Where that is not known to be nothing, its goal stands in.
fn held_before(cluster: &ClusterGoals, instance: &Instance) -> Share {
    let Instance { version, estimate, goal, .. } = *instance;
    let replaced = || version.replaced_targets(cluster.name);
    let replaces = version.placement().replaced_by(cluster.name).next().is_some();
    let unseen = if replaces && estimate == Share::NOTHING { goal } else { estimate };
    let mut before = version.model_for(cluster.name).unwrap_or(unseen);
    // One that was itself being filled may serve at any moment.
    before.weight = replaced().map(Targets::weight).fold(before.weight, i32::max);
    // A target that was lost is made again at zero, and its pods may still be there.
    let may_run =
        |it: &Targets| it.capacity.as_ref().is_none_or(|it| it.spec.provisional && !runs_nothing(it));
    let may_serve =
        |it: &Targets| it.traffic.as_ref().is_none_or(|it| it.spec.provisional && !selects_nothing(it));
    if before.percent == 0 && replaced().any(may_run) {
        before.percent = goal.percent;
    }
    if before.weight == 0 && replaced().any(may_serve) {
        before.weight = goal.weight;
    }
    before
}

/// Whether the version at `index` is to have traffic there, and its first pods have yet to take it.
/// A cluster that was drained while it was itself being filled is in that state.
pub fn has_yet_to_serve(rollout: &Rollout, cluster: &str, index: usize) -> bool {
    let serves = |Targets { capacity, traffic, .. }: &Targets| {
        capacity.as_deref().is_some_and(|it| it.spec.percent > 0 && was_once_available(it))
            && traffic.as_deref().is_some_and(|it| it.spec.weight > 0 && traffic_is_settled(it))
    };
    let instance = rollout.cluster(cluster).and_then(|it| it.staying(Some(index)));
    instance.is_some_and(|it| it.goal.weight > 0 && !serves(it.targets))
}

/// The contender follows the incumbent into a new cluster: as an upgrade, and never with all its traffic.
pub fn awaits_incumbent(cluster: &ClusterGoals, instance: &Instance) -> bool {
    let is_due_first = |incumbent: &Instance| {
        let serves = incumbent.estimate.weight > 0 && (!cluster.may_move || incumbent.goal.weight > 0);
        // No weight moves until every version has its targets, so one that is at zero would never rise.
        let is_on_its_way = incumbent.targets.traffic.as_ref().is_none_or(|it| it.spec.weight > 0)
            && incumbent.targets.capacity.as_ref().is_none_or(|it| it.spec.percent > 0);
        serves
            && is_on_its_way
            && cluster.is_filled_with(incumbent)
            && !stands_at(cluster, incumbent, Share { percent: 1, weight: 1 })
    };
    Some(instance.index) == cluster.lead
        && cluster.is_filled_with(instance)
        && !instance.targets.exist()
        && cluster.staying(cluster.incumbent).is_some_and(is_due_first)
}

/// Whether all that the cluster holds has been replaced.
pub fn is_vacated(cluster: &ClusterGoals) -> bool {
    // One that stays with a part is to take over here, once the cluster may move.
    let is_idle = |it: &Instance| {
        it.goal == Share::NOTHING
            && !it.targets.hold_something()
            && !(cluster.has_role(it) && cluster.lag.is_some())
    };
    !(cluster.is_queued || cluster.is_held)
        && cluster.instances.iter().any(|it| cluster.is_vacated_by(it))
        && cluster.instances.iter().all(|it| cluster.is_vacated_by(it) || is_idle(it))
}

fn newcomers<'c, 'a>(
    cluster: &'c ClusterGoals<'a>,
    movers: &[usize],
) -> impl Iterator<Item = &'c Instance<'a>> {
    cluster.instances.iter().filter(|it| movers.contains(&it.index) && cluster.is_filled_with(it))
}

/// Says so if this cluster's values give a Release fewer pods than the replaced one's.
pub fn shortfall(cluster: &ClusterGoals, movers: &[usize]) -> Option<String> {
    let size = |targets: &Targets| {
        let target = targets.capacity.as_ref().filter(|it| it.is_observed())?;
        let status = target.status.as_ref().filter(|it| it.autoscaled.is_empty())?;
        Some((target.spec.percent, status.desired_replicas?))
    };
    // A provisional target keeps the pods that it has found, so their number says nothing of its percentage.
    let size_before = |targets: &Targets| {
        let ((percent, pods), target) = (size(targets)?, targets.capacity.as_ref()?);
        let total = target.status.as_ref()?.total_replicas.filter(|_| target.spec.provisional);
        let held = targets.holding().percent;
        Some(total.map_or((percent, pods), |it| (held, it.saturating_mul(held).saturating_add(99) / 100)))
    };
    newcomers(cluster, movers).find_map(|it| {
        let (percent, pods) = size(it.targets)?;
        let mut replaced = it.version.replaced_targets(cluster.name).filter_map(size_before);
        let (_, before) = replaced.find(|old| old.0 <= percent && old.1 > pods)?;
        Some(format!("{} gets {pods} pods in {} where it had {before}", it.version.name, cluster.name))
    })
}

fn stands_at(cluster: &ClusterGoals, instance: &Instance, share: Share) -> bool {
    let Targets { installation, capacity: Some(capacity), traffic: Some(traffic) } = instance.targets else {
        return share.percent == 0;
    };
    let runs = capacity.spec.percent >= share.percent
        && capacity.spec.inherited == instance.version.inheritance(cluster.name)
        && (capacity.is_ready() || has_pods_to_spare(capacity))
        // Only this shows that a chart with no Deployment is there.
        && installation.as_ref().is_some_and(|target| {
            target.is_ready() && target.status.iter().flat_map(|it| &it.members).all(|set| set.available >= set.desired)
        });
    let serves = traffic.spec.weight > 0 && traffic.is_ready() && saw_the_same_pods(capacity, traffic);
    share.percent == 0 || (runs && (share.weight == 0 || serves))
}
