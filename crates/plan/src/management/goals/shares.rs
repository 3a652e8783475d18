//! Works out each cluster's part of the rollout from the lead's step.

use std::collections::BTreeSet;

use slipway_api::Meta;
use slipway_api::meta::join;
use xxhash_rust::xxh64::xxh64;

use super::roles::{ClusterGoals, Course, Instance, Rollout};
use super::split::Split;
use crate::management::history::lineage::Lineage;
use crate::management::observe::known::Known;
use crate::management::observe::snapshot::Snapshot;
use crate::management::permit::holds::Action;
use crate::management::permit::in_force::{self, is_given_up};
use crate::management::place::choose::allows;

pub fn rollout<'a>(snapshot: &'a Snapshot, lineage: &'a Lineage<'a>) -> Rollout<'a> {
    let (lead, holds) = (lineage.lead(), in_force::holds(snapshot, lineage));
    let mut rollout =
        Rollout { snapshot, lineage, lead, holds, plan_id: name_plan(lineage, lead), clusters: Vec::new() };
    let names =
        lineage.versions.iter().flat_map(|it| it.placement().names().chain(it.targets.keys().copied()));
    let course = rollout.course();
    rollout.clusters =
        BTreeSet::from_iter(names).into_iter().map(|name| goals(&rollout, course, name)).collect();
    rollout
}

fn name_plan(lineage: &Lineage, lead: Option<usize>) -> String {
    let versions = &lineage.versions;
    let sides = [lead, lead.and_then(|lead| lineage.incumbent_of(lead))].into_iter().flatten();
    let sides = sides.map(|index| &versions[index]).map(|version| match version.release {
        Some(release) => format!("{}:{}", release.uid(), join(version.placement().chosen())),
        None => version.name.clone(),
    });
    let others =
        versions.iter().enumerate().filter(|(index, it)| Some(*index) != lead && it.release.is_some());
    let wins = others.flat_map(|(_, it)| it.wins().map(|cluster| format!("{}@{cluster}", it.name)));
    let revision = lead.and_then(|lead| versions[lead].release).map_or(0, |release| release.revision());
    format!("{revision}-{:x}", xxh64(Vec::from_iter(sides.chain(wins)).join(" ").as_bytes(), 0))
}

fn goals<'a>(rollout: &Rollout<'a>, course: Course, name: &'a str) -> ClusterGoals<'a> {
    let Rollout { snapshot, lineage, .. } = *rollout;
    let lead = match lineage.newest().filter(|newest| rollout.lead.is_some_and(|lead| lead != *newest)) {
        Some(aborted) => lineage.incumbent_in(name, aborted),
        None => rollout.lead,
    };
    let mut cluster = ClusterGoals {
        name,
        view: snapshot.view(name),
        lead,
        incumbent: lead.and_then(|lead| lineage.incumbent_in(name, lead)),
        course: if lead == rollout.lead { course } else { Course::default() },
        may_move: false,
        is_forbidden: matches!(snapshot.cluster(name), Known::Present(it) if !allows(it, lineage.application.ns())),
        instances: Vec::new(),
    };
    let split = Split::new(rollout, &cluster);
    let present = lineage.versions.iter().enumerate().filter(|(index, it)| {
        (it.placement().contains(name) && !split.is_held_back(*index)) || it.targets.contains_key(name)
    });
    let instances = present.map(|(index, version)| split.instance(index, version)).collect();
    cluster.instances = instances;

    let is_aborted =
        |index: usize| Some(index) >= rollout.lead && is_given_up(snapshot, &lineage.versions[index]);
    let is_short =
        |it: &Instance| it.targets.percent() < it.goal.percent || it.targets.weight() < it.goal.weight;
    // The aborted Release may have emptied a cluster that it never ran in.
    let returns = cluster.instances.iter().any(|it| is_aborted(it.index))
        || (cluster.staying(lead).is_some_and(is_short) && (0..lineage.versions.len()).any(is_aborted));
    cluster.may_move = rollout.permits(if returns { Action::Return } else { Action::Step });
    cluster
}
