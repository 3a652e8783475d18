//! What each cluster is told of a Release's `once` hooks.

use slipway_api::meta::join;
use slipway_api::{OnceRun, OnceSpec, OnceState};

use crate::management::goals::roles::{Instance, Rollout};
use crate::management::history::version::Version;
use crate::management::observe::hooks::{recorded, reported, runs};
use crate::management::observe::targets::Targets;
use crate::management::place::recover::unheard;

/// Whether only its target knows that a hook has succeeded, because the Release's record cannot be written.
pub fn is_unnoted(Instance { version, targets, .. }: &Instance) -> bool {
    version.unreadable().is_some() && !version.deleted && reported(targets).next().is_some()
}

/// The successes that the targets' records are to name.
pub fn succeeded(version: &Version, targets: &Targets) -> String {
    let noted = version.state.once.iter().filter(|(_, run)| run.done).map(|(name, _)| name.clone());
    let has_hooks = version.release.is_none_or(|it| !it.spec.environment.once_hooks().is_empty());
    join(noted.chain(has_hooks.then(|| recorded(targets)).into_iter().flatten()))
}

/// Says so if a cluster that has yet to answer may have started a hook already.
pub fn doubt(rollout: &Rollout, version: &Version) -> Option<String> {
    let clusters =
        version.state.may_have_run.then(|| join(unheard(rollout.snapshot, rollout.lineage, version)));
    clusters.filter(|it| !it.is_empty()).map(|it| {
        format!("a hook that runs once waits for {it} to answer, since it may have run there; if it has not, `restart`")
    })
}

/// A cluster may start a hook only once the others have been told. A late write that would let one of them start
/// it then meets a conflict. A late creation meets none, so a new target never lets it start.
pub fn due(version: &Version, cluster: &str) -> Option<OnceSpec> {
    let installations =
        || version.targets.iter().filter_map(|(name, it)| Some((*name, it.installation.as_deref()?)));
    let held = installations().find(|it| it.0 == cluster).and_then(|(_, it)| it.spec.once.clone());
    let Some(release) = version.release.filter(|it| it.metadata.deletion_timestamp.is_none()) else {
        return held;
    };
    // A success is passed on even so, since a new target may soon be all that remembers it.
    let is_unsure = version.unreadable().is_some();
    if is_unsure && held.is_some() {
        return held;
    }
    let hooks = Some(release.spec.environment.once_hooks().to_vec()).filter(|it| !it.is_empty())?;
    let exists = installations().any(|it| it.0 == cluster);
    let runs = version.state.once.iter().filter(|(_, run)| run.done || !is_unsure).map(|(name, run)| {
        let knows = |target| runs(target).iter().any(|it| it.run == *name && it.cluster == run.cluster);
        let was_told =
            held.iter().flat_map(|it| &it.runs).any(|it| it.run == *name && it.state == OnceState::Here);
        let others_know = || installations().all(|(other, it)| other == cluster || knows(it));
        let state = match run.cluster == cluster {
            _ if run.done => OnceState::Done,
            true if was_told || (exists && others_know()) => OnceState::Here,
            _ => OnceState::Elsewhere,
        };
        OnceRun { run: name.clone(), cluster: run.cluster.clone(), state }
    });
    Some(OnceSpec { hooks, runs: runs.collect() })
}
