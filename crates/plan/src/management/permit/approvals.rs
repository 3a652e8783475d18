//! A Release's gates: its steps' own, and those of its Clusters.

use slipway_api::meta::join;
use slipway_api::{Approval, Gate, Release};

use super::holds::Hold;
use crate::common::rollback::Rollback;
use crate::management::history::clearance::{evidence, is_same_template};
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::known::Known;
use crate::management::observe::snapshot::Snapshot;

fn rule_of<'a>(snapshot: &'a Snapshot, cluster: &str) -> Option<&'a Approval> {
    let Known::Present(cluster) = snapshot.cluster(cluster) else { return None };
    cluster.spec.approval.as_ref()
}

/// In the order of their steps. Clusters with one rule and one step share a gate.
pub fn gates(snapshot: &Snapshot, lineage: &Lineage, version: &Version) -> Vec<Gate> {
    let Some((clearance, release)) = version.clearance.as_ref().zip(version.release) else {
        return Vec::new();
    };
    let steps = (0..).zip(&release.spec.environment.strategy.steps);
    let mut gates =
        Vec::from_iter(steps.filter_map(|(at, it)| Some(clearance.step_gate(at, it.approval.as_ref()?))));
    for gate in version.placement().chosen().filter_map(|it| cluster_gate(snapshot, lineage, version, it)) {
        let is_alike = |it: &&mut Gate| {
            !it.clusters.is_empty()
                && (it.step, it.missing, &it.groups) == (gate.step, gate.missing, &gate.groups)
        };
        match gates.iter_mut().find(is_alike) {
            Some(known) => known.clusters.extend(gate.clusters),
            None => gates.push(gate),
        }
    }
    gates.sort_by_key(|it| it.step);
    gates
}

fn cluster_gate(snapshot: &Snapshot, lineage: &Lineage, version: &Version, cluster: &str) -> Option<Gate> {
    let (clearance, rule) = (version.clearance.as_ref()?, rule_of(snapshot, cluster)?);
    let gate = clearance.gate(first_step(version, cluster), rule);
    // A failover must not wait for people, where the same rule has let the Release in before.
    let stands_for = |old: &str| {
        let has_met_a_step = version.release.and_then(|it| it.achieved_step()) >= Some(gate.step)
            && !version.state.behind.contains_key(old);
        // A cluster that was added to the list while out of sight has let nothing in.
        let was_seen_behind_it = || {
            let mut placements = version.release.iter().flat_map(|it| it.placements());
            let has_passed =
                |it: &&str| rule_of(snapshot, it) == Some(rule) && has_been_in(lineage, version, it);
            placements.any(|it| it.cluster == old && it.step.is_some())
                || version.targets.keys().any(has_passed)
        };
        let was_there = match snapshot.is_blind(old) {
            true => (version.is_complete_in(old) || has_met_a_step) && was_seen_behind_it(),
            false => has_been_in(lineage, version, old),
        };
        rule_of(snapshot, old) == Some(rule) && was_there
    };
    let mut replaced =
        version.placement().replaced_by(cluster).chain(followed_from(snapshot, lineage, version, cluster));
    let is_open = has_been_in(lineage, version, cluster) || replaced.any(stands_for);
    // Nothing enters a cluster that is out of sight, and what has been there cannot be told.
    let goes_back = version.release.is_some_and(|it| Rollback::that_made(it).is_some());
    let is_moot = snapshot.is_blind(cluster) && (version.is_complete_in(cluster) || goes_back);
    Some(Gate {
        clusters: vec![cluster.into()],
        missing: if is_open || is_moot { 0 } else { gate.missing },
        ..gate
    })
}

/// The clusters that an idle Release of the history may have left for this one. It follows a drain or a failover at
/// once, so its record never says which cluster replaces which.
fn followed_from<'a>(
    snapshot: &Snapshot,
    lineage: &Lineage,
    version: &'a Version,
    cluster: &str,
) -> Vec<&'a str> {
    let is_lead = lineage.lead().is_some_and(|lead| lineage.versions[lead].name == version.name);
    let placement = version.placement();
    let is_history = version.complete && !is_lead && !version.holds_something() && !placement.fills(cluster);
    let is_left = |name: &&str| match (snapshot.cluster(name), snapshot.cluster(cluster)) {
        (Known::Present(old), Known::Present(new)) => {
            old.spec.region == new.spec.region && (old.is_drained() || snapshot.is_blind(name))
        }
        _ => false,
    };
    placement.names().filter(|it| is_history && !placement.is_chosen(it)).filter(is_left).collect()
}

