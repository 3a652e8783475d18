//! Spells a rendered object as the API server stores it when Helm sends it.

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use slipway_api::rendered::Rendered;

pub fn as_stored(rendered: &Value) -> Value {
    let mut object = rendered.clone();
    respell(&mut object, "");
    remove(&mut object, "", "status");
    remove(&mut object, "/metadata", "creationTimestamp");
    // Charts also give one to what has none.
    remove(&mut object, "/metadata", "namespace");
    let text_maps: &[_] = match (rendered.group(), rendered.kind()) {
        ("", "ConfigMap" | "Secret") => &["/data", "/stringData"],
        ("", "Service") => &["/spec/selector"],
        _ => &[],
    };
    text_maps.iter().for_each(|pointer| object.pointer_mut(pointer).into_iter().for_each(empty_for_null));
    // Server-side apply would never remove a key that came in as `stringData`.
    if rendered.is("", "Secret") && (object["data"].is_object() || object["data"].is_null()) {
        for (key, value) in
            remove(&mut object, "", "stringData").iter().filter_map(Value::as_object).flatten()
        {
            let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
            object["data"][key] = json!(ByteString(text.into()));
        }
    }
    object
}

pub(super) fn remove(object: &mut Value, pointer: &str, key: &str) -> Option<Value> {
    object.pointer_mut(pointer)?.as_object_mut()?.remove(key)
}

/// `field` is the key under which the value stands.
fn respell(value: &mut Value, field: &str) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| respell(item, "")),
        Value::Object(map) => {
            for (key, inner) in map {
                match (field, key.as_str()) {
                    ("metadata", "labels" | "annotations")
                    | ("spec", "nodeSelector")
                    | (_, "matchLabels") => empty_for_null(inner),
                    _ => respell(inner, key),
                }
            }
        }
        // Templates print a large whole number as `1e+06`.
        Value::Number(number) if number.is_f64() => {
            let whole = number.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 2_f64.powi(63));
            whole.into_iter().for_each(|whole| *number = (whole as i64).into());
        }
        _ => {}
    }
}

fn empty_for_null(texts: &mut Value) {
    texts
        .as_object_mut()
        .into_iter()
        .flatten()
        .filter(|(_, it)| it.is_null())
        .for_each(|(_, it)| *it = "".into());
}
