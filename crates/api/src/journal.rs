//! What has happened to one Application.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shipper.booking.com",
    version = "v1alpha1",
    kind = "Journal",
    doc = "Who or what did what to the Application of the same name. Written by mgmt, and shown by `mgmt log`.",
    namespaced,
    category = "shipper",
    derive = "PartialEq",
    derive = "Default"
)]
#[serde(default, rename_all = "camelCase")]
pub struct JournalSpec {
    /// The latest 200, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub entries: Vec<JournalEntry>,
    /// By object: hashes of what is true of it and has been entered.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub seen: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JournalEntry {
    /// Grows from entry to entry.
    pub id: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// One word for what has happened.
    pub event: String,
    /// Who did it, as the API server names them. Absent for what `mgmt` has done or found.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub user: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub release: String,
    /// The step's name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub step: String,
    /// Comma-joined, if there are several.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<String>,
    /// A condition's reason, or what a person gave with -m.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub reason: String,
    pub message: String,
    /// The namespaces whose receivers have yet to be told of it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unsent: Vec<String>,
}
