//! Where stateful members have their data, which no action leaves behind unasked.

use std::collections::BTreeSet;

use slipway_api::meta::join;

use super::holds::Hold;
use crate::management::history::lineage::Lineage;
use crate::management::observe::snapshot::Snapshot;
use crate::management::state::placement::Presence;

/// The clusters that a Release has to stay in.
#[derive(Default)]
pub struct Homes<'a>(pub BTreeSet<&'a str>);

impl<'a> Homes<'a> {
    /// Those of the version at `index`, and of all back to the newest complete one. Deleting a Cluster gives it up.
    pub fn of(snapshot: &Snapshot, lineage: &'a Lineage, index: usize) -> Self {
        if lineage.application.may_leave_data() {
            return Self::default();
        }
        let since = lineage.incumbent_of(lineage.versions.len()).unwrap_or(0);
        let versions = lineage.versions.iter().take(index.saturating_add(1)).skip(since.min(index));
        let mut homes = BTreeSet::new();
        for version in versions.filter(|it| it.is_stateful() && !it.deleted && !it.withdrawn) {
            for (name, state) in &version.placement().clusters {
                let still_runs =
                    || version.targets.get(&**name).is_some_and(|it| it.is_stateful() && it.hold_something());
                if state.presence.is_chosen() || (state.presence == Presence::Leaving && still_runs()) {
                    homes.insert(name.as_str());
                }
            }
            // A remnant has no targets where it has yet to catch up.
            let listed = version.record.iter().flat_map(|it| it.cluster_names());
            homes.extend(listed.filter(|it| version.lag(it).is_some()));
        }
        homes.retain(|home| snapshot.view(home).is_some());
        Self(homes)
    }

    pub fn left(&self, stays: impl Fn(&str) -> bool) -> impl Iterator<Item = &'a str> {
        self.0.iter().copied().filter(move |home| !stays(home))
    }

    pub fn hold(&self, stays: impl Fn(&str) -> bool) -> Option<Hold> {
        Some(join(self.left(stays))).filter(|left| !left.is_empty()).map(Hold::LeavesData)
    }
}
