//! Chooses the cluster for each `once` hook, and notes its success.

use slipway_api::{Meta, OnceState, Release, Write, annotation};

use crate::management::gates::once::{doubt, reached, recorded, runs};
use crate::management::goals::roles::Rollout;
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
            || version.targets.iter().filter_map(|(name, it)| Some((*name, it.installation.as_deref()?)));
        // The targets outlive a management cluster, and one that may start the hook knows best.
        for (cluster, target) in targets() {
            for told in runs(target) {
                let known = edit
                    .state
                    .once
                    .entry(told.run.clone())
                    .or_insert(Run { cluster: told.cluster.clone(), done: false });
                known.done |= told.state == OnceState::Done;
                if told.state == OnceState::Here {
                    known.cluster = cluster.into();
                }
            }
        }
        for (cluster, targets) in &version.targets {
            let statuses = targets.installation.iter().flat_map(|it| &it.status).flat_map(|it| &it.once);
            for run in statuses.flat_map(|it| it.done.clone()).chain(recorded(targets)) {
                edit.state.once.entry(run).or_insert(Run { cluster: (*cluster).into(), done: true }).done =
                    true;
            }
        }
        let is_sure = doubt(rollout, version).is_none() && !version.withdrawn;
        for (cluster, run) in
            targets().filter(|_| is_sure).filter_map(|(cluster, it)| Some((cluster, reached(it)?)))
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
