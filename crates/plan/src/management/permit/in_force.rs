//! Finds the holds that are in force for an Application's rollout.

use slipway_api::Meta;

use super::blocks::Cover;
use super::data::Homes;
use super::holds::Hold;
use super::{approvals, soundness};
use crate::common::rollback::stands_for;
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::sight::Blindness;
use crate::management::observe::snapshot::Snapshot;

/// The one that people should hear of comes first.
pub fn holds(snapshot: &Snapshot, lineage: &Lineage) -> Vec<Hold> {
    let Some(newest) = lineage.newest() else { return vec![Hold::NoLead] };
    let mut holds = Vec::new();
    let mut cover = Cover::of(&**lineage.application, &snapshot.blocks);
    if let Some(index) = lineage.lead() {
        let lead = &lineage.versions[index];
        let ahead = lineage.remnant_ahead_of(Some(lineage.versions[newest].generation));
        holds.extend(ahead.map(|remnant| Hold::RemnantAhead(remnant.name.clone())));
        if let Some(release) = lead.release {
            let step = release.spec.environment.strategy.step(release.spec.target_step);
            holds.extend((index == newest && is_outdated(lineage, index)).then_some(Hold::Outdated));
            holds.extend(step.is_none().then_some(Hold::StepOutOfRange));
            holds.extend(lead.is_aborted().then_some(Hold::Aborted));
            holds.extend(flaw_ahead(lead).map(Hold::UnsoundStep));
            let needed = [lead].into_iter().chain(lineage.versions.iter().filter(|it| it.may_hide_wins()));
            holds.extend(needed.filter_map(Version::unreadable).cloned().map(Hold::Unreadable));
            let mut asked = release.chosen_clusters().into_iter().filter(|it| !lead.is_chosen(it));
            holds.extend(asked.find_map(|cluster| unreadable(snapshot, cluster)));
            holds.extend(Homes::of(snapshot, lineage, index).hold(|home| lead.is_chosen(home)));
            holds.extend(approvals::hold_before(snapshot, lineage, lead, release.spec.target_step));
            cover = Cover::of(&**release, &snapshot.blocks);
        }
    }
    holds.extend(cover.hold().filter(|_| !lineage.application.is_terminating()));
    let lead = lineage.lead().and_then(|index| lineage.versions[index].release);
    holds.extend(lead.filter(|it| it.is_terminating()).map(|_| Hold::Deleted));
    holds
}

/// Leading, it would empty a Release that was made after the rebuild, and that the template still asks for.
fn is_outdated(lineage: &Lineage, lead: usize) -> bool {
    let is_asked_for = |it: &Version| {
        !it.deleted && it.release.is_some_and(|it| stands_for(it, &lineage.application.spec.template))
    };
    lineage.versions[lead].state.resumed.is_some()
        && !is_asked_for(&lineage.versions[lead])
        && lineage.versions[..lead].iter().any(|it| is_asked_for(it) && it.holds_something())
}

/// The hold of a Cluster that cannot be decoded.
pub fn unreadable(snapshot: &Snapshot, cluster: &str) -> Option<Hold> {
    match snapshot.view(cluster)?.targets() {
        Err(cause @ Blindness::Unreadable(_)) => Some(Hold::Unreadable(cause.to_string())),
        _ => None,
    }
}

/// Whether it is being given up, so that a cluster's moves count as [`super::holds::Action::Return`]. A deletion
/// is an act of that Release, so it passes a block only by that Release's overrides.
pub fn is_given_up(snapshot: &Snapshot, version: &Version) -> bool {
    let is_let_through =
        || version.release.is_some_and(|it| !Cover::of(&**it, &snapshot.blocks).is_blocked());
    version.withdrawn || (version.deleted && is_let_through())
}

/// A complete Release has taken its last step already, and an abort returns to that whatever it is.
fn flaw_ahead(lead: &Version) -> Option<String> {
    let spec = &lead.release?.spec;
    let (strategy, target) = (&spec.environment.strategy, spec.target_step);
    let steps = lead.placement().chosen().filter_map(|cluster| lead.step_in(cluster, target));
    let mut steps = steps.chain([target]).filter(|step| !(lead.complete && *step == strategy.last_index()));
    steps.find_map(|step| soundness::flaw(strategy, step))
}
