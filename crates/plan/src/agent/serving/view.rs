//! The little that the agent keeps of Kubernetes' own objects.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};
pub use slipway_api::rendered::Labels;
use slipway_api::rendered::matches;
use slipway_api::{Meta, SadPod, annotation, label};

use crate::common::time::after;

/// The lowest `pod-deletion-cost`: of a ReplicaSet's ready pods, those with it go first.
pub const LOWEST_DELETION_COST: &str = "-2147483647";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pod {
    pub name: String,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    pub stage: PodStage,
    /// Only ever compared with itself. It shows a failure that came and went between two looks.
    pub ready_since: Option<crate::Timestamp>,
    /// Set once it has been deleted. It counts against a quota until it has gone, or until then.
    pub counts_until: Option<crate::Timestamp>,
    /// It has the lowest deletion cost.
    pub marked: bool,
    pub stamp: Option<String>,
    /// Set while one of its conditions is False.
    pub trouble: Option<Box<SadPod>>,
}

/// In the order in which a ReplicaSet that shrinks removes them, which outranks the deletion cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodStage {
    /// Terminating, evicted or finished.
    Gone,
    #[default]
    Unscheduled,
    Pending,
    Unready,
    Ready,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Deployment {
    pub name: String,
    pub resource_version: String,
    pub release: String,
    pub replicas: i32,
    pub available: i32,
    /// Its controller has seen its present spec.
    pub observed: bool,
    /// The count that its chart renders.
    pub chart_replicas: Option<i32>,
    pub stamp: Option<String>,
    /// Why it makes no progress, if its controller says so.
    pub stuck: Option<String>,
    /// Empty in Shipper style.
    pub component: String,
    /// Those of its template.
    pub pod_labels: Labels,
    pub autoscaling: Option<Autoscaling>,
    /// Empty without node sets.
    pub node_set: String,
    /// The replica counts of all the sets that it is one of.
    pub node_sets: BTreeMap<String, i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Autoscaling {
    pub min: i32,
    pub max: i32,
    /// `replicas` is the autoscaler's at present.
    pub is_active: bool,
    /// What 100% last meant.
    pub total: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Service {
    pub name: String,
    pub resource_version: String,
    pub selector: Labels,
    pub stamp: Option<String>,
    /// In Helm style: the chart's own selector.
    pub chart_selector: Option<Labels>,
    /// Other pods of the chart call it.
    pub is_called: bool,
    pub uid: String,
    /// Without their node ports.
    pub ports: Vec<core::ServicePort>,
    /// If it is one Release's backend of a route: `service/route,…`.
    pub branch_of: Option<String>,
    /// The same, if it is a preview.
    pub preview_of: Option<String>,
    /// It has the label `shipper-lb: production`.
    pub is_production: bool,
}

/// One EndpointSlice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Endpoints {
    pub service: String,
    /// The UIDs of the pods that get traffic.
    pub ready: BTreeSet<String>,
}

impl Pod {
    pub fn release(&self) -> Option<&str> {
        self.labels.get(label::RELEASE).map(String::as_str)
    }

    pub fn component(&self) -> &str {
        self.labels.get(label::COMPONENT).map_or("", String::as_str)
    }

    pub fn node_set(&self) -> &str {
        self.labels.get(label::NODE_SET).map_or("", String::as_str)
    }

    pub fn is_enabled(&self) -> bool {
        self.labels.get(label::TRAFFIC).is_some_and(|status| status == label::ENABLED)
    }

    pub fn is_ready(&self) -> bool {
        self.stage == PodStage::Ready
    }
}

impl Deployment {
    pub fn is_over_quota(&self) -> bool {
        self.stuck.as_ref().is_some_and(|cause| cause.contains("exceeded quota"))
    }

    pub(super) fn has(&self, pod: &Pod) -> bool {
        pod.stage != PodStage::Gone
            && (pod.release(), pod.component(), pod.node_set())
                == (Some(&self.release), &self.component, &self.node_set)
    }

    /// A stamp is `uid/generation`, and then `+count` while substitutes are kept beyond the target.
    pub(super) fn stamped_for(&self) -> Option<(&str, i64)> {
        let (uid, rest) = self.stamp.as_ref()?.split_once('/')?;
        Some((uid, rest.split('+').next()?.parse().ok()?))
    }

    pub(super) fn was_stamped_for_substitutes(&self) -> bool {
        self.stamp.as_ref().is_some_and(|stamp| stamp.contains('+'))
    }

    pub fn is_autoscaled(&self) -> bool {
        self.autoscaling.is_some_and(|autoscaling| autoscaling.is_active)
    }
}

impl Service {
    pub fn selects(&self, pod: &Pod) -> bool {
        !self.selector.is_empty() && matches(&self.selector, &pod.labels)
    }

    /// Whether the chart means it for pods with these labels. A Shipper-style one is for all of its lane.
    pub fn is_for(&self, labels: &Labels) -> bool {
        self.chart_selector.as_ref().is_none_or(|selector| matches(selector, labels))
    }

    /// Whether it still has the selector that `helm install` gave it.
    pub fn is_untouched(&self) -> bool {
        self.chart_selector.is_some() && !self.is_split() && self.rests_on().is_none()
    }

    /// Whether the traffic label alone decides which of the Application's pods serve.
    pub fn is_split(&self) -> bool {
        self.selector.contains_key(label::TRAFFIC) && !self.selector.contains_key(label::RELEASE)
    }

    /// A Service of ours with its ports, which goes when it does. `live` is the one that exists.
    pub(super) fn stand_in(
        &self,
        name: &str,
        live: Option<&Self>,
        selector: &Labels,
        marks: [(&str, &str); 2],
    ) -> Value {
        let [(label, kind), (annotation, origin)] = marks;
        let metadata = json!({
            "name": name,
            "resourceVersion": live.map(|it| &it.resource_version),
            "labels": {label::APP: selector.get(label::APP), label: kind},
            "annotations": {annotation: origin},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Service", "name": self.name, "uid": self.uid}],
        });
        let spec = json!({"selector": selector, "ports": self.ports});
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec})
    }

    /// The Release that it selects whole, if it is at rest.
    pub fn rests_on(&self) -> Option<&str> {
        self.selector
            .get(label::RELEASE)
            .filter(|_| !self.selector.contains_key(label::TRAFFIC))
            .map(String::as_str)
    }
}

