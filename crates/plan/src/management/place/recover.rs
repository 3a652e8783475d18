//! Takes over from targets that know more than the Release does, as after a rebuild or a restore. Each cluster
//! is heard when it answers, however late.

use std::collections::BTreeSet;

use slipway_api::meta::join;
use slipway_api::{Aborted, Meta, OnceState, Record, Release, annotation};

use super::change::{Edit, Finding};
use super::choose::Request;
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::hooks;
use crate::management::observe::known::Known;
use crate::management::observe::snapshot::Snapshot;
use crate::management::observe::targets::Targets;
use crate::management::state::lag::Lag;
use crate::management::state::legacy;
use crate::management::state::placement::Placement;
use crate::management::state::record::Run;

pub fn recover(snapshot: &Snapshot, lineage: &Lineage, edit: &mut Edit) {
    let newly_heard = note_unrecovered(snapshot, lineage, edit);
    note_hooks(edit);
    let version = edit.version;
    let deleted = lineage.application.annotation_list(annotation::ACCEPTED_DELETIONS);
    let is_placed = !version.placement().clusters.is_empty();
    let never_ran = !is_placed && !version.complete && edit.release.achieved_step().is_none();
    let revision = |edit: &Edit| {
        i64::from(edit.state.resumed.unwrap_or(0)) + edit.release.metadata.generation.unwrap_or(1)
    };
    if let Some(abort) =
        remembered_abort(lineage, version, &newly_heard).filter(|it| i64::from(it.revision) >= revision(edit))
    {
        edit.release.edit().spec.aborted = true;
        edit.state.resumed = Some(abort.revision);
        edit.release.annotate(annotation::GENERATION, version.generation.max(abort.generation.into()));
    }
    let mut heard = Vec::new();
    for (cluster, targets) in &version.targets {
        let runs = targets.may_hold_something();
        let mut record = match targets.record() {
            Some(record) if deleted.contains(record.uid.as_str()) || !(runs || is_placed) => continue,
            Some(record) => record,
            None if runs && never_ran && revision(edit) == 1 => guess_record(version, targets, &edit.release),
            None => continue,
        };
        let is_inherited = record.uid != edit.release.uid();
        let is_ahead = runs && i64::from(record.revision) + i64::from(is_inherited) > revision(edit);
        if is_ahead {
            let last = edit.release.spec.environment.strategy.last_index();
            edit.release.edit().spec.target_step = i32::from(record.step).min(last).max(0);
            edit.state.resumed = Some(record.revision);
        }
        if runs && edit.release.generation() < Some(record.generation.into()) {
            edit.release.annotate(annotation::GENERATION, record.generation);
        }
        let is_rolled_back = edit.release.spec.aborted && Some(record.revision) < edit.state.resumed;
        edit.state.complete |= runs && record.complete && !is_rolled_back;
        if is_inherited || is_ahead {
            let given = || targets.installation.as_ref()?.spec.chart_digest.clone();
            record.digest = record.digest.or_else(given);
            heard.push((*cluster, record));
        }
    }
    // A first choice under which the Release has come less far is no better than its own.
    let is_behind = |it: &Record| {
        it.epoch < 0 && ((version.complete && !it.complete) || (version.is_stateful() && !it.stateful))
    };
    let counts = |it: &Record| version.placement().has_no_choice() || !is_behind(it);
    let records = Vec::from_iter(heard.iter().map(|(_, record)| record.clone()).filter(counts));
    if let Some(placement) = newer_placement(snapshot, edit, &records) {
        edit.find(Finding::Recorded(placement));
        edit.state.digest =
            records.iter().find_map(|record| record.digest.clone()).or(edit.state.digest.take());
    }
    // Only once, since its targets say so until they are written again.
    let was_complete = version.complete || version.state.complete;
    if edit.state.resumed != version.state.resumed || (edit.state.complete && !was_complete) {
        Lag::recorded(&heard)
            .into_iter()
            .for_each(|name| _ = edit.state.behind.entry(name).or_insert(Lag::Skipped));
    }
    for (cluster, record) in heard {
        edit.state.stateful |= record.stateful;
        edit.state.digest = edit.state.digest.take().or(record.digest);
        if record.won && version.may_win(cluster) {
            edit.find(Finding::Won(cluster));
        }
    }
}

/// In the same write that counts a cluster as heard, since it may go out of sight before the next.
fn note_hooks(edit: &mut Edit) {
    if edit.release.spec.environment.once_hooks().is_empty() {
        return;
    }
    for (cluster, targets) in &edit.version.targets {
        for told in targets.installation.iter().flat_map(|it| hooks::runs(it)) {
            let known = edit.state.once.entry(told.run.clone());
            let known = known.or_insert(Run { cluster: told.cluster.clone(), done: false });
            known.done |= told.state == OnceState::Done;
            // One that may start the hook knows best.
            if told.state == OnceState::Here {
                known.cluster = (*cluster).into();
            }
        }
    }
    for (cluster, targets) in &edit.version.targets {
        for run in hooks::reported(targets).cloned().chain(hooks::recorded(targets)) {
            edit.state.once.entry(run).or_insert(Run { cluster: (*cluster).into(), done: true }).done = true;
        }
    }
}

