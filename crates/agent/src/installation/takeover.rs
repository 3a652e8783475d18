//! Makes what `helm install` or `kubectl apply` made the Application's incumbent: the *predecessor*.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, ListParams, Patch};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use slipway_api::meta::predecessor_name;
use slipway_api::rendered::{Labels, Rendered, labels};
use slipway_api::{InstallationTarget, Meta, Target, annotation, label};
use slipway_chart::{HelmRelease, Manifest, shape_predecessor};
use slipway_plan::agent::install::takeover::{self, Step};
use slipway_plan::agent::install::{ObjectId, Outcome};
use slipway_runtime::write::patch_params;

use super::kept::INSTALLED;
use super::place::Place;
use super::{Halt, Pass, Work};

impl Work<'_> {
    pub(super) fn predecessor(&self) -> String {
        predecessor_name(self.target.application_name().unwrap_or_default())
    }

    pub(super) fn is_predecessor(&self) -> bool {
        self.target.name() == self.predecessor()
    }
}

/// From the objects of Helm's release, or those that were applied.
pub(super) fn predecessor_of(target: &InstallationTarget, objects: Vec<Value>) -> Result<Manifest, Halt> {
    let application = target.application_name().unwrap_or_default();
    let name = predecessor_name(application);
    let labels = [(label::APP.into(), application.into()), (label::RELEASE.into(), name.clone())].into();
    shape_predecessor(objects, &name, &labels, &target.spec.layout)
        .map_err(|error| Halt::refused(format!("cannot take over what runs: {error}")))
}

impl Pass<'_> {
    /// What Helm has deployed under the Application's name, unless all of it has gone or is ours.
    pub(super) async fn helms_objects(
        &self,
        target: &InstallationTarget,
    ) -> Result<Option<Vec<Value>>, Halt> {
        let name = target.application_name().unwrap_or_default();
        let records =
            self.tenant.secrets().list(&ListParams::default().labels(&HelmRelease::selector(name))).await;
        let records = records.map_err(|error| Halt::by(error, "cannot look for a release of Helm's"))?;
        let Some(HelmRelease { objects, .. }) = HelmRelease::latest(&records.items).map_err(Halt::refused)?
        else {
            return Ok(None);
        };
        for object in &objects {
            let live = self.look_up(&ObjectId::of(object, target.ns())).await?;
            if live.is_some_and(|(_, live)| takeover::is_helms(&live.metadata, target)) {
                if HelmRelease::has_an_unfinished_upgrade(&records.items) {
                    return Err(Halt::refused(format!(
                        "the last `helm upgrade` of {name} has failed or not ended, so its record may not say what runs; let it end well, or run `helm rollback`"
                    )));
                }
                return Ok(Some(objects));
            }
        }
        Ok(None)
    }

    /// Until the Services are ours, they would select a new Release's pods too.
    pub(super) async fn await_takeover(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        let name = work.predecessor();
        if let Some(predecessor) = work.all.iter().find(|target| target.name() == name) {
            if predecessor.spec.uninstall || predecessor.is_retired() {
                return Ok(());
            }
            let services = self.shared.context.services.peek(self.key);
            let is_ours = |name: &String| services.iter().any(|it| it.name == *name && !it.is_untouched());
            let is_done = self.has_done(predecessor, INSTALLED)
                && predecessor.inventory().is_some_and(|inventory| inventory.services.iter().all(is_ours));
            let cause = predecessor.complaint().map(|it| format!(": {}", it.message)).unwrap_or_default();
            return if is_done {
                Ok(())
            } else {
                Err(Halt::waiting(format!("taking over what runs already{cause}")))
            };
        }
        if !work.manifest.is_upgrade || work.target.spec.upgrade {
            return Ok(());
        }
        let objects = match self.helms_objects(work.target).await? {
            None => self.applied_objects(work.target, work.all, &work.manifest).await?,
            helms => helms,
        };
        let Some(objects) = objects else { return Ok(()) };
        if self.stored(&name).await?.is_none() {
            let application = work.target.application_name().unwrap_or_default();
            self.store(application, &name, &predecessor_of(work.target, objects)?, None).await?;
        }
        Err(Halt::Report(Outcome::AwaitsTakeover))
    }

    pub(super) async fn take_over(
        &self,
        place: &Place,
        rendered: &Value,
        live: DynamicObject,
    ) -> Result<(), Halt> {
        let live = json!(live);
        if rendered.is_stepped() {
            match takeover::deployment_step(&live) {
                Step::Wait(message) => return Err(Halt::waiting(message)),
                Step::Pause => {
                    let version = &live["metadata"]["resourceVersion"];
                    let metadata =
                        json!({"resourceVersion": version, "annotations": {annotation::PAUSED: "true"}});
                    place.patch(json!({"metadata": metadata, "spec": {"paused": true}})).await?;
                    // It has none of our labels yet, so no watch tells of it.
                    return Err(Halt::Again(slipway_runtime::write::WriteError::Stale.into()));
                }
                Step::Relabel => self.relabel(rendered, &live).await?,
            }
        }
        place.patch(takeover::patch(rendered, &live)).await.map(drop)
    }

    /// A ReplicaSet may make one more pod from its old template.
    pub(super) async fn label_stragglers(&mut self, work: &Work<'_>) -> Result<(), Halt> {
        let context = &self.shared.context;
        let (deployments, pods) = (context.deployments.peek(self.key), context.pods.peek(self.key));
        for deployment in deployments.iter().filter(|it| it.release == work.target.name()) {
            let seen = pods.iter().filter(|pod| {
                pod.release() == Some(&deployment.release) && pod.component() == deployment.component
            });
            if usize::try_from(deployment.available).is_ok_and(|available| available > seen.count())
                && let Some(rendered) =
                    work.manifest.objects.iter().find(|it| it.is_stepped() && it.name() == deployment.name)
                && let Some(live) = self.locate(rendered).await?.fetch_json().await?
            {
                self.relabel(rendered, &live).await?;
            }
        }
        Ok(())
    }

    async fn relabel(&self, rendered: &Value, live: &Value) -> Result<(), Halt> {
        let (selector, ours) =
            (labels(&live["spec"]["selector"]["matchLabels"]), takeover::pod_labels(rendered));
        let metadata = json!({"metadata": {"labels": ours}});
        let deployment = [live["metadata"]["uid"].as_str().unwrap_or_default().to_owned()];
        let sets = self
            .patch_owned::<ReplicaSet>(&selector, &deployment, json!({"spec": {"template": metadata}}))
            .await?;
        self.patch_owned::<Pod>(&selector, &sets, metadata).await.map(drop)
    }

    /// Returns their UIDs.
    async fn patch_owned<K>(
        &self,
        selector: &Labels,
        owners: &[String],
        patch: Value,
    ) -> Result<Vec<String>, Halt>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let api = Api::<K>::namespaced(self.tenant.client.clone(), &self.tenant.namespace);
        let doing = format!("cannot take over the {} that run", K::plural(&()));
        let selected = ListParams::default().labels_from(&selector.clone().into_iter().collect());
        let mut uids = Vec::new();
        for object in api.list_metadata(&selected).await.map_err(|error| Halt::by(error, &doing))? {
            if object.metadata.owner_references.iter().flatten().any(|owner| owners.contains(&owner.uid)) {
                Halt::unless_gone(
                    api.patch_metadata(object.name(), &patch_params(), &Patch::Merge(&patch)).await,
                    &doing,
                )?;
                uids.push(object.uid().to_owned());
            }
        }
        Ok(uids)
    }
}
