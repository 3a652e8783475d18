//! Chooses the cluster for each `once` hook.

use slipway_api::{Meta, Release, Write, annotation};

use crate::management::gates::once::doubt;
use crate::management::goals::roles::Rollout;
use crate::management::observe::hooks::reached;
use crate::management::place::change::Edit;
use crate::management::state::record::Run;

pub fn plan(rollout: &Rollout) -> Option<Write<Release>> {
    let mut releases = rollout.lineage.releases().filter(|(version, release)| {
        !release.spec.environment.once_hooks().is_empty()
            && version.unreadable().is_none()
            && !release.is_terminating()
    });
    releases.find_map(|(version, release)| {
        let mut edit = Edit::of(rollout.snapshot, version, release);
        let targets =
            version.targets.iter().filter_map(|(name, it)| Some((*name, it.installation.as_deref()?)));
        let is_sure = doubt(rollout, version).is_none() && !version.withdrawn;
        for (cluster, run) in targets
            .filter(|(cluster, _)| is_sure && version.is_chosen(cluster))
            .filter_map(|(cluster, it)| Some((cluster, reached(it)?)))
        {
            edit.state.once.entry(run.clone()).or_insert(Run { cluster: cluster.into(), done: false });
        }
        let skipped = release.annotation_list(annotation::HOOK_SKIP);
        for (name, run) in &mut edit.state.once {
            run.done |= name.rsplit('/').next().is_some_and(|hook| skipped.contains(hook));
        }
        edit.finish()
    })
}
