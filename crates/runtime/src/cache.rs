//! A watched, indexed copy of one kind. It is always somewhat behind the API server, and each kind is
//! behind by its own amount, so an object that is absent here may well exist.

mod attempt;
mod raw;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::api::ApiResource;
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource};
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;
use slipway_api::Meta;
use tokio::sync::{Notify, oneshot, watch};

use self::attempt::Attempt;
pub use self::raw::Head;
use self::raw::Raw;
use crate::client::{describe, status_code};
use crate::queue::backoff;

/// A watch that has not shown a write of ours for this long is replaced by a fresh list.
const OWN_WRITE_PATIENCE: Duration = Duration::from_secs(10);
/// Nothing but its end shows that a watch's connection was lost without a word. The usual time is five minutes.
const SHORT_WATCH_SECONDS: u32 = 30;

/// Why a key's objects cannot be planned on.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unusable {
    #[error("the cache has yet to show a write of ours")]
    Behind,
    /// Leaving it out would make it look deleted.
    #[error("{0}; nothing of its Application moves until it is mended or deleted")]
    Undecodable(String),
}

/// What is watched, and how it is indexed.
pub struct Source {
    resource: ApiResource,
    namespace: Option<String>,
    config: watcher::Config,
    keys: fn(&Head) -> Vec<String>,
    is_kept: fn(&Head) -> bool,
}

impl Source {
    /// Indexed by Application.
    pub fn of<K: Resource<DynamicType = ()>>() -> Self {
        Self::dynamic(ApiResource::erase::<K>(&()))
    }

    pub fn dynamic(resource: ApiResource) -> Self {
        Self {
            resource,
            namespace: None,
            config: watcher::Config::default(),
            keys: |head| application_key(head).into_iter().collect(),
            is_kept: |_| true,
        }
    }

    /// For what no selector can say. The others are still sent, and dropped here.
    pub fn keeping(self, is_kept: fn(&Head) -> bool) -> Self {
        Self { is_kept, ..self }
    }

    /// For a kind that may bring an abort or a block.
    pub fn renewed_often(self) -> Self {
        Self { config: self.config.timeout(SHORT_WATCH_SECONDS), ..self }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { config: self.config.labels(selector), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { config: self.config.fields(&format!("metadata.name={name}")), ..self }.by_name()
    }

    pub fn by_name(self) -> Self {
        self.indexed_by(|head| vec![head.name().into()])
    }

    pub fn indexed_by(self, keys: fn(&Head) -> Vec<String>) -> Self {
        Self { keys, ..self }
    }
}

/// `namespace/name` of the Application that an object belongs to.
pub fn application_key(object: &impl Meta) -> Option<String> {
    Some(format!("{}/{}", object.ns(), object.application_name()?))
}

pub fn namespace_of(key: &str) -> &str {
    key.split_once('/').map_or(key, |(namespace, _)| namespace)
}

pub struct Cache<V> {
    source: Source,
    decode: fn(&str) -> serde_json::Result<V>,
    state: RwLock<State<V>>,
    /// `None` until the first list has ended, then how the last list ended.
    listed: watch::Sender<Option<Result<(), String>>>,
    /// Why the watch keeps failing, and when it counts as resumed if nothing more is heard.
    watch_failure: Mutex<Option<(String, Instant)>>,
    relist: Notify,
    /// Who waits for a list that has yet to begin.
    refreshes: Mutex<Vec<oneshot::Sender<()>>>,
}

struct State<V> {
    /// By `namespace/name`.
    objects: HashMap<String, Entry<V>>,
    index: HashMap<String, BTreeSet<String>>,
    /// The highest `resourceVersion` that the watch has shown.
    seen: u64,
    /// By key: our latest write that it has not.
    awaited: HashMap<String, (u64, Instant)>,
    /// One of those is overdue, and a fresh list has been asked for.
    is_overdue: AtomicBool,
}

struct Entry<V> {
    keys: Vec<String>,
    value: Result<Arc<V>, String>,
}

impl<V> Default for State<V> {
    fn default() -> Self {
        Self {
            objects: HashMap::new(),
            index: HashMap::new(),
            seen: 0,
            awaited: HashMap::new(),
            is_overdue: false.into(),
        }
    }
}

impl<V> State<V> {
    /// Puts or removes an object, and returns the keys that this touches.
    fn set(&mut self, head: &Head, entry: Option<Entry<V>>) -> Vec<String> {
        let name = head.qualified_name();
        self.seen = self.seen.max(version_of(head));
        let mut touched = self.objects.remove(&name).map(|old| old.keys).unwrap_or_default();
        for key in &touched {
            if self.index.get_mut(key).is_some_and(|names| names.remove(&name) && names.is_empty()) {
                self.index.remove(key);
            }
        }
        if let Some(entry) = entry {
            for key in &entry.keys {
                self.index.entry(key.clone()).or_default().insert(name.clone());
            }
            touched.extend(entry.keys.iter().cloned());
            self.objects.insert(name, entry);
        }
        touched.dedup();
        for key in &touched {
            if self.awaited.get(key).is_some_and(|(version, _)| *version <= self.seen) {
                self.awaited.remove(key);
            }
        }
        touched
    }
}

impl<V: Send + Sync + 'static> Cache<V> {
    /// Keeps whole objects.
    pub fn whole(source: Source) -> Arc<Self>
    where
        V: Resource + DeserializeOwned,
    {
        Self::with_decoder(source, |json| {
            let mut object: V = serde_json::from_str(json)?;
            object.meta_mut().managed_fields = None;
            Ok(object)
        })
    }

