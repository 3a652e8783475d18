//! The controllers of the management cluster. Each reads a snapshot, asks `slipway-plan` what is due
//! and writes it. Knows nothing of pods or workloads.

mod application;
mod block;
mod checks;
mod context;
mod fleet;
mod journal;
mod leaders;
mod metrics;
mod notifier;
mod policy;
mod questions;
mod release;
mod sweep;
mod tunnels;
mod turns;
mod webhook;

use std::num::NonZeroU8;
use std::sync::Arc;

use anyhow::{Result, ensure};
use clap::Args;
use futures::FutureExt;
use futures::future::OptionFuture;
use slipway_runtime::cache::namespace_of;
use slipway_runtime::events::Recorder;
use slipway_runtime::flags::{Connection, RunFlags};
use slipway_runtime::leadership::{fence, in_office, shard};
use slipway_runtime::process::Tasks;
use slipway_runtime::queue::{Queue, Slot};

use self::context::Context;

const NAME: &str = "slipway-mgmt";
/// `janitor` runs in the agent. Shipper 0.9 ran it here, so the name is accepted.
const CONTROLLERS: [&str; 6] = ["application", "release", "rolloutblock", "webhook", "metrics", "janitor"];

#[derive(Args, Clone, Debug)]
pub struct Flags {
    #[command(flatten)]
    pub common: RunFlags,
    #[command(flatten)]
    webhook: webhook::Flags,
    #[command(flatten)]
    tunnel: tunnels::Flags,
    /// Refuse a template with a strategy of its own, or of its namespace's, so that no team can drop a gate
    #[arg(long)]
    require_strategy: bool,
    /// How many replicas lead at once, each for its own part of the namespaces
    #[arg(long, default_value = "1", value_name = "COUNT")]
    shards: NonZeroU8,
    /// The buckets of shipper_objects_release_durations, in seconds
    #[arg(long, value_delimiter = ',', default_value = "15,30,45,60,120", value_name = "SECONDS,…")]
    release_duration_buckets: Vec<f64>,
}

pub async fn run(connection: &Connection, flags: Flags) -> Result<()> {
    let controllers = flags.common.controllers(&CONTROLLERS)?;
    if flags.shards.get() > 1 {
        ensure!(flags.common.leader_elect, "shards are given out by election; add --leader-elect");
        ensure!(
            !flags.tunnel.is_listening(),
            "a tunnel ends at one replica, and every shard has to reach every cluster; leave out --shards or --tunnel-addr"
        );
    }
    let unfenced = slipway_runtime::client::connect(connection.config().await?, flags.common.rest_timeout)?;
    let client = fence(&unfenced);
    let mut tasks = Tasks::default();
    tasks.serve_probes(flags.common.metrics_addr).await?;
    let (recorder, events) = Recorder::new(client.clone(), NAME);
    tasks.spawn(events);
    let tunnels = tunnels::Tunnels::new(&flags.tunnel);
    let context =
        Context::new(client, recorder, &flags.common, flags.require_strategy, controllers, tunnels)?;
    context.watch(&mut tasks);
    tunnels::start(&context, flags.tunnel, &mut tasks).await?;

    let queues = &context.queues;
    if context.runs("application") {
        tasks.spawn(work(context.clone(), queues.applications.clone(), is_own, application::pass));
        tasks.spawn(resync(context.clone(), queues.applications.clone()));
    }
    if context.runs("release") {
        tasks.spawn(work(context.clone(), queues.releases.clone(), is_own, release::pass));
        tasks.spawn(resync(context.clone(), queues.releases.clone()));
        tasks.spawn(work(context.clone(), queues.journals.clone(), is_own, journal::pass));
        tasks.spawn(work(context.clone(), queues.notices.clone(), |_| true, notifier::pass));
    }
    if context.runs("application") || context.runs("release") {
        tasks.spawn(work(context.clone(), queues.clusters.clone(), |_| true, fleet::pass));
        tasks.spawn(sweep::run(context.clone()));
    }
    if context.runs("rolloutblock") {
        tasks.spawn(work(context.clone(), queues.blocks.clone(), |_| shard().is_first(), block::pass));
    }
    if context.runs("metrics") {
        metrics::start(&context, flags.release_duration_buckets, &mut tasks)?;
    }
    let webhook = context
        .runs("webhook")
        .then(|| webhook::start(&context, unfenced.clone(), flags.webhook, &mut tasks))
        .transpose()?;
    let candidate = context.clone();
    tasks.stand_for_election(unfenced, &flags.common, (NAME, flags.shards), async move {
        candidate.synced().await
    });
    let started = async move {
        context.synced().await;
        if let Some(serving) = webhook {
            serving.await;
        }
    };
    tasks.run(started).await
}

fn is_own(application: &str) -> bool {
    shard().owns(namespace_of(application))
}

/// A standby does not know its shard yet, so every key is queued, and those of other shards are dropped here.
async fn work<F>(
    context: Arc<Context>,
    queue: Arc<Queue>,
    is_ours: fn(&str) -> bool,
    pass: fn(Arc<Context>, String, Slot) -> F,
) where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let work = async {
        context.caught_up().await;
        let own_pass = |key: String, slot| {
            let pass = OptionFuture::from(is_ours(&key).then(|| pass(context.clone(), key, slot)));
            pass.map(|outcome| outcome.unwrap_or(Ok(())))
        };
        queue.run(context.flags.workers.get().into(), own_pass).await;
    };
    in_office(work).await;
}

async fn resync(context: Arc<Context>, queue: Arc<Queue>) {
    queue.resync(context.flags.resync, || context.application_keys()).await;
}
