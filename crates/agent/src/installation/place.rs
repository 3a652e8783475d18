//! Where one object of a chart lives, and the calls that the deployer makes to it.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DynamicObject, ListParams, ObjectMeta, Patch, PostParams};
use serde_json::{Value, json};
use slipway_api::rendered::{Rendered, labels};
use slipway_plan::agent::install::ObjectId;
use slipway_runtime::write::{delete_params, patch_params, post_params};

use super::inventory::Watch;
use super::{Halt, Pass};

/// How often objects are looked for that the deployer may write but not watch.
const UNWATCHED_PERIOD: Duration = Duration::from_secs(60);

pub struct Place {
    pub id: ObjectId,
    /// What the watch shows of it.
    pub cached: Option<Arc<ObjectMeta>>,
    /// There is no watch to ask, or it is behind.
    pub is_unknown: bool,
    /// Writes are checked by the API server, and not stored.
    pub is_trial: bool,
    api: Api<DynamicObject>,
    served_as: String,
    watch: Option<Arc<Watch>>,
}

impl Pass<'_> {
    /// For the pods in an object's namespace.
    pub(super) fn pod_api(&self, beside: &Value) -> Api<Pod> {
        Api::namespaced(self.tenant.client.clone(), &ObjectId::of(beside, &self.tenant.namespace).namespace)
    }

    /// Those that a workload or a Job selects.
    pub(super) async fn pods_of(&self, owner: &Value) -> Result<Vec<Value>, Halt> {
        let selected = ListParams::default()
            .labels_from(&labels(&owner["spec"]["selector"]["matchLabels"]).into_iter().collect());
        let found = self.pod_api(owner).list(&selected).await;
        let found = found
            .map_err(|error| Halt::by(error, format_args!("cannot list the pods of {}", owner.title())))?;
        let is_its = |pod: &Pod| {
            pod.metadata
                .owner_references
                .iter()
                .flatten()
                .all(|it| it.kind != owner.kind() || it.name == owner.name())
        };
        Ok(found.into_iter().filter(is_its).map(|pod| json!(pod)).collect())
    }

    pub(super) async fn locate(&mut self, rendered: &Value) -> Result<Place, Halt> {
        let id = ObjectId::of(rendered, &self.tenant.namespace);
        let api_version = rendered["apiVersion"].as_str().unwrap_or_default();
        let kind = self
            .shared
            .catalogue
            .find(&id, Some(api_version))
            .await?
            .ok_or_else(|| not_served(&id, api_version))?;
        let watch = self.shared.inventory.watch(&self.tenant, &id, &kind).await;
        match &watch {
            None => self.shared.context.installation_queue.add_after(self.key, UNWATCHED_PERIOD),
            Some(watch) if self.memory.watches.iter().any(|held| Arc::ptr_eq(held, watch)) => {}
            Some(watch) => self.memory.watches.push(watch.clone()),
        }
        let namespace = if kind.is_namespaced { &id.namespace } else { "" };
        let key = format!("{namespace}/{}", self.key.split_once('/').unwrap_or_default().1);
        // An earlier write of this pass may be to the same kind, so the cache is not waited for.
        let known = watch.as_ref().and_then(|watch| watch.cache.get(&key).ok());
        let is_unknown = known.is_none();
        let cached = known.into_iter().flatten().find(|live| live.name.as_ref() == Some(&id.name));
        let api = self.tenant.api(&kind, &id.namespace);
        Ok(Place {
            id,
            cached,
            is_unknown,
            is_trial: false,
            api,
            served_as: kind.resource.api_version,
            watch,
        })
    }
}

impl Place {
    fn failed(&self, error: kube::Error) -> Halt {
        Halt::by(error, format_args!("cannot install {}", self.id))
    }

    fn written(&self, outcome: kube::Result<DynamicObject>) -> Result<DynamicObject, Halt> {
        let written = outcome.map_err(|error| self.failed(error))?;
        self.watch.iter().filter(|_| !self.is_trial).for_each(|watch| watch.cache.expect(&written.metadata));
        Ok(written)
    }

    fn body(&self, object: Value) -> Result<DynamicObject, Halt> {
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        if api_version != self.served_as {
            return Err(not_served(&self.id, api_version));
        }
        serde_json::from_value(object)
            .map_err(|error| Halt::refused(format!("the metadata of {} is malformed: {error}", self.id)))
    }

    fn params(&self) -> PostParams {
        PostParams { dry_run: self.is_trial, ..post_params() }
    }

    /// As the API server has it.
    pub async fn fetch(&self) -> Result<Option<DynamicObject>, Halt> {
        self.api.get_opt(&self.id.name).await.map_err(|error| self.failed(error))
    }

    pub async fn fetch_json(&self) -> Result<Option<Value>, Halt> {
        Ok(self.fetch().await?.map(|live| json!(live)))
    }

    pub async fn create(&self, object: Value) -> Result<DynamicObject, Halt> {
        self.written(self.api.create(&self.params(), &self.body(object)?).await)
    }

    pub async fn replace(&self, object: Value) -> Result<DynamicObject, Halt> {
        self.written(self.api.replace(&self.id.name, &self.params(), &self.body(object)?).await)
    }

    pub async fn patch(&self, patch: Value) -> Result<DynamicObject, Halt> {
        self.written(self.api.patch(&self.id.name, &patch_params(), &Patch::Merge(patch)).await)
    }

    pub async fn delete(&self, live: &DynamicObject) -> Result<(), Halt> {
        let outcome = self.api.delete(&self.id.name, &delete_params(live)).await;
        Halt::unless_gone(outcome, format_args!("cannot remove {}", self.id))
    }
}

fn not_served(object: &ObjectId, api_version: &str) -> Halt {
    Halt::refused(format!(
        "cannot install {object}: the cluster does not serve it as {api_version}; install its CustomResourceDefinition, or update the chart"
    ))
}
