//! Helm style: any chart, rendered under the Application's name. Each object gets a role.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, json};
use slipway_api::meta::{MAX_NAME, shorten};
use slipway_api::rendered::{Labels, Rendered, items};
use slipway_api::{Selector, annotation, label, role};

use super::{
    Object, ShapeError, configuration, copy_name, objects, order, release_labels, scaling, services, stateful,
};
use crate::Manifest;

const HOOK_EVENTS: [&str; 8] = [
    "pre-install",
    "post-install",
    "pre-upgrade",
    "post-upgrade",
    "pre-rollback",
    "post-rollback",
    "pre-delete",
    "post-delete",
];

/// `labels` are the InstallationTarget's, and `release` is its name.
pub fn shape_for_helm(documents: Vec<Value>, release: &str, labels: &Labels) -> Result<Manifest, ShapeError> {
    let shaper = Shaper::new(release, labels, false);
    let objects = objects(documents, release)?;
    services::check(&objects)?;
    shaper.shape(objects)
}

/// For what `helm install` made. It runs already, so every name and selector stays.
pub fn shape_predecessor(
    documents: Vec<Value>,
    release: &str,
    labels: &Labels,
) -> Result<Manifest, ShapeError> {
    let mut manifest = Shaper::new(release, labels, true).shape(objects(documents, release)?)?;
    // A Service is shifted only once its pods are known.
    manifest.objects.sort_by_key(|object| object.is_shifted());
    Ok(manifest)
}

struct Shaper<'a> {
    release: &'a str,
    /// The `shipper-*` labels, which beat the chart's.
    ours: Labels,
    /// The Application's other labels, which do not.
    users: Labels,
    is_predecessor: bool,
}

impl<'a> Shaper<'a> {
    fn new(release: &'a str, labels: &Labels, is_predecessor: bool) -> Self {
        let (ours, users) =
            release_labels(release, labels).into_iter().partition(|(key, _)| key.starts_with("shipper-"));
        Self { release, ours, users, is_predecessor }
    }

    fn own_name(&self, name: &str) -> String {
        if self.is_predecessor { name.into() } else { copy_name(name, self.release) }
    }

    fn shape(&self, mut objects: Vec<Object>) -> Result<Manifest, ShapeError> {
        objects.retain(|object| {
            object.annotation(annotation::HELM_HOOK).is_none()
                || HOOK_EVENTS.iter().any(|event| object.lists(annotation::HELM_HOOK, event))
        });
        let shareable = shareable_claims(&objects);
        for object in &mut objects {
            assign_role(object, &shareable)?;
        }
        order(&mut objects)?;
        services::shift(&mut objects, self.ours.get(label::APP).map_or("", String::as_str))?;
        services::tie_to_their_pods(&mut objects)?;
        self.copy_configuration(&mut objects)?;
        self.copy_budgets(&mut objects)?;
        for index in 0..objects.len() {
            if objects[index].is_stepped() {
                self.copy_deployment(&mut objects, index)?;
            } else if objects[index].is_workload() {
                let (kind, name) = (objects[index].kind(), objects[index].name());
                if objects.iter().any(|scaler| scaling::refers_to(scaler, "scaleTargetRef", kind, name)) {
                    objects[index].map("/spec")?.remove("replicas");
                }
            }
        }
        for object in &mut objects {
            self.label(object, "/metadata/labels")?;
            object.outlast_completion()?;
            if object.is("apps", "StatefulSet") && object.changes_last() {
                stateful::shape(object, self.is_predecessor)?;
            }
            // The agent counts every Deployment and pod that has this label towards the Release's capacity.
            if object.is("", "Pod") || (object.is("apps", "Deployment") && !object.is_stepped()) {
                object.map("/metadata/labels")?.remove(label::RELEASE);
            }
        }
        order(&mut objects)?;
        let objects = objects.into_iter().map(|object| object.0).collect();
        Ok(Manifest { objects, is_helm_style: true, ..Manifest::default() })
    }

    fn label(&self, object: &mut Object, pointer: &str) -> Result<(), ShapeError> {
        let present = object.map(pointer)?;
        for (key, value) in &self.users {
            present.entry(key).or_insert_with(|| value.as_str().into());
        }
        object.add(pointer, &self.ours)
    }

    fn copy_deployment(&self, objects: &mut [Object], index: usize) -> Result<(), ShapeError> {
        let deployment = &mut objects[index];
        let (original, renamed) = (deployment.name().to_owned(), self.own_name(deployment.name()));
        let component =
            deployment.label(label::COMPONENT).map_or_else(|| shorten(&original, MAX_NAME), Into::into);
        let component = [(label::COMPONENT.into(), component)].into();
        deployment.rename(renamed.clone());
        deployment.add("/metadata/labels", &component)?;
        deployment.add("/spec/template/metadata/labels", &component)?;
        self.label(deployment, "/spec/template/metadata/labels")?;
        // A pod must not be born serving.
        deployment.map("/spec/template/metadata/labels")?.remove(label::TRAFFIC);
        if !self.is_predecessor {
            deployment.add("/spec/selector/matchLabels", &component)?;
            deployment.add("/spec/selector/matchLabels", &self.ours)?;
        }
        for sizer in
            objects.iter_mut().filter(|it| scaling::refers_to(it, "targetRef", "Deployment", &original))
        {
            sizer.0["spec"]["targetRef"]["name"] = renamed.as_str().into();
            sizer.rename(self.own_name(sizer.name()));
            sizer.give_role(role::COPY)?;
        }
        scaling::bind_autoscalers(objects, &original, &renamed, |name| Some(self.own_name(name)))
    }

