//! Brings a Release's record up to date, before anything relies on it.

use slipway_api::{Meta, MetaMut, annotation};

use super::change::{Edit, Finding};
use super::recover::recover;
use super::request::{self, Obstacle};
use crate::Timestamp;
use crate::common::rollback::Rollback;
use crate::management::history::lineage::Lineage;
use crate::management::history::remnants;
use crate::management::history::version::Version;
use crate::management::observe::answers::ChartAnswers;
use crate::management::observe::sight::Refusal;
use crate::management::observe::snapshot::Snapshot;
use crate::management::state::lag::Lag;
use crate::management::state::sealed;

pub fn upkeep(
    snapshot: &Snapshot,
    lineage: &Lineage,
    index: usize,
    edit: &mut Edit,
    digests: &ChartAnswers,
    now: Timestamp,
) -> Result<(), Obstacle> {
    let version = edit.version;
    // What it would learn now could not be stored whole.
    let is_readable = version.unreadable().is_none();
    let outcome = if edit.release.is_terminating() {
        Ok(())
    } else {
        edit.release.add_finalizer();
        edit.state.complete |= version.complete;
        edit.state.stateful = version.is_stateful();
        edit.state.remnants = remnants::to_remember(&lineage.versions[..index]);
        // It must stay withdrawn when the Release with the held rollback has gone.
        if let Some(held) =
            version.rolled_back.as_ref().filter(|_| edit.release.annotation(annotation::HOLD).is_none())
        {
            edit.release.annotate(annotation::HOLD, Rollback { retried: false, ..held.clone() }.encode());
        }
        // Should it lead again, its timers have not run meanwhile.
        edit.state
            .clock
            .iter_mut()
            .filter(|_| version.rolled_back.is_some())
            .for_each(|clock| clock.achieved = None);
        if lineage.lead() != Some(index) {
            step_down(edit);
        }
        if is_readable {
            recover(snapshot, lineage, edit);
            fix_outputs(snapshot, lineage, edit);
        }
        // A step that it has only just taken over is judged in the next plan.
        if edit.state.resumed == version.state.resumed {
            for (cluster, state) in &mut edit.state.placement.clusters {
                state.won = state.won && version.keeps_its_win(cluster);
            }
        }
        seal_origin(snapshot, edit);
        request::grant(snapshot, lineage, index, edit, digests, now)
    };
    for (cluster, _) in version.targets.iter().filter(|(_, targets)| is_readable && !targets.is_uninstalled())
    {
        edit.find(Finding::Targets(cluster));
    }
    for cluster in version.placement().names() {
        if (version.deleted || !edit.placement().is_chosen(cluster)) && has_left(snapshot, version, cluster) {
            edit.find(Finding::Uninstalled(cluster));
        }
    }
    if version.deleted
        && version.placement().clusters.is_empty()
        && version.targets.is_empty()
        && !snapshot.is_pending()
    {
        edit.release.edit().remove_finalizer();
    }
    outcome
}

/// What the clusters have shown then still counts when they are out of sight.
fn seal_origin(snapshot: &Snapshot, edit: &mut Edit) {
    let Some((clearance, key)) = edit.version.clearance.as_ref().zip(snapshot.policy.key.as_ref()) else {
        return;
    };
    let slot = sealed::origin(&edit.release, &clearance.fingerprint);
    if let Some(origin) = &clearance.origin {
        edit.release.annotate(slot.key, slot.seal(key, origin));
    }
}

fn fix_outputs(snapshot: &Snapshot, lineage: &Lineage, edit: &mut Edit) {
    let version = edit.version;
    if edit.release.spec.environment.output_sources().next().is_some()
        && let Ok(contributions) = version.contributions()
    {
        let model = Rollback::that_made(&edit.release)
            .and_then(|it| lineage.versions.iter().find(|old| old.name == it.to));
        let fallback = model.and_then(|it| it.contributions().as_ref().ok());
        contributions.fix_outputs(snapshot, &mut edit.release, version.placement(), fallback);
    }
}

/// Only the lead holds places in queues and has clusters catch up. An aborted Release starts afresh.
fn step_down(edit: &mut Edit) {
    edit.release.remove_annotation(annotation::TURNS);
    if edit.version.withdrawn && !edit.state.complete {
        edit.state.behind.clear();
    }
    let catching_up = edit.state.behind.values_mut().filter(|it| it.own_clock().is_some());
    catching_up.for_each(|lag| *lag = Lag::Skipped);
}

fn has_left(snapshot: &Snapshot, version: &Version, cluster: &str) -> bool {
    // Deleting a Cluster ends the wait for it, and leaves what runs there alone.
    let Some(view) = snapshot.view(cluster) else { return true };
    match version.targets.get(cluster) {
        Some(targets) => targets.is_uninstalled(),
        None => view.targets().is_ok() && view.refusal == Some(Refusal::NoNamespace),
    }
}
