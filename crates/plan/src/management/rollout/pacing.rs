//! Which of `mgmt`'s reports can wait, and which work cannot.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::condition::kind;
use slipway_api::{Application, Condition, Conditions, Meta, Release, Write, annotation, duration};

use crate::common::evidence::is_under_way;
use crate::common::rollback::Rollback;
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};

const LONGEST_PATIENCE: Duration = Duration::from_secs(120);

/// Whether it tells only of progress.
pub fn can_wait(write: &Write<Release>) -> bool {
    let Write::Status { from, to } = write else { return false };
    let (Some(old), Some(new)) = (&from.status, &to.status) else { return false };
    let is_no_news = |(a, b): (&Condition, &Condition)| {
        let has_its_targets = a.kind == kind::SCHEDULED && is_under_way(a) && b.is_true();
        a.kind == b.kind && ((a.status, &a.reason) == (b.status, &b.reason) || has_its_targets)
    };
    // A failover sizes its replacement by what the status remembers of the autoscalers.
    let autoscaled = |it: &Release| {
        Vec::from_iter(it.status.iter().flat_map(|it| &it.placements).map(|it| it.autoscaled.clone()))
    };
    let (before, after) = (achieved_phases(from), achieved_phases(to));
    (old.observed_generation, &old.achieved_step, &old.checks)
        == (new.observed_generation, &new.achieved_step, &new.checks)
        && old.conditions.len() == new.conditions.len()
        && old.conditions.iter().zip(&new.conditions).all(is_no_news)
        && !to.conditions().holds(kind::READY)
        && autoscaled(from) == autoscaled(to)
        && before.is_subset(&after)
        // `time_to_installation` is measured at this write.
        && before.contains(kind::CONTENDER_INSTALLATION) == after.contains(kind::CONTENDER_INSTALLATION)
}

fn achieved_phases(release: &Release) -> BTreeSet<&str> {
    let conditions = release.strategy_status().into_iter().flat_map(|it| &it.conditions);
    conditions.filter(|it| it.is_true()).map(|it| it.kind.as_str()).collect()
}

/// Whoever sees a step met may look at the other Releases next, so their reports go with that one.
pub fn has_reports_that_can_wait(writes: &[Write<Release>]) -> bool {
    let tells_of_a_met_step = |write: &Write<Release>| matches!(write, Write::Status { to, .. } if to.conditions().holds(kind::READY));
    writes.iter().any(can_wait) && !writes.iter().any(tells_of_a_met_step)
}

/// Whether it goes ahead of others in the queues. One that is being deleted is in no hurry.
pub fn is_urgent(application: Option<&Application>, releases: &[Arc<Release>]) -> bool {
    application.is_some_and(|it| {
        !it.is_terminating() && (Rollback::requested_on(it).is_some() || is_aborted(releases))
    })
}

fn is_aborted(releases: &[Arc<Release>]) -> bool {
    let goes_back = |it: &Release| {
        let rolls_back =
            Rollback::holding(it).is_some() || (Rollback::that_made(it).is_some() && !it.is_complete());
        it.spec.aborted || it.is_terminating() || rolls_back
    };
    // A fix is not placed before the traffic is back.
    let begun = releases.iter().filter(|it| goes_back(it) || !it.placed_clusters().is_empty());
    begun.max_by_key(|it| it.generation()).is_some_and(|it| goes_back(it))
}

/// For how long its writes may queue for a busy cluster. `None` unless they only take it forward to its step.
pub fn patience(releases: &[Arc<Release>]) -> Option<Duration> {
    let newest = releases.iter().max_by_key(|it| it.generation()).filter(|_| !is_aborted(releases))?;
    let is_relocating = releases.iter().any(|it| !it.annotation_list(annotation::RELOCATIONS).is_empty());
    let goes_forward = newest.achieved_step() < Some(newest.spec.target_step) && !is_relocating;
    let deadline =
        newest.spec.environment.strategy.progress_deadline.as_deref().and_then(|it| duration::parse(it).ok());
    // The deadline runs meanwhile.
    goes_forward.then(|| deadline.map_or(LONGEST_PATIENCE, |it| LONGEST_PATIENCE.min(it / 10)))
}

/// The clusters that neither go back, nor are behind, nor have an earlier Release's target to make again.
pub(super) fn advancing(rollout: &Rollout) -> BTreeSet<String> {
    let advances = |cluster: &&ClusterGoals| {
        let needs_repair = |it: &Instance| {
            !it.leaving && Some(it.index) != cluster.lead && it.targets.metadata().count() < 3
        };
        cluster.lead == rollout.lead
            && cluster.lag.is_none()
            && !cluster.goes_back()
            && !cluster.instances.iter().any(needs_repair)
    };
    rollout.clusters.iter().filter(advances).map(|it| it.name.into()).collect()
}
