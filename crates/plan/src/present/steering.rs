//! What a person's command writes. An error says why it cannot be obeyed.

use std::collections::BTreeSet;
use std::sync::Arc;

use kube::Resource;
use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{
    Application, Conditions, Environment, GLOBAL_BLOCKS_NAMESPACE, Meta, MetaMut, Release, Write, annotation,
};

use crate::Timestamp;
use crate::common::draft::Draft;
use crate::common::rollback::Rollback;
use crate::management::permit::blocks::Cover;
use crate::management::state::lag::Lag;
use crate::management::state::stored;
use crate::present::summary::{State, Subject};

fn current(subject: &Subject) -> Result<&Arc<Release>, String> {
    subject.current().ok_or_else(|| "the template has no Release yet; `status` says why".into())
}

/// Refuses unless the template's Release has this name, and comes from this file's template.
pub fn as_expected<'a>(
    subject: &'a Subject,
    name: Option<&str>,
    template: Option<&Environment>,
) -> Result<&'a Subject, String> {
    let release = current(subject)?.name();
    if let Some(name) = name.filter(|name| *name != release) {
        return Err(format!("the template's Release is {release}, and not {name}, so nothing was changed"));
    }
    match template.is_none_or(|it| subject.has_template(it)) {
        true => Ok(subject),
        false => {
            Err(format!("Release {release} is of another template than the file's, so nothing was changed"))
        }
    }
}

#[derive(Clone, Copy)]
pub enum To<'a> {
    Next,
    Last,
    /// A step's name, or else its number.
    Step(&'a str),
    Number(i32),
}

pub fn promote(subject: &Subject, to: To) -> Result<Write<Release>, String> {
    let release = current(subject)?;
    let (name, strategy, target) =
        (release.name(), &release.spec.environment.strategy, release.spec.target_step);
    let steps = || (0..).zip(&strategy.steps);
    let step = match to {
        _ if release.spec.aborted && !release.is_complete() => {
            return Err(format!("Release {name} is aborted; use `retry`"));
        }
        _ if Rollback::holding(release).is_some() => {
            return Err(format!("Release {name} is rolled back and held; use `retry`"));
        }
        To::Last => strategy.last_index(),
        To::Next if target >= strategy.last_index() => {
            return Err(format!("Release {name} is at its last step"));
        }
        To::Next if release.achieved_step() != Some(target) => {
            return Err(format!(
                "Release {name} has yet to achieve the step {:?}; `status` says why, and `promote --to` goes on all the same",
                strategy.step(target).map_or("", |it| &it.name)
            ));
        }
        To::Next => target + 1,
        To::Number(index) => {
            strategy.step(index).map(|_| index).ok_or(format!("Release {name} has no step {index}"))?
        }
        To::Step(to) => {
            let named = steps().find(|(_, step)| step.name == to).map(|(index, _)| index);
            let all =
                || Vec::from_iter(steps().map(|(index, step)| format!("{index} {:?}", step.name))).join(", ");
            let numbered = to.parse().ok().filter(|index| strategy.step(*index).is_some());
            named
                .or(numbered)
                .ok_or_else(|| format!("Release {name} has no step {to:?}; its steps are {}", all()))?
        }
    };
    Ok(edit(release, |release| release.spec.target_step = step))
}

pub fn abort(subject: &Subject) -> Result<Write<Release>, String> {
    let release = subject.newest().ok_or("there is no Release")?;
    if Rollback::holding(release).is_some() {
        return Err(format!("Release {} is rolled back already", release.name()));
    }
    if release.is_complete() {
        return Err(format!("Release {} is complete; use `rollback`", release.name()));
    }
    Ok(edit(release, |release| release.spec.aborted = true))
}

