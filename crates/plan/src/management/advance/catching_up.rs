//! Takes a cluster that was skipped through the steps that split capacity or traffic, and then to the fleet's.

use slipway_api::{CheckStatus, Meta, Release, Step, Target, Write};

use super::checks::questions::Query;
use super::probes::Probes;
use super::timers::{Alarm, span};
use crate::common::time::{after, time};
use crate::management::gates::progress::{is_met_in, progress_in};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::history::version::Version;
use crate::management::observe::targets::{Share, Targets};
use crate::management::permit::soundness;
use crate::management::place::change::Edit;
use crate::management::state::clock::{Clock, Failure};
use crate::management::state::lag::Lag;

/// The steps that the cluster walks. The last is where the fleet would have it now.
fn route<'a>(lead: &Version<'a>, cluster: &str) -> Vec<(i32, &'a Step)> {
    let Some(release) = lead.release.filter(|_| lead.is_chosen(cluster) && !lead.placement().fills(cluster))
    else {
        return Vec::new();
    };
    let strategy = &release.spec.environment.strategy;
    let end = lead.step_in(cluster, release.spec.target_step).and_then(|it| Some((it, strategy.step(it)?)));
    let Some((end, goal)) = end else { return Vec::new() };
    let is_canary = |(index, step): &(i32, &Step)| {
        (step.capacity.incumbent > 0 || step.traffic.incumbent > 0)
            && (1..=goal.capacity.contender).contains(&step.capacity.contender)
            && soundness::flaw(strategy, *index).is_none()
            && !lead.is_rollback()
    };
    (0..end).zip(&strategy.steps).filter(is_canary).chain([(end, goal)]).collect()
}

/// The first that asks for all that the lead has there already. `None` if it can simply move with the fleet.
pub(super) fn first_step(rollout: &Rollout, cluster: &ClusterGoals) -> Option<i32> {
    let lead = rollout.lead_version()?;
    let own = cluster.instances.iter().find(|it| it.version.name == lead.name);
    let held = own.map_or(Share::NOTHING, |it| it.targets.holding());
    let older = cluster.instances.iter().filter(|it| Some(it.index) < rollout.lead);
    // One that is still being installed there will take its share.
    let weight = |it: &Instance| i64::from(it.targets.holding().weight.max(it.targets.weight()));
    let others_weight: i64 = older.map(weight).sum();
    // Only the lead can take an aborted Release's place, and a step of its own could be held.
    let is_to_go = |it: &Instance| it.version.withdrawn && (weight(it) > 0 || it.targets.percent() > 0);
    if others_weight == 0 && cluster.instances.iter().any(is_to_go) {
        return None;
    }
    // With nobody else to take requests, a canary would only run too few pods.
    let is_ahead = |Step { capacity, traffic, .. }: &Step| {
        others_weight > 0
            && capacity.contender >= held.percent
            && i64::from(traffic.contender).saturating_mul(others_weight)
                >= i64::from(held.weight) * i64::from(traffic.incumbent)
    };
    let route = route(lead, cluster.name);
    let (index, step) = route.iter().find(|(_, step)| is_ahead(step)).or(route.last())?;
    // Its checks are then the fleet's, so that an outage turns no failure of the rollout into one of a cluster.
    let is_with_the_fleet = !lead.complete
        && lead.release?.spec.target_step == *index
        && own.is_some_and(|it| has_met(it.targets, step));
    (!is_with_the_fleet).then_some(*index)
}

fn has_met(Targets { capacity, traffic, .. }: &Targets, step: &Step) -> bool {
    capacity.as_ref().is_some_and(|it| it.spec.percent == step.capacity.contender && it.is_ready())
        && traffic.as_ref().is_some_and(|it| it.spec.weight == step.traffic.contender && it.is_ready())
}

#[derive(Default)]
pub(super) struct Outcome {
    pub write: Option<Write<Release>>,
    pub queries: Vec<Query>,
    /// Of the clusters that are being measured.
    pub checks: Vec<CheckStatus>,
}

