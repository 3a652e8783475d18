//! Keeps a cluster within `maxSurge`. Its goals become the next stop on the way to the step, which the targets
//! alone decide, so that the gates treat it like any other step and nothing has to be remembered.

use slipway_api::condition::kind;
use slipway_api::{Amount, Conditions, Strategy, Target};

use super::roles::{ClusterGoals, Instance, Rollout};
use crate::common::evidence::capacity_is_within;
use crate::management::observe::targets::Share;

/// One Release's part in a walk.
#[derive(Clone, Copy, Debug)]
struct Side {
    /// The pods that 100% means.
    total: usize,
    held: Share,
    goal: Share,
}

impl Side {
    /// `None` until the agent has said what runs behind a target that was just made.
    fn of(instance: &Instance, total: usize) -> Option<Self> {
        let (targets, mut held) = (instance.targets, instance.targets.holding());
        let capacity =
            targets.capacity.as_ref().filter(|_| targets.traffic.is_some() && !targets.await_findings())?;
        if capacity.spec.provisional {
            let status = capacity.status.as_ref().filter(|_| capacity.is_observed())?;
            let found = match status.replicas? {
                0 => 0,
                pods => pods.saturating_mul(100).checked_div(status.total_replicas?)?.clamp(1, 100),
            };
            held.percent = capacity.spec.percent.max(found);
        }
        Some(Self { total, held, goal: instance.goal })
    }

    fn pods(self, percent: i32) -> usize {
        self.total.saturating_mul(percent.try_into().unwrap_or(0)).div_ceil(100)
    }

    /// With a weight that lets each of its pods serve.
    fn at(self, percent: i32) -> Share {
        Share { percent, weight: self.pods(percent).try_into().unwrap_or(i32::MAX) }
    }
}

/// `None` until its chart is installed. An agent that reports no total is walked in percent.
fn total(instance: &Instance) -> Option<usize> {
    let status = instance.targets.capacity.as_ref()?.status.as_ref()?;
    let is_installed = status.conditions.holds(kind::OPERATIONAL);
    status.total_replicas.or(is_installed.then_some(100))?.try_into().ok()
}

pub fn bound(rollout: &Rollout, cluster: &mut ClusterGoals) {
    let position = |index| cluster.instances.iter().position(|it| Some(it.index) == index && !it.leaving);
    // After a rebuild, the incumbent may turn out to have run only elsewhere.
    let serves_in_its_place = |it: &Instance| {
        Some(it.index) < cluster.incumbent && it.version.complete && !it.leaving && it.targets.weight() > 0
    };
    let goes_forward =
        cluster.lead == rollout.lead && !cluster.course.steps_back && !cluster.course.rolls_back;
    let strategy = rollout.lead_release().map(|it| &it.spec.environment.strategy);
    let (Some(strategy), Some(new), Some(old)) = (
        strategy.filter(|it| it.max_surge.is_some() && goes_forward),
        position(cluster.lead),
        position(cluster.incumbent).or_else(|| cluster.instances.iter().rposition(serves_in_its_place)),
    ) else {
        return;
    };
    let [contender, incumbent] = [new, old].map(|position| &cluster.instances[position]);
    // A later Release that has been deleted is aborted too, and the lead needs its pods back to take over.
    let is_aborted = (rollout.lineage.newest() != rollout.lead && cluster.lag.is_none())
        || cluster.instances.iter().any(|it| it.index > contender.index && it.targets.hold_something());
    if is_aborted || cluster.is_filled_with(contender) || cluster.stands_still(rollout) {
        return;
    }
    let [new_total, old_total] = [contender, incumbent].map(total);
    let side =
        |instance, own: Option<usize>| Side::of(instance, own.or(new_total).or(old_total).unwrap_or(100));
    let Some(sides) = side(contender, new_total).zip(side(incumbent, old_total)).map(<[_; 2]>::from) else {
        let held = [contender, incumbent].map(|it| it.targets.holding());
        cluster.awaits_counts = true;
        return head_for(cluster, [new, old], held);
    };
    let has_gone = |it: &Instance| it.targets.capacity.as_ref().is_some_and(|it| capacity_is_within(it));
    let others =
        || cluster.instances.iter().filter(|it| ![contender.index, incumbent.index].contains(&it.index));
    let stop = if sides[0].held.percent > sides[0].goal.percent || old_total == Some(0) {
        None
    } else if others().any(|it| it.targets.hold_something()) {
        // A superseded Release goes first, since it may have all the room.
        let rest = sides[1].at((100 - sides[0].held.percent).max(sides[1].held.percent).max(1));
        Some(with_weights(sides, [sides[0].at(sides[0].held.percent), rest]))
    } else if new_total.is_some()
        && has_gone(incumbent)
        && others().all(|it| it.targets.capacity.is_none() || has_gone(it))
    {
        next_stop(sides, strategy)
    } else {
        Some(sides.map(|it| it.held))
    };
    if let Some(stop) = stop.filter(|stop| *stop != sides.map(|it| it.goal)) {
        head_for(cluster, [new, old], stop);
    }
}

