//! The management cluster, and `mgmt` as far as it is more than its plans: caches, links and passes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use slipway_api::{
    AGENT_FEATURES, Application, CapacityTarget, ClusterSpec, InstallationTarget, Meta, Release,
    RolloutBlock, SharedStrategy, Target, TrafficTarget, Write,
};
use slipway_plan::Timestamp;
use slipway_plan::management::application::{self, Answers};
use slipway_plan::management::observe::answers::ChartAnswers;
use slipway_plan::management::observe::answers::{Measurement, Ticket};
use slipway_plan::management::observe::health;
use slipway_plan::management::observe::health::Agent;
use slipway_plan::management::observe::health::Link;
use slipway_plan::management::observe::leaders::Leader;
use slipway_plan::management::observe::policy::Policy;
use slipway_plan::management::observe::seal::Key;
use slipway_plan::management::observe::sight::{Blindness, ClusterView};
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_plan::management::observe::targets::Targets;
use slipway_plan::management::observe::turns::{Place, Stage, Turn};
use slipway_plan::management::permit::calendar;
use slipway_plan::management::rollout;
use slipway_plan::management::targets::write::TargetWrite;

use crate::call::{Call, Worker};
use crate::cluster::Cluster;
use crate::event::{CLUSTERS, POOL};
use crate::records::Records;
use crate::store::{Store, View, Watch};

/// What others decide. `mgmt` sees its changes at once.
#[derive(Default)]
pub struct Rules {
    pub key: Option<Key>,
    pub strategies: BTreeMap<String, Arc<SharedStrategy>>,
    /// `None` while that Application does not exist.
    pub leaders: BTreeMap<String, Option<Leader>>,
    pub followers: Vec<Arc<Release>>,
}

impl Rules {
    /// Each management cluster has its own.
    pub fn make_key(&mut self, now: Timestamp) {
        self.key = Key::new(now.to_string().as_bytes());
    }

    pub fn policy(&self, application: Option<&Application>) -> Policy {
        let named = application.and_then(|it| it.spec.template.strategy_ref.as_ref());
        let shared = named.and_then(|it| self.strategies.get(&it.name)).cloned().map(Ok);
        Policy { key: self.key.clone(), shared, ..Policy::default() }
    }
}

pub struct Management {
    pub rules: Rc<RefCell<Rules>>,
    pub applications: Rc<Store<Application>>,
    pub releases: Rc<Store<Release>>,
    pub blocks: Rc<Store<RolloutBlock>>,
    /// `mgmt` sees their changes at once.
    pub clusters: Rc<Store<slipway_api::Cluster>>,
    /// By cluster.
    pub is_unreadable: Rc<Cell<[bool; 3]>>,
    /// By cluster: another Application is moving there.
    pub is_crowded: Rc<Cell<[bool; 3]>>,
    pub is_pool: bool,
    pub guards_data: bool,
    /// How often the chart has been published again.
    pub editions: u32,
    pub records: Records,
}

impl Management {
    pub fn new() -> Self {
        let mut rules = Rules::default();
        rules.make_key(Timestamp::UNIX_EPOCH);
        Self {
            rules: Rc::new(rules.into()),
            applications: Store::new(),
            releases: Store::new(),
            blocks: Store::new(),
            clusters: Store::new(),
            is_unreadable: Rc::default(),
            is_crowded: Rc::default(),
            is_pool: false,
            guards_data: false,
            editions: 0,
            records: Records::default(),
        }
    }

    pub fn join(&self, name: &str) {
        let region = if self.is_pool { POOL } else { name }.into();
        let values = serde_json::json!({"edits": 0}).as_object().cloned();
        self.clusters.insert(slipway_api::Cluster::new(
            name,
            ClusterSpec { region, values, ..ClusterSpec::default() },
        ));
    }

    pub fn application(&self) -> Option<Arc<Application>> {
        self.applications.find(|_| true)
    }

    /// The Application's own Releases, oldest first.
    pub fn owned(&self) -> Vec<Arc<Release>> {
        let Some(application) = self.application() else { return Vec::new() };
        let is_owned = |release: &&Arc<Release>| {
            release.owner("Application").is_some_and(|owner| owner.uid == application.uid())
        };
        let mut owned: Vec<_> = self.releases.all().iter().filter(is_owned).cloned().collect();
        owned.sort_by_cached_key(|release| {
            (release.generation(), release.spec.environment.as_template() == application.spec.template)
        });
        owned
    }