    /// Stepped pods and hooks get the Release's copies. Members get copies that are named by their content, so
    /// that only a change restarts them. What other pods use changes with those, at the last step.
    fn copy_configuration(&self, objects: &mut Vec<Object>) -> Result<(), ShapeError> {
        let kind_of_use = |object: &Object| match object.role()? {
            role::COPY | role::HOOK if !self.is_predecessor => Some(role::COPY),
            role::STATEFUL if !self.is_predecessor => Some(role::STATEFUL),
            _ => Some(role::IN_PLACE),
        };
        let mut copies = Vec::new();
        for kind in [role::COPY, role::STATEFUL, role::IN_PLACE] {
            let used: BTreeSet<_> = objects
                .iter()
                .filter(|it| kind_of_use(it) == Some(kind))
                .flat_map(configuration::used_by)
                .collect();
            let mut names = BTreeMap::new();
            for original in objects.iter_mut().filter(|object| object.role().is_none()) {
                let Some(id) = configuration::id(original).filter(|id| used.contains(id)) else { continue };
                let content = ["data", "stringData", "binaryData"].map(|field| &original.0[field]);
                if kind == role::IN_PLACE {
                    original.annotate(annotation::ROLE, role::IN_PLACE)?;
                // One that is rendered empty is there for someone to fill.
                } else if content.iter().any(|it| it.as_object().is_some_and(|it| !it.is_empty())) {
                    let mut copy = original.clone();
                    if kind == role::COPY {
                        copy.rename(self.own_name(&id.1));
                        copy.give_role(role::COPY)?;
                    } else {
                        copy.rename(shorten(
                            &format!("{}-{}", id.1, stateful::fingerprint(&json!(content))),
                            MAX_NAME,
                        ));
                        copy.map("/metadata/annotations")?.remove(annotation::HELM_RESOURCE_POLICY);
                    }
                    names.insert(id, copy.name().to_owned());
                    copies.push(copy);
                }
            }
            objects
                .iter_mut()
                .filter(|it| kind_of_use(it) == Some(kind))
                .for_each(|user| configuration::redirect(user, &names));
        }
        objects.extend(copies);
        Ok(())
    }

    /// A budget over stepped pods alone covers one Release's.
    fn copy_budgets(&self, objects: &mut [Object]) -> Result<(), ShapeError> {
        let workloads: Vec<_> = objects
            .iter()
            .filter(|it| it.is_workload())
            .map(|it| (it.pod_labels(), it.is_stepped()))
            .collect();
        for budget in
            objects.iter_mut().filter(|it| it.is("policy", "PodDisruptionBudget") && it.role().is_none())
        {
            let Ok(selector) = Selector::deserialize(&budget.0["spec"]["selector"]) else { continue };
            let covered: Vec<_> = workloads.iter().filter(|(pod, _)| selector.matches(pod)).collect();
            if !covered.is_empty() && covered.iter().all(|(_, is_stepped)| *is_stepped) {
                budget.add(
                    "/spec/selector/matchLabels",
                    &[(label::RELEASE.into(), self.release.into())].into(),
                )?;
                budget.rename(self.own_name(budget.name()));
                budget.give_role(role::COPY)?;
            }
        }
        Ok(())
    }
}

pub(super) fn shareable_claims(objects: &[Object]) -> Vec<String> {
    let is_shareable = |claim: &&Object| {
        let modes = items(&claim.0["spec"]["accessModes"]);
        claim.is("", "PersistentVolumeClaim")
            && modes.iter().any(|it| it == "ReadWriteMany" || it == "ReadOnlyMany")
    };
    objects.iter().filter(is_shareable).map(|claim| claim.name().to_owned()).collect()
}

/// One of its claims that only a single node can mount. One that the chart does not render counts as such.
pub(super) fn sole_claim<'a>(workload: &'a Object, shareable: &[String]) -> Option<&'a str> {
    let volumes = items(&workload.pod()["spec"]["volumes"]).iter();
    volumes
        .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
        .find(|claim| !shareable.iter().any(|it| it == claim))
}

fn assign_role(object: &mut Object, shareable_claims: &[String]) -> Result<(), ShapeError> {
    // Only we say what an object is to us.
    object
        .map("/metadata/annotations")?
        .retain(|key, _| !key.starts_with(slipway_api::GROUP) || key == annotation::NODE_SETS);
    let runs_alone =
        object.0["spec"]["strategy"]["type"] == "Recreate" || sole_claim(object, shareable_claims).is_some();
    if object.annotation(annotation::HELM_HOOK).is_some() {
        object.annotate(annotation::ROLE, role::HOOK)
    } else if object.is("apps", "Deployment") && !runs_alone {
        scaling::start_at_zero(object)?;
        object.give_role(role::COPY)
    } else if object.is("apps", "StatefulSet") && object.0["spec"]["updateStrategy"]["type"] != "OnDelete" {
        object.annotate(annotation::ROLE, role::STATEFUL)
    } else if object.is_workload() || object.is("batch", "CronJob") {
        object.annotate(annotation::ROLE, role::IN_PLACE)
    } else {
        Ok(())
    }
}
