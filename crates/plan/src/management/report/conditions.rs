//! A Release's own conditions: why it is not placed, not ready, stalled or going.

use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{Condition, Conditions, Meta, Target};

use super::pace::{self, CATCH_UP_FAILED};
use super::standing::{Standing, by_cluster};
use crate::management::advance::steps::{STRAY_WAVE, stray_wave};
use crate::management::gates::waits::{blindness, refusal};
use crate::management::goals::roles::ClusterGoals;
use crate::management::permit::approvals;
use crate::management::permit::blocks::Cover;
use crate::management::permit::holds::{BLOCKED_REASON, EXECUTION_FAILED, Hold};
use crate::management::place::request::Obstacle;
use crate::management::state::clock::Clock;

/// A reason and a message.
type Cause<'a> = (&'a str, String);

/// Those that it always has, and `Aborted`.
pub fn conditions(standing: &Standing, is_met: bool) -> (Vec<Condition>, Option<Condition>) {
    let with = |kind, is_bad: bool, cause: Option<Cause>| match cause {
        Some((reason, message)) => Condition::new(kind, is_bad).because(reason, message),
        None => Condition::new(kind, !is_bad),
    };
    let (unplaced, misuse, abort) = (unplaced(standing), misuse(standing), abort(standing));
    let chosen = match join(standing.release.chosen_clusters()).as_str() {
        "" => with(kind::CLUSTERS_CHOSEN, false, Some(unplaced.clone().unwrap_or_default())),
        clusters => Condition::new(kind::CLUSTERS_CHOSEN, true).because(kind::CLUSTERS_CHOSEN, clusters),
    };
    let placement_needs_a_person = match standing.obstacle {
        Some(Obstacle::Held(hold)) => hold.needs_a_person(),
        obstacle => matches!(obstacle, Some(Obstacle::Shortfall(_) | Obstacle::Chart(_))),
    };
    let stall = (abort.clone().or(failure(standing)).or(misuse.clone()))
        .or_else(|| {
            let message = stray_wave(standing.rollout).filter(|_| standing.is_lead())?;
            Some((STRAY_WAVE, format!("{message}, or promote past it")))
        })
        .or_else(|| Some((CATCH_UP_FAILED, pace::failure(standing.rollout).filter(|_| standing.is_lead())?)))
        .or(unplaced.clone().filter(|_| placement_needs_a_person))
        .or_else(|| {
            let (cluster, wait) =
                standing.waits(standing.current_phase()?).find(|(_, wait)| wait.stalled.is_some())?;
            Some((wait.stalled.as_deref()?, format!("{cluster}: {}", wait.message)))
        });
    let unready = termination(standing)
        .or(abort.clone().map(|(_, message)| (kind::ABORTED, message)))
        .or(misuse.clone())
        .or(unplaced.clone())
        .or_else(|| (!is_met).then(|| wait(standing)));
    let always = vec![
        Cover::of(&**standing.release, &standing.rollout.snapshot.blocks).condition(),
        chosen,
        with(kind::SCHEDULED, false, unplaced.or_else(|| missing_targets(standing))),
        with(kind::STRATEGY_EXECUTED, false, misuse.or_else(|| failing_clusters(standing))),
        with(kind::STALLED, true, stall),
        with(kind::READY, false, unready),
    ];
    (always, abort.map(|cause| with(kind::ABORTED, true, Some(cause))))
}

/// Present while a gate is all that keeps it from going on.
pub fn awaiting_approval(standing: &Standing, is_met: bool) -> Option<Condition> {
    let Standing { rollout, version, release, .. } = standing;
    version.clearance.as_ref().filter(|_| standing.is_lead() && !version.is_aborted())?;
    let next = release.spec.target_step.saturating_add(is_met.into());
    let of_fleet = approvals::hold_before(rollout.snapshot, rollout.lineage, version, next);
    let mut holds = of_fleet.iter().chain(rollout.clusters.iter().filter_map(ClusterGoals::own_hold));
    let (reason, message) = holds.find(|it| matches!(it, Hold::Unapproved(..)))?.cause();
    Some(Condition::new(kind::AWAITING_APPROVAL, true).because(reason, message))
}

/// Of its present step.
fn failure<'a>(Standing { version, release, .. }: &Standing<'a>) -> Option<Cause<'a>> {
    let is_current = |it: &&Clock| {
        it.aborted == release.spec.aborted && (it.aborted || it.step == release.spec.target_step)
    };
    let failure =
        version.state.clock.as_ref().filter(|it| is_current(it) && !version.complete)?.failure.as_ref()?;
    Some((&failure.reason, failure.message.clone()))
}

fn abort<'a>(standing: &Standing<'a>) -> Option<Cause<'a>> {
    let version = standing.version;
    if let Some(held) = &version.rolled_back {
        let message = format!(
            "it is rolled back to {}, and held there; change the template, or run `mgmt retry`",
            held.to
        );
        return Some(("RolledBack", message));
    }
    let (reason, message) = version
        .is_aborted()
        .then(|| failure(standing).unwrap_or(("Requested", "someone has aborted it".into())))?;
    let effect =
        if version.withdrawn { "" } else { "; with no incumbent to go back to, it only stands still" };
    Some((reason, format!("{message}{effect}; change the template, or run `mgmt retry`")))
}

