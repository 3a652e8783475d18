//! The choice of clusters: a filter, and then weighted rendezvous hashing with the same results as Shipper's.

use std::collections::BTreeSet;
use std::sync::Arc;

use slipway_api::{Application, Candidate, Cluster, ClusterRequirements, Meta, RegionRequirement};
use xxhash_rust::xxh64::xxh64;

use crate::management::observe::health;

/// Why nothing was chosen.
#[derive(Clone, Debug, PartialEq)]
pub struct Shortfall {
    pub reason: &'static str,
    pub message: String,
}

pub struct Request<'a> {
    pub application: &'a str,
    pub namespace: &'a str,
    pub requirements: &'a ClusterRequirements,
    pub avoids_unreachable: bool,
    /// Clusters that hold its data. They come first, even if they are closed to others.
    pub homes: BTreeSet<&'a str>,
}

/// For an Application with no namespace and no failover.
pub fn choose<'a>(
    application: &str,
    requirements: &ClusterRequirements,
    clusters: &'a [Arc<Cluster>],
) -> Result<BTreeSet<&'a str>, Shortfall> {
    Request { application, namespace: "", requirements, avoids_unreachable: false, homes: BTreeSet::new() }
        .choose(clusters)
}

impl<'r> Request<'r> {
    pub fn new(
        application: &'r Application,
        requirements: &'r ClusterRequirements,
        clusters: &[Arc<Cluster>],
    ) -> Self {
        let avoids_unreachable =
            application.spec.failover.is_some() && !health::is_mostly_unreachable(clusters);
        Self {
            application: application.name(),
            namespace: application.ns(),
            requirements,
            avoids_unreachable,
            homes: BTreeSet::new(),
        }
    }

    pub fn candidates(&self, clusters: &[Arc<Cluster>]) -> Vec<Candidate> {
        let judge = |cluster: &Arc<Cluster>| {
            let objection = self.objection(cluster);
            let eligible = objection.is_none();
            Candidate {
                cluster: cluster.name().into(),
                eligible,
                reason: objection.unwrap_or("it meets every requirement".into()),
            }
        };
        let mut candidates: Vec<_> = clusters.iter().map(judge).collect();
        candidates.sort_by(|a, b| a.cluster.cmp(&b.cluster));
        candidates
    }

    fn is_available(&self, cluster: &Cluster) -> bool {
        let is_lost = self.avoids_unreachable && health::unreachable_since(cluster).is_some();
        !cluster.is_terminating()
            && (self.homes.contains(cluster.name()) || (cluster.is_schedulable() && !is_lost))
    }

    fn objection(&self, cluster: &Cluster) -> Option<String> {
        let (requirements, region) = (self.requirements, &cluster.spec.region);
        let lacks = |need: &&String| !cluster.spec.capabilities.iter().flatten().any(|has| has == *need);
        Some(if !requirements.regions.iter().any(|it| it.name == *region && (it.all || it.count() > 0)) {
            format!("its region {region:?} is not asked for")
        } else if !self.is_available(cluster) {
            let states = [
                (cluster.is_terminating(), "being deleted"),
                (cluster.is_drained(), "drained"),
                (!cluster.is_schedulable(), "unschedulable"),
            ];
            format!(
                "it is {}",
                states.into_iter().find(|(holds, _)| *holds).map_or("unreachable", |(_, state)| state)
            )
        } else if !allows(cluster, self.namespace) {
            format!("its allowedNamespaces leave out {:?}", self.namespace)
        } else if let Some(need) = requirements.capabilities().iter().find(lacks) {
            format!("it lacks the capability {need:?}")
        } else if requirements.selector.as_ref().is_some_and(|selector| !selector.selects(cluster)) {
            "its labels do not match the selector".into()
        } else {
            let key = self.spread_in(region).filter(|key| cluster.label(key).is_none())?;
            format!("it lacks the label {key:?} of spreadBy")
        })
    }

    /// Whether it could have been chosen once, though it may be closed now.
    pub fn fits(&self, cluster: &Cluster) -> bool {
        Request { homes: [cluster.name()].into(), ..*self }.objection(cluster).is_none()
    }

    pub fn wants_all_of(&self, region: &str) -> bool {
        self.requirements.regions.iter().any(|it| it.all && it.name == region)
    }

    fn spread_in(&self, region: &str) -> Option<&str> {
        self.requirements.spread_by.as_deref().filter(|_| !self.wants_all_of(region))
    }

