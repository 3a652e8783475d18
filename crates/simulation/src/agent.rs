//! `app` as far as it is more than its plans: caches and passes. The chart is one Deployment and one Service.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::{
    InstallationTarget, InstallationTargetSpec, Meta, OnceStatus, Record, TestRequest, TestResult, TestState,
};
use slipway_plan::Timestamp;
use slipway_plan::agent::install::once::{self, Turn};
use slipway_plan::agent::install::{self, Findings, ObjectId, Outcome};
use slipway_plan::agent::serving::{self, Clock, Deployment, Endpoints, Pod, RouteWrite, Service, Snapshot};
use slipway_plan::management::targets::write::TargetWrite;

use slipway_plan::agent::members::data;

use crate::call::Call;
use crate::cluster::Cluster;
use crate::event::APPLICATION;
use crate::members::{self, Change};
use crate::mgmt::TargetViews;
use crate::store::{View, Watch};
use crate::template::{is_faulty, rendering};

pub const DRAIN: Duration = Duration::from_secs(3);

const RUN: &str = "pre/migrate";

/// How long a report of progress is held back.
const HOLD: Duration = Duration::from_secs(1);

pub struct Agent {
    pub targets: TargetViews,
    pub deployments: View<Deployment>,
    pub pods: View<Pod>,
    pub services: View<Service>,
    endpoints: View<Endpoints>,
    clock: Clock,
    pub wake_at: Option<Timestamp>,
    reports_due: Option<Timestamp>,
    pub scaling_faults: BTreeMap<String, String>,
    pub traffic_fault: Option<String>,
}

impl Agent {
    pub fn start(cluster: &Cluster) -> Self {
        let agent = Self {
            targets: TargetViews::of(cluster),
            deployments: View::of(&cluster.deployments),
            pods: View::of(&cluster.pods),
            services: View::of(&cluster.services),
            endpoints: View::of(&cluster.endpoints),
            clock: Clock::default(),
            wake_at: None,
            reports_due: None,
            scaling_faults: BTreeMap::new(),
            traffic_fault: None,
        };
        agent.watches().iter().for_each(|watch| watch.relist());
        agent
    }

    pub fn watches(&self) -> [&dyn Watch; 7] {
        let [installations, capacities, traffic] = self.targets.watches();
        [installations, capacities, traffic, &self.deployments, &self.pods, &self.services, &self.endpoints]
    }

    fn snapshot(&self) -> Option<Snapshot> {
        (!self.watches()[1..].iter().any(|watch| watch.is_awaiting())).then(|| Snapshot {
            capacity_targets: self.targets.capacities.get(),
            traffic_targets: self.targets.traffic.get(),
            deployments: self.deployments.get(),
            pods: self.pods.get(),
            services: self.services.get(),
            endpoints: self.endpoints.get(),
            ..Snapshot::default()
        })
    }

    pub fn plan_serving(&mut self, cluster: &Cluster, now: Timestamp) -> Vec<Call> {
        let Some(mut snapshot) = self.snapshot() else { return Vec::new() };
        (snapshot.scaling_faults, snapshot.traffic_fault) =
            (std::mem::take(&mut self.scaling_faults), self.traffic_fault.take());
        // Without their statuses, since the model's Deployment is of Shipper style.
        snapshot.installation_targets.extend(self.targets.installations.get().iter().map(|it| {
            let spec = InstallationTargetSpec { can_override: it.spec.can_override, ..Default::default() };
            Arc::new(InstallationTarget::new(it.name(), spec))
        }));
        snapshot.previews.extend(cluster.preview.clone());
        snapshot.side_endpoints.extend(cluster.preview_endpoints().map(Arc::new));
        let mut plan = serving::plan(&snapshot, &self.clock, DRAIN, now);
        let due = self.reports_due.take().unwrap_or(now + HOLD);
        if plan.has_reports_that_can_wait(&snapshot) && due > now {
            plan.drop_reports_that_can_wait(&snapshot);
            (self.reports_due, plan.wake_at) = (Some(due), plan.wake_at.into_iter().chain([due]).min());
        }
        (self.clock, self.wake_at) = (plan.clock, plan.wake_at);
        let traffic =
            plan.pods.into_iter().map(Call::Pod).chain(plan.services.into_iter().map(Call::Selector));
        let traffic =
            traffic.chain(plan.traffic_statuses.into_iter().map(TargetWrite::Traffic).map(Call::Target));
        let capacity = plan.capacity_statuses.into_iter().map(TargetWrite::Capacity).map(Call::Target);
        let previews =
            plan.previews.into_iter().map(|write| Call::Preview(cluster.preview.clone(), written(write)));
        traffic.chain(plan.scales.into_iter().map(Call::Scale)).chain(capacity).chain(previews).collect()
    }

