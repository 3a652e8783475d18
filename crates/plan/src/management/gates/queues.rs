//! What a queued cluster waits for.

use slipway_api::meta::join;
use slipway_api::{Meta, Step};

use crate::management::goals::roles::{ClusterGoals, Rollout};
use crate::management::observe::turns::{Place, Stage};

/// How many names a status gives.
const NAMED: usize = 5;

pub fn behind_whom(rollout: &Rollout, cluster: &ClusterGoals) -> String {
    let Some((lead, release)) = rollout.lead_version().zip(rollout.lead_release()) else {
        return String::new();
    };
    let at_once = release.spec.environment.strategy.step(release.spec.target_step).and_then(Step::at_once);
    match (rollout.snapshot.max_rollouts(cluster.name), at_once) {
        (Some(most), _) if lead.turns.clusters.contains_key(cluster.name) => {
            let application = rollout.lineage.application.qualified_name();
            let own = Place { application, turn: lead.turns.clusters[cluster.name] };
            let rivals = || rollout.snapshot.rivals(cluster.name);
            let ahead = match Place::line(rivals()).into_iter().rfind(|it| it.rank() < own.rank()) {
                Some(previous) => vec![previous],
                None => rivals().filter(|it| it.turn.stage > Stage::Waiting).collect(),
            };
            let ahead = some_of(ahead.iter().map(|it| it.application.as_str()).collect());
            format!("it is queued{ahead}, since the Cluster's maxRollouts is {most}")
        }
        (_, Some(at_once)) => {
            let ahead = |stages: fn(Stage) -> bool| {
                let turns = lead.turns.clusters.iter().filter(|(_, it)| stages(it.stage));
                Vec::from_iter(turns.map(|(name, _)| name.as_str()))
            };
            // Those that have met the step may have yet to pass their checks.
            let ahead = Some(ahead(|it| it < Stage::Met))
                .filter(|it| !it.is_empty())
                .unwrap_or_else(|| ahead(|_| true));
            format!("it is queued{}, since the step's atOnce is {at_once}", some_of(ahead))
        }
        _ => "it is about to queue".into(),
    }
}

fn some_of(mut names: Vec<&str>) -> String {
    names.sort_unstable();
    match names.len() {
        0 => String::new(),
        1..=NAMED => format!(" behind {}", join(names)),
        all => format!(" behind {} and {} more", join(&names[..NAMED]), all - NAMED),
    }
}
