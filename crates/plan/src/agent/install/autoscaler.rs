//! When a Deployment's replica count is its autoscaler's.

use std::sync::Arc;

use slipway_api::{CapacityTarget, Meta};

use crate::agent::serving::{Deployment, Snapshot, version};

/// While it is at 100% and has the load. Without that, it would be shrunk just before it is needed.
pub fn is_due(deployment: &Deployment, snapshot: &Snapshot) -> bool {
    let capacity = snapshot.capacity_targets.iter().find(|target| target.name() == deployment.release);
    let traffic = snapshot.traffic_targets.iter().find(|target| target.name() == deployment.release);
    let is_whole = |capacity: &&Arc<CapacityTarget>| capacity.spec.percent == 100;
    let Some((capacity, traffic)) = capacity.filter(is_whole).zip(traffic) else {
        // A target that was lost, or has just been made again, says too little to change anything.
        return deployment.is_autoscaled() && capacity.is_none_or(|it| it.spec.provisional || is_whole(&it));
    };
    let weight = i64::from(traffic.spec.weight);
    let total: i64 = snapshot.traffic_targets.iter().map(|target| i64::from(target.spec.weight)).sum();
    if deployment.is_autoscaled() {
        weight > 0 || total == 0 || traffic.spec.provisional
    } else {
        let has_grown = deployment.stamp == Some(version(&**capacity)) && deployment.replicas > 0;
        has_grown && capacity.spec.inherited.is_empty() && (2 * weight > total || total == 0)
    }
}