impl From<core::Pod> for Pod {
    fn from(pod: core::Pod) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let conditions = status.conditions.unwrap_or_default();
        let ready = conditions.iter().find(|it| it.type_ == "Ready" && it.status == "True");
        let ready_since = ready.and_then(|it| Some(it.last_transition_time.as_ref()?.0));
        let stage = match status.phase.as_deref() {
            _ if pod.is_terminating() => PodStage::Gone,
            Some("Succeeded" | "Failed") => PodStage::Gone,
            _ if ready.is_some() => PodStage::Ready,
            _ if pod.spec.as_ref().is_none_or(|spec| spec.node_name.is_none()) => PodStage::Unscheduled,
            Some("Running") => PodStage::Unready,
            _ => PodStage::Pending,
        };
        let grace = pod.metadata.deletion_grace_period_seconds.and_then(|it| it.try_into().ok());
        let grace = Duration::from_secs(grace.unwrap_or(0));
        let trouble =
            conditions.into_iter().find(|condition| condition.status == "False").map(|condition| SadPod {
                name: pod.name().into(),
                condition,
                containers: status.container_statuses.unwrap_or_default(),
                init_containers: status.init_container_statuses.unwrap_or_default(),
            });
        Self {
            name: pod.name().into(),
            uid: pod.uid().into(),
            stage,
            ready_since,
            counts_until: pod.metadata.deletion_timestamp.as_ref().map(|it| after(it.0, grace)),
            marked: pod.annotation(annotation::POD_DELETION_COST) == Some(LOWEST_DELETION_COST),
            stamp: pod.annotation(annotation::WRITTEN_FOR).map(Into::into),
            trouble: trouble.filter(|_| stage != PodStage::Ready).map(Box::new),
            resource_version: pod.metadata.resource_version.unwrap_or_default(),
            labels: pod.metadata.labels.unwrap_or_default(),
        }
    }
}

