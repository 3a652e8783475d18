//! The versions that have no Release: as their targets show them, and in blind clusters as they are remembered.

use std::collections::BTreeMap;

use slipway_api::Record;

use super::version::Version;
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::Targets;
use crate::management::state::lag::Lag;
use crate::management::state::placement::{ClusterState, Presence};
use crate::management::state::record::Remnant;

/// `found` has the targets that belong to none of `releases`, by name and cluster.
pub fn all<'a>(
    snapshot: &Snapshot,
    releases: &[Version],
    found: BTreeMap<&str, BTreeMap<&'a str, &'a Targets>>,
) -> Vec<Version<'a>> {
    let mut remnants: BTreeMap<_, _> =
        found.into_iter().map(|(name, it)| (name, seen(snapshot, name, it))).collect();
    let remembered = releases.iter().flat_map(|version| &version.state.remnants);
    for (name, known) in remembered.filter(|(name, _)| !releases.iter().any(|it| it.name == **name)) {
        for (cluster, won) in known.clusters.iter().filter(|(cluster, _)| snapshot.is_blind(cluster)) {
            let version = remnants.entry(name).or_insert_with(|| {
                let mut version =
                    Version { name: name.clone(), generation: known.generation, ..Default::default() };
                (version.hash, version.state.uid) = (known.hash.clone(), known.uid.clone());
                version
            });
            version.complete |= known.complete;
            version.state.stateful |= known.stateful;
            version
                .state
                .placement
                .clusters
                .insert(cluster.clone(), ClusterState { won: *won, ..Default::default() });
        }
    }
    remnants.into_values().collect()
}

fn seen<'a>(snapshot: &Snapshot, name: &str, targets: BTreeMap<&'a str, &'a Targets>) -> Version<'a> {
    let mut version = Version { name: name.into(), ..Version::default() };
    let (clusters, mut records) = (&mut version.state.placement.clusters, Vec::new());
    for (cluster, targets) in &targets {
        let record = targets.record();
        // One that only leaves gets its InstallationTarget last.
        let was_leaving = || {
            let is_unlisted = |it: &Record| it.cluster_names().all(|name| name != *cluster);
            !targets.may_hold_something() && record.as_ref().is_some_and(is_unlisted)
        };
        let leaves = targets.installation.as_ref().map_or_else(was_leaving, |it| it.spec.uninstall)
            || targets.cannot_run();
        let presence = if leaves { Presence::Leaving } else { Presence::Active };
        // A rollback has won before it has a pod. An InstallationTarget alone may be a late creation's.
        let is_under_way =
            (targets.capacity.is_some() || targets.traffic.is_some()) && !targets.await_a_once_hook();
        let won = is_under_way && record.as_ref().is_some_and(|record| record.won);
        clusters.insert((*cluster).into(), ClusterState { presence, waves: None, won });
        records.extend(record.map(|record| (*cluster, record)));
    }
    version.state.behind = Lag::recorded(&records).into_iter().map(|name| (name, Lag::Skipped)).collect();
    let records = Vec::from_iter(records.into_iter().map(|(_, record)| record));
    let record = Record::newest(records.iter().cloned()).map(|newest| newest.with_placement_of(&records));
    if clusters.values().any(|it| it.presence.is_chosen()) {
        let elsewhere = record.iter().flat_map(Record::cluster_names);
        clusters.extend(
            elsewhere.filter(|it| snapshot.is_blind(it)).map(|it| (it.into(), ClusterState::default())),
        );
    }
    version.generation = record.as_ref().map_or(-1, |record| record.generation.into());
    version.complete = record.as_ref().is_some_and(|record| record.complete);
    version.state.stateful = record.as_ref().is_some_and(|record| record.stateful);
    version.state.uid = record.as_ref().map(|record| record.uid.clone()).unwrap_or_default();
    version.hash = targets.values().find_map(|targets| targets.hash()).map(Into::into);
    Version { record, targets, ..version }
}

/// What a Release keeps of the versions before it.
pub fn to_remember(older: &[Version]) -> BTreeMap<String, Remnant> {
    let remnants =
        older.iter().filter(|it| it.release.is_none() && !it.deleted && !it.placement().has_no_choice());
    let note = |it: &Version| Remnant {
        uid: it.state.uid.clone(),
        generation: it.generation,
        hash: it.hash.clone(),
        complete: it.complete,
        stateful: it.is_stateful(),
        clusters: it
            .placement()
            .chosen()
            .filter(|cluster| it.lag(cluster).is_none())
            .map(|cluster| (cluster.into(), it.has_won(cluster)))
            .collect(),
    };
    remnants.map(|it| (it.name.clone(), note(it))).collect()
}
