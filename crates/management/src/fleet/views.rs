//! What the clusters show of one Application. Only those are looked at that it uses, or that are not well.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use slipway_api::{Cluster, Meta};
use slipway_plan::management::observe::health::{Agent, Health, Link};
use slipway_plan::management::observe::sight::{Blindness, ClusterView};
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_runtime::cache::{Cache, Unusable};
use slipway_runtime::leadership::shard;
use slipway_runtime::now;

use super::{Fleet, Joined, Member, State};

/// What all Applications' snapshots have in common.
pub struct Roster {
    /// By name.
    clusters: Arc<[Arc<Cluster>]>,
    names: HashSet<String>,
    unwell: BTreeSet<String>,
    /// Each with the cause.
    unreadable: Vec<(String, String)>,
}

impl Roster {
    fn of(cache: &Cache<Cluster>, members: &BTreeMap<String, Joined>) -> Self {
        let (mut clusters, unreadable) = cache.sorted();
        clusters.sort_by(|a, b| a.name().cmp(b.name()));
        let names = HashSet::from_iter(clusters.iter().map(|it| it.name().to_owned()));
        let is_well = |joined: &Joined| joined.member.state.read().health.link == Link::Up(Agent::Running);
        Self {
            unwell: names.iter().filter(|name| !members.get(*name).is_some_and(is_well)).cloned().collect(),
            unreadable: unreadable
                .into_iter()
                .map(|(it, cause)| (it.name.unwrap_or_default(), cause))
                .collect(),
            clusters: clusters.into(),
            names,
        }
    }
}

impl Fleet {
    pub fn describe(&self, key: &str, clusters: &Cache<Cluster>, snapshot: &mut Snapshot) {
        let members = self.members.read();
        let roster = self.roster.lock().get_or_insert_with(|| Roster::of(clusters, &members).into()).clone();
        // Held throughout, so that a use that is noted meanwhile is not struck off.
        let mut uses = self.uses.lock();
        let (key, mut used) = uses.remove_entry(key).unwrap_or_else(|| (key.into(), BTreeSet::new()));
        used.retain(|name| members.get(name).is_some_and(|it| !it.member.has_nothing_of(&key)));
        for name in used.union(&roster.unwell).filter(|name| roster.names.contains(*name)) {
            let view = members.get(name).map(|joined| joined.member.view(&key));
            snapshot.add_view(name, view.unwrap_or(ClusterView::blind(Blindness::Connecting)));
        }
        uses.extend((!used.is_empty()).then_some((key, used)));
        for (name, cause) in &roster.unreadable {
            snapshot.add_view(name, ClusterView::blind(Blindness::Unreadable(cause.clone())));
        }
        snapshot.clusters = roster.clusters.clone();
        snapshot.probing_since = Some(*self.probing_since.get_or_init(now));
    }

    /// A Cluster or a link has changed.
    pub fn note_change(&self) {
        *self.roster.lock() = None;
    }

    pub(super) fn note_use(&self, key: &str, cluster: &str) {
        self.uses.lock().entry(key.into()).or_default().insert(cluster.into());
    }

    pub(super) fn used_by(&self, key: &str) -> Vec<Arc<Member>> {
        let (members, uses) = (self.members.read(), self.uses.lock());
        uses.get(key)
            .into_iter()
            .flatten()
            .filter_map(|name| Some(members.get(name)?.member.clone()))
            .collect()
    }

    pub(super) fn users_of(&self, cluster: &str) -> Vec<String> {
        self.uses
            .lock()
            .iter()
            .filter(|(_, used)| used.contains(cluster))
            .map(|(key, _)| key.clone())
            .collect()
    }
}

impl Member {
    fn view(&self, key: &str) -> ClusterView {
        let State { health: Health { link, .. }, session, .. } = &*self.state.read();
        match session.as_ref().map(|session| session.targets(key)).transpose() {
            Ok(targets) => ClusterView {
                refusal: self.lanes.lock().get(key).and_then(|lane| lane.refusal.clone()),
                is_busy: self.window.lock().is_queued(key),
                last_well: self.last_well.lock().filter(|_| !shard().is_first()),
                ..ClusterView::new(link.clone(), targets.unwrap_or_default())
            },
            Err(Unusable::Undecodable(cause)) => ClusterView::blind(Blindness::Unreachable(cause)),
            Err(Unusable::Behind) => ClusterView::blind(Blindness::Lagging),
        }
    }

    /// Not known while the link is down.
    fn has_nothing_of(&self, key: &str) -> bool {
        self.state.read().session.as_ref().is_some_and(|session| session.has_nothing_of(key))
            && !self.lanes.lock().contains_key(key)
            && !self.window.lock().knows(key)
    }
}
