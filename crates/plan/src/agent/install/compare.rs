//! Compares a live object with a rendered one.

use serde_json::{Map, Value};
use slipway_api::rendered::Rendered;

use super::spelling::as_stored;

/// Whether it differs in what cannot be changed, and holds no data that would be lost with it.
pub fn must_be_made_anew(rendered: &Value, live: &Value) -> bool {
    let wanted = as_stored(rendered);
    let is_frozen = live["immutable"] == true && (rendered.is("", "ConfigMap") || rendered.is("", "Secret"));
    let differs = |field: &str| !covers(&live[field], &wanted[field]);
    (rendered.is_task() && differs("spec"))
        || (is_frozen
            && ["data", "binaryData", "immutable"]
                .iter()
                .any(|it| differs(it) || !covers(&wanted[it], &live[it])))
        || (rendered.is("", "Secret") && type_of(live) != type_of(&wanted))
        || (rendered.kind().ends_with("RoleBinding") && differs("roleRef"))
}

fn type_of(secret: &Value) -> &str {
    secret["type"].as_str().filter(|it| !it.is_empty()).unwrap_or("Opaque")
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
const DEFAULTED: [&str; 13] = [
    "apiGroup",
    "apiVersion",
    "clusterIP",
    "dnsPolicy",
    "imagePullPolicy",
    "podManagementPolicy",
    "protocol",
    "schedulerName",
    "scheme",
    "sessionAffinity",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "type",
];

fn same_quantity(one: &Value, other: &Value) -> bool {
    quantity(one).zip(quantity(other)).is_some_and(|(one, other)| (one - other).abs() <= one.abs() * 1e-9)
}

pub(crate) fn quantity(value: &Value) -> Option<f64> {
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
