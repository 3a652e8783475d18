use std::collections::BTreeSet;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{After, Chart, Condition, Environment, Meta, annotation};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shipper.booking.com",
    version = "v1alpha1",
    kind = "Application",
    doc = "A service that Slipway rolls out. Each change of its template makes a Release.",
    namespaced,
    status = "ApplicationStatus",
    shortname = "app",
    category = "all",
    category = "shipper",
    derive = "PartialEq",
    derive = "Default",
    printcolumn = r#"{"name":"Latest Release","type":"string","jsonPath":".status.history[-1]"}"#,
    printcolumn = r#"{"name":"Rolling Out","type":"string","jsonPath":".status.conditions[?(@.type==\"RollingOut\")].status"}"#,
    printcolumn = r#"{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.template.strategy) != has(self.template.strategyRef)",
    "message": "give strategy or strategyRef, and not both; `kubectl get strategies -A` lists those that can be named",
    "fieldPath": ".template.strategy",
}]))]
pub struct ApplicationSpec {
    pub template: Environment,
    /// The Applications that roll out first. Editing this starts no rollout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 32))]
    pub after: Vec<After>,
    /// How many complete Releases stay besides the newest. Default 20; clamped to 1..1000.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision_history_limit: Option<i64>,
    /// Whether deleting the Application removes its workloads (Delete, the default) or not (Orphan).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// The Secret with the chart repository's credentials: in this namespace, here and in each cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chart_secret_ref: Option<SecretRef>,
    /// Whether outside edits to the chart's objects stay (Ignore, the default) or are undone (Repair).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift: Option<Drift>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failover: Option<Failover>,
}

/// Replaces a cluster that cannot be reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failover {
    /// For how long it must have been unreachable, such as `5m`.
    #[schemars(regex(pattern = crate::schema::DURATION))]
    pub after: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    #[schemars(length(max = 253), regex(pattern = crate::schema::OBJECT_NAME))]
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Drift {
    Ignore,
    Repair,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    Delete,
    Orphan,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ApplicationStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The existing Releases, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub placement: Option<PlacementStatus>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PlacementStatus {
    /// The Clusters that it is in and up to 16 others, and whether the template could run in each.
    #[serde(default)]
    pub candidates: Vec<Candidate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    pub cluster: String,
    pub eligible: bool,
    pub reason: String,
}

impl Application {
    pub fn conditions(&self) -> &[Condition] {
        self.status.as_ref().map_or(&[], |status| &status.conditions)
    }

    /// The login is for the template's repository. An older Release's may be on another host.
    pub fn login_for(&self, chart: &Chart) -> Option<&SecretRef> {
        let [ours, theirs] =
            [&self.spec.template.chart, chart].map(|chart| chart.repo_url.split('/').take(3));
        self.spec.chart_secret_ref.as_ref().filter(|_| ours.eq(theirs))
    }

    /// Those in `after`, and those whose outputs the template takes.
    pub fn leaders(&self) -> BTreeSet<&str> {
        let named = self.spec.after.iter().map(|it| it.application.as_str());
        named.chain(self.spec.template.output_sources().map(|it| it.application.as_str())).collect()
    }

    pub fn may_leave_data(&self) -> bool {
        self.annotation(annotation::LEAVE_DATA) == Some("true")
    }

    pub fn history_limit(&self) -> usize {
        usize::try_from(self.spec.revision_history_limit.unwrap_or(20).clamp(1, 1000)).unwrap_or(1)
    }
}
