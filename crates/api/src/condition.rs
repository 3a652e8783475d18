//! Conditions, and the one place where new ones are merged with old ones.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Condition types.
pub mod kind {
    pub const ABORTED: &str = "Aborted";
    pub const ABORTING: &str = "Aborting";
    pub const ADVANCING: &str = "Advancing";
    pub const AGENT_READY: &str = "AgentReady";
    pub const AWAITING_APPROVAL: &str = "AwaitingApproval";
    pub const BEHIND: &str = "Behind";
    pub const BLOCKED: &str = "Blocked";
    pub const CHART_WARNINGS: &str = "ChartWarnings";
    pub const CLUSTERS_CHOSEN: &str = "ClustersChosen";
    pub const COMPLETE: &str = "Complete";
    /// On a Cluster: the fleet's receiver has been told that it is out of service.
    pub const OUTAGE_NOTIFIED: &str = "OutageNotified";
    pub const CREDENTIAL_EXPIRING: &str = "CredentialExpiring";
    pub const INPUTS_CHANGED: &str = "InputsChanged";
    pub const MEMBERS_MOVED: &str = "MembersMoved";
    pub const OPERATIONAL: &str = "Operational";
    pub const OVERRIDES_MATCH: &str = "OverridesMatch";
    pub const QUEUED: &str = "Queued";
    pub const QUOTA_EXCEEDED: &str = "QuotaExceeded";
    pub const REACHABLE: &str = "Reachable";
    pub const READY: &str = "Ready";
    pub const RELEASE_SYNCED: &str = "ReleaseSynced";
    pub const RELOCATING: &str = "Relocating";
    pub const ROLLBACK_HOOKS_DONE: &str = "RollbackHooksDone";
    pub const ROLLING_OUT: &str = "RollingOut";
    pub const SCHEDULED: &str = "Scheduled";
    pub const STALLED: &str = "Stalled";
    pub const STRATEGY_EXECUTED: &str = "StrategyExecuted";
    pub const VALID_HISTORY: &str = "ValidHistory";
    pub const WAVES_MATCH: &str = "WavesMatch";

    pub const CONTENDER_INSTALLATION: &str = "ContenderAchievedInstallation";
    pub const CONTENDER_CAPACITY: &str = "ContenderAchievedCapacity";
    pub const CONTENDER_TRAFFIC: &str = "ContenderAchievedTraffic";
    pub const INCUMBENT_CAPACITY: &str = "IncumbentAchievedCapacity";
    pub const INCUMBENT_TRAFFIC: &str = "IncumbentAchievedTraffic";
}

/// The reasons that one controller writes and another reads.
pub mod reason {
    pub const CHART_ERROR: &str = "ChartError";
    pub const DEPLOYMENT_STUCK: &str = "DeploymentStuck";
    pub const IN_PROGRESS: &str = "InProgress";
    pub const INTERNAL_ERROR: &str = "InternalError";
    pub const PODS_NOT_IN_ENDPOINTS: &str = "PodsNotInEndpoints";
    pub const PODS_NOT_READY: &str = "PodsNotReady";
    pub const ROLLBACK_HOOK_RUNNING: &str = "RollbackHookRunning";
    pub const UNINSTALLED: &str = "Uninstalled";
}

/// Keeps a status small whatever a chart or a server has to say.
const MAX_MESSAGE_BYTES: usize = 2048;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Truth {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl fmt::Display for Truth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    #[serde(rename = "type")]
    pub kind: String,
    /// True, False or Unknown.
    #[schemars(schema_with = "crate::schema::text")]
    pub status: Truth,
    /// When `status` last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<Time>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// In strategy conditions: the step that is pursued.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<i32>,
}

impl Condition {
    pub fn new(kind: &str, status: impl Into<Truth>) -> Self {
        Self { kind: kind.into(), status: status.into(), ..Self::default() }
    }

    pub fn because(mut self, reason: &str, message: impl Into<String>) -> Self {
        self.reason = reason.into();
        self.message = message.into();
        if self.message.len() > MAX_MESSAGE_BYTES {
            self.message.truncate(self.message.floor_char_boundary(MAX_MESSAGE_BYTES));
            self.message.push('…');
        }
        self
    }

    pub fn is_true(&self) -> bool {
        self.status == Truth::True
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.status)?;
        [&self.reason, &self.message]
            .iter()
            .filter(|part| !part.is_empty())
            .try_for_each(|part| write!(f, " {part}"))
    }
}

pub trait Conditions {
    fn find(&self, kind: &str) -> Option<&Condition>;

    fn holds(&self, kind: &str) -> bool {
        self.find(kind).is_some_and(Condition::is_true)
    }
}

impl Conditions for [Condition] {
    fn find(&self, kind: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.kind == kind)
    }
}

/// Sorts `fresh` by type and dates it. A time moves only when the status does.
pub fn merge(old: &[Condition], mut fresh: Vec<Condition>, now: Timestamp) -> Vec<Condition> {
    // The API keeps whole seconds, and a finer time would never equal the stored one.
    let now = Time(Timestamp::from_second(now.as_second()).unwrap_or(now));
    for condition in &mut fresh {
        let unchanged = old.find(&condition.kind).filter(|old| old.status == condition.status);
        let since = unchanged.and_then(|old| old.last_transition_time.clone());
        condition.last_transition_time = Some(since.unwrap_or_else(|| now.clone()));
    }
    fresh.sort_by(|a, b| a.kind.cmp(&b.kind));
    fresh
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn the_time_moves_only_with_the_status() {
        let first = merge(&[], vec![Condition::new("B", true), Condition::new("A", true)], at(1));
        let fresh = vec![Condition::new("B", false), Condition::new("A", true).because("New", "text")];
        let merged = merge(&first, fresh, at(2));
        let times: Vec<_> =
            merged.iter().map(|c| (c.kind.as_str(), c.last_transition_time.clone())).collect();
        assert_eq!(times, [("A", Some(Time(at(1)))), ("B", Some(Time(at(2))))]);
    }

    #[test]
    fn an_empty_status_is_unknown() {
        assert_eq!(serde_json::from_str::<Truth>(r#""""#).unwrap(), Truth::Unknown);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let condition = Condition::new("A", false).because("Long", "日".repeat(5000));
        assert_eq!(condition.message, "日".repeat(682) + "…");
    }
}
