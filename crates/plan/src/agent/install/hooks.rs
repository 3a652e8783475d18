//! Which of a chart's hooks run, in which order, and what to do about each.

use serde_json::Value;
use slipway_api::rendered::{Rendered, items};
use slipway_api::{annotation, label, role};

use super::health::explanation;

const WEIGHT: &str = "helm.sh/hook-weight";
const DELETE_POLICY: &str = "helm.sh/hook-delete-policy";

/// As Helm has it: by weight, by name, and then as their kinds are installed.
pub fn of<'a>(objects: &'a [Value], event: &str) -> Vec<&'a Value> {
    let is_due =
        |object: &&Value| object.role() == Some(role::HOOK) && object.lists(annotation::HELM_HOOK, event);
    let mut hooks: Vec<_> = objects.iter().filter(is_due).collect();
    hooks.sort_by_key(|hook| (weight(hook), hook.name().to_owned()));
    hooks
}

pub(super) fn weight(hook: &Value) -> i64 {
    hook.annotation(WEIGHT).and_then(|weight| weight.trim().parse().ok()).unwrap_or(0)
}

pub fn goes_on_success(hook: &Value) -> bool {
    hook.lists(DELETE_POLICY, "hook-succeeded")
        && !hook.is_definition()
        && !hook.is("", "PersistentVolumeClaim")
        && !hook.is("", "Namespace")
}

/// A copy of a ConfigMap or a Secret. It has to be there whenever a hook runs.
pub fn may_mount(object: &Value) -> bool {
    object.role() == Some(role::COPY) && object.group().is_empty()
}

/// One that only a rollback runs must not keep a Release from being installed.
pub fn is_needed_going_forward(hook: &Value) -> bool {
    let events = hook.annotation(annotation::HELM_HOOK).unwrap_or_default().split(',');
    events
        .map(|event| event.trim().to_lowercase())
        .any(|event| !event.ends_with("-rollback") && event != "test")
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Create,
    /// What an earlier run left has to go first.
    Delete,
    Update,
    Wait,
    Done,
    Failed(String),
    /// Holds whose it is.
    Foreign(String),
}

pub fn step(hook: &Value, event: &str, live: Option<&Value>) -> Step {
    let Some(live) = live else { return Step::Create };
    match live.label(label::APP) {
        owner if owner == hook.label(label::APP) => {}
        _ if hook.is("", "Namespace") => return Step::Done,
        Some(owner) => return Step::Foreign(format!("the Application {owner:?}")),
        // Helm does not say whose its hooks are.
        None if live.annotation(annotation::HELM_HOOK).is_some() => {}
        None => return Step::Foreign("no Application".into()),
    }
    let is_this_run = live.label(label::OWNED_BY) == hook.label(label::OWNED_BY)
        && live.annotation(annotation::HOOK_EVENT) == Some(event);
    let status = &live["status"];
    let holds =
        |kind| items(&status["conditions"]).iter().find(|it| it["type"] == kind && it["status"] == "True");
    match (is_this_run, hook.is_task()) {
        _ if live["metadata"]["deletionTimestamp"].is_string() => Step::Wait,
        (false, true) => Step::Delete,
        (false, false) => Step::Update,
        (true, false) => Step::Done,
        _ if live.annotation(annotation::HOOK_SKIP).is_some() => Step::Done,
        _ if holds("Complete").is_some() || status["phase"] == "Succeeded" => Step::Done,
        _ if status["phase"] == "Failed" => Step::Failed(explanation(status)),
        _ => holds("Failed").map_or(Step::Wait, |failure| Step::Failed(explanation(failure))),
    }
}
