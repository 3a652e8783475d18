//! What an InstallationTarget has to know of the rollout, for the parts of a chart that have no steps.

use slipway_api::InstallationPhase::{self, Arrived, LastStep, Retired};

use super::members::is_on_its_way;
use super::waits::{capacity, concerns_lead, is_final, traffic};
use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::observe::targets::Share;

pub fn due_phase(
    rollout: &Rollout,
    cluster: &ClusterGoals,
    instance: &Instance,
) -> Option<InstallationPhase> {
    let held = instance.targets.installation.as_ref().and_then(|target| target.spec.phase);
    let (Some(lead), lineage, index) = (cluster.lead, rollout.lineage, instance.index) else { return held };
    let phase_of = |it: &Instance| it.targets.installation.as_ref()?.spec.phase.filter(|it| *it != Retired);
    let is_winner =
        |it: &Instance| cluster.has_role(it) && !it.version.complete && rollout.lead != Some(it.index);
    // One whose target is lost has taken over all the same.
    let winners_phase =
        |it: &Instance| phase_of(it).or(it.targets.installation.is_none().then_some(LastStep));
    let is_last_complete = lineage.last_complete_in(cluster.name, lead) == Some(index);
    let is_over = lineage.versions[lead].is_complete_in(cluster.name) && cluster.course.at_last_step;
    let is_superseded = !lineage.may_have_members(index, lead) && (is_over || !is_last_complete);
    let at_least_last = if held == Some(Arrived) { held } else { Some(LastStep) };
    if instance.leaving {
        held.filter(|held| *held == Retired)
    } else if is_winner(instance) {
        winners_phase(instance)
    } else if index == lead {
        let begins = || phase_of(instance).is_some() || is_on_its_way(cluster, instance);
        let takes_over = cluster.course.at_last_step || (cluster.course.takes_over && begins());
        let has_arrived = || held.is_some() && held != Some(Arrived) && has_arrived(rollout, cluster);
        takes_over.then(|| if has_arrived() { Some(Arrived) } else { at_least_last })?
    } else if is_superseded
        && instance.goal == Share::NOTHING
        && (held == Some(Retired) || instance.targets.are_empty())
    {
        Some(Retired)
    } else {
        // Until the lead takes over, the objects that keep their names are those of whoever did so last.
        let has_successor =
            cluster.staying(cluster.incumbent).is_some_and(|it| is_winner(it) && winners_phase(it).is_some());
        at_least_last.filter(|_| is_last_complete && !has_successor)
    }
}

/// Whether the cluster's capacity and traffic stand at its step.
fn has_arrived(rollout: &Rollout, cluster: &ClusterGoals) -> bool {
    let mut concerned = cluster.instances.iter().filter(|it| concerns_lead(cluster, it));
    cluster.is_live()
        && !cluster.is_partway
        && concerned.all(|it| capacity(rollout, cluster, it).is_ok() && traffic(cluster, it).is_ok())
        && is_final(cluster)
}