impl From<apps::Deployment> for Deployment {
    fn from(deployment: apps::Deployment) -> Self {
        let status = deployment.status.clone().unwrap_or_default();
        let is_stuck = |c: &apps::DeploymentCondition| {
            matches!((&*c.type_, &*c.status), ("ReplicaFailure", "True") | ("Progressing", "False"))
        };
        let count = |key| deployment.annotation_count(key).and_then(|count| count.try_into().ok());
        let autoscaling = deployment.annotation(annotation::AUTOSCALER_RANGE).and_then(|range| {
            let (min, max) = range.split_once(',')?;
            let is_active = deployment.annotation(annotation::AUTOSCALED).is_some();
            Some(Autoscaling {
                min: min.parse().ok()?,
                max: max.parse().ok()?,
                is_active,
                total: count(annotation::TOTAL),
            })
        });
        let pod_labels =
            deployment.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref()?.labels.clone());
        let sets = deployment
            .annotation_list(annotation::NODE_SETS)
            .into_iter()
            .filter_map(|set| set.split_once('='));
        Self {
            node_sets: sets
                .filter_map(|(name, count)| Some((name.into(), count.parse::<u16>().ok()?.into())))
                .collect(),
            node_set: deployment.label(label::NODE_SET).unwrap_or_default().into(),
            autoscaling,
            component: deployment.label(label::COMPONENT).unwrap_or_default().into(),
            pod_labels: pod_labels.unwrap_or_default(),
            name: deployment.name().into(),
            release: deployment.label(label::RELEASE).unwrap_or_default().into(),
            replicas: deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1),
            available: status.available_replicas.unwrap_or(0),
            observed: status.observed_generation >= deployment.metadata.generation,
            chart_replicas: count(annotation::CHART_REPLICAS),
            stamp: deployment.annotation(annotation::SCALED_FOR).map(Into::into),
            stuck: status
                .conditions
                .into_iter()
                .flatten()
                .filter(is_stuck)
                // A missed deadline says less than the refusal behind it.
                .min_by_key(|condition| condition.type_ != "ReplicaFailure")
                .map(|condition| condition.message.unwrap_or_default()),
            resource_version: deployment.metadata.resource_version.unwrap_or_default(),
        }
    }
}

impl From<core::Service> for Service {
    fn from(service: core::Service) -> Self {
        Self {
            name: service.name().into(),
            chart_selector: service
                .annotation(annotation::SELECTOR)
                .and_then(|text| serde_json::from_str(text).ok()),
            uid: service.uid().into(),
            ports: service
                .spec
                .iter()
                .flat_map(|spec| spec.ports.clone())
                .flatten()
                .map(|port| core::ServicePort { node_port: None, ..port })
                .collect(),
            branch_of: service.annotation(annotation::BRANCH_OF).map(Into::into),
            preview_of: service.annotation(annotation::PREVIEW_OF).map(Into::into),
            is_production: service.label(label::LB) == Some(label::LB_PRODUCTION),
            is_called: service.annotation(annotation::CALLED).is_some(),
            stamp: service.annotation(annotation::WRITTEN_FOR).map(Into::into),
            resource_version: service.metadata.resource_version.unwrap_or_default(),
            selector: service.spec.and_then(|spec| spec.selector).unwrap_or_default(),
        }
    }
}

impl From<EndpointSlice> for Endpoints {
    fn from(slice: EndpointSlice) -> Self {
        let service = slice.label("kubernetes.io/service-name").unwrap_or_default().into();
        let ready = slice
            .endpoints
            .into_iter()
            .filter(|endpoint| endpoint.conditions.as_ref().and_then(|c| c.ready) != Some(false));
        Self { service, ready: ready.filter_map(|endpoint| endpoint.target_ref?.uid).collect() }
    }
}
