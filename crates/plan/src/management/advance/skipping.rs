//! Which clusters the lead goes on without, and when each begins to catch up.

use slipway_api::meta::join;
use slipway_api::{Meta, Release, Write, annotation, duration};

use super::catching_up::first_step;
use crate::Timestamp;
use crate::common::time::after;
use crate::management::gates::waits::concerns_lead;
use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::history::version::Version;
use crate::management::observe::health::out_of_service_since;
use crate::management::observe::known::Known;
use crate::management::permit::holds::Hold;
use crate::management::permit::order;
use crate::management::place::change::Edit;
use crate::management::state::clock::Clock;
use crate::management::state::lag::Lag;

pub fn plan(rollout: &Rollout, now: Timestamp) -> Option<Write<Release>> {
    let (lead, snapshot) = (rollout.lead_version().filter(|it| it.unreadable().is_none())?, rollout.snapshot);
    let release = lead.release?;
    let mut edit = Edit::of(snapshot, lead, release);
    let mut by_hand = release.annotation_list(annotation::SKIP);
    edit.state.behind.retain(|name, _| rollout.cluster(name).is_some());
    let due = due_skips(rollout);
    for cluster in &rollout.clusters {
        let name = cluster.name;
        // A replacement that stood still would leave the fleet a cluster short.
        let is_kept_out =
            (snapshot.is_suspended(name) || by_hand.contains(name)) && !lead.placement().fills(name);
        let lag = match cluster.lag {
            None if is_overtaken(rollout, name) => continue,
            None if is_kept_out
                && is_moving(rollout, lead)
                && (lead.is_chosen(name) || holds_up(lead, cluster)) =>
            {
                // It is skipped for its outage, and catches up when that ends.
                by_hand.retain(|it| *it != name || cluster.is_live());
                Some(Lag::Skipped)
            }
            None => due.iter().any(|it| it.0 == name && it.1 <= now).then_some(Lag::Skipped),
            Some(Lag::WentBack(_)) if lead.is_chosen(name) => continue,
            Some(_) if is_kept_out || !cluster.is_live() => Some(Lag::Skipped),
            Some(Lag::Skipped) if release.is_terminating() || ends_an_abort_first(rollout, cluster) => {
                continue;
            }
            Some(Lag::CatchingUp(_)) => continue,
            Some(_) if awaited_leader(rollout, name).is_some() => Some(Lag::Skipped),
            Some(_) => first_step(rollout, cluster).map(|step| match would_spread_a_failure(lead) {
                true => Lag::Skipped,
                false => Lag::CatchingUp(Clock::default().next(step, false, now)),
            }),
        };
        match lag {
            Some(lag) => edit.state.behind.insert(name.into(), lag),
            None => edit.state.behind.remove(name),
        };
    }
    if by_hand != release.annotation_list(annotation::SKIP) {
        edit.release.annotate(annotation::SKIP, join(by_hand));
    }
    edit.finish()
}

/// A failed check keeps the lead out of the clusters that it has yet to reach, until a person goes on.
pub fn would_spread_a_failure(lead: &Version) -> bool {
    lead.has_failed_a_check() && !lead.complete && !lead.is_rollback()
}

/// Why a cluster that has returned does not catch up yet. A rollback waits for nobody.
pub fn awaited_leader(rollout: &Rollout, cluster: &str) -> Option<Hold> {
    let lead = rollout.lead_version().filter(|it| !it.is_rollback() && it.is_chosen(cluster))?;
    order::hold_in(rollout.snapshot, rollout.lineage.application, lead, cluster)
}

/// The clusters that are out of service and that `unreachable` has room for, each with when it is skipped.
pub fn due_skips<'a>(rollout: &Rollout<'a>) -> Vec<(&'a str, Timestamp)> {
    let (snapshot, Some(lead)) = (rollout.snapshot, rollout.lead_version()) else { return Vec::new() };
    let rule = lead.release.and_then(|it| it.spec.environment.strategy.unreachable.as_ref());
    let Some(rule) = rule.filter(|_| is_moving(rollout, lead)) else { return Vec::new() };
    let due = |cluster: &ClusterGoals<'a>| {
        let Known::Present(known) = snapshot.cluster(cluster.name) else { return None };
        let since = out_of_service_since(known)?.max(snapshot.doubted_since(cluster.name));
        Some((cluster.name, after(since, duration::parse(&rule.skip_after).ok()?)))
    };
    let out = rollout.clusters.iter().filter(|it| it.lag.is_none() && !it.is_live() && holds_up(lead, it));
    let out = out.filter(|it| !is_overtaken(rollout, it.name));
    let mut due = Vec::from_iter(out.filter_map(due));
    due.sort_by_key(|(_, time)| *time);
    let most = rule.at_most.as_ref().map_or(1, |it| it.rounded_down(lead.placement().chosen().count()));
    due.truncate(
        most.saturating_sub(lead.state.behind.keys().filter(|it| !snapshot.is_suspended(it)).count()),
    );
    due
}

/// An abort goes back cluster by cluster anyway, and a finished rollout has nothing to go on with.
fn is_moving(rollout: &Rollout, lead: &Version) -> bool {
    let has_step_to_meet = lead.release.is_some_and(|it| it.achieved_step() != Some(it.spec.target_step));
    rollout.lineage.newest() == rollout.lead && (!lead.complete || has_step_to_meet)
}

/// A later Release that has completed there is going, so the cluster is on its way back.
fn is_overtaken(rollout: &Rollout, cluster: &str) -> bool {
    rollout
        .lineage
        .versions
        .iter()
        .enumerate()
        .any(|(index, it)| Some(index) > rollout.lead && it.has_completed_in(cluster))
}

/// Only where it goes back to another than the lead, which would otherwise have to move for it to end.
fn ends_an_abort_first(rollout: &Rollout, cluster: &ClusterGoals) -> bool {
    cluster.lead != rollout.lead
        && cluster.instances.iter().any(|it| Some(it.index) > rollout.lead && it.targets.exist())
}

fn holds_up(lead: &Version, cluster: &ClusterGoals) -> bool {
    (lead.is_chosen(cluster.name) && lead.has_reached(cluster.name))
        || cluster.instances.iter().any(|it| concerns_lead(cluster, it))
}
