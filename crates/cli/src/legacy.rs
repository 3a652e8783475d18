//! The commands that only `shipperctl` had.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand, ValueEnum};
use kube::api::Patch;
use serde_json::json;
use slipway_api::meta::join;
use slipway_api::{Meta, Release, annotation};
use slipway_runtime::flags::Connection;

use crate::hub::{Hub, Scope, explain, patching};
use crate::preview::{self, Tools};
use crate::terminal::{Consent, Output, heading, print, say, table};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Which {
    #[value(alias = "releases")]
    Release,
    #[value(alias = "contenders")]
    Contender,
}

#[derive(Subcommand)]
pub enum Command {
    /// List the Releases that are placed only on some clusters
    List {
        which: Which,
        /// [default: list all]
        #[arg(long, value_delimiter = ',', value_name = "NAME,…")]
        clusters: Vec<String>,
        #[command(flatten)]
        output: Output,
    },
    /// Count those
    Count {
        which: Which,
        /// [default: count all]
        #[arg(long = "decommissionedClusters", value_delimiter = ',', value_name = "NAME,…")]
        clusters: Vec<String>,
    },
    /// Tidy Releases
    #[command(subcommand)]
    Clean(Clean),
    /// Work with charts
    #[command(subcommand)]
    Chart(Chart),
}

#[derive(Subcommand)]
pub enum Clean {
    /// Take clusters off every Release's list, unless that would empty a contender's or an incumbent's
    DecommissionedClusters {
        /// The clusters
        #[arg(
            long = "decommissionedClusters",
            required = true,
            value_delimiter = ',',
            value_name = "NAME,…"
        )]
        clusters: Vec<String>,
        /// Only say what would change
        #[arg(long)]
        dryrun: bool,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(Subcommand)]
pub enum Chart {
    /// Print objects, as `render` does
    #[command(subcommand)]
    Render(Rendered),
}

#[derive(Args)]
pub struct Setting {
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    tools: Tools,
}

#[derive(Subcommand)]
pub enum Rendered {
    /// Those of an Application's template
    App {
        /// The Application's name
        #[arg(long = "appName", required_unless_present = "filename", value_name = "NAME")]
        name: Option<String>,
        /// A file with the Application
        #[arg(long, conflicts_with = "name", value_name = "FILE")]
        filename: Option<PathBuf>,
        #[command(flatten)]
        setting: Setting,
    },
    /// Those of a Release
    Release {
        name: String,
        #[command(flatten)]
        setting: Setting,
    },
}

impl Command {
    pub async fn run(self, connection: &Connection) -> Result<()> {
        let hub = Hub::everywhere(connection).await?;
        match self {
            Self::List { which, clusters, output } => {
                let found = only_on(&hub, which, &clusters).await?;
                let data = found.iter().map(
                    |it| json!({"namespace": it.ns(), "name": it.name(), "clusters": it.chosen_clusters()}),
                );
                let rows =
                    found.iter().map(|it| vec![it.ns().into(), it.name().into(), join(it.chosen_clusters())]);
                print(&output.text(&Vec::from_iter(data), || {
                    table([heading("NAMESPACE,NAME,CLUSTERS")].into_iter().chain(rows))
                })?)
            }
            Self::Count { which, clusters } => say(&only_on(&hub, which, &clusters).await?.len().to_string()),
            Self::Clean(Clean::DecommissionedClusters { clusters, dryrun, consent }) => {
                clean(&hub, &clusters, (!dryrun).then_some(&consent)).await
            }
            Self::Chart(Chart::Render(Rendered::App {
                name,
                filename,
                setting: Setting { scope, tools },
            })) => {
                preview::render(
                    connection,
                    &preview::RenderFlags {
                        application: name,
                        file: filename,
                        release: None,
                        cluster: None,
                        scope,
                        tools,
                    },
                )
                .await
            }
            Self::Chart(Chart::Render(Rendered::Release { name, setting: Setting { scope, tools } })) => {
                let release = Hub::open(connection, &scope)
                    .await?
                    .api::<Release>()
                    .get(&name)
                    .await
                    .map_err(explain)?;
                let application =
                    Some(release.application_name().context("it belongs to no Application")?.into());
                preview::render(
                    connection,
                    &preview::RenderFlags {
                        application,
                        file: None,
                        release: Some(name),
                        cluster: None,
                        scope,
                        tools,
                    },
                )
                .await
            }
        }
    }
}

async fn only_on(hub: &Hub, which: Which, clusters: &[String]) -> Result<Vec<Arc<Release>>> {
    let subjects = hub.subjects().await?.into_iter();
    let releases = subjects.flat_map(|it| {
        if which == Which::Release { it.releases } else { Vec::from_iter(it.newest().cloned()) }
    });
    let is_only_there = |chosen: Vec<&str>| {
        !chosen.is_empty() && chosen.iter().all(|name| clusters.iter().any(|it| it == name))
    };
    Ok(releases
        .filter(|it| clusters.is_empty() || is_only_there(Vec::from_iter(it.chosen_clusters())))
        .collect())
}

/// Without `consent`, nothing is written.
async fn clean(hub: &Hub, clusters: &[String], consent: Option<&Consent>) -> Result<()> {
    let mut changes = Vec::new();
    for subject in hub.subjects().await? {
        for release in &subject.releases {
            let mut left = release.chosen_clusters();
            left.retain(|name| !clusters.iter().any(|it| it == name));
            let is_in_use = [subject.newest(), subject.incumbent()].contains(&Some(release))
                || subject.keeps_a_cluster(release);
            if left == release.chosen_clusters() {
                continue;
            }
            if left.is_empty() && is_in_use {
                say(&format!("{} stays, since it would have no cluster", release.qualified_name()))?;
            } else {
                say(&format!("{} keeps [{}]", release.qualified_name(), join(&left)))?;
                changes.push((release.clone(), join(&left)));
            }
        }
    }
    let Some(consent) = consent.filter(|_| !changes.is_empty()) else { return Ok(()) };
    consent.ask(&format!("Change {} Releases?", changes.len()))?;
    for (release, left) in changes {
        let api = hub.within(release.ns()).api::<Release>();
        let fresh = api.get(release.name()).await.map_err(explain)?;
        ensure!(
            fresh.chosen_clusters() == release.chosen_clusters(),
            "the clusters of {} have changed meanwhile; run this again",
            release.qualified_name()
        );
        let metadata = json!({"resourceVersion": fresh.metadata.resource_version, "annotations": {annotation::CLUSTERS: left}});
        api.patch(release.name(), &patching(), &Patch::Merge(json!({"metadata": metadata})))
            .await
            .map_err(explain)?;
    }
    Ok(())
}