pub(super) fn plan(rollout: &Rollout, alarm: &mut Alarm) -> Outcome {
    let mut outcome = Outcome::default();
    let lead = rollout.lead_version().filter(|it| it.unreadable().is_none() && !it.state.behind.is_empty());
    let Some((lead, release)) = lead.and_then(|it| Some((it, it.release.filter(|it| !it.is_terminating())?)))
    else {
        return outcome;
    };
    let mut edit = Edit::of(rollout.snapshot, lead, release);
    for cluster in &rollout.clusters {
        let Some(clock) = cluster.lag.and_then(Lag::own_clock) else { continue };
        let mut walk =
            Walk { rollout, lead, release, cluster, clock: clock.clone(), alarm, outcome: &mut outcome };
        match walk.advance() {
            Some(lag) => edit.state.behind.insert(cluster.name.into(), lag),
            None => edit.state.behind.remove(cluster.name),
        };
    }
    Outcome { write: edit.finish(), ..outcome }
}

struct Walk<'w, 'a> {
    rollout: &'w Rollout<'a>,
    lead: &'a Version<'a>,
    release: &'a Release,
    cluster: &'w ClusterGoals<'a>,
    clock: Clock,
    alarm: &'w mut Alarm,
    outcome: &'w mut Outcome,
}

impl Walk<'_, '_> {
    /// `None` once the cluster has caught up.
    fn advance(&mut self) -> Option<Lag> {
        let (route, now) = (route(self.lead, self.cluster.name), self.alarm.now);
        let Some(position) = route.iter().position(|(index, _)| *index == self.clock.step) else {
            // The fleet has moved, and that step is no longer on the way.
            let next = route.iter().find(|(index, _)| *index > self.clock.step).or(route.last())?;
            return Some(Lag::CatchingUp(self.clock.next(next.0, false, now)));
        };
        let (step, next) = (route[position].1, route.get(position + 1));
        let is_met = is_met_in(self.rollout, self.cluster);
        self.clock.run_unless(!self.cluster.may_move || self.cluster.own_hold().is_some(), now);
        if is_met && self.cluster.may_move {
            self.clock.achieved.get_or_insert(now.as_millisecond());
        }
        let checks = if self.lead.is_rollback() { &[][..] } else { &step.checks };
        let probes = Probes::of(self.lead, self.release, checks, &self.clock, [self.cluster.name]);
        if let Some(Failure { reason, message }) =
            probes.failure().or_else(|| self.missed_deadline(&probes, is_met))
        {
            return Some(Lag::WentBack(Failure {
                reason,
                message: format!("at the step {:?}, {message}", step.name),
            }));
        }
        let Some(achieved) = self.clock.achieved else { return Some(Lag::CatchingUp(self.clock.clone())) };
        let (checks, queries, next_query) = probes.measure(self.rollout, now);
        let has_passed = probes.unpassed(&checks, now).is_none();
        self.outcome.checks.extend(checks);
        self.outcome.queries.extend(queries);
        next_query.into_iter().for_each(|due| _ = self.alarm.has_come(due));
        // At the step where the fleet still is, it goes on under the fleet's timer and checks.
        let is_fleets = !self.lead.complete && self.clock.step == self.release.spec.target_step;
        let soak =
            span(&step.advance_after).filter(|_| !is_fleets && !self.lead.is_rollback()).unwrap_or_default();
        if self.cluster.may_move && self.alarm.has_come(after(time(achieved), soak)) && has_passed && is_met {
            self.clock = self.clock.next(next?.0, false, now);
        }
        Some(Lag::CatchingUp(self.clock.clone()))
    }

    /// A step that was met and is no longer gets its timer's time on top. Nothing goes back to what a rollback has fled.
    fn missed_deadline(&mut self, probes: &Probes, is_met: bool) -> Option<Failure> {
        let strategy = &self.release.spec.environment.strategy;
        let deadline = span(&strategy.progress_deadline)
            .filter(|_| self.clock.stopped.is_none() && !self.lead.is_rollback())?;
        let began = time(self.clock.began).max(self.rollout.snapshot.probing_since.unwrap_or(time(0)));
        let (since, what) = if is_met {
            probes.longest_without_data()?
        } else {
            let progress = progress_in(self.rollout, self.cluster, self.rollout.lead?);
            let wait = progress.into_iter().find_map(|it| it.outcome.err()).map(|it| it.message);
            let soak = span(&strategy.step(self.clock.step)?.advance_after).unwrap_or_default();
            (self.clock.achieved.map_or(began, |it| after(time(it), soak)), wait.unwrap_or_default())
        };
        self.alarm
            .has_come(after(since.max(began), deadline))
            .then(|| Failure::past_deadline(strategy, &what))
    }
}
