//! How many pods the primary workload has, and on which nodes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::rendered::Labels;
use crate::{ObjectPatch, Selector, Values};

pub const AFFINITIES: [&str; 3] = ["nodeAffinity", "podAffinity", "podAntiAffinity"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sizing {
    /// The primary workload's replica count, in place of the chart's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// Splits the primary workload into one for each set.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 32), extend("x-kubernetes-validations" = [{
        "rule": "self.all(one, self.exists_one(other, other.name == one.name))",
        "message": "two node sets have the same name; give each its own",
    }]))]
    pub node_sets: Vec<NodeSet>,
    /// For every pod of the primary workload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduler: Option<PodPlacement>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeSet {
    /// A set is known by its name, which is part of its workload's.
    #[schemars(length(max = 30), extend("x-kubernetes-validations" = [{
        "rule": "self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')",
        "message": "use lower-case letters, digits and inner dashes",
    }]))]
    pub name: String,
    /// Default 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10_000))]
    pub replicas: Option<i32>,
    #[serde(flatten)]
    pub placement: PodPlacement,
}

/// Fields of a pod's spec. One that is absent is inherited, and one that is empty is cleared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodPlacement {
    /// Merged key by key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<Labels>,
    /// Its three parts are each replaced on their own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::affinity")]
    pub affinity: Option<Values>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::free_form_list")]
    pub tolerations: Option<Vec<Values>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::free_form_list")]
    pub topology_spread_constraints: Option<Vec<Values>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub priority_class_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scheduler_name: Option<String>,
}

/// How one object of a Helm-style chart rolls out, in place of the default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    pub kind: WorkloadKind,
    /// As the chart renders it.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// InPlace: all Releases share it, and it changes when the contender takes a cluster over. Stepped: it follows the steps.
    pub rollout: WorkloadRollout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadKind {
    Deployment,
    StatefulSet,
    Service,
    ConfigMap,
    Secret,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkloadRollout {
    InPlace,
    Stepped,
}

/// What the template and the overrides come to in one cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Layout {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub primary_workload: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub node_sets: Vec<NodeSet>,
    /// In the order in which they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub schedulers: Vec<PodPlacement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub update_last: Option<Selector>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workloads: Vec<Workload>,
    /// In the order in which they apply.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patches: Vec<ObjectPatch>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub take_over: bool,
}

/// The pods of one node set, or of one StatefulSet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SetStatus {
    pub name: String,
    pub desired: i32,
    pub available: i32,
    /// Of a StatefulSet's members: those that run this Release's template.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated: Option<i32>,
    /// Their names.
    #[serde(rename = "updatedPods", skip_serializing_if = "Vec::is_empty")]
    pub updated_pods: Vec<String>,
    /// The names of those that run another Release's.
    #[serde(rename = "otherPods", skip_serializing_if = "Vec::is_empty")]
    pub other_pods: Vec<String>,
}

impl Layout {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn apply(&mut self, sizing: &Sizing) {
        if sizing.replicas.is_some() || !sizing.node_sets.is_empty() {
            (self.replicas, self.node_sets) = (sizing.replicas, sizing.node_sets.clone());
            self.node_sets.sort_by(|a, b| a.name.cmp(&b.name));
        }
        self.schedulers.extend(sizing.scheduler.clone());
    }
}
