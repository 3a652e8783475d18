//! Moves Releases off drained and failed clusters, and onto those that join.
//!
//! A replacement is added to the Release's list first. The old cluster leaves the list once the new one
//! is filled, or at once if it is dead, and is emptied only after both.

mod movers;

use slipway_api::condition::kind;
use slipway_api::{Cluster, Condition, Meta, Release, Write, duration};

use self::movers::{Mover, is_behind, is_in_service, replacement};
use super::gates::filling::{has_yet_to_serve, is_filled, shortfall};
use super::goals::roles::{Instance, Rollout};
use super::observe::health;
use super::observe::known::Known;
use super::observe::targets::Share;
use super::permit::data::Homes;
use super::permit::holds::Hold;
use super::place::change::Change;
use super::state::lag::Lag;
use super::state::placement::{Placement, Presence};
use crate::Timestamp;

#[derive(Default)]
pub struct Outcome {
    pub writes: Vec<Write<Release>>,
    /// When a failover falls due.
    pub wake_at: Option<Timestamp>,
    pub condition: Option<Condition>,
}

struct Planner<'a> {
    rollout: &'a Rollout<'a>,
    movers: Vec<Mover<'a>>,
    homes: Homes<'a>,
    now: Timestamp,
    outcome: Outcome,
}

/// A reason and a message.
type Obstacle = (&'static str, String);

pub fn plan<'a>(rollout: &'a Rollout<'a>, now: Timestamp) -> Outcome {
    if rollout.lead_release().is_none() || matches!(rollout.holds.first(), Some(Hold::RemnantAhead(_))) {
        return Outcome::default();
    }
    let homes = Homes::of(rollout.snapshot, rollout.lineage, usize::MAX);
    let mut planner =
        Planner { rollout, movers: Mover::all(rollout), homes, now, outcome: Outcome::default() };
    planner.finish_fills();
    for position in 0..planner.movers.len() {
        for name in planner.movers[position].edit.version.placement().chosen() {
            if let Known::Present(cluster) = rollout.snapshot.cluster(name)
                && planner.movers[position].edit.placement().is_chosen(name)
                && let Err((reason, message)) = planner.leave_if_due(position, cluster)
                && planner.movers[position].is_in_use
            {
                planner
                    .outcome
                    .condition
                    .get_or_insert(Condition::new(kind::RELOCATING, false).because(reason, message));
            }
        }
    }
    for position in 0..planner.movers.len() {
        for join in planner.movers[position].joins(rollout) {
            let _unless_held = planner.change(position, join);
        }
    }
    let Planner { movers, mut outcome, .. } = planner;
    outcome.condition = outcome.condition.or_else(|| progress(rollout, &movers));
    outcome.writes = movers.into_iter().filter_map(|mover| mover.edit.finish()).collect();
    outcome
}

impl<'a> Planner<'a> {
    fn change(&mut self, position: usize, change: Change) -> Result<(), Obstacle> {
        self.movers[position]
            .edit
            .change(change, &self.rollout.holds, &self.homes, self.now)
            .map_err(|hold| hold.cause())
    }

