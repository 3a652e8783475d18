//! Takes one cluster a phase on: install, add capacity, move traffic, remove capacity, uninstall.

use std::cmp::Ordering;

use super::TargetWrite;
use super::goals::{Rollout, Seat, Stage};
use super::targets::{Level, Writer, removal};
use crate::evidence::{capacity_is_within, runs_nothing, selects_nothing, traffic_is_settled};

pub(super) fn next(rollout: &Rollout, stage: &Stage) -> Vec<TargetWrite> {
    let moves = Moves { rollout, stage };
    let is_due = |seat: &&Seat| !stage.refuses(seat) && !rollout.awaits_incumbent(stage, seat);
    let (finished, seats): (Vec<_>, Vec<_>) =
        stage.seats.iter().filter(is_due).partition(|seat| seat.leaving && seat.targets.is_uninstalled());
    let may_move = rollout.freeze.is_none() || rollout.is_vacated(stage);
    let writer = |seat| Writer { rollout, stage, seat };
    let mut writes = Vec::new();

    // The old holder gives up `canOverride` before the new one gets it.
    let holder = moves.form_holder();
    let (holding, others): (Vec<&Seat>, Vec<&Seat>) =
        seats.iter().partition(|seat| Some(seat.index) == holder);
    for seat in others.into_iter().chain(holding) {
        writes.extend(writer(seat).installation(Some(seat.index) == holder, seat.leaving && is_empty(seat)));
    }
    let weights = if may_move { moves.weights() } else { Vec::new() };
    for seat in &seats {
        let level = if may_move { moves.capacity(seat) } else { None };
        writes.extend(writer(seat).capacity(level));
        if !weights.iter().any(|(moved, _)| moved.index == seat.index) {
            writes.extend(writer(seat).traffic(None));
        }
    }
    writes.extend(weights.into_iter().filter_map(|(seat, level)| writer(seat).traffic(Some(level))));
    writes.extend(finished.into_iter().flat_map(|seat| removal(seat.targets)));
    writes
}

/// Whether the agent has said that no pod of this seat runs or is selected.
pub(super) fn is_empty(seat: &Seat) -> bool {
    let (Some(capacity), Some(traffic)) = (&seat.targets.capacity, &seat.targets.traffic) else {
        return false;
    };
    let has_no_pods =
        if capacity.spec.provisional { runs_nothing(capacity) } else { capacity_is_within(capacity) };
    let has_no_traffic =
        if traffic.spec.provisional { selects_nothing(traffic) } else { traffic_is_settled(traffic) };
    !seat.targets.hold_something() && has_no_pods && has_no_traffic
}

struct Moves<'a> {
    rollout: &'a Rollout<'a>,
    stage: &'a Stage<'a>,
}

impl<'a> Moves<'a> {
    /// The one Release whose form the shared objects have here.
    fn form_holder(&self) -> Option<usize> {
        let Self { rollout, stage } = self;
        let overrides =
            |seat: &&Seat| seat.targets.installation.as_ref().is_some_and(|target| target.spec.can_override);
        let present = stage.seats.iter().rfind(overrides);
        if (rollout.freeze.is_some() || rollout.lead.is_none()) && present.is_some() {
            return present.map(|seat| seat.index);
        }
        let newest = || stage.seats.iter().rfind(|seat| !seat.leaving);
        stage
            .seat_of(rollout.lead)
            .or(stage.seat_of(rollout.incumbent))
            .or_else(newest)
            .map(|seat| seat.index)
    }

    fn capacity(&self, seat: &Seat) -> Option<Level> {
        let Self { rollout, stage } = self;
        let target = seat.targets.capacity.as_ref()?;
        let (held, due) = (target.spec.percent, seat.goal.percent);
        if held < due {
            let provisional = target.spec.provisional && !runs_nothing(target);
            return rollout.is_installed(stage, seat).then_some(Level { value: due, provisional });
        }
        if held == due && !target.spec.provisional {
            return None;
        }
        let traffic = seat.targets.traffic.as_ref()?;
        // In a trade its pods serve until they go, so its traffic never settles first.
        let is_traded = || stage.seats.iter().any(|other| rollout.has_to_trade(stage, other));
        let traffic_has_moved = traffic.spec.weight == seat.goal.weight
            && stage.share_trend(seat) != Ordering::Less
            && (held == due || (!traffic.spec.provisional && (traffic_is_settled(traffic) || is_traded())));
        (traffic_has_moved && rollout.may_shrink(stage, seat))
            .then_some(Level { value: due, provisional: false })
    }

    /// Weights rise oldest first and then fall newest first. In that order a newer Release never
    /// passes through a larger share than it starts or ends with.
    fn weights(&self) -> Vec<(&'a Seat<'a>, Level)> {
        let Self { rollout, stage } = *self;
        let seats = || stage.seats.iter().filter(|seat| !(seat.leaving && seat.targets.is_uninstalled()));
        if seats().any(|seat| seat.targets.traffic.is_none()) {
            return Vec::new();
        }
        let trending = |trend| seats().filter(move |seat| stage.share_trend(seat) == trend);

        let rising: Vec<_> = seats().filter(|seat| seat.targets.weight() < seat.goal.weight).collect();
        if !rising.is_empty() {
            let is_due = trending(Ordering::Greater).all(|seat| rollout.has_capacity(stage, seat));
            return if is_due { batch(rising) } else { Vec::new() };
        }
        let mut falling: Vec<_> =
            seats().rev().filter(|seat| seat.targets.weight() > seat.goal.weight).collect();
        if !falling.is_empty() {
            // A weight that falls while its share does not is only rescaled, and moves with the others.
            let may_fall = |seat: &Seat| match stage.share_trend(seat) {
                Ordering::Less => rollout.may_shrink(stage, seat),
                _ => {
                    seats().all(|seat| seat.fenced)
                        && trending(Ordering::Less).all(|loser| rollout.may_shrink(stage, loser))
                }
            };
            falling.truncate(falling.iter().take_while(|seat| may_fall(seat)).count());
            return batch(falling);
        }
        let provisional = seats()
            .filter(|seat| seat.targets.traffic.as_ref().is_some_and(|target| target.spec.provisional));
        provisional
            .filter(|seat| self.may_confirm(seat))
            .map(|seat| (seat, Level { value: seat.goal.weight, provisional: false }))
            .collect()
    }

    /// Confirming a provisional weight lets the agent take pods out, so it counts as shrinking.
    fn may_confirm(&self, seat: &Seat) -> bool {
        let Self { rollout, stage } = self;
        if rollout.goes_back(stage) && !seat.vacates(stage) && !seat.awaits_replacement(stage) {
            return rollout.may_shrink_going_back(stage, seat);
        }
        rollout.may_shrink(stage, seat) && (seat.goal.weight == 0 || rollout.seat_has_grown(stage, seat))
    }
}

/// Between two writes the weights make a split that nobody asked for. The first is provisional, so
/// that the agent takes no pod out because of it.
fn batch<'a>(seats: Vec<&'a Seat<'a>>) -> Vec<(&'a Seat<'a>, Level)> {
    let has_gap = seats.len() > 1;
    let level = |position, seat: &Seat| {
        let is_unknown = |target: &slipway_api::TrafficTarget| {
            target.spec.provisional && !(target.spec.weight == 0 && selects_nothing(target))
        };
        Level {
            value: seat.goal.weight,
            provisional: (has_gap && position == 0)
                || seat.targets.traffic.as_deref().is_some_and(is_unknown),
        }
    };
    seats.into_iter().enumerate().map(|(position, seat)| (seat, level(position, seat))).collect()
}
