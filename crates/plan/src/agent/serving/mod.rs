//! One plan for an Application's capacity and traffic in one cluster.
//!
//! The two are planned together because each needs the other: a pod leaves the Service before its
//! Deployment shrinks, and the pods that are about to go must not count towards the split. Deployments
//! that have no Service in common are planned apart, each in a *lane*.

mod capacity;
mod clock;
mod counts;
mod findings;
mod lanes;
mod preview;
mod preview_rules;
mod report;
mod route;
mod route_note;
mod routing;
mod snapshot;
mod substitutes;
#[cfg(test)]
mod tests;
mod totals;
mod traffic;
mod view;
mod workloads;
mod writes;

use std::time::Duration;

use slipway_api::condition::reason;
use slipway_api::{CapacityTarget, Target, Write};

pub use self::clock::Clock;
use self::clock::Timing;
pub use self::counts::replicas;
pub use self::route::with_split;
pub use self::snapshot::Snapshot;
pub use self::view::*;
pub(crate) use self::workloads::version;
pub use self::writes::{Plan, PodWrite, RouteWrite, Scale, ServiceWrite};
use crate::Timestamp;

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
    let preview = preview::plan(snapshot);
    plan.previews = preview.writes;
    let routing = routing::plan(snapshot, &splits, &preview.rules);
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
    if let Some((release, wait)) = preview.wait {
        let own = readings.iter_mut().filter(|it| it.group.release == release);
        own.for_each(|reading| _ = reading.wait.get_or_insert_with(|| wait.clone()));
    }
    plan.traffic_statuses = report::traffic(snapshot, &readings, &plan, now);
    plan.capacity_statuses = report::capacity(snapshot, &splits, &plan, now);
    plan
}

/// Whether the status says that scaling fails. It claims nothing, so it needs no scale to succeed.
pub fn reports_a_fault(status: &Write<CapacityTarget>) -> bool {
    status.object().complaint().is_some_and(|condition| condition.reason == reason::INTERNAL_ERROR)
}
