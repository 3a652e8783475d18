//! What one Application tells those that come after it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// What `valuesFrom.output` asks for.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    pub from: OutputSource,
}

/// One of the chart's own objects, as it is in each cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.kind != 'Secret'",
    "message": "an output is shown in statuses, so it cannot come from a Secret; name that Secret in the other Application's valuesFrom",
    "fieldPath": ".kind",
}]))]
pub struct OutputSource {
    /// Such as Service.
    #[schemars(length(min = 1, max = 63))]
    pub kind: String,
    /// As the chart names it.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// As kubectl takes it, such as `{.spec.clusterIP}:{.spec.ports[0].port}`.
    #[schemars(length(max = 253), regex(pattern = r"^[^{}]*(\{[^{}]+\}[^{}]*)+$"))]
    pub json_path: String,
}

/// Another Application of the namespace, which has to be complete before a new Release starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct After {
    /// Its name.
    #[schemars(length(max = 253), regex(pattern = crate::schema::OBJECT_NAME))]
    pub application: String,
    /// A label that both Applications must have with the same value, such as a build's number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 317))]
    pub same_label: Option<String>,
}
