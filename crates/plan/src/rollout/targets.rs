//! Turns what was decided for one seat into writes to its targets.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use slipway_api::meta::join;
use slipway_api::{
    CapacityTarget, CapacityTargetSpec, InstallationPhase, InstallationTarget, InstallationTargetSpec, Meta,
    MetaMut, Record, Target, TrafficTarget, TrafficTargetSpec, Write, annotation, label,
};

use super::TargetWrite;
use super::goals::{Rollout, Seat, Stage};
use crate::Targets;
use crate::inputs::Inputs;

/// A percentage or a weight to write.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub value: i32,
    pub provisional: bool,
}

pub(super) fn carry_plan(targets: &Targets, plan_id: &str) -> bool {
    let records =
        [targets.capacity.as_deref().and_then(Record::of), targets.traffic.as_deref().and_then(Record::of)];
    records.iter().all(|record| record.as_ref().is_some_and(|record| record.plan == plan_id))
}

/// The InstallationTarget is the evidence that the others may go, so it goes last and alone.
pub(super) fn removal(targets: &Targets) -> Vec<TargetWrite> {
    let Targets { installation, capacity, traffic } = targets.clone();
    let mut writes = Vec::new();
    writes.extend(capacity.map(Write::Delete).map(TargetWrite::Capacity));
    writes.extend(traffic.map(Write::Delete).map(TargetWrite::Traffic));
    if writes.is_empty() {
        writes.extend(installation.map(Write::Delete).map(TargetWrite::Installation));
    }
    writes
}

pub(super) struct Writer<'a> {
    pub rollout: &'a Rollout<'a>,
    pub stage: &'a Stage<'a>,
    pub seat: &'a Seat<'a>,
}

