//! Why a rollout is not complete: where, what, and the next thing to do.

use serde::Serialize;
use slipway_api::condition::kind;
use slipway_api::{Condition, Conditions, Meta, Release};

use super::subject::{State, Subject};
use crate::management::gates::waits::NO_ROOM;
use crate::management::permit::blocks::Cover;
use crate::management::report::pace::CATCH_UP_FAILED;
use crate::management::state::sealed;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cause {
    /// Clusters, a block, or nothing.
    pub place: String,
    pub cause: String,
    /// Empty if time alone is needed. A command stands in backticks, without the program's name.
    pub next: String,
}

/// The first whose sign a message holds.
const REMEDIES: [(&str, &str); 15] = [
    ("rollouts are blocked", "wait, or `unblock` it"),
    ("the agent is not running", "start slipway-app in that cluster, or `skip` it"),
    ("the cluster is unreachable", "bring the cluster back, `skip` it, or give it up with `clusters leave`"),
    ("cluster of this step is skipped", "bring one back, or `promote` past the step"),
    ("it is queued", ""),
    (
        NO_ROOM,
        "raise the namespace's ResourceQuota or add nodes there, or replace a few pods at a time with strategy.maxSurge",
    ),
    ("has failed in its Job", "read that Job's log, and mend the template or `abort`"),
    ("exceeded quota", "raise the namespace's ResourceQuota there, or ask for less"),
    ("nodes are available", "add a node that fits, or change where the pods may run"),
    ("ImagePull", "correct the image in the template, or `abort`"),
    ("InvalidImageName", "correct the image in the template, or `abort`"),
    ("CrashLoopBackOff", "read that pod's log, and mend the template or `abort`"),
    ("CreateContainerConfigError", "make the ConfigMap or Secret that the pod needs there"),
    ("the HTTPRoute", "if this lasts, look at the route and its Gateway there"),
    ("pods are not ready", "if this lasts, describe that pod there"),
];

impl Cause {
    /// Pods that are starting are not ready either, and need only time.
    pub fn needs_a_person(&self) -> bool {
        !self.next.is_empty() && !self.next.starts_with("if this lasts")
    }
}

/// With who did it, when and why, if that was a person.
pub(super) fn of_abort(release: &Release) -> Option<String> {
    let aborted = release.conditions().find(kind::ABORTED)?;
    let why = aborted.message.rsplit_once("; ").map_or(&*aborted.message, |(why, _)| why);
    let acts = sealed::acts(release).claimed().unwrap_or_default();
    let act = acts.iter().rfind(|it| ["abort", "retry"].contains(&it.event.as_str()));
    let Some(act) = act.filter(|it| it.event == "abort" && aborted.reason == "Requested") else {
        return Some(why.into());
    };
    let when =
        act.time.as_ref().map(|it| it.0.strftime(" on %-d %b at %H:%M UTC").to_string()).unwrap_or_default();
    let reason = if act.reason.is_empty() { String::new() } else { format!(", saying {:?}", act.reason) };
    let effect = why.split_once("; ").map(|(_, effect)| format!("; {effect}")).unwrap_or_default();
    Some(format!("{} has aborted it at the step {:?}{when}{reason}{effect}", act.user, act.step))
}

/// The step that an abort has ended. That sets `targetStep` back to 0, so only its cause names it.
pub(crate) fn step_of_abort(release: &Release) -> Option<i32> {
    let (cause, steps) = (of_abort(release)?, &release.spec.environment.strategy.steps);
    (0..)
        .zip(steps)
        .find(|(_, it)| cause.contains(&format!("at the step {:?}", it.name)))
        .map(|(index, _)| index)
}

fn cause(place: &str, cause: &str, next: &str) -> Cause {
    Cause { place: place.into(), cause: cause.into(), next: next.into() }
}

