//! The annotation `release.state`: all that `mgmt` remembers of a Release and cannot work out again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::clock::Clock;
use super::lag::Lag;
use super::placement::Placement;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    pub(super) version: u32,
    /// A hash of the annotations that earlier releases read, as they were written beside this.
    pub(super) legacy: String,
    /// The Release that it was written for. A restored one has another UID.
    pub uid: String,
    pub placement: Placement,
    pub complete: bool,
    /// Its members have claims.
    pub stateful: bool,
    /// Of the chart's archive.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The revision of the targets that it took over after a rebuild or a restore.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub clock: Option<Clock>,
    /// The clusters that have not answered since the Application was made, or made again.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unrecovered: BTreeSet<String>,
    /// The clusters that it has gone on without.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub behind: BTreeMap<String, Lag>,
    /// The older remnants, by name, for when their clusters cannot be seen.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub remnants: BTreeMap<String, Remnant>,
    /// The runs of its `once` hooks that a cluster has reached.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub once: BTreeMap<String, Run>,
    /// An earlier management cluster may have run it, and started such a hook.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub may_have_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub cluster: String,
    pub done: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Remnant {
    pub uid: String,
    pub generation: i64,
    pub hash: Option<String>,
    pub complete: bool,
    pub stateful: bool,
    /// Where it stays, and whether it has won there.
    pub clusters: BTreeMap<String, bool>,
}