fn first_step(version: &Version, cluster: &str) -> i32 {
    (0..).find(|step| version.covers(*step, cluster)).unwrap_or(0)
}

/// Whether it runs there, or its template has been complete there.
pub fn has_been_in(lineage: &Lineage, version: &Version, cluster: &str) -> bool {
    let Some(ours) = &version.clearance else { return true };
    lineage.versions.iter().any(|other| {
        let theirs =
            other.release.zip(other.clearance.as_ref()).map(|(it, own)| (&**it, own.fingerprint.as_str()));
        let is_own = other.name == version.name;
        // The other two targets may have been made before the first InstallationTarget.
        let targets = other.targets.get(cluster).filter(|it| it.installation.is_some() || it.have_run());
        let Some(targets) = targets else { return false };
        match evidence(targets, theirs).and_then(|it| Some((it.fingerprint?, it.complete))) {
            Some((fingerprint, complete)) => {
                is_same_template(&fingerprint, &ours.fingerprint) && (is_own || complete)
            }
            None => is_own && targets.were_let_in(),
        }
    })
}

pub fn hold(release: &Release, gate: &Gate) -> Hold {
    let step = release.spec.environment.strategy.step(gate.step).map_or("", |it| &it.name);
    let into =
        if gate.clusters.is_empty() { String::new() } else { format!(" into {}", join(&gate.clusters)) };
    let of =
        if gate.groups.is_empty() { String::new() } else { format!(" from {}", gate.groups.join(" or ")) };
    let after =
        if gate.approvers.is_empty() { String::new() } else { format!(" besides {}", join(&gate.approvers)) };
    let (count, plural) = (gate.missing, if gate.missing == 1 { "" } else { "s" });
    Hold::Unapproved(gate.step, format!("the step {step:?}{into} needs {count} approval{plural}{of}{after}"))
}

/// What keeps the whole fleet from going to `step`. A cluster that is added behind that waits alone.
pub fn hold_before(snapshot: &Snapshot, lineage: &Lineage, version: &Version, step: i32) -> Option<Hold> {
    let (clearance, release) = version.clearance.as_ref().zip(version.release)?;
    let is_ahead =
        |it: &Gate| it.clusters.is_empty() || (!version.complete && release.achieved_step() < Some(it.step));
    let shut = gates(snapshot, lineage, version)
        .into_iter()
        .find(|it| it.missing > 0 && it.step <= step && is_ahead(it));
    let is_hand_made = clearance.origin.is_none() && clearance.last_step < 0;
    if is_hand_made { Some(Hold::HandMade) } else { shut.map(|gate| hold(release, &gate)) }
}

/// What keeps it out of a cluster that it does not run in yet.
pub fn hold_outside(
    snapshot: &Snapshot,
    lineage: &Lineage,
    version: &Version,
    cluster: &str,
) -> Option<Hold> {
    let (_, release) = version.clearance.as_ref().zip(version.release)?;
    let own = version.targets.get(cluster).is_some_and(|it| it.were_let_in());
    if own && has_been_in(lineage, version, cluster) {
        return None;
    }
    let step = if version.complete { i32::MAX } else { rightful_step(snapshot, version, release, cluster) };
    let by_step = hold_before(snapshot, lineage, version, step).filter(|_| version.within_gates(step) < step);
    by_step.or_else(|| {
        Some(hold(release, &cluster_gate(snapshot, lineage, version, cluster).filter(|it| it.missing > 0)?))
    })
}

/// The first step that may bring it there. The record of its waves can be edited, so that has to be borne out.
fn rightful_step(snapshot: &Snapshot, version: &Version, release: &Release, cluster: &str) -> i32 {
    let (strategy, placement) = (&release.spec.environment.strategy, version.placement());
    let is_borne_out = |step: &i32| {
        let Some(wave) = strategy.step(*step).and_then(|it| it.clusters.as_ref()) else { return true };
        let members = || placement.chosen().filter(|it| version.covers(*step, it));
        let most = wave.count.and_then(|it| usize::try_from(it).ok()).unwrap_or(usize::MAX);
        let replacements = members().filter(|it| placement.fills(it)).count().min(most);
        matches!(snapshot.cluster(cluster), Known::Present(it) if wave.among.covers(it))
            && members().count() - replacements <= most
    };
    (first_step(version, cluster)..strategy.last_index()).find(is_borne_out).unwrap_or(strategy.last_index())
}
