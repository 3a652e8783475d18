//! Watches on the kinds that charts have installed, so that a missing object is noticed.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use serde::Deserialize;
use slipway_api::{annotation, label};
use slipway_plan::agent::install::ObjectId;
use slipway_runtime::cache::{Cache, Source};
use tokio_util::task::AbortOnDropHandle;

use super::catalogue::Kind;
use super::tenant::Tenant;
use crate::context::Context;

/// Ends when the last Application that holds it has gone.
pub struct Watch {
    pub cache: Arc<Cache<ObjectMeta>>,
    _task: AbortOnDropHandle<()>,
}

/// The tenant that watches and the namespace that it watches, if not the agent and all; and the kind.
type Scope = (Option<(String, String)>, String, String);

pub struct Inventory {
    context: Arc<Context>,
    watches: Mutex<HashMap<Scope, Weak<Watch>>>,
}

impl Inventory {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), watches: Mutex::default() }
    }

    /// `None` if the kind cannot be listed.
    pub async fn watch(&self, tenant: &Tenant, object: &ObjectId, kind: &Kind) -> Option<Arc<Watch>> {
        let watch = self.find_or_start(tenant, object, kind);
        watch.cache.first_list().await.ok().map(|()| watch)
    }

    /// Its changes bring on a pass for `key`.
    pub fn watch_secret(&self, tenant: &Tenant, name: &str, key: &str) -> Arc<Watch> {
        let cache =
            Cache::with_decoder(Source::of::<Secret>().within(&tenant.namespace).named(name), metadata);
        let (queue, key) = (self.context.installation_queue.clone(), key.to_owned());
        let task = tokio::spawn(cache.clone().run(tenant.client.clone(), move |_| queue.add(&key)));
        Arc::new(Watch { cache, _task: AbortOnDropHandle::new(task) })
    }

    fn find_or_start(&self, tenant: &Tenant, object: &ObjectId, kind: &Kind) -> Arc<Watch> {
        // Every chart has these two, and the agent may read them everywhere.
        let is_shared = object.is("apps", "Deployment") || object.is("", "Service");
        let place = (!is_shared).then(|| (tenant.namespace.clone(), object.namespace.clone()));
        let scope = (place, kind.resource.api_version.clone(), object.kind.clone());
        let mut watches = self.watches.lock();
        if let Some(watch) = watches.get(&scope).and_then(Weak::upgrade) {
            return watch;
        }
        let source = Source::dynamic(kind.resource.clone()).labelled(label::APP);
        let source = if is_shared || !kind.is_namespaced { source } else { source.within(&object.namespace) };
        let cache = Cache::with_decoder(source, metadata);
        let client = if is_shared { self.context.client.clone() } else { tenant.client.clone() };
        let (queue, home) =
            (self.context.installation_queue.clone(), (!is_shared).then(|| tenant.namespace.clone()));
        // The cache files an object under its own namespace, which may not be its Application's.
        let changed = move |key: &str| match home.as_ref().zip(key.split_once('/')) {
            Some((home, (_, application))) => queue.add(&format!("{home}/{application}")),
            None => queue.add(key),
        };
        let watch = Arc::new(Watch {
            cache: cache.clone(),
            _task: AbortOnDropHandle::new(tokio::spawn(cache.run(client, changed))),
        });
        watches.retain(|_, watch| watch.strong_count() > 0);
        watches.insert(scope, Arc::downgrade(&watch));
        watch
    }
}

fn metadata(json: &str) -> serde_json::Result<ObjectMeta> {
    #[derive(Deserialize)]
    struct Envelope {
        metadata: ObjectMeta,
    }
    let Envelope { mut metadata } = serde_json::from_str(json)?;
    metadata.managed_fields = None;
    metadata.annotations.iter_mut().for_each(|annotations| {
        annotations.retain(|key, _| {
            [
                annotation::CHART_REPLICAS,
                annotation::NODES_MOVING,
                annotation::ROLE,
                annotation::KEEPS_PORTS_OF,
                annotation::ADAPTED_FOR,
            ]
            .contains(&&**key)
        })
    });
    Ok(metadata)
}
