//! One lane sorted by Deployment, with the facts that capacity and traffic both build on.

use std::sync::Arc;
use std::time::Duration;

use slipway_api::{CapacityTarget, Meta, Record, Traffic, TrafficTarget, duration};
use xxhash_rust::xxh64::xxh64;

use super::counts::replicas;
use super::counts::share_out;
use super::snapshot::Snapshot;
use super::view::{Deployment, Pod, Service};

pub(super) struct Workloads<'a> {
    pub snapshot: &'a Snapshot,
    /// A Release's stand together.
    pub groups: Vec<Group<'a>>,
    pub services: Vec<&'a Arc<Service>>,
    /// Names the present weights. Writing it on an object makes a late write for older ones fail.
    pub stamp: String,
}

/// One Deployment of one Release.
#[derive(Default)]
pub(super) struct Group<'a> {
    pub release: &'a str,
    pub component: &'a str,
    pub node_set: &'a str,
    pub capacity: Option<&'a Arc<CapacityTarget>>,
    pub traffic: Option<&'a Arc<TrafficTarget>>,
    pub deployments: Vec<&'a Arc<Deployment>>,
    /// The pods that are not gone. The first `surplus` of them are to go.
    pub pods: Vec<&'a Arc<Pod>>,
    pub surplus: usize,
    /// What 100% means. Both are `None` while that is not known.
    pub total: Option<i32>,
    pub desired: Option<i32>,
    /// It serves with no weight, because the chart's other pods call it and nobody else would answer.
    pub fills_in: bool,
}

impl<'a> Workloads<'a> {
    pub fn new(snapshot: &'a Snapshot, groups: Vec<Group<'a>>, services: Vec<&'a Arc<Service>>) -> Self {
        let mut groups: Vec<_> = groups.into_iter().map(Group::with_surplus).collect();
        if services.iter().any(|service| service.is_called) && groups.iter().all(|group| group.weight() == 0)
        {
            groups
                .iter_mut()
                .for_each(|group| group.fills_in = group.traffic.is_some() && group.desired > Some(0));
        }
        let mut workloads = Self { snapshot, groups, services, stamp: String::new() };
        let mut versions: Vec<_> = workloads
            .releases()
            .filter_map(|groups| groups[0].traffic)
            .map(|target| version(&**target))
            .collect();
        versions.extend(
            workloads.sole_holder().and_then(|groups| groups[0].capacity).map(|target| version(&**target)),
        );
        workloads.stamp = format!("{:x}", xxh64(versions.join(" ").as_bytes(), 0));
        workloads
    }

    /// The groups of each Release.
    pub fn releases(&self) -> impl Iterator<Item = &[Group<'a>]> {
        self.groups.chunk_by(|a, b| a.release == b.release)
    }

    /// A chart with no Service may have none, and then every pod is at work.
    pub fn has_weights(&self) -> bool {
        self.groups.iter().any(|group| group.weight() > 0)
    }

    /// The Release that has all the traffic, if one does.
    pub fn sole_holder(&self) -> Option<&[Group<'a>]> {
        let mut weighted = self.releases().filter(|groups| weight(groups) > 0);
        weighted.next().filter(|_| weighted.next().is_none())
    }

    /// Whether the caches show every Deployment of the Releases that run here.
    pub fn is_whole(&self) -> bool {
        let shows = |release: &str, component: &String| {
            self.snapshot.deployments.iter().any(|it| it.release == release && it.component == *component)
        };
        self.groups.iter().filter(|group| !group.pods.is_empty()).all(|Group { release, .. }| {
            self.snapshot
                .inventory(release)
                .is_some_and(|it| it.components.iter().all(|name| shows(release, name)))
        })
    }

    /// Whether a Release with traffic has a Service that the cache does not show. Its pods may serve all the same.
    pub fn lacks_a_service(&self) -> bool {
        self.groups.iter().filter(|group| group.weight() > 0).any(|group| {
            match self.snapshot.inventory(group.release) {
                Some(inventory) => self.snapshot.missing_service(inventory).is_some(),
                None => self.services.is_empty(),
            }
        })
    }

