//! Gates, order, `once` hooks, and aborts that outlive a management cluster.

use std::collections::BTreeSet;

use slipway_api::condition::kind;
use slipway_api::{Conditions, Meta, Record, Release, Write, annotation};
use slipway_plan::common::rollback::Rollback;
use slipway_plan::management::targets::write::TargetWrite::{Capacity, Installation, Traffic};

use super::decisions::Seen;
use super::{Verdict, broken};
use crate::call::Call;
use crate::cluster::Cluster;
use crate::event::{CLUSTERS, Move};
use crate::intent::is_aborted;
use crate::mgmt::Management;
use crate::template::rendering;

/// Templates go by their hashes.
#[derive(Default)]
pub struct Process {
    /// By someone other than the author.
    pub approved: BTreeSet<String>,
    /// Each with a cluster that it was let into.
    entered: BTreeSet<(String, usize)>,
    /// The UIDs of the Releases whose hook has run.
    migrated: BTreeSet<String>,
    /// Its abort has ended in a healthy fleet, and nobody has touched it since.
    pub aborted: Option<String>,
}

impl Process {
    pub(super) fn after_decision(&mut self, call: &Call, seen: &Seen) -> Verdict {
        let Some(release) = call.release().and_then(|it| seen.release(it)) else { return Ok(()) };
        check_order(call, seen)?;
        let (steps, hash) = (&release.spec.environment.strategy.steps, || release.spec.environment.hash());
        let enters = matches!(call, Call::Target(Installation(Write::Create(it))) if !it.spec.uninstall);
        if let Some(index) = seen.cluster.filter(|_| enters) {
            let is_guarded = |index: usize| {
                seen.snapshot
                    .clusters
                    .iter()
                    .any(|it| it.name() == CLUSTERS[index] && it.spec.approval.is_some())
            };
            let was_let_in = (0..3).any(|it| is_guarded(it) && self.entered.contains(&(hash(), it)));
            if is_guarded(index) && !was_let_in && !self.approved.contains(&hash()) {
                return broken(
                    "Approved",
                    format!("with no approval for {}, mgmt decided to {call}", CLUSTERS[index]),
                );
            }
            self.entered.insert((hash(), index));
        }
        let Some(gate) = steps.iter().position(|it| it.approval.is_some()) else { return Ok(()) };
        let is_beyond = match call {
            Call::Target(Capacity(Write::Create(to) | Write::Update { to, .. })) => {
                let pods = |percent: i32| {
                    (rendering(release.spec.environment.values.as_ref()).0 * percent + 99) / 100
                };
                pods(to.spec.percent)
                    > steps[..gate].iter().map(|it| pods(it.capacity.contender)).max().unwrap_or(0)
            }
            // One that stands in for an incumbent has its weight, and may still have it when it is the newest again.
            Call::Target(Traffic(Write::Update { from, to })) if from.spec == to.spec => false,
            Call::Target(Traffic(Write::Create(to) | Write::Update { to, .. }))
                if seen.is_newest(release) =>
            {
                to.spec.weight > steps[..gate].iter().map(|it| it.traffic.contender).max().unwrap_or(0)
            }
            Call::Release(Write::Update { to, .. }) => to.is_complete(),
            _ => enters && gate == 0,
        };
        if is_beyond && !self.approved.contains(&hash()) {
            return broken("Approved", format!("with no approval for step {gate}, mgmt decided to {call}"));
        }
        Ok(())
    }

    /// The clusters are as after the run.
    pub(super) fn after_hook(&mut self, (release, uid): (&str, &str), clusters: &[Cluster; 3]) -> Verdict {
        let shows_a_run = |cluster: &&Cluster| {
            let target = cluster.installations.find(|it| it.name() == release && !it.spec.uninstall);
            cluster.migrated.contains(release) && target.is_some_and(|it| Record::of(&*it).is_some())
        };
        if !self.migrated.insert(uid.into()) || clusters.iter().filter(shows_a_run).count() > 1 {
            return broken("Once", format!("the hook of {release} has run twice"));
        }
        Ok(())
    }

    pub(super) fn at_rest(&mut self, management: &Management) {
        let has_ended = |it: &Release| it.conditions().find(kind::ABORTED).is_some_and(|it| it.is_true());
        let has_incumbent =
            management.releases.find(|it| it.is_complete() && Rollback::holding(it).is_none()).is_some();
        let is_calm = management.blocks.all().is_empty()
            && management.releases.find(|it| it.is_terminating()).is_none();
        if let Some(aborted) =
            management.contender().filter(|it| is_aborted(it) && has_ended(it) && has_incumbent && is_calm)
        {
            self.aborted = Some(aborted.spec.environment.hash());
        }
    }

    pub(super) fn after_move(&mut self, action: Move, management: &Management) {
        let template = || Some(management.application()?.spec.template.hash());
        let keeps = matches!(
            action,
            Move::RebuildFromGit
                | Move::RebuildFromBackup { .. }
                | Move::Backup
                | Move::Republish
                | Move::Approve(_)
        ) || matches!(
            action,
            Move::RenameSteps | Move::Suspend(0) | Move::EditClusterValues(_) | Move::Limit(_)
        );
        self.aborted.take_if(|hash| !keeps || template().as_ref() != Some(hash));
    }

    /// Once every cluster has answered.
    pub fn check_abort_is_remembered(&self, management: &Management) -> Verdict {
        match management.contender().filter(|_| self.aborted.is_some()) {
            Some(it) if !it.spec.aborted => {
                broken("Harmless", format!("{} was aborted, and starts again", it.name()))
            }
            _ => Ok(()),
        }
    }
}

/// A follower is first placed only when its leader is complete, unless it runs already or goes back.
fn check_order(call: &Call, seen: &Seen) -> Verdict {
    let Call::Release(Write::Update { from, to }) = call else { return Ok(()) };
    let Some(name) = seen.snapshot.application.iter().flat_map(|it| it.leaders()).next() else {
        return Ok(());
    };
    let starts = from.annotation(annotation::CHART_DIGEST).is_none()
        && from.placed_clusters().is_empty()
        && !to.placed_clusters().is_empty()
        && seen.targets_of(to.name()).next().is_none()
        && Rollback::that_made(to).is_none();
    let is_complete = seen.snapshot.leaders.get(name).and_then(|it| it.as_ref().ok()).is_some_and(|leader| {
        let template = &leader.application.spec.template;
        leader.releases.iter().any(|it| it.is_complete() && it.spec.environment.same_as(template))
    });
    if starts && !is_complete {
        return broken("Ordered", format!("before its leader was complete, mgmt decided to {call}"));
    }
    Ok(())
}
