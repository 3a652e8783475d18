//! Which of a chart's objects the agent writes, and which the janitor removes.

pub mod applied;
pub mod apply;
pub mod autoscaler;
pub mod compare;
pub mod demand;
pub mod health;
pub mod hooks;
pub mod nodes;
mod object_id;
pub mod once;
pub mod outputs;
pub mod overlap;
pub mod ownership;
pub mod ports;
pub mod reach;
mod removal;
pub mod rights;
pub mod spelling;
mod status;
pub mod takeover;
pub mod test_runs;

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::{Value, json};
use slipway_api::rendered::{Labels, Rendered, labels};
use slipway_api::{InstallationPhase, InstallationTarget, Inventory, Meta, annotation, label, role};

pub use self::object_id::ObjectId;
pub use self::removal::*;
pub use self::status::*;
use crate::agent::serving::Snapshot;

#[derive(Debug, PartialEq)]
pub enum Action {
    Create,
    /// Give it this Release's form.
    Replace,
    /// Leave its content, outside edits included.
    Keep,
    /// It is not this Application's. Holds the message.
    Refuse(String),
}

pub fn action(target: &InstallationTarget, object: &ObjectId, live: Option<&ObjectMeta>) -> Action {
    let Some(live) = live else { return Action::Create };
    let label = |key| live.labels.as_ref()?.get(key).map(String::as_str);
    match label(label::APP) {
        _ if object.is("", "Namespace") => Action::Keep,
        None if applied::is_applied(live) && !target.spec.upgrade => Action::Refuse(format!(
            "{object} exists and belongs to no Application; `takeOver: true` in the template takes over what `kubectl apply` has made"
        )),
        None if target.spec.layout.take_over && !target.spec.upgrade => Action::Refuse(format!(
            "{object} exists and belongs to no Application, and only what `kubectl apply` has made is taken over; apply it once, or rename it in the chart"
        )),
        None => Action::Refuse(format!(
            "{object} exists and belongs to no Application; delete it, or rename it in the chart"
        )),
        Some(owner) if Some(owner) != target.application_name() => {
            Action::Refuse(format!("{object} belongs to the Application {owner:?}; rename it in the chart"))
        }
        Some(_) if target.spec.can_override && last_writer(live) != Some(target.name()) => Action::Replace,
        Some(_) => Action::Keep,
    }
}

/// A Release that was superseded before it was installed must not start its hooks.
pub fn is_wanted(target: &InstallationTarget, snapshot: &Snapshot) -> bool {
    target.spec.can_override
        || snapshot.capacity_targets.iter().any(|it| it.name() == target.name() && it.spec.percent > 0)
}

/// Whether the objects that keep their names take this Release's form.
pub fn gives_lasting_form(target: &InstallationTarget, all: &[Arc<InstallationTarget>]) -> bool {
    let claims = |it: &InstallationTarget| {
        !it.spec.uninstall
            && matches!(it.spec.phase, Some(InstallationPhase::LastStep | InstallationPhase::Arrived))
    };
    let claimants =
        all.iter().filter(|it| claims(it) && (it.inventory().is_some() || it.name() == target.name()));
    claimants.max_by_key(|it| (it.spec.can_override, it.name())).is_some_and(|it| it.name() == target.name())
}

/// [`action`] for a Helm-style chart.
pub fn helm_action(
    target: &InstallationTarget,
    all: &[Arc<InstallationTarget>],
    rendered: &Value,
    live: Option<&ObjectMeta>,
) -> Action {
    let object = ObjectId::of(rendered, target.ns());
    let Some(live) = live else { return Action::Create };
    if takeover::may_take(live, target) && !object.is("", "Namespace") {
        return Action::Replace;
    }
    let live_role = live.annotations.as_ref().and_then(|it| it.get(annotation::ROLE)).map(String::as_str);
    let is_own = last_writer(live) == Some(target.name());
    // A Shipper-style contender knows no last step, and would write it again.
    let is_shippers = |it: &Arc<InstallationTarget>| {
        it.spec.can_override && it.inventory().is_none() && last_writer(live) == Some(it.name())
    };
    match action(target, &object, Some(live)) {
        Action::Refuse(message) => Action::Refuse(message),
        _ if is_own && live_role == Some(role::HOOK) && !rendered.is_task() => Action::Replace,
        _ if is_own || object.is("", "Namespace") || all.iter().any(is_shippers) => Action::Keep,
        _ if live_role == Some(role::COPY) && rendered.is_workload() => Action::Refuse(format!(
            "{object} runs another Release's pods, and cannot be changed in place; rename it in the chart"
        )),
        _ if live_role == Some(role::IN_PLACE) || rendered.changes_last() => {
            if gives_lasting_form(target, all) { Action::Replace } else { Action::Keep }
        }
        action => action,
    }
}

pub fn last_writer(live: &ObjectMeta) -> Option<&str> {
    let labels = live.labels.as_ref()?;
    labels.get(label::OWNED_BY).or(labels.get(label::RELEASE)).map(String::as_str)
}

/// Whether it outlives its Release. The older mark on a definition says that a Helm-style chart made it.
pub fn is_kept(object: &Value) -> bool {
    object.lists(annotation::HELM_RESOURCE_POLICY, "keep")
        || (object.is_definition() && object.annotation(annotation::FIELDS).is_some())
}

