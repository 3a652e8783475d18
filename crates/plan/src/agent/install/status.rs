//! The status of an InstallationTarget.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_api::condition::{self, kind, reason};
use slipway_api::{
    Condition, Conditions, InstallationTarget, InstallationTargetStatus, Inventory, OnceStatus, SetStatus,
    Target, TestResult, Truth, Values, Write,
};

use crate::Timestamp;
use crate::common::evidence::succeeded_runs;

/// How the agent's work on one InstallationTarget ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Installed,
    Uninstalled,
    /// For pods, a hook or a workload.
    Waiting(String),
    /// For a short while only.
    AwaitsRollbackHook(String),
    /// For `mgmt` to make the targets of what `helm install` made.
    AwaitsTakeover,
    /// The chart cannot be fetched or rendered, or breaks a rule.
    BadChart(String),
    /// The chart is sound, and one of its objects cannot be had here.
    Refused(String),
    /// A call to the API server failed.
    Failed(String),
}

/// What a status says besides the outcome.
#[derive(Default)]
pub struct Findings {
    pub inventory: Option<Inventory>,
    /// Which Secret has changed since the render.
    pub changed_inputs: Option<String>,
    /// What they wait for, if anything, and their counts.
    pub members: Option<(Option<String>, Vec<SetStatus>)>,
    /// What is wrong with a rollback hook that is no longer waited for.
    pub hook_trouble: Option<String>,
    pub warnings: Option<String>,
    pub rights_needed: Option<Values>,
    pub images: Vec<String>,
    pub outputs: BTreeMap<String, String>,
    pub once: Option<OnceStatus>,
    pub tests: Vec<TestResult>,
}

impl Findings {
    /// As last reported.
    pub fn of(target: &InstallationTarget) -> Self {
        let said = |kind| target.conditions().find(kind).map(|it| it.message.clone());
        let (changed_inputs, warnings) = (said(kind::INPUTS_CHANGED), said(kind::CHART_WARNINGS));
        let InstallationTargetStatus { inventory, images, outputs, once, tests, .. } =
            target.status.clone().unwrap_or_default();
        Self { inventory, changed_inputs, warnings, images, outputs, once, tests, ..Self::default() }
    }
}

impl Outcome {
    pub fn without(mut self, secrets: &[String]) -> Self {
        if let Self::Waiting(text)
        | Self::AwaitsRollbackHook(text)
        | Self::BadChart(text)
        | Self::Refused(text)
        | Self::Failed(text) = &mut self
        {
            *text = crate::common::redaction::redact(text, secrets);
        }
        self
    }
}

pub fn status(
    target: &Arc<InstallationTarget>,
    outcome: &Outcome,
    now: Timestamp,
) -> Option<Write<InstallationTarget>> {
    status_with(target, outcome, Findings::of(target), now)
}

pub fn status_with(
    target: &Arc<InstallationTarget>,
    outcome: &Outcome,
    Findings {
        inventory,
        changed_inputs,
        members,
        hook_trouble,
        warnings,
        rights_needed,
        images,
        outputs,
        mut once,
        tests,
    }: Findings,
    now: Timestamp,
) -> Option<Write<InstallationTarget>> {
    let mut operational = Condition::new(kind::OPERATIONAL, true);
    let unready = |reason, message: &str| Condition::new(kind::READY, false).because(reason, message);
    let ready = match outcome {
        Outcome::Installed => Condition::new(kind::READY, true),
        Outcome::Uninstalled => unready(reason::UNINSTALLED, "what this Release installed has been removed"),
        Outcome::Waiting(message) => unready(reason::IN_PROGRESS, message),
        Outcome::AwaitsRollbackHook(message) => unready(reason::ROLLBACK_HOOK_RUNNING, message),
        Outcome::AwaitsTakeover => unready(reason::IN_PROGRESS, "taking over what runs already"),
        Outcome::Refused(message) => unready(reason::CHART_ERROR, message),
        Outcome::Failed(message) => unready(reason::INTERNAL_ERROR, message),
        Outcome::BadChart(message) => {
            operational = Condition::new(kind::OPERATIONAL, false).because(reason::CHART_ERROR, message);
            Condition::new(kind::READY, Truth::Unknown)
        }
    };
    let changed = changed_inputs
        .map(|which| Condition::new(kind::INPUTS_CHANGED, true).because("SecretChanged", which));
    let (waits, members) = members.unzip();
    let moved = waits.map(|wait| match wait {
        Some(message) => Condition::new(kind::MEMBERS_MOVED, false).because(reason::IN_PROGRESS, message),
        None => Condition::new(kind::MEMBERS_MOVED, true),
    });
    let hooks =
        hook_trouble.map(|it| Condition::new(kind::ROLLBACK_HOOKS_DONE, false).because("NotWaitedFor", it));
    let warned = warnings.map(|it| Condition::new(kind::CHART_WARNINGS, true).because("Warned", it));
    let conditions =
        [Some(operational), Some(ready), changed, moved, hooks, warned].into_iter().flatten().collect();
    let conditions = condition::merge(target.conditions(), conditions, now);
    for run in succeeded_runs(target) {
        let done = &mut once.get_or_insert_default().done;
        done.push(run.clone());
        done.sort();
        done.dedup();
    }
    let status = InstallationTargetStatus {
        inventory,
        rights_needed,
        images,
        outputs,
        once,
        tests,
        members: members.unwrap_or_default(),
        awaits_takeover: *outcome == Outcome::AwaitsTakeover,
        observed_generation: target.metadata.generation,
        conditions,
        clusters: None,
    };
    if target.status.as_ref() == Some(&status) {
        return None;
    }
    Write::status(target, |target| target.status = Some(status))
}
