//! What a Release's status says of each of its clusters.

use std::collections::BTreeSet;

use slipway_api::condition::kind;
use slipway_api::{Condition, Conditions, Placement, Release, Target};

use super::goals::{Rollout, Seat};
use super::progress::Check;
use super::status::by_cluster;
use crate::inputs::Inputs;
use crate::lineage::Member;

pub(super) const STRAY_WAVE: &str = "WaveMatchesNoCluster";

pub(super) fn placements(
    rollout: &Rollout,
    index: usize,
    release: &Release,
    checks: &[Check],
) -> Vec<Placement> {
    let (member, snapshot) = (&rollout.lineage.members[index], rollout.snapshot);
    let replaced = member.placed.iter().filter(|cluster| member.relocations.holds(cluster));
    let describe = |cluster: &&str| {
        let before =
            release.status.iter().flat_map(|status| &status.placements).find(|it| it.cluster == *cluster);
        let mut placement = before
            .cloned()
            .unwrap_or_else(|| Placement { cluster: (*cluster).into(), ..Placement::default() });
        if let Some(known) = snapshot.cluster(cluster) {
            placement.region.clone_from(&known.spec.region);
        }
        let targets = member.targets.get(cluster);
        if placement.values_digest.is_empty() {
            let given = targets.and_then(|it| Some(Inputs::of(&it.installation.as_ref()?.spec)));
            placement.values_digest =
                given.unwrap_or_else(|| Inputs::as_placed(snapshot, release, cluster)).digest();
        }
        if targets.is_none() && !member.has_reached(cluster) {
            let Placement { cluster, region, values_digest, .. } = placement;
            return Placement { cluster, region, values_digest, ..Placement::default() };
        }
        if let Some(status) = targets.and_then(|it| it.capacity.as_ref()?.status.as_ref()) {
            (placement.desired, placement.available) =
                (status.desired_replicas.unwrap_or(0), status.available_replicas);
            placement.autoscaled.clone_from(&status.autoscaled);
            let installation = targets.and_then(|it| it.installation.as_ref()?.status.as_ref());
            placement.sets = [&status.node_sets[..], installation.map_or(&[], |it| &it.members)].concat();
        }
        if let Some(status) = targets.and_then(|it| it.traffic.as_ref()?.status.as_ref()) {
            placement.serving = status.serving_pods.unwrap_or(0);
            placement.traffic = traffic_share(rollout, index, cluster);
        }
        let mut here = checks.iter().filter(|check| check.cluster == *cluster).peekable();
        placement.ready = here.peek().is_some() && here.all(|check| check.wait.is_none());
        if member.withdrawn {
            placement.step = None;
        } else if placement.ready && rollout.lead == Some(index) && rollout.freeze.is_none() {
            placement.step = member.waves.step_in(cluster, release.spec.target_step);
        } else if placement.step.is_none() && placement.ready {
            placement.step = release.achieved_step();
        }
        placement
    };
    BTreeSet::from_iter(member.chosen.iter().chain(replaced)).into_iter().map(describe).collect()
}

fn traffic_share(rollout: &Rollout, index: usize, cluster: &str) -> i32 {
    let seats =
        || rollout.stages.iter().filter(|stage| stage.cluster == cluster).flat_map(|stage| &stage.seats);
    let serving = |seat: &Seat| {
        seat.targets.traffic.as_ref().and_then(|it| it.status.as_ref()?.serving_pods).unwrap_or(0)
    };
    let has_route = |seat: &Seat| {
        seat.targets.traffic.as_ref().and_then(|it| it.spec.traffic.as_ref()?.http_route.as_ref()).is_some()
    };
    let is_routed = seats().any(|seat| has_route(seat) && seat.targets.weight() > 0);
    let part = |seat: &Seat| {
        i64::from(if is_routed && serving(seat) > 0 { seat.targets.weight() } else { serving(seat) })
    };
    let (own, all) =
        (seats().filter(|seat| seat.index == index).map(part).sum::<i64>(), seats().map(part).sum::<i64>());
    ((200 * own + all) / (2 * all).max(1)).try_into().unwrap_or(0)
}

/// Absent without waves.
pub(super) fn waves_match(member: &Member, release: &Release) -> Option<Condition> {
    let steps = &release.spec.environment.strategy.steps;
    steps.iter().find(|step| step.clusters.is_some())?;
    let idle = Vec::from_iter(
        (0..).zip(steps).filter(|it| member.waves.is_empty(it.0)).map(|it| format!("{:?}", it.1.name)),
    );
    let message = format!(
        "none of the Release's clusters matches {}, which moves nothing; check its clusters",
        idle.join(", ")
    );
    let condition = Condition::new(kind::WAVES_MATCH, idle.is_empty());
    Some(if idle.is_empty() { condition } else { condition.because(STRAY_WAVE, message) })
}

/// Whether a new Release of the same template would get other values anywhere.
pub(super) fn inputs_changed(rollout: &Rollout, index: usize, release: &Release) -> Condition {
    let member = &rollout.lineage.members[index];
    let changes = member.chosen.iter().filter_map(|cluster| {
        let target =
            member.targets.get(cluster)?.installation.as_ref().filter(|it| !it.spec.chart.name.is_empty())?;
        let present = Inputs::at_present(&release.spec.environment, rollout.snapshot.cluster(cluster)?);
        let secrets =
            target.conditions().find(kind::INPUTS_CHANGED).map(|condition| condition.message.as_str());
        let values = (!present.are_those_of(&target.spec))
            .then_some("the Cluster's values, or the overrides that match it, have changed");
        Some((*cluster, secrets.or(values)?))
    });
    match by_cluster(changes) {
        changes if changes.is_empty() => Condition::new(kind::INPUTS_CHANGED, false),
        changes => Condition::new(kind::INPUTS_CHANGED, true).because(
            kind::INPUTS_CHANGED,
            format!("{changes}; change restartedAt in the template to roll that out"),
        ),
    }
}
