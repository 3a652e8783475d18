//! A real management cluster over simulated application clusters, and the Applications that fill it.

use std::ops::Range;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use slipway_api::Cluster;
use slipway_runtime::cache::Source;
use slipway_sandbox::Programs;

use crate::follower::Follower;
use crate::rig::{Rig, User};
use crate::simulated::SimulatedClusters;

const NAMESPACES: usize = 100;
/// So many joins, or first installs, are under way at any time.
const AT_ONCE: usize = 32;

pub struct SimulatedFleet {
    pub rig: Rig,
    pub clusters: SimulatedClusters,
}

/// That of the Application with this number.
pub fn namespace(number: usize) -> String {
    format!("team-{}", number % NAMESPACES)
}

impl SimulatedFleet {
    pub async fn start(programs: Programs) -> Result<Self> {
        let rig = Rig::start(programs, &[]).await?;
        for number in 0..NAMESPACES {
            rig.fleet.sandbox.management.create_namespace(&namespace(number)).await?;
        }
        Ok(Self { rig, clusters: SimulatedClusters::start().await? })
    }

    /// It is in both clusters of each of these regions.
    pub fn user(&self, name: &str, number: usize, regions: Range<usize>) -> User<'_> {
        let regions = Vec::from_iter(regions.map(|it| format!("r{it}")));
        let regions = Vec::from_iter(regions.iter().map(String::as_str));
        let mut user = self.rig.user_in(&namespace(number), name, &regions);
        user.template.cluster_requirements.regions.iter_mut().for_each(|it| it.replicas = Some(2));
        user
    }

    pub async fn join(&self, regions: Range<usize>) -> Result<()> {
        let client = &self.rig.fleet.sandbox.management.client;
        let joined = Follower::<Cluster>::start(client, Source::of::<Cluster>().by_name());
        let join = async |number: usize| {
            let (name, region) = (format!("cluster-{number}"), format!("r{}", number / 2));
            self.clusters.join(client, &name, &region).await?;
            joined.until(&name, |it| it.status.as_ref().is_some_and(|it| it.in_service)).await.map(drop)
        };
        stream::iter(2 * regions.start..2 * regions.end)
            .map(join)
            .buffer_unordered(AT_ONCE)
            .try_collect()
            .await
    }

    /// Each has one step, and is in one region. Returns their numbers, each with the seconds that it took.
    pub async fn install(
        &self,
        numbers: impl Iterator<Item = usize>,
        regions: usize,
    ) -> Result<Vec<(usize, f64)>> {
        let install = async |number: usize| {
            let region = number % regions;
            let mut user = self.user(&format!("filler-{number}"), number, region..region + 1);
            user.template.strategy.steps.drain(..2);
            anyhow::Ok((number, user.roll_out("v1").await?.0))
        };
        stream::iter(numbers).map(install).buffer_unordered(AT_ONCE).try_collect().await
    }
}
