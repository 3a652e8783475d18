//! Gives clusters their turns, within the step's `atOnce` and each Cluster's `maxRollouts`.

use std::collections::BTreeMap;

use slipway_api::{Meta, OnFailure, Release, Step, Verdict, Write, annotation};

use crate::Timestamp;
use crate::management::gates::progress::is_met_in;
use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::history::version::Version;
use crate::management::observe::turns::{Place, Stage, Turn, Turns};
use crate::management::permit::holds::Action;
use crate::management::permit::queueing::needs_turn;
use crate::management::place::change::Edit;

pub fn plan(rollout: &Rollout, now: Timestamp) -> Option<Write<Release>> {
    let (lead, snapshot) = (rollout.lead_version()?, rollout.snapshot);
    let release = lead.release?;
    let is_stopped = !rollout.permits(Action::Step) || lead.has_failed_a_check();
    let yields = would_be_aborted(lead, release);
    let (mut turns, mut arrivals) = (BTreeMap::new(), Vec::new());
    for cluster in rollout.clusters.iter().filter(|_| !lead.is_aborted()) {
        let Some(step) = needs_turn(snapshot, lead, cluster.name) else { continue };
        let stored = lead.turns.clusters.get(cluster.name).filter(|it| it.step == step);
        let is_awaited =
            || snapshot.rivals(cluster.name).any(|it| it.turn.stage == Stage::Waiting && !it.turn.yields);
        match stored.map(|it| Turn { yields, ..*it }) {
            Some(turn) if turn.stage >= Stage::Moving => {
                let stage = match turn.stage {
                    _ if is_met_in(rollout, cluster) => Stage::Met,
                    Stage::Moving if yields && is_awaited() => Stage::Waiting,
                    stage => stage,
                };
                turns.insert(cluster.name.to_owned(), Turn { stage, ..turn });
            }
            // It could not use a place, and would keep those behind it from theirs.
            _ if is_stopped || !cluster.is_live() || cluster.turn_hold.is_some() => {}
            Some(turn) => _ = turns.insert(cluster.name.to_owned(), turn),
            None => arrivals.push((cluster, step)),
        }
    }
    arrivals.sort_by_key(|(cluster, _)| order(lead, cluster));
    let mut free = free_places(rollout, lead, release, &turns);
    for (cluster, step) in arrivals {
        let is_paced = cluster.lag.is_none() && step == release.spec.target_step;
        if !is_paced || free > 0 {
            free -= usize::from(is_paced);
            turns.insert(
                cluster.name.into(),
                Turn { step, stage: Stage::Waiting, since: now.as_millisecond(), yields },
            );
        }
    }
    let (mut edit, own) = (Edit::of(snapshot, lead, release), rollout.lineage.application.qualified_name());
    // Each cluster gets the whole deadline, and so do the checks that the next one waits for.
    let step = release.spec.environment.strategy.step(release.spec.target_step);
    let is_checked = step.is_some_and(|it| it.at_once().is_some() && !it.checks.is_empty());
    for (name, turn) in &mut turns {
        let has_just_met_it =
            turn.stage == Stage::Met && lead.turns.stage(name, turn.step) != Some(Stage::Met);
        let mut begins = is_checked && has_just_met_it;
        if turn.stage < Stage::Moving {
            let place = Place { application: own.clone(), turn: *turn };
            turn.stage = snapshot
                .max_rollouts(name)
                .map_or(Stage::Moving, |most| next_stage(&place, snapshot.rivals(name), most));
            begins = turn.stage == Stage::Moving;
            turn.since = if begins { now.as_millisecond() } else { turn.since };
        }
        if let Some(clock) = edit.state.clock.as_mut().filter(|_| begins && lead.lag(name).is_none()) {
            clock.began = now.as_millisecond();
        }
    }
    if turns.is_empty() {
        edit.release.remove_annotation(annotation::TURNS);
    } else {
        edit.release.annotate(annotation::TURNS, Turns::encode(turns));
    }
    edit.finish()
}

/// With no incumbent it goes on instead, and must not keep the others waiting.
fn would_be_aborted(lead: &Version, release: &Release) -> bool {
    let aborts = release.spec.environment.strategy.on_failure == Some(OnFailure::Abort);
    aborts && !lead.complete && lead.has_failed()
}

