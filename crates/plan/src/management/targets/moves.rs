//! Takes one cluster a phase on: install, add capacity, move traffic, remove capacity, uninstall.

use std::cmp::Ordering;

use slipway_api::TrafficTarget;

use super::write::{TargetWrite, removal};
use super::writer::{Level, Writer};
use crate::common::evidence::{runs_nothing, selects_nothing, traffic_is_settled, was_once_available};
use crate::management::gates::filling::{awaits_incumbent, is_vacated};
use crate::management::gates::growth::{
    has_capacity, has_grown, is_installed, may_shrink, may_shrink_going_back,
};
use crate::management::gates::once;
use crate::management::gates::returning::has_to_trade;
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::permit::holds::Action;

pub fn next(rollout: &Rollout, cluster: &ClusterGoals) -> Vec<TargetWrite> {
    let is_due = |it: &&Instance| {
        !cluster.refuses(it) && !awaits_incumbent(cluster, it) && !lacks_first_values(rollout, cluster, it)
    };
    let (finished, mut instances): (Vec<_>, Vec<_>) =
        cluster.instances.iter().filter(is_due).partition(|it| is_finished(it));
    let may_move = (cluster.may_move && !cluster.awaits_counts)
        || (is_vacated(cluster) && rollout.permits(Action::Vacate));
    let writer = |instance| Writer { rollout, cluster, instance };
    let mut writes = Vec::new();

    // The old holder gives up `canOverride` before the new one gets it.
    let holder = form_holder(cluster);
    let (holding, others): (Vec<&Instance>, Vec<_>) =
        instances.iter().partition(|it| Some(it.index) == holder);
    for instance in others.into_iter().chain(holding) {
        writes.extend(writer(instance).installation(Some(instance.index) == holder));
    }
    let weights = if may_move { weights(rollout, cluster) } else { Vec::new() };
    // Pods take longest, so they start while the others are stamped.
    instances.sort_by_key(|it| it.targets.capacity.is_none() || it.targets.percent() >= it.goal.percent);
    for instance in &instances {
        writes.extend(
            writer(instance).capacity(may_move.then(|| capacity(rollout, cluster, instance)).flatten()),
        );
        if !weights.iter().any(|(moved, _)| moved.index == instance.index) {
            writes.extend(writer(instance).traffic(None));
        }
    }
    writes.extend(weights.into_iter().filter_map(|(instance, level)| writer(instance).traffic(Some(level))));
    writes.extend(
        finished
            .into_iter()
            .filter(|it| !once::is_unnoted(it))
            .flat_map(|instance| removal(instance.targets)),
    );
    writes
}

