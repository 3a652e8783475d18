//! What the lead's status says of the clusters that do not move with the fleet.

use slipway_api::condition::kind;
use slipway_api::{Condition, Meta, Pace, annotation};

use super::standing::by_cluster;
use crate::common::time::{after, time};
use crate::management::advance::skipping::{awaited_leader, would_spread_a_failure};
use crate::management::gates::progress::progress_in;
use crate::management::gates::queues::behind_whom;
use crate::management::gates::waits::blindness;
use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::state::clock::Clock;
use crate::management::state::lag::Lag;

pub const CATCH_UP_FAILED: &str = "CatchUpFailed";

pub fn pace(cluster: &ClusterGoals) -> Option<Pace> {
    match cluster.lag {
        _ if cluster.is_queued && cluster.is_live() => Some(Pace::Queued),
        Some(Lag::Skipped) => Some(Pace::Skipped),
        Some(Lag::CatchingUp(_)) => Some(Pace::CatchingUp),
        Some(Lag::WentBack(_)) => Some(Pace::WentBack),
        None => None,
    }
}

/// `Behind` and `Queued`, each only while it holds.
pub fn conditions(rollout: &Rollout) -> impl Iterator<Item = Condition> {
    let lagging = || rollout.clusters.iter().filter_map(|it| Some((it, it.lag?)));
    let reason = lagging().map(|(_, lag)| match lag {
        Lag::Skipped => (0, "Skipped"),
        Lag::CatchingUp(_) => (1, "CatchingUp"),
        Lag::WentBack(_) => (2, CATCH_UP_FAILED),
    });
    let behind = reason.max().map(|(_, reason)| {
        let said = lagging().map(|(cluster, lag)| (cluster.name, describe(rollout, cluster, lag)));
        Condition::new(kind::BEHIND, true).because(reason, by_cluster(said))
    });
    let queued = rollout.clusters.iter().filter(|it| pace(it) == Some(Pace::Queued));
    let queued =
        Some(by_cluster(queued.map(|it| (it.name, behind_whom(rollout, it))))).filter(|it| !it.is_empty());
    behind.into_iter().chain(queued.map(|it| Condition::new(kind::QUEUED, true).because(kind::QUEUED, it)))
}

/// Names the clusters that could not catch up.
pub fn failure(rollout: &Rollout) -> Option<String> {
    let failed = rollout.clusters.iter().filter(|it| pace(it) == Some(Pace::WentBack));
    Some(by_cluster(failed.filter_map(|it| Some((it.name, describe(rollout, it, it.lag?))))))
        .filter(|it| !it.is_empty())
}

fn describe(rollout: &Rollout, cluster: &ClusterGoals, lag: &Lag) -> String {
    let is_by_hand =
        rollout.lead_release().is_some_and(|it| it.annotation_list(annotation::SKIP).contains(cluster.name));
    match lag {
        Lag::Skipped if rollout.snapshot.is_suspended(cluster.name) => {
            "skipped, since the Cluster is suspended".into()
        }
        Lag::Skipped if is_by_hand => "skipped by hand, until `skip --undo`".into(),
        Lag::Skipped
            if let Some(hold) = awaited_leader(rollout, cluster.name).filter(|_| cluster.is_live()) =>
        {
            format!("skipped, and {}", hold.cause().1)
        }
        Lag::Skipped if cluster.is_live() && rollout.lead_version().is_some_and(would_spread_a_failure) => {
            "skipped, and does not catch up with a step whose check has failed".into()
        }
        Lag::Skipped if cluster.is_live() => "skipped, and catches up once no newer Release is there".into(),
        Lag::Skipped => {
            let cause = blindness(cluster).map_or("its agent is not running".into(), |it| it.message);
            format!("skipped, and catches up when it returns ({cause})")
        }
        Lag::CatchingUp(clock) => catching_up(rollout, cluster, clock).unwrap_or("catching up".into()),
        Lag::WentBack(failure) => match cluster.lead.filter(|it| Some(*it) != rollout.lead) {
            Some(old) => format!(
                "could not catch up, and returns to {}: {}",
                rollout.lineage.versions[old].name, failure.message
            ),
            None => format!("could not catch up, and has no incumbent to return to: {}", failure.message),
        },
    }
}

fn catching_up(rollout: &Rollout, cluster: &ClusterGoals, clock: &Clock) -> Option<String> {
    let step = rollout.lead_release()?.spec.environment.strategy.step(clock.step)?;
    let unmet = progress_in(rollout, cluster, rollout.lead?).into_iter().find_map(|it| it.outcome.err());
    let soak = step.advance_after.as_deref().and_then(|it| slipway_api::duration::parse(it).ok());
    let wait = match (rollout.holds.first().filter(|_| !cluster.may_move), unmet, clock.achieved.zip(soak)) {
        (Some(hold), ..) => hold.cause().1,
        (_, Some(unmet), _) => unmet.message,
        (.., Some((achieved, soak))) => {
            let checks = if step.checks.is_empty() { "" } else { ", and until its checks pass" };
            format!("it stays until {:.0}{checks}", after(time(achieved), soak))
        }
        _ => "it goes on once its checks pass".into(),
    };
    Some(format!("catching up, at the step {:?}: {wait}", step.name))
}
