//! Sends each receiver the outages and the journals' entries that are due to it, oldest first. One is struck off only
//! once it has been taken, so a restart may repeat one and loses none.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use slipway_api::{Journal, Meta};
use slipway_outbound::Reply;
use slipway_plan::present::notices::{Notice, is_hopeless, pause_before_retry};
use slipway_plan::present::outages::{self, News};
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::leadership::shard;
use slipway_runtime::now;
use slipway_runtime::queue::Slot;
use slipway_runtime::write::{WriteError, apply};
use tokio::time::Instant;

use crate::context::Context;
use crate::journal;

/// In the system namespace it names the fleet's receiver, and in another that namespace's own.
pub const SETTINGS: &str = "slipway-notifications";

/// By receiver: how often in a row it has failed, and until when it is left alone.
pub type Pauses = Mutex<HashMap<String, (u32, Instant)>>;

pub fn cache() -> Arc<Cache<Secret>> {
    Cache::whole(Source::of::<Secret>().named(SETTINGS).indexed_by(|head| vec![head.ns().into()]))
}

fn settings(context: &Context, receiver: &str) -> Option<Arc<Secret>> {
    if receiver == context.flags.namespace {
        context.secrets.peek(SETTINGS)
    } else {
        context.receivers.peek(receiver)
    }
    .pop()
}

pub fn receivers_for(context: &Context, namespace: &str) -> Vec<String> {
    let both = BTreeSet::from([namespace, &context.flags.namespace]);
    both.into_iter().filter(|it| settings(context, it).is_some()).map(Into::into).collect()
}

/// Its Secret has changed, which may have mended it.
pub fn start_afresh(context: &Context, receiver: &str) {
    context.pauses.lock().remove(receiver);
    context.queues.notices.add(receiver);
}

/// Only the fleet's receiver hears of clusters.
pub fn note_cluster(context: &Context, name: &str) {
    if context.clusters.peek(name).iter().any(|it| outages::news(it).is_some()) {
        context.queues.notices.add(&context.flags.namespace);
    }
}

pub async fn pass(context: Arc<Context>, receiver: String, mut slot: Slot) -> Result<()> {
    let until = context.pauses.lock().get(&receiver).map(|it| it.1);
    if let Some(until) = until.filter(|it| *it > Instant::now()) {
        context.queues.notices.add_after(&receiver, until - Instant::now());
        return Ok(());
    }
    // An outage goes first, since it explains what the Applications say next.
    if let Some(News { notice, write, .. }) = due_outage(&context, &receiver) {
        context.clusters.get(write.object().name())?;
        if deliver(&context, &receiver, &notice, &mut slot).await? {
            apply(&context.client, &context.clusters, &write).await?;
            context.queues.notices.add(&receiver);
        }
        return Ok(());
    }
    let tails = context.journals.all();
    // A journal names its own namespace's receiver or the fleet's, and no other tenant's.
    let journals = tails
        .iter()
        .map(|it| &it.journal)
        .filter(|it| (it.ns() == receiver || receiver == context.flags.namespace) && shard().owns(it.ns()));
    let due = journals.flat_map(|journal| journal.spec.entries.iter().map(move |entry| (journal, entry)));
    let Some((journal, entry)) =
        due.filter(|(_, it)| it.unsent.contains(&receiver)).min_by_key(|(_, it)| it.id)
    else {
        return Ok(());
    };
    // The cache may have yet to show that it was struck off.
    context.journals.get(&journal.qualified_name())?;
    if deliver(&context, &receiver, &Notice::of(journal, entry), &mut slot).await? {
        strike_off(&context, journal, entry.id, &receiver).await?;
        context.queues.notices.add(&receiver);
    }
    Ok(())
}

fn due_outage(context: &Context, receiver: &str) -> Option<News> {
    settings(context, receiver).filter(|_| receiver == context.flags.namespace && shard().is_first())?;
    let next = context.clusters.all().iter().filter_map(outages::news).min_by_key(|it| it.due)?;
    let left = Duration::try_from(next.due.duration_since(now())).unwrap_or_default();
    if !left.is_zero() {
        context.queues.notices.add_after(receiver, left);
    }
    left.is_zero().then_some(next)
}

/// Whether the notice is done with. If not, the receiver is left alone for a while.
async fn deliver(context: &Context, receiver: &str, notice: &Notice, slot: &mut Slot) -> Result<bool> {
    if let Some(settings) = settings(context, receiver) {
        let reply = slot.idle(send(context, &settings, notice)).await;
        let status = reply.as_ref().map(|it| it.status).ok();
        if !matches!(status, Some(200..300)) {
            let cause =
                reply.as_ref().map_or_else(Clone::clone, |it| format!("the receiver answered {}", it.status));
            tracing::warn!(
                receiver,
                event = notice.json["event"].as_str(),
                "a notice was not delivered: {cause}"
            );
            if !status.is_some_and(is_hopeless) {
                let (asked, mut pauses) = (reply.ok().and_then(|it| it.retry_after), context.pauses.lock());
                let failures = pauses.get(receiver).map_or(1, |it| it.0.saturating_add(1));
                let pause = pause_before_retry(failures, asked.as_deref(), now());
                pauses.insert(receiver.into(), (failures, Instant::now() + pause));
                context.queues.notices.add_after(receiver, pause);
                return Ok(false);
            }
        }
    } else if let Some(cause) =
        context.receivers.list_failure().filter(|_| receiver != context.flags.namespace)
    {
        anyhow::bail!("the receiver of {receiver} is not known: {cause}");
    }
    context.pauses.lock().remove(receiver);
    Ok(true)
}

/// A conflict with a new entry is no reason to send this one again.
async fn strike_off(context: &Context, journal: &Journal, id: i64, receiver: &str) -> Result<(), WriteError> {
    let strike = |whole: &mut Journal| {
        whole
            .spec
            .entries
            .iter_mut()
            .filter(|it| it.id == id)
            .for_each(|it| it.unsent.retain(|it| it != receiver))
    };
    for _ in 0..3 {
        match journal::edit(context, journal, strike).await {
            Err(WriteError::Stale) => {}
            outcome => return outcome,
        }
    }
    Err(WriteError::Stale)
}

async fn send(context: &Context, settings: &Secret, notice: &Notice) -> Result<Reply, String> {
    let text =
        |key: &str| Some(String::from_utf8_lossy(&settings.data.as_ref()?.get(key)?.0).trim().to_owned());
    let url = text("url").ok_or(format!("the Secret {SETTINGS} has no key url"))?;
    let body = match text("format").as_deref() {
        None | Some("json") => notice.json.clone(),
        Some("slack") => notice.for_slack(),
        Some(_) => return Err(format!("the format in the Secret {SETTINGS} must be json or slack")),
    };
    let login =
        ["token", "username", "ca.crt", "tls.crt"].iter().any(|key| text(key).is_some()).then_some(settings);
    context.outbound.post(&url, login, &[("content-type", "application/json")], body.to_string()).await
}
