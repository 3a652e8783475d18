//! What keeps members' data safe: whose template a lost StatefulSet gets, and which changes are refused.

use std::sync::Arc;

use serde_json::Value;
use slipway_api::rendered::{Rendered, labels};
use slipway_api::{
    CapacityTarget, InstallationPhase, InstallationTarget, Inventory, Meta, Record, Selector, annotation,
};

use crate::agent::install::compare::covers;
use crate::agent::install::spelling::as_stored;
use crate::agent::serving::Snapshot;
use crate::common::evidence::awaited_run;

const IMMUTABLE: [&str; 4] = ["selector", "serviceName", "podManagementPolicy", "volumeClaimTemplates"];

/// The Release whose template the members of `name` have until a step gives them the holder's.
pub fn incumbent<'a>(
    name: &str,
    all: &'a [Arc<InstallationTarget>],
    snapshot: &Snapshot,
) -> Option<&'a InstallationTarget> {
    running_before(all, snapshot, |it| lists(it, name))
}

/// The Releases whose template the members may have to keep: the complete one that has this StatefulSet, or else
/// all others that have it, or else the one that runs, whose chart may have left its members to a person.
pub fn forerunners<'a>(
    name: &str,
    all: &'a [Arc<InstallationTarget>],
    snapshot: &Snapshot,
) -> Vec<&'a InstallationTarget> {
    // The members may run the template of one whose InstallationTarget was lost.
    let is_known = |release: &str| {
        all.iter().any(|it| it.name() == release && (it.status.is_some() || it.spec.can_override))
    };
    let lost = Vec::from_iter(snapshot.capacity_targets.iter().filter(|it| !is_known(it.name())));
    let lost_winner = lost.iter().filter_map(|it| generation_if_won(it)).max();
    let comes_first =
        |it: &&InstallationTarget| is_proven(it, snapshot) && winners_generation(it, snapshot) >= lost_winner;
    if let Some(proven) = incumbent(name, all, snapshot).filter(comes_first) {
        return vec![proven];
    }
    if !lost.is_empty() {
        return Vec::new();
    }
    let unproven =
        Vec::from_iter(all.iter().map(|it| &**it).filter(|it| is_behind(it, |it| lists(it, name))));
    if unproven.is_empty() { running_before(all, snapshot, |_| true).into_iter().collect() } else { unproven }
}

fn lists(inventory: &Inventory, name: &str) -> bool {
    inventory.stateful_sets.iter().any(|set| set == name)
}

fn is_behind(target: &InstallationTarget, fits: impl Fn(&Inventory) -> bool) -> bool {
    !target.spec.can_override && !target.spec.uninstall && target.inventory().is_some_and(fits)
}

fn running_before<'a>(
    all: &'a [Arc<InstallationTarget>],
    snapshot: &Snapshot,
    fits: impl Fn(&Inventory) -> bool,
) -> Option<&'a InstallationTarget> {
    let percent = |it: &InstallationTarget| {
        snapshot.capacity_targets.iter().find(|ct| ct.name() == it.name()).map_or(0, |ct| ct.spec.percent)
    };
    let others = all
        .iter()
        .map(|it| &**it)
        .filter(|it| is_behind(it, &fits))
        .filter(|it| is_proven(it, snapshot) || percent(it) > 0);
    others.max_by_key(|it| (winners_generation(it, snapshot), is_proven(it, snapshot), percent(it)))
}

/// Of the Releases that do not lead, only a complete one has these phases.
pub fn is_proven(target: &InstallationTarget, snapshot: &Snapshot) -> bool {
    matches!(target.spec.phase, Some(InstallationPhase::LastStep | InstallationPhase::Arrived))
        || winners_generation(target, snapshot).is_some()
}

/// `None` unless its Release has won this cluster, which puts it before the complete one.
fn winners_generation(target: &InstallationTarget, snapshot: &Snapshot) -> Option<u32> {
    generation_if_won(snapshot.capacity_targets.iter().find(|it| it.name() == target.name())?)
}

fn generation_if_won(capacity: &CapacityTarget) -> Option<u32> {
    Record::of(capacity).filter(|record| record.won).map(|record| record.generation)
}

