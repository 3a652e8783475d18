//! Whether a cluster's CRDs know every field that this program does.

use anyhow::Result;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client};
use serde_json::Value;
use slipway_api::Meta;
use slipway_api::crds::schema;
use slipway_api::meta::join;

use super::finding::{Grade, Outcome};
use crate::hub::explain;

pub async fn check(client: &Client, ours: Vec<CustomResourceDefinition>, remedy: &str) -> Result<Outcome> {
    let mut lacking = Vec::new();
    for crd in &ours {
        let kind = &crd.spec.names.kind;
        match Api::<CustomResourceDefinition>::all(client.clone())
            .get_opt(crd.name())
            .await
            .map_err(explain)?
        {
            Some(live) => lacking.extend(missing_fields(kind, &schema(crd), &schema(&live))),
            None => lacking.push(kind.clone()),
        }
    }
    Ok(match lacking.is_empty() {
        true => Grade::Good.saying(format!("all {} are current", ours.len())),
        false => Grade::Broken.saying(format!("they lack {:.200}; {remedy}", join(lacking))),
    })
}

fn missing_fields(path: &str, ours: &Value, live: &Value) -> Vec<String> {
    if !ours["items"].is_null() {
        return missing_fields(path, &ours["items"], &live["items"]);
    }
    let of_field = |(name, ours): (&String, &Value)| match &live["properties"][name] {
        Value::Null => vec![format!("{path}.{name}")],
        live => missing_fields(&format!("{path}.{name}"), ours, live),
    };
    ours["properties"].as_object().into_iter().flatten().flat_map(of_field).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_older_schema_lacks_fields_and_a_newer_one_none() {
        let older = json!({"properties": {"steps": {"items": {"properties": {"name": {}}}}}});
        let newer = json!({"properties": {"once": {"properties": {"a": {}}}, "steps": {"items": {"properties": {"name": {}, "weight": {}}}}}});
        assert_eq!(missing_fields("Kind", &newer, &older), ["Kind.once", "Kind.steps.weight"]);
        assert_eq!(missing_fields("Kind", &older, &newer), [""; 0]);
    }
}
