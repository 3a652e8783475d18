//! The statuses of CapacityTargets and TrafficTargets. Each sums up all the Release's Deployments.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_api::condition::{kind, merge, reason};
use slipway_api::{
    CapacityTarget, CapacityTargetStatus, Condition, Meta, SadPod, SetStatus, Target, Total, TrafficTarget,
    TrafficTargetStatus, Truth, Write, label,
};

use super::counts::{ceil_share, count};
use super::findings::Reading;
use super::lanes::release_of;
use super::snapshot::Snapshot;
use super::traffic::Split;
use super::view::Deployment;
use super::workloads::Group;
use super::writes::Plan;
use crate::Timestamp;
use crate::common::redaction::redact;

const MAX_SAD_PODS: usize = 5;

fn unready(reason: &str, message: impl Into<String>) -> Vec<Condition> {
    vec![Condition::new(kind::OPERATIONAL, true), Condition::new(kind::READY, false).because(reason, message)]
}

fn ready() -> Vec<Condition> {
    vec![Condition::new(kind::OPERATIONAL, true), Condition::new(kind::READY, true)]
}

fn broken(message: String) -> Vec<Condition> {
    let operational = Condition::new(kind::OPERATIONAL, false).because(reason::INTERNAL_ERROR, message);
    vec![operational, Condition::new(kind::READY, Truth::Unknown)]
}

/// Through a shared Secret, one Release's pods may know another's.
fn all_secrets(snapshot: &Snapshot) -> Vec<String> {
    snapshot.secrets.values().flat_map(|secrets| secrets.iter().cloned()).collect()
}

pub(super) fn traffic(
    snapshot: &Snapshot,
    readings: &[Reading],
    plan: &Plan,
    now: Timestamp,
) -> Vec<Write<TrafficTarget>> {
    let (is_labelling, is_routing) =
        (!plan.pods.is_empty() || !plan.services.is_empty(), !plan.routes.is_empty());
    // Each write brings on another plan, and the last of those reports. A fault ends with the need to write.
    let fault = snapshot.traffic_fault.as_deref().filter(|_| is_labelling);
    let route_fault = snapshot.route_fault.as_deref().filter(|_| is_routing);
    if fault.is_none() && (is_labelling || (is_routing && route_fault.is_none())) {
        return Vec::new();
    }
    let status = |target: &Arc<TrafficTarget>| {
        // Where the way back does not wait for the route, it does not for its fault either.
        let waits = readings.iter().any(|it| it.group.release == release_of(&**target) && it.wait.is_some());
        let is_alone =
            snapshot.traffic_targets.iter().all(|it| it.name() == target.name() || it.spec.weight == 0);
        traffic_status(snapshot, target, readings, fault.or(route_fault.filter(|_| waits || is_alone)), now)
    };
    snapshot.traffic_targets.iter().filter_map(status).collect()
}

