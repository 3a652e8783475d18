//! One version's targets in one cluster, and what they prove about the pods behind them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use slipway_api::condition::{kind, reason};
use slipway_api::{
    CapacityTarget, Conditions, InstallationTarget, Inventory, Meta, OnceState, Record, Target,
    TrafficTarget, label,
};

use crate::common::evidence::{
    awaited_run, capacity_is_within, runs_nothing, selects_nothing, traffic_is_settled, was_once_available,
};

#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub installation: Option<Arc<InstallationTarget>>,
    pub capacity: Option<Arc<CapacityTarget>>,
    pub traffic: Option<Arc<TrafficTarget>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Share {
    pub percent: i32,
    pub weight: i32,
}

impl Share {
    pub const NOTHING: Self = Self { percent: 0, weight: 0 };
}

impl Targets {
    pub(crate) const NONE: &Self = &Self { installation: None, capacity: None, traffic: None };

    pub fn by_release(
        installations: Vec<Arc<InstallationTarget>>,
        capacities: Vec<Arc<CapacityTarget>>,
        traffic: Vec<Arc<TrafficTarget>>,
    ) -> BTreeMap<String, Self> {
        let mut found = BTreeMap::<String, Self>::new();
        for target in installations {
            found.entry(target.name().into()).or_default().installation = Some(target.clone());
        }
        for target in capacities {
            found.entry(target.name().into()).or_default().capacity = Some(target.clone());
        }
        for target in traffic {
            found.entry(target.name().into()).or_default().traffic = Some(target.clone());
        }
        found
    }

    /// Makes each status speak of no generation, so that it proves nothing. What is uninstalled stays so.
    pub(super) fn void_statuses(&mut self) {
        let installation = self.installation.as_mut().filter(|it| !it.is_uninstalled());
        let observed = [
            installation.and_then(|it| Some(&mut Arc::make_mut(it).status.as_mut()?.observed_generation)),
            self.capacity
                .as_mut()
                .and_then(|it| Some(&mut Arc::make_mut(it).status.as_mut()?.observed_generation)),
            self.traffic
                .as_mut()
                .and_then(|it| Some(&mut Arc::make_mut(it).status.as_mut()?.observed_generation)),
        ];
        observed.into_iter().flatten().for_each(|generation| *generation = None);
    }

    pub fn percent(&self) -> i32 {
        self.capacity.as_ref().map_or(0, |target| target.spec.percent)
    }

    pub fn weight(&self) -> i32 {
        self.traffic.as_ref().map_or(0, |target| target.spec.weight)
    }

    /// Whether they ask for any pod or traffic.
    pub fn hold_something(&self) -> bool {
        self.percent() > 0 || self.weight() > 0
    }

    /// Or did, before one of them was lost.
    pub(crate) fn may_hold_something(&self) -> bool {
        self.hold_something() || self.holding() != Share::NOTHING
    }

    /// What they hold. One that was lost does not say, so the other's record of their goal stands in.
    pub(crate) fn holding(&self) -> Share {
        let (capacity, traffic) = (self.capacity.as_deref(), self.traffic.as_deref());
        if capacity.is_some_and(runs_nothing) && traffic.is_none_or(|target| target.spec.provisional) {
            return Share { percent: self.percent(), weight: 0 };
        }
        let mut held = Share { percent: self.percent(), weight: self.weight() };
        if capacity.is_none_or(|target| target.spec.provisional && !runs_nothing(target)) {
            let recorded = traffic.and_then(Record::of).map_or(0, |record| record.percent.min(100).into());
            held.percent = held.percent.max(recorded);
        }
        // If nothing else says, the pods that run do. Their percentage is rounded up, and must not add a pod.
        let found = capacity.filter(|target| target.spec.provisional && held.percent == 0);
        if let Some(achieved @ 1..) = found.and_then(|target| Some(target.status.as_ref()?.achieved_percent))
        {
            held.percent = if achieved >= 100 { 100 } else { (achieved - 1).max(1) };
        }
        if traffic.is_none_or(|target| target.spec.provisional && !selects_nothing(target)) {
            let record = capacity.filter(|target| was_once_available(target)).and_then(Record::of);
            held.weight = held.weight.max(record.map_or(0, |record| record.weight));
        }
        let selected =
            traffic.filter(|it| it.spec.provisional).and_then(|it| it.status.as_ref()?.selected_pods);
        held.weight = held.weight.max((selected > Some(0)).into());
        held
    }

    /// Whether one was made at zero, and the agent has yet to say what it found behind it.
    pub(crate) fn await_findings(&self) -> bool {
        let (capacity, traffic) = (self.capacity.as_deref(), self.traffic.as_deref());
        capacity.is_some_and(|it| it.spec.provisional && it.spec.percent == 0 && !it.is_observed())
            || traffic.is_some_and(|it| it.spec.provisional && it.spec.weight == 0 && !it.is_observed())
    }

    /// Whether it is known that no pod runs, or is to stay.
    pub(crate) fn keep_no_pod(&self) -> bool {
        let capacity = self.capacity.as_deref().filter(|it| it.spec.percent == 0);
        capacity.is_some_and(|it| !it.spec.provisional || runs_nothing(it))
    }

