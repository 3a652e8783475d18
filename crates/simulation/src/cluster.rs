//! A simulated application cluster: its objects, and Kubernetes' own controllers.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use slipway_api::{CapacityTarget, InstallationTarget, SadPod, TrafficTarget, label};
use slipway_plan::agent::serving::{Deployment, Endpoints, Pod, PodStage, Scale, Service};
use slipway_plan::management::targets::write::TargetWrite;

use slipway_plan::Timestamp;

use crate::event::{APPLICATION, Dice};
use crate::members::StatefulSet;
use crate::store::{Store, Written};

pub struct Cluster {
    pub name: &'static str,
    pub installations: Rc<Store<InstallationTarget>>,
    pub capacities: Rc<Store<CapacityTarget>>,
    pub traffic: Rc<Store<TrafficTarget>>,
    pub deployments: Rc<Store<Deployment>>,
    pub pods: Rc<Store<Pod>>,
    pub services: Rc<Store<Service>>,
    pub endpoints: Rc<Store<Endpoints>>,
    /// Unlike the others, the agent sees it at once, and its endpoints never lag.
    pub preview: Option<Arc<Service>>,
    /// In a stateful history.
    pub members: Option<StatefulSet>,
    /// The render Secrets: by Release, its replica count and whether its pods can start.
    pub rendered: BTreeMap<String, Arc<(i32, bool)>>,
    /// The Releases whose render Secret notes that their `once` hook has run here.
    pub migrated: BTreeSet<String>,
    /// What has failed and not recovered: pods by UID, and whole Releases by name.
    pub failing: BTreeSet<String>,
    /// How many pods there may be.
    pub quota: Option<usize>,
    /// By Release: the lowest count that it was scaled down to since its ReplicaSet last acted, which that still does.
    shrunk_to: BTreeMap<String, i32>,
    /// The version of `pods` just after a pod last failed or was taken away from outside.
    pub last_pod_fault: u64,
    pub is_partitioned: bool,
    pub fails_watches: bool,
    pub has_stalled_replica_sets: bool,
    /// While its agent is stopped: when the Lease runs out.
    pub lease_ends: Option<Timestamp>,
    /// For each of Kubernetes' controllers: the version at which it last found nothing to do.
    idle_at: [u64; 4],
}

/// Kubernetes' own controllers.
#[derive(Clone, Copy, Debug)]
pub enum Builtin {
    ReplicaSets,
    Kubelet,
    Endpoints,
    DeploymentStatus,
}