/// From step 0 after an abort, and else at the step that failed and in the clusters that could not catch up. After a hold it takes a new Release, since a
/// complete one has no timers or checks left to pass.
pub fn retry(subject: &Subject, now: Timestamp) -> Result<Write<Release>, String> {
    let release = current(subject)?;
    if let Some(hold) = Rollback::holding(release) {
        let retried = Rollback { retried: true, ..hold }.encode();
        return Ok(edit(release, |release| release.annotate(annotation::HOLD, retried)));
    }
    let (mut state, source) = stored::read(release);
    let went_back = state.behind.values_mut().filter(|it| matches!(it, Lag::WentBack(_)));
    let clusters = went_back.map(|lag| *lag = Lag::Skipped).count();
    match state.clock.as_ref().filter(|clock| clock.failure.is_some() && !release.is_complete()) {
        _ if release.spec.aborted => {
            let step = if subject.has_incumbent() { 0 } else { release.spec.target_step };
            Ok(edit(release, |release| (release.spec.aborted, release.spec.target_step) = (false, step)))
        }
        failed if failed.is_some() || clusters > 0 => {
            let mut next = Draft::of(release);
            state.clock =
                failed.map(|it| it.next(release.spec.target_step, false, now)).or(state.clock.clone());
            stored::write(&mut next, state, &source);
            Ok(edit(release, |release| release.clone_from(&next)))
        }
        _ if subject.state() == State::Stalled => Err(format!(
            "Release {} is stalled, and goes on by itself once the cause has gone; to run a failed hook again, use `restart`",
            release.name()
        )),
        _ => Err(format!(
            "Release {} is neither aborted nor failed; `status` says what it waits for",
            release.name()
        )),
    }
}

/// Lets the template's Release go on without a cluster, or with `undo` lets that catch up.
pub fn skip(subject: &Subject, cluster: &str, undo: bool) -> Result<Write<Release>, String> {
    let release = current(subject)?;
    let (name, mut skipped) = (release.name(), release.annotation_list(annotation::SKIP));
    let known = BTreeSet::from_iter(subject.releases.iter().flat_map(|it| it.placed_clusters()));
    if undo && !skipped.remove(cluster) {
        return Err(format!(
            "Release {name} does not skip {cluster:?} by hand; one that was out of service catches up by itself"
        ));
    }
    if !undo {
        let is_over = release.is_complete() && release.achieved_step() == Some(release.spec.target_step);
        if !known.contains(cluster) {
            return Err(format!(
                "{} is not in the cluster {cluster:?}; it is in {}",
                subject.application.name(),
                join(known)
            ));
        }
        if subject.state() == State::Aborted {
            return Err(format!(
                "Release {name} is aborted, and an abort waits for no cluster; to ship it, `retry` first"
            ));
        }
        if is_over && !release.placements().iter().any(|it| it.cluster == cluster && it.skipped) {
            return Err(format!(
                "Release {name} is complete; to keep later ones out, use `clusters suspend`"
            ));
        }
        skipped.insert(cluster);
    }
    Ok(edit(release, |release| release.annotate(annotation::SKIP, join(&skipped))))
}

fn destination<'a>(
    subject: &'a Subject,
    name: Option<&str>,
    default: Option<&'a Arc<Release>>,
) -> Result<&'a Arc<Release>, String> {
    let Some(name) = name else { return default.ok_or("there is no earlier complete Release".into()) };
    let named = subject.releases.iter().find(|it| it.name() == name);
    named.ok_or(format!("there is no Release {name:?}; `history` lists them"))
}

/// One write, so that it is done whole or not at all. `mgmt` makes the Release at its last step.
pub fn rollback(
    subject: &Subject,
    to: Option<&str>,
    stepwise: bool,
    now: Timestamp,
) -> Result<Write<Application>, String> {
    let release = destination(subject, to, subject.fallback())?;
    if release.spec.environment.same_as(&subject.application.spec.template) {
        return Err(format!("the template is already that of Release {}", release.name()));
    }
    let mut rollback = Rollback::new(release, now);
    rollback.stepwise = stepwise;
    Ok(edit(&subject.application, |application| {
        application.spec.template = release.spec.environment.as_template();
        application.annotate(annotation::ROLLBACK_REQUEST, rollback.encode());
    }))
}

