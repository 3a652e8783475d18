//! What a Release's status says of each of its clusters.

use std::collections::BTreeSet;

use slipway_api::condition::kind;
use slipway_api::{Condition, Conditions, Placement, Target};

use super::pace::pace;
use super::standing::{Standing, by_cluster};
use crate::common::values::Inputs;
use crate::management::advance::steps::STRAY_WAVE;
use crate::management::goals::roles::{ClusterGoals, Instance};
use crate::management::observe::known::Known;
use crate::management::observe::leaders;

const MAX_IMAGES: usize = 32;

pub fn placements(standing: &Standing) -> Vec<Placement> {
    let own = standing.version.placement();
    let clusters = standing.rollout.clusters.iter();
    let shown = clusters
        .filter(|it| own.is_chosen(it.name) || (own.contains(it.name) && own.awaits_replacement(it.name)));
    shown.map(|cluster| placement(standing, cluster)).collect()
}

fn placement(standing: &Standing, cluster: &ClusterGoals) -> Placement {
    let (Standing { rollout, index, version, release, .. }, name) = (standing, cluster.name);
    let before = release.status.iter().flat_map(|status| &status.placements).find(|it| it.cluster == name);
    let mut placement =
        before.cloned().unwrap_or_else(|| Placement { cluster: name.into(), ..Placement::default() });
    if let Known::Present(known) = rollout.snapshot.cluster(name) {
        placement.region.clone_from(&known.spec.region);
    }
    let incumbent = rollout.lineage.incumbent_in(name, *index).map(|it| &rollout.lineage.versions[it]);
    placement.incumbent =
        incumbent.filter(|it| it.is_chosen(name) && !version.is_complete_in(name)).map(|it| it.name.clone());
    (placement.skipped, placement.pace) =
        (version.lag(name).is_some(), pace(cluster).filter(|_| standing.is_lead()));
    let targets = version.targets.get(name);
    if placement.values_digest.is_empty() {
        let given = targets.and_then(|it| Some(Inputs::of(&it.installation.as_ref()?.spec)));
        placement.values_digest = given
            .or_else(|| version.inputs(rollout.snapshot, name))
            .map(|it| it.digest())
            .unwrap_or_default();
    }
    if targets.is_none() && (!version.has_reached(name) || (placement.skipped && cluster.is_seen())) {
        // An abort has emptied a cluster only once that is seen.
        let Placement { desired, available, serving, traffic, .. } =
            if cluster.is_seen() { Placement::default() } else { placement.clone() };
        let Placement { cluster, region, values_digest, incumbent, skipped, pace, .. } = placement;
        let emptied =
            Placement { cluster, region, values_digest, incumbent, skipped, pace, ..Placement::default() };
        return Placement { desired, available, serving, traffic, ..emptied };
    }
    if let Some(status) = targets.and_then(|it| it.capacity.as_ref()?.status.as_ref()) {
        (placement.desired, placement.available) =
            (status.desired_replicas.unwrap_or(0), status.available_replicas);
        placement.autoscaled.clone_from(&status.autoscaled);
        placement.deployments.clone_from(&status.deployments);
        let installation = targets.and_then(|it| it.installation.as_ref()?.status.as_ref());
        placement.sets = [&status.node_sets[..], installation.map_or(&[], |it| &it.members)].concat();
    }
    if let Some(status) = targets.and_then(|it| it.installation.as_ref()?.status.as_ref()) {
        placement.outputs.clone_from(&status.outputs);
        let inventory = status.inventory.as_ref();
        placement.unshifted = inventory.is_some_and(|it| it.services.is_empty());
        placement.in_place = cluster.lead == Some(*index)
            && inventory.is_some_and(|it| it.components.is_empty() && it.stateful_sets.is_empty());
    }
    if let Some(status) = targets.and_then(|it| it.traffic.as_ref()?.status.as_ref()) {
        (placement.serving, placement.traffic) =
            (status.serving_pods.unwrap_or(0), traffic_share(cluster, *index));
    }
    let mut here = standing.progress.iter().filter(|it| it.cluster == name).peekable();
    placement.ready = here.peek().is_some() && here.all(|it| it.outcome.is_ok());
    if version.withdrawn {
        placement.step = None;
    } else if let Some(lag) = version.lag(name) {
        placement.step =
            lag.own_clock().filter(|it| it.achieved.is_some()).map(|it| it.step).or(placement.step);
    } else if placement.ready && standing.is_lead() && cluster.may_move {
        placement.step = version.step_in(name, release.spec.target_step);
    } else if placement.step.is_none() && placement.ready {
        placement.step = release.achieved_step();
    }
    placement
}

