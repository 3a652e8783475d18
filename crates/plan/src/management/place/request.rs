//! A Release's first clusters, and edits of `release.clusters`. Each is a request, which may be held.

use std::collections::BTreeSet;

use slipway_api::meta::join;
use slipway_api::{ClusterRequirements, annotation};

use super::change::{Change, Edit, Finding};
use super::choose::{Request, Shortfall};
use crate::Timestamp;
use crate::common::rollback::Rollback;
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::answers::{ChartAnswers, ChartFailure};
use crate::management::observe::snapshot::Snapshot;
use crate::management::permit::blocks::Cover;
use crate::management::permit::data::Homes;
use crate::management::permit::holds::{Action, Hold, permit};
use crate::management::permit::{in_force, order};
use crate::management::state::legacy;

/// Why a Release is not placed as it asks.
pub enum Obstacle {
    Held(Hold),
    Shortfall(Shortfall),
    Chart(ChartFailure),
    NeedsDigest,
    /// Only a newer Release is worth placing.
    Superseded,
    Withdrawn,
    Pending,
    /// Names a Release that still has traffic. A newer one would make its abort wait for its own pods.
    Aborting(String),
}

pub fn grant(
    snapshot: &Snapshot,
    lineage: &Lineage,
    index: usize,
    edit: &mut Edit,
    digests: &ChartAnswers,
    now: Timestamp,
) -> Result<(), Obstacle> {
    let (version, homes) = (edit.version, Homes::of(snapshot, lineage, index));
    let listed = Vec::from_iter(edit.release.chosen_clusters().into_iter().map(String::from));
    let is_new = edit.placement().has_no_choice();
    let mut asked = BTreeSet::from_iter(listed.iter().map(String::as_str));
    // A first choice is made again if data turns up elsewhere before its own members start.
    let is_first_choice =
        is_new || (edit.placement().epoch < 0 && edit.is_as_listed() && !version.is_stateful());
    let has_run = version.has_run;
    let is_adopted = has_run && version.placement().has_no_choice();
    if is_first_choice && !is_adopted && homes.hold(|home| asked.contains(home)).is_some() {
        asked.clear();
    }
    if !asked.is_empty() && edit.is_as_listed() {
        return Ok(());
    }
    if !asked.is_empty() && is_adopted {
        edit.find(Finding::Recorded(legacy::placement(&asked, &asked, "", "")));
        return Ok(());
    }
    let is_superseded = lineage.lead() > Some(index) && !version.complete && version.wins().next().is_none();
    if is_new && !has_run {
        may_begin(snapshot, lineage, edit)?;
    } else if !is_new && is_superseded {
        return Err(Obstacle::Superseded);
    }
    let mut holds = Vec::from_iter(version.unreadable().cloned().map(Hold::Unreadable));
    holds.extend(unreadable_cluster(snapshot, lineage, &asked));
    holds.extend(Cover::of(&*edit.release, &snapshot.blocks).hold().filter(|_| !is_adopted));
    permit(Action::Place, &holds).map_err(|hold| Obstacle::Held(hold.clone()))?;
    if asked.is_empty() {
        let requirements = &edit.release.spec.environment.cluster_requirements;
        asked = choose(snapshot, lineage, &homes, requirements).map_err(Obstacle::Shortfall)?;
    }
    let change = Change::Choose(asked.clone());
    edit.may(&change, &holds, &homes).map_err(Obstacle::Held)?;
    if !has_run && edit.state.digest.is_none() {
        edit.release.annotate(annotation::CLUSTERS, join(&asked));
        let digest = digests.get(&edit.release.spec.environment.chart).ok_or(Obstacle::NeedsDigest)?;
        edit.state.digest = Some(digest.clone().map_err(Obstacle::Chart)?);
    }
    edit.change(change, &holds, &homes, now).map_err(Obstacle::Held)
}

fn may_begin(snapshot: &Snapshot, lineage: &Lineage, edit: &Edit) -> Result<(), Obstacle> {
    let newest = lineage.releases().rfind(|(other, _)| !other.deleted);
    // A rollback may be the way out of an abort that cannot end.
    let goes_first = Rollback::that_made(&edit.release).is_some_and(|it| !it.stepwise);
    let has_traffic = |it: &&Version| it.withdrawn && it.targets.values().any(|targets| targets.weight() > 0);
    // An abort from before the lead, or before a remnant that runs, is no longer pursued, so it may never end.
    let is_pursued = |it: &&Version| lineage.remnant_ahead_of(Some(it.generation)).is_none();
    let being_aborted = &lineage.versions[lineage.lead().unwrap_or(0)..];
    // Nor does one end whose incumbent's Clusters have all been deleted.
    let is_joined = |name: &str| snapshot.view(name).is_some();
    let has_a_way_back = being_aborted.iter().any(|it| {
        (it.complete && !it.deleted && it.placement().chosen().any(is_joined)) || it.wins().any(is_joined)
    });
    let awaited = being_aborted.iter().filter(is_pursued).find(has_traffic);
    Err(match awaited.filter(|_| has_a_way_back && !goes_first) {
        _ if edit.version.withdrawn || (edit.release.spec.aborted && !edit.version.is_aborted()) => {
            Obstacle::Withdrawn
        }
        _ if newest.is_some_and(|(newest, _)| newest.name != edit.version.name) => Obstacle::Superseded,
        _ if snapshot.is_pending() => Obstacle::Pending,
        Some(aborted) => Obstacle::Aborting(aborted.name.clone()),
        None => match order::hold_at_start(snapshot, lineage.application) {
            Some(hold) if Rollback::that_made(&edit.release).is_none() => Obstacle::Held(hold),
            _ => return Ok(()),
        },
    })
}

/// One that the Application is in, or asks for. Another is passed over like one that is closed.
fn unreadable_cluster(snapshot: &Snapshot, lineage: &Lineage, asked: &BTreeSet<&str>) -> Option<Hold> {
    let is_used = |name: &str| asked.contains(name) || lineage.versions.iter().any(|it| it.is_chosen(name));
    snapshot.views.keys().filter(|name| is_used(name)).find_map(|name| in_force::unreadable(snapshot, name))
}

pub fn choose<'a>(
    snapshot: &'a Snapshot,
    lineage: &Lineage,
    homes: &Homes,
    requirements: &ClusterRequirements,
) -> Result<BTreeSet<&'a str>, Shortfall> {
    let request = Request::new(lineage.application, requirements, &snapshot.clusters);
    Request { homes: homes.0.clone(), ..request }.choose(&snapshot.clusters)
}
