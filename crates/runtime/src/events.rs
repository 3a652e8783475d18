//! Records Kubernetes Events in the background. They are a courtesy: none is waited for or sent twice.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::ObjectMeta;
use kube::{Api, Client, Resource};
use slipway_api::{Event, Meta};
use tokio::sync::mpsc;

use crate::write::post_params;

const BACKLOG: usize = 1024;
const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone)]
pub struct Recorder {
    component: &'static str,
    backlog: mpsc::Sender<core::Event>,
}

impl Recorder {
    /// The future sends the Events.
    pub fn new(client: Client, component: &'static str) -> (Self, impl Future<Output = ()>) {
        let (backlog, mut events) = mpsc::channel::<core::Event>(BACKLOG);
        let sender = async move {
            while let Some(event) = events.recv().await {
                if let Err(error) =
                    Api::namespaced(client.clone(), event.ns()).create(&post_params(), &event).await
                {
                    tracing::debug!(%error, "an Event was not recorded");
                }
            }
        };
        (Self { component, backlog }, sender)
    }

    pub fn record<K: Resource<DynamicType = ()>>(&self, object: &K, events: impl IntoIterator<Item = Event>) {
        for Event { warning, reason, mut message } in events {
            tracing::info!(kind = &*K::kind(&()), object = object.qualified_name(), reason, "{message}");
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            let now = Time(crate::now());
            let event = core::Event {
                metadata: ObjectMeta {
                    name: Some(format!("{}.{:x}", object.name(), now.0.as_nanosecond())),
                    namespace: Some(object.ns().into()),
                    ..ObjectMeta::default()
                },
                involved_object: object.object_ref(&()),
                type_: Some(if warning { "Warning" } else { "Normal" }.into()),
                reason: Some(reason),
                message: Some(message),
                source: Some(core::EventSource { component: Some(self.component.into()), host: None }),
                count: Some(1),
                first_timestamp: Some(now.clone()),
                last_timestamp: Some(now),
                ..core::Event::default()
            };
            if self.backlog.try_send(event).is_err() {
                tracing::debug!("an Event was dropped, because too many wait");
            }
        }
    }
}
