use std::collections::{BTreeMap, BTreeSet};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::kind;
use crate::{
    CheckStatus, Condition, Conditions, Environment, Gate, Meta, SetStatus, Total, Truth, annotation,
};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shipper.booking.com",
    version = "v1alpha1",
    kind = "Release",
    doc = "One version of an Application. Edit targetStep to move it through its strategy.",
    namespaced,
    status = "ReleaseStatus",
    shortname = "rel",
    category = "all",
    category = "shipper",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name":"Achieved Step","type":"string","jsonPath":".status.achievedStep.name"}"#,
    printcolumn = r#"{"name":"Clusters","type":"string","jsonPath":".metadata.annotations.shipper\\.booking\\.com/release\\.clusters"}"#,
    printcolumn = r#"{"name":"Waiting","type":"string","jsonPath":".status.strategy.conditions[?(@.status==\"False\")].type"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.strategy.conditions[?(@.status==\"False\")].message"}"#,
    printcolumn = r#"{"name":"Aborted","type":"string","jsonPath":".status.conditions[?(@.type==\"Aborted\")].reason"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.environment.strategy)",
    "message": "a Release needs its steps; edit the Application's template, and mgmt makes the Release",
    "fieldPath": ".environment.strategy",
}]))]
pub struct ReleaseSpec {
    /// The step to reach, counted from 0.
    #[schemars(range(min = 0))]
    pub target_step: i32,
    pub environment: Environment,
    /// Returns everything to the incumbent. Clearing it tries again from step 0.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub aborted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReleaseStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The step that was last met in every cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub achieved_step: Option<AchievedStep>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<StrategyStatus>,
    /// The chosen clusters, and those that are being replaced.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub placements: Vec<Placement>,
    /// The latest measurement of each check in each cluster, for the last step that had any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckStatus>,
    /// The approvals that its steps and its Clusters ask for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<Gate>,
    /// Those of its workloads, in any cluster.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
}

/// The counts of a cluster that cannot be reached are the last that it gave.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    pub cluster: String,
    pub region: String,
    /// The step that was last met there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<i32>,
    /// The Release that this one replaces there, and that an abort returns to. Absent once it is complete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incumbent: Option<String>,
    /// Equal for clusters that got the same values. What Secrets hold is no part of it.
    pub values_digest: String,
    pub desired: i32,
    pub available: i32,
    pub serving: i32,
    /// Its percentage of the requests: by a route's weights if it has one, and else by the pods that serve.
    pub traffic: i32,
    /// It has no Service whose traffic is shifted, as with a worker.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unshifted: bool,
    /// All its workloads are updated in place, so it has no pods of its own.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_place: bool,
    pub ready: bool,
    /// The rollout has gone on without it, and it has yet to catch up.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skipped: bool,
    /// Skipped, CatchingUp, WentBack or Queued. Absent while it moves with the fleet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pace: Option<Pace>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub autoscaled: Vec<Total>,
    /// The names of its Deployments there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deployments: Vec<String>,
    /// Node sets and StatefulSets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<SetStatus>,
    /// What the template's `outputs` are there.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub outputs: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Pace {
    Skipped,
    CatchingUp,
    WentBack,
    Queued,
}

impl Pace {
    pub const ALL: [Self; 4] = [Self::Skipped, Self::CatchingUp, Self::WentBack, Self::Queued];
}

impl std::fmt::Display for Pace {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Skipped => "skipped",
            Self::CatchingUp => "catching up",
            Self::WentBack => "went back",
            Self::Queued => "queued",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AchievedStep {
    pub step: i32,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StrategyStatus {
    #[serde(default)]
    pub state: StrategyState,
    /// The conditions of all clusters together.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<ClusterStrategyStatus>,
}

/// What the Release waits for. Each is True, False or Unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct StrategyState {
    #[schemars(schema_with = "crate::schema::text")]
    pub waiting_for_installation: Truth,
    #[schemars(schema_with = "crate::schema::text")]
    pub waiting_for_capacity: Truth,
    #[schemars(schema_with = "crate::schema::text")]
    pub waiting_for_traffic: Truth,
    #[schemars(schema_with = "crate::schema::text")]
    pub waiting_for_command: Truth,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClusterStrategyStatus {
    pub name: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

impl StrategyState {
    /// Each state with the name that events give it.
    pub fn entries(&self) -> [(&'static str, Truth); 4] {
        [
            ("WaitingForInstallation", self.waiting_for_installation),
            ("WaitingForCapacity", self.waiting_for_capacity),
            ("WaitingForTraffic", self.waiting_for_traffic),
            ("WaitingForCommand", self.waiting_for_command),
        ]
    }
}

impl Release {
    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }

    pub fn strategy_status(&self) -> Option<&StrategyStatus> {
        self.status.as_ref()?.strategy.as_ref()
    }

    pub fn placements(&self) -> &[Placement] {
        self.status.as_ref().map_or(&[], |status| &status.placements)
    }

    pub fn checks(&self) -> &[CheckStatus] {
        self.status.as_ref().map_or(&[], |status| &status.checks)
    }

    pub fn gates(&self) -> &[Gate] {
        self.status.as_ref().map_or(&[], |status| &status.gates)
    }

    pub fn achieved_step(&self) -> Option<i32> {
        Some(self.status.as_ref()?.achieved_step.as_ref()?.step)
    }

    /// Its place among the Application's Releases, if the annotation is sound.
    pub fn generation(&self) -> Option<i64> {
        self.annotation_count(annotation::GENERATION)
    }

    /// The annotation outlives the status. Releases that Shipper made have only the condition.
    pub fn is_complete(&self) -> bool {
        self.annotation(annotation::COMPLETE) == Some("true") || self.conditions().holds(kind::COMPLETE)
    }

    pub fn chosen_clusters(&self) -> BTreeSet<&str> {
        self.annotation_list(annotation::CLUSTERS)
    }

    pub fn placed_clusters(&self) -> BTreeSet<&str> {
        self.annotation_list(annotation::PLACED)
    }

    /// Grows with each change of the spec, and goes on growing across a rebuild or a restore.
    pub fn revision(&self) -> i64 {
        let resumed = self.annotation_count(annotation::RESUMED).unwrap_or(0);
        resumed.saturating_add(self.metadata.generation.unwrap_or(1))
    }
}