fn traffic_status(
    snapshot: &Snapshot,
    target: &Arc<TrafficTarget>,
    readings: &[Reading],
    fault: Option<&str>,
    now: Timestamp,
) -> Option<Write<TrafficTarget>> {
    let release = release_of(&**target);
    let own = || readings.iter().filter(|reading| reading.group.release == release);
    let sum = |pick: fn(&Reading) -> usize| {
        own().filter(|reading| !reading.group.fills_in).map(pick).sum::<usize>()
    };
    let (chosen, selected) = (sum(|it| it.chosen), sum(|it| it.selected));
    let missing = match snapshot.inventory(release) {
        Some(inventory) => {
            let missing = snapshot.missing_service(inventory).filter(|_| target.spec.weight > 0);
            missing.map(|name| format!("the Service {name:?} is missing; see the InstallationTarget"))
        }
        None => own().any(|reading| !reading.has_service).then(|| {
            format!("no Service has the labels {}={} and {}", label::LB, label::LB_PRODUCTION, label::APP)
        }),
    };
    let conditions = if let Some(message) = missing {
        broken(message)
    } else if let Some(fault) = fault {
        unready(reason::INTERNAL_ERROR, redact(fault, &all_secrets(snapshot)))
    } else if let Some(wait) = own().find_map(|reading| reading.wait.as_ref()) {
        unready(reason::IN_PROGRESS, wait)
    } else if target.spec.weight <= 0 && sum(|it| it.substitutes) > 0 {
        unready(reason::IN_PROGRESS, "its pods serve until those that are to replace them are ready")
    } else if target.spec.weight <= 0 && selected > 0 {
        unready(reason::IN_PROGRESS, "its pods serve until the Application's weights are final")
    } else if sum(|it| it.ready) < chosen {
        unready(
            reason::PODS_NOT_READY,
            format!("{} of the {chosen} pods that should serve are ready", sum(|it| it.ready)),
        )
    } else if sum(|it| it.listed) < chosen {
        let message = format!("{} of {chosen} ready pods are listed as endpoints", sum(|it| it.listed));
        unready(reason::PODS_NOT_IN_ENDPOINTS, message)
    } else {
        ready()
    };

    let served = readings.iter().filter(|reading| reading.has_service);
    let pods = i128::from(count(served.map(|reading| reading.group.staying().len()).sum()));
    let serving = i128::from(count(sum(|it| if it.has_service { it.serving } else { 0 })));
    let total_weight: i128 =
        snapshot.traffic_targets.iter().map(|it| i128::from(it.spec.weight.max(0))).sum();
    let rounded = (2 * total_weight * serving + pods).checked_div(2 * pods);
    let status = TrafficTargetStatus {
        observed_generation: target.metadata.generation,
        achieved_traffic: rounded.unwrap_or(0).try_into().unwrap_or(i32::MAX),
        pods: Some(count(own().map(|reading| reading.group.staying().len()).sum())),
        selected_pods: Some(count(selected)),
        serving_pods: serving.try_into().ok(),
        conditions: merge(target.conditions(), conditions, now),
        clusters: None,
    };
    if target.status.as_ref() == Some(&status) {
        return None;
    }
    Write::status(target, |target| target.status = Some(status))
}

pub(super) fn capacity(
    snapshot: &Snapshot,
    lanes: &[Split],
    plan: &Plan,
    now: Timestamp,
) -> Vec<Write<CapacityTarget>> {
    let statuses = snapshot.capacity_targets.iter().filter_map(|target| {
        let release = release_of(&**target);
        let is_scaling = plan.scales.iter().any(|scale| scale.deployment.release == release);
        let fault = snapshot.scaling_faults.get(release).filter(|_| is_scaling);
        let has_reported = target.status.as_ref().is_some_and(|status| status.proven_replicas.is_some());
        if is_scaling && fault.is_none() && has_reported {
            return None;
        }
        let own = |group: &&Group| group.release == release;
        let groups = lanes.iter().flat_map(|lane| &lane.workloads.groups).filter(own).collect();
        let is_kept = lanes.iter().any(|Split { workloads, substitutes, .. }| {
            workloads
                .groups
                .iter()
                .filter(own)
                .any(|it| substitutes.keeps_whole(it) || substitutes.spared(it) > 0)
        });
        let is_listed = snapshot.inventory(release).is_some();
        let has_secrets = snapshot
            .installation_targets
            .iter()
            .any(|it| it.name() == release && it.sources().next().is_some());
        let secrets = (!has_secrets || snapshot.secrets.contains_key(release)).then(|| all_secrets(snapshot));
        Capacity { target, groups, is_listed, is_scaling, is_kept, fault, secrets }.status(now)
    });
    statuses.collect()
}

struct Capacity<'a> {
    target: &'a Arc<CapacityTarget>,
    groups: Vec<&'a Group<'a>>,
    /// The InstallationTarget says which Deployments there should be.
    is_listed: bool,
    is_scaling: bool,
    /// It has pods that would go, if those that replace them were ready.
    is_kept: bool,
    fault: Option<&'a String>,
    /// `None` if the Release has some, and they are not known yet.
    secrets: Option<Vec<String>>,
}

fn asked_for(group: &Group) -> i32 {
    group.deployment().map_or(0, |deployment| deployment.replicas)
}

/// A Deployment's status goes on counting pods that it was scaled away from, and for a moment those that have gone.
fn available(group: &Group) -> i32 {
    let most = if group.has_pods_on_their_way_out() { asked_for(group) } else { present(group) };
    group.deployment().map_or(0, |deployment| deployment.available).min(most)
}

fn present(group: &Group) -> i32 {
    asked_for(group).max(count(group.pods.len()))
}

fn ready_pods(group: &Group) -> i32 {
    count(group.pods.iter().filter(|pod| pod.is_ready()).count())
}