    fn finish_fills(&mut self) {
        let rollout = self.rollout;
        let in_use = Vec::from_iter(self.movers.iter().filter(|it| it.is_in_use).map(|it| it.index));
        let is_fit = |name: &str| matches!(rollout.snapshot.cluster(name), Known::Present(it) if is_in_service(it) && !it.is_drained());
        let mut obstacle =
            rollout.clusters.iter().find_map(|cluster| shortfall(cluster, &in_use)).map(|shortfall| {
                (
                    "ReplacementSmaller",
                    format!(
                        "{shortfall}, so nothing is emptied; roll out the values that it should have there"
                    ),
                )
            });
        for position in 0..self.movers.len() {
            let Mover { index, is_in_use, ref edit, .. } = self.movers[position];
            let placement = edit.version.placement();
            let has_a_goal = |old: &&str| {
                rollout
                    .cluster(old)
                    .and_then(|it| it.staying(Some(index)))
                    .is_some_and(|it| it.goal != Share::NOTHING)
            };
            let is_skipped = |old: &&&str| {
                // A catch-up that is to empty it there would wait for this in turn.
                let keeps_it = |lag: &Lag| lag.own_clock().is_none() || has_a_goal(old);
                placement.is_chosen(old)
                    && rollout.cluster(old).is_some_and(|it| it.is_live() && it.lag.is_some_and(keeps_it))
            };
            for new in rollout.clusters.iter().filter(|it| placement.fills(it.name)) {
                let is_needed = is_in_use && new.is_lead_or_incumbent(index);
                let change = match Vec::from_iter(placement.replaced_by(new.name))[..] {
                    [old] if placement.is_chosen(old) && is_fit(old) && is_in_use => {
                        if has_yet_to_serve(rollout, old, index)
                            && !has_yet_to_serve(rollout, new.name, index)
                        {
                            continue;
                        }
                        Change::CallOff(new.name)
                    }
                    // It has been skipped since the drain began, so what runs there is to stay.
                    ref replaced if is_in_use && let Some(old) = replaced.iter().find(is_skipped) => {
                        obstacle = obstacle.or(Some(awaits_catch_up(old)));
                        continue;
                    }
                    ref replaced
                        if is_needed && replaced.iter().any(|old| self.would_part(placement, old)) =>
                    {
                        // One that has left the list need not wait with them, and may hold up the lead's step.
                        match replaced.iter().find(|it| !placement.is_chosen(it)) {
                            Some(old) if is_filled(rollout, new, &in_use) => Change::LetGo(old),
                            _ => continue,
                        }
                    }
                    _ if is_needed && is_filled(rollout, new, &in_use) => Change::Filled(new.name),
                    ref replaced if !is_needed && !replaced.iter().any(has_a_goal) => {
                        Change::SkipFilling(new.name)
                    }
                    // Another of them may keep it for good, and the lead's step may need this one emptied.
                    ref replaced
                        if !is_needed
                            && let Some(old) =
                                replaced.iter().find(|it| !placement.is_chosen(it) && !has_a_goal(it)) =>
                    {
                        Change::LetGo(old)
                    }
                    _ => continue,
                };
                obstacle = obstacle.or(self.change(position, change).err().filter(|_| is_in_use));
            }
        }
        self.outcome.condition = obstacle
            .map(|(reason, message)| Condition::new(kind::RELOCATING, false).because(reason, message));
    }

    /// Both sides leave a drained cluster together. One that stayed would get all its traffic, whatever the step.
    fn would_part(&self, leaver: &Placement, old: &str) -> bool {
        let stays = |it: &Mover| {
            let placement = it.edit.version.placement();
            it.is_in_use
                && self.rollout.cluster(old).is_some_and(|old| old.is_lead_or_incumbent(it.index))
                && placement.is_chosen(old)
                && !placement.awaits_replacement(old)
        };
        leaver.is_chosen(old) && self.movers.iter().any(stays)
    }

    fn has_failed(&mut self, cluster: &Cluster) -> bool {
        let snapshot = self.rollout.snapshot;
        let due = || {
            let after =
                duration::parse(&self.rollout.lineage.application.spec.failover.as_ref()?.after).ok()?;
            let since = health::unreachable_since(cluster)?.max(health::trusted_since(&snapshot.clusters)?);
            since.max(snapshot.doubted_since(cluster.name())).checked_add(after).ok()
        };
        let Some(due) = due().filter(|_| snapshot.is_blind(cluster.name())) else { return false };
        self.outcome.wake_at = self.outcome.wake_at.into_iter().chain((due > self.now).then_some(due)).min();
        due <= self.now
    }

