//! A stepped Deployment's replica count, and the objects that name the Deployment.

use serde_json::Value;
use slipway_api::meta::{MAX_NAME, shorten};
use slipway_api::rendered::Rendered;
use slipway_api::{annotation, role};

use super::{Object, ShapeError};

pub fn start_at_zero(deployment: &mut Object) -> Result<(), ShapeError> {
    let replicas = deployment.count("/spec/replicas")?.unwrap_or(1);
    deployment.map("/spec")?.insert("replicas".into(), 0.into());
    deployment.annotate(annotation::CHART_REPLICAS, replicas)
}

/// Whether `spec.<field>` is a reference to this workload. KEDA's may leave a Deployment's kind out.
pub fn refers_to(object: &Object, field: &str, kind: &str, name: &str) -> bool {
    let reference = &object.0["spec"][field];
    reference["name"] == name && reference["kind"].as_str().unwrap_or("Deployment") == kind
}

/// Makes the autoscalers of the Deployment that the chart calls `original` the Release's own, and notes
/// their bounds on it. It now has the name `renamed`.
pub fn bind_autoscalers(
    objects: &mut [Object],
    original: &str,
    renamed: &str,
    own_name: impl Fn(&str) -> Option<String>,
) -> Result<(), ShapeError> {
    let mut range = None;
    for scaler in
        objects.iter_mut().filter(|object| refers_to(object, "scaleTargetRef", "Deployment", original))
    {
        let Some(name) = own_name(scaler.name()) else { continue };
        let bound = |one, other| Ok::<_, ShapeError>(scaler.count(one)?.or(scaler.count(other)?));
        let least = bound("/spec/minReplicas", "/spec/minReplicaCount")?.unwrap_or(1).max(1);
        let most = bound("/spec/maxReplicas", "/spec/maxReplicaCount")?.unwrap_or(i32::MAX).max(least);
        range = Some(format!("{least},{most}"));
        scaler.0["spec"]["scaleTargetRef"]["name"] = renamed.into();
        if scaler.is("keda.sh", "ScaledObject") && name != scaler.name() {
            // KEDA lets no two of them name the same autoscaler.
            let pointer = "/spec/advanced/horizontalPodAutoscalerConfig/name";
            if let Some(Value::String(named)) = scaler.0.pointer_mut(pointer) {
                *named = own_name(named).filter(|_| !named.is_empty()).unwrap_or_default();
            }
            scaler.rename(shorten(&name, MAX_NAME - "keda-hpa-".len()));
        } else {
            scaler.rename(name);
        }
        scaler.give_role(role::AUTOSCALER)?;
    }
    let deployment = objects.iter_mut().find(|object| object.is_stepped() && object.name() == renamed);
    deployment.zip(range).map_or(Ok(()), |(it, range)| it.annotate(annotation::AUTOSCALER_RANGE, range))
}