    /// The calls for the first target that needs any.
    pub fn plan_installation(&self, cluster: &Cluster, now: Timestamp) -> Vec<Call> {
        if self.targets.installations.is_awaiting() {
            return Vec::new();
        }
        let targets = self.targets.installations.get();
        let calls_for = |target: &Arc<InstallationTarget>| {
            let (mut calls, outcome) = if target.spec.uninstall {
                self.uninstall(cluster, target, &targets)?
            } else {
                self.install(cluster, target)
            };
            let snapshot =
                Snapshot { capacity_targets: self.targets.capacities.get(), ..Snapshot::default() };
            let tended =
                members::tend(cluster, target, &targets, &snapshot).filter(|_| !target.spec.uninstall);
            let (call, mut findings) = match (tended, &outcome) {
                // The real pass lists what it has rendered, also while a hook keeps it from installing that.
                (Some((_, Findings { inventory, .. })), Outcome::Waiting(_)) => {
                    (None, Findings { inventory, ..Findings::of(target) })
                }
                (tended, _) => tended.unwrap_or_else(|| (None, Findings::of(target))),
            };
            if matches!(calls.last(), Some(Call::RunHook { .. })) {
                return Some(calls);
            }
            findings.once = target.spec.once.as_ref().map(|_| OnceStatus {
                reached: (!target.spec.uninstall && matches!(outcome, Outcome::Waiting(_)))
                    .then(|| RUN.into()),
                done: Vec::from_iter(cluster.migrated.contains(target.name()).then(|| RUN.into())),
            });
            findings.tests = run_tests(cluster, target);
            calls.extend(call);
            // The real pass reports on its render at once.
            if cluster.members.is_none() || !calls.iter().any(|call| matches!(call, Call::Render { .. })) {
                let status = install::status_with(target, &outcome, findings, now);
                calls.extend(status.map(TargetWrite::Installation).map(Call::Target));
            }
            Some(calls).filter(|calls| !calls.is_empty())
        };
        targets.iter().filter(|target| !target.is_uninstalled()).find_map(calls_for).unwrap_or_default()
    }

    /// An object that the cache lacks is looked for on the server before it is made.
    fn install(&self, cluster: &Cluster, target: &InstallationTarget) -> (Vec<Call>, Outcome) {
        let (release, mut calls) = (target.name(), Vec::new());
        let (chart_replicas, _) = match cluster.rendered.get(release) {
            Some(stored) => **stored,
            None if target.spec.chart.name.is_empty() => {
                return (calls, Outcome::BadChart("no chart".into()));
            }
            None => {
                let result = rendering(target.spec.values.as_ref());
                calls.push(Call::Render { release: release.into(), result });
                result
            }
        };
        let is_first = cluster.members.as_ref().is_some_and(|set| set.live.is_none());
        if let Some(wait) = data::may_be_elsewhere(target).filter(|_| is_first) {
            return (calls, Outcome::Refused(wait));
        }
        if target.spec.once.is_some() && !cluster.migrated.contains(release) {
            match once::turn(target, RUN) {
                Turn::Pass => {}
                Turn::Wait(message) => return (calls, Outcome::Waiting(message)),
                Turn::Run => {
                    let uid = Record::of(target).map(|it| it.uid).unwrap_or_default();
                    calls.push(Call::RunHook { release: release.into(), uid });
                    return (calls, Outcome::Installed);
                }
            }
        }
        if cluster.services.all().is_empty() && self.services.get().is_empty() {
            calls.push(Call::CreateService);
        }
        if cluster.deployment(release).is_none()
            && !self.deployments.get().iter().any(|deployment| deployment.release == release)
        {
            calls.push(Call::CreateDeployment { release: release.into(), chart_replicas });
        }
        (calls, Outcome::Installed)
    }

