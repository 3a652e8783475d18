//! Which reports can wait, and which work cannot.
//!
//! A report that can wait tells only of progress. Nothing is decided on it, and it takes back nothing that the
//! stored status claims. It is held for a moment, in which a later one usually replaces it.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use slipway_api::condition::{kind, reason};
use slipway_api::{
    CapacityTarget, Condition, Conditions, Meta, Record, Release, Target, TrafficTarget, Write,
};

use crate::evidence::{
    capacity_is_settled, capacity_is_within, has_pods_to_spare, runs_nothing, selects_nothing,
    traffic_is_settled, was_once_available,
};
use crate::rollback::Rollback;
use crate::serving;

/// What is said of something that is on its way.
pub(crate) fn is_under_way(condition: &Condition) -> bool {
    let reasons = [reason::IN_PROGRESS, reason::PODS_NOT_IN_ENDPOINTS, "ClustersNotReady", "Progressing"];
    !condition.is_true() && reasons.contains(&condition.reason.as_str())
}

/// `proofs` are what `mgmt` decides on.
fn tells_only_of_progress<T: Target>(from: &T, to: &T, proofs: &[fn(&T) -> bool]) -> bool {
    let is_routine = |it: &Condition| is_under_way(it) || it.reason == reason::PODS_NOT_READY;
    from.conditions().holds(kind::OPERATIONAL)
        && !from.is_ready()
        && to.complaint().is_some_and(is_routine)
        && proofs.iter().all(|proves| proves(to) == proves(from))
}

fn capacity_can_wait(write: &Write<CapacityTarget>) -> bool {
    let Write::Status { from, to } = write else { return false };
    // The agent remembers by the status how far the Release has grown.
    let proven = |it: &CapacityTarget| it.status.as_ref()?.proven_replicas;
    let proofs = [capacity_is_settled, has_pods_to_spare, runs_nothing, was_once_available];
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

fn release_can_wait(write: &Write<Release>) -> bool {
    let Write::Status { from, to } = write else { return false };
    let (Some(old), Some(new)) = (&from.status, &to.status) else { return false };
    let is_same =
        |(a, b): (&Condition, &Condition)| (&a.kind, a.status, &a.reason) == (&b.kind, b.status, &b.reason);
    // A failover sizes its replacement by what the status remembers of the autoscalers.
    let autoscaled = |it: &Release| {
        Vec::from_iter(it.status.iter().flat_map(|it| &it.placements).map(|it| it.autoscaled.clone()))
    };
    (old.observed_generation, &old.achieved_step, &old.checks)
        == (new.observed_generation, &new.achieved_step, &new.checks)
        && old.conditions.len() == new.conditions.len()
        && old.conditions.iter().zip(&new.conditions).all(is_same)
        && !to.conditions().holds(kind::READY)
        && autoscaled(from) == autoscaled(to)
}

impl crate::rollout::Plan {
    /// Whoever sees a step met may look at the other Releases next, so their reports go with that one.
    pub fn has_reports_that_can_wait(&self) -> bool {
        let tells_of_a_met_step = |write: &Write<Release>| matches!(write, Write::Status { to, .. } if to.conditions().holds(kind::READY));
        self.releases.iter().any(release_can_wait) && !self.releases.iter().any(tells_of_a_met_step)
    }

    pub fn drop_reports_that_can_wait(&mut self) {
        self.releases.retain(|write| !release_can_wait(write));
    }
}

/// Whether the Application goes ahead of others in `mgmt`'s queues.
pub fn is_aborted(releases: &[Arc<Release>]) -> bool {
    releases.iter().max_by_key(|it| it.generation()).is_some_and(|it| {
        let rolls_back =
            Rollback::holding(it).is_some() || (Rollback::that_made(it).is_some() && !it.is_complete());
        it.spec.aborted || it.is_terminating() || rolls_back
    })
}

/// The same in an agent's: the newest Release is to hold nothing, and still does.
pub fn is_turning_back(targets: &[Arc<CapacityTarget>]) -> bool {
    let recorded = targets.iter().filter_map(|target| Some((Record::of(&**target)?, target)));
    recorded.max_by_key(|(record, _)| record.generation).is_some_and(|(record, target)| {
        let runs = target.status.as_ref().is_some_and(|it| it.replicas > Some(0));
        (record.percent, record.weight) == (0, 0) && runs
    })
}
