//! The annotation `release.inputs`: what each Cluster contributed to the values when the Release was placed there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use slipway_api::{Cluster, Environment, Meta, Release, Values, annotation};

use super::placement::Placement;
use crate::common::draft::Draft;
use crate::common::values::{Inputs, matching_overrides};
use crate::management::observe::known::Known;
use crate::management::observe::snapshot::Snapshot;

const VERSION: u32 = 1;
/// An object's annotations may have 256 KiB together.
const MAX_BYTES: usize = 128 << 10;
const MAX_BYTES_WITH_LISTS: usize = 240 << 10;

/// A cluster that contributed nothing is left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Contributions {
    version: u32,
    clusters: BTreeMap<String, Contribution>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Contribution {
    #[serde(skip_serializing_if = "Values::is_empty")]
    values: Values,
    /// There was no room for the values, so the Cluster's present ones count.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    live: bool,
    /// There was no Cluster to read, so the overrides that match it at present count too.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unread: bool,
    /// The places of those that matched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    overrides: Vec<usize>,
}

impl Contributions {
    pub fn of(release: &Release) -> Result<Self, String> {
        let Some(text) = release.annotation(annotation::INPUTS) else { return Ok(Self::default()) };
        let cause = match serde_json::from_str::<Self>(text) {
            Ok(found) if found.version == VERSION => return Ok(found),
            Ok(found) => format!("its version is {}", found.version),
            Err(error) => error.to_string(),
        };
        Err(format!(
            "the annotation {} of Release {} cannot be read ({cause}); put it back as it was, or `restart` for a new Release",
            annotation::INPUTS,
            release.name()
        ))
    }

    /// `None` if they depend on a Cluster that is not to be had.
    pub fn inputs(&self, environment: &Environment, name: &str, cluster: Known<&Cluster>) -> Option<Inputs> {
        let Contribution { values, live, unread, overrides } =
            self.clusters.get(name).cloned().unwrap_or_default();
        match cluster {
            _ if !live => Some(Inputs::new(environment, values, &overrides)),
            Known::Present(cluster) if unread => Some(Inputs::at_present(environment, cluster)),
            Known::Present(cluster) => {
                Some(Inputs::new(environment, cluster.spec.values.clone().unwrap_or_default(), &overrides))
            }
            Known::Absent | Known::Unknown(_) => None,
        }
    }

    /// For a preview, which may name a cluster that the Release is not in.
    pub fn preview(release: &Release, cluster: &Cluster) -> Result<Inputs, String> {
        let environment = &release.spec.environment;
        let given = Self::of(release)?.inputs(environment, cluster.name(), Known::Present(cluster));
        let given = given.filter(|_| release.placed_clusters().contains(cluster.name()));
        Ok(given.unwrap_or_else(|| Inputs::at_present(environment, cluster)))
    }

    /// Adds the clusters that are new to the Release, and drops those that it has left.
    pub(crate) fn follow(
        mut self,
        snapshot: &Snapshot,
        release: &mut Draft<Release>,
        [from, to]: [&Placement; 2],
    ) {
        self.clusters.retain(|name, _| to.contains(name));
        // The record and the lists beside it name each cluster up to five times.
        let lists: usize = to.names().map(|name| 5 * name.len() + 80).sum();
        let (room, mut size) =
            (MAX_BYTES_WITH_LISTS.saturating_sub(lists).min(MAX_BYTES), json!(self).to_string().len());
        for name in to.names().filter(|name| !from.contains(name)) {
            let mut contribution = match snapshot.cluster(name) {
                Known::Present(cluster) => Contribution {
                    values: cluster.spec.values.clone().unwrap_or_default(),
                    overrides: matching_overrides(&release.spec.environment, cluster),
                    ..Contribution::default()
                },
                Known::Absent | Known::Unknown(_) => {
                    Contribution { live: true, unread: true, ..Default::default() }
                }
            };
            size += json!(contribution).to_string().len() + name.len();
            if size > room && !contribution.values.is_empty() {
                (contribution.values, contribution.live) = (Values::new(), true);
            }
            if contribution != Contribution::default() {
                self.clusters.insert(name.into(), contribution);
            }
        }
        if !self.clusters.is_empty() || release.annotation(annotation::INPUTS).is_some() {
            release.annotate(annotation::INPUTS, json!(Self { version: VERSION, ..self }));
        }
    }
}
