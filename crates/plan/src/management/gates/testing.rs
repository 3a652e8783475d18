//! Which tests an agent is asked to run. It follows from the checks' stored statuses alone.

use slipway_api::{Meta, TestRequest};

use crate::management::goals::roles::{ClusterGoals, Instance, Rollout};
use crate::management::observe::scope::{Scope, Side};

/// For the lead. `None` while its pods there are not known, or are yet to come.
pub fn scope<'a>(rollout: &Rollout<'a>, cluster: &'a str) -> Option<Scope<'a>> {
    let lead = rollout.lead_version().filter(|it| !it.placement().fills(cluster))?;
    let incumbent = rollout.cluster(cluster)?.incumbent.map(|it| &rollout.lineage.versions[it]);
    let targets = lead.targets.get(cluster)?;
    let incumbent =
        incumbent.map(|it| Side::of_incumbent(&it.name, it.targets.get(cluster).copied(), targets));
    Some(Scope {
        application: rollout.lineage.application.name(),
        namespace: rollout.lineage.application.ns(),
        cluster,
        contender: Side::of_contender(&lead.name, targets)?,
        incumbent: incumbent.unwrap_or_default(),
    })
}

pub fn due(rollout: &Rollout, cluster: &ClusterGoals, instance: &Instance) -> Vec<TestRequest> {
    let fleets = instance.version.state.clock.as_ref().filter(|_| !instance.version.complete);
    let clock = cluster.lag.map_or(fleets, |lag| lag.own_clock());
    let clock = clock.filter(|it| !it.aborted && !it.has_failed_a_check());
    let leads = rollout.lead == Some(instance.index) && cluster.is_led_by(instance);
    let Some((release, clock)) = instance.version.release.filter(|_| leads).zip(clock) else {
        return Vec::new();
    };
    let checks = release.spec.environment.strategy.step(clock.step).map_or(&[][..], |it| &it.checks);
    let statuses = release.checks().iter().filter(|it| it.cluster == cluster.name && it.visit == clock.visit);
    let requests = statuses.filter_map(|status| {
        let (run, check) = (status.run.clone()?, checks.iter().find(|it| it.name == status.name)?);
        let scope = scope(rollout, cluster.name)?;
        let variables =
            scope.variables(&scope.contender).map(|(name, value)| (name.into(), value.into())).into();
        Some(TestRequest { check: check.name.clone(), run, job: check.job.clone(), variables })
    });
    requests.collect()
}
