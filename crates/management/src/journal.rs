//! The journal controller. No rollout waits for it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::{Api, Resource};
use parking_lot::Mutex;
use slipway_api::{Journal, JournalSpec, Meta, Release, Write};
use slipway_plan::present::journal::{self, Setting, Sighting};
use slipway_plan::present::journal_tail::Tail;
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::now;
use slipway_runtime::queue::Slot;
use slipway_runtime::write::{WriteError, apply, json_patch};

use crate::context::Context;
use crate::{notifier, policy};

/// What happens within this time goes into one write.
const GATHERING: Duration = Duration::from_millis(500);

/// By Application: the states that our own writes have taken its Releases through, which a cache may skip.
pub type Sightings = Mutex<HashMap<String, Vec<Sighting>>>;

pub fn cache() -> Arc<Cache<Tail>> {
    Cache::with_decoder(Source::of::<Journal>().indexed_by(|head| vec![head.qualified_name()]), |json| {
        serde_json::from_str::<Journal>(json).map(Tail::from)
    })
}

pub fn enqueue(context: &Context, key: &str) {
    context.queues.journals.add_after(key, GATHERING);
}

pub fn note_change(context: &Context, key: &str) {
    enqueue(context, key);
    for tail in context.journals.peek(key) {
        let receivers = BTreeSet::from_iter(tail.journal.spec.entries.iter().flat_map(|it| &it.unsent));
        receivers.into_iter().for_each(|receiver| context.queues.notices.add(receiver));
    }
}

/// `write` has been stored.
pub fn note_write(context: &Context, key: &str, write: &Write<Release>) {
    if let Write::Status { from, to } = write
        && let Some(after) =
            Sighting::of(to, now()).filter(|it| it.differs_from(Sighting::of(from, now()).as_ref()))
    {
        let mut all = context.sightings.lock();
        let own = all.entry(key.into()).or_default();
        own.extend((own.len() < journal::MAX_ENTRIES).then_some(after));
    }
}

pub async fn pass(context: Arc<Context>, key: String, _slot: Slot) -> Result<()> {
    let (releases, cached) = (context.releases.get(&key)?, context.journals.get(&key)?.pop());
    let application = context.applications.peek(&key).pop().filter(|it| !it.is_terminating());
    let Some(application) = application.filter(|_| context.journals.list_failure().is_none()) else {
        context.sightings.lock().remove(&key);
        return Ok(());
    };
    // That of an earlier Application of this name is about to be collected.
    if cached
        .as_ref()
        .and_then(|it| it.journal.owner("Application"))
        .is_some_and(|it| it.uid != application.uid())
    {
        return Ok(());
    }
    if releases.iter().any(|it| journal::awaits_images(it, now())) {
        context.queues.journals.add_after(&key, journal::PATIENCE);
    }
    let (earlier, seal) =
        (context.sightings.lock().get(&key).cloned().unwrap_or_default(), policy::key(&context));
    let since = policy::key_secret(&context).and_then(|it| it.metadata.creation_timestamp.clone());
    let setting = Setting {
        key: seal.as_ref(),
        since: since.map_or(context.started, |it| it.0),
        receivers: notifier::receivers_for(&context, application.ns()),
        now: now(),
    };
    let update = |journal: &mut Journal| {
        journal.metadata.owner_references = Some(Vec::from_iter(application.owner_ref(&())));
        journal::update(&mut journal.spec, (&application, &releases), &earlier, &setting);
    };
    match cached {
        None => {
            let mut journal = Journal::new(application.name(), JournalSpec::default());
            journal.metadata.namespace = Some(application.ns().into());
            update(&mut journal);
            apply(&context.client, &context.journals, &Write::Create(journal)).await?;
        }
        Some(tail) => {
            if let Some(patch) = tail.patch(update) {
                json_patch(&context.client, &context.journals, &tail.journal, patch).await?;
            }
        }
    }
    let mut sightings = context.sightings.lock();
    let rest = sightings.remove(&key).unwrap_or_default().split_off(earlier.len());
    sightings.extend((!rest.is_empty()).then_some((key, rest)));
    Ok(())
}

/// The cache has only a part of each, so the whole is read first.
pub async fn edit(
    context: &Context,
    cached: &Journal,
    change: impl FnOnce(&mut Journal),
) -> Result<(), WriteError> {
    let whole = Api::<Journal>::namespaced(context.client.clone(), cached.ns()).get(cached.name()).await?;
    match Write::update(&Arc::new(whole), change) {
        Some(write) => apply(&context.client, &context.journals, &write).await,
        None => Ok(()),
    }
}
