//! What `mgmt` knows of one Application when it plans.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_api::{Application, Cluster, Meta, Release, RolloutBlock};

use super::answers::Measurement;
use super::known::Known;
use super::leaders::Leaders;
use super::policy::Policy;
use super::sight::{Blindness, ClusterView, Sight};
use super::turns::Place;
use crate::Timestamp;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub application: Option<Arc<Application>>,
    pub releases: Vec<Arc<Release>>,
    /// The blocks of the Application's namespace and the global ones, as far as they are active.
    pub blocks: Vec<Arc<RolloutBlock>>,
    /// Every Cluster that can be read.
    pub clusters: Arc<[Arc<Cluster>]>,
    /// One for every Cluster, readable or not, but for those that are live and have nothing to show.
    pub views: BTreeMap<String, ClusterView>,
    /// Our CRDs are being deleted, or the namespace of an Application that orphans its workloads is.
    /// The deletions that follow are no order to remove anything.
    pub api_removed: bool,
    /// Since when this `mgmt` has tried the clusters. What a Cluster says of the time before is hearsay.
    pub probing_since: Option<Timestamp>,
    pub measurements: Vec<Measurement>,
    /// By cluster: the Applications that move there, or wait to. It is at least as new as `releases`.
    pub queues: Arc<BTreeMap<String, Arc<[Place]>>>,
    pub policy: Policy,
    pub leaders: Leaders,
    /// The Releases of the Applications that come after it. They are needed only while it has a cluster to empty.
    pub followers: Vec<Arc<Release>>,
}

impl Snapshot {
    pub fn add_view(&mut self, cluster: &str, view: ClusterView) {
        if view.refusal.is_some()
            || view.is_busy
            || !matches!(&view.sight, Sight::Live(targets) if targets.is_empty())
        {
            self.views.insert(cluster.into(), view);
        }
    }

    pub(crate) fn cluster(&self, name: &str) -> Known<'_, &Cluster> {
        match self.views.get(name).map(|view| &view.sight) {
            Some(Sight::Blind(Blindness::Unreadable(cause))) => Known::Unknown(cause),
            _ => self.readable(name).map_or(Known::Absent, Known::Present),
        }
    }

    /// They may come in any order. `mgmt` sorts them, and so finds one of 500 in nine looks.
    fn readable(&self, name: &str) -> Option<&Cluster> {
        let sorted = self.clusters.binary_search_by(|it| it.name().cmp(name)).ok();
        let place = sorted.or_else(|| self.clusters.iter().position(|it| it.name() == name))?;
        self.clusters.get(place).map(|it| &**it)
    }

    /// An outage counts from no earlier than this, whatever the Cluster says.
    pub(crate) fn doubted_since(&self, cluster: &str) -> Timestamp {
        self.probing_since.max(self.views.get(cluster).and_then(|it| it.last_well)).unwrap_or(Timestamp::MIN)
    }

    pub(crate) fn is_suspended(&self, cluster: &str) -> bool {
        matches!(self.cluster(cluster), Known::Present(it) if it.spec.suspended)
    }

    pub(crate) fn max_rollouts(&self, cluster: &str) -> Option<usize> {
        let Known::Present(cluster) = self.cluster(cluster) else { return None };
        cluster.spec.max_rollouts?.try_into().ok()
    }

    /// The places of the other Applications in that cluster's queue, if it has a `maxRollouts`.
    pub(crate) fn rivals(&self, cluster: &str) -> impl Iterator<Item = &Place> + Clone {
        let own = self.application.as_ref().map(|it| it.qualified_name());
        let all = self.max_rollouts(cluster).and(self.queues.get(cluster)).map_or(&[][..], |it| it);
        all.iter().filter(move |it| Some(&it.application) != own.as_ref())
    }

    /// `None` if no such Cluster is joined.
    pub(crate) fn view(&self, cluster: &str) -> Option<&ClusterView> {
        self.views.get(cluster).or_else(|| self.readable(cluster).map(|_| ClusterView::EMPTY))
    }

    pub(crate) fn is_blind(&self, cluster: &str) -> bool {
        self.views.get(cluster).is_some_and(|view| view.targets().is_err())
    }

    /// Whether targets may turn up at any moment.
    pub(crate) fn is_pending(&self) -> bool {
        self.views.values().any(ClusterView::is_pending)
    }

    pub fn is_lagging(&self) -> bool {
        self.views.values().any(|view| matches!(view.sight, Sight::Blind(Blindness::Lagging)))
    }
}
