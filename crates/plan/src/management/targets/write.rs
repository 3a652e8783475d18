//! A write to one of the three kinds of target.

use slipway_api::{CapacityTarget, InstallationTarget, TrafficTarget, Write};

use crate::management::observe::targets::Targets;

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a plan holds a few, for a moment")]
pub enum TargetWrite {
    Installation(Write<InstallationTarget>),
    Capacity(Write<CapacityTarget>),
    Traffic(Write<TrafficTarget>),
}

/// The InstallationTarget is the evidence that the others may go, so it goes last and alone.
pub(crate) fn removal(targets: &Targets) -> Vec<TargetWrite> {
    let Targets { installation, capacity, traffic } = targets.clone();
    let mut writes = Vec::from_iter(capacity.map(Write::Delete).map(TargetWrite::Capacity));
    writes.extend(traffic.map(Write::Delete).map(TargetWrite::Traffic));
    if writes.is_empty() {
        writes.extend(installation.map(Write::Delete).map(TargetWrite::Installation));
    }
    writes
}
