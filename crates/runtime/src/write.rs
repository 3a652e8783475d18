//! Carries out writes, each on the `resourceVersion` that it was decided on.

use std::fmt::Debug;

use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::core::Request;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use slipway_api::{Meta, Write};

use crate::cache::Cache;
use crate::client::describe;

/// Names our writes in `managedFields`, and to our own webhook.
pub const FIELD_MANAGER: &str = "slipway";

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// The object is no longer as it was read. The watch brings the newer one.
    #[error("the object has changed since it was read")]
    Stale,
    #[error("the namespace does not exist, or is being deleted")]
    NoNamespace,
    #[error("{0}")]
    Refused(String),
    /// The write may or may not have happened.
    #[error("{0}")]
    Unanswered(String),
}

impl From<kube::Error> for WriteError {
    fn from(error: kube::Error) -> Self {
        let kube::Error::Api(status) = &error else { return Self::Unanswered(describe(&error)) };
        let details = status.details.as_ref();
        let is_about_namespace = details.is_some_and(|details| {
            (status.code == 404 && details.kind == "namespaces")
                || details.causes.iter().any(|cause| cause.reason == "NamespaceTerminating")
        });
        match status.code {
            _ if is_about_namespace => Self::NoNamespace,
            409 => Self::Stale,
            404 if details.is_some_and(|details| !details.name.is_empty()) => Self::Stale,
            429 | 500.. => Self::Unanswered(describe(&error)),
            _ => Self::Refused(describe(&error)),
        }
    }
}

/// A kind that can be written.
pub trait Writable:
    Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
}

impl<K: Resource<DynamicType = ()> + Clone + Debug + Serialize + DeserializeOwned + Send + Sync + 'static>
    Writable for K
{
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false }
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}

/// Deletes only this very version of the object, and leaves its dependents to the garbage collector.
pub fn delete_params(object: &impl Meta) -> DeleteParams {
    let meta = object.object_meta();
    DeleteParams::background().preconditions(Preconditions {
        uid: meta.uid.clone(),
        resource_version: meta.resource_version.clone(),
    })
}

/// Writes, and keeps `cache` from being used until it shows the result.
pub async fn apply<K: Writable, V: Send + Sync + 'static>(
    client: &Client,
    cache: &Cache<V>,
    write: &Write<K>,
) -> Result<(), WriteError> {
    let object = write.object();
    let (name, url) = (object.name(), Request::new(K::url_path(&(), object.meta().namespace.as_deref())));
    let body = || serde_json::to_vec(object).map_err(kube::Error::SerdeError);
    let request = match write {
        Write::Create(_) => url.create(&post_params(), body()?),
        Write::Status { .. } => url.replace_subresource("status", name, &post_params(), body()?),
        Write::Delete(_) => url.delete(name, &delete_params(object)),
        // A patch keeps the fields that a newer Slipway has added and this one does not know.
        Write::Update { from, to } => match merge_patch(&**from, to) {
            Some(patch) => url.patch(name, &patch_params(), &Patch::Merge(patch)),
            None => url.replace(name, &post_params(), body()?),
        },
    };
    send(client, cache, request).await
}

/// Has an update clear `managedFields`, which the API server then no longer keeps up. That makes each later write
/// cheaper. It is for objects that nobody else writes.
pub fn untracked<K: Resource>(mut write: Write<K>) -> Write<K> {
    if let Write::Update { to, .. } = &mut write {
        to.meta_mut().managed_fields = Some(vec![Default::default()]);
    }
    write
}

/// Sends a merge patch for an object of which only a view is kept.
pub async fn patch<K: Resource<DynamicType = ()>, V: Send + Sync + 'static>(
    client: &Client,
    cache: &Cache<V>,
    namespace: &str,
    name: &str,
    patch: Value,
) -> Result<(), WriteError> {
    let request =
        Request::new(K::url_path(&(), Some(namespace))).patch(name, &patch_params(), &Patch::Merge(patch));
    send(client, cache, request).await
}

/// Sends a JSON patch, which can add to a list of which only a part is kept.
pub async fn json_patch<K: Writable, V: Send + Sync + 'static>(
    client: &Client,
    cache: &Cache<V>,
    object: &K,
    operations: Value,
) -> Result<(), WriteError> {
    let patch = Patch::<()>::Json(serde_json::from_value(operations).map_err(kube::Error::SerdeError)?);
    let url = Request::new(K::url_path(&(), object.meta().namespace.as_deref()));
    send(client, cache, url.patch(object.name(), &patch_params(), &patch)).await
}

async fn send<V: Send + Sync + 'static>(
    client: &Client,
    cache: &Cache<V>,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<(), WriteError> {
    #[derive(Deserialize)]
    struct Answer {
        #[serde(default)]
        metadata: kube::api::ObjectMeta,
    }
    let request = request.map_err(|error| WriteError::Refused(error.to_string()))?;
    tracing::debug!(method = %request.method(), path = request.uri().path(), "writing");
    let answer: Answer = client.request(request).await?;
    cache.expect(&answer.metadata);
    Ok(())
}

/// The JSON merge patch from one to the other, unless it would have to set a null, which it cannot.
pub fn merge_patch<K: Writable>(from: &K, to: &K) -> Option<Value> {
    let mut patch = difference(&serde_json::to_value(from).ok()?, &serde_json::to_value(to).ok()?)?;
    patch["metadata"]["resourceVersion"] = from.meta().resource_version.clone().into();
    Some(patch)
}

fn difference(from: &Value, to: &Value) -> Option<Value> {
    let Value::Object(new) = to else { return (!to.is_null()).then(|| to.clone()) };
    let empty = Map::new();
    let old = from.as_object().unwrap_or(&empty);
    let mut patch: Map<_, _> =
        old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null)).collect();
    for (key, value) in new.iter().filter(|(key, value)| old.get(*key) != Some(value)) {
        patch.insert(key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)?);
    }
    Some(patch.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::difference;

    #[test]
    fn a_patch_holds_only_what_changed() {
        let from = json!({"same": null, "gone": 1, "map": {"a": 1, "b": 2}, "list": [1]});
        let to = json!({"same": null, "map": {"a": 1, "b": 3}, "list": [1, null], "new": {}});
        assert_eq!(
            difference(&from, &to),
            Some(json!({"gone": null, "map": {"b": 3}, "list": [1, null], "new": {}}))
        );
    }

    #[test]
    fn a_new_null_cannot_be_patched_in() {
        assert_eq!(difference(&json!({}), &json!({"values": {"a": null}})), None);
    }
}