    pub fn contender(&self) -> Option<Arc<Release>> {
        self.owned().into_iter().rfind(|release| !release.is_terminating())
    }
}

/// One program's caches of one cluster's targets.
pub struct TargetViews {
    pub installations: View<InstallationTarget>,
    pub capacities: View<CapacityTarget>,
    pub traffic: View<TrafficTarget>,
}

impl TargetViews {
    pub fn of(cluster: &Cluster) -> Self {
        Self {
            installations: View::of(&cluster.installations),
            capacities: View::of(&cluster.capacities),
            traffic: View::of(&cluster.traffic),
        }
    }

    pub fn watches(&self) -> [&dyn Watch; 3] {
        [&self.installations, &self.capacities, &self.traffic]
    }

    /// The cached `Arc` stands for the `resourceVersion`, and a plan may have worked on a copy without the status.
    fn on_cached(&self, write: TargetWrite) -> Call {
        fn rebase<T: Target>(write: Write<T>, view: &View<T>, keep_status: fn(&mut T, &T)) -> Write<T> {
            let cached = view.get().into_iter().find(|it| it.name() == write.object().name());
            match (write, cached) {
                (Write::Update { from: read, mut to }, Some(from)) => {
                    if !Arc::ptr_eq(&read, &from) {
                        keep_status(&mut to, &from);
                    }
                    Write::Update { from, to }
                }
                (Write::Delete(_), Some(cached)) => Write::Delete(cached),
                (write, _) => write,
            }
        }
        Call::Target(match write {
            TargetWrite::Installation(it) => {
                TargetWrite::Installation(rebase(it, &self.installations, |to, from| {
                    to.status.clone_from(&from.status)
                }))
            }
            TargetWrite::Capacity(it) => TargetWrite::Capacity(rebase(it, &self.capacities, |to, from| {
                to.status.clone_from(&from.status)
            })),
            TargetWrite::Traffic(it) => {
                TargetWrite::Traffic(rebase(it, &self.traffic, |to, from| to.status.clone_from(&from.status)))
            }
        })
    }

    pub fn watch_of(&self, call: &Call) -> Option<&dyn Watch> {
        match call {
            Call::Target(TargetWrite::Installation(_)) => Some(&self.installations),
            Call::Target(TargetWrite::Capacity(_)) => Some(&self.capacities),
            Call::Target(TargetWrite::Traffic(_)) => Some(&self.traffic),
            _ => None,
        }
    }
}

pub struct Mgmt {
    pub applications: View<Application>,
    pub releases: View<Release>,
    pub blocks: View<RolloutBlock>,
    pub targets: [TargetViews; 3],
    pub links: [Link; 3],
    pub queries: Vec<Ticket>,
    pub measurements: Vec<Measurement>,
    clusters: Rc<Store<slipway_api::Cluster>>,
    is_unreadable: Rc<Cell<[bool; 3]>>,
    is_crowded: Rc<Cell<[bool; 3]>>,
    rules: Rc<RefCell<Rules>>,
    started: Timestamp,
}

impl Mgmt {
    pub fn start(management: &Management, clusters: &[Cluster; 3], now: Timestamp) -> Self {
        let mgmt = Self {
            applications: View::of(&management.applications),
            releases: View::of(&management.releases),
            blocks: View::of(&management.blocks),
            targets: clusters.each_ref().map(TargetViews::of),
            links: Default::default(),
            queries: Vec::new(),
            measurements: Vec::new(),
            clusters: management.clusters.clone(),
            is_unreadable: management.is_unreadable.clone(),
            is_crowded: management.is_crowded.clone(),
            rules: management.rules.clone(),
            started: now,
        };
        mgmt.watches().iter().for_each(|watch| watch.relist());
        mgmt
    }

    pub fn watches(&self) -> [&dyn Watch; 3] {
        [&self.applications, &self.releases, &self.blocks]
    }

    pub fn is_up(&self, cluster: usize) -> bool {
        matches!(self.links[cluster], Link::Up(_))
    }

    /// Notices that a cluster has come or gone. Returns whether it did.
    pub fn probe(&mut self, index: usize, cluster: &Cluster, now: Timestamp) -> bool {
        let link = match cluster.lease_ends {
            _ if cluster.is_partitioned || cluster.fails_watches => Link::Down(String::new()),
            Some(end) if end <= now => Link::Up(Agent::Stopped),
            _ => Link::Up(Agent::Running),
        };
        if link == self.links[index] || self.is_unreadable.get()[index] {
            return false;
        }
        let Some(joined) = self.clusters.find(|joined| joined.name() == cluster.name) else { return false };
        if !self.is_up(index) {
            self.targets[index].watches().iter().for_each(|watch| watch.relist());
        }
        self.links[index] = link;
        let agent_features = Some(AGENT_FEATURES.iter().map(|it| (*it).into()).collect());
        let health = health::Health { link: self.links[index].clone(), agent_features, ..Default::default() };
        if let Some(write) = health::status(&joined, &health, now) {
            self.clusters.swap(&joined, Some(write.object().clone()));
        }
        true
    }

