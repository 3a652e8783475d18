//! One plan for an Application's whole rollout. No other code decides a target's spec.
//!
//! 1. [`prepare`] brings each Release's annotations up to date. Nothing else happens until they are.
//! 2. [`goals`] says what each Release should hold in each cluster, and [`relocate`] may change its clusters,
//!    or [`automation`] its step.
//! 3. [`gates`] says who may shrink already, and [`moves`] takes each cluster one phase on.
//! 4. [`progress`] compares goals with evidence, and [`status`] reports it.

mod automation;
mod filling;
mod gates;
mod goals;
mod measuring;
mod moves;
mod phases;
mod placements;
mod prepare;
mod progress;
mod relocate;
mod returning;
mod seating;
mod status;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::mem::take;

use slipway_api::{CapacityTarget, Chart, InstallationTarget, Meta, MetaMut, Release, TrafficTarget, Write};

use self::goals::Rollout;
pub(crate) use self::prepare::choose;
use crate::checks::Query;
use crate::draft::Draft;
use crate::lineage::{Lineage, Ownership, is_orphaning, ownership};
use crate::{ChartAnswers, Link, Snapshot, Timestamp};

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
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a plan holds a few, for a moment")]
pub enum TargetWrite {
    Installation(Write<InstallationTarget>),
    Capacity(Write<CapacityTarget>),
    Traffic(Write<TrafficTarget>),
}

pub fn plan(snapshot: &Snapshot, digests: &ChartAnswers, now: Timestamp) -> Plan {
    let mut plan = Plan::default();
    let is_ours = |release: &Release| ownership(release, snapshot.application.as_deref()) == Ownership::Ours;
    let application =
        snapshot.application.as_ref().filter(|application| !is_orphaning(snapshot, application));
    let Some(application) = application.filter(|_| snapshot.releases.iter().all(|release| is_ours(release)))
    else {
        // These deletions are no order to remove anything, so the Releases are only let go.
        let let_go =
            snapshot.releases.iter().filter(|r| r.is_terminating() && (application.is_none() || !is_ours(r)));
        plan.releases.extend(let_go.filter_map(|release| Write::update(release, MetaMut::remove_finalizer)));
        // A cluster may have been cut off between the janitor's last word and the Application's end.
        for (cluster, site) in snapshot.sites.iter().filter(|_| snapshot.application.is_none()) {
            for spent in site.targets.values().filter(|targets| targets.is_uninstalled()) {
                plan.targets.entry(cluster.clone()).or_default().extend(targets::removal(spent));
            }
        }
        return plan;
    };
    let teardown_has_not_begun =
        application.is_terminating() && snapshot.releases.iter().any(|release| !release.is_terminating());
    if teardown_has_not_begun || snapshot.sites.values().any(|site| site.link == Link::Connecting) {
        return plan;
    }

    let lineage = Lineage::of(snapshot, application);
    if lineage.releases().any(|(member, release)| member.generation < 0 && !release.is_terminating()) {
        // Without an order there is no contender. The Application's ValidHistory condition says so.
        return plan;
    }
    let mut obstacles = BTreeMap::new();
    for (member, release) in lineage.releases() {
        let mut next = Draft::of(release);
        if let Err(obstacle) = prepare::prepare(snapshot, &lineage, member, digests, &mut next) {
            if matches!(obstacle, prepare::Obstacle::NeedsDigest) {
                plan.pin = Some(release.spec.environment.chart.clone());
            }
            obstacles.insert(member.name, obstacle);
        }
        plan.releases.extend(next.finish());
    }
    if !plan.releases.is_empty() {
        return plan;
    }

    let rollout = Rollout::new(snapshot, &lineage);
    let relocation = relocate::plan(&rollout, now);
    (plan.releases, plan.wake_at) = (relocation.writes, relocation.wake_at);
    if !plan.releases.is_empty() {
        return plan;
    }
    let mut automation = automation::plan(&rollout, now);
    (plan.releases, plan.queries) = (take(&mut automation.writes), take(&mut automation.queries));
    plan.wake_at = plan.wake_at.into_iter().chain(automation.wake_at).min();
    if !plan.releases.is_empty() {
        return plan;
    }
    for stage in rollout.stages.iter().filter(|stage| stage.is_up()) {
        let writes = phases::takeover(&rollout, stage).unwrap_or_else(|| moves::next(&rollout, stage));
        if !writes.is_empty() {
            plan.targets.insert(stage.cluster.to_owned(), writes);
        }
    }
    for (index, member) in lineage.members.iter().enumerate() {
        plan.releases.extend(status::write(
            &rollout,
            index,
            obstacles.get(member.name),
            relocation.condition.as_ref(),
            &automation,
            now,
        ));
    }
    plan
}