    /// Keeps only a view of each `K`.
    pub fn view<K: DeserializeOwned + Into<V>>(source: Source) -> Arc<Self> {
        Self::with_decoder(source, |json| serde_json::from_str::<K>(json).map(Into::into))
    }

    pub fn with_decoder(source: Source, decode: fn(&str) -> serde_json::Result<V>) -> Arc<Self> {
        Arc::new(Self {
            source,
            decode,
            state: RwLock::default(),
            listed: watch::Sender::new(None),
            watch_failure: Mutex::default(),
            relist: Notify::new(),
            refreshes: Mutex::default(),
        })
    }

    /// The objects under a key, by name, if they are fit to decide on.
    pub fn get(&self, key: &str) -> Result<Vec<Arc<V>>, Unusable> {
        let state = self.state.read();
        if let Some((_, since)) = state.awaited.get(key).filter(|(version, _)| *version > state.seen) {
            if since.elapsed() > OWN_WRITE_PATIENCE && !state.is_overdue.swap(true, Ordering::Relaxed) {
                self.relist.notify_one();
            }
            return Err(Unusable::Behind);
        }
        let entries = state.index.get(key).into_iter().flatten().filter_map(|name| state.objects.get(name));
        entries.map(|entry| entry.value.clone().map_err(Unusable::Undecodable)).collect()
    }

    /// The decodable objects under a key, however far behind the cache is.
    pub fn peek(&self, key: &str) -> Vec<Arc<V>> {
        let state = self.state.read();
        state
            .index
            .get(key)
            .into_iter()
            .flatten()
            .filter_map(|name| state.objects.get(name)?.value.as_ref().ok().cloned())
            .collect()
    }

    /// Every decodable object.
    pub fn all(&self) -> Vec<Arc<V>> {
        self.state.read().objects.values().filter_map(|entry| entry.value.as_ref().ok().cloned()).collect()
    }

    /// Those, and at the same moment the others, each with why it cannot be decoded.
    pub fn sorted(&self) -> (Vec<Arc<V>>, Vec<(ObjectMeta, String)>) {
        let mut found = (Vec::new(), Vec::new());
        for (name, entry) in &self.state.read().objects {
            match &entry.value {
                Ok(value) => found.0.push(value.clone()),
                Err(cause) => {
                    let (namespace, name) = name.split_once('/').unwrap_or(("", name));
                    let meta = ObjectMeta {
                        name: Some(name.into()),
                        namespace: Some(namespace.into()),
                        ..Default::default()
                    };
                    found.1.push((meta, cause.clone()));
                }
            }
        }
        found
    }

    pub fn keys(&self) -> Vec<String> {
        self.state.read().index.keys().cloned().collect()
    }

    /// Takes an object as if the watch had shown it, for a cache that has none.
    pub fn insert(&self, json: &str) -> serde_json::Result<()> {
        self.put(&serde_json::from_str(json)?);
        Ok(())
    }

    fn put(&self, raw: &Raw) -> Vec<String> {
        let entry = self.entry(raw);
        self.state.write().set(&raw.head, entry)
    }

    /// Holds back [`Cache::get`] for the object's keys until the watch has shown this version of it.
    pub fn expect(&self, written: &ObjectMeta) {
        let head = Head(written.clone());
        let version = version_of(&head);
        let mut state = self.state.write();
        if version > state.seen {
            for key in (self.source.keys)(&head) {
                let awaited = state.awaited.entry(key).or_insert((version, Instant::now()));
                *awaited = (version.max(awaited.0), Instant::now());
            }
        }
    }

    /// Waits for the first complete list.
    pub async fn synced(&self) {
        let _ = self.listed.subscribe().wait_for(|listed| *listed == Some(Ok(()))).await;
    }

    /// Lists afresh, and waits for that. It then shows every write that ended before this call.
    pub async fn refresh(&self) {
        let (done, is_done) = oneshot::channel();
        self.refreshes.lock().push(done);
        self.relist.notify_one();
        let _ = is_done.await;
    }

