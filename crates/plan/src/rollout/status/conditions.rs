//! A Release's own conditions: why it is not placed, not ready, stalled or going.

use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{Condition, Conditions, Meta};

use super::{Report, by_cluster};
use crate::blocks::{BLOCKED_REASON, Cover};
use crate::clock::Clock;
use crate::rollout::goals::{Freeze, Stage};
use crate::rollout::placements::STRAY_WAVE;
use crate::rollout::prepare::Obstacle;

const EXECUTION_FAILED: &str = "StrategyExecutionFailed";

/// A reason and a message.
type Cause = (String, String);

impl Report<'_> {
    pub(super) fn conditions(&self, is_met: bool) -> Vec<Condition> {
        let unless = |kind, cause: &Option<Cause>| match cause {
            Some((reason, message)) => Condition::new(kind, false).because(reason, message),
            None => Condition::new(kind, true),
        };
        let unplaced = self.unplaced();
        let misuse = self.misuse();
        let clusters = join(self.release.chosen_clusters());
        let chosen = match clusters.as_str() {
            "" => unless(kind::CLUSTERS_CHOSEN, &Some(unplaced.clone().unwrap_or_default())),
            _ => Condition::new(kind::CLUSTERS_CHOSEN, true).because(kind::CLUSTERS_CHOSEN, clusters),
        };
        let scheduled = unless(kind::SCHEDULED, &unplaced.clone().or_else(|| self.missing_targets()));
        let executed = unless(kind::STRATEGY_EXECUTED, &misuse.clone().or_else(|| self.failing_clusters()));

        let placement_needs_a_person =
            matches!(self.obstacle, Some(Obstacle::Shortfall(_) | Obstacle::Chart(_)));
        let stall = self
            .abort()
            .or(self.failure())
            .or(misuse.clone())
            .or_else(|| {
                let message = self.rollout.stray_wave().filter(|_| self.is_lead())?;
                Some((STRAY_WAVE.into(), format!("{message}, or promote past it")))
            })
            .or(unplaced.clone().filter(|_| placement_needs_a_person))
            .or_else(|| {
                let (cluster, wait) =
                    self.waits(self.current_phase()?).find(|(_, wait)| wait.stalled.is_some())?;
                Some((wait.stalled.clone()?, format!("{cluster}: {}", wait.message)))
            });
        let stalled = match &stall {
            Some((reason, message)) => Condition::new(kind::STALLED, true).because(reason, message),
            None => Condition::new(kind::STALLED, false),
        };
        let unready = self
            .termination()
            .or(self.abort().map(|(_, message)| (kind::ABORTED.into(), message)))
            .or(misuse)
            .or(unplaced)
            .or_else(|| (!is_met).then(|| self.wait()));
        vec![
            Cover::of(&**self.release, &self.rollout.snapshot.blocks).condition(),
            chosen,
            scheduled,
            executed,
            stalled,
            unless(kind::READY, &unready),
        ]
    }

    /// Of its present step.
    fn failure(&self) -> Option<Cause> {
        let is_current = |it: &Clock| {
            it.aborted == self.release.spec.aborted
                && (it.aborted || it.step == self.release.spec.target_step)
        };
        let failure =
            Clock::stored(self.release).filter(|it| is_current(it) && !self.member.complete)?.failure?;
        Some((failure.reason, failure.message))
    }

    pub(super) fn abort(&self) -> Option<Cause> {
        if let Some(hold) = &self.member.hold {
            let message = format!(
                "it is rolled back to {}, and held there; change the template, or run `mgmt retry`",
                hold.to
            );
            return Some(("RolledBack".into(), message));
        }
        let cause = || self.failure().unwrap_or_else(|| ("Requested".into(), "spec.aborted is set".into()));
        let (reason, message) = self.member.is_aborted().then(cause)?;
        let effect = if self.member.withdrawn {
            ""
        } else {
            "; with no incumbent to go back to, it only stands still"
        };
        Some((reason, format!("{message}{effect}; change the template, or clear spec.aborted to try again")))
    }

    fn unplaced(&self) -> Option<Cause> {
        let (reason, message) = match self.obstacle? {
            Obstacle::Shortfall(shortfall) => (shortfall.reason, shortfall.message.as_str()),
            Obstacle::Chart(failure) => (failure.reason, failure.message.as_str()),
            Obstacle::Aborting(name) => {
                let message = format!(
                    "it starts once the abort of {name} has moved the traffic; to start now, clear that Release's spec.aborted"
                );
                return Some(("Waiting".into(), message));
            }
            Obstacle::Blocked => (BLOCKED_REASON, "a blocked Release is not placed"),
            Obstacle::Superseded => ("Superseded", "a newer Release was made before this one was placed"),
            Obstacle::Withdrawn => (kind::ABORTED, "it was aborted before it was placed"),
            Obstacle::NeedsDigest => ("Waiting", "waiting for the chart's repository to send its archive"),
            Obstacle::Connecting => ("Waiting", "waiting for every cluster to show what already runs there"),
        };
        Some((reason.into(), message.into()))
    }

    fn missing_targets(&self) -> Option<Cause> {
        let was_scheduled = self.release.conditions().holds(kind::SCHEDULED);
        let lacks_targets = |stage: &&Stage| {
            let is_short =
                stage.seat_of(Some(self.index)).is_some_and(|seat| seat.targets.metadata().count() < 3);
            is_short && (!was_scheduled || stage.refusal(self.release.ns()).is_some())
        };
        let stage = self.stages().find(lacks_targets)?;
        Some(match self.fault_of(stage) {
            Some(fault) => ("FailedAPICall".into(), format!("{}: {fault}", stage.cluster)),
            None => ("InProgress".into(), format!("{}: the targets are being created", stage.cluster)),
        })
    }

    fn fault_of(&self, stage: &Stage) -> Option<String> {
        stage.obstacle().map(|wait| wait.message).or_else(|| stage.refusal(self.release.ns()))
    }

    fn failing_clusters(&self) -> Option<Cause> {
        let faults: Vec<_> =
            self.stages().filter_map(|stage| Some((stage.cluster, self.fault_of(stage)?))).collect();
        (!faults.is_empty()).then(|| {
            (
                EXECUTION_FAILED.into(),
                by_cluster(faults.iter().map(|(cluster, fault)| (*cluster, fault.as_str()))),
            )
        })
    }

    /// A `targetStep` that cannot be obeyed.
    fn misuse(&self) -> Option<Cause> {
        if let Some(Freeze::UnsoundStep(flaw)) = self.rollout.freeze.as_ref().filter(|_| self.is_lead()) {
            return Some(("UnsoundStrategy".into(), format!("{flaw} in the Application's template")));
        }
        let (target, last) =
            (self.release.spec.target_step, self.release.spec.environment.strategy.last_index());
        let message = if target > last {
            format!("spec.targetStep is {target}, but the last step is {last}; set it to a step that exists")
        } else if target < last && self.member.complete && Some(self.index) < self.rollout.lead {
            format!(
                "this Release is superseded, so spec.targetStep moves nothing; set it back to {last}, and to roll back, put its environment in the Application's template"
            )
        } else {
            return None;
        };
        Some((EXECUTION_FAILED.into(), message))
    }

    fn termination(&self) -> Option<Cause> {
        self.release.metadata.deletion_timestamp.as_ref()?;
        let progress = |stage: &Stage| match stage.obstacle() {
            Some(wait) => format!(
                "{}; deleting the Cluster ends this wait and leaves its workloads running",
                wait.message
            ),
            None if stage.seat_of(Some(self.index)).is_some() => {
                "it serves until a newer Release has taken over".into()
            }
            None => {
                let wait = self
                    .checks
                    .iter()
                    .filter(|check| check.cluster == stage.cluster)
                    .find_map(|check| check.wait.clone());
                let janitor = self
                    .member
                    .targets
                    .get(stage.cluster)
                    .and_then(|targets| targets.installation.as_deref());
                let janitor =
                    janitor.filter(|target| target.spec.uninstall).and_then(slipway_api::Target::complaint);
                wait.map(|wait| wait.message)
                    .or(janitor.map(|condition| condition.message.clone()))
                    .unwrap_or("uninstalling".into())
            }
        };
        let waits: Vec<_> = self.stages().map(|stage| (stage.cluster, progress(stage))).collect();
        let message = match self.member.deleted {
            true => by_cluster(waits.iter().map(|(cluster, message)| (*cluster, message.as_str()))),
            false => "waiting for the Application to accept the deletion, which it does unless it is blocked"
                .into(),
        };
        Some(("Terminating".into(), message))
    }

    fn wait(&self) -> Cause {
        let (reason, message) = match (&self.rollout.freeze, self.current_phase()) {
            _ if !self.is_lead() => ("Superseded", "a newer Release leads the rollout".into()),
            (Some(Freeze::Blocked(blocks)), _) => {
                (BLOCKED_REASON, format!("no step moves while rollouts are blocked by {blocks}"))
            }
            (Some(Freeze::RemnantAhead(name)), _) => {
                ("Waiting", format!("the clusters run {name}, which is newer and has no Release yet"))
            }
            (_, Some(phase)) => ("ClustersNotReady", self.describe_waits(phase)),
            (_, None) => ("InProgress", String::new()),
        };
        (reason.into(), message)
    }
}
