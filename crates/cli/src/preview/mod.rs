//! `plan`, `render` and `diff`: what would happen, before anything is applied.

mod objects;
mod outlook;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;
use similar::TextDiff;
use slipway_api::meta::join;
use slipway_api::rendered::items;
use slipway_api::{API_VERSION, Application, Meta, Release};
use slipway_plan::present::forecast;
use slipway_plan::present::summary::Subject;
use slipway_runtime::flags::Connection;

use self::objects::Renderer;
pub use self::outlook::{PlanFlags, plan};
use crate::files;
use crate::hub::{Hub, Scope};
use crate::terminal::{print, say};

#[derive(Args)]
pub struct HelmFlag {
    /// The helm program
    #[arg(long, default_value = "helm", value_name = "FILE")]
    helm: PathBuf,
}

#[derive(Args)]
pub struct RenderFlags {
    /// An Application that exists
    #[arg(required_unless_present = "file")]
    pub application: Option<String>,
    /// A file with Applications, or - for the standard input
    #[arg(short, long, conflicts_with = "application")]
    pub file: Option<PathBuf>,
    /// One of its Releases [default: its template]
    #[arg(long, requires = "application", value_name = "NAME")]
    pub release: Option<String>,
    /// Only this cluster
    #[arg(long, value_name = "NAME")]
    pub cluster: Option<String>,
    #[command(flatten)]
    pub scope: Scope,
    #[command(flatten)]
    pub helm: HelmFlag,
}

#[derive(Args)]
pub struct DiffFlags {
    /// A file with Applications, or - for the standard input
    #[arg(short, long)]
    file: PathBuf,
    #[command(flatten)]
    scope: Scope,
    #[command(flatten)]
    helm: HelmFlag,
}

/// Each Application of the file as it was written, and with the Releases that exist. Other kinds are passed over.
async fn proposals(hub: &Hub, renderer: &Renderer, path: &Path) -> Result<Vec<(Value, Subject)>> {
    let is_ours = |it: &Value| it["kind"] == "Application" && it["apiVersion"] == API_VERSION;
    let read = || {
        let mut found = Vec::new();
        for document in files::documents(&files::read(path)?)? {
            found.extend(
                is_ours(&document.value)
                    .then(|| anyhow::Ok((document.value.clone(), document.typed()?)))
                    .transpose()?,
            );
            for item in items(&document.value["items"]).iter().filter(|it| is_ours(it)) {
                document.refuse_lossy_numbers()?;
                found.push((item.clone(), serde_json::from_value::<Application>(item.clone())?));
            }
        }
        ensure!(!found.is_empty(), "it has no object with kind: Application and apiVersion: {API_VERSION}");
        Ok(found)
    };
    let mut proposals = Vec::new();
    for (written, mut application) in read().with_context(|| format!("cannot use {}", path.display()))? {
        ensure!(!application.name().is_empty(), "an Application in {} has no metadata.name", path.display());
        application.metadata.namespace = application.metadata.namespace.or(hub.namespace.clone());
        let live = hub.within(application.ns()).find(application.name()).await?;
        // As it would be stored: applying keeps what `restart` wrote, and a range is resolved.
        let version = renderer.resolve(&application).await;
        let template = &mut application.spec.template;
        template.restarted_at = template
            .restarted_at
            .take()
            .or_else(|| live.as_ref()?.application.spec.template.restarted_at.clone());
        if let Ok(version) = version {
            template.chart.version = version;
        }
        let (releases, blocks) = live.map(|it| (it.releases, it.blocks)).unwrap_or_default();
        proposals.push((written, Subject::new(Arc::new(application), releases, blocks)));
    }
    Ok(proposals)
}

pub async fn render(connection: &Connection, flags: &RenderFlags) -> Result<()> {
    let hub = Hub::open(connection, &flags.scope).await?;
    let renderer = Renderer::new(&hub, &flags.helm.helm).await?;
    let subjects = match (&flags.file, &flags.application) {
        (Some(path), _) => {
            proposals(&hub, &renderer, path).await?.into_iter().map(|(_, subject)| subject).collect()
        }
        (None, name) => vec![hub.subject(name.as_deref().unwrap_or_default()).await?],
    };
    for subject in subjects {
        let named = |name: &String| {
            subject
                .releases
                .iter()
                .find(|it| it.name() == name)
                .context("there is no such Release; `history` lists them")
        };
        let release = flags.release.as_ref().map(named).transpose()?;
        let mut clusters = match release {
            Some(release) => release.chosen_clusters().into_iter().map(Into::into).collect(),
            None => chosen(&subject, &renderer)?,
        };
        if let Some(only) = &flags.cluster {
            ensure!(
                clusters.contains(only),
                "{} would not run in {only}, but in {}",
                subject.application.name(),
                join(&clusters)
            );
            clusters = vec![only.clone()];
        }
        let name = release.map_or_else(|| objects::next_name(&subject), |it| it.name().into());
        for cluster in clusters {
            let objects = renderer.render(&subject, release.map(|it| &**it), &name, &cluster).await?;
            print(&format!("# {} in {cluster}\n{objects}", subject.application.qualified_name()))?;
        }
    }
    Ok(())
}

fn chosen(subject: &Subject, renderer: &Renderer) -> Result<Vec<String>> {
    let forecast = forecast::of(subject, &renderer.clusters);
    forecast
        .shortfall
        .map_or(Ok(()), |why| Err(anyhow::anyhow!("{} has no cluster: {why}", subject.application.name())))?;
    Ok(forecast.clusters.into_iter().map(|(name, _)| name).collect())
}

pub async fn diff(connection: &Connection, flags: &DiffFlags) -> Result<()> {
    let hub = Hub::open(connection, &flags.scope).await?;
    let renderer = Renderer::new(&hub, &flags.helm.helm).await?;
    for (_, subject) in proposals(&hub, &renderer, &flags.file).await? {
        let (incumbents, after) =
            (forecast::of(&subject, &renderer.clusters).incumbents, chosen(&subject, &renderer)?);
        let first = subject.newest().filter(|_| incumbents.is_empty());
        let mut before = first.map(|it| it.chosen_clusters()).unwrap_or_default();
        before.extend(incumbents.keys().map(String::as_str));
        let everywhere: std::collections::BTreeSet<_> =
            before.iter().copied().chain(after.iter().map(String::as_str)).collect();
        for cluster in everywhere {
            let is_incumbent =
                |it: &&Arc<Release>| incumbents.get(cluster).is_some_and(|name| name == it.name());
            let running = subject.releases.iter().find(is_incumbent).or(first);
            // Both sides get one name, or every object would differ by that.
            let name = running.map_or_else(|| objects::next_name(&subject), |it| it.name().into());
            let mut sides = [String::new(), String::new()];
            if running.is_some()
                && before.contains(cluster)
                && renderer.clusters.iter().any(|it| it.name() == cluster)
            {
                sides[0] = renderer.render(&subject, running.map(|it| &**it), &name, cluster).await?;
            }
            if after.iter().any(|it| it == cluster) {
                sides[1] = renderer.render(&subject, None, &name, cluster).await?;
            }
            let (old, new) = (format!("{cluster}: {name}"), format!("{cluster}: {}", flags.file.display()));
            match sides[0] == sides[1] {
                true => say(&format!(
                    "{cluster}: no object of {} differs, but for what is masked",
                    subject.application.name()
                ))?,
                false => print(
                    &TextDiff::from_lines(&sides[0], &sides[1]).unified_diff().header(&old, &new).to_string(),
                )?,
            }
        }
    }
    Ok(())
}
