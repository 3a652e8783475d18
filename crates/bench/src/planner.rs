//! The planner and the caches with no API server, on copies of what one real rollout has left.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use slipway_api::{Application, CapacityTarget, Cluster, InstallationTarget, Meta, Release, TrafficTarget};
use slipway_plan::management::application;
use slipway_plan::management::observe::answers::ChartAnswers;
use slipway_plan::management::observe::health::Agent;
use slipway_plan::management::observe::health::Link;
use slipway_plan::management::observe::sight::ClusterView;
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_plan::management::observe::targets::Targets;
use slipway_plan::management::rollout;
use slipway_plan::management::targets::write::TargetWrite;
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::now;
use slipway_sandbox::{ControlPlane, Programs};

use crate::report;
use crate::rig::Rig;

const NAMESPACE: &str = "original";
const CLUSTERS: [&str; 2] = ["eu-1", "us-1"];

/// Objects as JSON.
struct Originals {
    applications: Vec<String>,
    releases: Vec<String>,
    clusters: Vec<String>,
    /// For each cluster, and then each kind.
    targets: Vec<[Vec<String>; 3]>,
}

pub async fn run(programs: Programs, most: usize) -> Result<()> {
    let originals = Originals::make(programs).await?;
    for (applications, clusters) in [(most / 10, 50), (most, 50), (most / 10, 500), (most, 500)] {
        let started = Instant::now();
        let fleet = Copies::of(&originals, applications, clusters)?;
        let loaded = started.elapsed();
        fleet.stamp_all()?;
        let started = Instant::now();
        fleet.plan_all()?;
        let each = |time: std::time::Duration| time.as_secs_f64() * 1e6 / applications as f64;
        report(
            &format!("Per Application, of {applications} in {clusters} clusters"),
            format!("{:.0} µs to copy and cache, {:.0} µs to plan", each(loaded), each(started.elapsed())),
        );
    }
    Ok(())
}

async fn list<K: Resource<DynamicType = ()>>(plane: &ControlPlane) -> Result<Vec<String>> {
    let api = Api::<DynamicObject>::all_with(plane.client.clone(), &ApiResource::erase::<K>(&()));
    api.list(&Default::default()).await?.iter().map(|it| Ok(serde_json::to_string(it)?)).collect()
}

impl Originals {
    async fn make(programs: Programs) -> Result<Self> {
        let rig = Rig::start(programs, &CLUSTERS).await?;
        let user = rig.user(NAMESPACE, &["eu", "us"]).await?;
        for image in ["v1", "v2"] {
            user.roll_out(image).await?;
        }
        rig.calm().await?;
        let (management, mut targets) = (&rig.fleet.sandbox.management, Vec::new());
        for plane in &rig.fleet.sandbox.clusters {
            let installations = list::<InstallationTarget>(plane).await?;
            targets.push([
                installations,
                list::<CapacityTarget>(plane).await?,
                list::<TrafficTarget>(plane).await?,
            ]);
        }
        Ok(Self {
            applications: list::<Application>(management).await?,
            releases: list::<Release>(management).await?,
            clusters: list::<Cluster>(management).await?,
            targets,
        })
    }
}

type TargetCaches = (Arc<Cache<InstallationTarget>>, Arc<Cache<CapacityTarget>>, Arc<Cache<TrafficTarget>>);

struct Copies {
    applications: Arc<Cache<Application>>,
    releases: Arc<Cache<Release>>,
    clusters: Arc<Cache<Cluster>>,
    targets: std::collections::HashMap<String, TargetCaches>,
}

fn cache<K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static>() -> Arc<Cache<K>> {
    Cache::whole(Source::of::<K>())
}

/// Gives the original's clusters the number of another pair, and its namespace another name.
fn copy(json: &str, pair: usize, namespace: usize) -> String {
    let renamed = json.replace(NAMESPACE, &format!("copy-{namespace}"));
    renamed.replace("eu-1", &format!("eu-{pair}")).replace("us-1", &format!("us-{pair}"))
}

