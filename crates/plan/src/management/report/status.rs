//! A Release's status.

use slipway_api::condition::{kind, merge};
use slipway_api::{
    AchievedStep, ClusterStrategyStatus, Condition, Conditions, Meta, Release, ReleaseStatus, StrategyState,
    StrategyStatus, Write,
};

use super::conditions::{awaiting_approval, conditions};
use super::pace;
use super::placements::{images, inputs_changed, placements, waves_match};
use super::standing::{Standing, by_cluster};
use crate::Timestamp;
use crate::management::advance::steps::Outcome;
use crate::management::gates::progress::{Phase, progress};
use crate::management::gates::waits::{Wait, evidence_is_current, refusal};
use crate::management::goals::roles::Rollout;
use crate::management::permit::approvals;
use crate::management::place::change::Edit;
use crate::management::place::request::Obstacle;

pub fn write(
    rollout: &Rollout,
    index: usize,
    obstacle: Option<&Obstacle>,
    relocating: Option<&Condition>,
    steps: &Outcome,
    now: Timestamp,
) -> Option<Write<Release>> {
    let version = &rollout.lineage.versions[index];
    let release = version.release?;
    let mut standing =
        Standing { rollout, index, version, release, obstacle, progress: progress(rollout, index) };
    let (is_lead, strategy, target) =
        (standing.is_lead(), &release.spec.environment.strategy, release.spec.target_step);
    let is_pursued = is_lead && rollout.pursues_its_step();
    let mut is_met = is_pursued && standing.progress.iter().all(|it| it.outcome.is_ok());

    let completes = target == strategy.last_index() && !release.conditions().holds(kind::COMPLETE);
    if is_met && (release.achieved_step() != Some(target) || completes) {
        if let Err(cluster) = evidence_is_current(rollout) {
            // Without one of these causes, the evidence is only a write away.
            let held = (!cluster.may_move)
                .then(|| "targets that were made again are confirmed once the block is lifted".into());
            let wait = Wait::on(refusal(cluster, release.ns()).or(held)?);
            (standing.progress.iter_mut().find(|it| it.cluster == cluster.name)?.outcome, is_met) =
                (Err(wait), false);
        } else if completes && !version.complete && !steps.is_gated && obstacle.is_none() {
            // With an edit of its list still held, it would later enter those clusters unchecked.
            let mut edit = Edit::of(rollout.snapshot, version, release);
            edit.state.complete = true;
            return edit.finish();
        }
    }

    let is_complete =
        release.conditions().holds(kind::COMPLETE) || (version.complete && (is_met || !is_lead));
    let achieved =
        if is_met { Some(target) } else { (is_complete && !is_lead).then(|| strategy.last_index()) };
    let achieved =
        achieved.and_then(|step| Some(AchievedStep { step, name: strategy.step(step)?.name.clone() }));
    let (mut conditions, aborted) = conditions(&standing, is_met);
    conditions.extend(is_complete.then(|| Condition::new(kind::COMPLETE, true)));
    conditions.extend(
        waves_match(&standing).into_iter().chain(aborted).chain(awaiting_approval(&standing, is_met)),
    );
    let advances = is_lead && steps.advancing.as_ref().is_some_and(Condition::is_true);
    if is_lead {
        conditions.extend(pace::conditions(rollout));
        conditions
            .extend(steps.advancing.iter().chain(relocating).cloned().chain([inputs_changed(&standing)]));
    }
    let status = ReleaseStatus {
        placements: placements(&standing),
        gates: approvals::gates(rollout.snapshot, rollout.lineage, version),
        images: images(&standing),
        observed_generation: release.metadata.generation,
        achieved_step: achieved
            .or_else(|| release.status.as_ref()?.achieved_step.clone())
            .filter(|_| !version.withdrawn),
        checks: steps.checks.as_deref().filter(|_| is_lead).unwrap_or(release.checks()).to_vec(),
        conditions: merge(release.conditions(), conditions, now),
        strategy: version
            .placement()
            .names()
            .next()
            .map(|_| strategy_status(&standing, is_met && !advances, now)),
    };
    if release.status.as_ref() == Some(&status) {
        return None;
    }
    Write::status(release, |release| release.status = Some(status))
}

fn strategy_status(standing: &Standing, is_idle: bool, now: Timestamp) -> StrategyStatus {
    let Standing { release, progress, .. } = standing;
    let (old, step) = (release.strategy_status(), release.spec.target_step);
    let condition = |phase: Phase, holds: bool| Condition {
        step: Some(step),
        ..Condition::new(phase.condition_type(), holds)
    };

    let clusters = progress.chunk_by(|a, b| a.cluster == b.cluster).map(|phases| {
        let name = phases[0].cluster;
        let conditions = phases.iter().map(|it| match &it.outcome {
            Err(wait) => condition(it.phase, false).because(wait.reason, &wait.message),
            Ok(Some(remark)) => condition(it.phase, true).because("Unwell", remark),
            Ok(None) => condition(it.phase, true),
        });
        let before = old.and_then(|old| old.clusters.iter().find(|cluster| cluster.name == name));
        let conditions = merge(before.map_or(&[], |cluster| &cluster.conditions), conditions.collect(), now);
        ClusterStrategyStatus { name: name.into(), conditions }
    });

    let present = Phase::FORWARD.into_iter().filter(|phase| progress.iter().any(|it| it.phase == *phase));
    let overall = present.map(|phase| {
        let in_phase = progress.iter().filter(|it| it.phase == phase);
        let remarks =
            by_cluster(in_phase.filter_map(|it| Some((it.cluster, it.outcome.as_ref().ok()?.as_ref()?))));
        match standing.describe_waits(phase) {
            waits if !waits.is_empty() => condition(phase, false).because("ClustersNotReady", waits),
            _ if !remarks.is_empty() => condition(phase, true).because("Unwell", remarks),
            _ => condition(phase, true),
        }
    });

    let phase = standing.current_phase();
    let state = StrategyState {
        waiting_for_installation: (phase == Some(Phase::Installation)).into(),
        waiting_for_capacity: matches!(phase, Some(Phase::ContenderCapacity | Phase::IncumbentCapacity))
            .into(),
        waiting_for_traffic: matches!(phase, Some(Phase::ContenderTraffic | Phase::IncumbentTraffic)).into(),
        waiting_for_command: (is_idle && step != release.spec.environment.strategy.last_index()).into(),
    };
    let conditions = merge(old.map_or(&[], |old| &old.conditions), overall.collect(), now);
    StrategyStatus { state, conditions, clusters: clusters.collect() }
}
