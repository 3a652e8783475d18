//! An Application's status.

use slipway_api::condition::{kind, merge};
use slipway_api::{
    Application, ApplicationStatus, Candidate, Cluster, Condition, Conditions, Meta, PlacementStatus,
    Release, Truth, Write, annotation,
};

use crate::Timestamp;
use crate::common::values::idle_overrides;
use crate::management::history::lineage::Lineage;
use crate::management::observe::answers::ChartAnswers;
use crate::management::observe::snapshot::Snapshot;
use crate::management::permit::blocks::Cover;
use crate::management::permit::holds::BLOCKED_REASON;
use crate::management::place::choose::Request;
use crate::management::report::pace::CATCH_UP_FAILED;
use crate::management::rollout;

const OTHER_CANDIDATES: usize = 16;

/// Why the template has no Release.
pub(super) enum Obstacle {
    Blocked,
    Unresolved(String),
    NoStrategy(String),
    Refused(String),
    /// Something else has to finish first.
    Waiting(String),
}

pub(super) fn write(
    snapshot: &Snapshot,
    lineage: &Lineage,
    obstacle: Option<Obstacle>,
    now: Timestamp,
) -> Option<Write<Application>> {
    let application = lineage.application;
    let blocked = Cover::of(&**application, &snapshot.blocks).condition();
    let contender =
        lineage.versions.iter().rposition(|version| version.release.is_some() && !version.deleted);
    let aborted = lineage.releases().rfind(|(version, _)| version.deleted).filter(|(aborted, _)| {
        contender.is_some_and(|contender| aborted.generation > lineage.versions[contender].generation)
    });
    let giving_back = |name: &str| {
        let mut stalls = lineage.releases().filter(|(it, _)| it.complete && !it.deleted).rev().take(1);
        let stall = stalls.find_map(|(_, it)| it.conditions().find(kind::STALLED).filter(|it| it.is_true()));
        let cause = stall.map(|it| format!("; {}", it.message)).unwrap_or_default();
        format!("giving back what Release {name} held{cause}")
    };
    let aborting = match aborted {
        Some((version, _)) => {
            Condition::new(kind::ABORTING, true).because("ContenderDeleted", giving_back(&version.name))
        }
        None => match contender
            .map(|index| &lineage.versions[index])
            .filter(|it| it.withdrawn && !it.targets.is_empty())
        {
            Some(version) => {
                Condition::new(kind::ABORTING, true).because("ContenderAborted", giving_back(&version.name))
            }
            None => Condition::new(kind::ABORTING, false),
        },
    };

    let mut rolling_out = rolling_out(lineage, contender);
    let mut synced = Condition::new(kind::RELEASE_SYNCED, true);
    let not_ready = |reason: &str, message: &str| Condition::new(kind::READY, false).because(reason, message);
    let mut stalled = Condition::new(kind::STALLED, false);
    let ready = match (&obstacle, contender.and_then(|index| lineage.versions[index].release)) {
        (
            Some(Obstacle::Unresolved(message) | Obstacle::Refused(message) | Obstacle::NoStrategy(message)),
            _,
        ) => {
            let is_refused = matches!(obstacle, Some(Obstacle::Refused(_)));
            let reason = match obstacle {
                Some(Obstacle::NoStrategy(_)) => "NoStrategy",
                _ if is_refused => "CreateReleaseFailed",
                _ => "ChartVersionResolutionFailed",
            };
            rolling_out = Condition::new(kind::ROLLING_OUT, false).because(reason, message);
            stalled = Condition::new(kind::STALLED, true).because(reason, message);
            if is_refused {
                synced = Condition::new(kind::RELEASE_SYNCED, false).because(reason, message);
            }
            not_ready(reason, message)
        }
        (Some(Obstacle::Blocked), _) => not_ready(
            BLOCKED_REASON,
            &format!("the template has no Release: rollouts are blocked by {}", blocked.message),
        ),
        (Some(Obstacle::Waiting(message)), _) => not_ready("Waiting", message),
        (None, None) => not_ready("Waiting", "there is no Release yet"),
        (None, Some(release)) => {
            let completed = as_about_to_be(snapshot, release, now);
            let release = completed.as_ref().unwrap_or(release);
            if let Some(cause) =
                release.conditions().find(kind::STALLED).filter(|condition| condition.is_true())
            {
                stalled = Condition::new(kind::STALLED, true)
                    .because(&cause.reason, format!("Release {}: {}", release.name(), cause.message));
            }
            readiness(release)
        }
    };

    let mut conditions = vec![aborting, blocked, ready, rolling_out, stalled, synced, valid_history(lineage)];
    conditions.extend(overrides_match(snapshot, application));
    // Only the Release that leads has these.
    let passed_on = [kind::AWAITING_APPROVAL, kind::BEHIND, kind::INPUTS_CHANGED, kind::RELOCATING]
        .map(|kind| lineage.releases().rev().find_map(|(_, release)| release.conditions().find(kind)));
    conditions.extend(passed_on.into_iter().flatten().filter(|it| !it.reason.is_empty()).cloned());
    let request =
        Request::new(application, &application.spec.template.cluster_requirements, &snapshot.clusters);
    let status = ApplicationStatus {
        placement: Some(PlacementStatus { candidates: candidates(&request, snapshot, lineage) }),
        observed_generation: application.metadata.generation,
        history: lineage.releases().map(|(version, _)| version.name.to_owned()).collect(),
        conditions: merge(application.conditions(), conditions, now),
    };
    if application.status.as_ref() == Some(&status) {
        return None;
    }
    Write::status(application, |application| application.status = Some(status))
}