fn fill<V: Send + Sync + 'static>(
    cache: &Cache<V>,
    objects: &[String],
    pair: usize,
    namespace: usize,
) -> Result<()> {
    objects.iter().try_for_each(|json| Ok(cache.insert(&copy(json, pair, namespace))?))
}

impl Copies {
    fn of(originals: &Originals, applications: usize, clusters: usize) -> Result<Self> {
        let mut copies = Self {
            applications: Cache::whole(
                Source::of::<Application>().indexed_by(|it| vec![it.qualified_name()]),
            ),
            releases: cache(),
            clusters: Cache::whole(Source::of::<Cluster>().by_name()),
            targets: Default::default(),
        };
        for pair in 0..clusters / 2 {
            fill(&copies.clusters, &originals.clusters, pair, 0)?;
            copies.targets.extend(CLUSTERS.map(|name| (copy(name, pair, 0), (cache(), cache(), cache()))));
        }
        for index in 0..applications {
            let pair = index % (clusters / 2);
            fill(&copies.applications, &originals.applications, pair, index)?;
            fill(&copies.releases, &originals.releases, pair, index)?;
            for (name, [installations, capacities, traffic]) in CLUSTERS.iter().zip(&originals.targets) {
                let caches = copies.targets.get(&copy(name, pair, 0)).context("a cluster is missing")?;
                fill(&caches.0, installations, pair, index)?;
                fill(&caches.1, capacities, pair, index)?;
                fill(&caches.2, traffic, pair, index)?;
            }
        }
        Ok(copies)
    }

    fn snapshot(&self, key: &str) -> Result<Snapshot> {
        let mut snapshot = Snapshot {
            application: self.applications.get(key)?.pop(),
            releases: self.releases.get(key)?,
            clusters: self.clusters.all().into(),
            ..Snapshot::default()
        };
        for (name, (installations, capacities, traffic)) in &self.targets {
            let targets =
                Targets::by_release(installations.get(key)?, capacities.get(key)?, traffic.get(key)?);
            snapshot.add_view(name, ClusterView::new(Link::Up(Agent::Running), targets));
        }
        Ok(snapshot)
    }

    /// The stamps of Releases and targets depend on the names of their clusters, which the copies have changed.
    fn stamp_all(&self) -> Result<()> {
        for key in self.applications.keys() {
            for write in rollout::plan(&self.snapshot(&key)?, &ChartAnswers::new(), now()).releases {
                self.releases.insert(&serde_json::to_string(write.object())?)?;
            }
            for (cluster, writes) in rollout::plan(&self.snapshot(&key)?, &ChartAnswers::new(), now()).targets
            {
                let (_, capacities, traffic) = self.targets.get(&cluster).context("a cluster is missing")?;
                for write in writes {
                    match write {
                        TargetWrite::Capacity(it) => {
                            capacities.insert(&serde_json::to_string(it.object())?)?
                        }
                        TargetWrite::Traffic(it) => traffic.insert(&serde_json::to_string(it.object())?)?,
                        TargetWrite::Installation(_) => bail!("{key} is no copy of a fleet at rest"),
                    }
                }
            }
        }
        Ok(())
    }

    /// As `mgmt` does after a start.
    fn plan_all(&self) -> Result<()> {
        for key in self.applications.keys() {
            let snapshot = self.snapshot(&key)?;
            let history = application::plan(&snapshot, &Default::default(), now());
            let rollout = rollout::plan(&snapshot, &ChartAnswers::new(), now());
            let writes = [history.releases.len(), rollout.releases.len(), rollout.targets.len()];
            ensure!(
                writes == [0; 3] && snapshot.views.len() == 2,
                "{key} is no copy of a fleet at rest: it has {writes:?} writes in {} clusters",
                snapshot.views.len()
            );
        }
        Ok(())
    }
}