    fn uninstall(
        &self,
        cluster: &Cluster,
        target: &InstallationTarget,
        all: &[Arc<InstallationTarget>],
    ) -> Option<(Vec<Call>, Outcome)> {
        let (release, mut snapshot) = (target.name(), self.snapshot()?);
        let done = Vec::from_iter(cluster.migrated.contains(release).then(|| RUN.into()));
        let may_forget = || target.spec.once.iter().try_for_each(|_| once::may_forget(target, &done));
        if let Err(wait) = install::may_uninstall(release, &snapshot).and_then(|()| may_forget()) {
            return Some((Vec::new(), Outcome::Waiting(wait)));
        }
        let has_heir = all.iter().any(|it| it.spec.can_override && !it.spec.uninstall && !it.is_retired());
        if has_heir && cluster.members.as_ref().is_some_and(|set| set.running(release) > 0) {
            return Some((Vec::new(), Outcome::Waiting("its members still run".into())));
        }
        let mut gone = install::unvouched(all, &snapshot);
        gone.retain(|doubtful| cluster.deployment(&doubtful.release).is_none());
        snapshot.deployments.retain(|deployment| !gone.contains(deployment));
        let objects_of = |release: &str| {
            let id = |kind: &str, name: &str| ObjectId {
                group: String::new(),
                kind: kind.into(),
                namespace: String::new(),
                name: name.into(),
            };
            let is_known = cluster.rendered.contains_key(release)
                || snapshot.deployments.iter().any(|deployment| deployment.release == release);
            if is_known { vec![id("Service", APPLICATION), id("Deployment", release)] } else { Vec::new() }
        };
        let needed: Vec<_> =
            install::survivors(release, all, &snapshot).into_iter().flat_map(objects_of).collect();
        let remove = |object: &ObjectId| match object.kind.as_str() {
            "Service" => cluster.services.find(|_| true).map(Call::DeleteService),
            _ => {
                let live = cluster.deployment(release)?;
                Some(Call::DeleteDeployment(
                    snapshot.deployments.iter().find(|idle| idle.release == release).cloned().unwrap_or(live),
                ))
            }
        };
        let own = objects_of(release);
        let calls = install::removable(release, &own, Some(&needed)).into_iter().filter_map(remove);
        let render =
            cluster.rendered.get(release).map(|render| Call::DeleteRender(release.into(), render.clone()));
        let is_last = needed.is_empty() && cluster.members.as_ref().is_some_and(|set| set.live.is_some());
        Some((
            calls.chain(is_last.then_some(Call::Members(Change::Remove))).chain(render).collect(),
            Outcome::Uninstalled,
        ))
    }
}

fn written(write: RouteWrite) -> Option<Arc<Service>> {
    let RouteWrite::Service(service) = write else { return None };
    Some(Arc::new(serde_json::from_value::<k8s_openapi::api::core::v1::Service>(service).ok()?.into()))
}

/// A run starts in one pass, and has ended by the next.
fn run_tests(cluster: &Cluster, target: &InstallationTarget) -> Vec<TestResult> {
    let result = |TestRequest { check, run, .. }| {
        let state = match target.test_result(&check, &run) {
            None => TestState::Running,
            Some(_) if is_faulty(target.spec.values.as_ref(), cluster.name) => TestState::Failed,
            Some(_) => TestState::Passed,
        };
        TestResult { check, run, state, message: String::new() }
    };
    TestRequest::all_on(target).into_iter().map(result).collect()
}
