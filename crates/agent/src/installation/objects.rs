//! Brings one object to the form that is due.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{DeleteParams, DynamicObject, ObjectMeta};
use serde_json::{Value, json};
use slipway_api::rendered::{Labels, Rendered};
use slipway_api::{Drift, Meta, annotation, role};
use slipway_plan::agent::install::ports::with_node_ports;
use slipway_plan::agent::install::{
    Action, ObjectId, action, adoption, apply, compare, gives_lasting_form, helm_action, is_legacy_owner,
    last_writer, lost_labels, relabelling, replacement,
};
use slipway_plan::agent::members::data;
use slipway_plan::agent::serving::with_split;

use super::forms::Form;
use super::place::Place;
use super::{Halt, Pass, Work};

/// The API server judges the others by objects that may not exist yet.
pub(super) fn can_be_tried(object: &Value) -> bool {
    !object.is("", "Pod") && !object.kind().ends_with("RoleBinding")
}

/// With what requests rely on in the live object, and no chart says.
fn keeping_traffic(object: Value, live: &Value) -> Value {
    with_split(with_node_ports(object, live), live)
}

impl Work<'_> {
    fn action(&self, place: &Place, rendered: &Value, live: Option<&ObjectMeta>) -> Action {
        let differs = |key: &&str| {
            live.and_then(|it| it.annotations.as_ref()?.get(*key)).map(String::as_str)
                != rendered.annotation(key)
        };
        if self.wrote(live) && [annotation::KEEPS_PORTS_OF, annotation::ADAPTED_FOR].iter().any(differs) {
            return Action::Replace;
        }
        if !self.manifest.is_helm_style {
            return action(self.target, &place.id, live);
        }
        match helm_action(self.target, self.all, rendered, live) {
            // What changes only on a takeover is tried now all the same.
            Action::Keep if place.is_trial && !self.wrote(live) && !place.id.is("", "Namespace") => {
                Action::Replace
            }
            action => action,
        }
    }

    fn wrote(&self, live: Option<&ObjectMeta>) -> bool {
        live.and_then(last_writer) == Some(self.target.name())
    }

    fn repairs(&self, live: &ObjectMeta) -> bool {
        let has_moved_nodes = live.annotations.iter().any(|it| it.contains_key(annotation::NODES_MOVING));
        self.target.spec.drift == Some(Drift::Repair) && self.wrote(Some(live)) && !has_moved_nodes
    }
}