/// Returns to an earlier Release, and leaves the Application as it is.
pub fn hold(subject: &Subject, to: Option<&str>, now: Timestamp) -> Result<Write<Release>, String> {
    let newest = subject.newest().ok_or("there is no Release")?;
    let default = subject.fallback().filter(|it| it.name() != newest.name()).or(subject.incumbent());
    let release = destination(subject, to, default)?;
    let name = release.name();
    if name == newest.name() {
        return Err(format!("Release {name} is the newest; name an earlier one, as `history` lists them"));
    }
    if !release.is_complete() || release.is_terminating() || Rollback::holding(release).is_some() {
        return Err(format!("Release {name} is not complete, or is being removed; roll back without --hold"));
    }
    if Rollback::holding(newest).is_some_and(|hold| hold.to == name && !hold.retried) {
        return Err(format!("it is held at Release {name} already; name an earlier one with --to"));
    }
    let has_data = |it: &&Arc<Release>| {
        let state = stored::read(it).0;
        it.generation() > release.generation()
            && state.complete
            && state.stateful
            && Rollback::holding(it).is_none()
    };
    let homes = subject.releases.iter().filter(has_data).flat_map(|it| it.chosen_clusters());
    let left = join(BTreeSet::from_iter(homes).difference(&release.chosen_clusters()).copied());
    if !left.is_empty() && !subject.application.may_leave_data() {
        return Err(format!(
            "that would leave its data behind in {left}, where Release {name} is not; roll back without --hold, or annotate the Application with {}=true",
            annotation::LEAVE_DATA
        ));
    }
    Ok(edit(newest, |newest| newest.annotate(annotation::HOLD, Rollback::new(release, now).encode())))
}

/// Lets the write of a [`rollback`] or a [`hold`] pass the blocks that are active, and nothing after it.
pub fn past_blocks<K: Resource>(subject: &Subject, mut write: Write<K>) -> Write<K> {
    if let Write::Update { to, .. } = &mut write {
        let Cover { mut holding, partial, .. } = Cover::of(to, &subject.blocks);
        // A person may have no right to list the global ones.
        let blocked = subject.application.conditions().find(kind::BLOCKED).filter(|it| it.is_true());
        let is_global = |name: &&str| name.split('/').next() == Some(GLOBAL_BLOCKS_NAMESPACE);
        holding.extend(
            blocked.into_iter().flat_map(|it| it.message.split(',')).filter(is_global).map(String::from),
        );
        let overrides = Vec::from_iter(holding.into_iter().chain(partial));
        let all = join(
            to.annotation_list(annotation::BLOCK_OVERRIDE)
                .into_iter()
                .chain(overrides.iter().map(String::as_str)),
        );
        if !overrides.is_empty() {
            to.annotate(annotation::BLOCK_OVERRIDE, all);
        }
        if let Some(request) = Rollback::requested_on(to) {
            to.annotate(annotation::ROLLBACK_REQUEST, Rollback { overrides, ..request }.encode());
        }
    }
    write
}

/// Gives the journal a person's reason for the write.
pub fn because<K: Resource>(reason: Option<&str>, mut write: Write<K>) -> Write<K> {
    if let (Some(reason), Write::Update { to, .. }) = (reason, &mut write) {
        to.annotate(annotation::REASON, reason);
    }
    write
}

/// The first gate that is shut: of the named Release, or else of the template's.
pub fn next_gate<'a>(subject: &'a Subject, name: Option<&str>) -> Result<(&'a Arc<Release>, i32), String> {
    let release = if name.is_some() { destination(subject, name, None)? } else { current(subject)? };
    let gate = release.gates().iter().find(|it| it.missing > 0);
    let gate = gate.ok_or_else(|| {
        format!("Release {} waits for no approval; `status` says what it does", release.name())
    })?;
    Ok((release, gate.step))
}

/// Asks the webhook, which knows who is asking. The time tells the request from one that was never answered.
pub fn approve(subject: &Subject, name: &str, step: i32, now: Timestamp) -> Result<Write<Release>, String> {
    let request = format!("{step}@{}", now.as_millisecond());
    Ok(edit(destination(subject, Some(name), None)?, |release| {
        release.annotate(annotation::APPROVE, request)
    }))
}

pub fn restart(subject: &Subject, now: Timestamp) -> Write<Application> {
    edit(&subject.application, |application| {
        application.spec.template.restarted_at = Some(format!("{now:.3}"))
    })
}

fn edit<K: Clone>(from: &Arc<K>, change: impl FnOnce(&mut K)) -> Write<K> {
    let mut to = K::clone(from);
    change(&mut to);
    Write::Update { from: from.clone(), to }
}