/// Why a chart's first StatefulSet with claims must not start yet.
pub fn may_be_elsewhere(target: &InstallationTarget) -> Option<String> {
    let clusters = Some(target.spec.data_may_be_in.join(",")).filter(|it| !it.is_empty())?;
    Some(format!(
        "its members would start empty, and their data may be in {clusters}; bring that cluster back, or annotate the Application with {}: \"true\"",
        annotation::LEAVE_DATA
    ))
}

/// Why no member may move: a late write has left two Releases in charge, and each would undo the other.
pub fn disputed(target: &InstallationTarget, all: &[Arc<InstallationTarget>]) -> Option<String> {
    let rival = all.iter().find(|it| {
        it.name() != target.name()
            && it.spec.member_percent.is_some()
            && !it.spec.uninstall
            && !it.is_retired()
    })?;
    Some(format!("Release {} is told to move the members too; they wait until mgmt has chosen", rival.name()))
}

/// A StatefulSet that is missing comes back in the incumbent's form, unless every member is to have left that.
pub fn may_create(
    target: &InstallationTarget,
    name: &str,
    all: &[Arc<InstallationTarget>],
    snapshot: &Snapshot,
) -> bool {
    // One that waits for a `once` hook makes nothing, and may wait for good.
    let can_make_it = |it: &&InstallationTarget| is_proven(it, snapshot) || awaited_run(it).is_none();
    match incumbent(name, all, snapshot).filter(can_make_it) {
        Some(incumbent) if !target.spec.can_override => incumbent.name() == target.name(),
        Some(_) => target.spec.member_percent == Some(100),
        None => target.spec.can_override,
    }
}

pub fn immutable_change(rendered: &Value, live: &Value) -> Option<String> {
    let wanted = as_stored(rendered);
    let has_changed = |field: &&str| {
        let (have, want) = (&live["spec"][*field], &wanted["spec"][*field]);
        if *field == "podManagementPolicy" {
            return (have == "Parallel") != (want == "Parallel");
        }
        !covers(have, want)
            || (want.is_null() && !have.is_null() && have != "")
            || (*field == "selector" && have != want)
    };
    let field = IMMUTABLE.into_iter().filter(|_| rendered.is("apps", "StatefulSet")).find(has_changed)?;
    Some(format!(
        "spec.{field} of {} cannot be changed; keep it as it is, or move to a StatefulSet or node set of another name",
        rendered.title()
    ))
}

/// Names a StatefulSet with claims that `theirs` has and `ours` lacks.
pub fn left_behind(ours: &[Value], theirs: &[Value]) -> Option<String> {
    let is_dropped = |set: &&Value| {
        set.has_claims()
            && size(set) > 0
            && !ours.iter().any(|it| it.kind() == set.kind() && it.name() == set.name() && size(it) > 0)
    };
    theirs.iter().find(is_dropped).map(|set| {
        format!(
            "this Release has no members of the {}, so their data would be left behind; keep the name and the node sets, or annotate the Application with {}: \"true\"",
            set.title(),
            annotation::LEAVE_DATA
        )
    })
}

pub fn size(set: &Value) -> usize {
    set["spec"]["replicas"].as_f64().map_or(1, |count| count as usize)
}

/// Why these pods, of which there should be `count`, must not be removed yet.
pub fn still_needed(
    going: &[Value],
    count: usize,
    staying: &[Value],
    update_last: Option<&Selector>,
) -> Option<String> {
    let selector = update_last?;
    let is_last = |pod: &&Value| selector.matches(&labels(&pod["metadata"]["labels"]));
    if let Some(last) = going.iter().find(is_last) {
        return Some(format!(
            "its member {} matches updateLast, so it stays until the application has handed that role on",
            last.name()
        ));
    }
    // A member that restarts loses its label, and may get it back.
    let is_unsure = going.iter().filter(|pod| super::is_ready(pod)).count() < count
        && !staying.iter().any(|pod| is_last(&pod));
    is_unsure.then(|| {
        "a member is not ready and none that stays matches updateLast, so it may still hold that role".into()
    })
}