/// They stay when its targets have gone, so that an abort can say what it was about.
pub fn images(Standing { version, release, .. }: &Standing) -> Vec<String> {
    let reported = version.targets.values().filter_map(|it| it.installation.as_ref()?.status.as_ref());
    let known = release.status.iter().flat_map(|it| &it.images);
    BTreeSet::from_iter(reported.flat_map(|it| &it.images).chain(known))
        .into_iter()
        .take(MAX_IMAGES)
        .cloned()
        .collect()
}

fn traffic_share(ClusterGoals { instances, .. }: &ClusterGoals, index: usize) -> i32 {
    let serving = |it: &Instance| {
        it.targets.traffic.as_ref().and_then(|it| it.status.as_ref()?.serving_pods).unwrap_or(0)
    };
    let has_route = |it: &Instance| {
        it.targets.traffic.as_ref().and_then(|it| it.spec.traffic.as_ref()?.all_routes().next()).is_some()
    };
    let is_routed = instances.iter().any(|it| has_route(it) && it.targets.weight() > 0);
    let part = |it: &Instance| {
        i64::from(if is_routed && serving(it) > 0 { it.targets.weight() } else { serving(it) })
    };
    let own: i64 = instances.iter().filter(|it| it.index == index).map(part).sum();
    let all: i64 = instances.iter().map(part).sum();
    ((200 * own + all) / (2 * all).max(1)).try_into().unwrap_or(0)
}

/// Absent without waves.
pub fn waves_match(Standing { version, release, .. }: &Standing) -> Option<Condition> {
    let steps = &release.spec.environment.strategy.steps;
    steps.iter().find(|step| step.clusters.is_some() && !version.placement().has_no_choice())?;
    let idle = Vec::from_iter(
        (0..).zip(steps).filter(|it| version.is_empty_wave(it.0)).map(|it| format!("{:?}", it.1.name)),
    );
    let message = format!(
        "none of the Release's clusters matches {}, which moves nothing; check its clusters",
        idle.join(", ")
    );
    let condition = Condition::new(kind::WAVES_MATCH, idle.is_empty());
    Some(if idle.is_empty() { condition } else { condition.because(STRAY_WAVE, message) })
}

/// Whether a new Release of the same template would get other values anywhere.
pub fn inputs_changed(Standing { rollout, version, release, .. }: &Standing) -> Condition {
    let changes = version.placement().chosen().filter_map(|name| {
        let target =
            version.targets.get(name)?.installation.as_ref().filter(|it| !it.spec.chart.name.is_empty())?;
        let Known::Present(cluster) = rollout.snapshot.cluster(name) else { return None };
        let secrets =
            target.conditions().find(kind::INPUTS_CHANGED).map(|condition| condition.message.as_str());
        let output = |source: &_| leaders::output(&rollout.snapshot.leaders, source, name);
        let present = Inputs::at_present(&release.spec.environment, cluster, output).ok();
        let values = present.filter(|it| !it.are_those_of(&target.spec)).map(|_| {
            match release.spec.environment.output_sources().next() {
                Some(_) => "an output that it takes has changed, or the Cluster's values have",
                None => "the Cluster's values, or the overrides that match it, have changed",
            }
        });
        Some((name, secrets.or(values)?))
    });
    match by_cluster(changes) {
        changes if changes.is_empty() => Condition::new(kind::INPUTS_CHANGED, false),
        changes => Condition::new(kind::INPUTS_CHANGED, true).because(
            kind::INPUTS_CHANGED,
            format!("{changes}; change restartedAt in the template to roll that out"),
        ),
    }
}
