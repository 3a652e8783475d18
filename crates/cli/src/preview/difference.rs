//! `diff`

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use similar::TextDiff;
use slipway_api::{Environment, Meta, Release};
use slipway_plan::present::summary::Subject;
use slipway_runtime::flags::Connection;

use super::Tools;
use super::objects::{MASK, Renderer, next_name};
use super::proposals::Proposal;
use crate::hub::{Hub, Scope};
use crate::terminal::{Format, Output, plain, print};

const DIFFERS: u8 = 3;

#[derive(Args)]
pub struct DiffFlags {
    /// A file or a folder with Applications, or - for the standard input
    #[arg(short, long)]
    file: PathBuf,
    /// Exit with 3 if a rollout would start, or an object differs
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    tools: Tools,
    #[command(flatten)]
    output: Output,
}

/// Each `diff` is in the unified format, and empty if nothing differs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Difference {
    version: u32,
    application: String,
    starts_a_rollout: bool,
    /// From the newest Release's template.
    diff: String,
    clusters: Vec<InCluster>,
}

#[derive(Serialize)]
struct InCluster {
    name: String,
    diff: String,
}

pub async fn diff(connection: &Connection, flags: &DiffFlags) -> Result<ExitCode> {
    let hub = Hub::open(connection, &flags.scope).await?;
    let (renderer, file, mut all) =
        (Renderer::new(&hub, &flags.tools).await?, flags.file.display().to_string(), Vec::new());
    for Proposal { subject, .. } in
        Proposal::all(&hub, &renderer, &flags.file, &flags.tools.system_namespace).await?
    {
        all.push(Difference::of(&subject, &renderer, &file).await?);
    }
    if !renderer.sees_clusters() {
        eprintln!("warning: you may not list Clusters, so both sides are rendered without their values");
    }
    print(&flags.output.text(&all, || all.iter().map(Difference::text).collect())?)?;
    let differs =
        all.iter().any(|it| it.starts_a_rollout || it.clusters.iter().any(|it| !it.diff.is_empty()));
    Ok(if flags.exit_code && differs { DIFFERS.into() } else { ExitCode::SUCCESS })
}

fn unified([old, new]: &[String; 2], [old_name, new_name]: [&str; 2]) -> String {
    TextDiff::from_lines(old, new).unified_diff().header(old_name, new_name).to_string()
}

pub fn of_templates(sides: [&Environment; 2], names: [&str; 2]) -> Result<String> {
    let [old, new] = sides.map(|side| {
        let mut side = side.as_template();
        let patches = side.overrides.iter_mut().flat_map(|it| &mut it.patches).chain(&mut side.patches);
        // A patch of a Secret holds its content.
        patches.filter(|it| json!(it).to_string().contains("Secret")).for_each(|it| it.patch = MASK.into());
        let mut side = json!(side);
        side.sort_all_objects();
        Format::Yaml.encode(&side)
    });
    Ok(unified(&[old?, new?], names))
}

impl Difference {
    async fn of(subject: &Subject, renderer: &Renderer, file: &str) -> Result<Self> {
        let (incumbents, after) = (renderer.forecast(subject).incumbents, renderer.chosen(subject)?);
        let first = subject.newest().filter(|_| incumbents.is_empty());
        let mut before = first.map(|it| it.chosen_clusters()).unwrap_or_default();
        before.extend(incumbents.keys().map(String::as_str));
        let mut clusters = Vec::new();
        for cluster in BTreeSet::from_iter(before.iter().copied().chain(after.iter().map(String::as_str))) {
            let is_incumbent =
                |it: &&Arc<Release>| incumbents.get(cluster).is_some_and(|name| name == it.name());
            let running = subject.releases.iter().find(is_incumbent).or(first);
            if let Some(name) = incumbents.get(cluster).filter(|_| running.is_none()) {
                eprintln!(
                    "warning: {cluster} runs {name}, which has no Release to compare with, so every object shows as new"
                );
            }
            // Both sides get one name, or every object would differ by that.
            let name = running.map_or_else(|| next_name(subject), |it| it.name().into());
            let mut sides = [String::new(), String::new()];
            if running.is_some() && before.contains(cluster) && renderer.cluster(subject, cluster).is_some() {
                sides[0] = renderer.render(subject, running.map(|it| &**it), &name, cluster).await?;
            }
            if after.iter().any(|it| it == cluster) {
                sides[1] = renderer.render(subject, None, &name, cluster).await?;
            }
            let diff = unified(&sides, [&format!("{cluster}: {name}"), &format!("{cluster}: {file}")]);
            clusters.push(InCluster { name: cluster.into(), diff });
        }
        let starts_a_rollout = subject.starts_a_rollout();
        let diff = subject.newest().filter(|_| starts_a_rollout).map(|it| {
            let names = [it.name(), file].map(|name| format!("template: {name}"));
            of_templates([&it.spec.environment, &subject.application.spec.template], [&names[0], &names[1]])
        });
        let diff = diff.transpose()?.unwrap_or_default();
        Ok(Self {
            version: 1,
            application: subject.application.qualified_name(),
            starts_a_rollout,
            diff,
            clusters,
        })
    }

    fn text(&self) -> String {
        let verdict = match self.starts_a_rollout {
            true => "a rollout would start, which replaces its pods and runs its hooks",
            false => "no rollout would start",
        };
        let name = plain(self.application.rsplit('/').next().unwrap_or_default());
        let of_cluster = |it: &InCluster| match it.diff.is_empty() {
            true => format!("{}: no object of {name} differs, but for what is masked\n", plain(&it.name)),
            false => it.diff.clone(),
        };
        format!(
            "# {}: {verdict}\n{}{}",
            plain(&self.application),
            self.diff,
            String::from_iter(self.clusters.iter().map(of_cluster))
        )
    }
}
