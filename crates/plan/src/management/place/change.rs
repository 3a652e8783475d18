//! The one place where a Release's clusters change, whoever asks.

use std::collections::BTreeSet;
use std::sync::Arc;

use slipway_api::meta::join;
use slipway_api::{Release, Write, annotation};

use super::waves;
use crate::Timestamp;
use crate::common::draft::Draft;
use crate::management::history::version::Version;
use crate::management::observe::snapshot::Snapshot;
use crate::management::permit::data::Homes;
use crate::management::permit::holds::{Action, Hold, permit};
use crate::management::state::placement::{ClusterState, Placement, Presence};
use crate::management::state::record::State;
use crate::management::state::stored::{self, Source};

/// What someone has decided. It needs a permit.
pub enum Change<'a> {
    /// A first choice, or an edit of the list.
    Choose(BTreeSet<&'a str>),
    Join(&'a str),
    /// A join, to take a cluster back from an aborted Release that had joined it alone.
    TakeBack(&'a str),
    /// Starts to fill `new`. `old` stays meanwhile.
    Replace {
        old: &'a str,
        new: &'a str,
    },
    /// A dead cluster leaves the list before its replacement is full.
    GiveUp(&'a str),
    Filled(&'a str),
    /// What this cluster was to replace is well again.
    CallOff(&'a str),
    /// The Release has nothing to fill this cluster with.
    SkipFilling(&'a str),
    /// The Release has nothing in this cluster that would need its replacement.
    LetGo(&'a str),
}

/// What the clusters have shown to be so already.
pub enum Finding<'a> {
    /// It has targets there.
    Targets(&'a str),
    Uninstalled(&'a str),
    Won(&'a str),
    /// Its targets record this, and know better.
    Recorded(Placement),
}

/// The next version of a Release.
pub struct Edit<'a> {
    pub version: &'a Version<'a>,
    pub release: Draft<'a, Release>,
    pub state: State,
    snapshot: &'a Snapshot,
}

impl<'a> Edit<'a> {
    pub fn of(snapshot: &'a Snapshot, version: &'a Version<'a>, release: &'a Arc<Release>) -> Self {
        Self { version, release: Draft::of(release), state: version.state.clone(), snapshot }
    }

    pub fn placement(&self) -> &Placement {
        &self.state.placement
    }

    /// Whether `release.clusters` asks for nothing new.
    pub fn is_as_listed(&self) -> bool {
        self.placement().chosen().eq(self.release.chosen_clusters())
    }

    pub fn may(&self, change: &Change, holds: &[Hold], homes: &Homes) -> Result<(), Hold> {
        let (action, data) = match change {
            Change::Choose(clusters) => (Action::Place, homes.hold(|home| clusters.contains(home))),
            Change::Join(_) => (Action::Place, None),
            Change::TakeBack(_) => (Action::Return, None),
            Change::Replace { old, .. } | Change::GiveUp(old) | Change::LetGo(old) => {
                (Action::Replace, homes.hold(|home| home != *old))
            }
            Change::Filled(new) | Change::SkipFilling(new) => (
                Action::Replace,
                homes.hold(|home| !self.placement().replaced_by(new).any(|old| old == home)),
            ),
            Change::CallOff(_) => (Action::Replace, None),
        };
        let own = self.version.unreadable().cloned().map(Hold::Unreadable);
        permit(action, holds.iter().chain(&own).chain(&data)).map_err(Hold::clone)
    }

    pub fn change(
        &mut self,
        change: Change,
        holds: &[Hold],
        homes: &Homes,
        now: Timestamp,
    ) -> Result<(), Hold> {
        self.may(&change, holds, homes)?;
        // An edit of the list that is being held stays, and follows the change.
        let is_pending = !self.is_as_listed() && !matches!(change, Change::Choose(_));
        let before = self.placement().clone();
        let (placement, now) = (&mut self.state.placement, now.as_millisecond());
        placement.epoch = match placement.has_no_choice() {
            true => -1 - now,
            false => placement.epoch.saturating_add(1).max(now).max(1),
        };
        apply(change, placement);
        let (listed, after) = (self.release.chosen_clusters(), self.placement());
        let kept = listed.iter().copied().filter(|it| after.is_chosen(it) || !before.is_chosen(it));
        let added = after.chosen().filter(|it| !before.is_chosen(it) && !listed.is_empty());
        let followed = join(kept.chain(added));
        let list = if is_pending { followed } else { join(after.chosen()) };
        self.release.annotate(annotation::CLUSTERS, list);
        Ok(())
    }

    pub fn find(&mut self, finding: Finding) {
        let has_no_choice = self.placement().has_no_choice();
        let follows = has_no_choice || self.is_as_listed();
        let placement = &mut self.state.placement;
        match finding {
            // Until a choice is made, it stays where it is.
            Finding::Targets(cluster) if !placement.contains(cluster) => {
                let stays = self.version.has_run
                    && self.version.placement().clusters.is_empty()
                    && self.release.chosen_clusters().is_empty();
                let presence = if stays { Presence::Active } else { Presence::Leaving };
                placement.clusters.insert(cluster.into(), presence.into());
            }
            Finding::Targets(_) => {}
            Finding::Uninstalled(cluster) => {
                let mut listed = self.release.chosen_clusters();
                // The list of a deleted Release outlasts its clusters, and must not name both ends of a drain.
                if placement.replaced_by(cluster).any(|old| listed.contains(old)) && listed.remove(cluster) {
                    let list = join(listed);
                    self.release.annotate(annotation::CLUSTERS, list);
                }
                placement.clusters.remove(cluster);
            }
            Finding::Won(cluster) => {
                placement.clusters.get_mut(cluster).into_iter().for_each(|it| it.won = true)
            }
            Finding::Recorded(recorded) => {
                for (name, own) in std::mem::replace(placement, recorded).clusters {
                    let state = placement.clusters.entry(name).or_insert(Presence::Leaving.into());
                    state.won = own.won;
                }
                if follows {
                    self.release.annotate(annotation::CLUSTERS, join(self.state.placement.chosen()));
                }
            }
        }
    }

    /// The update, unless it changes nothing.
    pub fn finish(self) -> Option<Write<Release>> {
        let Self { version, mut release, mut state, snapshot } = self;
        waves::assign(&mut state.placement, &release.spec.environment.strategy, snapshot);
        if state.placement.names().ne(version.placement().names())
            && let Ok(contributions) = version.contributions()
        {
            contributions.clone().follow(snapshot, &mut release, [version.placement(), &state.placement]);
        }
        if state != version.state || version.is_outdated || version.source == Source::Legacy {
            stored::write(&mut release, state, &version.source);
        }
        release.finish()
    }
}

fn apply(change: Change, placement: &mut Placement) {
    let replaced_by = |cluster| BTreeSet::from_iter(placement.replaced_by(cluster).map(String::from));
    let changed: Vec<(String, ClusterState)> = match change {
        Change::Choose(clusters) => {
            let leaving =
                placement.chosen().filter(|name| !clusters.contains(name)).map(|it| (it, Presence::Leaving));
            let new =
                clusters.iter().filter(|name| !placement.is_chosen(name)).map(|it| (*it, Presence::Active));
            // A recorded list may have dropped it a moment ago.
            let won = |name| clusters.contains(name) && placement.clusters.get(name).is_some_and(|it| it.won);
            let state = |(name, presence): (_, Presence)| {
                (String::from(name), ClusterState { won: won(name), ..presence.into() })
            };
            leaving.chain(new).map(state).collect()
        }
        Change::Join(new) | Change::TakeBack(new) => vec![(new.into(), Presence::Filling([].into()).into())],
        Change::Replace { old, new } => {
            // A cluster that was itself being filled hands its task on.
            let replaced = replaced_by(old).into_iter().filter(|it| it != new).chain([old.into()]).collect();
            vec![
                (new.into(), with(placement, old, Presence::Filling(replaced))),
                (old.into(), with(placement, old, Presence::Active)),
            ]
        }
        Change::GiveUp(old) => vec![(old.into(), Presence::Leaving.into())],
        Change::Filled(new) | Change::SkipFilling(new) => {
            let presence =
                if matches!(change, Change::Filled(_)) { Presence::Replaced } else { Presence::Leaving };
            let replaced = replaced_by(new).into_iter().filter(|old| placement.contains(old));
            let filled = (new.into(), with(placement, new, Presence::Active));
            replaced.map(|old| (old, presence.clone().into())).chain([filled]).collect()
        }
        Change::LetGo(old) => {
            let without = |new| {
                let rest = replaced_by(new).into_iter().filter(|it| it != old).collect();
                (String::from(new), with(placement, new, Presence::Filling(rest)))
            };
            placement.names().filter(|new| replaced_by(new).contains(old)).map(without).collect()
        }
        Change::CallOff(new) => vec![(new.into(), Presence::Replaced.into())],
    };
    placement.clusters.extend(changed);
}

/// The waves of `cluster`, and its being won, go along.
fn with(placement: &Placement, cluster: &str, presence: Presence) -> ClusterState {
    ClusterState { presence, ..placement.clusters.get(cluster).cloned().unwrap_or_default() }
}
