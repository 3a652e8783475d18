//! Where one object of a chart lives, and the calls that the deployer makes to it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{DynamicObject, ListParams, ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::{Value, json};
use slipway_api::rendered::{Rendered, labels};
use slipway_plan::agent::install::apply::{self, MANAGER};
use slipway_plan::agent::install::{ObjectId, ownership, spelling};
use slipway_runtime::client::{describe, status_code};
use slipway_runtime::write::delete_params;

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

    /// Those of a workload or a Job.
    pub(super) async fn pods_of(&self, owner: &Value) -> Result<Vec<Value>, Halt> {
        let selected = ListParams::default()
            .labels_from(&labels(&owner["spec"]["selector"]["matchLabels"]).into_iter().collect());
        let found = self.pod_api(owner).list(&selected).await;
        let found = found
            .map_err(|error| Halt::by(error, format_args!("cannot list the pods of {}", owner.title())))?;
        Ok(found.into_iter().map(|pod| json!(pod)).filter(|pod| ownership::is_pod_of(pod, owner)).collect())
    }

    /// Deletes it as it was read, so that its controller makes another.
    pub(super) async fn replace_pod(&self, pod: &Value) -> Result<(), Halt> {
        tracing::info!(key = self.key, "replacing the pod {}", pod.name());
        let read: DynamicObject =
            serde_json::from_value(pod.clone()).map_err(|error| Halt::Again(error.into()))?;
        let deletion = self.pod_api(pod).delete(pod.name(), &delete_params(&read)).await;
        Halt::unless_gone(deletion, format_args!("cannot replace {}", pod.name()))
    }

    pub(super) async fn locate(&mut self, rendered: &Value) -> Result<Place, Halt> {
        let id = ObjectId::of(rendered, &self.tenant.namespace);
        let api_version = rendered["apiVersion"].as_str().unwrap_or_default();
        let kind = self.shared.catalogue.find(&id, Some(api_version)).await?;
        let kind = kind.ok_or_else(|| not_served(&id, api_version))?;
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
        serde_json::from_value(spelling::as_stored(&object))
            .map_err(|error| Halt::refused(format!("the metadata of {} is malformed: {error}", self.id)))
    }

    fn params(&self) -> PostParams {
        PostParams { dry_run: self.is_trial, field_manager: Some(MANAGER.into()) }
    }

    fn patch_params(&self) -> PatchParams {
        PatchParams { dry_run: self.is_trial, ..PatchParams::apply(MANAGER) }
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

    /// A plain creation also owns the API server's defaults, and the next apply would reset
    /// them, so what may be applied to again is made by an apply.
    pub async fn create_in_helm_style(&self, rendered: &Value) -> Result<(), Halt> {
        let object = apply::creation(rendered);
        if rendered.is_task() {
            return self.create(object).await.map(drop);
        }
        let mut body = self.body(object.clone())?;
        // No object has this version, so one that exists by now is a conflict.
        body.metadata.resource_version = Some("1".into());
        match self.api.patch(&self.id.name, &self.patch_params(), &Patch::Apply(body)).await {
            Err(error) if status_code(&error) == Some(409) || cannot_be_merged(&error) => {
                self.create(object).await.map(drop)
            }
            outcome => self.written(outcome).map(drop),
        }
    }

    pub async fn replace(&self, object: Value) -> Result<DynamicObject, Halt> {
        self.written(self.api.replace(&self.id.name, &self.params(), &self.body(object)?).await)
    }

    pub async fn patch(&self, patch: Value) -> Result<DynamicObject, Halt> {
        self.written(self.api.patch(&self.id.name, &self.patch_params(), &Patch::Merge(patch)).await)
    }

    /// `configure` gets the live object, and gives what to apply to it.
    pub async fn apply(
        &self,
        live: &Value,
        configure: impl Fn(&Value) -> Value,
    ) -> Result<DynamicObject, Halt> {
        let mut live = Cow::Borrowed(live);
        if let Some(patch) = apply::ownership_patch(&live).filter(|_| !self.is_trial) {
            live = Cow::Owned(json!(self.patch(patch).await?));
        }
        let (configuration, params) = (configure(&live), self.patch_params().force());
        match self.api.patch(&self.id.name, &params, &Patch::Apply(self.body(configuration.clone())?)).await {
            Err(error) if cannot_be_merged(&error) => self.replace(apply::whole(configuration, &live)).await,
            outcome => self.written(outcome),
        }
    }

    pub async fn delete(&self, live: &DynamicObject) -> Result<(), Halt> {
        let outcome = self.api.delete(&self.id.name, &delete_params(live)).await;
        Halt::unless_gone(outcome, format_args!("cannot remove {}", self.id))
    }
}

/// Such as a list that has a name twice, or a new strategy beside the defaults of the old one.
fn cannot_be_merged(error: &kube::Error) -> bool {
    status_code(error) == Some(422) || describe(error).contains("failed to create typed")
}

fn not_served(object: &ObjectId, api_version: &str) -> Halt {
    Halt::refused(format!(
        "cannot install {object}: the cluster does not serve it as {api_version}; install its CustomResourceDefinition, or update the chart"
    ))
}