pub(super) fn of(subject: &Subject, state: State) -> Vec<Cause> {
    let mut causes = Vec::new();
    if state == State::Complete {
        // Someone may be about to switch off a cluster that still serves.
        let stuck = subject
            .newest()
            .and_then(|it| it.conditions().find(kind::RELOCATING))
            .filter(|it| it.reason == "NoReplacement");
        causes
            .extend(stuck.map(|it| cause("", &it.message, "join a cluster, or change clusterRequirements")));
        return causes;
    }
    let in_general =
        if state == State::Stalled { "correct the template, or what the message names" } else { "" };
    let holding = Cover::of(&*subject.application, &subject.blocks).holding;
    for block in subject.blocks.iter().filter(|block| holding.contains(&block.qualified_name())) {
        let said = format!("rollouts are blocked by {}: {}", block.spec.author.name, block.spec.message);
        causes.push(cause(
            &block.qualified_name(),
            &said,
            &format!("wait, or `unblock {} -n {}`", block.name(), block.ns()),
        ));
    }
    if state == State::Aborted && subject.current().is_some_and(|it| of_abort(it).is_none()) {
        return vec![cause("", "it is to go back, and mgmt has yet to begin with that", "")];
    }
    let Some(release) = subject.current() else {
        let application = &subject.application;
        let is_observed = application
            .status
            .as_ref()
            .is_some_and(|it| it.observed_generation == application.metadata.generation);
        let ready = application.conditions().find(kind::READY).filter(|it| is_observed && !it.is_true());
        causes.push(cause("", ready.map_or("the template has no Release yet", |it| &it.message), in_general));
        return causes;
    };
    let said = |kind| release.conditions().find(kind);
    let is_failure = |it: &&Condition| {
        it.is_true() && ["CheckFailed", "ProgressDeadlineExceeded"].contains(&it.reason.as_str())
    };
    let failed = release.checks().iter().filter(|check| check.failures > 0).map(|check| &check.cluster);
    let failed = slipway_api::meta::join(failed);
    if let Some(why) = of_abort(release) {
        causes.push(cause(&failed, &why, "mend the template, or `retry`"));
        subject.incumbent().into_iter().for_each(|it| in_clusters(it, &mut causes));
        // An aborted Release cannot skip.
        causes.iter_mut().for_each(|it| it.next = it.next.replace("`skip` it", "`retry` and then `skip` it"));
        return causes;
    }
    if let Some(stalled) = said(kind::STALLED).filter(|it| it.is_true()) {
        match stalled.reason.as_str() {
            "UnsoundStrategy" => {
                return [causes, vec![cause("", &stalled.message, "correct the template")]].concat();
            }
            "WaveMatchesNoCluster" => {
                causes.push(cause("", &stalled.message, "correct the template, or `promote`"))
            }
            CATCH_UP_FAILED => causes.push(cause(
                "",
                &stalled.message,
                "mend that cluster and `retry`, or mend the template",
            )),
            _ => {}
        }
    }
    causes.extend(
        said(kind::STALLED)
            .filter(is_failure)
            .map(|it| cause(&failed, &it.message, "`abort`, `retry`, or `promote` past it")),
    );
    let known = causes.len();
    let gate = said(kind::AWAITING_APPROVAL).map(|it| &it.message);
    causes.extend(gate.map(|it| cause("", it, "`approve`, by someone who has not changed the template")));
    if said(kind::READY).is_none_or(|it| Some(&it.message) != gate) {
        in_clusters(release, &mut causes);
    }
    let unmet = |kind| said(kind).filter(|it| !it.is_true());
    match (unmet(kind::READY), said(kind::ADVANCING)) {
        (Some(ready), _) if causes.is_empty() => causes.push(cause("", &ready.message, in_general)),
        (None, Some(advancing)) if advancing.is_true() => causes.push(cause("", &advancing.message, "")),
        (None, _) if state == State::Waiting && causes.len() == known => {
            causes.push(cause("", "the step is achieved", "`promote`"))
        }
        _ => {}
    }
    causes.extend(unmet(kind::RELOCATING).map(|it| cause("", &it.message, "")));
    causes
}

/// For each cluster the wait that has a remedy, or else the first. Those that say the same stand together.
fn in_clusters(release: &Release, causes: &mut Vec<Cause>) {
    let remedy =
        |it: &Condition| REMEDIES.iter().find(|(sign, _)| it.message.contains(sign)).map(|(_, next)| *next);
    let otherwise = if release.conditions().holds(kind::STALLED) { "mend that, or `abort`" } else { "" };
    for cluster in release.strategy_status().into_iter().flat_map(|strategy| &strategy.clusters) {
        let waits = cluster.conditions.iter().filter(|it| !it.is_true());
        let rank = |it: &&Condition| (it.kind != kind::CONTENDER_INSTALLATION, remedy(it).is_none());
        let Some(wait) = waits.min_by_key(rank) else { continue };
        match causes.iter_mut().find(|known| known.cause == wait.message) {
            Some(known) if known.place.is_empty() => {}
            Some(known) => known.place = format!("{},{}", known.place, cluster.name),
            None => {
                // A complete Release cannot be aborted.
                let way_back = if release.is_complete() { "`rollback`" } else { "`abort`" };
                let next = remedy(wait).unwrap_or(otherwise).replace("`abort`", way_back);
                causes.push(cause(&cluster.name, &wait.message, &next))
            }
        }
    }
    // Nothing shrinks until every cluster has grown, so a healthy one only waits for the one at fault.
    if causes.iter().any(|it| it.needs_a_person() && !it.place.is_empty()) {
        causes.retain(|it| !it.next.is_empty() || !it.cause.contains("has yet to move"));
    }
}