impl Cluster {
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            installations: Store::new(),
            capacities: Store::new(),
            traffic: Store::new(),
            deployments: Store::new(),
            pods: Store::new(),
            services: Store::new(),
            endpoints: Store::new(),
            preview: None,
            members: None,
            rendered: BTreeMap::new(),
            migrated: BTreeSet::new(),
            failing: BTreeSet::new(),
            quota: None,
            shrunk_to: BTreeMap::new(),
            last_pod_fault: 0,
            is_partitioned: false,
            fails_watches: false,
            has_stalled_replica_sets: false,
            lease_ends: None,
            idle_at: [0; 4],
        }
    }

    /// Whether `mgmt` can learn all that happens here.
    pub fn is_in_touch(&self) -> bool {
        !self.is_partitioned && !self.fails_watches && self.lease_ends.is_none()
    }

    pub fn write_target(&self, write: TargetWrite) -> Written {
        match write {
            TargetWrite::Installation(write) => self.installations.apply(write),
            TargetWrite::Capacity(write) => self.capacities.apply(write),
            TargetWrite::Traffic(write) => self.traffic.apply(write),
        }
    }

    /// Grows with every change of a workload.
    pub fn version(&self) -> u64 {
        self.deployments.version() + self.pods.version() + self.services.version()
    }

    pub fn deployment(&self, release: &str) -> Option<Arc<Deployment>> {
        self.deployments.find(|deployment| deployment.release == release)
    }

    pub fn pods_of(&self, release: &str) -> Vec<Arc<Pod>> {
        self.pods.all().iter().filter(|pod| pod.release() == Some(release)).cloned().collect()
    }

    /// The ready pods that the Service selects. The endpoints follow these.
    pub fn serving(&self) -> Vec<Arc<Pod>> {
        let Some(service) = self.services.find(|_| true) else { return Vec::new() };
        self.pods.all().iter().filter(|pod| pod.is_ready() && service.selects(pod)).cloned().collect()
    }

    pub fn preview_endpoints(&self) -> Option<Endpoints> {
        let (preview, pods) = (self.preview.as_ref()?, self.pods.all());
        let ready =
            pods.iter().filter(|pod| pod.is_ready() && preview.selects(pod)).map(|pod| pod.uid.clone());
        Some(Endpoints { service: preview.name.clone(), ready: ready.collect() })
    }

    pub fn set_quota(&mut self, quota: Option<usize>) {
        (self.quota, self.idle_at) = (quota, [0; 4]);
    }

    fn room(&self) -> usize {
        self.quota.map_or(usize::MAX, |quota| quota.saturating_sub(self.pods.all().len()))
    }

    pub fn wake_kubelet(&mut self) {
        self.idle_at[Builtin::Kubelet as usize] = 0;
    }

    /// Lets one controller do one thing. Returns `None` if it had nothing to do, and else the pods that it removed.
    pub fn step(&mut self, controller: Builtin, dice: &mut Dice) -> Option<Vec<Arc<Pod>>> {
        let is_stalled = self.has_stalled_replica_sets && matches!(controller, Builtin::ReplicaSets);
        if is_stalled || self.idle_at[controller as usize] == self.version() {
            return None;
        }
        let outcome = match controller {
            Builtin::ReplicaSets => self.match_replicas(dice),
            Builtin::Kubelet => self.start_a_pod(dice).map(|_| Vec::new()),
            Builtin::Endpoints => self.list_endpoints().map(|_| Vec::new()),
            Builtin::DeploymentStatus => self.report_deployment().map(|_| Vec::new()),
        };
        if outcome.is_none() {
            self.idle_at[controller as usize] = self.version();
        }
        outcome
    }

    pub fn scale(&mut self, Scale { deployment, replicas, stamp, .. }: Scale) -> Written {
        let written = self
            .deployments
            .edit(&deployment, |it| (it.replicas, it.stamp, it.observed) = (replicas, Some(stamp), false));
        if !matches!(written, Written::Conflict) && replicas < deployment.replicas {
            let lowest = self.shrunk_to.entry(deployment.release.clone()).or_insert(replicas);
            *lowest = replicas.min(*lowest);
        }
        written
    }

    fn match_replicas(&mut self, dice: &mut Dice) -> Option<Vec<Arc<Pod>>> {
        for deployment in self.deployments.all().iter() {
            let (mut pods, count) =
                (self.pods_of(&deployment.release), |it| usize::try_from(it).unwrap_or(0));
            let earlier = self.shrunk_to.remove(&deployment.release).map(count).filter(|it| *it < pods.len());
            let due = earlier.unwrap_or(count(deployment.replicas));
            let due = due.min(pods.len().saturating_add(self.room()));
            if pods.len() == due {
                continue;
            }
            for _ in pods.len()..due {
                let name = format!("pod{}", self.pods.version());
                let labels = [
                    (label::APP.into(), APPLICATION.into()),
                    (label::RELEASE.into(), deployment.release.clone()),
                ]
                .into();
                self.pods.insert(Pod {
                    uid: name.clone(),
                    name,
                    labels,
                    stage: PodStage::Pending,
                    trouble: trouble(),
                    ..Pod::default()
                });
            }
            pods.sort_by_cached_key(|pod| (pod.stage, !pod.marked, dice.below(1000)));
            pods.truncate(pods.len().saturating_sub(due));
            pods.iter().for_each(|pod| _ = self.pods.swap(pod, None));
            return Some(pods);
        }
        None
    }

    fn start_a_pod(&self, dice: &mut Dice) -> Option<Written> {
        let can_start = |pod: &&Arc<Pod>| {
            !pod.is_ready()
                && !self.failing.contains(&pod.uid)
                && pod.release().is_some_and(|release| !self.failing.contains(release))
                && pod.release().and_then(|release| self.rendered.get(release)).is_some_and(|render| render.1)
        };
        let pods = self.pods.all();
        let pod = *dice.pick(&Vec::from_iter(pods.iter().filter(can_start)))?;
        // A node's clock, which need only move.
        let since = Timestamp::from_second(self.pods.version().try_into().ok()?).ok();
        Some(
            self.pods
                .edit(pod, |pod| (pod.stage, pod.trouble, pod.ready_since) = (PodStage::Ready, None, since)),
        )
    }

    fn list_endpoints(&self) -> Option<Written> {
        let due = Endpoints {
            service: APPLICATION.into(),
            ready: self.serving().iter().map(|pod| pod.uid.clone()).collect(),
        };
        match self.endpoints.find(|_| true) {
            Some(listed) => (*listed != due).then(|| self.endpoints.swap(&listed, Some(due))),
            None => Some(self.endpoints.insert(due)),
        }
    }

    fn report_deployment(&self) -> Option<Written> {
        self.deployments.all().iter().find_map(|deployment| {
            let available = self
                .pods_of(&deployment.release)
                .iter()
                .filter(|pod| pod.is_ready())
                .count()
                .try_into()
                .unwrap_or(0);
            let is_short = usize::try_from(deployment.replicas)
                .is_ok_and(|due| self.pods_of(&deployment.release).len() < due);
            let stuck = (is_short && self.room() == 0).then(|| "exceeded quota".to_owned());
            let is_outdated =
                !deployment.observed || deployment.available != available || deployment.stuck != stuck;
            is_outdated.then(|| {
                self.deployments.edit(deployment, |next| {
                    (next.observed, next.available, next.stuck) = (true, available, stuck)
                })
            })
        })
    }

    pub fn fail_pod(&mut self, pod: &Arc<Pod>) {
        self.failing.insert(pod.uid.clone());
        self.pods.edit(pod, |pod| (pod.stage, pod.trouble) = (PodStage::Unready, trouble()));
        self.last_pod_fault = self.pods.version();
    }

    pub fn evict(&mut self, pod: &Arc<Pod>) {
        self.pods.swap(pod, None);
        self.last_pod_fault = self.pods.version();
    }
}

fn trouble() -> Option<Box<SadPod>> {
    Some(Box::default())
}
