//! Which reports can wait, and which work cannot.
//!
//! A report that can wait tells only of progress. Nothing is decided on it, and it takes back nothing that the
//! stored status claims. It is held for a moment, in which a later one usually replaces it.

use std::sync::Arc;

use slipway_api::condition::{kind, reason};
use slipway_api::{CapacityTarget, Condition, Conditions, Meta, Record, Target, TrafficTarget, Write};

use super::serving;
use crate::common::evidence::{
    capacity_is_settled, capacity_is_within, has_lost_pods, has_pods_to_spare, is_under_way, runs_nothing,
    selects_nothing, traffic_is_settled, was_once_available,
};

/// `proofs` are what `mgmt` decides on.
fn tells_only_of_progress<T: Target>(from: &T, to: &T, proofs: &[fn(&T) -> bool]) -> bool {
    let is_routine = |it: &Condition| is_under_way(it) || it.reason == reason::PODS_NOT_READY;
    from.conditions().holds(kind::OPERATIONAL)
        && !from.is_ready()
        && to.complaint().is_some_and(is_routine)
        && proofs.iter().all(|proves| proves(to) == proves(from))
}

pub(crate) fn capacity_can_wait(write: &Write<CapacityTarget>) -> bool {
    let Write::Status { from, to } = write else { return false };
    // The agent remembers by the status how far the Release has grown.
    let proven = |it: &CapacityTarget| it.status.as_ref()?.proven_replicas;
    let proofs = [capacity_is_settled, has_lost_pods, has_pods_to_spare, runs_nothing, was_once_available];
    tells_only_of_progress(&**from, to, &proofs)
        && capacity_is_within(from) <= capacity_is_within(to)
        && proven(from) <= proven(to)
}

fn traffic_can_wait(write: &Write<TrafficTarget>, step_goes_on: bool) -> bool {
    let Write::Status { from, to } = write else { return false };
    tells_only_of_progress(&**from, to, &[traffic_is_settled]) || (step_goes_on && only_recounts(from, to))
}

/// Every pod that comes or goes changes the share of each Release.
fn only_recounts(from: &TrafficTarget, to: &TrafficTarget) -> bool {
    let pods = |it: &TrafficTarget| it.status.as_ref()?.pods;
    let pods_matter = to.spec.weight > 0 && !awaits_its_weight(to);
    from.is_ready()
        && to.is_ready()
        && selects_nothing(from) == selects_nothing(to)
        && (pods(from) == pods(to) || !pods_matter)
}

fn awaits_its_weight(target: &TrafficTarget) -> bool {
    Record::of(target).is_some_and(|goal| goal.weight != target.spec.weight)
}

impl serving::Plan {
    pub fn has_reports_that_can_wait(&self, snapshot: &serving::Snapshot) -> bool {
        let step_goes_on = self.step_goes_on(snapshot);
        self.capacity_statuses.iter().any(capacity_can_wait)
            || self.traffic_statuses.iter().any(|write| traffic_can_wait(write, step_goes_on))
    }

    pub fn drop_reports_that_can_wait(&mut self, snapshot: &serving::Snapshot) {
        let step_goes_on = self.step_goes_on(snapshot);
        self.capacity_statuses.retain(|write| !capacity_can_wait(write));
        self.traffic_statuses.retain(|write| !traffic_can_wait(write, step_goes_on));
    }

    /// Whether the step will still be unmet here after this plan's reports.
    fn step_goes_on(&self, snapshot: &serving::Snapshot) -> bool {
        let is_unmet = |stored: &Arc<CapacityTarget>| {
            let mut reports = self.capacity_statuses.iter().map(Write::object);
            let target = reports.find(|it| it.name() == stored.name()).unwrap_or(stored);
            !capacity_is_settled(target)
                || Record::of(target).is_some_and(|goal| i32::from(goal.percent) != target.spec.percent)
        };
        snapshot.capacity_targets.iter().any(is_unmet)
            || snapshot.traffic_targets.iter().any(|target| awaits_its_weight(target))
    }
}

/// Whether the Application goes ahead of others in the queues: its newest Release is to hold nothing, and still does.
pub fn is_turning_back(targets: &[Arc<CapacityTarget>]) -> bool {
    let recorded = targets.iter().filter_map(|target| Some((Record::of(&**target)?, target)));
    recorded.max_by_key(|(record, _)| record.generation).is_some_and(|(record, target)| {
        let runs = target.status.as_ref().is_some_and(|it| it.replicas > Some(0));
        (record.percent, record.weight) == (0, 0) && runs
    })
}
