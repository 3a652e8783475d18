//! Reads an object of any kind, as a chart renders it. What is absent or mistyped reads as empty.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{annotation, label, role};

pub type Labels = BTreeMap<String, String>;

pub trait Rendered {
    fn json(&self) -> &Value;

    fn kind(&self) -> &str {
        self.json()["kind"].as_str().unwrap_or_default()
    }

    fn group(&self) -> &str {
        self.json()["apiVersion"]
            .as_str()
            .and_then(|text| text.split_once('/'))
            .map_or("", |(group, _)| group)
    }

    fn is(&self, group: &str, kind: &str) -> bool {
        self.kind() == kind && self.group() == group
    }

    fn name(&self) -> &str {
        self.json()["metadata"]["name"].as_str().unwrap_or_default()
    }

    /// `Service "shop"`.
    fn title(&self) -> String {
        format!("{} {:?}", self.kind(), self.name())
    }

    fn label(&self, key: &str) -> Option<&str> {
        self.json()["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self.json()["metadata"]["annotations"][key].as_str()
    }

    /// The entries of a comma-joined annotation.
    fn lists(&self, key: &str, entry: &str) -> bool {
        self.annotation(key)
            .is_some_and(|list| list.split(',').any(|it| it.trim().eq_ignore_ascii_case(entry)))
    }

    fn role(&self) -> Option<&str> {
        self.annotation(annotation::ROLE)
    }

    /// Whether it is a Deployment whose replica count follows the steps.
    fn is_stepped(&self) -> bool {
        self.annotation(annotation::CHART_REPLICAS).is_some()
    }

    fn changes_last(&self) -> bool {
        matches!(self.role(), Some(role::IN_PLACE | role::STATEFUL))
    }

    /// Whether it is a DaemonSet whose chart lets a node be without its pod for a moment.
    fn moves_by_node(&self) -> bool {
        let strategy = &self.json()["spec"]["updateStrategy"];
        let most = &strategy["rollingUpdate"]["maxUnavailable"];
        self.is("apps", "DaemonSet")
            && self.role() == Some(role::IN_PLACE)
            && strategy["type"] != "OnDelete"
            && *most != 0
            && most != "0%"
    }

    fn has_claims(&self) -> bool {
        self.is("apps", "StatefulSet") && !items(&self.json()["spec"]["volumeClaimTemplates"]).is_empty()
    }

    fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    fn is_shifted(&self) -> bool {
        self.is("", "Service") && self.label(label::LB) == Some(label::LB_PRODUCTION)
    }

    /// Whether it makes pods that run until they are told to stop.
    fn is_workload(&self) -> bool {
        self.is("", "ReplicationController")
            || ["DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"]
                .iter()
                .any(|kind| self.is("apps", kind))
    }

    /// Whether it runs once, and cannot be changed.
    fn is_task(&self) -> bool {
        self.is("batch", "Job") || self.is("", "Pod")
    }

    /// The JSON pointer to what has a pod's `metadata` and `spec`.
    fn pod_pointer(&self) -> Option<&'static str> {
        match (self.group(), self.kind()) {
            ("", "Pod") => Some(""),
            ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
            ("batch", "Job") => Some("/spec/template"),
            _ => self.is_workload().then_some("/spec/template"),
        }
    }

    fn pod(&self) -> &Value {
        self.pod_pointer().and_then(|pointer| self.json().pointer(pointer)).unwrap_or(&Value::Null)
    }

    fn pod_labels(&self) -> Labels {
        labels(&self.pod()["metadata"]["labels"])
    }

    /// Those of its pods, and their init containers.
    fn containers(&self) -> Vec<&Value> {
        ["containers", "initContainers"].iter().flat_map(|list| items(&self.pod()["spec"][list])).collect()
    }

    /// Whether a container of its pods declares the port, given by name or by number.
    fn declares_port(&self, wanted: &Value) -> bool {
        let mut ports = self.containers().into_iter().flat_map(|container| items(&container["ports"]));
        ports.any(|port| port["name"] == *wanted || port["containerPort"] == *wanted)
    }

    /// A Service's selector, without the key by which we shift it.
    fn chart_selector(&self) -> Labels {
        let kept = self.annotation(annotation::SELECTOR).and_then(|text| serde_json::from_str(text).ok());
        let mut selector: Labels = kept.unwrap_or_else(|| labels(&self.json()["spec"]["selector"]));
        selector.remove(label::TRAFFIC);
        selector
    }
}

impl Rendered for Value {
    fn json(&self) -> &Value {
        self
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn labels(map: &Value) -> Labels {
    let entries = map.as_object().into_iter().flatten();
    entries.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.into()))).collect()
}

/// An empty selector matches everything here, though a Service with one selects nothing.
pub fn matches(selector: &Labels, labels: &Labels) -> bool {
    selector.iter().all(|(key, value)| labels.get(key) == Some(value))
}

/// Where a Service's port leads.
pub fn target_port(port: &Value) -> &Value {
    if port["targetPort"].is_null() { &port["port"] } else { &port["targetPort"] }
}