fn head_for(cluster: &mut ClusterGoals, positions: [usize; 2], stop: [Share; 2]) {
    for (position, share) in positions.into_iter().zip(stop) {
        let instance = &mut cluster.instances[position];
        instance.goal = share;
        instance.estimate.percent = instance.estimate.percent.min(share.percent);
    }
    // The walk never lowers the contender's share of the traffic, so it must not start with the step's.
    let contender = &mut cluster.instances[positions[0]];
    contender.estimate.weight = contender.estimate.weight.min(contender.goal.weight);
    cluster.is_partway = true;
}

/// `None` if the step itself is within reach. One that asks for more pods than the surge allows gets them last.
fn next_stop(sides @ [new, old]: [Side; 2], strategy: &Strategy) -> Option<[Share; 2]> {
    let amount = |it: &Option<Amount>, round: fn(&Amount, usize) -> usize| {
        it.as_ref().map_or(0, |it| round(it, new.total))
    };
    let lack = amount(&strategy.max_unavailable, Amount::rounded_down);
    let surge = amount(&strategy.max_surge, Amount::rounded_up).max((lack == 0).into());
    // With a lower count too, no old pod goes before a new one is ready.
    let at_step = new.pods(new.goal.percent) + old.pods(old.goal.percent);
    let most = new.total.max(old.total).saturating_add(surge).max(at_step);
    let least = new.total.max(at_step.min(old.total)).saturating_sub(lack);

    let fits = |percent: &i32| new.pods(*percent) + old.pods(old.held.percent) <= most;
    let mut grown = (new.held.percent..=new.goal.percent).rev().find(fits).unwrap_or(new.held.percent);
    let shrunk = |grown| {
        let is_enough = |percent: &i32| old.pods(*percent) + new.pods(grown) >= least;
        (old.goal.percent..=old.held.percent).find(is_enough).unwrap_or(old.held.percent)
    };
    // Of a large Deployment, one percent may be more than the surge.
    if (grown, shrunk(grown)) == (new.held.percent, old.held.percent) {
        grown += 1;
    }
    (grown < new.goal.percent && old.held.percent > old.goal.percent)
        .then(|| with_weights(sides, [new.at(grown), old.at(shrunk(grown))]))
}

/// The contender's share of the traffic stays between what it has and what the step gives it.
fn with_weights([new, old]: [Side; 2], stop: [Share; 2]) -> [Share; 2] {
    let exceeds = |a: [Share; 2], b: [Share; 2]| {
        i64::from(a[0].weight) * i64::from(b[1].weight) > i64::from(b[0].weight) * i64::from(a[1].weight)
    };
    let (held, goal) = ([new.held, old.held], [new.goal, old.goal]);
    let weights = if exceeds(stop, goal) {
        goal
    } else if exceeds(held, stop) {
        held
    } else {
        stop
    };
    [0, 1].map(|side| Share { percent: stop[side].percent, weight: weights[side].weight })
}