pub fn inventory(objects: &[Value]) -> Inventory {
    let stepped = objects.iter().filter(|object| object.is_stepped());
    Inventory {
        components: BTreeSet::from_iter(stepped.filter_map(|object| object.label(label::COMPONENT)))
            .into_iter()
            .map(Into::into)
            .collect(),
        stateful_sets: objects
            .iter()
            .filter(|it| it.role() == Some(role::STATEFUL))
            .map(|it| it.name().into())
            .collect(),
        daemon_sets: objects.iter().filter(|it| it.moves_by_node()).map(|it| it.name().into()).collect(),
        stateful: objects.iter().any(Rendered::has_claims),
        services: objects
            .iter()
            .filter(|object| object.is_shifted())
            .map(|object| object.name().into())
            .collect(),
    }
}

/// What is written over `live` to give it the rendered form.
pub fn replacement(object: &ObjectId, rendered: &Value, live: &Value) -> Value {
    let is_immutable =
        object.is("", "PersistentVolumeClaim") || object.is("", "Pod") || object.is("batch", "Job");
    let mut next = if is_immutable { live.clone() } else { rendered.clone() };
    let mut copy = |from: &Value, path: &[&str]| {
        let Some(value) = path.iter().try_fold(from, |value, key| value.get(key)) else { return };
        let slot = path.iter().try_fold(&mut next, |value, key| {
            (value.is_object() || value.is_null()).then(|| &mut value[key])
        });
        slot.into_iter().for_each(|slot| *slot = value.clone());
    };
    if is_immutable {
        // Controllers keep their own state in the labels and annotations of these.
        for field in ["labels", "annotations"] {
            let keys = rendered["metadata"][field].as_object().into_iter().flat_map(|entries| entries.keys());
            keys.for_each(|key| copy(rendered, &["metadata", field, key]));
        }
    }
    ["resourceVersion", "finalizers", "ownerReferences"]
        .into_iter()
        .for_each(|field| copy(live, &["metadata", field]));
    if object.is("", "Service") {
        ["clusterIP", "clusterIPs"].into_iter().for_each(|field| copy(live, &["spec", field]));
        if [live, rendered]
            .iter()
            .all(|service| service["metadata"]["labels"][label::LB] == label::LB_PRODUCTION)
        {
            copy(live, &["spec", "selector"]);
            copy(live, &["metadata", "annotations", annotation::WRITTEN_FOR]);
        }
    }
    next
}

/// The merge patch that takes over an object that Shipper installed. It touches only metadata, so
/// nothing restarts.
pub fn adoption(rendered: &Value, live: &ObjectMeta) -> Option<Value> {
    let mut metadata = json!({});
    let owners = live.owner_references.as_deref().unwrap_or_default();
    if owners.iter().any(is_legacy_owner) {
        metadata["ownerReferences"] =
            json!(Vec::from_iter(owners.iter().filter(|owner| !is_legacy_owner(owner))));
    }
    let replicas = &rendered["metadata"]["annotations"][annotation::CHART_REPLICAS];
    if replicas.is_string()
        && !live.annotations.as_ref().is_some_and(|known| known.contains_key(annotation::CHART_REPLICAS))
    {
        metadata["annotations"][annotation::CHART_REPLICAS] = replicas.clone();
        // Its autoscaler is at work already.
        if let Some(range) = rendered.annotation(annotation::AUTOSCALER_RANGE) {
            metadata["annotations"][annotation::AUTOSCALER_RANGE] = range.into();
            metadata["annotations"][annotation::AUTOSCALED] = "true".into();
        }
    }
    if metadata == json!({}) {
        return None;
    }
    metadata["resourceVersion"] = json!(live.resource_version);
    Some(json!({"metadata": metadata}))
}

/// The merge patch that gives a Deployment or a Service back the labels by which we find it. Its selector says
/// whose it is, and no edit of its labels changes that.
pub fn relabelling(rendered: &Value, live: &Value) -> Option<Value> {
    let (selector, keys) = match rendered.is_stepped() {
        true => (&live["spec"]["template"]["metadata"]["labels"], &[label::APP, label::RELEASE][..]),
        false => (&live["spec"]["selector"], &[label::APP][..]),
    };
    let is_ours = keys.iter().all(|key| selector[key].as_str() == rendered.label(key));
    let lost = lost_labels(rendered, &labels(&live["metadata"]["labels"]));
    let metadata = json!({"resourceVersion": live["metadata"]["resourceVersion"], "labels": lost});
    (is_ours && !lost.is_empty()).then(|| json!({"metadata": metadata}))
}

pub fn lost_labels(rendered: &Value, live: &Labels) -> Labels {
    let mut lost = labels(&rendered["metadata"]["labels"]);
    // A Service has the form of one Release at a time, and another's may not be shifted.
    let has_this_form =
        live.get(label::OWNED_BY).is_none_or(|it| Some(&**it) == rendered.label(label::OWNED_BY));
    lost.retain(|key, _| {
        let is_needed = match key.as_str() {
            label::APP | label::OWNED_BY => true,
            label::RELEASE | label::COMPONENT | label::NODE_SET => rendered.is_stepped(),
            label::LB => has_this_form,
            _ => false,
        };
        is_needed && !live.contains_key(key) && (rendered.is_stepped() || rendered.is_shifted())
    });
    // Shipper set no owner, and that alone is no loss.
    if lost.keys().all(|key| key == label::OWNED_BY) { Labels::new() } else { lost }
}

/// Shipper made a target (0.9) or an anchor ConfigMap (0.10) the owner of what it installed. With
/// such a reference left on it, an object would be collected along with that owner.
pub fn is_legacy_owner(owner: &OwnerReference) -> bool {
    owner.kind == "InstallationTarget" || (owner.kind == "ConfigMap" && owner.name.ends_with(ANCHOR_SUFFIX))
}

pub const ANCHOR_SUFFIX: &str = "-anchor";

#[cfg(test)]
mod tests;