    pub fn lists(&self, service: &Service, pod: &Pod) -> bool {
        self.snapshot
            .endpoints
            .iter()
            .any(|slice| slice.service == service.name && slice.ready.contains(&pod.uid))
    }

    pub fn is_listed_everywhere(&self, pod: &Pod) -> bool {
        self.services.iter().all(|service| !service.is_for(&pod.labels) || self.lists(service, pod))
    }

    /// Now, or after the next change of selector.
    pub fn is_selected(&self, pod: &Pod) -> bool {
        pod.is_enabled() || self.services.iter().any(|service| service.selects(pod))
    }

    /// Whether traffic may reach the pod.
    pub fn is_in_service(&self, pod: &Pod) -> bool {
        self.is_selected(pod)
            || self.services.iter().any(|service| self.lists(service, pod))
            || self.snapshot.branches.iter().any(|branch| self.lists(branch, pod))
    }

    /// Whether no late write can make a Service select a whole Release again.
    pub fn selectors_are_fenced(&self) -> bool {
        self.services.iter().all(|service| !service.is_split() || service.stamp.as_ref() == Some(&self.stamp))
    }
}

impl<'a> Group<'a> {
    fn with_surplus(mut self) -> Self {
        self.desired = self.capacity.and_then(|target| {
            let due = match self.deployment().filter(|deployment| !deployment.node_sets.is_empty()) {
                _ if target.spec.percent == 0 => 0,
                Some(deployment) => share_out(&deployment.node_sets, target.spec.percent, self.node_set),
                None => replicas(self.total?, target.spec.percent),
            };
            Some(if target.spec.provisional {
                due.max(self.deployment().map_or(0, |deployment| deployment.replicas))
            } else {
                due
            })
        });
        self.pods.sort_by_key(|pod| (pod.stage, !pod.marked, pod.is_enabled(), &pod.name));
        // Extra pods with no shrink behind them come from a rolling restart, which removes its own.
        let marked = self.pods.iter().filter(|pod| pod.marked).count();
        // What a Deployment has been scaled away from is about to go, whatever its target says by now.
        let kept =
            self.desired.into_iter().chain(self.deployment().map(|deployment| deployment.replicas)).min();
        let extra = kept.map_or(0, |kept| self.pods.len().saturating_sub(kept.try_into().unwrap_or(0)));
        self.surplus = if self.shrinks() { extra } else { extra.min(marked) };
        self
    }

