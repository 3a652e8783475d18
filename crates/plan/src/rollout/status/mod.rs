//! A Release's status.

mod conditions;

use std::sync::Arc;

use slipway_api::condition::{kind, merge};

use slipway_api::{
    AchievedStep, ClusterStrategyStatus, Condition, Conditions, Meta, MetaMut, Release, ReleaseStatus,
    StrategyState, StrategyStatus, Write, annotation,
};

use super::automation::Outcome;
use super::goals::{Freeze, Rollout, Stage};
use super::placements::{inputs_changed, placements, waves_match};
use super::prepare::Obstacle;
use super::progress::{Check, Phase, Wait};
use crate::Timestamp;

use crate::lineage::Member;

pub(super) fn write(
    rollout: &Rollout,
    index: usize,
    obstacle: Option<&Obstacle>,
    relocating: Option<&Condition>,
    automation: &Outcome,
    now: Timestamp,
) -> Option<Write<Release>> {
    let member = &rollout.lineage.members[index];
    let release = member.release?;
    let mut report = Report { rollout, index, member, release, obstacle, checks: rollout.checks(index), now };
    let is_lead = rollout.lead == Some(index);
    let strategy = &release.spec.environment.strategy;
    let target = release.spec.target_step;
    let can_move = matches!(rollout.freeze, None | Some(Freeze::Blocked(_) | Freeze::NoLead));
    let mut is_met = is_lead && can_move && report.checks.iter().all(|check| check.wait.is_none());

    let completes = target == strategy.last_index() && !release.conditions().holds(kind::COMPLETE);
    if is_met && (release.achieved_step() != Some(target) || completes) {
        if let Err(cluster) = rollout.evidence_is_current() {
            is_met = false;
            report.await_evidence(cluster)?;
        } else if completes && !member.complete && !automation.is_gated {
            return Write::update(release, |release| release.annotate(annotation::COMPLETE, true));
        }
    }

    let is_complete = release.conditions().holds(kind::COMPLETE) || (member.complete && (is_met || !is_lead));
    let achieved =
        if is_met { Some(target) } else { (is_complete && !is_lead).then(|| strategy.last_index()) };
    let achieved =
        achieved.and_then(|step| Some(AchievedStep { step, name: strategy.step(step)?.name.clone() }));
    let mut conditions = report.conditions(is_met);
    conditions.extend(is_complete.then(|| Condition::new(kind::COMPLETE, true)));
    conditions.extend(waves_match(member, release).filter(|_| !member.chosen.is_empty()));
    conditions.extend(
        report.abort().map(|(reason, message)| Condition::new(kind::ABORTED, true).because(&reason, message)),
    );
    let advances = is_lead && automation.advancing.as_ref().is_some_and(Condition::is_true);
    if is_lead {
        conditions.extend(automation.advancing.clone());
        conditions.extend(relocating.cloned().into_iter().chain([inputs_changed(rollout, index, release)]));
    }
    let status = ReleaseStatus {
        placements: placements(rollout, index, release, &report.checks),
        observed_generation: release.metadata.generation,
        achieved_step: achieved
            .or_else(|| release.status.as_ref()?.achieved_step.clone())
            .filter(|_| !member.withdrawn),
        checks: automation.checks.as_deref().filter(|_| is_lead).unwrap_or(release.checks()).to_vec(),
        conditions: merge(release.conditions(), conditions, now),
        strategy: (!member.placed.is_empty()).then(|| report.strategy(is_met && !advances)),
    };
    if release.status.as_ref() == Some(&status) {
        return None;
    }
    Write::status(release, |release| release.status = Some(status))
}

struct Report<'a> {
    rollout: &'a Rollout<'a>,
    index: usize,
    member: &'a Member<'a>,
    release: &'a Arc<Release>,
    obstacle: Option<&'a Obstacle>,
    checks: Vec<Check<'a>>,
    now: Timestamp,
}

