//! Compares goals with evidence: what each Release still waits for, and in which cluster.

use slipway_api::condition::kind;
use slipway_api::{Conditions, Meta, Target};

use super::members::due_nodes;
use super::once;
use super::phases::due_phase;
use super::queues::behind_whom;
use super::waits::{self, Outcome, Wait};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::observe::hooks;
use crate::management::observe::known::Known;

const BUSY: &str = "it waits behind other rollouts, so as not to overload the API server there";
const NO_AGENT: &str = "the agent is not running there";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Installation,
    ContenderCapacity,
    ContenderTraffic,
    IncumbentTraffic,
    IncumbentCapacity,
}

use Phase::{ContenderCapacity, ContenderTraffic, IncumbentCapacity, IncumbentTraffic, Installation};

impl Phase {
    pub const FORWARD: [Self; 5] =
        [Installation, ContenderCapacity, ContenderTraffic, IncumbentTraffic, IncumbentCapacity];
    pub const BACKWARD: [Self; 5] =
        [Installation, IncumbentCapacity, IncumbentTraffic, ContenderTraffic, ContenderCapacity];

    pub fn condition_type(self) -> &'static str {
        match self {
            Installation => kind::CONTENDER_INSTALLATION,
            ContenderCapacity => kind::CONTENDER_CAPACITY,
            ContenderTraffic => kind::CONTENDER_TRAFFIC,
            IncumbentTraffic => kind::INCUMBENT_TRAFFIC,
            IncumbentCapacity => kind::INCUMBENT_CAPACITY,
        }
    }
}

/// One phase in one cluster.
pub struct Progress<'a> {
    pub cluster: &'a str,
    pub phase: Phase,
    pub outcome: Outcome,
}

/// Of the version at `index`. The lead's also covers everyone who gives way to it, and leaves out the clusters
/// that are behind, as long as another gives evidence.
pub fn progress<'a>(rollout: &Rollout<'a>, index: usize) -> Vec<Progress<'a>> {
    let is_lead = rollout.lead == Some(index);
    let without_evidence = if is_lead { unwitnessed_wave(rollout) } else { Vec::new() };
    let of = |cluster: &ClusterGoals<'a>| match cluster.lag.filter(|_| is_lead) {
        None => progress_in(rollout, cluster, index),
        Some(_) if without_evidence.contains(&cluster.name) => waiting(
            cluster,
            Wait::on("every cluster of this step is skipped, so nothing can show that it is met"),
        ),
        Some(_) => Vec::new(),
    };
    rollout.clusters.iter().flat_map(of).collect()
}

/// The clusters of the lead's step, if all of them are behind.
pub fn unwitnessed_wave<'a>(rollout: &Rollout<'a>) -> Vec<&'a str> {
    let Some((lead, release)) = rollout.lead_version().zip(rollout.lead_release()) else { return Vec::new() };
    let wave = || lead.placement().chosen().filter(|it| lead.covers(release.spec.target_step, it));
    if wave().all(|it| lead.lag(it).is_some()) { wave().collect() } else { Vec::new() }
}

pub fn progress_in<'a>(rollout: &Rollout<'a>, cluster: &ClusterGoals<'a>, index: usize) -> Vec<Progress<'a>> {
    let is_lead = rollout.lead == Some(index);
    if let Some(hold) = cluster.own_hold().filter(|_| is_lead) {
        let (reason, message) = hold.cause();
        return waiting(
            cluster,
            Wait { reason, message, stalled: hold.needs_a_person().then(|| reason.into()) },
        );
    }
    if is_lead && cluster.is_queued {
        let queued = || Wait { reason: kind::QUEUED, ..Wait::on(behind_whom(rollout, cluster)) };
        let stopped = || (!cluster.is_live()).then(|| Wait::on(NO_AGENT));
        return waiting(cluster, waits::blindness(cluster).or_else(stopped).unwrap_or_else(queued));
    }
    if is_lead && cluster.is_spared {
        return waiting(
            cluster,
            Wait::on("it is being filled, and stays at the step before since this one has failed"),
        );
    }
    let concerns =
        |it: &&Instance| if is_lead { waits::concerns_lead(cluster, it) } else { it.index == index };
    let (own, others): (Vec<_>, Vec<_>) =
        cluster.instances.iter().filter(concerns).partition(|it| it.index == index);
    let is_excused = is_lead && !cluster.is_live() && was_finished(rollout, cluster);
    let of = |phase| {
        let instances = if matches!(phase, IncumbentCapacity | IncumbentTraffic) { &others } else { &own };
        let outcome = (!instances.is_empty()).then(|| outcome(rollout, cluster, phase, instances))?;
        let outcome = outcome.or_else(|wait| if is_excused { Ok(Some(wait.message)) } else { Err(wait) });
        Some(Progress { cluster: cluster.name, phase, outcome })
    };
    Phase::FORWARD.into_iter().filter_map(of).collect()
}

