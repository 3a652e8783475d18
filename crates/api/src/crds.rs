//! The CustomResourceDefinitions of each side, generated from the types.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::CustomResourceExt;

use crate::{
    Application, CapacityTarget, Cluster, InstallationTarget, Journal, Release, ReplicaDemand, RolloutBlock,
    SharedStrategy, TrafficTarget,
};

/// The kinds of the management cluster.
pub fn management() -> Vec<CustomResourceDefinition> {
    let [application, others @ ..] = [
        Application::crd(),
        Release::crd(),
        RolloutBlock::crd(),
        Cluster::crd(),
        SharedStrategy::crd(),
        Journal::crd(),
    ]
    .map(finish);
    [unobserved_at_first(application)].into_iter().chain(others).collect()
}

/// To Flux and to `helm --wait`, an object with no status is healthy.
fn unobserved_at_first(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for status in schemas(&mut crd).filter_map(|schema| schema.properties.as_mut()?.get_mut("status")) {
        status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
    }
    crd
}

/// The OpenAPI schema of its first version, or null.
pub fn schema(crd: &CustomResourceDefinition) -> serde_json::Value {
    serde_json::json!(
        crd.spec.versions.first().and_then(|it| it.schema.as_ref()?.open_api_v3_schema.as_ref())
    )
}

fn schemas(crd: &mut CustomResourceDefinition) -> impl Iterator<Item = &mut JSONSchemaProps> {
    crd.spec.versions.iter_mut().filter_map(|version| version.schema.as_mut()?.open_api_v3_schema.as_mut())
}

/// The kinds of an application cluster.
pub fn application() -> Vec<CustomResourceDefinition> {
    let targets = [InstallationTarget::crd(), CapacityTarget::crd(), TrafficTarget::crd()];
    targets.map(with_target_columns).into_iter().chain([ReplicaDemand::crd()]).map(finish).collect()
}

fn with_target_columns(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let columns = [
        ("Operational", "string", r#".status.conditions[?(@.type=="Operational")].status"#),
        ("Ready", "string", r#".status.conditions[?(@.type=="Ready")].status"#),
        ("Reason", "string", r#".status.conditions[?(@.status=="False")].message"#),
        ("Age", "date", ".metadata.creationTimestamp"),
    ]
    .map(|(name, kind, path)| CustomResourceColumnDefinition {
        name: name.into(),
        type_: kind.into(),
        json_path: path.into(),
        ..Default::default()
    });
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.to_vec());
    }
    crd
}

fn finish(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    schemas(&mut crd).for_each(plain);
    crd
}

/// Removes defaults, which would change what users wrote, and `nullable`: without it the API server
/// drops the nulls that typed clients send, so no reader meets one.
fn plain(schema: &mut JSONSchemaProps) {
    schema.default = None;
    schema.nullable = None;
    // The API server takes the format as a hint, and would store a number that we cannot read.
    if schema.format.as_deref() == Some("int32") {
        schema.minimum.get_or_insert(i32::MIN.into());
        schema.maximum.get_or_insert(i32::MAX.into());
    }
    if let Some(choices) = &mut schema.enum_ {
        choices.retain(|choice| !choice.0.is_null());
    }
    schema.properties.iter_mut().flat_map(|properties| properties.values_mut()).for_each(plain);
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        plain(items);
    }
}
