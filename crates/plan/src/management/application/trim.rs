//! Which Releases `mgmt` deletes by itself.

use std::sync::Arc;

use slipway_api::{FINALIZER, Meta, Record, Release, Target, annotation};

use crate::common::rollback::stands_for;
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::snapshot::Snapshot;
use crate::management::place::recover::unheard;

/// Those that history has no room for. Each goes once every cluster shows that it has no traffic.
pub fn surplus<'a>(
    snapshot: &'a Snapshot,
    lineage: &'a Lineage,
    contender: usize,
) -> impl Iterator<Item = &'a Arc<Release>> {
    (0..contender).filter(move |index| lineage.is_surplus(*index, contender)).filter_map(move |index| {
        let version = &lineage.versions[index];
        let (release, placement) = (version.release.filter(|it| !it.is_terminating())?, version.placement());
        let is_adopted = release.has_finalizer(FINALIZER)
            && (release.chosen_clusters().is_empty() || !placement.clusters.is_empty());
        let is_idle = placement
            .names()
            .chain(version.targets.keys().copied())
            .all(|cluster| is_idle_in(snapshot, version, cluster));
        (is_idle && (is_adopted || never_ran(version)) && !is_in_doubt(snapshot, lineage, index, contender))
            .then_some(release)
    })
}

fn never_ran(version: &Version) -> bool {
    version.placement().clusters.is_empty()
        && version.targets.is_empty()
        && version.release.is_some_and(|it| it.achieved_step().is_none())
}

/// Whether it may turn out to be more than it seems.
fn is_in_doubt(snapshot: &Snapshot, lineage: &Lineage, index: usize, contender: usize) -> bool {
    let version = &lineage.versions[index];
    let is_unproven = version.release.is_some_and(|it| it.is_complete()) && !version.may_complete();
    is_unproven
        || has_more_to_learn(version)
        || may_serve_unseen(
            snapshot,
            lineage,
            index,
            never_ran(version) && lineage.newest() < Some(contender),
        )
}

/// Whether it has yet to take over from its targets that it is complete, or comes later in the history. Its deletion
/// would take the clusters back to an older version.
fn has_more_to_learn(version: &Version) -> bool {
    let is_further = |it: Record| {
        let is_inherited = version.release.is_some_and(|release| release.uid() != it.uid);
        is_inherited && (i64::from(it.generation) > version.generation || (it.complete && !version.complete))
    };
    version.targets.values().filter(|it| it.may_hold_something()).filter_map(|it| it.record()).any(is_further)
}

/// After a rebuild or a restore, such targets may be out of sight. Anywhere, if it has not looked yet.
fn may_serve_unseen(snapshot: &Snapshot, lineage: &Lineage, index: usize, is_unplaced: bool) -> bool {
    let version = &lineage.versions[index];
    if is_unplaced || version.release.is_some_and(|it| it.uid() != version.state.uid) {
        return snapshot.views.values().any(|it| it.targets().is_err());
    }
    // An edit can bring back what runs too. To keep each of those for good would let the history grow without end.
    let is_succeeded = lineage.versions[index + 1..].iter().any(|it| it.complete);
    (version.state.may_have_run || !is_succeeded) && !unheard(snapshot, lineage, version).is_empty()
}

fn is_idle_in(snapshot: &Snapshot, version: &Version, cluster: &str) -> bool {
    match (snapshot.view(cluster), version.targets.get(cluster).and_then(|it| it.traffic.as_ref())) {
        (Some(view), _) if view.is_pending() => false,
        (_, Some(traffic)) => {
            traffic.spec.weight == 0 && (traffic.is_observed() || !version.holds_something())
        }
        (Some(view), None) if view.targets().is_ok() => !version.holds_something(),
        // Its removal there waits for the cluster, and then for the traffic to move.
        (_, None) => true,
    }
}

/// For a contender that is not the template's: the next Release to delete, if an earlier one is the template's and so
/// needs no successor.
pub fn needless<'a>(
    snapshot: &Snapshot,
    lineage: &Lineage<'a>,
    contender: usize,
) -> Option<&'a Arc<Release>> {
    if !is_reverted(lineage, contender) {
        return lineage.versions[contender].release.filter(|_| is_unacknowledged(lineage, contender));
    }
    // What it has superseded goes first, since that would lead again.
    let is_superseded = |index: &usize| {
        let version = &lineage.versions[*index];
        !version.withdrawn && version.release.is_some_and(|it| !it.is_terminating())
    };
    let mut superseded = (lineage.incumbent_of(contender)? + 1..contender).filter(is_superseded);
    if superseded.clone().any(|index| is_in_doubt(snapshot, lineage, index, contender)) {
        return None;
    }
    lineage.versions[superseded.next().unwrap_or(contender)].release
}

/// It is withdrawn, and the template is its incumbent's again, which runs already.
fn is_reverted(lineage: &Lineage, contender: usize) -> bool {
    let incumbent = lineage.incumbent_of(contender).and_then(|index| lineage.versions[index].release);
    lineage.versions[contender].withdrawn
        && incumbent.is_some_and(|it| {
            it.spec.environment.same_as(&lineage.application.spec.template) && !it.is_terminating()
        })
        && !(0..contender).any(|other| lineage.keeps_a_cluster(other, contender))
}

/// A late creation has put it after the Application's own contender. A new Release for the template would start that
/// rollout over, even an aborted one.
fn is_unacknowledged(lineage: &Lineage, contender: usize) -> bool {
    let (application, version) = (lineage.application, &lineage.versions[contender]);
    let acknowledged = application.annotation_count(annotation::HIGHEST_GENERATION);
    let before =
        lineage.versions[..contender].iter().filter_map(|it| it.release).rfind(|it| !it.is_terminating());
    let has_begun = version.complete
        || version.state.resumed.is_some()
        || version.release.is_some_and(|it| it.spec.target_step > 0 || it.achieved_step().is_some());
    !has_begun
        && Some(version.generation) > acknowledged
        && before
            .is_some_and(|it| it.generation() == acknowledged && stands_for(it, &application.spec.template))
}
