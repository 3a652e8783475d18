//! What one plan leaves for the next: since when things have been so. Losing it only makes a wait longer.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use slipway_api::Route;

use super::counts::count;
use super::route;
use super::snapshot::Snapshot;
use super::view::{Deployment, Pod, Service};
use super::workloads::Workloads;
use crate::Timestamp;
use crate::common::time::after;

/// How long Kubernetes gets to use the room that a removed pod has left under a quota.
const TIME_TO_USE_ROOM: Duration = Duration::from_secs(5);
/// A ReplicaSet that was refused a pod waits up to 17 minutes, unless it is prompted.
const PROMPT_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clock {
    /// By UID: since when each pod that is to go has been out of the Service.
    pub(super) out: BTreeMap<String, Timestamp>,
    /// By Service, and then by UID: since when it has listed each pod.
    listed: BTreeMap<String, BTreeMap<String, Timestamp>>,
    /// By UID: when each pod that is meant to serve was first listed, whatever has failed since.
    first_listed: BTreeMap<String, Timestamp>,
    /// By UID: each pod's [`Pod::ready_since`].
    ready: BTreeMap<String, Option<Timestamp>>,
    /// By route: its generation, and since when the gateways have accepted that.
    accepted: BTreeMap<Route, (Option<i64>, Timestamp)>,
    /// The UIDs of the pods that have served, of Releases that are giving pods up.
    served: BTreeSet<String>,
    room: Room,
    /// By Release and name: each Deployment's count.
    replicas: BTreeMap<(String, String), i32>,
}

/// While a quota keeps pods from being made.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Room {
    #[default]
    Unchanged,
    BeingFreed {
        /// When the quota stops counting the pods that are terminating, even if they never end.
        by: Option<Timestamp>,
    },
    Freed {
        at: Timestamp,
        next_prompt: Timestamp,
    },
}

impl Clock {
    /// Brought up to date with what the snapshot shows. `out` is left for the plan to fill.
    pub(super) fn at(&self, now: Timestamp, snapshot: &Snapshot, lanes: &[Workloads]) -> Self {
        let counts =
            snapshot.deployments.iter().map(|it| ((it.release.clone(), it.name.clone()), it.replicas));
        let replicas = BTreeMap::from_iter(counts);
        // Its pods may have gone before this look, so the scale itself counts.
        let has_shrunk = replicas.iter().any(|(name, count)| self.replicas.get(name) > Some(count));
        let room = if has_shrunk { Room::BeingFreed { by: None } } else { self.room }.at(now, snapshot);
        let mut next = Self { room, replicas, ..Self::default() };
        next.ready.extend(snapshot.pods.iter().map(|pod| (pod.uid.clone(), pod.ready_since)));
        // Endpoints that are behind may list a pod all through the time in which it was out.
        let is_out =
            |pod: &&Arc<Pod>| !pod.is_enabled() && !snapshot.services.iter().any(|it| it.selects(pod));
        let out = BTreeSet::from_iter(snapshot.pods.iter().filter(is_out).map(|pod| &pod.uid));
        for slice in &snapshot.endpoints {
            let is_unbroken = |uid| self.ready.get(uid) == next.ready.get(uid) && !out.contains(uid);
            let since = |uid| self.listed.get(&slice.service)?.get(uid).copied().filter(|_| is_unbroken(uid));
            let listed = slice.ready.iter().map(|uid| (uid.clone(), since(uid).unwrap_or(now)));
            next.listed.entry(slice.service.clone()).or_default().extend(listed);
        }
        for pod in snapshot.pods.iter().filter(|pod| pod.is_enabled()) {
            let listed = || next.listed.values().filter_map(|pods| pods.get(&pod.uid)).min();
            let first = self.first_listed.get(&pod.uid).or_else(listed).copied();
            next.first_listed.extend(first.map(|first| (pod.uid.clone(), first)));
        }
        for (name, read) in &snapshot.routes {
            if let Ok(Some(live)) = read
                && route::acceptance(live, &[]).is_ok()
            {
                let generation = live["metadata"]["generation"].as_i64();
                let known = self.accepted.get(name).filter(|known| known.0 == generation);
                next.accepted.insert(name.clone(), known.copied().unwrap_or((generation, now)));
            }
        }
        for lane in lanes {
            let pods = lane.groups.iter().filter(|group| group.gives_pods_up()).flat_map(|it| &it.pods);
            let served = pods.filter(|pod| self.has_served(pod) || lane.is_in_service(pod));
            next.served.extend(served.map(|pod| pod.uid.clone()));
        }
        next
    }

