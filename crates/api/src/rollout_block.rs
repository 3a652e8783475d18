use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ClusterMatch;

#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "shipper.booking.com",
    version = "v1alpha1",
    kind = "RolloutBlock",
    doc = "Stops rollouts in its namespace, or everywhere if it is in rollout-blocks-global.",
    namespaced,
    status = "RolloutBlockStatus",
    shortname = "rb",
    category = "all",
    category = "shipper",
    derive = "PartialEq",
    derive = "Default",
    printcolumn(name = "Message", type_ = "string", json_path = ".spec.message"),
    printcolumn(name = "Active", type_ = "boolean", json_path = ".status.active"),
    printcolumn = r#"{"name":"Next Change","type":"string","jsonPath":".status.nextChange"}"#,
    printcolumn = r#"{"name":"Author Type","type":"string","priority":1,"jsonPath":".spec.author.type"}"#,
    printcolumn = r#"{"name":"Author Name","type":"string","priority":1,"jsonPath":".spec.author.name"}"#,
    printcolumn = r#"{"name":"Overriding Applications","type":"string","priority":1,"jsonPath":".status.overrides.application"}"#,
    printcolumn = r#"{"name":"Overriding Releases","type":"string","priority":1,"jsonPath":".status.overrides.release"}"#
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.timeZone) || !has(self.during)",
    "message": "during needs a timeZone, such as Europe/Amsterdam or UTC",
    "fieldPath": ".timeZone",
}, {
    "rule": "!has(self.timeZone) || (self.timeZone.matches('^[A-Z]') && self.timeZone != 'Local' && timestamp('2027-01-01T00:00:00Z').getHours(self.timeZone) >= 0)",
    "message": "write the name of a time zone, such as Europe/Amsterdam or UTC",
    "fieldPath": ".timeZone",
}]))]
pub struct RolloutBlockSpec {
    /// Why rollouts are stopped.
    pub message: String,
    /// Who has made it.
    pub author: BlockAuthor,
    /// It holds only in these spans. Absent: always.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    pub during: Vec<Span>,
    /// The zone whose clocks the spans go by, such as Europe/Amsterdam.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub time_zone: Option<String>,
    /// It holds only the moves in these clusters, and denies no edit. Absent: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clusters: Option<ClusterMatch>,
}

/// Every week, every day, or once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.from) ? self.from.contains('-') == self.to.contains('-') && self.from.matches('^ *[A-Za-z]') == self.to.matches('^ *[A-Za-z]') : self.to.contains('-')",
    "message": "write both ends alike, such as from Fri 16:00 to Mon 08:00, from 22:00 to 06:00, or from 2027-12-23 to 2028-01-02",
}, {
    "rule": "!has(self.from) || !self.to.contains('-') || self.from.trim().replace('T', ' ') < self.to.trim().replace('T', ' ') + (self.to.contains(':') ? '' : '~')",
    "message": "it ends before it begins; write it like from 2027-12-23 08:00 to 2028-01-02 17:00",
}]))]
pub struct Span {
    /// Such as `Fri 16:00`, `22:00` or `2027-12-23 08:00`. Absent, with a date in `to`: it has begun.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "crate::schema::moment")]
    pub from: Option<String>,
    /// Written like `from`. A day without a time counts to its end.
    #[schemars(schema_with = "crate::schema::moment")]
    pub to: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BlockAuthor {
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RolloutBlockStatus {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(default)]
    pub overrides: BlockOverrides,
    /// Whether it holds now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    /// When it next begins or ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_change: Option<Time>,
    /// Says so if `during` cannot be read. It then holds always.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

/// The objects that override the block, as sorted and comma-joined `namespace/name`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct BlockOverrides {
    pub application: String,
    pub release: String,
}
