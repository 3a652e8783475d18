//! How far a cluster has come that the fleet has gone on without.

use serde::{Deserialize, Serialize};
use slipway_api::{Record, meta};

use super::clock::{Clock, Failure};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Lag {
    /// What runs there stays.
    Skipped,
    /// It walks the steps by itself, on a clock of its own.
    CatchingUp(Clock),
    /// That has failed, so it returns to its incumbent until a person retries.
    WentBack(Failure),
}

impl Lag {
    pub fn own_clock(&self) -> Option<&Clock> {
        if let Self::CatchingUp(clock) = self { Some(clock) } else { None }
    }

    /// The clusters that these records, each with the cluster that it is from, show to be behind. One whose own
    /// record is complete has caught up since.
    pub fn recorded(records: &[(&str, Record)]) -> Vec<String> {
        let listed = meta::join(records.iter().flat_map(|(_, it)| it.behind.split(',')));
        let has_caught_up = |name: &str| records.iter().any(|(home, it)| *home == name && it.complete);
        listed.split(',').filter(|it| !it.is_empty() && !has_caught_up(it)).map(Into::into).collect()
    }
}