impl Capacity<'_> {
    fn sum(&self, pick: impl Fn(&Group) -> i32) -> i32 {
        self.groups.iter().map(|group| pick(group)).fold(0, i32::saturating_add)
    }

    /// A text of Kubernetes' or of a container's may quote a value from a Secret.
    fn passed_on(&self, text: &str) -> String {
        self.secrets.as_ref().map_or("[withheld]".into(), |secrets| redact(text, secrets))
    }

    fn cleaned(&self, pod: &SadPod) -> SadPod {
        let mut pod = pod.clone();
        let mut texts = Vec::from_iter(&mut pod.condition.message);
        for container in pod.containers.iter_mut().chain(&mut pod.init_containers) {
            texts.extend([&mut container.image, &mut container.image_id]);
            for state in container.state.iter_mut().chain(&mut container.last_state) {
                texts.extend(state.waiting.as_mut().and_then(|it| it.message.as_mut()));
                texts.extend(state.terminated.as_mut().and_then(|it| it.message.as_mut()));
            }
        }
        texts.into_iter().for_each(|text| *text = self.passed_on(text));
        pod
    }

    fn flaw(&self, group: &Group) -> Option<String> {
        let Group { release, component, .. } = group;
        let part = [*component, group.node_set].join(" ");
        let part = if part == " " { String::new() } else { format!(" for {:?}", part.trim()) };
        let is_known = group.desired.is_some() && (self.is_listed || component.is_empty());
        match group.deployments.len() {
            0 => Some(format!("no Deployment{part} has the labels of Release {release}")),
            1 => (!is_known)
                .then(|| "the chart's replica count is not known yet; see the InstallationTarget".into()),
            many => Some(format!(
                "{many} Deployments{part} have the labels of Release {release}; delete all but one"
            )),
        }
    }

    fn conditions(&self, sad: &[SadPod], desired: i32) -> Vec<Condition> {
        if let Some(flaw) = self.groups.iter().find_map(|group| self.flaw(group)) {
            return broken(flaw);
        }
        let is_met = |group: &&Group| {
            group.deployment().is_some_and(|deployment| deployment.observed)
                && [asked_for, available, present, ready_pods]
                    .iter()
                    .all(|pick| Some(pick(group)) == group.desired)
        };
        match (self.fault, self.groups.iter().find_map(|group| group.deployment()?.stuck.as_ref())) {
            _ if !self.is_scaling && self.groups.iter().all(is_met) => ready(),
            (Some(fault), _) => unready(reason::INTERNAL_ERROR, self.passed_on(fault)),
            // Kubernetes only says that time is up, and the pods say why.
            (_, Some(cause)) if !sad.is_empty() && cause.contains("timed out progressing") => unready(
                reason::DEPLOYMENT_STUCK,
                format!("{}; {}", describe(sad, desired), self.passed_on(cause)),
            ),
            (_, Some(cause)) => unready(reason::DEPLOYMENT_STUCK, self.passed_on(cause)),
            _ if !sad.is_empty() => {
                let is_unwell =
                    |it: &&&Group| !it.node_set.is_empty() && it.pods.iter().any(|pod| pod.trouble.is_some());
                let sets =
                    self.groups.iter().filter(is_unwell).map(|it| format!("node set {:?}: ", it.node_set));
                unready(reason::PODS_NOT_READY, String::from_iter(sets) + &describe(sad, desired))
            }
            _ if self.is_kept => {
                unready(reason::IN_PROGRESS, "its pods stay until those that are to replace them are ready")
            }
            _ if self.sum(present) > desired => {
                unready(reason::IN_PROGRESS, format!("draining pods, to go down to {desired}"))
            }
            _ => unready(
                reason::IN_PROGRESS,
                format!("{} of {desired} pods are available", self.sum(available)),
            ),
        }
    }

    fn status(&self, now: Timestamp) -> Option<Write<CapacityTarget>> {
        let target = self.target;
        let pods = self.groups.iter().flat_map(|group| &group.pods);
        let mut sad: Vec<_> =
            pods.filter_map(|pod| pod.trouble.as_deref()).map(|pod| self.cleaned(pod)).collect();
        sad.sort_by(|a, b| a.name.cmp(&b.name));
        let is_known = |group: &&Group| {
            group.desired == Some(0)
                || (group.desired.is_some() && (self.is_listed || group.component.is_empty()))
        };
        let desired = self.groups.iter().all(is_known).then(|| self.sum(|group| group.desired.unwrap_or(0)));
        let mut conditions = self.conditions(&sad, desired.unwrap_or(0));
        if conditions == ready() {
            sad.clear();
        } else if self
            .groups
            .iter()
            .any(|it| it.absent() > 0 && it.deployment().is_some_and(|it| it.is_over_quota()))
        {
            conditions.push(Condition::new(kind::QUOTA_EXCEEDED, true));
        }
        // What ran before we first scaled it for this target is not growth of ours.
        let is_ours = |it: &Arc<Deployment>| it.stamped_for().is_some_and(|(uid, _)| uid == target.uid());
        let found = if self.groups.iter().any(|group| group.deployment().is_some_and(is_ours)) {
            0
        } else {
            self.sum(asked_for)
        };
        let proven_before = target.status.as_ref().and_then(|status| status.proven_replicas).unwrap_or(found);
        // Pods that a Deployment has been scaled away from prove no growth.
        let due = |group: &Group| group.desired.unwrap_or(0).min(asked_for(group));
        let proven_now = self.sum(|group| available(group).min(ready_pods(group)).min(due(group)));
        let autoscaled =
            self.groups.iter().filter(|group| group.deployment().is_some_and(|it| it.autoscaling.is_some()));
        let autoscaled = autoscaled.filter(|group| group.desired > Some(0));
        let sets = self.groups.iter().filter(|group| !group.node_set.is_empty());
        let of_set = |it: &&Group| SetStatus {
            name: it.node_set.into(),
            desired: it.desired.unwrap_or(0),
            available: available(it),
            ..SetStatus::default()
        };
        let status = CapacityTargetStatus {
            node_sets: sets.map(of_set).collect(),
            deployments: self
                .groups
                .iter()
                .filter_map(|group| Some(group.deployment()?.name.clone()))
                .collect(),
            autoscaled: autoscaled
                .filter_map(|it| Some(Total { component: it.component.into(), replicas: it.total? }))
                .collect(),
            observed_generation: target.metadata.generation,
            available_replicas: self.sum(available),
            achieved_percent: ceil_share(
                100,
                self.sum(available),
                self.sum(|group| group.total.unwrap_or(0)).into(),
            ),
            desired_replicas: desired,
            total_replicas: self.groups.iter().map(|group| group.total).sum(),
            replicas: Some(self.sum(present)),
            proven_replicas: Some(match desired {
                // Until the stamp is written, a late scale could still take the pods away.
                _ if self.fault.is_some() => 0,
                Some(desired) => proven_before.max(proven_now).min(desired),
                None => proven_before,
            }),
            sad_pods: sad.into_iter().take(MAX_SAD_PODS).collect(),
            conditions: merge(target.conditions(), conditions, now),
            clusters: None,
        };
        if target.status.as_ref() == Some(&status) {
            return None;
        }
        Write::status(target, |target| target.status = Some(status))
    }
}

