//! What cannot be worked out again goes into a Release's annotations before anything relies on it.

use std::collections::BTreeSet;

use slipway_api::meta::join;
use slipway_api::{ClusterRequirements, Meta, MetaMut, Record, Release, annotation};

use crate::blocks::Cover;
use crate::draft::Draft;
use crate::evidence::may_hold_something;
use crate::lineage::{Lineage, Member};
use crate::placement::{LEAVES_DATA, Request, Shortfall};
use crate::rollback::Rollback;
use crate::{ChartAnswers, ChartFailure, Refusal, Snapshot, Targets, inputs};

/// Why a Release is not placed as it asks.
pub(super) enum Obstacle {
    Blocked,
    Shortfall(Shortfall),
    Chart(ChartFailure),
    NeedsDigest,
    /// Only a newer Release is worth placing.
    Superseded,
    Withdrawn,
    Connecting,
    /// Names a Release that still has traffic. A newer one would make its abort wait for its own pods.
    Aborting(String),
}

pub(super) fn prepare(
    snapshot: &Snapshot,
    lineage: &Lineage,
    member: &Member,
    digests: &ChartAnswers,
    next: &mut Draft<Release>,
) -> Result<(), Obstacle> {
    let mut placed: BTreeSet<String> = member.placed.iter().map(ToString::to_string).collect();
    let outcome = if next.is_terminating() {
        Ok(())
    } else {
        next.add_finalizer();
        if member.complete {
            next.annotate(annotation::COMPLETE, true);
        }
        // It must stay withdrawn when the Release with the hold has gone.
        if let Some(hold) = member.hold.as_ref().filter(|_| next.annotation(annotation::HOLD).is_none()) {
            next.annotate(annotation::HOLD, Rollback { retried: false, ..hold.clone() }.encode());
        }
        if member.targets.values().any(|targets| targets.is_stateful()) {
            next.annotate(annotation::STATEFUL, true);
        }
        if let Some(waves) = Some(member.waves.encode()).filter(|waves| !waves.is_empty()) {
            next.annotate(annotation::WAVES, waves);
        }
        resume(lineage, member, next);
        place(snapshot, lineage, member, digests, next, &mut placed)
    };

    placed.extend(
        member
            .targets
            .iter()
            .filter(|(_, targets)| !targets.is_uninstalled())
            .map(|(cluster, _)| cluster.to_string()),
    );
    let chosen = next.chosen_clusters();
    let stays_in = |cluster: &str| !member.deleted && (chosen.is_empty() || chosen.contains(cluster));
    placed.retain(|cluster| stays_in(cluster) || !has_left(snapshot, member, cluster));

    if placed.iter().ne(&member.placed) {
        inputs::place(snapshot, next, &placed);
    } else if member.deleted && placed.is_empty() && member.targets.is_empty() && !snapshot.connecting {
        next.edit().remove_finalizer();
    }
    outcome
}

fn has_left(snapshot: &Snapshot, member: &Member, cluster: &str) -> bool {
    // Deleting a Cluster ends the wait for it, and leaves what runs there alone.
    let Some(site) = snapshot.sites.get(cluster) else { return true };
    match member.targets.get(cluster) {
        Some(targets) => targets.is_uninstalled(),
        None => site.is_up() && site.refusal == Some(Refusal::NoNamespace),
    }
}

/// Takes over from targets that know more than the Release does, as after a rebuild or a restore.
fn resume(lineage: &Lineage, member: &Member, next: &mut Draft<Release>) {
    let deleted = lineage.application.annotation_list(annotation::ACCEPTED_DELETIONS);
    let never_ran = member.placed.is_empty() && !member.complete && next.achieved_step().is_none();
    for (cluster, targets) in member.targets.iter().filter(|(_, targets)| may_hold_something(targets)) {
        let record = match targets.record() {
            Some(record) if deleted.contains(record.uid.as_str()) => continue,
            Some(record) => record,
            None if never_ran && next.revision() == 1 => guess_record(member, targets, next),
            None => continue,
        };
        let is_inherited = record.uid != next.uid();
        let is_ahead = i64::from(record.revision) + i64::from(is_inherited) > next.revision();
        if is_ahead {
            next.edit().spec.target_step =
                i32::from(record.step).min(next.spec.environment.strategy.last_index()).max(0);
            next.annotate(annotation::RESUMED, record.revision);
            if next.generation() < Some(record.generation.into()) {
                next.annotate(annotation::GENERATION, record.generation);
            }
        }
        if record.complete {
            next.annotate(annotation::COMPLETE, true);
        }
        if (is_ahead || is_inherited) && !member.placed.contains(cluster) {
            let recorded = record.clusters.split(',').filter(|name| !name.is_empty());
            let clusters = join(recorded.chain(next.chosen_clusters()));
            next.annotate(annotation::CLUSTERS, clusters);
            if !record.waves.is_empty() {
                let waves = join(record.waves.split(',').chain(next.annotation_list(annotation::WAVES)));
                next.annotate(annotation::WAVES, waves);
            }
        }
    }
}

