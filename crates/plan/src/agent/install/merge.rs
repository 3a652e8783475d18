//! Gives a live object a chart's form, and leaves what others have added.

use k8s_openapi::ByteString;
use serde_json::{Map, Value, json};
use slipway_api::rendered::Rendered;
use slipway_api::{annotation, role};

/// Deeper maps are replaced whole. It keeps the list of fields short.
const MAX_DEPTH: usize = 6;

/// The object as it is created: with a list of its fields, though not of their values.
pub fn dressed(rendered: &Value) -> Value {
    fn keys(value: &Value, depth: usize) -> Value {
        let Some(map) = value.as_object().filter(|_| depth < MAX_DEPTH) else { return 0.into() };
        map.iter()
            .filter(|(_, it)| !it.is_null())
            .map(|(key, it)| (key.clone(), keys(it, depth + 1)))
            .collect()
    }
    let mut dressed = plain(rendered);
    let fields = keys(&dressed, 0).to_string();
    if dressed["metadata"]["annotations"].is_object() || dressed["metadata"]["annotations"].is_null() {
        dressed["metadata"]["annotations"][annotation::FIELDS] = fields.into();
    }
    dressed
}

/// Without what the API server would drop or convert.
fn plain(rendered: &Value) -> Value {
    let mut plain = rendered.clone();
    remove(&mut plain, "", "status");
    remove(&mut plain, "/metadata", "creationTimestamp");
    // Charts also give one to what has none.
    remove(&mut plain, "/metadata", "namespace");
    if rendered.is("", "Secret") && (plain["data"].is_object() || plain["data"].is_null()) {
        let texts = rendered["stringData"].as_object().into_iter().flatten();
        for (key, text) in texts.filter_map(|(key, text)| Some((key, text.as_str()?))) {
            plain["data"][key] = json!(ByteString(text.into()));
        }
        remove(&mut plain, "", "stringData");
    }
    plain
}

fn remove(object: &mut Value, pointer: &str, key: &str) {
    object.pointer_mut(pointer).and_then(Value::as_object_mut).map(|map| map.remove(key));
}

/// What of the rendered form is ours to write over `live`.
fn claim(mut wanted: Value, live: &Value) -> Value {
    if wanted.is_task() {
        remove(&mut wanted, "", "spec");
    } else if wanted.is("", "PersistentVolumeClaim") {
        let size = |claim: &Value| quantity(&claim["spec"]["resources"]["requests"]["storage"]);
        let grows = size(&wanted) > size(live) && live["status"]["phase"] == "Bound";
        wanted["spec"] = if grows { json!({"resources": wanted["spec"]["resources"]}) } else { json!({}) };
    } else if wanted.role() == Some(role::STATEFUL) {
        remove(&mut wanted, "/spec", "template");
    } else if wanted.is_shifted() {
        remove(&mut wanted, "/spec", "selector");
    } else if wanted.is_stepped() {
        ["replicas", "selector"].into_iter().for_each(|key| remove(&mut wanted, "/spec", key));
        remove(&mut wanted, "/metadata/annotations", annotation::CHART_REPLICAS);
        let selected = live["spec"]["selector"]["matchLabels"].as_object().into_iter().flat_map(Map::keys);
        selected.for_each(|key| remove(&mut wanted, "/spec/template/metadata/labels", key));
    }
    wanted
}

/// `live` with the rendered fields set, and those removed that only an earlier chart had.
pub fn merged(rendered: &Value, live: &Value) -> Value {
    let mut earlier: Value =
        live.annotation(annotation::FIELDS).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
    let wanted = claim(dressed(rendered), live);
    if rendered.is_task() || rendered.is("", "PersistentVolumeClaim") {
        remove(&mut earlier, "", "spec");
    }
    // A count that the chart no longer sets is an autoscaler's from now on.
    remove(&mut earlier, "/spec", "replicas");
    let mut next = live.clone();
    if rendered.role() == Some(role::STATEFUL) {
        remove(&mut earlier, "/spec", "template");
    } else if rendered.is_shifted() {
        remove(&mut earlier, "/spec", "selector");
    } else if rendered.is("", "Service") {
        remove(&mut next, "/spec", "selector");
    }
    overlay(&mut next, &wanted, &earlier);
    next
}

/// `live` with outside edits undone, if there are any.
pub fn repaired(rendered: &Value, live: &Value) -> Option<Value> {
    let mut wanted = claim(plain(rendered), live);
    if live.annotation(annotation::ROUTED).is_some() {
        remove(&mut wanted, "/spec", "rules");
    }
    (!covers(live, &wanted)).then(|| {
        let mut next = live.clone();
        overlay(&mut next, &wanted, &Value::Null);
        next
    })
}

