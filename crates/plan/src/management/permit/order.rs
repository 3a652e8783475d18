//! `after`: when a follower may begin, and when it may follow its leaders into a cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use slipway_api::condition::kind;
use slipway_api::{Application, Cluster, Conditions, Meta, Release, ValueSource};

use super::holds::Hold;
use crate::common::rollback::{Rollback, stands_for};
use crate::management::history::version::Version;
use crate::management::observe::known::Known;
use crate::management::observe::leaders::Leader;
use crate::management::observe::snapshot::Snapshot;
use crate::management::state::placement::Presence;
use crate::management::state::stored;

/// Says so if the Application comes, by way of others of its namespace, after itself.
pub fn cycle<'a>(start: &'a Application, find: impl Fn(&str) -> Option<&'a Application>) -> Option<String> {
    let (mut paths, mut visited) = (vec![vec![start]], BTreeSet::new());
    while let Some(path) = paths.pop() {
        for name in path.last()?.leaders() {
            if name == start.name() {
                let names = Vec::from_iter(path.iter().map(|it| it.name()).chain([name])).join(" after ");
                return Some(format!(
                    "these Applications would wait for each other: {names}; take one out of spec.after or valuesFrom"
                ));
            }
            paths.extend(find(name).filter(|_| visited.insert(name)).map(|it| [&path[..], &[it]].concat()));
        }
    }
    None
}

/// What keeps a new Release from being placed.
pub(crate) fn hold_at_start(snapshot: &Snapshot, follower: &Application) -> Option<Hold> {
    let holds =
        Vec::from_iter(follower.leaders().into_iter().filter_map(|name| match snapshot.leaders.get(name) {
            Some(Ok(leader)) => hold_by(leader, follower),
            Some(Err(cause)) => Some(Hold::LeaderFailed(format!("it comes after {name}, and {cause}"))),
            None => {
                Some(Hold::After(format!("it comes after the Application {name}, which does not exist yet")))
            }
        }));
    let first = holds.iter().min_by_key(|it| !it.needs_a_person())?;
    let find = |name: &str| Some(&*snapshot.leaders.get(name)?.as_ref().ok()?.application);
    Some(cycle(follower, find).map_or(first.clone(), Hold::LeaderFailed))
}

fn hold_by(leader: &Leader, follower: &Application) -> Option<Hold> {
    let (application, name) = (&leader.application, leader.application.name());
    let entries = follower.spec.after.iter().filter(|it| it.application == name);
    for key in entries.filter_map(|it| it.same_label.as_ref()) {
        let Some(value) = follower.label(key) else {
            return Some(Hold::LeaderFailed(format!(
                "sameLabel names {key}; give this Application that label"
            )));
        };
        if application.label(key) != Some(value) {
            return Some(Hold::After(format!(
                "it comes after {name}, which has yet to get the label {key}={value}"
            )));
        }
        if leader.has_gone_back_from(key, value) {
            return Some(Hold::LeaderFailed(format!(
                "it comes after {name}, which was rolled back from {key}={value}; roll that out again, or change the label"
            )));
        }
    }
    let current = leader.newest().filter(|it| stands_for(it, &application.spec.template));
    if current.is_some_and(|it| it.is_complete() && Rollback::holding(it).is_none())
        && !application.is_terminating()
    {
        return None;
    }
    let is_observed = application
        .status
        .as_ref()
        .is_some_and(|it| it.observed_generation == application.metadata.generation);
    let conditions =
        current.map_or(if is_observed { application.conditions() } else { &[] }, |it| it.conditions());
    Some(match conditions.find(kind::STALLED).filter(|it| it.is_true()) {
        Some(stall) => {
            let state = if conditions.holds(kind::ABORTED) { "aborted" } else { "stalled" };
            Hold::LeaderFailed(format!(
                "it comes after {name}, which is {state} ({}); see `status {name}`",
                stall.reason
            ))
        }
        None => Hold::After(format!("it comes after {name}, which has yet to complete")),
    })
}

/// A leader that is on its way to the cluster too, and does not serve there yet.
pub(crate) fn hold_in(
    snapshot: &Snapshot,
    follower: &Application,
    version: &Version,
    cluster: &str,
) -> Option<Hold> {
    let is_awaited = |leader: &Leader| {
        let Some(release) = leader.live() else { return false };
        let (state, _) = stored::read(release);
        if state.placement.is_chosen(cluster) {
            return state.placement.fills(cluster) || state.behind.contains_key(cluster);
        }
        // Each Application moves by itself, so the leader may have yet to decide.
        let Known::Present(new) = snapshot.cluster(cluster) else { return false };
        let needs = &release.spec.environment.cluster_requirements;
        let fits = needs.selector.as_ref().is_none_or(|it| it.selects(new))
            && needs
                .capabilities()
                .iter()
                .all(|it| new.spec.capabilities.iter().flatten().any(|has| has == it))
            && needs.spread_by.as_ref().is_none_or(|key| new.label(key).is_some());
        let joins = needs.regions.iter().any(|it| it.all && it.name == new.spec.region);
        let is_left = |it: &Cluster| {
            it.is_drained() || (leader.application.spec.failover.is_some() && snapshot.is_blind(it.name()))
        };
        let leaves = version.placement().replaced_by(cluster).any(|old| {
            state.placement.is_chosen(old)
                && !state.placement.awaits_replacement(old)
                && matches!(snapshot.cluster(old), Known::Present(it) if is_left(it))
        });
        let is_stuck = leader
            .releases
            .iter()
            .any(|it| it.conditions().find(kind::RELOCATING).is_some_and(|it| !it.is_true()));
        version.placement().fills(cluster) && fits && new.is_schedulable() && (joins || (leaves && !is_stuck))
    };
    let may_be_late =
        |name: &&str| snapshot.leaders.get(*name).is_some_and(|it| it.as_ref().map_or(true, is_awaited));
    let name = follower.leaders().into_iter().find(may_be_late)?;
    Some(Hold::After(format!("it comes after {name}, which has yet to serve there")))
}

/// A follower that is being moved off the cluster, and has yet to leave it. In a cycle none counts, or all would stay.
pub fn follower_in<'a>(snapshot: &'a Snapshot, cluster: &str) -> Option<&'a str> {
    let is_moving = |release: &&Arc<Release>| {
        let placement = stored::read(release).0.placement;
        placement.presence(cluster) == Some(&Presence::Replaced)
            || (placement.is_chosen(cluster) && placement.awaits_replacement(cluster))
    };
    let moving = snapshot.followers.iter().filter(|it| !it.is_terminating()).filter(is_moving);
    moving.filter_map(|it| it.application_name()).find(|name| !snapshot.leaders.contains_key(*name))
}

pub(crate) fn hold_for_output(snapshot: &Snapshot, source: &ValueSource, cluster: &str) -> Hold {
    let (name, output) = (&source.application, &source.output);
    let live = snapshot.leaders.get(name).and_then(|it| it.as_ref().ok()?.live());
    let lack = format!("it takes the output {output:?} of {name}");
    match live {
        Some(it) if it.spec.environment.outputs.iter().all(|it| it.name != *output) => {
            Hold::LeaderFailed(format!("{lack}, which has none of that name; add it to the outputs there"))
        }
        Some(it) if !it.chosen_clusters().contains(cluster) => {
            Hold::LeaderFailed(format!("{lack}, which does not run there; give both the same clusters"))
        }
        _ => Hold::After(format!("{lack}, which has no value there yet; see `status {name}`")),
    }
}
