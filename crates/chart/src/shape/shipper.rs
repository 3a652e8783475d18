//! Shipper style: one Deployment that is named after the Release, and one Service that is not.

use serde_json::Value;
use slipway_api::rendered::{Labels, Rendered};
use slipway_api::{annotation, label};

use super::{
    Object, SHIPPER_ORDER, ShapeError, objects, order, release_labels, render_name, scaling, services,
    stateful,
};
use crate::Manifest;

fn is_deployment(object: &Object) -> bool {
    object.0["apiVersion"] == "apps/v1" && object.kind() == "Deployment"
}

fn has_workaround(labels: &Labels) -> bool {
    labels.get(label::HELM_WORKAROUND).is_some_and(|value| value == "true")
}

/// Whether a chart could have been written for Shipper.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fit {
    No,
    /// In this style its hooks would all run at once, as ordinary objects.
    DespiteHooks,
    Yes,
    /// A label that only Shipper knows says so.
    ByLabel,
}

/// Judged by what it renders under the Release's name.
pub fn fit(documents: &[Value], release: &str, labels: &Labels) -> Result<Fit, ShapeError> {
    let (objects, rendered_as) = (objects(documents.into(), release)?, render_name(release));
    let deployments: Vec<_> = objects.iter().filter(|object| is_deployment(object)).collect();
    let mut services: Vec<_> = objects.iter().filter(|object| object.is("", "Service")).collect();
    let is_labelled = services.iter().any(|service| service.is_shifted());
    services.retain(|service| service.is_shifted() == is_labelled);

    let is_meant = is_labelled || has_workaround(labels);
    let scales_one = matches!(deployments[..], [only] if only.name().contains(&rendered_as))
        && (is_meant || !objects.iter().any(|object| object.is("apps", "StatefulSet")));
    let is_fixed = |service: &&Object| !service.name().contains(&rendered_as);
    let shares_a_service =
        (is_labelled || services.len() == 1) && (services.iter().all(is_fixed) || has_workaround(labels));
    Ok(match scales_one && shares_a_service {
        false => Fit::No,
        true if is_meant => Fit::ByLabel,
        true if objects.iter().any(|it| it.annotation(annotation::HELM_HOOK).is_some()) => Fit::DespiteHooks,
        true => Fit::Yes,
    })
}

/// `labels` are the InstallationTarget's, and `release` is its name.
pub fn shape(documents: Vec<Value>, release: &str, labels: &Labels) -> Result<Manifest, ShapeError> {
    let mut objects = objects(documents, release)?;
    order(&mut objects, SHIPPER_ORDER)?;
    let (labels, rendered_as) = (release_labels(release, labels), render_name(release));
    let deployment = shape_deployment(&mut objects, &rendered_as, &labels)?;
    // One with a fixed name stays shared, as Shipper has it.
    scaling::bind_autoscalers(&mut objects, &deployment, &deployment, |name| {
        name.contains(&rendered_as).then(|| name.into())
    })?;
    shape_service(&mut objects, &rendered_as, &labels)?;
    for object in &mut objects {
        object.add("/metadata/labels", &labels)?;
        object.outlast_completion()?;
        stateful::retain_claims(object);
    }
    let warnings =
        objects.iter().filter(|it| it.is_shifted()).filter_map(services::warning_of_local_traffic).collect();
    Ok(Manifest {
        objects: objects.into_iter().map(|object| object.0).collect(),
        warnings,
        ..Manifest::default()
    })
}

/// Returns its name.
fn shape_deployment(
    objects: &mut [Object],
    rendered_as: &str,
    labels: &Labels,
) -> Result<String, ShapeError> {
    let mut deployments: Vec<_> = objects.iter_mut().filter(|object| is_deployment(object)).collect();
    let are_node_sets = deployments.iter().all(|deployment| deployment.label(label::NODE_SET).is_some());
    if deployments.is_empty() || (deployments.len() > 1 && !are_node_sets) {
        return Err(ShapeError::DeploymentCount(deployments.len()));
    }
    for deployment in &mut deployments {
        if !deployment.name().contains(rendered_as) {
            return Err(ShapeError::DeploymentName(deployment.name().into()));
        }
        scaling::start_at_zero(deployment)?;
        for pointer in ["/spec/selector/matchLabels", "/spec/template/metadata/labels"] {
            deployment.add(pointer, labels)?;
            // A pod must not be born serving.
            deployment.map(pointer)?.remove(label::TRAFFIC);
        }
    }
    Ok(deployments[0].name().into())
}

fn shape_service(objects: &mut [Object], rendered_as: &str, labels: &Labels) -> Result<(), ShapeError> {
    let (mut labelled, mut others): (Vec<_>, Vec<_>) =
        objects.iter_mut().filter(|object| object.is("", "Service")).partition(|object| object.is_shifted());
    let (([service], _) | ([], [service])) = (&mut labelled[..], &mut others[..]) else {
        return Err(ShapeError::TrafficService {
            services: labelled.len() + others.len(),
            labelled: labelled.len(),
        });
    };
    service.map("/metadata/labels")?.insert(label::LB.into(), label::LB_PRODUCTION.into());
    let name = service.name().to_owned();
    let selector = service.map("/spec/selector")?;
    if selector.contains_key("release") && !has_workaround(labels) {
        return Err(ShapeError::ReleaseSelector(name));
    }
    selector.retain(|_, value| value.as_str().is_none_or(|value| !value.contains(rendered_as)));
    selector
        .extend(labels.get(label::APP).map(|application| (label::APP.into(), application.as_str().into())));
    selector.insert(label::TRAFFIC.into(), label::ENABLED.into());
    Ok(())
}
