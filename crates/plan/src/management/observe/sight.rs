//! How much `mgmt` can see of one Application in one cluster.

use std::collections::BTreeMap;

use super::health::{Agent, Link};
use super::targets::Targets;
use crate::Timestamp;

#[derive(Clone, Debug)]
pub struct ClusterView {
    pub sight: Sight,
    /// Why the cluster refused the last write, if it did.
    pub refusal: Option<Refusal>,
    /// Its API server is slow to answer, and this Application's writes queue behind those of others.
    pub is_busy: bool,
    /// When this `mgmt` last saw it well, if another shard writes the Cluster's status.
    pub last_well: Option<Timestamp>,
}

/// The targets are by Release name.
#[derive(Clone, Debug)]
pub enum Sight {
    Live(BTreeMap<String, Targets>),
    /// No agent runs, so no status is evidence.
    SpecsOnly(BTreeMap<String, Targets>),
    Blind(Blindness),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Blindness {
    Connecting,
    /// The watch has yet to show a write of ours.
    Lagging,
    Unreachable(String),
    /// Its Cluster cannot be decoded.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The namespace does not exist there, or is being deleted.
    NoNamespace,
    Other(String),
}

impl ClusterView {
    pub(super) const EMPTY: &Self =
        &Self { sight: Sight::Live(BTreeMap::new()), refusal: None, is_busy: false, last_well: None };

    pub fn new(link: Link, mut targets: BTreeMap<String, Targets>) -> Self {
        let sight = match link {
            Link::Up(Agent::Running) => Sight::Live(targets),
            Link::Up(Agent::Stopped | Agent::Unseen) => {
                targets.values_mut().for_each(Targets::void_statuses);
                Sight::SpecsOnly(targets)
            }
            Link::Connecting => Sight::Blind(Blindness::Connecting),
            Link::Down(cause) => Sight::Blind(Blindness::Unreachable(cause)),
        };
        Self { sight, refusal: None, is_busy: false, last_well: None }
    }

    pub fn blind(cause: Blindness) -> Self {
        Self { sight: Sight::Blind(cause), refusal: None, is_busy: false, last_well: None }
    }

    pub fn targets(&self) -> Result<&BTreeMap<String, Targets>, &Blindness> {
        match &self.sight {
            Sight::Live(targets) | Sight::SpecsOnly(targets) => Ok(targets),
            Sight::Blind(cause) => Err(cause),
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.sight, Sight::Live(_))
    }

    /// Whether it is blind only for a moment: it soon answers, or counts as unreachable.
    pub fn is_pending(&self) -> bool {
        matches!(self.sight, Sight::Blind(Blindness::Connecting | Blindness::Lagging))
    }
}

impl std::fmt::Display for Blindness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Connecting => f.write_str("connecting to the cluster"),
            Self::Lagging => f.write_str("the watch of the cluster is behind"),
            Self::Unreachable(cause) => write!(f, "the cluster is unreachable: {cause}"),
            Self::Unreadable(cause) => write!(f, "{cause}; correct that Cluster"),
        }
    }
}
