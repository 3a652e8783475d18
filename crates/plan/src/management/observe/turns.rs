//! The annotation `release.turns`: a Release's places in the clusters' queues. It stands apart from the record
//! because the rollouts of other Applications read it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use slipway_api::{Meta, annotation};

use crate::Timestamp;
use crate::common::time::time;

const VERSION: u32 = 1;

/// By cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Turns {
    version: u32,
    pub clusters: BTreeMap<String, Turn>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub step: i32,
    pub stage: Stage,
    /// When it joined the queue, and then when it began to move, in milliseconds since 1970.
    pub since: i64,
    /// Its Release has failed, and has no incumbent to go back to. It moves only while nobody else waits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub yields: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Stage {
    Waiting,
    /// It has seen a free place, and takes it if no rival has claimed it by the time that this is stored.
    Claimed,
    Moving,
    /// The cluster has met the step, and holds no place any more.
    Met,
}

/// One Application in one cluster's queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// `namespace/name`.
    pub application: String,
    pub turn: Turn,
}

impl Turns {
    /// One that cannot be read gives no right to move, and its Release queues again.
    pub fn of(release: &impl Meta) -> Self {
        let text = release.annotation(annotation::TURNS).filter(|_| !release.is_terminating());
        let stored = text.and_then(|text| serde_json::from_str::<Self>(text).ok());
        stored.filter(|it| it.version == VERSION).unwrap_or_default()
    }

    /// The clusters in which it holds a place, or waits for one.
    pub fn open(&self) -> impl Iterator<Item = (&str, Turn)> {
        self.clusters.iter().filter(|(_, it)| it.stage < Stage::Met).map(|(name, it)| (name.as_str(), *it))
    }

    /// When a cluster last got its turn.
    pub(crate) fn last_begun(&self) -> Option<Timestamp> {
        self.clusters.values().filter(|it| it.stage >= Stage::Moving).map(|it| time(it.since)).max()
    }

    pub(crate) fn stage(&self, cluster: &str, step: i32) -> Option<Stage> {
        self.clusters.get(cluster).filter(|it| it.step == step).map(|it| it.stage)
    }

    pub(crate) fn encode(clusters: BTreeMap<String, Turn>) -> String {
        serde_json::json!(Self { version: VERSION, clusters }).to_string()
    }
}

impl Place {
    /// The lower moves first.
    pub(crate) fn rank(&self) -> (bool, i64, &str) {
        (self.turn.yields, self.turn.since, &self.application)
    }

    /// Those that have yet to move, in their order.
    pub(crate) fn line<'p>(places: impl IntoIterator<Item = &'p Self>) -> Vec<&'p Self> {
        let mut line = Vec::from_iter(places.into_iter().filter(|it| it.turn.stage < Stage::Moving));
        line.sort_by_key(|it| it.rank());
        line
    }

    /// The Applications that a change of the queue may let move or make yield, or that now wait behind another.
    /// To wake all would cost the square of the queue's length.
    pub fn stirred<'p>(before: &[Self], after: &'p [Self], most: usize) -> Vec<&'p str> {
        let (old, new) = (Self::line(before), Self::line(after));
        let neighbours =
            BTreeSet::from_iter(old.windows(2).map(|it| (&it[0].application, &it[1].application)));
        let is_stirred = |(index, it): &(usize, &&Self)| {
            *index < most.max(1)
                || it.turn.stage == Stage::Claimed
                || !neighbours.contains(&(&new[index - 1].application, &it.application))
        };
        let may_yield = after.iter().filter(|it| it.turn.yields && it.turn.stage == Stage::Moving);
        let in_line = new.iter().enumerate().filter(is_stirred).map(|(_, it)| *it);
        in_line.chain(may_yield).map(|it| it.application.as_str()).collect()
    }
}
