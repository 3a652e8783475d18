//! Compares goals with evidence: what each Release still waits for, and in which cluster.

use slipway_api::condition::kind;
use slipway_api::{Conditions, Meta, Target};

use super::phases::due_phase;
use super::waits::{self, Outcome, Wait};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};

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

/// Of the version at `index`. The lead's also covers everyone who gives way to it.
pub fn progress<'a>(rollout: &Rollout<'a>, index: usize) -> Vec<Progress<'a>> {
    let mut all = Vec::new();
    for cluster in &rollout.clusters {
        let concerns = |it: &&Instance| match rollout.lead == Some(index) {
            true => waits::concerns_lead(cluster, it),
            false => it.index == index,
        };
        let (own, others): (Vec<_>, Vec<_>) =
            cluster.instances.iter().filter(concerns).partition(|it| it.index == index);
        for phase in Phase::FORWARD {
            let instances =
                if matches!(phase, IncumbentCapacity | IncumbentTraffic) { &others } else { &own };
            if !instances.is_empty() {
                all.push(Progress {
                    cluster: cluster.name,
                    phase,
                    outcome: outcome(rollout, cluster, phase, instances),
                });
            }
        }
    }
    all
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
            None if cluster.is_live() => Wait { message: named(wait.message), ..wait },
            None => Wait::on("the agent is not running there"),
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
        && target.spec.phase != due_phase(rollout, cluster, instance)
    {
        return Err(Wait::on("hooks and the objects that keep their names have yet to follow the step"));
    }
    let hooks = target.conditions().find(kind::ROLLBACK_HOOKS_DONE).filter(|it| !it.is_true());
    let note = hooks.or(target.conditions().find(kind::CHART_WARNINGS));
    Ok(waits::judge(target, target.is_ready())?.or(note.map(|it| it.message.clone())))
}