impl Writer<'_> {
    pub fn installation(&self, can_override: bool, is_empty: bool) -> Option<TargetWrite> {
        let Seat { member, targets, leaving, .. } = self.seat;
        let give_chart = |spec: &mut InstallationTargetSpec| {
            if let Some(release) = member.release.filter(|_| spec.chart.name.is_empty()) {
                let Inputs { values, layers, layout } =
                    Inputs::as_placed(self.rollout.snapshot, release, self.stage.cluster);
                spec.chart = release.spec.environment.chart.clone();
                (spec.values, spec.layers, spec.layout) = (values, layers, layout);
                spec.chart_digest = release.annotation(annotation::CHART_DIGEST).map(Into::into);
            }
        };
        let rollout = self.rollout;
        let application = rollout.lineage.application;
        let login = member.release.and_then(|release| application.login_for(&release.spec.environment.chart));
        let (drift, leave_data) = (application.spec.drift, can_override && application.may_leave_data());
        let write = match &targets.installation {
            Some(target) => {
                let held = &target.spec;
                let uninstall = is_empty || (*leaving && held.uninstall);
                let follows = target.inventory().is_some() && rollout.freeze.is_none();
                let hold = rollout.untold_hold(self.stage, self.seat);
                // The hooks that follow a rollback wait for it to arrive anew.
                let phase = match follows {
                    true if hold.is_some() => rollout.at_last_step().then_some(InstallationPhase::LastStep),
                    true => rollout.due_phase(self.seat),
                    false => held.phase,
                };
                let has_members = target.inventory().is_some_and(|it| !it.stateful_sets.is_empty());
                let member_percent = match rollout.freeze {
                    None if has_members => {
                        rollout.due_members(self.stage, self.seat).filter(|_| can_override)
                    }
                    _ => held.member_percent.filter(|_| can_override),
                };
                let lacks_its_chart = held.chart.name.is_empty() && member.release.is_some();
                if (held.can_override, held.uninstall, held.phase) == (can_override, uninstall, phase)
                    && (held.drift, held.chart_secret_ref.as_ref()) == (drift, login)
                    && (held.member_percent, held.leave_data) == (member_percent, leave_data)
                    && !lacks_its_chart
                    && hold.is_none()
                {
                    return None;
                }
                Write::update(target, |target| {
                    hold.inspect(|hold| target.annotate(annotation::TARGET_ROLLBACK, hold.encode()));
                    let spec = &mut target.spec;
                    (spec.can_override, spec.uninstall, spec.phase) = (can_override, uninstall, phase);
                    (spec.drift, spec.chart_secret_ref) = (drift, login.cloned());
                    (spec.member_percent, spec.leave_data) = (member_percent, leave_data);
                    give_chart(spec);
                })?
            }
            // Nothing is installed only to be removed.
            None if !is_empty && *leaving => return None,
            // A remnant's chart is not known, but the agent still has what it rendered.
            None => {
                let incumbent = self.stage.seat_of(rollout.incumbent);
                let mut spec = InstallationTargetSpec {
                    can_override,
                    uninstall: is_empty,
                    leave_data,
                    upgrade: rollout.lead == Some(self.seat.index)
                        && incumbent.is_some_and(|it| it.targets.metadata().count() > 0),
                    phase: rollout.due_phase(self.seat).filter(|_| rollout.freeze.is_none()),
                    drift,
                    chart_secret_ref: login.cloned(),
                    ..InstallationTargetSpec::default()
                };
                give_chart(&mut spec);
                let mut target = InstallationTarget::new(member.name, spec);
                if let Some(rollback) = rollout.rollback_for_new_target(self.stage, self.seat) {
                    target.annotate(annotation::TARGET_ROLLBACK, rollback.encode());
                }
                self.create(target)
            }
        };
        Some(TargetWrite::Installation(write))
    }

    /// A new target is provisional: only the agent can see whether its Release already runs.
    pub fn capacity(&self, level: Option<Level>) -> Option<TargetWrite> {
        let Seat { member, targets, estimate, .. } = self.seat;
        let inherited = member.inheritance(self.stage.cluster);
        let write = match &targets.capacity {
            Some(target) => {
                let held = Level { value: target.spec.percent, provisional: target.spec.provisional };
                let level = level.or((target.spec.inherited != inherited).then_some(held));
                self.update(target, level, |CapacityTarget { spec, .. }, level| {
                    (spec.percent, spec.provisional, spec.inherited) =
                        (level.value, level.provisional, inherited)
                })?
            }
            None => {
                let spec = CapacityTargetSpec {
                    percent: estimate.percent,
                    inherited,
                    provisional: true,
                    ..CapacityTargetSpec::default()
                };
                self.create(CapacityTarget::new(member.name, spec))
            }
        };
        Some(TargetWrite::Capacity(write))
    }

    pub fn traffic(&self, level: Option<Level>) -> Option<TargetWrite> {
        let Seat { member, targets, estimate, .. } = self.seat;
        let write = match &targets.traffic {
            Some(target) => self.update(target, level, |target, level| {
                (target.spec.weight, target.spec.provisional) = (level.value, level.provisional)
            })?,
            None => self.create(TrafficTarget::new(
                member.name,
                TrafficTargetSpec {
                    weight: estimate.weight,
                    provisional: true,
                    traffic: member.release.and_then(|it| it.spec.environment.traffic.clone()),
                    clusters: None,
                },
            )),
        };
        Some(TargetWrite::Traffic(write))
    }

    fn create<T: Target>(&self, mut target: T) -> Write<T> {
        let Seat { member, targets, .. } = self.seat;
        let source: Option<&ObjectMeta> =
            member.release.map(|release| &release.metadata).or_else(|| targets.metadata().next());
        target.meta_mut().labels = source.and_then(|meta| meta.labels.clone());
        target.meta_mut().namespace = self.rollout.lineage.application.metadata.namespace.clone();
        target.set_label(label::APP, self.rollout.lineage.application.name());
        target.set_label(label::RELEASE, member.name);
        target.annotate(annotation::TARGET_RECORD, self.record().encode());
        Write::Create(target)
    }

    fn update<T: Target>(
        &self,
        target: &Arc<T>,
        level: Option<Level>,
        set: impl FnOnce(&mut T, Level),
    ) -> Option<Write<T>> {
        let mut record = self.record();
        let found = Record::of(&**target);
        if let Some(found) = found.as_ref().filter(|_| !self.rollout.needs_fence(self.seat)) {
            record.plan.clone_from(&found.plan);
        }
        // With no lead, the goal is only a reading of the targets, and one of them may be lost.
        if let Some(found) = found.as_ref().filter(|_| self.rollout.lead.is_none()) {
            (record.percent, record.weight) = (found.percent, found.weight);
        }
        if level.is_none() && found.as_ref() == Some(&record) {
            return None;
        }
        Write::update(target, |target| {
            target.annotate(annotation::TARGET_RECORD, record.encode());
            if let Some(level) = level {
                set(target, level);
            }
        })
    }

    fn record(&self) -> Record {
        let member = self.seat.member;
        let own = member.release.map(|release| Record {
            uid: release.uid().into(),
            generation: member.generation.try_into().unwrap_or(0),
            revision: release.revision().try_into().unwrap_or(u32::MAX),
            step: if member.withdrawn { 0 } else { release.spec.target_step.try_into().unwrap_or(u16::MAX) },
            complete: member.complete,
            clusters: join(&member.chosen),
            waves: member.waves.encode(),
            ..Record::default()
        });
        let record = own.or_else(|| member.record.clone()).unwrap_or_default();
        Record {
            version: Record::VERSION,
            plan: self.rollout.plan_id.clone(),
            percent: self.seat.goal.percent.try_into().unwrap_or(0),
            weight: self.seat.goal.weight,
            ..record
        }
    }
}
