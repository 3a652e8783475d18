//! What the targets say of a Release's `once` hooks.

use slipway_api::{InstallationTarget, OnceRun, Target};

use super::targets::Targets;
use crate::common::evidence::{awaited_run, succeeded_runs};

/// What the cluster has been told.
pub fn runs(target: &InstallationTarget) -> &[OnceRun] {
    target.spec.once.as_ref().map_or(&[], |once| &once.runs)
}

/// The run that the cluster waits at, and that it has not been told of.
pub fn reached(target: &InstallationTarget) -> Option<&String> {
    let run = awaited_run(target).filter(|_| target.is_observed())?;
    Some(run).filter(|_| !target.spec.uninstall && runs(target).iter().all(|it| it.run != *run))
}

/// The successes that the agent reports.
pub fn reported(targets: &Targets) -> impl Iterator<Item = &String> {
    targets.installation.iter().flat_map(|it| succeeded_runs(it))
}

/// The successes that the targets' records name. They outlast an InstallationTarget that cannot be made again.
pub fn recorded(targets: &Targets) -> Vec<String> {
    targets.records().flat_map(|it| Vec::from_iter(it.once.split_terminator(',').map(String::from))).collect()
}

/// Whether a cluster has been chosen for one, or one has succeeded.
pub fn has_begun(targets: &Targets) -> bool {
    targets.installation.iter().any(|it| !runs(it).is_empty()) || !recorded(targets).is_empty()
}
