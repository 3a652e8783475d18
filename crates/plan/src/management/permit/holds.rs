//! What can hold a rollout, and which actions each hold lets through. Repair and status are never held.

use slipway_api::annotation;

pub const BLOCKED_REASON: &str = "RolloutsBlocked";
pub const APPROVAL_NEEDED: &str = "ApprovalNeeded";
pub const AWAITS_LEADER: &str = "WaitingForLeader";
pub const EXECUTION_FAILED: &str = "StrategyExecutionFailed";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Moves capacity or traffic towards the lead's step, or lets a timer run.
    Step,
    /// Gives the incumbent back what an aborted Release took, and nothing more.
    Return,
    /// A first choice of clusters, an edit of the list, or a join.
    Place,
    /// Starts, ends or calls off a drain or a failover.
    Replace,
    /// Empties a cluster whose replacement is full.
    Vacate,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// No Release is placed yet, so nothing says what the remnants should hold.
    NoLead,
    /// Names a remnant that is newer than the lead.
    RemnantAhead(String),
    /// What the lead has taken over from its targets has put it after the template's Release.
    Outdated,
    StepOutOfRange,
    /// The lead is aborted, and there is nothing to go back to.
    Aborted,
    /// Someone has deleted the lead, and that does not count yet.
    Deleted,
    /// Says what cannot be meant about a step that a cluster would be taken to.
    UnsoundStep(String),
    /// Says which annotation or Cluster cannot be read.
    Unreadable(String),
    /// Names the clusters.
    LeavesData(String),
    /// Names the blocks.
    Blocked(String),
    /// Holds the step whose gate is shut, and says whose approval it lacks.
    Unapproved(i32, String),
    /// The Application has gates, and nothing shows that the Release has them all.
    HandMade,
    /// Says which other Application is waited for.
    After(String),
    /// Says why that will not come by itself.
    LeaderFailed(String),
    /// Names a field of the Release that the cluster's agent does not know.
    OldAgent(&'static str),
}

/// Fails with the first hold that stops the action.
pub fn permit<'a>(action: Action, holds: impl IntoIterator<Item = &'a Hold>) -> Result<(), &'a Hold> {
    holds.into_iter().find(|hold| !hold.lets_through().contains(&action)).map_or(Ok(()), Err)
}

impl Hold {
    fn lets_through(&self) -> &[Action] {
        use Action::{Replace, Return, Vacate};
        match self {
            Self::NoLead | Self::RemnantAhead(_) => &[Vacate],
            Self::Aborted => &[Replace, Vacate],
            Self::StepOutOfRange | Self::UnsoundStep(_) => &[Return, Replace, Vacate],
            Self::Unreadable(_) | Self::LeavesData(_) => &[Return, Vacate],
            Self::Deleted | Self::Outdated | Self::Blocked(_) => &[Return, Replace, Vacate],
            Self::Unapproved(..) | Self::HandMade => &[Return, Replace, Vacate],
            Self::After(_) | Self::LeaderFailed(_) | Self::OldAgent(_) => &[Return, Replace, Vacate],
        }
    }

    pub fn needs_a_person(&self) -> bool {
        !matches!(
            self,
            Self::NoLead
                | Self::RemnantAhead(_)
                | Self::Outdated
                | Self::Deleted
                | Self::Blocked(_)
                | Self::Unapproved(..)
                | Self::After(_)
        )
    }

    /// A condition's reason and message.
    pub fn cause(&self) -> (&'static str, String) {
        match self {
            Self::NoLead => ("Waiting", "no Release is placed yet".into()),
            Self::RemnantAhead(name) => {
                ("Waiting", format!("the clusters run {name}, which is newer and has no Release yet"))
            }
            Self::Outdated => ("Waiting", "the template has changed since, and its new Release is not placed yet".into()),
            Self::StepOutOfRange => (EXECUTION_FAILED, "spec.targetStep names no step".into()),
            Self::Aborted => ("Aborted", "there is no incumbent to go back to".into()),
            Self::Deleted => (
                "Terminating",
                "waiting for the Application to accept the deletion, which it does unless it is blocked".into(),
            ),
            Self::UnsoundStep(flaw) => ("UnsoundStrategy", format!("{flaw} in the Application's template")),
            Self::Unreadable(cause) => ("Unreadable", cause.clone()),
            Self::LeavesData(clusters) => (
                "WouldLeaveData",
                format!(
                    "stateful members' data would be left behind in {clusters}; keep those clusters, or annotate the Application with {}: \"true\"",
                    annotation::LEAVE_DATA
                ),
            ),
            Self::Unapproved(_, lack) => (APPROVAL_NEEDED, lack.clone()),
            Self::HandMade => (
                "NotMadeByMgmt",
                "the Application has gates, and this Release's environment is not one that mgmt gave it; delete it, or `restart`".into(),
            ),
            Self::After(wait) => (AWAITS_LEADER, wait.clone()),
            Self::LeaderFailed(cause) => ("LeaderFailed", cause.clone()),
            Self::OldAgent(field) => ("AgentTooOld", format!("the agent there does not know {field}; upgrade it")),
            Self::Blocked(blocks) => {
                (BLOCKED_REASON, format!("no step moves while rollouts are blocked by {blocks}"))
            }
        }
    }
}
