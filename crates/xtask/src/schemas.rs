//! JSON Schemas of the kinds that people write, for their editors.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

pub const KINDS: [&str; 4] = ["Application", "Cluster", "RolloutBlock", "Strategy"];

pub fn of(crd: &CustomResourceDefinition) -> String {
    let mut schema = slipway_api::crds::schema(crd);
    close(&mut schema);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"const": slipway_api::API_VERSION});
    fields["kind"] = json!({"const": crd.spec.names.kind});
    (fields["metadata"], fields["status"]) = (json!({"type": "object"}), json!({"type": "object"}));
    format!("{schema:#}\n")
}

/// An API server refuses unknown fields without being told to, and an editor knows none of its extensions.
fn close(schema: &mut Value) {
    if schema["x-kubernetes-int-or-string"] == true {
        schema["type"] = json!(["integer", "string"]);
    }
    if schema["properties"].is_object() && schema["x-kubernetes-preserve-unknown-fields"] != true {
        schema["additionalProperties"] = false.into();
    }
    for (key, inner) in schema.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "properties" => inner.as_object_mut().into_iter().flatten().for_each(|(_, field)| close(field)),
            "items" | "additionalProperties" => close(inner),
            _ => {}
        }
    }
    schema
        .as_object_mut()
        .into_iter()
        .for_each(|it| it.retain(|key, _| !key.starts_with("x-") && key != "format"));
}
