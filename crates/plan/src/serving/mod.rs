//! One plan for an Application's capacity and traffic in one cluster.
//!
//! The two are planned together because each needs the other: a pod leaves the Service before its
//! Deployment shrinks, and the pods that are about to go must not count towards the split. Deployments
//! that have no Service in common are planned apart, each in a *lane*.

mod capacity;
mod clock;
mod lanes;
mod report;
mod route;
mod routing;
mod substitutes;
#[cfg(test)]
mod tests;
mod totals;
mod traffic;
mod view;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use slipway_api::condition::reason;
use slipway_api::{CapacityTarget, InstallationTarget, Target, TrafficTarget, Write};

pub use self::clock::Clock;
use self::clock::Timing;
pub use self::routing::RouteWrite;
pub use self::view::*;
pub(crate) use self::workloads::version;
use crate::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// They say what a Helm-style Release should have.
    pub installation_targets: Vec<Arc<InstallationTarget>>,
    pub capacity_targets: Vec<Arc<CapacityTarget>>,
    pub traffic_targets: Vec<Arc<TrafficTarget>>,
    pub deployments: Vec<Arc<Deployment>>,
    pub pods: Vec<Arc<Pod>>,
    /// Those that are shifted.
    pub services: Vec<Arc<Service>>,
    /// The Services of single Releases, for routes.
    pub branches: Vec<Arc<Service>>,
    /// Each of [`Self::route_names`] if it exists, or why it cannot be read.
    pub routes: BTreeMap<String, Result<Option<serde_json::Value>, String>>,
    pub endpoints: Vec<Arc<Endpoints>>,
    /// Why the last plan's writes failed, by Release.
    pub scaling_faults: BTreeMap<String, String>,
    pub traffic_fault: Option<String>,
    /// By Release: the values from Secrets that it was rendered with.
    pub secrets: BTreeMap<String, Vec<String>>,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub pods: Vec<PodWrite>,
    pub services: Vec<ServiceWrite>,
    pub routes: Vec<RouteWrite>,
    pub traffic_statuses: Vec<Write<TrafficTarget>>,
    pub scales: Vec<Scale>,
    /// Written only if the Release's scale, where it has one, succeeded, or if it [`reports_a_fault`].
    pub capacity_statuses: Vec<Write<CapacityTarget>>,
    /// Pass this to the next plan.
    pub clock: Clock,
    /// When a drain or an overlap ends, or a route is to be read again.
    pub wake_at: Option<Timestamp>,
}

impl Plan {
    fn wake(&mut self, time: Option<Timestamp>) {
        self.wake_at = self.wake_at.into_iter().chain(time).min();
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodWrite {
    pub pod: Arc<Pod>,
    pub enabled: bool,
    /// Gives it the lowest deletion cost.
    pub marked: bool,
    pub stamp: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceWrite {
    pub service: Arc<Service>,
    pub selector: Labels,
    pub stamp: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    pub deployment: Arc<Deployment>,
    pub replicas: i32,
    pub stamp: String,
    /// For an autoscaled Deployment: what 100% now means.
    pub total: Option<i32>,
    /// Written only to make its ReplicaSet try again.
    pub retried_at: Option<Timestamp>,
}

/// `drain` holds for the Releases that name none of their own.
pub fn plan(snapshot: &Snapshot, before: &Clock, drain: Duration, now: Timestamp) -> Plan {
    let lanes = lanes::of(snapshot);
    if lanes.iter().flat_map(|lane| &lane.groups).any(workloads::Group::is_read_too_early) {
        return Plan { clock: before.clone(), ..Plan::default() };
    }
    let mut clock = before.at(now, snapshot, &lanes);
    let (prompts, wake_at) = clock.prompt(now);
    let mut plan = Plan { clock: clock.clone(), wake_at, ..Plan::default() };
    let mut readings = Vec::new();
    let splits = Vec::from_iter(
        lanes.iter().map(|lane| traffic::Split::of(lane, Timing::of(lane, &clock, drain, now))),
    );
    let routing = routing::plan(snapshot, &splits);
    plan.routes = routing.writes;
    plan.wake(routing.look_again.and_then(|wait| now.checked_add(wait).ok()));
    for (split, gate) in splits.iter().zip(&routing.gates) {
        let mut writes = traffic::Writes::default();
        readings.extend(traffic::plan(split, gate, &mut writes));
        capacity::plan(split, !writes.is_empty(), before, prompts, &mut plan);
        plan.wake(writes.wake_at);
        plan.pods.append(&mut writes.pods);
        plan.services.append(&mut writes.services);
    }
    plan.traffic_statuses = report::traffic(snapshot, &readings, &plan, now);
    plan.capacity_statuses = report::capacity(snapshot, &splits, &plan, now);
    plan
}

/// Whether the status says that scaling fails. It claims nothing, so it needs no scale to succeed.
pub fn reports_a_fault(status: &Write<CapacityTarget>) -> bool {
    status.object().complaint().is_some_and(|condition| condition.reason == reason::INTERNAL_ERROR)
}

/// `ceil(total × percent / 100)`.
pub fn replicas(total: i32, percent: i32) -> i32 {
    ceil_share(total, percent.clamp(0, 100), 100)
}

/// `ceil(amount × part / whole)`, exactly, and 0 if `whole` is.
fn ceil_share(amount: i32, part: i32, whole: i64) -> i32 {
    let positive = |number: i64| u64::try_from(number).unwrap_or(0);
    if whole <= 0 {
        return 0;
    }
    (positive(amount.into()) * positive(part.into())).div_ceil(positive(whole)).try_into().unwrap_or(i32::MAX)
}

fn count(number: usize) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}
