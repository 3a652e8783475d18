//! What a Release does by itself: it goes on when its timer and its checks allow, and fails when they do not.

use std::sync::Arc;

use slipway_api::condition::kind;
use slipway_api::{Check, CheckStatus, Condition, Conditions, Meta, OnFailure, Release, Step, Write};

use super::catching_up;
use super::checks::questions::Query;
use super::probes::Probes;
use super::skipping::due_skips;
use super::timers::{Alarm, span};
use crate::Timestamp;
use crate::common::time::{after, time};
use crate::management::gates::growth::has_grown;
use crate::management::gates::progress::{is_met_in, progress, unwitnessed_wave};
use crate::management::gates::waits::evidence_is_current;
use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::history::version::Version;
use crate::management::observe::known::Known;
use crate::management::observe::turns::{Stage, Turn};
use crate::management::permit::holds::Action;
use crate::management::permit::queueing::needs_turn;
use crate::management::permit::{approvals, soundness};
use crate::management::place::change::Edit;
use crate::management::state::clock::{CHECK_FAILED, Clock, Failure};

pub const STRAY_WAVE: &str = "WaveMatchesNoCluster";

#[derive(Default)]
pub struct Outcome {
    pub writes: Vec<Write<Release>>,
    pub queries: Vec<Query>,
    pub wake_at: Option<Timestamp>,
    /// For the lead's status, if they have changed.
    pub checks: Option<Vec<CheckStatus>>,
    /// True if it will leave its step with no command.
    pub advancing: Option<Condition>,
    /// Its timer or its checks keep it from completing.
    pub is_gated: bool,
}

pub fn plan(rollout: &Rollout, now: Timestamp) -> Outcome {
    let (mut outcome, mut alarm) = (Outcome::default(), Alarm { now, wake_at: None });
    due_skips(rollout).into_iter().for_each(|(_, due)| _ = alarm.has_come(due));
    let is_aborted = |it: &Version| it.withdrawn && it.rolled_back.is_none();
    for (version, release) in
        rollout.lineage.releases().filter(|(it, release)| is_aborted(it) && !release.is_terminating())
    {
        outcome.writes.extend(withdraw(Edit::of(rollout.snapshot, version, release)));
    }
    if let Some(lead) = rollout.lead_version().filter(|lead| !lead.complete)
        && let Some(release) = lead.release
        && let Some(step) = release.spec.environment.strategy.step(release.spec.target_step)
        && release.spec.environment.strategy.is_automatic()
    {
        let first = || Clock::default().next(release.spec.target_step, false, now);
        let clock = lead.state.clock.as_ref().map_or_else(first, |clock| clock.following(&release.spec, now));
        let mut stepper = Stepper { rollout, lead, release, step, clock, alarm, outcome };
        let write = stepper.advance();
        (outcome, alarm) = (stepper.outcome, stepper.alarm);
        outcome.writes.extend(write);
    }
    if outcome.writes.is_empty() {
        let catching_up::Outcome { write, queries, checks } = catching_up::plan(rollout, &mut alarm);
        outcome.writes.extend(write);
        outcome.queries.extend(queries);
        if let Some(release) = rollout.lead_release().filter(|_| !checks.is_empty()) {
            let all = outcome.checks.get_or_insert_with(|| release.checks().to_vec());
            all.retain(|it| !checks.iter().any(|own| own.cluster == it.cluster));
            all.extend(checks);
        }
    }
    Outcome { wake_at: alarm.wake_at, ..outcome }
}

/// Whoever clears `aborted` then finds the Release at step 0.
fn withdraw(mut edit: Edit) -> Option<Write<Release>> {
    if (edit.release.spec.aborted, edit.release.spec.target_step) != (true, 0) {
        let spec = &mut edit.release.edit().spec;
        (spec.aborted, spec.target_step) = (true, 0);
    }
    edit.state.clock.iter_mut().for_each(|clock| clock.aborted = true);
    edit.finish()
}

/// Why the lead's wave, which moves none of its clusters, is not passed.
pub fn stray_wave(rollout: &Rollout) -> Option<String> {
    let (lead, release) = (rollout.lead_version()?, rollout.lead_release()?);
    let (strategy, target) = (&release.spec.environment.strategy, release.spec.target_step);
    let step = strategy.step(target).filter(|_| lead.is_empty_wave(target) && !lead.complete)?;
    let wave = step.clusters.as_ref()?;
    soundness::stray_wave(strategy, target, &rollout.snapshot.clusters).or_else(|| {
        lead.placement().chosen().find_map(|name| match rollout.snapshot.cluster(name) {
            Known::Present(cluster) if wave.among.covers(cluster) => {
                Some(format!("{name} did not match the wave {:?} when it was chosen; `restart`", step.name))
            }
            Known::Unknown(cause) => Some(format!("{cause}; correct that Cluster")),
            Known::Present(_) | Known::Absent => None,
        })
    })
}

