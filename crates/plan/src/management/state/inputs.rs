//! The annotation `release.inputs`: what each Cluster contributed to the values when the Release was placed there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use slipway_api::{Cluster, Environment, Meta, Release, ValueSource, Values, annotation};

use super::placement::Placement;
use crate::common::draft::Draft;
use crate::common::values::{Inputs, matching_overrides};
use crate::management::observe::known::Known;
use crate::management::observe::leaders;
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
    /// The Cluster's `valuesFrom`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    secrets: Vec<ValueSource>,
    /// Other Applications' outputs there, by `application/output`. Each is fixed when it first has a value.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    outputs: BTreeMap<String, String>,
}

fn output_key(source: &ValueSource) -> String {
    format!("{}/{}", source.application, source.output)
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

    /// Fails with an output that is missing, or with `None` if they depend on a Cluster that is not to be had.
    pub fn inputs<'e>(
        &self,
        environment: &'e Environment,
        name: &str,
        cluster: Known<&Cluster>,
    ) -> Result<Inputs, Option<&'e ValueSource>> {
        let Contribution { values, live, unread, overrides, secrets, outputs } =
            self.clusters.get(name).cloned().unwrap_or_default();
        let output = |source: &ValueSource| outputs.get(&output_key(source)).cloned();
        Ok(match cluster {
            _ if !live => Inputs::new(environment, (values, &secrets), &overrides, output)?,
            Known::Present(cluster) if unread => Inputs::at_present(environment, cluster, output)?,
            Known::Present(cluster) => {
                let values = cluster.spec.values.clone().unwrap_or_default();
                Inputs::new(environment, (values, &secrets), &overrides, output)?
            }
            Known::Absent | Known::Unknown(_) => return Err(None),
        })
    }

    /// For a preview of a template, or of a Release in a cluster that it may not be in.
    pub fn preview(
        environment: &Environment,
        release: Option<&Release>,
        cluster: &Cluster,
    ) -> Result<Inputs, String> {
        if let Some(release) = release.filter(|it| it.placed_clusters().contains(cluster.name()))
            && let Ok(given) = Self::of(release)?.inputs(environment, cluster.name(), Known::Present(cluster))
        {
            return Ok(given);
        }
        let stand_in =
            |source: &ValueSource| Some(format!("output-{}-of-{}", source.output, source.application));
        Ok(Inputs::at_present(environment, cluster, stand_in).unwrap_or_default())
    }

    /// Fixes the outputs that have come. `fallback` are those of the Release that a rollback returns to.
    pub(crate) fn fix_outputs(
        &self,
        snapshot: &Snapshot,
        release: &mut Draft<Release>,
        placement: &Placement,
        fallback: Option<&Self>,
    ) {
        let mut next = self.clone();
        for name in placement.chosen() {
            for source in release.spec.environment.output_sources() {
                let earlier = || fallback?.clusters.get(name)?.outputs.get(&output_key(source)).cloned();
                if let Some(value) = leaders::output(&snapshot.leaders, source, name).or_else(earlier) {
                    next.clusters
                        .entry(name.into())
                        .or_default()
                        .outputs
                        .entry(output_key(source))
                        .or_insert(value);
                }
            }
        }
        if next.clusters != self.clusters {
            release.annotate(annotation::INPUTS, json!(Self { version: VERSION, ..next }));
        }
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
                    secrets: cluster.spec.values_from.clone(),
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
