//! What an autoscaler scales while two Releases share its load.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Values;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shipper.booking.com",
    version = "v1alpha1",
    kind = "ReplicaDemand",
    doc = "The pods that an autoscaler asks for during a step, for all Releases together. Written by the agent.",
    namespaced,
    status = "ReplicaDemandStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.replicas",
        label_selector_path = ".spec.selector"
    ),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".spec.replicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    category = "shipper",
    derive = "PartialEq",
    derive = "Default"
)]
pub struct ReplicaDemandSpec {
    /// What 100% means. The autoscaler sets it.
    #[serde(default)]
    pub replicas: i32,
    /// The pods that carry the load, as a label selector.
    pub selector: String,
    /// The pods' containers, from whose environment KEDA reads a trigger's settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::free_form")]
    pub template: Option<Values>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaDemandStatus {
    /// Follows spec.replicas, since autoscalers divide by it.
    #[serde(default)]
    pub replicas: i32,
}
