//! What a template would do if it were applied now.

use std::sync::Arc;

use slipway_api::{Candidate, Cluster, Release, ReleaseSpec};

use crate::lineage::{Lineage, Member};
use crate::placement::Request;
use crate::soundness::{self, Review};
use crate::summary::Subject;
use crate::waves::Waves;
use crate::{Snapshot, rollout};

#[derive(Debug)]
pub struct Forecast {
    pub candidates: Vec<Candidate>,
    /// Why nothing would be chosen.
    pub shortfall: Option<String>,
    pub strategy: Review,
    /// For each chosen cluster: where it stands at each step. `None` is before its first wave.
    pub clusters: Vec<(String, Vec<Option<i32>>)>,
}

/// The subject's Application is the one to be applied, and its Releases are those that exist.
pub fn of(subject: &Subject, clusters: &[Arc<Cluster>]) -> Forecast {
    let (application, template) = (&subject.application, &subject.application.spec.template);
    let snapshot =
        Snapshot { releases: subject.releases.clone(), clusters: clusters.into(), ..Snapshot::default() };
    let release =
        Arc::new(Release::new("", ReleaseSpec { environment: template.clone(), ..ReleaseSpec::default() }));
    let mut member = Member { release: Some(&release), generation: i64::MAX, ..Member::default() };
    let lineage = Lineage::of(&snapshot, application);
    let choice = match subject.current().map(|it| it.chosen_clusters()).filter(|chosen| !chosen.is_empty()) {
        Some(chosen) => Ok(chosen),
        None => rollout::choose(&snapshot, &lineage, &member, &template.cluster_requirements),
    };
    member.chosen = choice.clone().unwrap_or_default();
    let waves = Waves::of(&member, &snapshot);
    let mut strategy = soundness::review(&template.strategy, clusters);
    for (index, step) in (0..).zip(&template.strategy.steps).filter(|_| choice.is_ok()) {
        if waves.is_empty(index) && soundness::stray_wave(&template.strategy, index, clusters).is_none() {
            strategy
                .warnings
                .push(format!("the wave {:?} has none of the chosen clusters, and is passed", step.name));
        }
    }
    let course = |cluster: &&str| {
        (
            (*cluster).into(),
            (0..=template.strategy.last_index()).map(|step| waves.step_in(cluster, step)).collect(),
        )
    };
    Forecast {
        candidates: Request::new(application, &template.cluster_requirements, clusters).candidates(clusters),
        shortfall: choice.err().map(|shortfall| shortfall.message),
        strategy,
        clusters: member.chosen.iter().map(course).collect(),
    }
}