/// Whether it differs in what cannot be changed, and holds no data that would be lost with it.
pub fn must_be_made_anew(rendered: &Value, live: &Value) -> bool {
    let wanted = plain(rendered);
    let is_frozen = live["immutable"] == true && (rendered.is("", "ConfigMap") || rendered.is("", "Secret"));
    let differs = |field: &str| !covers(&live[field], &wanted[field]);
    (rendered.is_task() && differs("spec"))
        || (is_frozen
            && ["data", "binaryData", "immutable"]
                .iter()
                .any(|it| differs(it) || !covers(&wanted[it], &live[it])))
        || (rendered.is("", "Secret") && differs("type"))
        || (rendered.kind().ends_with("RoleBinding") && differs("roleRef"))
}

fn overlay(live: &mut Value, wanted: &Value, earlier: &Value) {
    let (Some(map), Some(entries)) = (live.as_object_mut(), wanted.as_object()) else {
        *live = wanted.clone();
        return;
    };
    for (key, inner) in earlier.as_object().into_iter().flatten().filter(|(key, _)| wanted[*key].is_null()) {
        match map.get_mut(key).filter(|it| it.is_object() && inner.is_object()) {
            Some(shared) => {
                overlay(shared, &json!({}), inner);
                map.retain(|other, value| other != key || !is_blank(value));
            }
            None => _ = map.remove(key),
        }
    }
    for (key, value) in entries.iter().filter(|(_, value)| !value.is_null()) {
        let slot = map.entry(key).or_insert(Value::Null);
        // The defaults of one kind of strategy are invalid for another.
        let is_other_kind = key.to_lowercase().ends_with("strategy")
            && value["type"].is_string()
            && value["type"] != slot["type"];
        if is_other_kind || earlier[key] == 0 {
            *slot = Value::Null;
        }
        // The server fills in an address that the chart leaves empty.
        if !(key == "clusterIP" && value == "") {
            overlay(slot, value, &earlier[key]);
        }
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_blank),
        Value::Array(items) => items.is_empty(),
        other => other.is_null() || other == "" || other == 0 || other == false,
    }
}

/// Whether `live` has all that `wanted` sets, allowing for the API server's defaults and spellings.
pub fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (_, Value::Null) => true,
        (Value::Null, _) => is_blank(wanted),
        (_, Value::Object(entries)) => entries.iter().all(|(key, value)| {
            let is_amount = ["limits", "requests", "hard"].contains(&key.as_str()) || key == "target";
            let same_amounts = |amounts: &Map<_, _>| {
                amounts.iter().all(|(name, it): (&String, _)| {
                    covers(&live[key][name], it) || same_quantity(&live[key][name], it)
                })
            };
            covers(&live[key], value)
                || (is_amount && value.as_object().is_some_and(same_amounts))
                || (key == "sizeLimit" && same_quantity(&live[key], value))
                || (value == "" && DEFAULTED.contains(&key.as_str()))
        }),
        (Value::Array(have), Value::Array(want)) => {
            have.len() == want.len() && have.iter().zip(want).all(|(have, want)| covers(have, want))
        }
        (Value::Number(have), Value::Number(want)) => have.as_f64() == want.as_f64(),
        _ => live == wanted,
    }
}

/// Fields that charts often leave empty, and the API server then fills.
const DEFAULTED: [&str; 5] = ["clusterIP", "imagePullPolicy", "schedulerName", "sessionAffinity", "type"];

fn same_quantity(one: &Value, other: &Value) -> bool {
    quantity(one).zip(quantity(other)).is_some_and(|(one, other)| (one - other).abs() <= one.abs() * 1e-9)
}

fn quantity(value: &Value) -> Option<f64> {
    let Some(text) = value.as_str() else { return value.as_f64() };
    let number = text.trim_end_matches(char::is_alphabetic);
    let unit = &text[number.len()..];
    let power = |letter: &str| {
        ["", "K", "M", "G", "T", "P", "E"].iter().position(|it| *it == letter).map(|it| it as i32)
    };
    let scale = match (unit, unit.strip_suffix('i')) {
        ("m", _) => 1e-3,
        (_, Some(letter)) => 1024_f64.powi(power(letter)?),
        _ => 1000_f64.powi(power(&unit.to_uppercase())?),
    };
    Some(number.parse::<f64>().ok()? * scale)
}
