//! Sorts a snapshot into lanes: Deployments among which traffic is split, with their Services.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_api::{Inventory, Meta, label};

use super::snapshot::Snapshot;
use super::totals;
use super::view::{Deployment, PodStage, Service};
use super::workloads::{Group, Workloads};

pub(super) fn release_of(target: &impl Meta) -> &str {
    target.label(label::RELEASE).unwrap_or(target.name())
}

impl Snapshot {
    /// What the Release should have, if it is of Helm style.
    pub fn inventory(&self, release: &str) -> Option<&Inventory> {
        self.installation_targets.iter().find(|target| target.name() == release)?.inventory()
    }

    pub(super) fn missing_service<'i>(&self, inventory: &'i Inventory) -> Option<&'i String> {
        inventory.services.iter().find(|name| !self.services.iter().any(|service| service.name == **name))
    }
}

#[derive(Default)]
struct Lane<'a> {
    components: BTreeSet<&'a str>,
    services: Vec<&'a Arc<Service>>,
}

pub(super) fn of(snapshot: &Snapshot) -> Vec<Workloads<'_>> {
    let mut groups = groups(snapshot);
    let components: BTreeSet<_> = groups.iter().map(|group| group.component).collect();
    let mut lanes: Vec<_> =
        components.into_iter().map(|it| Lane { components: [it].into(), services: Vec::new() }).collect();
    for service in &snapshot.services {
        let reached = snapshot.deployments.iter().filter(|deployment| reaches(service, deployment));
        let mut joined =
            Lane { components: reached.map(|it| it.component.as_str()).collect(), services: vec![service] };
        joined.components.extend(service.chart_selector.is_none().then_some(""));
        let touched =
            Vec::from_iter(lanes.extract_if(.., |lane| !lane.components.is_disjoint(&joined.components)));
        for mut lane in touched {
            joined.components.append(&mut lane.components);
            joined.services.splice(..0, lane.services);
        }
        lanes.push(joined);
    }
    let lanes = lanes.into_iter().filter_map(|Lane { components, services }| {
        let own = Vec::from_iter(groups.extract_if(.., |group| components.contains(group.component)));
        (!own.is_empty()).then(|| Workloads::new(snapshot, totals::assign(own, &snapshot.demands), services))
    });
    lanes.collect()
}

fn reaches(service: &Service, deployment: &Deployment) -> bool {
    if deployment.component.is_empty() {
        // Its Service may already have the form of a Helm-style contender.
        return service.chart_selector.is_none() || service.is_for(&deployment.pod_labels);
    }
    let mut keys =
        service.selector.iter().filter(|(key, _)| *key != label::TRAFFIC && *key != label::RELEASE);
    match service.chart_selector {
        Some(_) => service.is_for(&deployment.pod_labels),
        None => keys.all(|(key, value)| deployment.pod_labels.get(key) == Some(value)),
    }
}

/// One for each Deployment that exists, has pods, or should exist.
fn groups(snapshot: &Snapshot) -> Vec<Group<'_>> {
    let mut groups: BTreeMap<(&str, &str, &str), Group> = BTreeMap::new();
    for deployment in &snapshot.deployments {
        let Deployment { release, component, node_set, node_sets, .. } = &**deployment;
        groups.entry((release, component, node_set)).or_default().deployments.push(deployment);
        node_sets.keys().for_each(|set| _ = groups.entry((release, component, set)).or_default());
    }
    for pod in snapshot.pods.iter().filter(|pod| pod.stage != PodStage::Gone) {
        if let Some(release) = pod.release() {
            groups.entry((release, pod.component(), pod.node_set())).or_default().pods.push(pod);
        }
    }
    let capacities = snapshot.capacity_targets.iter().map(|target| release_of(&**target));
    for release in capacities.chain(snapshot.traffic_targets.iter().map(|target| release_of(&**target))) {
        match snapshot.inventory(release) {
            Some(inventory) => {
                for component in &inventory.components {
                    if !groups.keys().any(|known| (known.0, known.1) == (release, component)) {
                        groups.insert((release, component, ""), Group::default());
                    }
                }
            }
            None if groups.keys().any(|known| known.0 == release) => {}
            None => _ = groups.entry((release, "", "")).or_default(),
        }
    }
    let named = groups.into_iter().map(|((release, component, node_set), group)| Group {
        release,
        component,
        node_set,
        capacity: snapshot.capacity_targets.iter().find(|target| release_of(&***target) == release),
        traffic: snapshot.traffic_targets.iter().find(|target| release_of(&***target) == release),
        ..group
    });
    named.collect()
}
