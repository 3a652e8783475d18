//! Gates: steps and Clusters that a Release enters only once people have approved it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// How many people must approve, besides whoever changed the template. Default 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 16))]
    pub count: Option<i32>,
    /// Each must be in one of these groups, as the API server knows them. Absent: anyone who may edit the Release.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
}

/// How far one approval has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Gate {
    /// The step that it stands before.
    pub step: i32,
    /// The Clusters that ask for it. Absent if the step does.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub clusters: Vec<String>,
    /// Those whose members may approve.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    /// Who has approved.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<String>,
    /// How many more must. At 0 the gate is open.
    pub missing: i32,
}

impl std::fmt::Display for Approval {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "approval by {}", self.count.unwrap_or(1))?;
        if self.groups.is_empty() { Ok(()) } else { write!(f, " of {}", self.groups.join(" or ")) }
    }
}
