//! `block` and `unblock`

use anyhow::{Result, anyhow};
use clap::Args;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use kube::api::DeleteParams;
use slipway_api::{
    BlockAuthor, GLOBAL_BLOCKS_NAMESPACE, Meta, RolloutBlock, RolloutBlockSpec, Span, duration,
};
use slipway_plan::Timestamp;
use slipway_plan::management::permit::calendar::{self, Calendar};
use slipway_runtime::flags::Connection;
use slipway_runtime::now;
use slipway_runtime::write::delete_params;

use crate::hub::{Hub, Scope, explain, posting};
use crate::terminal::{Consent, say};

#[derive(Args)]
struct Which {
    /// The block's name
    name: String,
    #[command(flatten)]
    scope: Scope,
    /// One that covers every namespace
    #[arg(long, conflicts_with = "namespace")]
    global: bool,
}

#[derive(Args)]
pub struct BlockFlags {
    #[command(flatten)]
    which: Which,
    /// Why
    #[arg(short, long)]
    message: String,
    /// When it ends: after a time such as 2h, or at one such as "Mon 08:00" or 2028-01-02 [default: at `unblock`]
    #[arg(long, value_name = "WHEN")]
    until: Option<String>,
    /// The zone whose clocks --until goes by, such as Europe/Amsterdam [default: UTC]
    #[arg(long, requires = "until", value_name = "ZONE")]
    time_zone: Option<String>,
}

#[derive(Args)]
pub struct UnblockFlags {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    consent: Consent,
}

impl Which {
    async fn hub(&self, connection: &Connection) -> Result<Hub> {
        let hub = Hub::open(connection, &self.scope).await?;
        Ok(if self.global { hub.within(GLOBAL_BLOCKS_NAMESPACE) } else { hub })
    }
}

/// The end of its span, and the zone that this is written in.
fn end<'a>(until: &str, zone: &'a str) -> Result<(String, &'a str), String> {
    let now = now();
    let exact = duration::parse(until).ok().and_then(|it| now.checked_add(it).ok()).or(until.parse().ok());
    match exact.map(|it: Timestamp| it.strftime("%F %T").to_string()) {
        Some(exact) => Ok((calendar::next_date(&exact, "UTC", now)?, "UTC")),
        None => Ok((calendar::next_date(until, zone, now)?, zone)),
    }
}

pub async fn block(
    connection: &Connection,
    BlockFlags { which, message, until, time_zone }: &BlockFlags,
) -> Result<()> {
    let until = until.as_deref().map(|it| (it, time_zone.as_deref().unwrap_or("UTC")));
    say(&create(&which.hub(connection).await?, &which.name, message, until).await?)
}

/// `until` is a time, and its zone. Returns what to tell the person.
pub async fn create(hub: &Hub, name: &str, message: &str, until: Option<(&str, &str)>) -> Result<String> {
    let end = until.map(|(time, zone)| end(time, zone)).transpose();
    let end = end.map_err(|cause| anyhow!("--until: {cause}, or give a length of time such as 2h"))?;
    if hub.namespace.as_deref() == Some(GLOBAL_BLOCKS_NAMESPACE) {
        let mut namespace = Namespace::default();
        namespace.metadata.name = hub.namespace.clone();
        let _unless_it_exists = Api::all(hub.client.clone()).create(&posting(), &namespace).await;
    }
    let user = hub.user().await.unwrap_or("unknown".into());
    let spec = RolloutBlockSpec {
        message: message.into(),
        author: BlockAuthor { kind: "user".into(), name: user },
        during: Vec::from_iter(end.iter().map(|(to, _)| Span { from: None, to: to.clone() })),
        time_zone: end.as_ref().map(|(_, zone)| (*zone).into()),
        clusters: None,
    };
    let blocks = hub.api::<RolloutBlock>();
    // One that has ended for good only keeps the name.
    if let Ok(old) = blocks.get(name).await
        && Calendar::of(&old.spec).is_ok_and(|it| !it.is_active(now()) && it.next_change(now()).is_none())
    {
        blocks.delete(name, &delete_params(&old)).await.map_err(explain)?;
    }
    let block = blocks.create(&posting(), &RolloutBlock::new(name, spec)).await.map_err(explain)?;
    let until = end.map(|(to, zone)| format!(" until {to} {zone}")).unwrap_or_default();
    Ok(format!("rollouts are blocked by {}{until}", block.qualified_name()))
}

pub async fn unblock(connection: &Connection, UnblockFlags { which, consent }: &UnblockFlags) -> Result<()> {
    let (hub, name) = (which.hub(connection).await?, &which.name);
    let blocks = hub.api::<RolloutBlock>();
    let Some(block) = blocks.get_opt(name).await.map_err(explain)? else {
        let is_global = hub.within(GLOBAL_BLOCKS_NAMESPACE).api::<RolloutBlock>().get(name).await.is_ok();
        let remedy = if is_global {
            "it is a global one, so add --global"
        } else {
            "`kubectl get rolloutblocks -A` lists them"
        };
        return Err(anyhow!(
            "the namespace {} has no block {name:?}; {remedy}",
            hub.namespace.unwrap_or_default()
        ));
    };
    consent.ask(&format!("Lift the block of {}, {:?}?", block.spec.author.name, block.spec.message))?;
    blocks.delete(&which.name, &DeleteParams::default()).await.map_err(explain)?;
    say(&format!("{} is lifted", block.qualified_name()))
}
