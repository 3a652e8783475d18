//! `clusters leave`

use anyhow::{Context, Result, ensure};
use clap::Args;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::DeleteParams;
use slipway_api::meta::join;
use slipway_api::{Cluster, Meta, SYSTEM_NAMESPACE};
use slipway_runtime::flags::Connection;

use super::credential::{Credentials, source};
use super::roster::tenants;
use super::tunnel::AgentSecret;
use crate::hub::{Hub, explain, through_context};
use crate::terminal::{Consent, plain, say};

#[derive(Args)]
pub struct Flags {
    /// The Cluster's name
    name: String,
    /// Even if Applications run there. Their rollouts then wait until their lists of clusters are edited
    #[arg(long)]
    force: bool,
    /// The kubeconfig's context for the application cluster [default: the name]
    #[arg(long, value_name = "CONTEXT")]
    app_context: Option<String>,
    /// The namespace of Slipway's own objects, on both sides
    #[arg(short, long, default_value = SYSTEM_NAMESPACE)]
    namespace: String,
    #[command(flatten)]
    consent: Consent,
}

pub async fn run(connection: &Connection, flags: &Flags) -> Result<()> {
    let Flags { name, force, namespace, consent, .. } = flags;
    let hub = Hub::everywhere(connection).await?;
    let tenants = tenants(&hub, name).await?;
    let remedy = match hub.clusters().await?.iter().any(|it| it.name() == name && it.is_drained()) {
        true => "`status -A` says why its drain has not ended",
        false => "`clusters drain` it first",
    };
    ensure!(
        *force || tenants.is_empty(),
        "{name} still runs {:.500}; {remedy}, or pass --force",
        join(&tenants)
    );
    consent.ask(&format!("Forget the cluster {name}, and revoke its credentials?"))?;
    if !tenants.is_empty() {
        eprintln!(
            "warning: what runs in {name} is left running, and these wait for it until their next Release: {:.500}",
            plain(&join(&tenants))
        );
    }
    let secret = hub.within(namespace).api::<Secret>().get(name).await.map_err(explain);
    // This ends its tunnel too.
    Api::<Cluster>::all(hub.client).delete(name, &DeleteParams::background()).await.map_err(explain)?;
    // A cluster often leaves because it is dead, so none of this is an error.
    let warning = match secret.as_ref().map(source) {
        Ok(Some(source)) => revoke(connection, flags, source).await.err().map(|error| {
            format!("{error:#}; if that cluster still runs, do `kubectl delete secret -n {namespace} {source}` there")
        }),
        Ok(None) => Some("`join` did not make it; revoke it where it came from".into()),
        Err(error) => Some(format!("its Secret cannot be read: {error}; in that cluster, delete the account that it was joined with")),
    };
    match warning {
        None => {
            say(&format!("{name} has left, and its credentials are revoked; uninstall slipway-app there"))
        }
        Some(cause) => {
            eprintln!("warning: the credential for {name} is not revoked: {}", plain(&cause));
            say(&format!("{name} has left; uninstall slipway-app there"))
        }
    }
}

async fn revoke(connection: &Connection, flags: &Flags, source: &str) -> Result<()> {
    let context = flags.app_context.as_ref().unwrap_or(&flags.name);
    let there = through_context(connection, context).await?;
    let others = Credentials::new(&there, &flags.namespace).revoke(source).await?;
    let others =
        others.with_context(|| format!("the cluster of the context {context:?} does not know it"))?;
    if !others.is_empty() {
        eprintln!(
            "warning: the account has tokens of other joins, which still work; unless they are in use, delete the \
             Secrets {} and the account, in {} there",
            join(others),
            flags.namespace
        );
    }
    AgentSecret::read(&there, &flags.namespace).await?.remove(&flags.name).await
}
