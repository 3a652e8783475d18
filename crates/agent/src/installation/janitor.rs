//! Removes what a Release installed, once `mgmt` has marked its InstallationTarget `uninstall`.

use std::sync::Arc;

use kube::Api;
use kube::api::{DynamicObject, ListParams, ObjectMeta, PartialObjectMeta, Patch};
use serde_json::{Value, json};
use slipway_api::rendered::Rendered;
use slipway_api::{InstallationTarget, Meta, label, role};
use slipway_chart::render_name;
use slipway_plan::agent::install::{
    ANCHOR_SUFFIX, ObjectId, adoption, hooks, is_kept, is_legacy_owner, last_to_leave, may_have_pods,
    may_uninstall, removable, survivors, unvouched,
};
use slipway_plan::agent::serving::Snapshot;
use slipway_runtime::client::status_code;
use slipway_runtime::write::{delete_params, patch_params};

use super::kept::{INSTALLED, secret_name};
use super::{Halt, Pass, Work};

impl Pass<'_> {
    pub(super) async fn uninstall(
        &mut self,
        target: &InstallationTarget,
        all: &[Arc<InstallationTarget>],
    ) -> Result<(), Halt> {
        let release = target.name();
        let mut snapshot = self.shared.context.snapshot(self.key)?;
        may_uninstall(release, &snapshot).map_err(Halt::waiting)?;
        self.bind().await?;
        self.report_once_hooks(target).await?;
        for doubtful in unvouched(all, &snapshot) {
            let (group, kind) = ("apps".into(), "Deployment".into());
            let id = ObjectId { group, kind, namespace: target.ns().into(), name: doubtful.name.clone() };
            if self.look_up(&id).await?.is_none() {
                snapshot.deployments.retain(|deployment| deployment.name != doubtful.name);
            }
        }
        let runs = |release: &str| may_have_pods(&snapshot).any(|it| it == release);

        let mut others = survivors(release, all, &snapshot);
        let mut farewell = None;
        if let Some(last) = last_to_leave(all, &snapshot)
            && let Some(manifest) = self.recall(last).await?
            && self.has_done(last, INSTALLED)
            && ["pre-delete", "post-delete"]
                .iter()
                .any(|event| !hooks::of(&manifest.objects, event).is_empty())
        {
            // It goes after all others, so that its hooks run once and find its objects.
            others.extend(Some(last.name()).filter(|last| *last != release));
            farewell = (last.name() == release).then_some(Work { target, all, manifest, is_new: false });
        }
        if let Some(work) = &farewell {
            if all
                .iter()
                .any(|other| other.name() != release && other.spec.uninstall && !other.is_uninstalled())
            {
                return Err(Halt::waiting("waiting for the other Releases to be removed".into()));
            }
            self.run_delete_hooks(work, "pre-delete").await?;
        }

        let own = match self.objects_of(release, all).await? {
            Some(objects) => objects,
            None if runs(release) => self.search(release).await?,
            None => Vec::new(),
        };
        // As in Helm, what a hook has made may be in use though no later chart renders it.
        let stays = |it: &&Value| it.role() == Some(role::HOOK) && !it.is_task() && !others.is_empty();
        let manifest = self.recall(target).await?;
        let lasting = manifest.iter().flat_map(|it| &it.objects).filter(stays);
        let mut needed = Some(Vec::from_iter(lasting.map(|hook| ObjectId::of(hook, target.ns()))));
        for other in others {
            match self.objects_of(other, all).await? {
                Some(objects) => needed.iter_mut().for_each(|needed| needed.extend_from_slice(&objects)),
                None if runs(other) => needed = None,
                None => {}
            }
        }
        let going = removable(&render_name(release), &own, needed.as_deref());
        self.await_members(target, all, &going).await?;
        // A `post-delete` hook may use another hook, which Helm leaves in place.
        let is_for_hooks = |it: &&Value| it.role() == Some(role::HOOK) || hooks::may_mount(it);
        let for_hooks = farewell.iter().flat_map(|work| &work.manifest.objects).filter(is_for_hooks);
        let for_hooks = Vec::from_iter(for_hooks.map(|it| ObjectId::of(it, target.ns())));
        let (last, first): (Vec<_>, Vec<_>) = own.iter().rev().partition(|it| for_hooks.contains(it));
        self.part_with(target, &first, &going, &snapshot).await?;
        if let Some(work) = &farewell {
            self.run_delete_hooks(work, "post-delete").await?;
        }
        self.part_with(target, &last, &going, &snapshot).await?;
        self.drop_anchor(&format!("{release}{ANCHOR_SUFFIX}")).await?;
        // It lists what there is to remove, so it goes last.
        self.memory.kept.remove(target.uid());
        let (secrets, name) = (self.tenant.secrets(), secret_name(release));
        let removal = async {
            // A Release of the same name may follow, and a late deletion must not hit its Secret.
            let read = secrets.get_metadata(&name).await?;
            secrets.delete(&name, &delete_params(&read)).await
        };
        Halt::unless_gone(removal.await, "cannot delete the rendered chart")
    }

    async fn part_with(
        &self,
        target: &InstallationTarget,
        objects: &[&ObjectId],
        going: &[&ObjectId],
        snapshot: &Snapshot,
    ) -> Result<(), Halt> {
        for object in objects {
            if going.contains(object) {
                self.remove(target, object, snapshot).await?
            } else {
                self.disown(object).await?
            }
        }
        Ok(())
    }

    /// `None` if the Release's chart was never rendered here.
    async fn objects_of(
        &mut self,
        release: &str,
        targets: &[Arc<InstallationTarget>],
    ) -> Result<Option<Vec<ObjectId>>, Halt> {
        let manifest = match targets.iter().find(|target| target.name() == release) {
            Some(target) => self.recall(target).await?,
            None => self.stored(release).await?.map(|(manifest, _)| Arc::new(manifest)),
        };
        Ok(manifest.map(|manifest| {
            manifest.objects.iter().map(|object| ObjectId::of(object, &self.tenant.namespace)).collect()
        }))
    }

    /// Finds by their label the objects of a Release that Shipper installed and we never rendered.
    async fn search(&self, release: &str) -> Result<Vec<ObjectId>, Halt> {
        let namespace = &self.tenant.namespace;
        let labelled = ListParams::default().labels(&format!("{}={release}", label::OWNED_BY));
        let mut found = Vec::new();
        for kind in self.shared.catalogue.current().await?.kinds.iter().filter(|kind| kind.is_listable) {
            let resource = &kind.resource;
            let objects = match self.tenant.api(kind, namespace).list_metadata(&labelled).await {
                Err(error) if matches!(status_code(&error), Some(403 | 404)) => continue,
                outcome => outcome
                    .map_err(|error| Halt::by(error, format_args!("cannot list {}", resource.plural)))?,
            };
            // Pods, ReplicaSets and endpoints inherit the label, and go with what made them.
            let is_derived = |meta: &ObjectMeta| {
                resource.kind == "Endpoints"
                    || meta.owner_references.iter().flatten().any(|owner| !is_legacy_owner(owner))
            };
            found.extend(objects.iter().filter(|object| !is_derived(&object.metadata)).map(|object| {
                ObjectId {
                    group: resource.group.clone(),
                    kind: resource.kind.clone(),
                    namespace: namespace.clone(),
                    name: object.name().into(),
                }
            }));
        }
        // The Deployment is the sign that there is something to search for, so it is removed last.
        found.sort_by_key(|object| !object.is("apps", "Deployment"));
        Ok(found)
    }

    /// The object's API and metadata, if it exists.
    pub(super) async fn look_up(
        &self,
        object: &ObjectId,
    ) -> Result<Option<(Api<DynamicObject>, PartialObjectMeta<DynamicObject>)>, Halt> {
        let Some(kind) = self.shared.catalogue.find(object, None).await? else { return Ok(None) };
        let api = self.tenant.api(&kind, &object.namespace);
        match api.get_metadata_opt(&object.name).await {
            Ok(live) => Ok(live.map(|live| (api, live))),
            // The deployer reads before it writes, so it never installed what it may not read. Unless it
            // has lost all its rights, and then the Secret cannot be deleted either.
            Err(error) if status_code(&error) == Some(403) => Ok(None),
            Err(error) => Err(Halt::by(error, format_args!("cannot read {object}"))),
        }
    }

    /// What stays must not be collected with a target that Shipper made its owner.
    async fn disown(&self, object: &ObjectId) -> Result<(), Halt> {
        let Some((api, live)) = self.look_up(object).await? else { return Ok(()) };
        let Some(patch) = adoption(&Value::Null, &live.metadata) else { return Ok(()) };
        let patched = api.patch(&object.name, &patch_params(), &Patch::Merge(patch)).await;
        patched.map(drop).map_err(|error| Halt::by(error, format_args!("cannot take over {object}")))
    }

    async fn remove(
        &self,
        target: &InstallationTarget,
        object: &ObjectId,
        snapshot: &Snapshot,
    ) -> Result<(), Halt> {
        let found = self
            .look_up(object)
            .await?
            .filter(|(_, live)| live.label(label::APP) == target.application_name());
        let Some((api, mut live)) = found else { return Ok(()) };
        let group = format!("{}/", object.group);
        if is_kept(&json!({"apiVersion": group, "kind": object.kind, "metadata": live.metadata})) {
            return self.disown(object).await;
        }
        // It goes only as it was when we saw it at zero.
        if let Some(idle) = snapshot
            .deployments
            .iter()
            .find(|deployment| object.is("apps", "Deployment") && deployment.name == object.name)
        {
            live.metadata.resource_version = Some(idle.resource_version.clone());
        }
        let outcome = api.delete(&object.name, &delete_params(&live)).await;
        Halt::unless_gone(outcome, format_args!("cannot remove {object}"))
    }
}
