//! Works out each cluster's part of the rollout from the lead's step.

use std::collections::BTreeSet;

use slipway_api::meta::join;
use slipway_api::{Meta, Step};
use xxhash_rust::xxh64::xxh64;

use super::roles::{ClusterGoals, Course, Instance, Rollout};
use super::split::Split;
use super::surge;
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::known::Known;
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::Share;
use crate::management::permit::holds::{Action, Hold};
use crate::management::permit::in_force::{self, is_given_up};
use crate::management::permit::order::follower_in;
use crate::management::permit::queueing::{is_queued, is_spared};
use crate::management::permit::{blocks, entry};
use crate::management::place::choose::allows;
use crate::management::state::lag::Lag;

pub fn rollout<'a>(snapshot: &'a Snapshot, lineage: &'a Lineage<'a>) -> Rollout<'a> {
    let (lead, holds) = (lineage.lead(), in_force::holds(snapshot, lineage));
    let mut rollout = Rollout { snapshot, lineage, lead, holds, clusters: Vec::new() };
    let names =
        lineage.versions.iter().flat_map(|it| it.placement().names().chain(it.targets.keys().copied()));
    let plan_id = name_plan(lineage, lead);
    rollout.clusters =
        BTreeSet::from_iter(names).into_iter().map(|name| goals(&rollout, &plan_id, name)).collect();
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

fn goals<'a>(rollout: &Rollout<'a>, plan_id: &str, name: &'a str) -> ClusterGoals<'a> {
    let Rollout { snapshot, lineage, .. } = *rollout;
    let lag = rollout.lead_version().and_then(|lead| lead.lag(name));
    let way_back = || lineage.incumbent_in(name, lineage.newest()?).or(rollout.lead);
    let lead = rollout.lead.and_then(|lead| match lag {
        Some(Lag::CatchingUp(_)) => Some(lead),
        Some(Lag::WentBack(_)) => way_back(),
        _ if lineage.newest() != Some(lead) => way_back(),
        _ => Some(lead),
    });
    let incumbent = lead.and_then(|lead| lineage.incumbent_in(name, lead));
    let mut cluster = ClusterGoals {
        name,
        view: snapshot.view(name),
        lead,
        incumbent,
        course: course(rollout, name, lead, lag),
        follows_an_abort: lead.is_some_and(|lead| lineage.versions[lead..].iter().any(|it| it.withdrawn)),
        plan_id: match lag {
            Some(Lag::CatchingUp(clock)) => format!("{plan_id}-{}", clock.visit),
            Some(Lag::WentBack(_)) => format!("{plan_id}-back"),
            Some(Lag::Skipped) | None => plan_id.into(),
        },
        lag,
        is_queued: lead == rollout.lead
            && rollout.lead_version().is_some_and(|it| is_queued(snapshot, it, name)),
        is_spared: lag.is_none()
            && incumbent.is_some()
            && rollout.lead_version().is_some_and(|it| is_spared(it, name)),
        follower: follower_in(snapshot, name).filter(|_| is_at_rest(rollout)),
        block: block_in(rollout, name),
        turn_hold: None,
        is_held: false,
        is_partway: false,
        awaits_counts: false,
        may_move: false,
        is_forbidden: matches!(snapshot.cluster(name), Known::Present(it) if !allows(it, lineage.application.ns())),
        instances: Vec::new(),
    };
    let kept_out = || entry::hold(snapshot, lineage, rollout.lead_version()?, name);
    cluster.turn_hold = cluster.is_queued.then(|| cluster.block.clone().or_else(kept_out)).flatten();
    // Its turn cannot come before the block is lifted. A replacement is filled all the same.
    let is_being_filled = || lineage.versions.iter().any(|it| it.placement().fills(name));
    cluster.is_held = cluster.is_queued && cluster.block.is_some() && !is_being_filled();
    cluster.instances = instances(rollout, &cluster);
    let mut action = next_action(rollout, &cluster);
    if action == Some(Action::Step) && cluster.block.is_some() {
        action = None;
        cluster.is_held = cluster.lead == rollout.lead && has_a_move(&cluster);
        if cluster.is_held {
            cluster.instances = instances(rollout, &cluster);
        }
    }
    cluster.may_move = action.is_some_and(|action| rollout.permits(action));
    surge::bound(rollout, &mut cluster);
    cluster
}

/// Only then can it wait for a follower. A bad version has to go, and the follower may need the next one.
fn is_at_rest(rollout: &Rollout) -> bool {
    let goes_back = |it: &Version| it.withdrawn || it.deleted;
    let from_the_lead = rollout.lead.map_or(&[][..], |lead| &rollout.lineage.versions[lead..]);
    from_the_lead.first().is_some_and(|it| it.complete && !it.is_stepped_back())
        && !from_the_lead.iter().any(goes_back)
}

