//! Hooks that run in one cluster for the whole fleet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In a Cluster's `agentFeatures`. An agent without it would run such a hook like any other.
pub const ONCE_FEATURE: &str = "OnceHooks";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Hooks {
    /// The names of Jobs or Pods that run in the first cluster that reaches them. The others wait for their success.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(max = 253), regex(pattern = crate::schema::OBJECT_NAME)))]
    pub once: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OnceSpec {
    /// As `hooks.once` of the Release.
    pub hooks: Vec<String>,
    /// Those that a cluster has reached.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<OnceRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OnceRun {
    /// `pre`, `post` or a rollback's event, a slash, and the hook's name.
    pub run: String,
    /// The cluster that runs it.
    pub cluster: String,
    pub state: OnceState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnceState {
    Here,
    Elsewhere,
    Done,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct OnceStatus {
    /// The run that this cluster has reached, and may not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<String>,
    /// The runs that have succeeded here.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<String>,
}
