//! Which of a chart's objects the agent writes, and which the janitor removes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use slipway_api::condition::{kind, merge, reason};
use slipway_api::{Condition, InstallationTarget, InstallationTargetStatus, Meta, Target, Truth, Write, label};
use std::sync::Arc;

use crate::Timestamp;
use crate::serving::{PodStage, Snapshot};

/// Names an object whatever its API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectId {
    pub group: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Debug, PartialEq)]
pub enum Action {
    Create,
    /// Give it this Release's form.
    Replace,
    /// Leave its content, outside edits included.
    Keep,
    /// It is not this Application's. Holds the message.
    Refuse(String),
}

pub fn action(target: &InstallationTarget, object: &ObjectId, live: Option<&ObjectMeta>) -> Action {
    let Some(live) = live else { return Action::Create };
    let label = |key| live.labels.as_ref()?.get(key).map(String::as_str);
    let ObjectId { kind, name, .. } = object;
    match label(label::APP) {
        _ if kind == "Namespace" => Action::Keep,
        None => Action::Refuse(format!("{kind} {name:?} exists and belongs to no Application; delete it, or rename it in the chart")),
        Some(owner) if Some(owner) != target.application_name() => {
            Action::Refuse(format!("{kind} {name:?} belongs to the Application {owner:?}; rename it in the chart"))
        }
        Some(_) if target.spec.can_override && label(label::OWNED_BY) != Some(target.name()) => Action::Replace,
        Some(_) => Action::Keep,
    }
}

/// Shipper made a target (0.9) or an anchor ConfigMap (0.10) the owner of what it installed. With
/// such a reference left on it, an object would be collected along with that owner.
pub fn is_legacy_owner(owner: &OwnerReference) -> bool {
    owner.kind == "InstallationTarget" || (owner.kind == "ConfigMap" && owner.name.ends_with(ANCHOR_SUFFIX))
}

pub const ANCHOR_SUFFIX: &str = "-anchor";

/// A late `uninstall` from an older plan must find nothing running to remove.
pub fn may_uninstall(release: &str, snapshot: &Snapshot) -> Result<(), String> {
    let is_asked_for = snapshot.capacity_targets.iter().any(|target| target.name() == release && target.spec.percent > 0);
    let is_scaled_up = snapshot.deployments.iter().any(|deployment| deployment.release == release && deployment.replicas > 0);
    let has_pods = snapshot.pods.iter().any(|pod| pod.release() == Some(release) && pod.stage != PodStage::Gone);
    if is_asked_for || is_scaled_up || has_pods { Err("waiting for its pods to be drained and removed".into()) } else { Ok(()) }
}

/// What goes with a Release: its objects, last installed first, except those that another still needs.
/// Claims hold data and namespaces hold other people's objects, so neither ever goes.
pub fn removable<'a>(own: &'a [ObjectId], needed: &[ObjectId]) -> Vec<&'a ObjectId> {
    let is_kept = |object: &ObjectId| object.group.is_empty() && ["PersistentVolumeClaim", "Namespace"].contains(&object.kind.as_str());
    own.iter().rev().filter(|object| !is_kept(object) && !needed.contains(object)).collect()
}

/// How the agent's work on one InstallationTarget ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Installed,
    Uninstalled,
    /// The janitor has to wait.
    Waiting(String),
    /// The chart cannot be fetched or rendered, or breaks a rule.
    BadChart(String),
    /// The chart is sound, and one of its objects cannot be had here.
    Refused(String),
    /// A call to the API server failed.
    Failed(String),
}

pub fn status(target: &Arc<InstallationTarget>, outcome: &Outcome, now: Timestamp) -> Option<Write<InstallationTarget>> {
    let mut operational = Condition::new(kind::OPERATIONAL, true);
    let unready = |reason, message: &str| Condition::new(kind::READY, false).because(reason, message);
    let ready = match outcome {
        Outcome::Installed => Condition::new(kind::READY, true),
        Outcome::Uninstalled => unready(reason::UNINSTALLED, "what this Release installed has been removed"),
        Outcome::Waiting(message) => unready(reason::IN_PROGRESS, message),
        Outcome::Refused(message) => unready(reason::CHART_ERROR, message),
        Outcome::Failed(message) => unready(reason::INTERNAL_ERROR, message),
        Outcome::BadChart(message) => {
            operational = Condition::new(kind::OPERATIONAL, false).because(reason::CHART_ERROR, message);
            Condition::new(kind::READY, Truth::Unknown)
        }
    };
    let conditions = merge(target.conditions(), vec![operational, ready], now);
    Write::status(target, |target| {
        target.status = Some(InstallationTargetStatus { observed_generation: target.metadata.generation, conditions, clusters: None });
    })
}

#[cfg(test)]
mod tests;