    pub fn deployment(&self) -> Option<&'a Arc<Deployment>> {
        if let [only] = self.deployments[..] { Some(only) } else { None }
    }

    pub fn weight(&self) -> i32 {
        self.traffic.map_or(0, |target| target.spec.weight).max(self.fills_in.into())
    }

    pub fn is_complete(&self) -> bool {
        self.traffic.and_then(|target| Record::of(&**target)).is_some_and(|record| record.complete)
    }

    /// Whether it is a contender that has been at another step, and has the weight of its present one.
    pub fn has_changed_step(&self) -> bool {
        let record = self.traffic.and_then(|target| Record::of(&**target));
        record.is_some_and(|it| !it.complete && it.revision > 1 && it.weight == self.weight())
    }

    /// A wait that its Release sets, in place of the agent's own.
    pub fn asks_for(&self, wait: fn(&Traffic) -> &Option<String>) -> Option<Duration> {
        duration::parse(wait(self.traffic?.spec.traffic.as_ref()?).as_ref()?).ok()
    }

    /// It has no targets, and asks for no pod. Nothing would ever start it.
    pub fn is_idle_orphan(&self) -> bool {
        self.capacity.is_none()
            && self.traffic.is_none()
            && self.deployments.iter().all(|it| it.replicas == 0)
    }

    /// Whether nothing has been asked of the Deployment yet, and pods are about to be. No late scale can harm it.
    pub fn awaits_its_first_pods(&self) -> bool {
        let is_first_order = |target: &Arc<CapacityTarget>| {
            target.spec.provisional
                && Record::of(&**target).is_some_and(|it| it.revision == 1 && it.percent > 0)
        };
        self.deployment().is_some_and(|it| it.replicas == 0 && it.stamp.is_none())
            && self.capacity.is_some_and(is_first_order)
    }

    pub fn has_final_weight(&self) -> bool {
        self.traffic.is_some_and(|target| !target.spec.provisional)
    }

    /// Whether it shrinks, or will once `mgmt` has seen the traffic move.
    pub fn gives_pods_up(&self) -> bool {
        let is_above_its_goal = |target: &Arc<CapacityTarget>| {
            Record::of(&**target).is_some_and(|goal| i32::from(goal.percent) < target.spec.percent)
        };
        self.shrinks() || self.capacity.is_some_and(is_above_its_goal)
    }

    /// Whether all its pods go once `mgmt` has seen the traffic move.
    pub fn is_being_emptied(&self) -> bool {
        let is_to_be_empty =
            |target: &Arc<CapacityTarget>| Record::of(&**target).is_some_and(|goal| goal.percent == 0);
        self.weight() == 0 && self.has_final_weight() && self.capacity.is_some_and(is_to_be_empty)
    }

    pub fn shrinks(&self) -> bool {
        self.deployment().zip(self.desired).is_some_and(|(deployment, desired)| deployment.replicas > desired)
    }

    pub fn keeps_its_pods(&self) -> bool {
        !self.shrinks() && self.surplus == 0
    }

    /// Whether it has been scaled away from marked pods that are still there. The surge of a rolling restart is not
    /// that, and may last.
    pub fn has_pods_on_their_way_out(&self) -> bool {
        let template = |pod: &'a Arc<Pod>| pod.labels.get("pod-template-hash");
        !self.shrinks()
            && self.surplus > 0
            && self.pods.array_windows().all(|[one, other]| template(one) == template(other))
    }

    pub fn leaving(&self) -> &[&'a Arc<Pod>] {
        &self.pods[..self.surplus]
    }

    pub fn staying(&self) -> &[&'a Arc<Pod>] {
        &self.pods[self.surplus..]
    }

    /// Without those that the Deployment has already been scaled away from.
    pub fn lasting(&self) -> &[&'a Arc<Pod>] {
        let asked_for = self.deployment().and_then(|it| usize::try_from(it.replicas).ok());
        &self.pods[asked_for.map_or(0, |count| self.pods.len().saturating_sub(count)).min(self.surplus)..]
    }

    /// How many of the pods that are due do not exist, or are about to be removed.
    pub fn absent(&self) -> usize {
        let is_asked_for = self.capacity.is_some_and(|target| target.spec.percent > 0);
        let due = self.desired.or(self.deployment().map(|it| it.replicas)).unwrap_or(is_asked_for.into());
        usize::try_from(due).unwrap_or(0).saturating_sub(self.lasting().len())
    }

    /// Whether the Deployment counts available pods that the pod cache has yet to show.
    pub fn has_unseen_pods(&self) -> bool {
        self.deployment()
            .is_some_and(|deployment| deployment.available > super::counts::count(self.pods.len()))
    }

    /// Whether the cache shows fewer pods than the Deployment asks for and is able to make.
    pub fn lacks_pods(&self) -> bool {
        let seen = super::counts::count(self.pods.len());
        self.deployment().is_some_and(|deployment| deployment.replicas > seen && deployment.stuck.is_none())
    }

    /// Whether the Deployment was scaled for a newer CapacityTarget than the cache shows.
    pub fn is_read_too_early(&self) -> bool {
        let stamped = self.deployment().and_then(|deployment| deployment.stamped_for());
        self.capacity.zip(stamped).is_some_and(|(target, (uid, generation))| {
            uid == target.uid() && Some(generation) > target.metadata.generation
        })
    }
}

/// Of one Release's groups.
pub(super) fn weight(groups: &[Group]) -> i32 {
    groups.iter().map(Group::weight).max().unwrap_or(0)
}

/// Names one spec of one object.
pub(crate) fn version(object: &impl Meta) -> String {
    format!("{}/{}", object.uid(), object.object_meta().generation.unwrap_or(0))
}
