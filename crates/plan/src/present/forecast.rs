//! What a template would do if it were applied now.

use std::collections::BTreeMap;
use std::sync::Arc;

use slipway_api::{Candidate, Cluster, ClusterSpec, Meta, Release, ReleaseSpec, Strategy};

use super::doubts;
use super::summary::Subject;
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::health::out_of_service_since;
use crate::management::observe::sight::{Blindness, ClusterView};
use crate::management::observe::snapshot::Snapshot;
use crate::management::permit::blocks;
use crate::management::permit::data::Homes;
use crate::management::permit::soundness::{self, Review};
use crate::management::place::choose::Request;
use crate::management::place::{request, waves};

#[derive(Debug)]
pub struct Forecast {
    pub candidates: Vec<Candidate>,
    /// Why nothing would be chosen.
    pub shortfall: Option<String>,
    pub strategy: Review,
    /// For each chosen cluster: where it stands at each step. `None` is before its first wave.
    pub clusters: Vec<(String, Vec<Option<i32>>)>,
    /// By cluster: the Release that a new one would replace there.
    pub incumbents: BTreeMap<String, String>,
}

/// The subject's Application is the one to be applied, with a copy of its Strategy if it names one, and its Releases are those that exist.
pub fn of(subject: &Subject, clusters: &[Arc<Cluster>]) -> Forecast {
    let (application, template) = (&subject.application, &subject.application.spec.template);
    // A command sees no targets, and goes by what the Releases remember.
    let unseen = |it: &Arc<Cluster>| (it.name().into(), ClusterView::blind(Blindness::Connecting));
    let (releases, views) = (subject.releases.clone(), clusters.iter().map(unseen).collect());
    let snapshot = Snapshot { releases, views, clusters: clusters.into(), ..Snapshot::default() };
    let mut lineage = Lineage::of(&snapshot, application);
    // A command has no key to the seals, so it takes the gates as passed.
    lineage.versions.iter_mut().for_each(|it| it.clearance = None);
    let homes = Homes::of(&snapshot, &lineage, usize::MAX);
    let choice = match subject.current().map(|it| it.chosen_clusters()).filter(|chosen| !chosen.is_empty()) {
        Some(chosen) => Ok(chosen),
        None => request::choose(&snapshot, &lineage, &homes, &template.cluster_requirements)
            .map_err(|shortfall| shortfall.message)
            .and_then(|chosen| {
                homes.hold(|home| chosen.contains(home)).map_or(Ok(chosen), |hold| Err(hold.cause().1))
            }),
    };
    let release =
        Arc::new(Release::new("", ReleaseSpec { environment: template.clone(), ..ReleaseSpec::default() }));
    let mut version = Version::of(&release, BTreeMap::new());
    let placement = &mut version.state.placement;
    placement.clusters.extend(choice.iter().flatten().map(|name| ((*name).into(), Default::default())));
    waves::assign(placement, &template.strategy, &snapshot);

    let mut strategy = soundness::review(&template.strategy, clusters);
    for (index, step) in (0..).zip(&template.strategy.steps).filter(|_| choice.is_ok()) {
        if version.is_empty_wave(index)
            && soundness::stray_wave(&template.strategy, index, clusters).is_none()
        {
            strategy
                .warnings
                .push(format!("the wave {:?} has none of the chosen clusters, and is passed", step.name));
        }
    }
    strategy
        .warnings
        .extend(doubts::of(template).into_iter().chain(doubts::idle_overrides(template, clusters)));
    let chosen = clusters.iter().filter(|it| version.is_chosen(it.name()));
    strategy.warnings.extend(
        chosen.clone().filter_map(|it| Some(format!("{} needs {}", it.name(), it.spec.approval.as_ref()?))),
    );
    let blocked =
        Snapshot { blocks: subject.blocks.clone(), clusters: clusters.into(), ..Snapshot::default() };
    let blocks = chosen
        .clone()
        .filter_map(|it| Some((it.name(), blocks::hold_in(&blocked, &**application, it.name())?)));
    strategy.warnings.extend(blocks.map(|(name, hold)| format!("in {name}, {}", hold.cause().1)));
    strategy.warnings.extend(chosen.filter_map(|it| delay(it, &template.strategy)));
    let course = |cluster: &str| {
        (
            cluster.into(),
            (0..=template.strategy.last_index()).map(|step| version.step_in(cluster, step)).collect(),
        )
    };
    let incumbent = |cluster: &str| {
        let incumbent = &lineage.versions[lineage.incumbent_in(cluster, lineage.versions.len())?];
        incumbent.is_chosen(cluster).then(|| (cluster.into(), incumbent.name.clone()))
    };
    Forecast {
        candidates: Request::new(application, &template.cluster_requirements, clusters).candidates(clusters),
        shortfall: choice.err(),
        strategy,
        clusters: version.placement().chosen().map(course).collect(),
        incumbents: lineage
            .versions
            .iter()
            .flat_map(|it| it.placement().chosen())
            .filter_map(incumbent)
            .collect(),
    }
}

/// For someone who may not list Clusters: those that the Releases are in, as far as those tell of them, and one
/// for each other region.
pub fn placeholder_clusters(subject: &Subject) -> Vec<Arc<Cluster>> {
    let placements = subject.newest().into_iter().chain(subject.incumbent()).flat_map(|it| it.placements());
    let mut regions = BTreeMap::from_iter(placements.map(|it| (it.cluster.clone(), it.region.clone())));
    for region in &subject.application.spec.template.cluster_requirements.regions {
        if !regions.values().any(|it| *it == region.name) {
            regions.insert(format!("any-of-{}", region.name), region.name.clone());
        }
    }
    regions
        .into_iter()
        .map(|(name, region)| Arc::new(Cluster::new(&name, ClusterSpec { region, ..ClusterSpec::default() })))
        .collect()
}

/// What can be said with only [`placeholder_clusters`]. No choice and no wave is worked out.
pub fn without_clusters(subject: &Subject) -> Forecast {
    let (template, clusters) = (&subject.application.spec.template, placeholder_clusters(subject));
    let steps = || 0..=template.strategy.last_index();
    let is_asked = |it: &&Arc<Cluster>| {
        template.cluster_requirements.regions.iter().any(|region| region.name == it.spec.region)
    };
    let blind =
        "you may not list Clusters, so their values, the choice among them and the waves are left out";
    Forecast {
        candidates: Vec::new(),
        shortfall: None,
        strategy: Review {
            flaws: steps().filter_map(|index| soundness::flaw(&template.strategy, index)).collect(),
            warnings: [vec![blind.into()], doubts::of(template)].concat(),
        },
        clusters: clusters
            .iter()
            .filter(is_asked)
            .map(|it| (it.name().into(), steps().map(Some).collect()))
            .collect(),
        incumbents: of(subject, &clusters).incumbents,
    }
}

/// What would keep the cluster from moving with the others.
fn delay(cluster: &Cluster, strategy: &Strategy) -> Option<String> {
    let what = match (out_of_service_since(cluster), &strategy.unreachable) {
        _ if cluster.spec.suspended => "is suspended, so it is skipped until it is resumed".into(),
        (Some(_), Some(rule)) => {
            format!("is out of service, and is skipped after {} of that, within atMost", rule.skip_after)
        }
        (Some(_), None) => {
            "is out of service, so the rollout waits for it; set strategy.unreachable, or `skip` it".into()
        }
        (None, _) => {
            format!("has maxRollouts {}, so the rollout may queue there", cluster.spec.max_rollouts?)
        }
    };
    Some(format!("{} {what}", cluster.name()))
}
