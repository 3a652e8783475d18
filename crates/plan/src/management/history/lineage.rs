//! An Application's versions in order, and which of them a rollout starts from.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_api::{Application, Meta, Release, annotation};

use super::clearance::{self, Clearance};
use super::version::Version;
use super::{behind, remnants};
use crate::common::rollback::Rollback;
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::Targets;

pub struct Lineage<'a> {
    pub application: &'a Arc<Application>,
    /// Oldest first.
    pub versions: Vec<Version<'a>>,
}

impl<'a> Lineage<'a> {
    pub fn of(snapshot: &'a Snapshot, application: &'a Arc<Application>) -> Self {
        let mut found: BTreeMap<&str, BTreeMap<&str, &Targets>> = BTreeMap::new();
        for (cluster, view) in &snapshot.views {
            for (name, targets) in view.targets().into_iter().flatten() {
                found.entry(name).or_default().insert(cluster, targets);
            }
        }
        let with_targets =
            |it: &'a Arc<Release>| Version::of(it, found.remove(it.name()).unwrap_or_default());
        let mut versions = Vec::from_iter(snapshot.releases.iter().map(with_targets));
        versions.extend(remnants::all(snapshot, &versions, found));

        if clearance::is_guarded(snapshot, application) {
            note_clearances(snapshot, application, &mut versions);
        }

        let accepted = application.annotation_list(annotation::ACCEPTED_DELETIONS);
        for version in &mut versions {
            let is_own =
                |it: &Targets| it.record().is_none_or(|record| !accepted.contains(record.uid.as_str()));
            version.has_run = version.complete
                || version.release.is_some_and(|it| it.achieved_step().is_some())
                || version.targets.values().any(|it| it.may_hold_something() && is_own(it));
            let uid = version.release.map_or(&*version.state.uid, |release| release.uid());
            version.deleted = version.release.is_none_or(|release| release.is_terminating())
                && (application.is_terminating() || accepted.contains(uid));
        }
        // Two racing creations can share a generation. The one that the template asks for is the newer.
        let template = &application.spec.template;
        let asked_for = |it: &Version| {
            it.release
                .map_or_else(|| it.hash == Some(template.hash()), |it| it.spec.environment.same_as(template))
        };
        versions.sort_by(|a, b| {
            let rank = |version: &Version| (version.generation, version.release.is_some());
            rank(a).cmp(&rank(b)).then_with(|| asked_for(a).cmp(&asked_for(b))).then(a.name.cmp(&b.name))
        });
        behind::forget_overtaken(&mut versions);
        apply_held_rollbacks(&mut versions);
        behind::note_overtaken(&mut versions);
        let mut has_incumbent = false;
        for version in &mut versions {
            version.withdrawn = has_incumbent && version.is_aborted();
            has_incumbent |= version.complete && !version.deleted;
        }
        let mut lineage = Self { application, versions };
        let lead = lineage.lead();
        behind::forget_arrived(&mut lineage.versions, lead);
        lineage
    }

    /// The Releases, oldest first.
    pub fn releases(&self) -> impl DoubleEndedIterator<Item = (&Version<'a>, &'a Arc<Release>)> + Clone {
        self.versions.iter().filter_map(|version| Some((version, version.release?)))
    }

