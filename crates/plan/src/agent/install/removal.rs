//! What goes with a Release, and when.

use std::collections::BTreeSet;
use std::sync::Arc;

use slipway_api::{InstallationTarget, Meta, Record};

use super::object_id::ObjectId;
use crate::agent::serving::{Deployment, PodStage, Snapshot};

/// A late `uninstall` from an older plan must find nothing running to remove.
pub fn may_uninstall(release: &str, snapshot: &Snapshot) -> Result<(), String> {
    let is_asked_for =
        snapshot.capacity_targets.iter().any(|target| target.name() == release && target.spec.percent > 0);
    let is_scaled_up = snapshot
        .deployments
        .iter()
        .any(|deployment| deployment.release == release && deployment.replicas > 0);
    let has_pods =
        snapshot.pods.iter().any(|pod| pod.release() == Some(release) && pod.stage != PodStage::Gone);
    if is_asked_for || is_scaled_up || has_pods {
        Err("waiting for its pods to be drained and removed".into())
    } else {
        Ok(())
    }
}

/// The Deployments that only a cache vouches for. One that has just been uninstalled looks the same,
/// and would keep the shared objects for ever, so the janitor asks the API server about each.
pub fn unvouched(targets: &[Arc<InstallationTarget>], snapshot: &Snapshot) -> Vec<Arc<Deployment>> {
    let has_target =
        |release: &str| targets.iter().any(|target| target.name() == release && !target.is_uninstalled());
    snapshot.deployments.iter().filter(|deployment| !has_target(&deployment.release)).cloned().collect()
}

/// The Releases that may have pods, with or without an InstallationTarget. Not every chart has a stepped Deployment.
pub fn may_have_pods(snapshot: &Snapshot) -> impl Iterator<Item = &str> {
    let asked_for = snapshot.capacity_targets.iter().filter(|it| it.spec.percent > 0).map(|it| it.name());
    snapshot.deployments.iter().map(|it| it.release.as_str()).chain(asked_for)
}

/// The other Releases whose objects must outlive this one: those that stay, and those that still run.
pub fn survivors<'a>(
    release: &str,
    targets: &'a [Arc<InstallationTarget>],
    snapshot: &'a Snapshot,
) -> BTreeSet<&'a str> {
    let is_going = |name: &str| {
        targets.iter().any(|target| target.name() == name && target.spec.uninstall)
            && may_uninstall(name, snapshot).is_ok()
    };
    targets
        .iter()
        .map(|target| target.name())
        .chain(may_have_pods(snapshot))
        .filter(|name| *name != release && !is_going(name))
        .collect()
}

/// What goes with a Release: its objects, last installed first, except those that another still needs.
/// If that is not known (`None`), only objects named after the Release go. Claims hold data and
/// namespaces hold other people's objects, so neither ever goes.
pub fn removable<'a>(
    rendered_as: &str,
    own: &'a [ObjectId],
    needed: Option<&[ObjectId]>,
) -> Vec<&'a ObjectId> {
    let is_kept = |object: &ObjectId| object.is("", "PersistentVolumeClaim") || object.is("", "Namespace");
    let is_needed = |object: &ObjectId| {
        needed.map_or(!object.name.contains(rendered_as), |needed| needed.contains(object))
    };
    own.iter().rev().filter(|object| !is_kept(object) && !is_needed(object)).collect()
}

/// If the Application is leaving the cluster: its newest Release here, whose delete hooks then run.
pub fn last_to_leave<'a>(
    targets: &'a [Arc<InstallationTarget>],
    snapshot: &Snapshot,
) -> Option<&'a InstallationTarget> {
    let is_retired = |name: &str| targets.iter().any(|target| target.name() == name && target.is_retired());
    let is_wanted = snapshot.capacity_targets.iter().any(|target| target.spec.percent > 0);
    if is_wanted || !survivors("", targets, snapshot).into_iter().all(is_retired) {
        return None;
    }
    let present = targets.iter().map(|target| &**target).filter(|target| !target.is_uninstalled());
    present.max_by_key(|target| (Record::of(*target).map(|record| record.generation), target.name()))
}

#[cfg(test)]
mod tests {
    use slipway_api::{CapacityTarget, CapacityTargetSpec};

    use super::*;

    #[test]
    fn a_release_with_only_a_capacity_target_survives_if_that_asks_for_pods() {
        for (percent, expected) in [(100, &["v1"][..]), (0, &[])] {
            let capacity = CapacityTarget::new("v1", CapacityTargetSpec { percent, ..Default::default() });
            let snapshot = Snapshot { capacity_targets: vec![capacity.into()], ..Snapshot::default() };
            assert_eq!(Vec::from_iter(survivors("v2", &[], &snapshot)), expected);
        }
    }
}