impl Report<'_> {
    fn is_lead(&self) -> bool {
        self.rollout.lead == Some(self.index)
    }

    fn stages(&self) -> impl Iterator<Item = &Stage<'_>> {
        self.rollout.stages.iter().filter(|stage| stage.seats.iter().any(|seat| seat.index == self.index))
    }

    /// Says why a cluster's evidence is not current. `None` if it is only a write away.
    fn await_evidence(&mut self, cluster: &str) -> Option<()> {
        let stage = self.rollout.stages.iter().find(|stage| stage.cluster == cluster)?;
        let message = match stage.refusal(self.release.ns()) {
            Some(refusal) => refusal,
            None if stage.agent_is_missing() => "the agent is not running there".into(),
            None if self.rollout.freeze.is_some() => {
                "targets that were made again are confirmed once the block is lifted".into()
            }
            None => return None,
        };
        let check = self.checks.iter_mut().find(|check| check.cluster == cluster)?;
        check.wait = Some(Wait { reason: "NotReady", message, stalled: None });
        Some(())
    }

    /// The first phase that is unmet anywhere.
    fn current_phase(&self) -> Option<Phase> {
        let lead_gives_way = |stage: &Stage| {
            stage.is_up()
                && self.rollout.goes_back(stage)
                && stage.seats.iter().all(|seat| seat.index <= self.index)
        };
        let order = if self.is_lead() && self.stages().any(lead_gives_way) {
            Phase::BACKWARD
        } else {
            Phase::FORWARD
        };
        order.into_iter().find(|phase| self.waits(*phase).next().is_some())
    }

    fn waits(&self, phase: Phase) -> impl Iterator<Item = (&str, &Wait)> {
        self.checks
            .iter()
            .filter(move |check| check.phase == phase)
            .filter_map(|check| Some((check.cluster, check.wait.as_ref()?)))
    }

    fn describe_waits(&self, phase: Phase) -> String {
        by_cluster(self.waits(phase).map(|(cluster, wait)| (cluster, wait.message.as_str())))
    }

    fn strategy(&self, is_idle: bool) -> StrategyStatus {
        let old = self.release.strategy_status();
        let step = Some(self.release.spec.target_step);
        let condition =
            |phase: Phase, holds: bool| Condition { step, ..Condition::new(phase.condition_type(), holds) };

        let clusters = self.checks.chunk_by(|a, b| a.cluster == b.cluster).map(|checks| {
            let name = checks[0].cluster;
            let conditions = checks.iter().map(|check| match (&check.wait, &check.remark) {
                (Some(wait), _) => condition(check.phase, false).because(wait.reason, &wait.message),
                (None, Some(remark)) => condition(check.phase, true).because("Unwell", remark),
                (None, None) => condition(check.phase, true),
            });
            let before = old.and_then(|old| old.clusters.iter().find(|cluster| cluster.name == name));
            let conditions =
                merge(before.map_or(&[], |cluster| &cluster.conditions), conditions.collect(), self.now);
            ClusterStrategyStatus { name: name.into(), conditions }
        });

        let present =
            Phase::FORWARD.into_iter().filter(|phase| self.checks.iter().any(|check| check.phase == *phase));
        let overall = present.map(|phase| {
            let remarks = self.checks.iter().filter(|check| check.phase == phase);
            let remarks =
                by_cluster(remarks.filter_map(|check| Some((check.cluster, check.remark.as_deref()?))));
            match self.describe_waits(phase) {
                waits if !waits.is_empty() => condition(phase, false).because("ClustersNotReady", waits),
                _ if !remarks.is_empty() => condition(phase, true).because("Unwell", remarks),
                _ => condition(phase, true),
            }
        });

        let phase = self.current_phase();
        let at_last_step =
            self.release.spec.target_step == self.release.spec.environment.strategy.last_index();
        let state = StrategyState {
            waiting_for_installation: (phase == Some(Phase::Installation)).into(),
            waiting_for_capacity: matches!(phase, Some(Phase::ContenderCapacity | Phase::IncumbentCapacity))
                .into(),
            waiting_for_traffic: matches!(phase, Some(Phase::ContenderTraffic | Phase::IncumbentTraffic))
                .into(),
            waiting_for_command: (is_idle && !at_last_step).into(),
        };
        let conditions = merge(old.map_or(&[], |old| &old.conditions), overall.collect(), self.now);
        StrategyStatus { state, conditions, clusters: clusters.collect() }
    }
}

/// `a,b: one message; c: another`.
pub(super) fn by_cluster<'a>(messages: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut groups: Vec<(Vec<&str>, &str)> = Vec::new();
    for (cluster, message) in messages {
        match groups.iter_mut().find(|(_, known)| *known == message) {
            Some((clusters, _)) => clusters.push(cluster),
            None => groups.push((vec![cluster], message)),
        }
    }
    groups
        .iter()
        .map(|(clusters, message)| format!("{}: {message}", clusters.join(",")))
        .collect::<Vec<_>>()
        .join("; ")
}
