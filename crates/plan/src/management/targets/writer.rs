//! Turns what was decided for one instance into writes to its targets.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use slipway_api::meta::join;
use slipway_api::{
    Aborted, CapacityTarget, CapacityTargetSpec, InstallationPhase, InstallationTarget,
    InstallationTargetSpec, Meta, MetaMut, Record, Target, TestRequest, TrafficTarget, TrafficTargetSpec,
    Write, annotation, label,
};

use super::write::TargetWrite;
use crate::common::values::Inputs;
use crate::management::gates::members::{due_members, due_nodes};
use crate::management::gates::phases::due_phase;
use crate::management::gates::returning::{rollback_for_new_target, untold_rollback};
use crate::management::gates::{once, testing};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::history::clearance::is_same_template;
use crate::management::permit::data::Homes;
use crate::management::place::recover::unheard;
use crate::management::state::legacy;

/// A percentage or a weight to write.
#[derive(Clone, Copy)]
pub(super) struct Level {
    pub value: i32,
    pub provisional: bool,
}

pub(super) struct Writer<'a> {
    pub rollout: &'a Rollout<'a>,
    pub cluster: &'a ClusterGoals<'a>,
    pub instance: &'a Instance<'a>,
}

impl Writer<'_> {
    pub fn installation(&self, can_override: bool) -> Option<TargetWrite> {
        let Self { rollout, cluster, instance } = *self;
        let (application, version, leaving) =
            (rollout.lineage.application, instance.version, instance.leaving);
        let is_empty = leaving && instance.targets.are_empty() && !self.may_yet_stay();
        let login =
            version.release.and_then(|release| application.login_for(&release.spec.environment.chart));
        let (drift, leave_data) = (application.spec.drift, can_override && application.may_leave_data());
        let Some(target) = &instance.targets.installation else {
            let mut spec = InstallationTargetSpec {
                can_override,
                uninstall: is_empty,
                leave_data,
                data_may_be_in: self.data_may_be_in(),
                upgrade: cluster.lead == Some(instance.index)
                    && cluster
                        .staying(rollout.lineage.last_complete_in(cluster.name, instance.index))
                        .is_some_and(|it| it.targets.exist()),
                phase: due_phase(rollout, cluster, instance)
                    .filter(|_| cluster.may_move || cluster.incumbent == Some(instance.index)),
                once: once::due(version, cluster.name),
                drift,
                chart_secret_ref: login.cloned(),
                ..InstallationTargetSpec::default()
            };
            // A remnant's chart is not known, but the agent still has what it rendered.
            let has_values = self.inputs().map(|inputs| self.give_chart(&mut spec, inputs)).is_some()
                || version.release.is_none();
            let mut target = InstallationTarget::new(&version.name, spec);
            if let Some(rollback) = rollback_for_new_target(cluster, instance) {
                target.annotate(annotation::TARGET_ROLLBACK, rollback.encode());
            }
            // Nothing is installed only to be removed, or with values that are not known.
            let is_needed = !leaving || instance.targets.hold_something() || self.may_have_members();
            return (is_empty || (is_needed && has_values))
                .then(|| TargetWrite::Installation(self.create(target)));
        };
        if self.is_a_deleted_namesakes(target) {
            return Some(TargetWrite::Installation(Write::Delete(target.clone())));
        }
        let held = &target.spec;
        let uninstall = is_empty || (leaving && held.uninstall);
        let rollback = untold_rollback(cluster, instance);
        let phase = match target.inventory().is_some() && cluster.may_move {
            // The hooks that follow a rollback wait for it to arrive anew.
            true if rollback.is_some() => cluster.course.at_last_step.then_some(InstallationPhase::LastStep),
            true => due_phase(rollout, cluster, instance),
            false => held.phase,
        };
        let member_percent =
            match target.inventory().is_some_and(|it| !it.stateful_sets.is_empty()) && cluster.may_move {
                true => due_members(rollout, cluster, instance).filter(|_| can_override),
                false => held.member_percent.filter(|_| can_override),
            };
        let node_percent =
            if cluster.may_move { due_nodes(rollout, cluster, instance) } else { held.node_percent };
        let mut data_may_be_in = held.data_may_be_in.clone();
        data_may_be_in
            .retain(|name| leaving || version.release.is_none() || self.data_may_be_in().contains(name));
        // Data can come to be elsewhere while the agent is away.
        if target.status.is_none() && data_may_be_in.is_empty() {
            data_may_be_in = self.data_may_be_in();
        }
        let inputs = held.chart.name.is_empty().then(|| self.inputs()).flatten();
        let once = once::due(version, cluster.name);
        let tests = TestRequest::encode(&testing::due(rollout, cluster, instance));
        let is_fenced = !instance.needs_fence || instance.targets.move_pods_only_for(&cluster.plan_id);
        if (held.can_override, held.uninstall, held.phase) == (can_override, uninstall, phase)
            && (held.drift, held.chart_secret_ref.as_ref()) == (drift, login)
            && (held.member_percent, held.leave_data, &held.data_may_be_in)
                == (member_percent, leave_data, &data_may_be_in)
            && (held.node_percent, &held.once) == (node_percent, &once)
            && is_fenced
            && inputs.is_none()
            && rollback.is_none()
            && target.annotation(annotation::TARGET_TESTS) == tests.as_deref()
        {
            return None;
        }
        let write = Write::update(target, |target| {
            // The rest of its record says whom it was made for.
            if let Some(found) = Record::of(target) {
                let Record { plan, clusters, waves, relocations, epoch, .. } = self.record();
                let stamped = Record { plan, clusters, waves, relocations, epoch, ..found };
                target.annotate(annotation::TARGET_RECORD, stamped.encode());
            }
            rollback.inspect(|rollback| target.annotate(annotation::TARGET_ROLLBACK, rollback.encode()));
            match tests {
                Some(tests) => target.annotate(annotation::TARGET_TESTS, tests),
                None => target.remove_annotation(annotation::TARGET_TESTS),
            }
            let spec = &mut target.spec;
            (spec.can_override, spec.uninstall, spec.phase) = (can_override, uninstall, phase);
            (spec.drift, spec.chart_secret_ref) = (drift, login.cloned());
            (spec.member_percent, spec.leave_data, spec.data_may_be_in) =
                (member_percent, leave_data, data_may_be_in);
            (spec.node_percent, spec.once) = (node_percent, once);
            inputs.into_iter().for_each(|inputs| self.give_chart(spec, inputs));
        });
        write.map(TargetWrite::Installation)
    }

    /// Whether it seems to leave only because its record or its Release is lost.
    fn may_yet_stay(&self) -> bool {
        let Instance { version, targets, .. } = self.instance;
        match version.release {
            // An edit of the list that is being held then looks as if it had been granted.
            Some(_) => {
                version.has_a_damaged_record() && !version.withdrawn && !version.is_chosen(self.cluster.name)
            }
            // The Release that is made again has to learn which `once` hooks have run.
            None => {
                self.rollout.lead.is_none()
                    && !version.deleted
                    && !once::succeeded(version, targets).is_empty()
            }
        }
    }

    /// What an earlier Release of this name has left would be rendered with that one's digest and values.
    fn is_a_deleted_namesakes(&self, target: &InstallationTarget) -> bool {
        let Instance { version, leaving, .. } = self.instance;
        let deleted = self.rollout.lineage.application.annotation_list(annotation::ACCEPTED_DELETIONS);
        let living = version.release.filter(|_| !version.deleted && !leaving && !deleted.is_empty());
        living.is_some_and(|own| {
            Record::of(target).is_some_and(|it| it.uid != own.uid() && deleted.contains(it.uid.as_str()))
        })
    }

    /// Whether members here may run its template, which the agent then has to know.
    fn may_have_members(&self) -> bool {
        let Instance { index, targets, .. } = self.instance;
        targets.were_installed()
            && self.cluster.lead.is_some_and(|lead| self.rollout.lineage.may_have_members(*index, lead))
    }

    fn inputs(&self) -> Option<Inputs> {
        self.instance.version.inputs(self.rollout.snapshot, self.cluster.name)
    }

    fn give_chart(&self, spec: &mut InstallationTargetSpec, Inputs { values, layers, layout }: Inputs) {
        let version = self.instance.version;
        spec.chart = version.release.map(|it| it.spec.environment.chart.clone()).unwrap_or_default();
        spec.outputs = version.release.map(|it| it.spec.environment.outputs.clone()).unwrap_or_default();
        (spec.values, spec.layers, spec.layout) = (values, layers, layout);
        spec.chart_digest = self.digest();
    }

    /// A Release that is deleted before it has heard from its targets has none of its own.
    fn digest(&self) -> Option<String> {
        let version = self.instance.version;
        version.state.digest.clone().or_else(|| version.targets.values().find_map(|it| it.record()?.digest))
    }

    /// Only the agent knows whether a chart has claims, so it is told where their data may be.
    fn data_may_be_in(&self) -> Vec<String> {
        let (Rollout { snapshot, lineage, .. }, Instance { index, version, .. }) =
            (self.rollout, self.instance);
        let has_data =
            self.cluster.instances.iter().any(|it| it.targets.is_stateful() && it.targets.hold_something());
        if version.release.is_none() || has_data || lineage.application.may_leave_data() {
            return Vec::new();
        }
        // One that is going must not start beside those after it either.
        let homes = Homes::of(snapshot, lineage, if version.deleted { usize::MAX } else { *index });
        // The blind clusters that the target names stay, since a Release whose record was deleted has forgotten them.
        let told = self.instance.targets.installation.iter().flat_map(|it| &it.spec.data_may_be_in);
        let mut places = BTreeSet::from_iter(told.map(String::as_str).filter(|name| snapshot.is_blind(name)));
        places.extend(unheard(snapshot, lineage, version).into_iter().chain(homes.0));
        places.into_iter().filter(|name| !version.is_chosen(name)).map(Into::into).collect()
    }

    /// A new target is provisional: only the agent can see whether its Release already runs.
    pub fn capacity(&self, level: Option<Level>) -> Option<TargetWrite> {
        let Instance { version, targets, estimate, .. } = self.instance;
        let inherited = version.inheritance(self.cluster.name);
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
                self.create(CapacityTarget::new(&version.name, spec))
            }
        };
        Some(TargetWrite::Capacity(write))
    }

    pub fn traffic(&self, level: Option<Level>) -> Option<TargetWrite> {
        let Instance { version, targets, estimate, .. } = self.instance;
        let settings = version.release.and_then(|it| it.spec.environment.traffic.as_ref());
        let write = match &targets.traffic {
            Some(target) => {
                // One that was made again while its Release was lost has none.
                let lacking = settings.filter(|_| target.spec.traffic.is_none());
                let held = Level { value: target.spec.weight, provisional: target.spec.provisional };
                self.update(target, level.or(lacking.map(|_| held)), |TrafficTarget { spec, .. }, level| {
                    (spec.weight, spec.provisional) = (level.value, level.provisional);
                    spec.traffic = spec.traffic.take().or(lacking.cloned());
                })?
            }
            None => self.create(TrafficTarget::new(
                &version.name,
                TrafficTargetSpec {
                    weight: estimate.weight,
                    provisional: true,
                    traffic: settings.cloned(),
                    clusters: None,
                },
            )),
        };
        Some(TargetWrite::Traffic(write))
    }

    fn create<T: Target>(&self, mut target: T) -> Write<T> {
        let Instance { version, targets, .. } = self.instance;
        let source: Option<&ObjectMeta> =
            version.release.map(|release| &release.metadata).or_else(|| targets.metadata().next());
        target.meta_mut().labels = source.and_then(|meta| meta.labels.clone());
        target.meta_mut().namespace = self.rollout.lineage.application.metadata.namespace.clone();
        target.set_label(label::APP, self.rollout.lineage.application.name());
        target.set_label(label::RELEASE, &version.name);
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
        // A Release with a damaged annotation has yet to learn what its predecessor has recorded.
        let is_deaf = self.instance.version.unreadable().is_some() && !self.instance.version.deleted;
        if let Some(found) = found.as_ref().filter(|it| is_deaf && it.uid != record.uid) {
            record = Record { plan: record.plan, ..found.clone() };
        }
        if let Some(found) = found.as_ref().filter(|_| !self.instance.needs_fence) {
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
        let version = self.instance.version;
        let own = version.release.map(|release| Record {
            uid: release.uid().into(),
            generation: version.generation.try_into().unwrap_or(0),
            revision: release.revision().try_into().unwrap_or(u32::MAX),
            step: match version.withdrawn {
                true => 0,
                false => version.within_gates(release.spec.target_step).max(0).try_into().unwrap_or(u16::MAX),
            },
            // A deleted Release leaves its clusters one by one, which a rebuild must not take for a choice.
            clusters: if version.deleted {
                join(release.chosen_clusters())
            } else {
                join(version.placement().chosen())
            },
            waves: legacy::waves(version.placement()),
            relocations: legacy::relocations(version.placement()),
            epoch: version.placement().epoch,
            digest: self.digest(),
            ..Record::default()
        });
        let record = own.or_else(|| version.record.clone()).unwrap_or_default();
        Record {
            version: Record::VERSION,
            plan: self.cluster.plan_id.clone(),
            complete: version.is_complete_in(self.cluster.name),
            behind: join(version.state.behind.keys()),
            stateful: version.is_stateful(),
            percent: self.instance.goal.percent.try_into().unwrap_or(0),
            weight: self.instance.goal.weight,
            won: version.has_won(self.cluster.name),
            fingerprint: self.fingerprint(),
            aborted: self.aborted(),
            once: once::succeeded(version, self.instance.targets),
            ..record
        }
    }

    fn stored(&self) -> Option<Record> {
        self.instance.targets.record()
    }

    /// It never changes to another template's, so that no edit of a Release inherits what this one has passed.
    fn fingerprint(&self) -> Option<String> {
        let stored = self.stored().and_then(|it| it.fingerprint);
        let Instance { version, leaving, .. } = self.instance;
        let clearance = version.clearance.as_ref().filter(|it| it.last_step >= 0 && !leaving);
        let is_kept = |own: &&String| stored.as_ref().is_none_or(|it| is_same_template(it, own));
        clearance.map(|it| &it.fingerprint).filter(is_kept).cloned().or(stored)
    }

    fn aborted(&self) -> Option<Aborted> {
        let lineage = self.rollout.lineage;
        // Until a Release is placed again, only the targets know.
        let Some(newest) = lineage.newest() else { return self.stored()?.aborted };
        let version = Some(&lineage.versions[newest]).filter(|it| it.is_aborted() && !it.deleted)?;
        let release =
            version.release.filter(|_| self.instance.needs_fence || self.instance.index == newest)?;
        Some(Aborted {
            uid: release.uid().into(),
            hash: version.hash.clone()?,
            generation: version.generation.try_into().ok()?,
            // A hold changes no spec, and has to outrank the records from before it.
            revision: (release.revision() + i64::from(version.rolled_back.is_some())).try_into().ok()?,
        })
    }
}