    /// Waits for the first list to end, well or not.
    pub async fn first_list(&self) -> Result<(), String> {
        let mut listed = self.listed.subscribe();
        listed.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
    }

    /// Why the kind cannot be listed at present.
    pub fn list_failure(&self) -> Option<String> {
        self.listed.borrow().clone()?.err()
    }

    /// Why the cache is not kept current at present.
    pub fn failure(&self) -> Option<String> {
        self.list_failure()
            .or_else(|| Some(self.watch_failure.lock().clone().filter(|it| it.1 > Instant::now())?.0))
    }

    /// Lists and then watches, for ever, and calls `changed` with each key that a change touches.
    pub async fn run(self: Arc<Self>, client: Client, changed: impl Fn(&str)) {
        let Source { resource, namespace, config, .. } = &self.source;
        let api: Api<Raw> = match namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, resource),
            None => Api::all_with(client, resource),
        };
        let start = || watcher::watcher(api.clone(), config.clone()).boxed();
        let (mut events, mut waiting) = (start(), Vec::new());
        let (mut relist, mut relist_began, mut failures) = (State::default(), Instant::now(), 0);
        let mut retried_at = Instant::now();
        loop {
            let event = tokio::select! {
                Some(event) = events.next() => event,
                () = self.relist.notified() => {
                    waiting.append(&mut self.refreshes.lock());
                    events = start();
                    continue;
                }
            };
            let touched = match event {
                Ok(Event::Init) => {
                    (relist, relist_began) = (State::default(), Instant::now());
                    continue;
                }
                Ok(Event::InitApply(raw)) => {
                    relist.set(&raw.head, self.entry(&raw));
                    continue;
                }
                Ok(Event::InitDone) => {
                    let touched = self.replace(std::mem::take(&mut relist), relist_began);
                    waiting.drain(..).for_each(|done| _ = done.send(()));
                    touched
                }
                Ok(Event::Apply(raw)) => self.put(&raw),
                Ok(Event::Delete(raw)) => self.state.write().set(&raw.head, None),
                Err(error) => {
                    let attempt = Attempt::new(&error, retried_at.elapsed());
                    if attempt.had_resumed() && self.list_failure().is_none() {
                        failures = 0;
                    }
                    self.note_failure(&error, failures, attempt.time_to_tell());
                    tokio::time::sleep(backoff(failures)).await;
                    (failures, retried_at) = (failures.saturating_add(1), Instant::now());
                    continue;
                }
            };
            (failures, *self.watch_failure.lock()) = (0, None);
            touched.iter().for_each(|key| changed(key));
        }
    }

    fn entry(&self, raw: &Raw) -> Option<Entry<V>> {
        if !(self.source.is_kept)(&raw.head) {
            return None;
        }
        let value = (self.decode)(raw.json.get()).map(Arc::new).map_err(|error| {
            let message = format!(
                "{} {} cannot be read: {error}",
                self.source.resource.kind,
                raw.head.qualified_name()
            );
            tracing::warn!("{message}");
            message
        });
        Some(Entry { keys: (self.source.keys)(&raw.head), value })
    }

    fn replace(&self, fresh: State<V>, list_began: Instant) -> Vec<String> {
        let mut state = self.state.write();
        let old = std::mem::replace(&mut *state, fresh);
        // The list shows every write that ended before it began.
        state.awaited = old.awaited.into_iter().filter(|(_, (_, written))| *written >= list_began).collect();
        // The new watch gets its full time for the rest.
        state.awaited.values_mut().for_each(|(_, written)| *written = Instant::now());
        let touched: BTreeSet<_> = old.index.into_keys().chain(state.index.keys().cloned()).collect();
        drop(state);
        self.listed.send_replace(Some(Ok(())));
        Vec::from_iter(touched)
    }

    fn note_failure(&self, error: &watcher::Error, earlier_failures: u32, time_to_tell: Duration) {
        let plural = &self.source.resource.plural;
        let message = match error {
            watcher::Error::InitialListFailed(cause) => {
                let remedy = if status_code(cause) == Some(404) {
                    "; install its CustomResourceDefinition"
                } else {
                    ""
                };
                let message = format!("cannot list {plural}: {}{remedy}", describe(cause).trim());
                self.listed.send_replace(Some(Err(message.clone())));
                message
            }
            // Watches end all the time, and one that cannot be resumed is followed by a list.
            _ if earlier_failures < 2 => return,
            other => {
                let message = format!("cannot watch {plural}: {other}");
                *self.watch_failure.lock() =
                    Some((message.clone(), Instant::now() + backoff(earlier_failures) + time_to_tell));
                message
            }
        };
        tracing::warn!("{message}");
    }
}

/// Within one kind the API server's versions are numbers that only grow.
fn version_of(head: &Head) -> u64 {
    head.0.resource_version.as_ref().and_then(|version| version.parse().ok()).unwrap_or(0)
}