    /// Whether the two may both be replicas.
    pub fn may_pair(&self, one: &Cluster, other: &Cluster) -> bool {
        one.spec.region != other.spec.region
            || self.spread_in(&one.spec.region).is_none_or(|key| one.label(key) != other.label(key))
    }

    /// The region's eligible clusters, best first.
    pub fn ranked<'a>(&self, region: &str, clusters: &'a [Arc<Cluster>]) -> Vec<&'a Cluster> {
        let eligible = clusters.iter().filter(|it| it.spec.region == region && self.objection(it).is_none());
        let mut ranked: Vec<_> =
            eligible.map(|cluster| (score(self.application, cluster), &**cluster)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.name().cmp(b.1.name())));
        ranked.sort_by_key(|(_, cluster)| !self.homes.contains(cluster.name()));
        ranked.into_iter().map(|(_, cluster)| cluster).collect()
    }

    pub fn choose<'a>(&self, clusters: &'a [Arc<Cluster>]) -> Result<BTreeSet<&'a str>, Shortfall> {
        let needed = self.requirements.capabilities();
        if let Some((_, twice)) =
            needed.iter().enumerate().find(|(index, name)| needed[..*index].contains(name))
        {
            let message = format!("capability {twice:?} is required twice; list it once");
            return Err(Shortfall { reason: "DuplicateCapabilityRequirement", message });
        }
        let mut chosen = BTreeSet::new();
        for region in &self.requirements.regions {
            chosen.extend(self.choose_in(region, clusters)?.into_iter().map(Meta::name));
        }
        if chosen.is_empty() {
            let message = "clusterRequirements.regions asks for no cluster; name a region".into();
            return Err(Shortfall { reason: "NoRegionsSpecified", message });
        }
        Ok(chosen)
    }

    fn choose_in<'a>(
        &self,
        region: &RegionRequirement,
        clusters: &'a [Arc<Cluster>],
    ) -> Result<Vec<&'a Cluster>, Shortfall> {
        let (name, count, ranked) = (&region.name, region.count(), self.ranked(&region.name, clusters));
        let mut chosen: Vec<&Cluster> = Vec::new();
        for cluster in &ranked {
            if region.all
                || (chosen.len() < count && chosen.iter().all(|other| self.may_pair(cluster, other)))
            {
                chosen.push(cluster);
            }
        }
        let available = clusters.iter().filter(|it| it.spec.region == *name && self.is_available(it)).count();
        let (reason, found) = match self.spread_in(name) {
            _ if chosen.len() >= count => return Ok(chosen),
            _ if available < count => {
                ("NotEnoughClustersInRegion", format!("{available} schedulable clusters"))
            }
            Some(key) if ranked.len() >= count => (
                "NotEnoughSpreadInRegion",
                format!("{} eligible clusters that differ in {key:?}", chosen.len()),
            ),
            _ => ("NotEnoughCapableClustersInRegion", format!("{} eligible clusters", ranked.len())),
        };
        let others = match clusters.iter().any(|it| it.spec.region == *name) {
            false if !clusters.is_empty() => format!(
                " (the regions are [{}])",
                slipway_api::meta::join(clusters.iter().map(|it| &it.spec.region))
            ),
            _ => String::new(),
        };
        let message = format!(
            "region {name:?} has {found} and {count} are required{others}; join one or change clusterRequirements. `plan` and the Application's status.placement say why each cluster does not do"
        );
        Err(Shortfall { reason, message })
    }
}

pub fn allows(cluster: &Cluster, namespace: &str) -> bool {
    let patterns = &cluster.spec.allowed_namespaces;
    patterns.is_empty() || patterns.iter().any(|pattern| fits(pattern.as_bytes(), namespace.as_bytes()))
}

/// A compiled glob would cost more to build than a whole plan does.
fn fits(pattern: &[u8], text: &[u8]) -> bool {
    // For each length, whether that much of the text fits the pattern so far.
    let mut fitting: Vec<_> = (0..=text.len()).map(|length| length == 0).collect();
    for wanted in pattern {
        fitting = (0..=text.len())
            .map(|length| match wanted {
                b'*' => fitting[..=length].contains(&true),
                _ => length > 0 && fitting[length - 1] && (*wanted == b'?' || *wanted == text[length - 1]),
            })
            .collect();
    }
    fitting[text.len()]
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