    /// Whether the agent has said that none of their pods runs or is selected.
    pub(crate) fn are_empty(&self) -> bool {
        let (Some(capacity), Some(traffic)) = (&self.capacity, &self.traffic) else { return false };
        let has_no_pods =
            if capacity.spec.provisional { runs_nothing(capacity) } else { capacity_is_within(capacity) };
        let has_no_traffic =
            if traffic.spec.provisional { selects_nothing(traffic) } else { traffic_is_settled(traffic) };
        !self.hold_something() && has_no_pods && has_no_traffic
    }

    /// A late write can leave a target where nothing was ever rendered.
    pub(crate) fn cannot_run(&self) -> bool {
        self.installation.as_ref().is_some_and(|it| {
            it.spec.chart.name.is_empty() && it.complaint().is_some_and(|it| it.reason == reason::CHART_ERROR)
        })
    }

    /// Whether their first pods wait for a `once` hook, which goes on only while they have a Release.
    pub(crate) fn await_a_once_hook(&self) -> bool {
        let waits = |it: &InstallationTarget| {
            let run = awaited_run(it)?;
            let mut told = it.spec.once.iter().flat_map(|it| &it.runs).filter(|it| it.run == *run);
            Some(told.all(|it| it.state == OnceState::Elsewhere))
        };
        self.installation.as_deref().and_then(waits) == Some(true) && self.weight() == 0
    }

    /// Whether no pod of theirs has ever been available, and their weight is an estimate or a late write's.
    pub(crate) fn never_started(&self) -> bool {
        let status = self.capacity.as_ref().filter(|it| it.is_observed()).and_then(|it| it.status.as_ref());
        let is_estimate = self.traffic.as_ref().is_some_and(|it| it.spec.provisional);
        status
            .filter(|it| it.available_replicas == 0 && it.proven_replicas <= Some(0))
            .is_some_and(|it| (is_estimate && it.proven_replicas.is_some()) || self.cannot_run())
    }

    pub(crate) fn exist(&self) -> bool {
        self.metadata().next().is_some()
    }

    /// Whether `mgmt` has let their version run here. One that only leaves gets targets too.
    pub(crate) fn were_let_in(&self) -> bool {
        // Once the InstallationTarget is lost, only what it has installed can tell the two apart.
        let was_installed = || self.were_installed() && self.records().any(|it| it.fingerprint.is_some());
        self.installation.as_ref().map_or_else(was_installed, |it| !it.spec.uninstall)
            || self.may_hold_something()
    }

    /// Whether the agent has found their Deployments.
    pub(crate) fn were_installed(&self) -> bool {
        self.capacity.as_ref().is_some_and(|it| it.conditions().holds(kind::OPERATIONAL))
    }

    /// Whether the agent has ever told of a Deployment or a pod of theirs.
    pub(crate) fn have_run(&self) -> bool {
        let proven = self.capacity.as_ref().and_then(|it| it.status.as_ref()?.proven_replicas);
        let selected = self.traffic.as_ref().and_then(|it| it.status.as_ref()?.selected_pods);
        self.were_installed() || proven.max(selected) > Some(0)
    }

    pub(crate) fn are_provisional(&self) -> bool {
        self.capacity.as_ref().is_some_and(|target| target.spec.provisional)
            || self.traffic.as_ref().is_some_and(|target| target.spec.provisional)
    }

    pub(crate) fn is_stateful(&self) -> bool {
        self.installation.as_ref().and_then(|target| target.inventory()).is_some_and(|it| it.stateful)
    }

    pub(crate) fn is_uninstalled(&self) -> bool {
        self.installation.as_ref().is_some_and(|target| target.is_uninstalled())
    }

    pub(crate) fn metadata(&self) -> impl Iterator<Item = &ObjectMeta> {
        let capacity = self.capacity.as_ref().map(|target| &target.metadata);
        let traffic = self.traffic.as_ref().map(|target| &target.metadata);
        [capacity, traffic, self.installation.as_ref().map(|target| &target.metadata)].into_iter().flatten()
    }

    pub(crate) fn hash(&self) -> Option<&str> {
        self.metadata().find_map(|meta| meta.labels.as_ref()?.get(label::RELEASE_HASH)).map(String::as_str)
    }

    /// The newest of their records.
    pub(crate) fn record(&self) -> Option<Record> {
        Record::newest(self.records())
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = Record> {
        let records = [
            self.installation.as_deref().and_then(Record::of),
            self.traffic.as_deref().and_then(Record::of),
            self.capacity.as_deref().and_then(Record::of),
        ];
        records.into_iter().flatten()
    }

    pub(crate) fn carry_plan(&self, plan_id: &str) -> bool {
        let is_stamped = |record: Option<Record>| record.is_some_and(|record| record.plan == plan_id);
        is_stamped(self.capacity.as_deref().and_then(Record::of))
            && is_stamped(self.traffic.as_deref().and_then(Record::of))
            && self.move_pods_only_for(plan_id)
    }

    /// False if the InstallationTarget can replace members or a DaemonSet's pods, and has another plan's stamp.
    pub(crate) fn move_pods_only_for(&self, plan_id: &str) -> bool {
        let has_pods = |it: &Inventory| !it.stateful_sets.is_empty() || !it.daemon_sets.is_empty();
        let moves_pods =
            |it: &&InstallationTarget| it.spec.can_override && it.inventory().is_some_and(has_pods);
        self.installation
            .as_deref()
            .filter(moves_pods)
            .and_then(Record::of)
            .is_none_or(|it| it.plan == plan_id)
    }
}
