//! Which reports can wait, and which work cannot.
//!
//! A report that can wait tells only of progress. Nothing is decided on it, and it takes back nothing that
//! `mgmt` relies on. It is held for a moment, in which a later one usually replaces it.

use std::cmp::Ordering;
use std::sync::Arc;

use slipway_api::condition::{kind, reason};
use slipway_api::{CapacityTarget, Condition, Conditions, Meta, Record, Target, TrafficTarget, Write};

use super::serving;
use crate::common::evidence::{
    capacity_is_settled, capacity_is_within, has_lost_pods, has_pods_to_spare, is_under_way, runs_nothing,
    selects_nothing, traffic_is_settled, was_once_available,
};

fn is_routine(complaint: &Condition) -> bool {
    is_under_way(complaint) || complaint.reason == reason::PODS_NOT_READY
}

/// `proofs` are what `mgmt` decides on.
fn tells_only_of_progress<T: Target>(from: &T, to: &T, proofs: &[fn(&T) -> bool]) -> bool {
    !from.is_ready()
        && to.complaint().is_some_and(is_routine)
        && proofs.iter().all(|proves| proves(to) == proves(from))
}

pub(crate) fn capacity_can_wait(write: &Write<CapacityTarget>) -> bool {
    let Write::Status { from, to } = write else { return false };
    // The agent remembers by the status how far the Release has grown.
    let proven = |it: &CapacityTarget| it.status.as_ref()?.proven_replicas;
    // The end of a fault is news, unless a new order makes that report void.
    let is_void = from.status.is_some() && (!from.is_observed() || percent_to_come(to).is_gt());
    let proofs = [capacity_is_settled, has_lost_pods, runs_nothing, was_once_available];
    tells_only_of_progress(&**from, to, &proofs)
        && (from.conditions().holds(kind::OPERATIONAL) || is_void)
        && (has_pods_to_spare(from) == has_pods_to_spare(to) || only_its_spare_pods_go(to))
        && capacity_is_within(from) <= capacity_is_within(to)
        && proven(from) <= proven(to)
}

fn only_its_spare_pods_go(target: &CapacityTarget) -> bool {
    target.complaint().is_some_and(is_under_way)
        && target.status.as_ref().is_some_and(|it| Some(it.available_replicas) == it.desired_replicas)
}

/// `capacities` are as they will be after this plan's reports.
fn traffic_can_wait(
    write: &Write<TrafficTarget>,
    capacities: &[&CapacityTarget],
    step_goes_on: bool,
) -> bool {
    let Write::Status { from, to } = write else { return false };
    // `mgmt` looks at a Release's traffic once it has the pods and the weight of its step.
    let is_gaining =
        weight_to_come(to).is_gt() || capacities.iter().any(|it| it.name() == to.name() && is_starting(it));
    from.conditions().holds(kind::OPERATIONAL)
        && (tells_only_of_progress(&**from, to, &[traffic_is_settled])
            || (step_goes_on && only_recounts(from, to))
            || (is_gaining && loses_nothing(from, to)))
}

fn is_starting(target: &CapacityTarget) -> bool {
    match percent_to_come(target) {
        Ordering::Equal => !was_once_available(target) && target.complaint().is_none_or(is_routine),
        trend => trend.is_gt(),
    }
}

/// Pods are selected before they are ready, so each one that starts makes the target unready for a moment.
fn loses_nothing(from: &TrafficTarget, to: &TrafficTarget) -> bool {
    let Some((old, new)) = from.status.as_ref().zip(to.status.as_ref()) else { return false };
    let stays_idle = to.spec.weight == 0 && (old.selected_pods, new.selected_pods) == (Some(0), Some(0));
    let serves_on = from.is_observed() && old.selected_pods > Some(0) && old.serving_pods <= new.serving_pods;
    !to.spec.provisional
        && weight_to_come(to).is_ge()
        && to.complaint().is_none_or(is_routine)
        && (stays_idle || serves_on)
}

/// Every pod that comes or goes changes the share of each Release.
fn only_recounts(from: &TrafficTarget, to: &TrafficTarget) -> bool {
    let pods = |it: &TrafficTarget| it.status.as_ref()?.pods;
    let pods_matter = to.spec.weight > 0 && weight_to_come(to).is_eq();
    from.is_ready()
        && to.is_ready()
        && selects_nothing(from) == selects_nothing(to)
        && (pods(from) == pods(to) || !pods_matter)
}

/// How the step's weight compares with the one that has been ordered so far.
fn weight_to_come(target: &TrafficTarget) -> Ordering {
    Record::of(target).map_or(Ordering::Equal, |goal| goal.weight.cmp(&target.spec.weight))
}

fn percent_to_come(target: &CapacityTarget) -> Ordering {
    Record::of(target).map_or(Ordering::Equal, |goal| i32::from(goal.percent).cmp(&target.spec.percent))
}

impl serving::Plan {
    pub fn has_reports_that_can_wait(&self, snapshot: &serving::Snapshot) -> bool {
        self.capacity_statuses.iter().any(capacity_can_wait) || self.traffic_waits(snapshot).contains(&true)
    }

    pub fn drop_reports_that_can_wait(&mut self, snapshot: &serving::Snapshot) {
        let mut waits = self.traffic_waits(snapshot).into_iter();
        self.traffic_statuses.retain(|_| waits.next() == Some(false));
        self.capacity_statuses.retain(|write| !capacity_can_wait(write));
    }

    /// For each of its TrafficTargets' reports, whether that can wait.
    fn traffic_waits(&self, snapshot: &serving::Snapshot) -> Vec<bool> {
        let capacities = Vec::from_iter(snapshot.capacity_targets.iter().map(|stored| {
            let mut reports = self.capacity_statuses.iter().map(Write::object);
            reports.find(|it| it.name() == stored.name()).unwrap_or(stored)
        }));
        let step_goes_on =
            capacities.iter().any(|it| !capacity_is_settled(it) || percent_to_come(it).is_ne())
                || snapshot.traffic_targets.iter().any(|it| weight_to_come(it).is_ne());
        self.traffic_statuses.iter().map(|write| traffic_can_wait(write, &capacities, step_goes_on)).collect()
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