/// The abort of its template under an earlier management cluster, unless the clusters know of something later.
fn remembered_abort(lineage: &Lineage, version: &Version, clusters: &BTreeSet<String>) -> Option<Aborted> {
    let release =
        version.release.filter(|it| !version.complete && !it.spec.aborted && !clusters.is_empty())?;
    let targets = || lineage.versions.iter().flat_map(|it| &it.targets);
    let deleted = lineage.application.annotation_list(annotation::ACCEPTED_DELETIONS);
    let aborts = targets()
        .filter(|(cluster, _)| clusters.contains(**cluster))
        .filter_map(|(_, it)| it.record()?.aborted);
    let abort = aborts.max_by_key(|it| (it.generation, it.revision))?;
    let is_later = |it: Record| {
        it.aborted.is_none() && (it.generation, it.revision) >= (abort.generation, abort.revision)
    };
    let is_own = Some(&abort.hash) == version.hash.as_ref() && abort.uid != release.uid();
    let has_gone_on = targets().any(|(_, it)| it.may_hold_something() && it.record().is_some_and(is_later));
    (is_own && !has_gone_on && !deleted.contains(abort.uid.as_str())).then_some(abort)
}

/// The clusters that have yet to answer, and that the Release may have run in.
pub fn unheard<'a>(snapshot: &'a Snapshot, lineage: &Lineage, version: &'a Version) -> Vec<&'a str> {
    let Some(release) = version.release else { return Vec::new() };
    let request =
        Request::new(lineage.application, &release.spec.environment.cluster_requirements, &snapshot.clusters);
    let was_eligible = |name: &&str| match snapshot.cluster(name) {
        Known::Present(cluster) => request.fits(cluster) || version.is_chosen(name),
        Known::Unknown(_) => true,
        Known::Absent => false,
    };
    let doubted =
        snapshot.views.keys().filter(|name| version.has_a_damaged_record() && snapshot.is_blind(name));
    version.state.unrecovered.iter().chain(doubted).map(String::as_str).filter(was_eligible).collect()
}

/// A Release that is new to this management cluster starts from what the others have seen. Returns the clusters
/// that answer for the first time.
fn note_unrecovered(snapshot: &Snapshot, lineage: &Lineage, edit: &mut Edit) -> BTreeSet<String> {
    let mut newly_heard = BTreeSet::new();
    if edit.state.uid != edit.release.uid() {
        let is_restored = !edit.state.uid.is_empty();
        newly_heard.extend(snapshot.views.keys().filter(|_| is_restored).cloned());
        let others = lineage.releases().filter(|(it, release)| it.state.uid == release.uid());
        let is_unseen = |name: &&String| others.clone().all(|(it, _)| it.state.unrecovered.contains(*name));
        edit.state.unrecovered = snapshot.views.keys().filter(is_unseen).cloned().collect();
        edit.state.uid = edit.release.uid().into();
        edit.state.may_have_run = is_restored || others.count() == 0 || !edit.version.targets.is_empty();
        // The pods that a restored timer ran for may be gone.
        edit.state.clock.iter_mut().for_each(|clock| clock.achieved = None);
        edit.state
            .behind
            .values_mut()
            .filter(|it| it.own_clock().is_some())
            .for_each(|it| *it = Lag::Skipped);
        edit.release.remove_annotation(annotation::TURNS);
    }
    newly_heard.extend(edit.state.unrecovered.extract_if(.., |cluster| !snapshot.is_blind(cluster)));
    newly_heard
}

/// The one with the highest epoch, whole, if that is not the Release's own.
fn newer_placement(snapshot: &Snapshot, edit: &Edit, records: &[Record]) -> Option<Placement> {
    let own = Some(edit.placement()).filter(|own| !own.has_no_choice());
    let newest = records.iter().max_by_key(|record| record.epoch)?;
    let list = |record: &Record| BTreeSet::from_iter(record.cluster_names().map(String::from));
    let (mut lists, mut waves) = (vec![list(newest)], vec![newest.waves.clone()]);
    if newest.epoch == 0 && own.is_none_or(|own| own.epoch <= 0) {
        let peers = records.iter().filter(|record| record.epoch == 0);
        let own = own.filter(|own| own.epoch == 0);
        lists.extend(peers.clone().map(list).chain(own.map(|own| own.chosen().map(String::from).collect())));
        waves.extend(peers.map(|record| record.waves.clone()).chain(own.map(legacy::waves)));
    } else if own.is_some_and(|own| own.epoch >= newest.epoch) {
        return None;
    }
    // Records without an epoch have no order. Where they differ, what may run stays, and nothing starts.
    let may_run = |it: &str| {
        snapshot.is_blind(it) || edit.version.targets.get(it).is_some_and(|it| it.may_hold_something())
    };
    let named = BTreeSet::from_iter(lists.iter().flatten().map(String::as_str));
    let chosen = BTreeSet::from_iter(
        named.into_iter().filter(|it| may_run(it) || lists.iter().all(|list| list.contains(*it))),
    );
    let own = own.filter(|own| newest.epoch == 0 && own.epoch == 0);
    let relocations = own.map_or_else(|| newest.relocations.clone(), legacy::relocations);
    // A replaced cluster is still named there when the Release has left it.
    let is_left = |name: &str| name.is_empty() || own.is_some_and(|own| !own.contains(name));
    let leaving = relocations.split([',', '=']).filter(|name| !is_left(name)).collect();
    let placement = legacy::placement(&chosen, &leaving, &relocations, &waves.join(","));
    Some(Placement { epoch: newest.epoch, ..placement }).filter(|it| !it.has_no_choice())
}

/// Shipper's targets have no record. They stand at the first step that asks for all that they hold.
fn guess_record(version: &Version, targets: &Targets, release: &Release) -> Record {
    let steps = &release.spec.environment.strategy.steps;
    let fits = steps.iter().position(|step| {
        step.capacity.contender >= targets.percent() && step.traffic.contender >= targets.weight()
    });
    Record {
        revision: 1,
        step: fits.and_then(|step| step.try_into().ok()).unwrap_or(u16::MAX),
        clusters: join(version.targets.keys().copied().chain(release.chosen_clusters())),
        ..Record::default()
    }
}