/// Whether the cluster stands at the lead's step there, on current evidence.
pub fn is_met_in(rollout: &Rollout, cluster: &ClusterGoals) -> bool {
    let all_is_well = |lead| progress_in(rollout, cluster, lead).iter().all(|it| it.outcome.is_ok());
    cluster.is_live() && waits::is_final(cluster) && rollout.lead.is_some_and(all_is_well)
}

fn waiting<'a>(cluster: &ClusterGoals<'a>, wait: Wait) -> Vec<Progress<'a>> {
    vec![Progress { cluster: cluster.name, phase: ContenderCapacity, outcome: Err(wait) }]
}

/// Whether the rollout had ended there when the cluster was last heard of. An outage then starts none.
fn was_finished(rollout: &Rollout, cluster: &ClusterGoals) -> bool {
    let Some(release) = rollout.lead_release() else { return false };
    let last = release.spec.environment.strategy.last_index();
    let here = release.placements().iter().find(|it| it.cluster == cluster.name);
    release.conditions().holds(kind::COMPLETE)
        && (release.spec.target_step, release.achieved_step()) == (last, Some(last))
        && rollout.lineage.newest() == rollout.lead
        && matches!(rollout.snapshot.cluster(cluster.name), Known::Present(_))
        && here.is_some_and(|it| it.step == Some(last) && it.ready)
}

fn outcome(rollout: &Rollout, cluster: &ClusterGoals, phase: Phase, instances: &[&Instance]) -> Outcome {
    waits::blindness(cluster).map_or(Ok(()), Err)?;
    instances.iter().try_fold(None, |earlier, instance| {
        let named = |message: String| match phase {
            IncumbentCapacity | IncumbentTraffic => format!("Release {}: {message}", instance.version.name),
            _ => message,
        };
        let outcome = match phase {
            Installation => installation(rollout, cluster, instance),
            ContenderCapacity | IncumbentCapacity => waits::capacity(rollout, cluster, instance),
            ContenderTraffic | IncumbentTraffic => waits::traffic(cluster, instance),
        };
        let explain = |wait: Wait| match waits::refusal(cluster, rollout.lineage.application.ns()) {
            // That says more than the target that it holds up.
            Some(refusal) => Wait { stalled: Some("TargetRefused".into()), ..Wait::on(refusal) },
            None if wait.stalled.is_none()
                && cluster.is_live()
                && cluster.view.is_some_and(|it| it.is_busy) =>
            {
                Wait::on(BUSY)
            }
            None if cluster.is_live() => Wait { message: named(wait.message), ..wait },
            None => Wait::on(NO_AGENT),
        };
        Ok(outcome.map_err(explain)?.map(named).or(earlier))
    })
}

fn installation(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> Outcome {
    if instance.leaving {
        return Ok(None);
    }
    let target = instance
        .targets
        .installation
        .as_deref()
        .ok_or_else(|| Wait::on("the InstallationTarget is being created"))?;
    if cluster.is_led_by(instance)
        && target.inventory().is_some()
        && (target.spec.phase, target.spec.node_percent)
            != (due_phase(rollout, cluster, instance), due_nodes(rollout, cluster, instance))
    {
        return Err(Wait::on("hooks and the objects that keep their names have yet to follow the step"));
    }
    if let Some(doubt) = once::doubt(rollout, instance.version).filter(|_| hooks::reached(target).is_some()) {
        return Err(Wait::on(doubt));
    }
    let hooks = target.conditions().find(kind::ROLLBACK_HOOKS_DONE).filter(|it| !it.is_true());
    let note = hooks.or(target.conditions().find(kind::CHART_WARNINGS));
    Ok(waits::judge(target, target.is_ready())?.or(note.map(|it| it.message.clone())))
}