/// The waves' order. One that has begun, before its turn was lost with a management cluster, goes first.
fn order(lead: &Version, cluster: &ClusterGoals) -> (i32, i32) {
    let first_wave =
        lead.placement().clusters.get(cluster.name).and_then(|it| it.waves.as_ref()?.first().copied());
    (-lead.targets.get(cluster.name).map_or(0, |it| it.percent()), first_wave.unwrap_or(i32::MAX))
}

/// How many more clusters `atOnce` lets begin. One counts until it has met the step and passed its checks.
fn free_places(
    rollout: &Rollout,
    lead: &Version,
    release: &Release,
    turns: &BTreeMap<String, Turn>,
) -> usize {
    let target = release.spec.target_step;
    let step = release.spec.environment.strategy.step(target);
    let Some((step, at_once)) = step.zip(step.and_then(Step::at_once)) else { return usize::MAX };
    let visit = lead.state.clock.as_ref().filter(|it| it.step == target).map(|it| it.visit);
    let has_passed = |cluster: &str| {
        let passes = release
            .checks()
            .iter()
            .filter(|it| it.cluster == cluster && Some(it.visit) == visit && it.result == Verdict::Pass);
        passes.count() >= step.checks.len()
    };
    let own = turns
        .iter()
        .filter(|(name, it)| it.step == target && rollout.cluster(name).is_some_and(|it| it.lag.is_none()));
    let under_way = own.filter(|(name, it)| it.stage < Stage::Met || !has_passed(name)).count();
    let wave = lead.placement().chosen().filter(|it| lead.covers(target, it)).count();
    at_once.rounded_up(wave).max(1).saturating_sub(under_way)
}

/// Applications are planned side by side, on caches that lag. Of two that claim one place, the later write sees
/// the earlier when its own has come back, so no more than `most` ever move.
fn next_stage<'p>(own: &Place, rivals: impl Iterator<Item = &'p Place> + Clone, most: usize) -> Stage {
    let ahead = rivals.clone().filter(|it| it.turn.stage == Stage::Moving || it.rank() < own.rank()).count();
    let holders = rivals.filter(|it| it.turn.stage > Stage::Waiting).count();
    match own.turn.stage {
        _ if ahead >= most => Stage::Waiting,
        Stage::Claimed if holders < most => Stage::Moving,
        _ => Stage::Claimed,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays Applications that each decide on some state of the queue since their own last write.
    fn most_that_moved(seed: u64, most: usize) -> usize {
        let mut dice = seed;
        let mut below = |limit: usize| {
            dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            usize::try_from(dice >> 33).unwrap() % limit
        };
        let mut states: Vec<BTreeMap<usize, Place>> = vec![BTreeMap::new()];
        let (mut written, mut peak) = ([0; 6], 0);
        for _ in 0..5000 {
            let (own, mut next) = (below(written.len()), states[states.len() - 1].clone());
            let seen = &states[written[own] + below(states.len() - written[own])];
            let (since, yields) = (below(4).try_into().unwrap(), below(4) == 0);
            let arrival = Turn { step: 0, stage: Stage::Waiting, since, yields };
            let mut place =
                seen.get(&own).cloned().unwrap_or(Place { application: own.to_string(), turn: arrival });
            let rivals =
                seen.values().filter(|it| it.application != place.application && it.turn.stage < Stage::Met);
            place.turn.stage = match place.turn.stage {
                Stage::Moving if below(4) > 0 => continue,
                Stage::Moving | Stage::Met => Stage::Met,
                _ => next_stage(&place, rivals, most),
            };
            if next.insert(own, place.clone()) != Some(place) {
                peak = peak.max(next.values().filter(|it| it.turn.stage == Stage::Moving).count());
                written[own] = states.len();
                states.push(next);
            }
        }
        assert!(
            states[states.len() - 1].values().all(|it| it.turn.stage == Stage::Met),
            "seed {seed} is stuck"
        );
        peak
    }

    #[test]
    fn no_more_move_than_there_are_places_however_the_caches_lag_and_all_get_one() {
        for most in [1, 2] {
            assert_eq!((0..200).map(|seed| most_that_moved(seed, most)).max(), Some(most));
        }
    }
}
