//! The limits on skipping, catching up, queues and the surge, judged by what `mgmt` had seen.

use slipway_api::{Meta, Record, Release, Step, Target, Write, annotation};
use slipway_plan::common::rollback::Rollback;
use slipway_plan::management::observe::turns::{Stage, Turns};
use slipway_plan::management::targets::write::TargetWrite;

use super::decisions::{Seen, level_change};
use super::{Judge, Verdict, broken};
use crate::call::Call;
use crate::event::{CLUSTERS, FAILOVER};
use crate::intent::is_in_wave;
use crate::records::Lag;
use crate::template::{fails_its_checks, rendering};

impl Seen<'_> {
    fn is_suspended(&self, index: usize) -> bool {
        self.snapshot.clusters.iter().any(|it| it.name() == CLUSTERS[index] && it.spec.suspended)
    }

    fn percent(&self, release: &str, index: usize) -> i32 {
        self.targets_in(index).find(|it| it.0 == release).map_or(0, |it| it.1.percent())
    }

    /// Whether no Release after it is known, so that it is the contender.
    pub(super) fn is_newest(&self, release: &Release) -> bool {
        !release.is_terminating()
            && !self.is_given_up(release.name())
            && self
                .snapshot
                .releases
                .iter()
                .all(|it| it.generation() < release.generation() || it.uid() == release.uid())
    }
}