/// The clusters that it is in, and a few others, so that its status does not grow with the fleet. Those of other regions
/// are of interest only while it has found none.
fn candidates(request: &Request, snapshot: &Snapshot, lineage: &Lineage) -> Vec<Candidate> {
    let newest = lineage.releases().next_back().map(|(version, _)| version.placement());
    let is_placed = newest.is_some_and(|it| !it.has_no_choice());
    let is_asked_for =
        |it: &Cluster| request.requirements.regions.iter().any(|region| region.name == it.spec.region);
    let (own, mut others): (Vec<_>, Vec<_>) =
        snapshot.clusters.iter().partition(|cluster| newest.is_some_and(|it| it.contains(cluster.name())));
    others.retain(|it| !is_placed || is_asked_for(it));
    others.sort_by_cached_key(|it| (!is_asked_for(it), it.name()));
    request.candidates(&Vec::from_iter(
        own.into_iter().chain(others.into_iter().take(OTHER_CANDIDATES)).cloned(),
    ))
}

/// Clients edit the Application as soon as they see `Complete`, and do not retry a conflict. So the
/// Application's last write goes out beside the Release's, and not after it.
fn as_about_to_be(snapshot: &Snapshot, release: &Release, now: Timestamp) -> Option<Release> {
    if !release.is_complete() || release.conditions().holds(kind::COMPLETE) {
        return None;
    }
    let writes = rollout::plan(snapshot, &ChartAnswers::new(), now).releases;
    writes.iter().map(Write::object).find(|written| written.name() == release.name()).cloned()
}

fn readiness(contender: &Release) -> Condition {
    let name = contender.name();
    let is_observed = contender
        .status
        .as_ref()
        .is_some_and(|status| status.observed_generation == contender.metadata.generation);
    let at_last_step = contender.spec.target_step == contender.spec.environment.strategy.last_index();
    let condition = |holds| Condition::new(kind::READY, holds);
    match contender.conditions().find(kind::READY).filter(|_| is_observed) {
        _ if contender.conditions().holds(kind::ABORTED) => {
            condition(false).because(kind::ABORTED, format!("Release {name} is aborted"))
        }
        _ if contender.conditions().find(kind::BEHIND).is_some_and(|it| it.reason == CATCH_UP_FAILED) => {
            condition(false)
                .because(CATCH_UP_FAILED, format!("a cluster could not catch up with Release {name}"))
        }
        Some(ready) if ready.is_true() && at_last_step && contender.is_complete() => {
            condition(true).because("Complete", format!("Release {name} is complete"))
        }
        Some(ready) if ready.is_true() && (at_last_step || contender.conditions().holds(kind::ADVANCING)) => {
            condition(false)
                .because("Progressing", format!("Release {name} waits for its timer or its checks"))
        }
        Some(ready) if ready.is_true() => condition(false)
            .because("WaitingForCommand", format!("raise spec.targetStep of Release {name} to go on")),
        // The details change often and stay on the Release, so that clients seldom meet a conflict here.
        _ => condition(false)
            .because("Progressing", format!("Release {name} has not met its step; its status says why")),
    }
}

fn rolling_out(lineage: &Lineage, contender: Option<usize>) -> Condition {
    let Some(index) = contender else { return Condition::new(kind::ROLLING_OUT, Truth::Unknown) };
    let version = &lineage.versions[index];
    if version.withdrawn {
        return Condition::new(kind::ROLLING_OUT, false)
            .because(kind::ABORTED, format!("Release {:?} is aborted", version.name));
    }
    let message = match (version.complete, lineage.incumbent_of(index)) {
        (true, _) => format!("Release {:?} is live", version.name),
        (false, Some(incumbent)) => {
            format!("Release {:?} is replacing {:?}", version.name, lineage.versions[incumbent].name)
        }
        (false, None) => format!("Release {:?} is the first to roll out", version.name),
    };
    Condition::new(kind::ROLLING_OUT, !version.complete).because("", message)
}

fn overrides_match(snapshot: &Snapshot, application: &Application) -> Option<Condition> {
    let overrides = &application.spec.template.overrides;
    let idle = idle_overrides(&application.spec.template, &snapshot.clusters).into_iter();
    let idle: Vec<_> = idle.map(|place| format!("spec.template.overrides[{place}]")).collect();
    let condition =
        (!overrides.is_empty()).then(|| Condition::new(kind::OVERRIDES_MATCH, idle.is_empty()))?;
    let message = format!("no Cluster matches {}; check its names, regions and selector", idle.join(", "));
    Some(if idle.is_empty() { condition } else { condition.because("OverrideMatchesNoCluster", message) })
}

fn valid_history(lineage: &Lineage) -> Condition {
    let application = lineage.application;
    let broken = |reason, object: &str, key| {
        Condition::new(kind::VALID_HISTORY, false)
            .because(reason, format!("the annotation {key} of {object} is not a whole number; correct it"))
    };
    if let Some((version, _)) = lineage.releases().find(|(_, release)| release.generation().is_none()) {
        return broken(
            "BrokenReleaseGeneration",
            &format!("Release {}", version.name),
            annotation::GENERATION,
        );
    }
    if has_broken_generation(application) {
        return broken(
            "BrokenApplicationObservedGeneration",
            "the Application",
            annotation::HIGHEST_GENERATION,
        );
    }
    Condition::new(kind::VALID_HISTORY, true)
}

pub(super) fn has_broken_generation(application: &Application) -> bool {
    let key = annotation::HIGHEST_GENERATION;
    application.annotation(key).is_some() && application.annotation_count(key).is_none()
}