struct Stepper<'a> {
    rollout: &'a Rollout<'a>,
    lead: &'a Version<'a>,
    release: &'a Arc<Release>,
    step: &'a Step,
    clock: Clock,
    alarm: Alarm,
    outcome: Outcome,
}

impl Stepper<'_> {
    fn advance(&mut self) -> Option<Write<Release>> {
        let (rollout, release, now) = (self.rollout, self.release, self.alarm.now);
        let strategy = &release.spec.environment.strategy;
        self.clock.aborted = release.spec.aborted;
        self.clock.run_unless(!rollout.permits(Action::Step) || self.is_kept_waiting(), now);
        if self.clock.achieved.is_none() && self.is_met() {
            self.clock.achieved = Some(self.clock.stopped.unwrap_or(now.as_millisecond()));
        }
        let (lead, index) = (self.lead, self.clock.step);
        let wave =
            || lead.placement().chosen().filter(move |it| lead.covers(index, it) && lead.lag(it).is_none());
        let probes = Probes::of(lead, release, &self.step.checks, &self.clock, wave());
        let mut edit = Edit::of(rollout.snapshot, self.lead, release);
        if let Some(Failure { reason, message }) = self.new_failure(&probes) {
            self.clock.failure =
                Some(Failure { reason, message: format!("at the step {:?}, {message}", self.step.name) });
        }
        // The incumbent may turn up after the failure. For a rollback, it is what a person has just fled.
        let may_return = rollout.lead.and_then(|it| rollout.lineage.incumbent_of(it)).is_some()
            && !rollout.course().rolls_back;
        if self.clock.failure.is_some() && strategy.on_failure == Some(OnFailure::Abort) && may_return {
            edit.state.clock = Some(self.clock.clone());
            return withdraw(edit);
        }
        let has_failed_a_check = self.clock.has_failed_a_check();
        let checked = wave().filter(|it| self.is_checked_in(it));
        let due = Probes::of(lead, release, &self.step.checks, &self.clock, checked);
        if !due.all.is_empty() && !has_failed_a_check && !self.clock.aborted {
            let (checks, queries, next_query) = due.measure(rollout, now);
            (self.outcome.checks, self.outcome.queries) = (Some(checks), queries);
            next_query.into_iter().for_each(|due| _ = self.alarm.has_come(due));
        }
        let wait = self.wait(&probes);
        self.outcome.is_gated = wait.is_some() || has_failed_a_check;
        let is_last = rollout.course().at_last_step;
        let goes_on = self.step.advance_after.is_some() || (is_last && !probes.all.is_empty());
        let advancing =
            |holds, reason, message| Some(Condition::new(kind::ADVANCING, holds).because(reason, message));
        self.outcome.advancing = match wait {
            _ if !goes_on || self.clock.failure.is_some() || self.clock.aborted => None,
            _ if stray_wave(rollout).is_some() => advancing(
                false,
                STRAY_WAVE,
                "raise spec.targetStep to go past a wave that moves nothing".into(),
            ),
            _ if self.clock.held && !is_last => advancing(
                false,
                "Held",
                "it was stepped back or resumed, so raise spec.targetStep to go on".into(),
            ),
            Some((reason, message)) => advancing(true, reason, message),
            None if is_last => None,
            None if let Some(hold) =
                approvals::hold_before(rollout.snapshot, rollout.lineage, lead, index + 1) =>
            {
                let (reason, message) = hold.cause();
                advancing(false, reason, message)
            }
            None if rollout.permits(Action::Step) && self.is_met() => {
                edit.release.edit().spec.target_step += 1;
                self.clock = self.clock.next(edit.release.spec.target_step, false, now);
                None
            }
            None => {
                advancing(true, "Waiting", "it goes on once the step is met and nothing blocks it".into())
            }
        };
        edit.state.clock = Some(self.clock.clone());
        edit.finish()
    }

    fn is_checked_in(&self, cluster: &str) -> bool {
        let (rollout, lead, clock) = (self.rollout, self.lead, &self.clock);
        if clock.achieved.is_some() {
            return true;
        }
        // The next cluster waits for the checks of those that have met the step.
        let takes_turns = self.step.at_once().is_some();
        if takes_turns && needs_turn(rollout.snapshot, lead, cluster).is_some() {
            return lead.turns.stage(cluster, clock.step) == Some(Stage::Met);
        }
        let is_there = |it: &ClusterGoals| {
            let has_its_share = it.staying(rollout.lead).is_some_and(|lead| has_grown(rollout, it, lead));
            // A test runs once, and may need the hooks that follow the incumbent's end.
            let awaits_hooks = it.course.takes_over && self.step.checks.iter().any(Check::is_test);
            let serves = it.is_live() && it.keeps_up() && has_its_share && !it.is_partway && !awaits_hooks;
            rollout.pursues_its_step() && (serves || is_met_in(rollout, it))
        };
        // The step may be long in coming, and meanwhile only the checks can end a bad version here.
        ((takes_turns || clock.stopped.is_some()) && rollout.cluster(cluster).is_some_and(is_there))
            || self.release.checks().iter().any(|it| (it.visit, &*it.cluster) == (clock.visit, cluster))
    }

    /// Both now and in the status, so that those who watch see every step.
    fn is_met(&self) -> bool {
        let release = self.release;
        release
            .status
            .as_ref()
            .is_some_and(|status| status.observed_generation == release.metadata.generation)
            && release.conditions().holds(kind::READY)
            && release.achieved_step() == Some(release.spec.target_step)
            && self
                .rollout
                .lead
                .is_some_and(|lead| progress(self.rollout, lead).iter().all(|it| it.outcome.is_ok()))
            && evidence_is_current(self.rollout).is_ok()
    }

    /// By a cluster that is skipped or held, or about to be skipped, or by other Applications. That is not the Release's fault.
    fn is_kept_waiting(&self) -> bool {
        let (rollout, lead) = (self.rollout, self.lead);
        let is_in_line = |(name, turn): (&str, Turn)| turn.stage < Stage::Moving && lead.lag(name).is_none();
        let mut moving =
            rollout.clusters.iter().filter(|it| it.keeps_up() && it.staying(rollout.lead).is_some());
        let held = || rollout.clusters.iter().filter(|it| it.lag.is_none() && it.own_hold().is_some());
        let is_held_in_line = rollout.clusters.iter().any(|it| it.lag.is_none() && it.turn_hold.is_some());
        ((lead.turns.open().any(is_in_line) || is_held_in_line || held().next().is_some()) && moving.all(|it| is_met_in(rollout, it)))
            // No cluster can meet the step before this one has its pods.
            || held().any(ClusterGoals::keeps_up)
            || !due_skips(rollout).is_empty()
            || !unwitnessed_wave(rollout).is_empty()
    }

    fn new_failure(&mut self, probes: &Probes) -> Option<Failure> {
        match &self.clock.failure {
            Some(known) => probes.failure().filter(|_| known.reason != CHECK_FAILED),
            None => probes.failure().or_else(|| self.missed_deadline(probes)),
        }
    }

    /// It starts again after a block, and after an outage of ours.
    fn missed_deadline(&mut self, probes: &Probes) -> Option<Failure> {
        let strategy = &self.release.spec.environment.strategy;
        let deadline = span(&strategy.progress_deadline).filter(|_| self.clock.stopped.is_none())?;
        let began = time(self.clock.began).max(self.rollout.snapshot.probing_since.unwrap_or(Timestamp::MIN));
        let unmet = self.release.conditions().find(kind::READY).filter(|it| !it.is_true());
        let (since, what) = match (self.clock.achieved, unmet) {
            (None, _) => {
                let unmet = unmet.map(|it| it.message.clone());
                let silent = probes.longest_without_data().map(|(_, what)| what);
                (began, Vec::from_iter(silent.into_iter().chain(unmet)).join("; "))
            }
            (Some(_), Some(unmet)) => (unmet.last_transition_time.as_ref()?.0, unmet.message.clone()),
            (Some(achieved), None) => {
                probes.longest_without_data().map(|(since, what)| (since.max(time(achieved)), what))?
            }
        };
        self.alarm
            .has_come(after(since.max(began), deadline))
            .then(|| Failure::past_deadline(strategy, &what))
    }

    /// What the step's timer and checks still wait for. A wave with no cluster has nothing to wait for.
    fn wait(&mut self, probes: &Probes) -> Option<(&'static str, String)> {
        let soak = span(&self.step.advance_after).filter(|_| !self.lead.is_empty_wave(self.clock.step));
        if soak.is_none() && probes.all.is_empty() {
            return None;
        }
        let Some(achieved) = self.clock.achieved else {
            return Some(("Waiting", "its timer and its checks start once the step is achieved".into()));
        };
        let end = after(time(achieved), soak.unwrap_or_default());
        if self.clock.stopped.is_some() {
            return Some(("Stopped", "its timer stands still while no step may move".into()));
        }
        if !self.alarm.has_come(end) {
            return Some(("Soaking", format!("it stays until {end:.0}")));
        }
        let probe = probes.unpassed(self.outcome.checks.as_deref().unwrap_or_default(), self.alarm.now)?;
        let detail = Some(&probe.status.message).filter(|it| !it.is_empty()).map(|it| format!(": {it}"));
        Some(("Checking", format!("{} has yet to pass{}", probe.title(), detail.unwrap_or_default())))
    }
}