impl Judge {
    pub(super) fn check_pace(&mut self, call: &Call, seen: &Seen) -> Verdict {
        match (call, seen.cluster) {
            (Call::Release(Write::Update { from, to }), _) => (0..3).try_for_each(|index| {
                check_skip(from, to, index, seen)?;
                check_turn(from, to, index, seen)?;
                self.check_own_step(from, to, index, seen)
            }),
            (Call::Target(_), Some(index)) => {
                let Some(contender) = seen.snapshot.releases.iter().find(|it| seen.is_newest(it)) else {
                    return Ok(());
                };
                check_standstill(call, contender, index, seen)?;
                match call {
                    Call::Target(TargetWrite::Capacity(Write::Update { from, to }))
                        if to.name() == contender.name() && to.spec.percent > from.spec.percent =>
                    {
                        check_growth(contender, to.spec.percent, index, seen)
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    /// It leaves a step of its own only after that step's time, and only if the checks pass there.
    fn check_own_step(&mut self, from: &Release, to: &Release, index: usize, seen: &Seen) -> Verdict {
        let [before, after] = [from, to].map(|it| seen.management.records.of(it));
        let (key, name, cluster) = ((to.uid().to_owned(), index), to.name(), CLUSTERS[index]);
        let (strategy, lags) = (&to.spec.environment.strategy, (before.lags[index], after.lags[index]));
        let end = (0..=to.spec.target_step).rev().find(|step| is_in_wave(to, *step, cluster));
        let is_filled = to.annotation_list(annotation::RELOCATIONS).iter().any(|it| it.starts_with(cluster));
        let is_plain =
            after.is_chosen[index] && !is_filled && Rollback::that_made(to).is_none() && seen.is_newest(to);
        let Some(end) = end.filter(|_| is_plain && lags.0 != lags.1) else { return Ok(()) };
        // The first step from there on that has pods of both sides.
        let canary_from = |first: i32| {
            let splits = |it: &Step| it.capacity.incumbent > 0 && it.capacity.contender > 0;
            let stays_within = |it: &Step| {
                strategy.step(end).is_some_and(|end| it.capacity.contender <= end.capacity.contender)
            };
            (first..end)
                .find(|it| strategy.step(*it).is_some_and(|it| splits(it) && stays_within(it)))
                .unwrap_or(end)
        };
        let next = match lags.1 {
            Some(Lag::CatchingUp(step)) => step,
            None => end + 1,
            Some(Lag::Skipped | Lag::WentBack) => return Ok(()),
        };
        let began =
            self.own_steps.get(&key).filter(|it| Some(Lag::CatchingUp(it.0)) == lags.0).map(|it| it.1);
        let flaw = match lags.0 {
            Some(Lag::CatchingUp(own)) if own < next && own == canary_from(own) => {
                let step = strategy.step(own);
                let soaks = own < end && step.is_some_and(|it| it.advance_after.is_some());
                let is_early = began.is_some_and(|it| seen.now.duration_since(it).unsigned_abs() < FAILOVER);
                match () {
                    () if own < end && next != canary_from(own + 1) => Some("leaves a step out"),
                    () if step.is_some_and(|it| !it.checks.is_empty()) && fails_its_checks(to, cluster) => {
                        Some("goes on though a check fails")
                    }
                    () => (soaks && is_early).then_some("goes on before its time"),
                }
            }
            Some(Lag::Skipped) => {
                let has_begun = seen.targets_in(index).any(|it| it.0 == name);
                let another_serves = seen.targets_in(index).any(|it| it.0 != name && it.1.weight() > 0);
                let is_overtaken = (0..3)
                    .flat_map(|it| seen.targets_in(it))
                    .flat_map(|it| seen.records_of(it.0))
                    .any(|it: Record| Some(it.generation.into()) > to.generation());
                (another_serves && !has_begun && !is_overtaken && next != canary_from(0))
                    .then_some("gets no canary")
            }
            _ => None,
        };
        if lags.0 == Some(Lag::Skipped) || self.own_steps.get(&key).is_none_or(|it| it.0 != next) {
            self.own_steps.insert(key, (next, seen.now));
        }
        flaw.map_or(Ok(()), |flaw| broken("Bounded", format!("catching up with {name}, {cluster} {flaw}")))
    }
}

/// Only a person, a record of an earlier skip, or an outage within `unreachable` takes a cluster out of a rollout.
fn check_skip(from: &Release, to: &Release, index: usize, seen: &Seen) -> Verdict {
    let ([before, after], cluster) =
        ([from, to].map(|it| seen.management.records.of(it).lags), CLUSTERS[index]);
    let is_asked_for = |index: usize| {
        seen.is_suspended(index) || from.annotation_list(annotation::SKIP).contains(CLUSTERS[index])
    };
    let is_recorded = || seen.records_of(to.name()).iter().any(|it| it.behind.contains(cluster));
    if before[index].is_some() || after[index].is_none() || is_asked_for(index) || is_recorded() {
        return Ok(());
    }
    let conditions =
        seen.snapshot.clusters.iter().filter(|it| it.name() == cluster).flat_map(|it| it.conditions());
    let failed =
        conditions.filter(|it| it.status == false.into()).filter_map(|it| it.last_transition_time.as_ref());
    let is_out = failed.into_iter().any(|since| seen.now.duration_since(since.0).unsigned_abs() >= FAILOVER);
    let counted = (0..3).filter(|it| {
        after[*it].is_some() && !seen.is_suspended(*it) && (before[*it].is_some() || !is_asked_for(*it))
    });
    match counted.count() {
        1 if is_out && !seen.is_live(index) && to.spec.environment.strategy.unreachable.is_some() => Ok(()),
        count => {
            broken("Truthful", format!("{} skips {cluster}, as one of {count}, with no right to", to.name()))
        }
    }
}

fn stage(release: &Release, index: usize) -> Option<Stage> {
    Turns::of(release).clusters.get(CLUSTERS[index]).map(|it| it.stage)
}

fn check_turn(from: &Release, to: &Release, index: usize, seen: &Seen) -> Verdict {
    let begins = stage(from, index) < Some(Stage::Moving) && stage(to, index) == Some(Stage::Moving);
    let is_readable = !seen.management.is_unreadable.get()[index];
    if begins && is_readable && seen.snapshot.queues.contains_key(CLUSTERS[index]) {
        return broken(
            "Bounded",
            format!("{} takes a place in {} that another has", to.name(), CLUSTERS[index]),
        );
    }
    Ok(())
}

/// What runs in a skipped cluster stays, unless an abort takes something back or the cluster has been replaced.
fn check_standstill(call: &Call, contender: &Release, index: usize, seen: &Seen) -> Verdict {
    let is_skipped = seen.management.records.of(contender).lags[index] == Some(Lag::Skipped);
    let is_replaced = |it: &Release| {
        it.annotation_list(annotation::RELOCATIONS).contains(&*format!("={}", CLUSTERS[index]))
    };
    let is_lost = |name: &String| {
        seen.release(name).is_none()
            && seen.records_of(name).iter().any(|it| Some(it.generation.into()) >= contender.generation())
    };
    if is_skipped
        && level_change(call).is_some()
        && !seen.snapshot.releases.iter().any(|it| is_replaced(it))
        && !seen.targets_in(index).any(|it| is_lost(it.0))
    {
        return broken("Harmless", format!("{} is skipped, and mgmt decided to {call}", CLUSTERS[index]));
    }
    Ok(())
}

/// The contender is to grow to `percent` in this cluster.
fn check_growth(contender: &Release, percent: i32, index: usize, seen: &Seen) -> Verdict {
    let (name, cluster, record) = (contender.name(), CLUSTERS[index], seen.management.records.of(contender));
    let (strategy, target) = (&contender.spec.environment.strategy, contender.spec.target_step);
    let step = match record.lags[index] {
        Some(Lag::CatchingUp(own)) => Some(own),
        Some(_) => None,
        None => (0..=target).rev().find(|step| is_in_wave(contender, *step, cluster)),
    };
    let is_filled = |index: usize| {
        contender.annotation_list(annotation::RELOCATIONS).iter().any(|it| it.starts_with(CLUSTERS[index]))
    };
    if is_filled(index) || Rollback::that_made(contender).is_some() {
        return Ok(());
    }
    let fail = |what: &str| broken("Bounded", format!("{name} grows to {percent}% in {cluster}, {what}"));
    let Some((number, step)) =
        step.and_then(|it| Some((it, strategy.step(it)?))).filter(|it| percent <= it.1.capacity.contender)
    else {
        return if record.lags[index].is_some() { fail("beyond its own step") } else { Ok(()) };
    };
    let stood_at = contender
        .achieved_step()
        .and_then(|met| (0..=met).rev().find(|it| is_in_wave(contender, *it, cluster)));
    let is_news = stood_at.and_then(|it| strategy.step(it)).is_none_or(|it| it.capacity.contender < percent);
    let goes_on = record.lags[index].is_some()
        || (is_news && !contender.is_complete() && contender.achieved_step() < Some(number));
    let is_limited =
        seen.snapshot.clusters.iter().any(|it| it.name() == cluster && it.spec.max_rollouts.is_some());
    let is_paced = step.at_once().is_some() && record.lags[index].is_none();
    if goes_on && (is_limited || is_paced) && stage(contender, index) < Some(Stage::Moving) {
        return fail("before its turn");
    }
    let is_unproven = |other: &usize| {
        let is_ready = seen
            .targets_in(*other)
            .any(|it| it.0 == name && it.1.capacity.as_ref().is_some_and(|it| it.is_ready()));
        let fails = !step.checks.is_empty() && fails_its_checks(contender, CLUSTERS[*other]);
        let has_turn = stage(contender, *other) >= Some(Stage::Moving);
        record.lags[*other].is_none()
            && has_turn
            && (fails || (stage(contender, *other) == Some(Stage::Moving) && !is_ready))
    };
    if goes_on
        && is_paced
        && stage(contender, index) == Some(Stage::Moving)
        && (0..3).filter(|it| *it != index).any(|it| is_unproven(&it))
    {
        return fail("beside another cluster that has yet to pass");
    }
    let pods = |release: &Release, percent: i32| {
        (rendering(release.spec.environment.values.as_ref()).0 * percent + 99) / 100
    };
    let mut others =
        seen.snapshot.releases.iter().filter(|it| it.name() != name && seen.percent(it.name(), index) > 0);
    let is_incumbent = |it: &Release| {
        let record = seen.management.records.of(it);
        it.is_complete()
            && !it.is_terminating()
            && !seen.is_given_up(it.name())
            && record.is_chosen[index]
            && record.lags[index].is_none()
    };
    let newest_complete = seen
        .snapshot
        .releases
        .iter()
        .filter(|it| it.name() != name && it.is_complete())
        .max_by_key(|it| it.generation());
    if let (Some(old), None) = (others.next(), others.next())
        && strategy.max_surge.is_some()
        && goes_on
        && is_incumbent(old)
        && newest_complete.is_some_and(|it| it.uid() == old.uid())
    {
        let most = (pods(contender, 100).max(pods(old, 100)) + 1)
            .max(pods(contender, step.capacity.contender) + pods(old, step.capacity.incumbent));
        let running = pods(old, seen.percent(old.name(), index));
        // A target that was lost is made again at zero, over the pods that run.
        let own = seen.targets_in(index).filter(|it| it.0 == name);
        let found = own.filter_map(|it| it.1.capacity.as_ref()?.status.as_ref()?.replicas).sum();
        let before = pods(contender, seen.percent(name, index)).max(found);
        if pods(contender, percent) + running > most && pods(contender, percent) > before {
            return fail("beyond its maxSurge");
        }
    }
    Ok(())
}
