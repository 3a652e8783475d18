//! What people should know of a rollout, though it holds nothing up.

use serde::Serialize;
use slipway_api::condition::kind;
use slipway_api::{CheckStatus, Conditions, Meta, Verdict, annotation};

use super::causes::Cause;
use super::subject::Subject;
use crate::management::report::pace::CATCH_UP_FAILED;
use crate::present::ranges;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(transparent)]
pub struct Note {
    pub text: String,
    /// It is on a check that is among the causes already.
    #[serde(skip)]
    pub repeats_a_cause: bool,
}

pub(super) fn of(subject: &Subject, causes: &[Cause]) -> Vec<Note> {
    let Some(newest) = subject.newest() else { return Vec::new() };
    let (range, chosen) = (
        subject.application.annotation(annotation::CHART_VERSION_RAW),
        &newest.spec.environment.chart.version,
    );
    let mut notes = Vec::from_iter(range.and_then(|range| ranges::warning(range, chosen)));
    let passed_waves = newest.conditions().find(kind::WAVES_MATCH).filter(|it| !it.is_true());
    notes.extend(passed_waves.map(|it| it.message.clone()));

    let lead = if newest.conditions().holds(kind::ABORTED) { subject.incumbent() } else { Some(newest) };
    let hooks = lead.and_then(|it| it.strategy_status()?.conditions.find(kind::CONTENDER_INSTALLATION));
    notes.extend(hooks.filter(|it| it.is_true() && !it.message.is_empty()).map(|it| it.message.clone()));

    // A failure is among the causes.
    let behind =
        lead.and_then(|it| it.conditions().find(kind::BEHIND)).filter(|it| it.reason != CATCH_UP_FAILED);
    notes.extend(behind.map(|it| it.message.clone()));

    let mut notes = Vec::from_iter(notes.into_iter().map(|text| Note { text, repeats_a_cause: false }));
    let is_outdated = |it: &CheckStatus| it.latest_word(newest.checks()).cluster != it.cluster;
    for check in newest.checks().iter().filter(|it| !it.message.is_empty() && !is_outdated(it)) {
        let state = match check.result {
            Verdict::Pass if check.speaks_for_all() => "passes:",
            Verdict::Pass => "passes, but",
            // Until its step's time is over, nothing else would tell why.
            Verdict::Wait => "waits:",
            Verdict::Fail => continue,
        };
        let repeats_a_cause =
            check.result == Verdict::Wait && causes.iter().any(|it| it.cause.ends_with(&check.message));
        notes.push(Note { text: format!("{} {state} {}", check.title(), check.message), repeats_a_cause });
    }
    notes
}
