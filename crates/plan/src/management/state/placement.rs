//! Where a Release is, cluster by cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    /// Of two placements of one Release, the higher counts. A change has its time in milliseconds. A first
    /// choice has that time's negative, since one that is made after a rebuild must lose to the original.
    /// 0 stands for one that was stored without an epoch.
    pub epoch: i64,
    /// Every cluster that may hold its targets.
    pub clusters: BTreeMap<String, ClusterState>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ClusterState {
    #[serde(skip_serializing_if = "Presence::is_active")]
    pub presence: Presence,
    /// The steps with `clusters` that cover it. They are settled when it is chosen, so that no drain, join
    /// or new label takes it out of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waves: Option<BTreeSet<i32>>,
    /// The Release has had all its traffic.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub won: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Presence {
    #[default]
    Active,
    /// Holds the clusters that it replaces. One that has just joined replaces none.
    Filling(BTreeSet<String>),
    /// It is emptied once the others have grown.
    Leaving,
    /// Its replacement is full, so it is emptied whatever else waits.
    Replaced,
}

impl Presence {
    fn is_active(&self) -> bool {
        *self == Self::Active
    }

    pub fn is_chosen(&self) -> bool {
        matches!(self, Self::Active | Self::Filling(_))
    }
}

impl From<Presence> for ClusterState {
    fn from(presence: Presence) -> Self {
        Self { presence, ..Self::default() }
    }
}

impl Placement {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.clusters.keys().map(String::as_str)
    }

    pub fn contains(&self, cluster: &str) -> bool {
        self.clusters.contains_key(cluster)
    }

    pub fn presence(&self, cluster: &str) -> Option<&Presence> {
        self.clusters.get(cluster).map(|it| &it.presence)
    }

    /// The clusters that it should run in.
    pub fn chosen(&self) -> impl Iterator<Item = &str> + Clone {
        self.clusters.iter().filter(|(_, it)| it.presence.is_chosen()).map(|(name, _)| name.as_str())
    }

    pub fn is_chosen(&self, cluster: &str) -> bool {
        self.presence(cluster).is_some_and(Presence::is_chosen)
    }

    pub fn has_no_choice(&self) -> bool {
        self.chosen().next().is_none()
    }

    pub fn fills(&self, cluster: &str) -> bool {
        matches!(self.presence(cluster), Some(Presence::Filling(_)))
    }

    pub fn replaced_by(&self, cluster: &str) -> impl Iterator<Item = &str> {
        let replaced =
            if let Some(Presence::Filling(old)) = self.presence(cluster) { Some(old) } else { None };
        replaced.into_iter().flatten().map(String::as_str)
    }

    pub fn awaits_replacement(&self, cluster: &str) -> bool {
        self.clusters
            .values()
            .any(|it| matches!(&it.presence, Presence::Filling(old) if old.contains(cluster)))
    }
}
