//! `clusters list`, `drain`, `suspend` and `resume`

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::Args;
use kube::Api;
use kube::api::Patch;
use serde_json::json;
use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{Cluster, Conditions, Meta};
use slipway_runtime::flags::Connection;

use crate::hub::{Hub, explain, patching};
use crate::terminal::{Consent, Output, heading, print, say, table};

const DRAINING: &str = "draining";

#[derive(Args)]
pub struct DrainFlags {
    /// The Cluster's name
    name: String,
    /// Open it again, which calls off the moves that are under way
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
pub struct Name {
    /// The Cluster's name
    name: String,
}

/// A word, and what is wrong.
pub fn health(cluster: &Cluster) -> (&'static str, &str) {
    let warning = cluster.conditions().find(kind::CREDENTIAL_EXPIRING).map_or("", |it| &it.message);
    match cluster.conditions().iter().rfind(|condition| !condition.is_true()) {
        found if cluster.spec.suspended => ("suspended", found.map_or("", |it| &it.message)),
        Some(condition) => ("out of service", &condition.message),
        None if cluster.conditions().is_empty() => ("connecting", ""),
        None if cluster.is_drained() => (DRAINING, warning),
        None if !cluster.is_schedulable() => ("unschedulable", warning),
        None => ("in service", warning),
    }
}

pub async fn list(connection: &Connection, output: &Output) -> Result<()> {
    let hub = Hub::everywhere(connection).await?;
    let (clusters, mut remarks) = (hub.clusters().await?, BTreeMap::new());
    for cluster in clusters.iter().filter(|it| health(it).0 == DRAINING && output.output.is_none()) {
        let remark = match tenants(&hub, cluster.name()).await {
            Ok(left) if left.is_empty() => ("drained", health(cluster).1.to_owned()),
            Ok(left) => (DRAINING, format!("it still runs {:.200}", join(left))),
            Err(error) => (DRAINING, format!("what it still runs is unknown: {error:#}")),
        };
        remarks.insert(cluster.name(), remark);
    }
    let row = |it: &Arc<Cluster>| {
        let (state, why) = remarks.get(it.name()).map_or(health(it), |(state, why)| (*state, why));
        let status = it.status.clone().unwrap_or_default();
        let [kubernetes, agent] =
            [status.kubernetes_version, status.agent_version].map(Option::unwrap_or_default);
        vec![it.name().into(), it.spec.region.clone(), state.into(), kubernetes, agent, why.into()]
    };
    print(&output.text(&clusters, || {
        table([heading("NAME,REGION,STATE,KUBERNETES,AGENT,WHY")].into_iter().chain(clusters.iter().map(row)))
    })?)
}

/// Fails if there is no such Cluster.
pub(super) async fn tenants(hub: &Hub, name: &str) -> Result<Vec<String>> {
    let known = hub.clusters().await?;
    let Some(cluster) = known.iter().find(|it| it.name() == name) else {
        bail!("there is no Cluster {name:?}; there are {}", join(known.iter().map(|it| it.name())));
    };
    // One that is out of service would never be emptied.
    let is_in_service = cluster.status.as_ref().is_some_and(|it| it.in_service);
    let subjects = hub.subjects().await?.into_iter();
    let subjects = subjects
        .filter(|it| it.summary().clusters().contains(name) || (is_in_service && it.is_leaving(name)));
    Ok(subjects.map(|subject| subject.application.qualified_name()).collect())
}

pub async fn drain(connection: &Connection, DrainFlags { name, undo, consent }: &DrainFlags) -> Result<()> {
    let hub = Hub::everywhere(connection).await?;
    let tenants = tenants(&hub, name).await?;
    if !undo {
        consent.ask(&format!("Move every Application off {name} ({} in all)?", tenants.len()))?;
    }
    let patch = Patch::Merge(json!({"spec": {"scheduler": {"drain": !undo}}}));
    Api::<Cluster>::all(hub.client).patch(name, &patching(), &patch).await.map_err(explain)?;
    say(&if *undo {
        format!("{name} is open again")
    } else {
        format!("{name} is being drained; `status -A` shows what is still there")
    })
}

pub async fn suspend(connection: &Connection, Name { name }: &Name, suspended: bool) -> Result<()> {
    let hub = Hub::everywhere(connection).await?;
    let tenants = tenants(&hub, name).await?.len();
    let patch = Patch::Merge(json!({"spec": {"suspended": suspended}}));
    Api::<Cluster>::all(hub.client).patch(name, &patching(), &patch).await.map_err(explain)?;
    say(&match suspended {
        true => format!("{name} is suspended; its {tenants} Applications run on, and rollouts skip it"),
        false => format!("{name} is resumed, and catches up with what it has missed"),
    })
}
