//! Grow, then shrink: who has to be ready, and where, before a Release may lose anything.

use std::cmp::Ordering;

use slipway_api::Target;

use super::goals::{Rollout, Seat, Stage};
use crate::evidence::{has_pods_to_spare, saw_the_same_pods, was_once_available};

impl Rollout<'_> {
    /// Whether `seat` may lose capacity or traffic now.
    pub fn may_shrink(&self, stage: &Stage, seat: &Seat) -> bool {
        if seat.vacates(stage) || seat.awaits_replacement(stage) {
            return seat.vacates(stage);
        }
        let is_going_back = self.rolls_back()
            || Some(seat.index) > self.lead
            || (Some(seat.index) == self.lead && (!seat.leaving || seat.is_recalled));
        if is_going_back { self.may_shrink_going_back(stage, seat) } else { self.may_shrink_going_forward() }
    }

    /// Going forward, the growth must be met in every cluster that the lead covers.
    fn may_shrink_going_forward(&self) -> bool {
        self.stages.iter().all(|stage| {
            if stage.is_up() { self.has_grown(stage, None) } else { stage.seat_of(self.lead).is_none() }
        })
    }

    /// Going back, each cluster moves on its own, so that a dead one holds up no other.
    pub fn may_shrink_going_back(&self, stage: &Stage, seat: &Seat) -> bool {
        let has_successor = |stage: &Stage| {
            stage.seats.iter().any(|other| other.index != seat.index && other.goal.weight > 0)
        };
        if has_successor(stage) {
            return self.has_grown(stage, Some(seat.index));
        }
        // Its traffic goes to other clusters. Those that answer must be ready, and one must answer.
        let mut elsewhere = self.stages.iter().filter(|stage| has_successor(stage)).peekable();
        self.has_grown(stage, Some(seat.index))
            && elsewhere
                .clone()
                .filter(|stage| stage.is_up())
                .all(|stage| self.has_grown(stage, Some(seat.index)))
            && (elsewhere.peek().is_none() || elsewhere.any(Stage::is_up))
    }

    /// Whether this plan has stamped the cluster's targets, and everyone but `except` has what it is due.
    fn has_grown(&self, stage: &Stage, except: Option<usize>) -> bool {
        stage
            .seats
            .iter()
            .all(|seat| seat.fenced && (Some(seat.index) == except || self.seat_has_grown(stage, seat)))
    }

    pub fn seat_has_grown(&self, stage: &Stage, seat: &Seat) -> bool {
        // With no lead, everyone who stays only keeps what they have.
        if self.lead.is_none() {
            return true;
        }
        let (Some(capacity), Some(traffic)) = (&seat.targets.capacity, &seat.targets.traffic) else {
            return seat.leaving;
        };
        if capacity.spec.percent < seat.goal.percent || traffic.spec.weight < seat.goal.weight {
            return false;
        }
        if self.has_to_trade(stage, seat) {
            self.is_installed(stage, seat) && traffic.is_observed()
        } else if self.gains(stage, seat) {
            let serves =
                seat.goal.weight == 0 || (traffic.is_ready() && saw_the_same_pods(capacity, traffic));
            self.has_capacity(stage, seat) && serves
        } else {
            seat.goal.percent == 0 || was_once_available(capacity)
        }
    }

    /// A move waits for the pods of the Release that gains by it, and for no other's.
    pub fn gains(&self, stage: &Stage, seat: &Seat) -> bool {
        stage.share_trend(seat) == Ordering::Greater || self.leads_forward(stage, seat)
    }

    fn leads_forward(&self, stage: &Stage, seat: &Seat) -> bool {
        Some(seat.index) == self.lead && !seat.leaving && !self.goes_back(stage)
    }

    /// Whether the lead, or a Release after it, has something to give up here.
    pub fn goes_back(&self, stage: &Stage) -> bool {
        let gives_up = |seat: &Seat| {
            seat.targets.percent() > seat.goal.percent || stage.share_trend(seat) == Ordering::Less
        };
        self.steps_back() || stage.seats.iter().any(|seat| Some(seat.index) >= self.lead && gives_up(seat))
    }

    /// A Release that has run before needs no word on its chart: an abort must not wait for a repository.
    pub fn is_installed(&self, stage: &Stage, seat: &Seat) -> bool {
        if seat.member.complete {
            return !self.awaits_rollback_hook(stage, seat);
        }
        !self.leads_forward(stage, seat)
            || seat.targets.installation.as_ref().is_some_and(|target| target.is_ready())
    }

    pub fn has_capacity(&self, stage: &Stage, seat: &Seat) -> bool {
        let capacity = seat.targets.capacity.as_ref();
        self.is_installed(stage, seat)
            && (seat.member.complete
                || !self.leads_forward(stage, seat)
                || self.members_wait(stage, seat).is_none())
            && capacity.is_some_and(|target| {
                target.spec.percent >= seat.goal.percent
                    && (target.is_ready() || has_pods_to_spare(target) || self.has_to_trade(stage, seat))
            })
    }
}

impl Stage<'_> {
    /// Whether the seat's share of the traffic is to rise or fall. Weights are relative, so its own says little.
    pub fn share_trend(&self, seat: &Seat) -> Ordering {
        let total = |weight: fn(&Seat) -> i32| {
            self.seats.iter().map(|seat| i128::from(weight(seat))).sum::<i128>().max(1)
        };
        let due = i128::from(seat.goal.weight) * total(|seat| seat.targets.weight());
        due.cmp(&(i128::from(seat.targets.weight()) * total(|seat| seat.goal.weight)))
    }
}
