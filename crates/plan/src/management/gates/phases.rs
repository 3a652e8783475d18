//! What an InstallationTarget has to know of the rollout, for the parts of a chart that have no steps.

use slipway_api::InstallationPhase::{self, Arrived, LastStep, Retired};

use super::waits::{capacity, concerns_lead, evidence_is_current, traffic};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::observe::targets::Share;

pub fn due_phase(
    rollout: &Rollout,
    cluster: &ClusterGoals,
    instance: &Instance,
) -> Option<InstallationPhase> {
    let held = instance.targets.installation.as_ref().and_then(|target| target.spec.phase);
    let (Some(lead), lineage, index) = (cluster.lead, rollout.lineage, instance.index) else { return held };
    // Until one completes, the objects that keep their names are those of the last complete version.
    let is_last_complete = lineage.incumbent_of(lead) == Some(index);
    let is_over = lineage.versions[lead].complete && cluster.course.at_last_step;
    let is_superseded = !lineage.may_have_members(index, lead) && (is_over || !is_last_complete);
    let at_least_last = if held == Some(Arrived) { held } else { Some(LastStep) };
    if instance.leaving {
        held.filter(|held| *held == Retired)
    } else if cluster.has_role(instance) && !instance.version.complete && rollout.lead != Some(index) {
        held.filter(|held| *held != Retired)
    } else if index == lead {
        let has_arrived = || held.is_some() && held != Some(Arrived) && has_arrived(rollout);
        cluster.course.at_last_step.then(|| if has_arrived() { Some(Arrived) } else { at_least_last })?
    } else if is_superseded
        && instance.goal == Share::NOTHING
        && (held == Some(Retired) || instance.targets.are_empty())
    {
        Some(Retired)
    } else {
        at_least_last.filter(|_| is_last_complete)
    }
}

/// Whether capacity and traffic stand at the lead's step in every cluster.
fn has_arrived(rollout: &Rollout) -> bool {
    let stands = |cluster: &ClusterGoals| {
        let mut concerned = cluster.instances.iter().filter(|it| concerns_lead(cluster, it));
        concerned.all(|it| {
            cluster.is_live() && capacity(rollout, cluster, it).is_ok() && traffic(cluster, it).is_ok()
        })
    };
    rollout.clusters.iter().all(stands) && evidence_is_current(rollout).is_ok()
}