/// It can get no InstallationTarget, and its other two would pass for a sign that it has been let in.
fn lacks_first_values(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> bool {
    let Instance { version, targets, leaving, .. } = instance;
    let is_new = !leaving && !targets.exist() && (cluster.is_filled_with(instance) || !version.has_run);
    is_new && version.release.is_some() && version.inputs(rollout.snapshot, cluster.name).is_none()
}

fn is_finished(instance: &Instance) -> bool {
    instance.leaving && instance.targets.is_uninstalled()
}

/// The one version whose form the shared objects have here.
fn form_holder(cluster: &ClusterGoals) -> Option<usize> {
    let overrides =
        |it: &&Instance| it.targets.installation.as_ref().is_some_and(|target| target.spec.can_override);
    let present =
        cluster.instances.iter().rfind(overrides).filter(|_| !cluster.may_move || cluster.lead.is_none());
    let newest = cluster.instances.iter().rfind(|it| !it.leaving);
    present
        .or(cluster.staying(cluster.lead))
        .or(cluster.staying(cluster.incumbent))
        .or(newest)
        .map(|it| it.index)
}

fn capacity(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> Option<Level> {
    let target = instance.targets.capacity.as_ref()?;
    let (held, due) = (target.spec.percent, instance.goal.percent);
    if held < due {
        let provisional = target.spec.provisional && !runs_nothing(target);
        return is_installed(cluster, instance).then_some(Level { value: due, provisional });
    }
    // With no lead, nothing confirms what a version that stays should hold.
    if held == due
        && (!target.spec.provisional
            || (cluster.lead.is_none() && !instance.leaving && instance.goal.weight > 0))
    {
        return None;
    }
    let traffic = instance.targets.traffic.as_ref()?;
    // In a trade its pods serve until they go, so its traffic never settles first.
    let is_traded = || cluster.instances.iter().any(|other| has_to_trade(cluster, other));
    let traffic_has_moved = traffic.spec.weight == instance.goal.weight
        && cluster.share_trend(instance) != Ordering::Less
        && (held == due || (!traffic.spec.provisional && (traffic_is_settled(traffic) || is_traded())));
    (traffic_has_moved && may_shrink(rollout, cluster, instance))
        .then_some(Level { value: due, provisional: false })
}

/// Weights rise oldest first and then fall newest first. In that order a newer version never
/// passes through a larger share than it starts or ends with.
fn weights<'a>(rollout: &Rollout, cluster: &'a ClusterGoals<'a>) -> Vec<(&'a Instance<'a>, Level)> {
    let instances = || cluster.instances.iter().filter(|it| !is_finished(it));
    if instances().any(|it| it.targets.traffic.is_none()) {
        return Vec::new();
    }
    let trending = |trend| instances().filter(move |it| cluster.share_trend(it) == trend);

    let rising = Vec::from_iter(instances().filter(|it| it.targets.weight() < it.goal.weight));
    if !rising.is_empty() {
        let is_due = trending(Ordering::Greater).all(|it| has_capacity(rollout, cluster, it));
        return if is_due { batch(rising) } else { Vec::new() };
    }
    let falling = Vec::from_iter(instances().rev().filter(|it| it.targets.weight() > it.goal.weight));
    if !falling.is_empty() {
        // A weight that falls while its share does not is only rescaled, and moves with the others.
        let may_fall = |it: &&Instance| match cluster.share_trend(it) {
            Ordering::Less => may_shrink(rollout, cluster, it),
            _ => {
                instances().all(|it| it.fenced)
                    && trending(Ordering::Less).all(|loser| may_shrink(rollout, cluster, loser))
            }
        };
        return batch(falling.into_iter().take_while(may_fall).collect());
    }
    let provisional =
        instances().filter(|it| it.targets.traffic.as_ref().is_some_and(|target| target.spec.provisional));
    let confirmed = provisional.filter(|it| may_confirm(rollout, cluster, it));
    confirmed.map(|it| (it, Level { value: it.goal.weight, provisional: false })).collect()
}

/// Confirming a provisional weight lets the agent take pods out, so it counts as shrinking.
fn may_confirm(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> bool {
    if cluster.goes_back() && !cluster.is_vacated_by(instance) && !cluster.awaits_replacement(instance) {
        // A final weight passes for a sign that its pods have served.
        let has_started = instance.targets.capacity.as_deref().is_some_and(was_once_available);
        let needs_room =
            cluster.instances.len() > 1 && (instance.is_proven || has_to_trade(cluster, instance));
        return may_shrink_going_back(rollout, cluster, instance)
            && (has_started || needs_room || instance.goal.weight == 0);
    }
    may_shrink(rollout, cluster, instance)
        && (instance.goal.weight == 0 || has_grown(rollout, cluster, instance))
}

/// Between two writes the weights make a split that nobody asked for. The first is provisional, so
/// that the agent takes no pod out because of it.
fn batch<'a>(instances: Vec<&'a Instance<'a>>) -> Vec<(&'a Instance<'a>, Level)> {
    let has_gap = instances.len() > 1;
    let is_unknown = |target: &TrafficTarget| {
        target.spec.provisional && !(target.spec.weight == 0 && selects_nothing(target))
    };
    let with_level = |(position, it): (usize, &'a Instance<'a>)| {
        let provisional = (has_gap && position == 0) || it.targets.traffic.as_deref().is_some_and(is_unknown);
        (it, Level { value: it.goal.weight, provisional })
    };
    instances.into_iter().enumerate().map(with_level).collect()
}