impl Pass<'_> {
    pub(super) async fn ensure(&mut self, work: &Work<'_>, rendered: &Value) -> Result<(), Halt> {
        self.converge(work, rendered, false).await
    }

    /// Fails where [`Self::ensure`] would, and changes nothing.
    pub(super) async fn try_out(&mut self, work: &Work<'_>, rendered: &Value) -> Result<(), Halt> {
        self.converge(work, rendered, true).await
    }

    async fn converge(&mut self, work: &Work<'_>, rendered: &Value, is_trial: bool) -> Result<(), Halt> {
        if self.is_given(work, rendered, is_trial).await? {
            return Ok(());
        }
        self.await_kind(work, rendered).await?;
        let mut place = self.locate(rendered).await?;
        place.is_trial = is_trial;
        let is_helm_style = work.manifest.is_helm_style;
        let Form { object, refusal, is_partial } = self.form(work, rendered).await?;
        let rendered = &*object;
        let is_settled = |live: &ObjectMeta| match work.action(&place, rendered, Some(live)) {
            _ if !lost_labels(rendered, live.labels.as_ref().unwrap_or(&Labels::new())).is_empty() => false,
            Action::Replace => is_trial && !is_helm_style && refusal.is_none(),
            Action::Keep => {
                let may_have_drifted = work.repairs(live)
                    && self.memory.undrifted.get(&place.id) != Some(&live.resource_version);
                adoption(rendered, live).is_none() && !may_have_drifted
            }
            _ => false,
        };
        if place.cached.as_deref().is_some_and(is_settled) {
            return Ok(());
        }
        let mut live = if self.absent.remove(&place.id) { None } else { place.fetch().await? };
        // In a Helm-style chart, hooks run between the trial and the creation.
        if is_trial && !is_helm_style && live.is_none() {
            self.absent.insert(place.id.clone());
        }
        if let Some(patch) = live.as_ref().and_then(|live| relabelling(rendered, &json!(live))) {
            tracing::info!(key = self.key, "giving {} its labels back", place.id);
            live = Some(place.patch(patch).await?);
        }

        match (work.action(&place, rendered, live.as_ref().map(|live| &live.metadata)), live) {
            (Action::Refuse(message), _) => Err(Halt::refused(message)),
            (Action::Replace, Some(live)) if is_partial && work.wrote(Some(&live.metadata)) => Ok(()),
            // On the way back it keeps its form until those pods have gone.
            (Action::Replace, Some(_)) if refusal.is_some() => refusal
                .filter(|_| work.is_new && work.rollback().is_none())
                .map_or(Ok(()), |message| Err(Halt::refused(message))),
            _ if is_trial && !(is_helm_style && can_be_tried(rendered)) => Ok(()),
            (_, None)
                if rendered.role() == Some(role::STATEFUL)
                    && !is_trial
                    && !self.may_create(work, rendered) =>
            {
                Ok(())
            }
            // It has run, and expired.
            (_, None) if work.is_predecessor() && rendered.is_task() => Ok(()),
            (_, None) if !is_trial && self.scales_a_workload_too_early(work, rendered).await? => Ok(()),
            (Action::Create, _) | (_, None) if is_helm_style => place.create_in_helm_style(rendered).await,
            (Action::Create, _) | (_, None) => place.create(rendered.clone()).await.map(drop),
            (Action::Keep, Some(_)) if is_trial => Ok(()),
            (Action::Keep, Some(live)) => {
                let live = self.adopt(&place, rendered, live).await?;
                self.repair(work, place, rendered, live).await
            }
            (Action::Replace, Some(live)) if is_helm_style => {
                self.reshape(work, &place, rendered, live).await
            }
            (Action::Replace, Some(live)) => {
                let live = json!(self.adopt(&place, rendered, live).await?);
                place.replace(keeping_traffic(replacement(&place.id, rendered, &live), &live)).await.map(drop)
            }
        }
    }

    /// A new autoscaler waits while its workload is another Release's, since an abort would not undo its scaling.
    async fn scales_a_workload_too_early(&mut self, work: &Work<'_>, rendered: &Value) -> Result<bool, Halt> {
        let scaled = &rendered["spec"]["scaleTargetRef"];
        let is_scaled = |it: &&Value| {
            it.changes_last()
                && scaled["name"] == it.name()
                && scaled["kind"].as_str().unwrap_or("Deployment") == it.kind()
        };
        match work.manifest.objects.iter().find(is_scaled) {
            Some(workload) if !gives_lasting_form(work.target, work.all) => {
                let live = self.locate(workload).await?.fetch().await?;
                Ok(live.is_some_and(|it| !work.wrote(Some(&it.metadata))))
            }
            _ => Ok(false),
        }
    }

    fn may_create(&self, work: &Work<'_>, set: &Value) -> bool {
        data::may_create(work.target, set.name(), work.all, &self.shared.context.glance(self.key))
    }

    /// Whether there is nothing to write or to try: the cluster has it, or will learn of its kind from the chart.
    pub(super) async fn is_given(
        &self,
        work: &Work<'_>,
        rendered: &Value,
        is_trial: bool,
    ) -> Result<bool, Halt> {
        if let Some(kind) = ObjectId::defined_by(rendered).filter(|_| work.manifest.is_helm_style) {
            // Objects may be stored in the newer form by now, so no way back changes a definition.
            let goes_forward = work.is_new && work.rollback().is_none() && !work.is_predecessor();
            let upgrades = rendered.role() == Some(role::DEFINITION) && goes_forward;
            return Ok(!upgrades && self.shared.catalogue.find(&kind, None).await?.is_some());
        }
        let id = ObjectId::of(rendered, work.target.ns());
        let needs = |other: &Value| {
            ObjectId::defined_by(other).is_some_and(|kind| kind.is(&id.group, &id.kind))
                || (other.is("", "Namespace")
                    && other.name() == id.namespace
                    && id.namespace != work.target.ns())
        };
        Ok((id.is("", "Namespace") && id.name == work.target.ns())
            || (is_trial && work.manifest.objects.iter().any(needs)))
    }

    /// The API server takes a moment to serve what the chart has just defined.
    pub(super) async fn await_kind(&self, work: &Work<'_>, rendered: &Value) -> Result<(), Halt> {
        let id = ObjectId::of(rendered, work.target.ns());
        let mut defined = work.manifest.objects.iter().filter_map(ObjectId::defined_by);
        if defined.any(|it| it.is(&id.group, &id.kind))
            && self.shared.catalogue.find(&id, None).await?.is_none()
        {
            return Err(Halt::waiting(format!("{id} waits until the cluster serves its kind")));
        }
        Ok(())
    }

    async fn reshape(
        &mut self,
        work: &Work<'_>,
        place: &Place,
        rendered: &Value,
        live: DynamicObject,
    ) -> Result<(), Halt> {
        if work.is_predecessor() && live.application_name().is_none() {
            return self.take_over(place, rendered, live).await;
        }
        let live = if place.is_trial { live } else { self.adopt(place, rendered, live).await? };
        let mut json = json!(live);
        if let Some(refusal) = data::immutable_change(rendered, &json) {
            return Err(Halt::refused(refusal));
        }
        if !place.is_trial && rendered.is("apps", "StatefulSet") {
            self.await_handover(work, rendered, &json).await?;
        }
        if place.is_trial && rendered.role() == Some(role::STATEFUL) {
            json["spec"]["template"] = rendered.pod().clone();
        }
        // A Job runs again for a Release that changes it, and not on the way back.
        let goes_back = !work.is_new || work.rollback().is_some();
        if !compare::must_be_made_anew(rendered, &json) || (rendered.is_task() && goes_back) {
            place.apply(&json, |live| keeping_traffic(apply::configuration(rendered, live), live)).await?;
        } else if !place.is_trial {
            place.delete(&live).await?;
            place.create_in_helm_style(rendered).await?;
        }
        Ok(())
    }

    async fn repair(
        &mut self,
        work: &Work<'_>,
        mut place: Place,
        rendered: &Value,
        mut live: DynamicObject,
    ) -> Result<(), Halt> {
        if work.repairs(&live.metadata) {
            let (json, configure) = (json!(live), |live: &Value| apply::repair(rendered, live));
            // Only the API server knows which lists others may add to, so it is asked.
            place.is_trial = true;
            if !compare::covers(&json, &configure(&json))
                && apply::would_change(&json, &json!(place.apply(&json, configure).await?))
            {
                tracing::info!(key = self.key, "undoing an outside edit of {}", place.id);
                place.is_trial = false;
                live = place.apply(&json, configure).await?;
            }
            self.memory.undrifted.insert(place.id.clone(), live.metadata.resource_version);
        }
        Ok(())
    }

    /// Frees what Shipper installed from its owners.
    async fn adopt(
        &self,
        place: &Place,
        rendered: &Value,
        live: DynamicObject,
    ) -> Result<DynamicObject, Halt> {
        let Some(patch) = adoption(rendered, &live.metadata) else { return Ok(live) };
        let owners = live.metadata.owner_references.iter().flatten();
        for anchor in owners.filter(|owner| is_legacy_owner(owner) && owner.kind == "ConfigMap") {
            self.drop_anchor(&anchor.name).await?;
        }
        place.patch(patch).await
    }

    /// Deletes an anchor of Shipper 0.10's. What it owns stays.
    pub(super) async fn drop_anchor(&self, name: &str) -> Result<(), Halt> {
        let anchors = Api::<ConfigMap>::namespaced(self.tenant.client.clone(), &self.tenant.namespace);
        let outcome = anchors.delete(name, &DeleteParams::orphan()).await;
        Halt::unless_gone(outcome, format_args!("cannot delete the ConfigMap {name}"))
    }
}