    fn live_watches(&self) -> impl Iterator<Item = &dyn Watch> {
        self.watches().into_iter().chain(
            (0..3).filter(|cluster| self.is_up(*cluster)).flat_map(|cluster| self.targets[cluster].watches()),
        )
    }

    pub fn is_awaiting(&self) -> bool {
        self.watches().into_iter().any(Watch::is_awaiting)
    }

    pub fn is_behind(&self) -> bool {
        self.live_watches().any(Watch::is_behind)
    }

    pub fn view(&self, index: usize) -> ClusterView {
        let views = &self.targets[index];
        if self.is_unreadable.get()[index] {
            ClusterView::blind(Blindness::Unreadable(String::new()))
        } else if self.is_up(index) && views.watches().into_iter().any(Watch::is_awaiting) {
            ClusterView::blind(Blindness::Lagging)
        } else {
            let targets =
                Targets::by_release(views.installations.get(), views.capacities.get(), views.traffic.get());
            ClusterView::new(self.links[index].clone(), targets)
        }
    }

    pub fn snapshot(&self, now: Timestamp) -> Snapshot {
        let (application, rules) = (self.applications.get().pop(), self.rules.borrow());
        let (joined, is_unreadable) = (self.clusters.all(), self.is_unreadable.get());
        let mut snapshot = Snapshot {
            policy: rules.policy(application.as_deref()),
            leaders: rules
                .leaders
                .iter()
                .filter_map(|(name, it)| Some((name.clone(), Ok(it.clone()?))))
                .collect(),
            followers: rules.followers.clone(),
            application,
            releases: self.releases.get(),
            blocks: calendar::active(self.blocks.get(), now),
            clusters: joined.iter().zip(is_unreadable).filter(|it| !it.1).map(|it| it.0.clone()).collect(),
            probing_since: Some(self.started),
            measurements: self.measurements.clone(),
            ..Snapshot::default()
        };
        for (index, name) in CLUSTERS.into_iter().enumerate().take(joined.len()) {
            snapshot.add_view(name, self.view(index));
            if self.is_crowded.get()[index] {
                let turn = Turn { step: 0, stage: Stage::Moving, since: 0, yields: false };
                Arc::make_mut(&mut snapshot.queues)
                    .insert(name.into(), [Place { application: "other/one".into(), turn }].into());
            }
        }
        snapshot
    }

    pub fn plan_history(snapshot: &Snapshot, now: Timestamp) -> Vec<Call> {
        let mut answers = Answers::default();
        loop {
            let plan = application::plan(snapshot, &answers, now);
            let Some(chart) = plan.resolve else {
                return plan
                    .releases
                    .into_iter()
                    .map(Call::Release)
                    .chain(plan.application.map(Call::Application))
                    .collect();
            };
            answers.versions.insert(chart.clone(), Ok(chart.version));
        }
    }

    pub fn plan_rollout(
        &mut self,
        snapshot: &Snapshot,
        edition: u32,
        now: Timestamp,
    ) -> Vec<(Worker, Vec<Call>)> {
        let mut digests = ChartAnswers::new();
        loop {
            let mut plan = rollout::plan(snapshot, &digests, now);
            let Some(chart) = plan.pin else {
                plan.queries.retain(|query| !self.queries.contains(&query.ticket));
                self.queries.extend(plan.queries.into_iter().map(|query| query.ticket));
                self.measurements.retain(|_| !plan.releases.is_empty() || plan.is_partial);
                let mut targets = |(index, name)| {
                    Some((
                        Worker::Targets(index),
                        plan.targets
                            .remove::<str>(name)?
                            .into_iter()
                            .map(|it| self.targets[index].on_cached(it))
                            .collect(),
                    ))
                };
                let mut batches: Vec<_> = CLUSTERS.into_iter().enumerate().filter_map(&mut targets).collect();
                batches.push((Worker::Releases, plan.releases.into_iter().map(Call::Release).collect()));
                return batches;
            };
            digests.insert(chart, Ok(format!("digest{edition}")));
        }
    }
}
