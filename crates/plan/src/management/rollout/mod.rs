//! One plan for an Application's whole rollout. No other code decides a target's spec.
//!
//! A stage that changes a Release ends the plan, so that the later ones decide only on what is stored.

pub mod pacing;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use slipway_api::{Chart, Meta, MetaMut, Release, Write, annotation};

use super::advance::checks::questions::Query;
use super::advance::{once, skipping, steps, turns, wins};
use super::goals::roles::Rollout;
use super::goals::shares;
use super::history::lineage::Lineage;
use super::history::ownership::{Ownership, is_orphaning, ownership};
use super::observe::answers::ChartAnswers;
use super::observe::snapshot::Snapshot;
use super::place::change::Edit;
use super::place::request::Obstacle;
use super::place::upkeep::upkeep;
use super::relocate;
use super::report::status;
use super::targets::moves;
use super::targets::takeover::takeover;
use super::targets::write::{TargetWrite, removal};
use crate::Timestamp;

#[derive(Debug, Default)]
pub struct Plan {
    pub releases: Vec<Write<Release>>,
    /// By cluster. Each list is written in order, and stops at the first failure.
    pub targets: BTreeMap<String, Vec<TargetWrite>>,
    /// Plan again once the digest of this chart's archive is known. The writes do for until then.
    pub pin: Option<Chart>,
    /// When to plan again, though nothing has changed.
    pub wake_at: Option<Timestamp>,
    /// Plan again with their answers among the snapshot's measurements.
    pub queries: Vec<Query>,
    /// A cluster is about to answer. Until then the plan holds nothing but the way back in the others.
    pub is_partial: bool,
    /// The clusters whose writes only take the lead forward, and so can wait. `None` if the plan ends before the targets.
    pub advancing: Option<BTreeSet<String>>,
}

pub fn plan(snapshot: &Snapshot, digests: &ChartAnswers, now: Timestamp) -> Plan {
    let is_ours = |release: &Release| ownership(release, snapshot.application.as_deref()) == Ownership::Ours;
    let application =
        snapshot.application.as_ref().filter(|application| !is_orphaning(snapshot, application));
    let Some(application) = application.filter(|_| snapshot.releases.iter().all(|release| is_ours(release)))
    else {
        return let_go(snapshot, |release| application.is_none() || !is_ours(release));
    };
    let lineage = Lineage::of(snapshot, application);
    let mut plan = Plan { is_partial: awaits_a_cluster(snapshot, &lineage), ..Plan::default() };
    // Without an order there is no contender. The Application's ValidHistory condition says so.
    let mut living = lineage.releases().filter(|(_, release)| !release.is_terminating());
    if living.any(|(version, _)| version.generation < 0 || application.is_terminating()) {
        return plan;
    }
    let rollout = shares::rollout(snapshot, &lineage);
    if plan.is_partial && !goes_back(&rollout) {
        return plan;
    }

    let mut obstacles = BTreeMap::new();
    for (index, version) in lineage.versions.iter().enumerate() {
        let Some(release) = version.release else { continue };
        let mut edit = Edit::of(snapshot, version, release);
        if let Err(obstacle) = upkeep(snapshot, &lineage, index, &mut edit, digests, now) {
            if matches!(obstacle, Obstacle::NeedsDigest) {
                plan.pin = Some(release.spec.environment.chart.clone());
            }
            obstacles.insert(index, obstacle);
        }
        plan.releases.extend(edit.finish());
    }
    if plan.releases.is_empty() && plan.is_partial && once::plan(&rollout).is_none() {
        plan.targets = target_writes(&rollout);
    }
    if !plan.releases.is_empty() || plan.is_partial {
        return plan;
    }

    let relocation = relocate::plan(&rollout, now);
    (plan.releases, plan.wake_at) = (relocation.writes, relocation.wake_at);
    if plan.releases.is_empty() {
        let noted =
            skipping::plan(&rollout, now).or_else(|| wins::note(&rollout)).or_else(|| once::plan(&rollout));
        plan.releases.extend(noted.or_else(|| turns::plan(&rollout, now)));
    }
    if !plan.releases.is_empty() {
        return plan;
    }
    let mut steps = steps::plan(&rollout, now);
    (plan.releases, plan.queries) = (take(&mut steps.writes), take(&mut steps.queries));
    plan.wake_at = plan.wake_at.into_iter().chain(steps.wake_at).min();
    if !plan.releases.is_empty() {
        return plan;
    }
    (plan.targets, plan.advancing) = (target_writes(&rollout), Some(pacing::advancing(&rollout)));
    for index in 0..lineage.versions.len() {
        plan.releases.extend(status::write(
            &rollout,
            index,
            obstacles.get(&index),
            relocation.condition.as_ref(),
            &steps,
            now,
        ));
    }
    plan
}

/// These deletions are no order to remove anything.
fn let_go(snapshot: &Snapshot, is_free: impl Fn(&Release) -> bool) -> Plan {
    let set_free = |release: &mut Release| {
        release.metadata.annotations.as_mut().map(|all| all.remove(annotation::TURNS));
        if release.is_terminating() {
            release.remove_finalizer();
        }
    };
    let free = snapshot.releases.iter().filter(|release| is_free(release));
    let mut plan =
        Plan { releases: free.filter_map(|it| Write::update(it, set_free)).collect(), ..Plan::default() };
    // A cluster may have been cut off between the janitor's last word and the Application's end.
    for (cluster, view) in snapshot.views.iter().filter(|_| snapshot.application.is_none()) {
        for spent in view.targets().into_iter().flat_map(BTreeMap::values).filter(|it| it.is_uninstalled()) {
            plan.targets.entry(cluster.clone()).or_default().extend(removal(spent));
        }
    }
    plan
}

fn awaits_a_cluster(snapshot: &Snapshot, lineage: &Lineage) -> bool {
    let is_concerned = |name: &String| {
        lineage.versions.iter().any(|it| it.placement().contains(name) || it.state.unrecovered.contains(name))
    };
    snapshot.is_lagging() || snapshot.views.iter().any(|(name, view)| view.is_pending() && is_concerned(name))
}

fn goes_back(rollout: &Rollout) -> bool {
    let (course, newer) =
        (rollout.course(), rollout.lead.map_or(&[][..], |lead| &rollout.lineage.versions[lead..]));
    course.steps_back || course.rolls_back || newer.iter().any(|it| it.withdrawn || it.deleted)
}

fn target_writes(rollout: &Rollout) -> BTreeMap<String, Vec<TargetWrite>> {
    let writes = |cluster| {
        takeover(rollout.lineage.application, cluster).unwrap_or_else(|| moves::next(rollout, cluster))
    };
    let seen = rollout.clusters.iter().filter(|cluster| cluster.is_seen());
    seen.map(|cluster| (cluster.name.into(), writes(cluster)))
        .filter(|(_, writes)| !writes.is_empty())
        .collect()
}
