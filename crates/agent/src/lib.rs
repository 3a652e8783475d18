//! The controllers of an application cluster. They enforce the targets that they find, and know
//! nothing of Applications, Releases or other clusters.

mod context;
mod installation;
mod lease;
mod namespaces;
mod routes;
mod serving;
mod tunnel;

use std::num::NonZeroU8;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use globset::{Glob, GlobMatcher};
use slipway_api::duration;
use slipway_chart::Limits;
use slipway_runtime::events::Recorder;
use slipway_runtime::flags::{Connection, RunFlags};
use slipway_runtime::leadership::{fence, in_office};
use slipway_runtime::process::Tasks;

use self::context::Context;

const NAME: &str = "slipway-app";
const CONTROLLERS: [&str; 4] = ["installation", "capacity", "traffic", "janitor"];

#[derive(Args, Clone, Debug)]
pub struct Flags {
    #[command(flatten)]
    pub common: RunFlags,
    /// How long a pod is out of its Service before it is removed; 0s is no wait
    #[arg(long, default_value = "3s", value_parser = duration::parse, value_name = "DURATION")]
    drain: Duration,
    /// The namespaces where charts may be installed. Never kube-* or the agent's own
    #[arg(long, value_delimiter = ',', default_value = "*", value_name = "GLOB,…", value_parser = matcher)]
    namespaces: Vec<GlobMatcher>,
    /// Creates an Application's namespace if it is missing
    #[arg(long)]
    create_namespaces: bool,
    /// The helm program
    #[arg(long, default_value = "helm", value_name = "FILE")]
    helm: PathBuf,
    /// The kustomize program, for Kustomizations and `patches`
    #[arg(long, default_value = "kustomize", value_name = "FILE")]
    kustomize: PathBuf,
    /// The CPU time that rendering one chart may take
    #[arg(long, default_value = "10s", value_parser = duration::parse, value_name = "DURATION")]
    render_cpu: Duration,
    /// The memory that rendering one chart may take
    #[arg(long, default_value_t = Limits::default().memory_mib, value_parser = clap::value_parser!(u32).range(192..), value_name = "MIB")]
    render_memory: u32,
}

pub async fn run(connection: &Connection, flags: Flags) -> Result<()> {
    let controllers = flags.common.controllers(&CONTROLLERS)?;
    let config = connection.config().await?;
    let api_server_url = config.cluster_url.to_string();
    let unfenced = slipway_runtime::client::connect(config, flags.common.rest_timeout)?;
    let client = fence(&unfenced);
    let mut tasks = Tasks::default();
    tasks.serve_probes(flags.common.metrics_addr).await?;
    let (recorder, events) = Recorder::new(client.clone(), NAME);
    tasks.spawn(events);
    let tunnel = tunnel::Keeper::start(&client, api_server_url, &flags.common.namespace, &mut tasks);
    let context = Context::start(client, recorder, flags, controllers, &mut tasks);
    if context.runs("installation") || context.runs("janitor") {
        installation::start(&context, &mut tasks)?;
    }
    if context.runs("capacity") || context.runs("traffic") {
        serving::start(&context, &mut tasks);
    }
    tasks.spawn(in_office(lease::renew(context.clone(), tunnel)));
    let synced = |context: Arc<Context>| async move { context.synced().await };
    tasks.stand_for_election(
        unfenced,
        &context.flags.common,
        (NAME, NonZeroU8::MIN),
        synced(context.clone()),
    );
    tasks.run(synced(context)).await
}

fn matcher(glob: &str) -> Result<GlobMatcher, globset::Error> {
    Ok(Glob::new(glob)?.compile_matcher())
}