    pub(super) fn listed_since(&self, service: &Service, pod: &Pod) -> Option<Timestamp> {
        self.listed.get(&service.name)?.get(&pod.uid).copied()
    }

    /// Whether it has failed and recovered since it began to serve.
    pub(super) fn has_flapped(&self, pod: &Pod) -> bool {
        let listed = self.listed.values().filter_map(|pods| pods.get(&pod.uid)).min();
        self.first_listed.get(&pod.uid).is_some_and(|first| Some(first) < listed)
    }

    pub(super) fn first_listed(&self, pod: &Pod) -> Option<Timestamp> {
        self.first_listed.get(&pod.uid).copied()
    }

    pub(super) fn accepted_since(&self, route: &Route) -> Option<Timestamp> {
        self.accepted.get(route).map(|(_, since)| *since)
    }

    pub(super) fn has_served(&self, pod: &Pod) -> bool {
        self.served.contains(&pod.uid)
    }

    /// Whether all the room that has been made so far has had its chance of being used.
    pub(super) fn may_make_room(&self) -> bool {
        self.room == Room::Unchanged
    }

    /// Whether the ReplicaSets that lack room are to be prompted now, and when to ask again.
    pub(super) fn prompt(&mut self, now: Timestamp) -> (bool, Option<Timestamp>) {
        let next_prompt = match &mut self.room {
            Room::Unchanged => return (false, None),
            Room::BeingFreed { by } => return (false, *by),
            Room::Freed { next_prompt, .. } => next_prompt,
        };
        let is_due = *next_prompt <= now;
        if is_due {
            *next_prompt = after(now, PROMPT_EVERY);
        }
        (is_due, Some(*next_prompt))
    }
}

impl Room {
    fn at(self, now: Timestamp, snapshot: &Snapshot) -> Self {
        let has_too_many =
            |it: &Deployment| count(snapshot.pods.iter().filter(|pod| it.has(pod)).count()) > it.replicas;
        let by = snapshot.pods.iter().filter_map(|pod| pod.counts_until).max().filter(|end| *end > now);
        match self {
            _ if !snapshot.deployments.iter().any(|it| it.is_over_quota()) => Self::Unchanged,
            _ if by.is_some() || snapshot.deployments.iter().any(|it| has_too_many(it)) => {
                Self::BeingFreed { by }
            }
            Self::BeingFreed { .. } => Self::Freed { at: now, next_prompt: now },
            Self::Freed { at, .. } if after(at, TIME_TO_USE_ROOM) <= now => Self::Unchanged,
            unchanged => unchanged,
        }
    }
}

/// The waits of one lane.
#[derive(Clone, Copy)]
pub(super) struct Timing<'a> {
    pub clock: &'a Clock,
    pub now: Timestamp,
    pub drain: Duration,
    pub overlap: Duration,
}

impl<'a> Timing<'a> {
    /// The longest that a Release with pods asks for.
    pub fn of(lane: &Workloads, clock: &'a Clock, agents_drain: Duration, now: Timestamp) -> Self {
        let running = || lane.groups.iter().filter(|group| !group.pods.is_empty());
        let drain = running().filter_map(|it| it.asks_for(|it| &it.drain)).max().unwrap_or(agents_drain);
        let overlaps =
            running().filter_map(|it| it.asks_for(|it| &it.overlap).or(it.asks_for(|it| &it.drain)));
        let overlap = overlaps.max().unwrap_or(drain);
        Self { clock, now, drain, overlap }
    }

    /// When the overlap that began then ends, unless it has.
    pub fn overlap_end(&self, since: Option<Timestamp>) -> Option<Timestamp> {
        Some(after(since?, self.overlap)).filter(|end| *end > self.now)
    }
}