fn unplaced<'a>(standing: &Standing<'a>) -> Option<Cause<'a>> {
    let (reason, message) = match standing.obstacle? {
        Obstacle::Held(Hold::Blocked(_)) => (BLOCKED_REASON, "a blocked Release is not placed"),
        Obstacle::Held(hold) => return Some(hold.cause()),
        Obstacle::Shortfall(shortfall) => (shortfall.reason, shortfall.message.as_str()),
        Obstacle::Chart(failure) => (failure.reason, failure.message.as_str()),
        Obstacle::Aborting(name) => {
            let remedy = "to start now, clear that Release's spec.aborted";
            return Some((
                "Waiting",
                format!("it starts once the abort of {name} has moved the traffic; {remedy}"),
            ));
        }
        Obstacle::Superseded => {
            ("Superseded", "a newer Release was made before this one was placed as it asks")
        }
        Obstacle::Withdrawn => (kind::ABORTED, "it was aborted before it was placed"),
        Obstacle::NeedsDigest => ("Waiting", "waiting for the chart's repository to send its archive"),
        Obstacle::Pending => ("Waiting", "waiting for every cluster to show what already runs there"),
    };
    Some((reason, message.into()))
}

fn missing_targets(standing: &Standing) -> Option<Cause<'static>> {
    let was_scheduled = standing.release.conditions().holds(kind::SCHEDULED);
    let cluster = standing.clusters().find(|cluster| {
        let is_short =
            cluster.staying(Some(standing.index)).is_some_and(|it| it.targets.metadata().count() < 3);
        is_short && (!was_scheduled || refusal(cluster, standing.release.ns()).is_some())
    })?;
    Some(match fault_of(standing, cluster) {
        Some(fault) => ("FailedAPICall", format!("{}: {fault}", cluster.name)),
        None => ("InProgress", format!("{}: the targets are being created", cluster.name)),
    })
}

fn fault_of(standing: &Standing, cluster: &ClusterGoals) -> Option<String> {
    blindness(cluster).map(|wait| wait.message).or_else(|| refusal(cluster, standing.release.ns()))
}

fn failing_clusters(standing: &Standing) -> Option<Cause<'static>> {
    let faults = by_cluster(
        standing
            .clusters()
            .filter(|it| it.lag.is_none())
            .filter_map(|cluster| Some((cluster.name, fault_of(standing, cluster)?))),
    );
    (!faults.is_empty()).then_some((EXECUTION_FAILED, faults))
}

/// What a person has to put right before it can be obeyed.
fn misuse(standing: &Standing) -> Option<Cause<'static>> {
    let Standing { rollout, version, release, .. } = standing;
    let (target, last) = (release.spec.target_step, release.spec.environment.strategy.last_index());
    let message = if target > last {
        format!("spec.targetStep is {target}, but the last step is {last}; set it to a step that exists")
    } else if target < last && version.complete && Some(standing.index) < rollout.lead {
        format!(
            "this Release is superseded, so spec.targetStep moves nothing; set it back to {last}, and to roll back, put its environment in the Application's template"
        )
    } else {
        let held = rollout
            .holds
            .iter()
            .find(|it| standing.is_lead() && it.needs_a_person() && **it != Hold::Aborted);
        return held
            .cloned()
            .or_else(|| version.unreadable().cloned().map(Hold::Unreadable))
            .map(|hold| hold.cause());
    };
    Some((EXECUTION_FAILED, message))
}

fn termination(standing: &Standing) -> Option<Cause<'static>> {
    standing.release.metadata.deletion_timestamp.as_ref()?;
    let progress = |cluster: &ClusterGoals| match blindness(cluster) {
        Some(wait) => {
            format!("{}; deleting the Cluster ends this wait and leaves its workloads running", wait.message)
        }
        None if cluster.staying(Some(standing.index)).is_some() => {
            "it serves until a newer Release has taken over".into()
        }
        None => {
            let mut here = standing.progress.iter().filter(|it| it.cluster == cluster.name);
            let wait = here.find_map(|it| Some(&it.outcome.as_ref().err()?.message));
            let target = standing.version.targets.get(cluster.name).and_then(|it| it.installation.as_deref());
            let janitor = target.filter(|target| target.spec.uninstall).and_then(Target::complaint);
            wait.or(janitor.map(|it| &it.message)).cloned().unwrap_or("uninstalling".into())
        }
    };
    let (reason, unaccepted) = Hold::Deleted.cause();
    let in_clusters = || by_cluster(standing.clusters().map(|cluster| (cluster.name, progress(cluster))));
    Some((reason, if standing.version.deleted { in_clusters() } else { unaccepted }))
}

fn wait(standing: &Standing) -> Cause<'static> {
    let is_held = standing.rollout.clusters.iter().any(|cluster| !cluster.may_move && cluster.lag.is_none());
    match (standing.rollout.holds.first().filter(|_| is_held), standing.current_phase()) {
        _ if !standing.is_lead() => ("Superseded", "a newer Release leads the rollout".into()),
        (Some(hold), _) => hold.cause(),
        (None, Some(phase)) => ("ClustersNotReady", standing.describe_waits(phase)),
        (None, None) => ("InProgress", String::new()),
    }
}
