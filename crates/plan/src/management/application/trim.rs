//! Which Releases history has no room for.

use std::sync::Arc;

use slipway_api::{FINALIZER, Meta, Release, Target};

use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::snapshot::Snapshot;

/// Each goes once every cluster shows that it has no traffic.
pub fn surplus<'a>(
    snapshot: &'a Snapshot,
    lineage: &'a Lineage,
    contender: usize,
) -> impl Iterator<Item = &'a Arc<Release>> {
    lineage.versions[..contender].iter().enumerate().filter_map(move |(index, version)| {
        let (release, placement) = (version.release.filter(|it| !it.is_terminating())?, version.placement());
        let is_adopted = release.has_finalizer(FINALIZER)
            && (release.chosen_clusters().is_empty() || !placement.clusters.is_empty());
        let never_ran =
            placement.clusters.is_empty() && version.targets.is_empty() && release.achieved_step().is_none();
        let is_idle = placement
            .names()
            .chain(version.targets.keys().copied())
            .all(|cluster| is_idle_in(snapshot, version, cluster));
        // One whose completion cannot be proven at present is not thrown away.
        let is_unproven = release.is_complete() && !version.may_complete();
        // After a rebuild it may serve out of sight, and only a contender that is placed could take over there.
        let may_serve_unseen = never_ran
            && lineage.newest() < Some(contender)
            && snapshot.views.values().any(|it| it.targets().is_err());
        let is_in_doubt = is_unproven || may_serve_unseen;
        (lineage.is_surplus(index, contender) && !is_in_doubt && (is_adopted || never_ran) && is_idle)
            .then_some(release)
    })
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