/// `2/4 pods are not ready: container "app" (image shop:v2) in 2 pods: ImagePullBackOff (see the pod …)`.
fn describe(sad: &[SadPod], desired: i32) -> String {
    let mut containers: BTreeMap<(&str, &str), (usize, BTreeSet<&str>)> = BTreeMap::new();
    let mut others = BTreeSet::new();
    for pod in sad {
        let mut unready =
            pod.init_containers.iter().chain(&pod.containers).filter(|container| !container.ready).peekable();
        if unready.peek().is_none() {
            others.extend(pod.condition.message.as_deref().or(pod.condition.reason.as_deref()));
        }
        for container in unready {
            let (pods, reasons) = containers.entry((&container.name, &container.image)).or_default();
            *pods += 1;
            for state in container.state.iter().chain(&container.last_state) {
                reasons.extend(state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref()));
                reasons.extend(state.terminated.as_ref().and_then(|terminated| terminated.reason.as_deref()));
            }
        }
    }
    let containers = containers.into_iter().map(|((name, image), (pods, reasons))| {
        let reasons =
            if reasons.is_empty() { "not ready".into() } else { Vec::from_iter(reasons).join(", ") };
        format!("container {name:?} (image {image}) in {pods} pods: {reasons}")
    });
    let causes: Vec<_> = containers.chain(others.into_iter().map(String::from)).collect();
    let first = sad.first().map_or("", |pod| &pod.name);
    format!("{}/{desired} pods are not ready: {} (see the pod {first})", sad.len(), causes.join("; "))
}