    fn leave_if_due(&mut self, position: usize, cluster: &'a Cluster) -> Result<(), Obstacle> {
        let (rollout, old) = (self.rollout, cluster.name());
        let may_fail = rollout.lineage.application.spec.failover.is_some()
            && health::unreachable_since(cluster).is_some();
        if (cluster.is_drained() || may_fail) && health::is_mostly_unreachable(&rollout.snapshot.clusters) {
            let message = format!(
                "most clusters look unreachable, so the fault may be mgmt's own, and {old} is not replaced"
            );
            return Err(("FleetUnreachable", message));
        }
        let has_failed = self.has_failed(cluster);
        if !has_failed && !cluster.is_drained() {
            return Ok(());
        }
        let (mover, in_use) = (&self.movers[position], || self.movers.iter().filter(|it| it.is_in_use));
        let new = replacement(rollout, &self.movers, mover, cluster, has_failed);
        if !mover.is_in_use {
            // History follows, so that a rollback finds it in the right place.
            let version = mover.edit.version;
            let is_left = !in_use().any(|it| it.edit.placement().is_chosen(old));
            let may_follow = version.complete
                && !version.holds_something()
                && !version.placement().awaits_replacement(old);
            let Some(new) = new.filter(|_| is_left && may_follow) else { return Ok(()) };
            self.change(position, Change::Replace { old, new })?;
            return self.change(position, Change::SkipFilling(new));
        }
        if !mover.edit.placement().awaits_replacement(old) {
            // Only its targets would say whether an unfinished Release stands in there.
            let may_stand_in = |it: &Instance| {
                !has_failed && rollout.snapshot.is_blind(old) && !it.version.complete && !it.leaving
            };
            let may_run =
                |it: &Instance| it.targets.hold_something() || it.goal != Share::NOTHING || may_stand_in(it);
            let moves = |it: &Instance| {
                rollout.cluster(old).is_some_and(|old| it.leaving || old.has_role(it))
                    && in_use().any(|mover| mover.index == it.index)
            };
            let mut instances = rollout.cluster(old).into_iter().flat_map(|it| &it.instances);
            if is_behind(rollout, old) && !has_failed {
                return Err(awaits_catch_up(old));
            }
            if let Some(left) = instances.find(|it| may_run(it) && !moves(it) && !is_behind(rollout, old)) {
                let message = format!(
                    "{old} is drained once {} no longer runs there; end the rollout",
                    left.version.name
                );
                return Err(("Waiting", message));
            }
            mover.edit.may(&Change::GiveUp(old), &rollout.holds, &self.homes).map_err(|hold| {
                let (reason, cause) = hold.cause();
                (reason, format!("{old} is not replaced, since {cause}"))
            })?;
            let (state, region) = (if has_failed { "unreachable" } else { "drained" }, &cluster.spec.region);
            let new = new.ok_or_else(|| {
                let remedy = format!("join an eligible one in the region {region:?}");
                (
                    "NoReplacement",
                    format!(
                        "{old} is {state}, and nothing is emptied since no cluster can replace it; {remedy}"
                    ),
                )
            })?;
            self.change(position, Change::Replace { old, new })?;
        }
        if has_failed { self.change(position, Change::GiveUp(old)) } else { Ok(()) }
    }
}

fn awaits_catch_up(old: &str) -> Obstacle {
    ("Waiting", format!("{old} is drained once it has caught up; or edit release.clusters"))
}

fn progress(rollout: &Rollout, movers: &[Mover]) -> Option<Condition> {
    let states = movers.iter().filter(|it| it.is_in_use).flat_map(|it| &it.edit.placement().clusters);
    let news = states.filter_map(|(name, state)| match &state.presence {
        Presence::Filling(replaced) => Some(match replaced.last() {
            Some(old) => ("Filling", format!("{name} is being filled, to replace {old}")),
            None => ("Filling", format!("{name} has joined, and is being filled")),
        }),
        Presence::Replaced => {
            let follower = rollout.cluster(name).and_then(|it| it.follower);
            let awaited = follower.map_or("it answers".into(), |it| format!("{it} has moved too"));
            Some(("Emptying", format!("{name} has been replaced, and is emptied as soon as {awaited}")))
        }
        Presence::Active | Presence::Leaving => None,
    });
    news.max().map(|(reason, message)| Condition::new(kind::RELOCATING, true).because(reason, message))
}
