//! The choice of clusters: weighted rendezvous hashing, with the same results as Shipper's.

use std::collections::BTreeSet;
use std::sync::Arc;

use slipway_api::{Cluster, ClusterRequirements, Meta};
use xxhash_rust::xxh64::xxh64;

/// Why nothing was chosen.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub reason: &'static str,
    pub message: String,
}

pub fn choose<'a>(
    application: &str,
    requirements: &ClusterRequirements,
    clusters: &'a [Arc<Cluster>],
) -> Result<BTreeSet<&'a str>, Shortfall> {
    let fail = |reason, message| Err(Shortfall { reason, message });
    let needed = requirements.capabilities();
    if let Some((_, twice)) = needed.iter().enumerate().find(|(index, name)| needed[..*index].contains(name))
    {
        return fail(
            "DuplicateCapabilityRequirement",
            format!("capability {twice:?} is required twice; list it once"),
        );
    }
    let mut ranked: Vec<_> = clusters
        .iter()
        .filter(|c| c.is_schedulable() && !c.is_terminating())
        .map(|c| (score(application, c), c))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.name().cmp(b.1.name())));

    let mut chosen = BTreeSet::new();
    for region in &requirements.regions {
        let (name, count) = (&region.name, region.count());
        let mut fitting: Vec<_> =
            ranked.iter().map(|(_, cluster)| *cluster).filter(|c| c.spec.region == *name).collect();
        if fitting.len() < count {
            let message = format!(
                "region {name:?} has {} schedulable clusters and {count} are required; join one or change clusterRequirements",
                fitting.len()
            );
            return fail("NotEnoughClustersInRegion", message);
        }
        fitting.retain(|cluster| {
            needed.iter().all(|need| cluster.spec.capabilities.iter().flatten().any(|has| has == need))
        });
        if fitting.len() < count {
            let message = format!(
                "region {name:?} has {} schedulable clusters with the capabilities {needed:?} and {count} are required; join one or change clusterRequirements",
                fitting.len()
            );
            return fail("NotEnoughCapableClustersInRegion", message);
        }
        chosen.extend(fitting.into_iter().take(count).map(|cluster| cluster.name()));
    }
    if chosen.is_empty() {
        return fail(
            "NoRegionsSpecified",
            "clusterRequirements.regions asks for no cluster; name a region".into(),
        );
    }
    Ok(chosen)
}

fn score(application: &str, cluster: &Cluster) -> f64 {
    let scheduler = cluster.spec.scheduler.as_ref();
    let identity = scheduler.and_then(|scheduler| scheduler.identity.as_deref()).unwrap_or(cluster.name());
    let weight = scheduler.and_then(|scheduler| scheduler.weight).unwrap_or(100);
    let hash = xxh64(format!("{application}{identity}").as_bytes(), 0);
    -f64::from(weight) * (hash as f64 / u64::MAX as f64).ln()
}

#[cfg(test)]
mod tests;