/// Shipper's targets have no record. They stand at the first step that asks for all that they hold.
fn guess_record(member: &Member, targets: &Targets, release: &Release) -> Record {
    let steps = &release.spec.environment.strategy.steps;
    let fits = steps.iter().position(|step| {
        step.capacity.contender >= targets.percent() && step.traffic.contender >= targets.weight()
    });
    Record {
        revision: 1,
        step: fits.and_then(|step| step.try_into().ok()).unwrap_or(u16::MAX),
        clusters: join(member.targets.keys()),
        ..Record::default()
    }
}

/// The clusters in which the Release's forerunner, or it itself, has stateful members that have to stay.
fn homes_of_data<'a>(lineage: &Lineage<'a>, member: &Member) -> BTreeSet<&'a str> {
    let so_far = lineage
        .members
        .iter()
        .filter(|it| it.generation <= member.generation && !it.deleted && !it.chosen.is_empty());
    let mut stateful =
        so_far.rev().enumerate().filter(|(age, it)| *age == 0 || it.complete).take(2).map(|(_, it)| it);
    let latest = stateful.find(|it| it.is_stateful() || it.complete).filter(|it| it.is_stateful());
    latest.filter(|_| !lineage.application.may_leave_data()).map(|it| it.chosen.clone()).unwrap_or_default()
}

pub(crate) fn choose<'a>(
    snapshot: &'a Snapshot,
    lineage: &Lineage<'a>,
    member: &Member,
    requirements: &ClusterRequirements,
) -> Result<BTreeSet<&'a str>, Shortfall> {
    let request = Request {
        homes: homes_of_data(lineage, member),
        ..Request::new(lineage.application, requirements, &snapshot.clusters)
    };
    let choice = request.choose(&snapshot.clusters)?;
    let left =
        Vec::from_iter(request.homes.difference(&choice).filter(|home| snapshot.cluster(home).is_some()));
    if !left.is_empty() {
        let (reason, key) = (LEAVES_DATA, annotation::LEAVE_DATA);
        let message = format!(
            "stateful members' data would be left behind in {}; keep those clusters, or annotate the Application with {key}: \"true\"",
            join(left)
        );
        return Err(Shortfall { reason, message });
    }
    Ok(choice)
}

fn place(
    snapshot: &Snapshot,
    lineage: &Lineage,
    member: &Member,
    digests: &ChartAnswers,
    next: &mut Draft<Release>,
    placed: &mut BTreeSet<String>,
) -> Result<(), Obstacle> {
    let has_run = member.complete || next.achieved_step().is_some() || !member.targets.is_empty();
    let is_adopted = has_run && placed.is_empty();
    let chosen = next.chosen_clusters();
    if !chosen.is_empty() && chosen.iter().all(|cluster| placed.contains(*cluster)) {
        return Ok(());
    }
    if !has_run && placed.is_empty() {
        if member.withdrawn {
            return Err(Obstacle::Withdrawn);
        }
        if lineage
            .releases()
            .rfind(|(other, _)| !other.deleted)
            .is_some_and(|(newest, _)| newest.name != member.name)
        {
            return Err(Obstacle::Superseded);
        }
        if snapshot.connecting {
            return Err(Obstacle::Connecting);
        }
        // A rollback may be the way out of an abort that cannot end.
        let goes_first = Rollback::that_made(next).is_some_and(|it| !it.stepwise);
        let has_traffic =
            |it: &&Member| it.withdrawn && it.targets.values().any(|targets| targets.weight() > 0);
        if let Some(aborted) = lineage.members.iter().find(has_traffic).filter(|_| !goes_first) {
            return Err(Obstacle::Aborting(aborted.name.into()));
        }
    }
    if !is_adopted && Cover::of(&**next, &snapshot.blocks).is_blocked() {
        return Err(Obstacle::Blocked);
    }
    if chosen.is_empty() {
        let choice = choose(snapshot, lineage, member, &next.spec.environment.cluster_requirements)
            .map_err(Obstacle::Shortfall)?;
        next.annotate(annotation::CLUSTERS, join(choice));
    }
    if !has_run && next.annotation(annotation::CHART_DIGEST).is_none() {
        let digest = digests.get(&next.spec.environment.chart).ok_or(Obstacle::NeedsDigest)?;
        next.annotate(annotation::CHART_DIGEST, digest.clone().map_err(Obstacle::Chart)?);
    }
    placed.extend(next.chosen_clusters().into_iter().map(String::from));
    Ok(())
}