fn block_in(rollout: &Rollout, cluster: &str) -> Option<Hold> {
    let application = Some(rollout.lineage.application).filter(|it| !it.is_terminating())?;
    match rollout.lead_release() {
        Some(release) => blocks::hold_in(rollout.snapshot, release, cluster),
        None => blocks::hold_in(rollout.snapshot, &**application, cluster),
    }
}

/// A replacement is filled under a block as it is without one.
fn has_a_move(cluster: &ClusterGoals) -> bool {
    let moves = |it: &Instance| {
        let is_new = cluster.is_led_by(it) && !it.targets.exist();
        !cluster.is_vacated_by(it)
            && (is_new || (it.targets.percent(), it.targets.weight()) != (it.goal.percent, it.goal.weight))
    };
    cluster.is_seen()
        && cluster.instances.iter().any(moves)
        && !cluster.instances.iter().any(|it| cluster.is_filled_with(it))
}

fn instances<'a>(rollout: &Rollout<'a>, cluster: &ClusterGoals<'a>) -> Vec<Instance<'a>> {
    let (snapshot, lineage, name) = (rollout.snapshot, rollout.lineage, cluster.name);
    let split = Split::new(rollout, cluster);
    let present = lineage.versions.iter().enumerate().filter(|(index, it)| {
        (it.placement().contains(name) && !split.is_held_back(*index)) || it.targets.contains_key(name)
    });
    let with_hold = |instance: Instance<'a>| {
        let is_new = rollout.lead == Some(instance.index) && !instance.targets.exist();
        let at_start = rollout.holds.iter().find(|hold| match hold {
            Hold::Unapproved(0, _) | Hold::HandMade => is_new,
            Hold::Aborted => is_new && !instance.version.has_run,
            _ => false,
        });
        let hold = || entry::hold(snapshot, lineage, instance.version, name).or(at_start.cloned());
        let only_shrinks =
            instance.leaving || (instance.goal == Share::NOTHING && instance.targets.were_let_in());
        let hold = (!only_shrinks).then(hold).flatten();
        // It was never let in, so its targets are leftovers, which it could neither stamp nor make whole.
        if hold.is_some()
            && !cluster.has_role(&instance)
            && instance.goal == Share::NOTHING
            && instance.targets.exist()
        {
            return Some(Instance { leaving: true, needs_fence: false, fenced: true, ..instance });
        }
        // History that cannot follow into a cluster holds up nothing there.
        let is_needed =
            cluster.has_role(&instance) || instance.goal != Share::NOTHING || instance.targets.exist();
        (hold.is_none() || is_needed).then_some(Instance { hold, ..instance })
    };
    present.filter_map(|(index, version)| with_hold(split.instance(index, version))).collect()
}

fn course(rollout: &Rollout, cluster: &str, lead: Option<usize>, lag: Option<&Lag>) -> Course {
    let Some(version) = lead.map(|index| &rollout.lineage.versions[index]) else { return Course::WHOLE };
    let Some(release) = version.release.filter(|_| lead == rollout.lead) else {
        return if version.complete || lead == rollout.lead { Course::WHOLE } else { Course::default() };
    };
    let strategy = &release.spec.environment.strategy;
    let (course, step) = match lag.map(Lag::own_clock) {
        None => (rollout.course(), version.step_in(cluster, version.within_gates(release.spec.target_step))),
        Some(None) => return Course::default(),
        Some(Some(own)) => {
            let step = version.within_gates(own.step);
            let (at_last_step, rolls_back) = (step == strategy.last_index(), version.is_rollback());
            (Course { at_last_step, rolls_back, ..Course::default() }, Some(step))
        }
    };
    let takes_over = step.and_then(|it| strategy.step(it)).is_some_and(Step::takes_over);
    Course { takes_over: course.at_last_step || takes_over, ..course }
}

/// What the cluster's next move counts as. `None` if it is to make none.
fn next_action(rollout: &Rollout, cluster: &ClusterGoals) -> Option<Action> {
    let Rollout { snapshot, lineage, .. } = *rollout;
    let is_aborted =
        |index: usize| Some(index) >= rollout.lead && is_given_up(snapshot, &lineage.versions[index]);
    let gives_back = cluster.instances.iter().any(|it| is_aborted(it.index));
    let is_short =
        |it: &Instance| it.targets.percent() < it.goal.percent || it.targets.weight() < it.goal.weight;
    // The aborted Release may have emptied a cluster that it never ran in.
    let was_emptied =
        || cluster.staying(cluster.lead).is_some_and(is_short) && (0..lineage.versions.len()).any(is_aborted);
    match cluster.lag {
        _ if cluster.is_queued => None,
        Some(Lag::CatchingUp(_)) => Some(Action::Step),
        Some(Lag::WentBack(_)) if cluster.lead != rollout.lead => Some(Action::Return),
        Some(_) => gives_back.then_some(Action::Return),
        None => Some(if gives_back || was_emptied() { Action::Return } else { Action::Step }),
    }
}