    /// The newest remnant that runs and is newer than `generation`. Until a Release takes it over or
    /// succeeds it, the older Releases know less than the clusters do.
    pub fn remnant_ahead_of(&self, generation: Option<i64>) -> Option<&Version<'a>> {
        self.versions.iter().rev().find(|version| {
            version.release.is_none()
                && !version.deleted
                && Some(version.generation) > generation
                && version.targets.values().any(|targets| targets.may_hold_something())
        })
    }

    /// The newest complete version that is older than the one at `index`.
    pub fn incumbent_of(&self, index: usize) -> Option<usize> {
        self.versions[..index].iter().rposition(|version| version.complete && !version.deleted)
    }

    /// That one, unless it has left the cluster behind: then the last that has not.
    pub fn last_complete_in(&self, cluster: &str, index: usize) -> Option<usize> {
        self.versions[..index].iter().rposition(|it| it.is_complete_in(cluster) && !it.deleted)
    }

    /// That one, or a later one that has won the cluster.
    pub fn incumbent_in(&self, cluster: &str, index: usize) -> Option<usize> {
        self.versions[..index]
            .iter()
            .rposition(|it| (it.is_complete_in(cluster) && !it.deleted) || it.has_won(cluster))
    }

    /// Whether the version at `index` is what runs in a cluster that a later one has left behind.
    fn is_left_running(&self, index: usize) -> bool {
        self.versions.iter().enumerate().skip(index + 1).any(|(later, version)| {
            let runs_in = |it: &String| {
                self.versions[index].is_chosen(it) && self.incumbent_in(it, later) == Some(index)
            };
            !version.deleted && version.state.behind.keys().any(runs_in)
        })
    }

    /// The newest Release that has been placed or withdrawn, or else the newest version that was deleted.
    pub fn newest(&self) -> Option<usize> {
        // A deleted remnant may be standing in for a Release that has yet to be made again.
        let is_deleted =
            |it: &Version| it.deleted && (it.release.is_some() || self.application.is_terminating());
        let is_placed = |it: &Version| {
            it.release.is_some() && !it.deleted && (it.withdrawn || !it.placement().has_no_choice())
        };
        self.versions.iter().rposition(is_placed).or_else(|| self.versions.iter().rposition(is_deleted))
    }

    /// The version whose step is pursued: that one, or after its abort the incumbent.
    pub fn lead(&self) -> Option<usize> {
        let newest = self.newest()?;
        match &self.versions[newest] {
            // What the only Release took from a remnant goes back there.
            it if it.deleted => self.incumbent_of(newest).filter(|index| {
                self.versions[*index].release.is_none()
                    && self.remnant_ahead_of(Some(it.generation)).is_none()
            }),
            it if it.withdrawn => self.incumbent_of(newest),
            _ => Some(newest),
        }
    }

    /// Whether the version at `index` is the contender's incumbent in a cluster that it has won.
    pub fn keeps_a_cluster(&self, index: usize, contender: usize) -> bool {
        self.versions[index].wins().any(|cluster| self.incumbent_in(cluster, contender) == Some(index))
    }

    /// Whether history has no room for the version at `index`, given the contender's place.
    pub fn is_surplus(&self, index: usize, contender: usize) -> bool {
        let newer = self.versions.get(index + 1..contender).unwrap_or_default();
        let kept = || newer.iter().filter(|version| version.complete && !version.deleted);
        // An abort returns to the step that the next one stands at, where this one has the rest of the traffic.
        let limit = self.application.history_limit()
            + usize::from(kept().next().is_some_and(Version::is_stepped_back));
        index != contender
            && (!self.versions[index].complete || kept().count() >= limit)
            && !self.lends_its_chart(index, contender)
            && !self.may_have_members(index, contender)
            && !self.keeps_a_cluster(index, contender)
            && !self.is_left_running(index)
            && !self.versions[index].may_hide_wins()
            && !self.versions[index + 1..]
                .iter()
                .any(|it| self.versions[index].complete && it.has_a_damaged_record())
    }

    /// The agents render a rollback from the archive that they have stored with its model.
    fn lends_its_chart(&self, index: usize, contender: usize) -> bool {
        let rollback =
            Some(&self.versions[contender]).filter(|it| !it.complete || !it.state.behind.is_empty());
        rollback
            .and_then(|it| Rollback::that_made(it.release?))
            .is_some_and(|it| it.to == self.versions[index].name)
    }

    /// Until a stateful Release completes, members may still run what a superseded one gave them.
    pub fn may_have_members(&self, index: usize, contender: usize) -> bool {
        let is_stateful = |it: &Version| it.is_stateful() && !it.deleted && !it.withdrawn;
        index < contender
            && is_stateful(&self.versions[index])
            && !self.versions[contender].complete
            && !self.versions[..contender].iter().any(|it| it.complete && is_stateful(it))
    }
}

fn note_clearances(snapshot: &Snapshot, application: &Application, versions: &mut [Version]) {
    let fingerprints = Vec::from_iter(
        versions.iter().map(|it| Some((&**it.release?, it.release?.spec.environment.fingerprint()))),
    );
    let mut records = Vec::new();
    for (version, own) in versions.iter().zip(&fingerprints) {
        let own = own.as_ref().map(|(release, fingerprint)| (*release, fingerprint.as_str()));
        records.extend(version.targets.values().filter_map(|it| clearance::evidence(it, own)));
    }
    for (version, own) in versions.iter_mut().zip(fingerprints) {
        version.clearance = own.map(|own| Clearance::of(snapshot, application, own, &records));
        // A claim to be complete beyond a shut gate is false, unless what would prove it is out of sight.
        let is_unseen =
            version.targets.is_empty() && version.placement().chosen().any(|it| snapshot.is_blind(it));
        version.complete &= version.may_complete() || is_unseen;
    }
}

/// Each takes its Release, and all back to the one that it names. If that has gone, it returns to the incumbent.
fn apply_held_rollbacks(versions: &mut [Version]) {
    for index in 0..versions.len() {
        let Some(held) = versions[index].release.and_then(|it| Rollback::holding(it)) else { continue };
        let usable = || (0..index).rev().filter(|it| versions[*it].complete && !versions[*it].deleted);
        let Some(to) = usable().find(|it| versions[*it].name == held.to).or(usable().next()) else {
            continue;
        };
        let held = Rollback { to: versions[to].name.clone(), ..held };
        for version in &mut versions[to + 1..=index] {
            match version.release {
                Some(_) => (version.complete, version.rolled_back) = (false, Some(held.clone())),
                None => version.overtaken_but_in = Some([].into()),
            }
        }
    }
}
