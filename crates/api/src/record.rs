//! What a target remembers of its Release, so that a management cluster that has lost everything
//! can carry on where the last one stopped.

use serde::{Deserialize, Serialize};

use crate::{Meta, annotation};

/// The value of the `target.record` annotation, as JSON. Readers ignore fields that they do not know.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub version: u32,
    /// The UID of the Release.
    pub uid: String,
    pub generation: u32,
    /// See [`crate::Release::revision`].
    pub revision: u32,
    pub step: u16,
    pub complete: bool,
    pub clusters: String,
    /// As in the annotation `release.waves`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub waves: String,
    /// As in the annotation `release.relocations`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub relocations: String,
    /// The clusters that the fleet has gone on without, comma-joined. In those, `complete` is false.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub behind: String,
    /// Of two records' clusters, waves and relocations, those with the higher epoch count. 0 stands for none.
    pub epoch: i64,
    /// Of the chart's archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The Release's members have claims.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stateful: bool,
    /// The runs of `once` hooks that have succeeded in any cluster, comma-joined.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub once: String,
    /// The Release has won this cluster, and is the incumbent here for those after it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub won: bool,
    /// Under approvals: the [`crate::Environment::fingerprint`] that was let in here, as far as `step`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The newest Release, if that is aborted. Its own targets go, so the others remember it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub aborted: Option<Aborted>,
    /// What the Release was to hold in this cluster.
    pub percent: u8,
    pub weight: i32,
    /// Names the plan that last wrote the target. Rewriting it makes a late write of an older plan fail.
    pub plan: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Aborted {
    pub uid: String,
    /// Of its environment.
    pub hash: String,
    pub generation: u32,
    pub revision: u32,
}

impl Record {
    pub const VERSION: u32 = 1;

    pub fn of(target: &impl Meta) -> Option<Self> {
        let record: Self = serde_json::from_str(target.annotation(annotation::TARGET_RECORD)?).ok()?;
        (record.version >= 1).then_some(record)
    }

    /// The entries of `clusters`.
    pub fn cluster_names(&self) -> impl Iterator<Item = &str> {
        self.clusters.split(',').filter(|name| !name.is_empty())
    }

    pub fn newest(records: impl IntoIterator<Item = Self>) -> Option<Self> {
        records.into_iter().max_by_key(|record| (record.revision, record.complete, record.generation))
    }

    /// With the clusters, waves and relocations of whichever has the highest epoch. Those without one have no
    /// order, so the clusters of all count.
    pub fn with_placement_of(self, others: &[Self]) -> Self {
        let all = |list: fn(&Self) -> &str| {
            let peers = others.iter().filter(|it| it.revision == self.revision);
            crate::meta::join(peers.flat_map(|it| list(it).split(',')).filter(|entry| !entry.is_empty()))
        };
        match others.iter().max_by_key(|it| it.epoch).cloned() {
            Some(Self { epoch: 0, .. }) if self.epoch == 0 => {
                Self { clusters: all(|it| &it.clusters), waves: all(|it| &it.waves), ..self }
            }
            Some(Self { clusters, waves, relocations, epoch, .. }) => {
                Self { clusters, waves, relocations, epoch, ..self }
            }
            None => self,
        }
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}
