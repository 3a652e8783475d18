//! Reads what Prometheus and other sources answer.

use std::collections::BTreeMap;

use serde_json::Value;
use slipway_api::HttpCheck;
use slipway_api::rendered::items;

use super::questions::SERIES_LABEL;
use crate::common::json_path;
use crate::management::observe::answers::Answer;

const NO_NUMBER: &str = "a series has no plain value";

/// Of `/api/v1/query`.
pub fn of_prometheus(status: u16, body: &[u8]) -> Result<Answer, String> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let (mut answer, result) = (without_series(&reply), &reply["data"]["result"]);
    match reply["data"]["resultType"].as_str() {
        _ if reply["error"].is_string() => {}
        Some("vector") => items(result).iter().try_for_each(|it| add(&mut answer, it, &it["value"]))?,
        Some("scalar") => add(&mut answer, &Value::Null, result)?,
        Some(_) => return Err(
            "the query gives neither an instant vector nor a scalar; wrap a range in a function such as rate"
                .into(),
        ),
        None if status >= 400 => return Ok(refusal(of_a_stranger(status, body))),
        None => return Err(of_a_stranger(status, body)),
    }
    Ok(answer)
}

/// Of `/api/v1/query_range`: for each second with a sample, what a query would have been answered then.
pub fn over_time(status: u16, body: &[u8]) -> Result<BTreeMap<i64, Answer>, String> {
    let reply: Value = serde_json::from_slice(body).unwrap_or_default();
    let empty = without_series(&reply);
    if empty.is_partial {
        return Err(empty.warning.unwrap_or("the answer is partial".into()));
    }
    let mut answers = BTreeMap::new();
    for series in reply["data"]["result"].as_array().ok_or_else(|| of_a_stranger(status, body))? {
        for sample in items(&series["values"]) {
            let time = sample[0].as_f64().ok_or(NO_NUMBER)? as i64;
            add(answers.entry(time).or_insert_with(|| empty.clone()), series, sample)?;
        }
    }
    Ok(answers)
}

fn without_series(reply: &Value) -> Answer {
    // That is how a server with a store down refuses to give a part.
    let error = reply["error"].as_str().map(|it| format!("Prometheus says: {it:.300}"));
    let warning = reply["warnings"][0].as_str().map(|it| format!("Prometheus warns: {it:.300}"));
    Answer {
        is_partial: error.is_some() || reply["isPartial"] == true,
        warning: error.or(warning),
        ..Answer::default()
    }
}

/// Unlike an empty answer, it never passes.
fn refusal(cause: String) -> Answer {
    Answer { is_partial: true, warning: Some(cause), ..Answer::default() }
}

fn add(answer: &mut Answer, series: &Value, sample: &Value) -> Result<(), String> {
    let value = sample[1].as_str().and_then(|it| it.parse().ok()).ok_or(NO_NUMBER)?;
    answer.values.push(value);
    answer.named.extend(series["metric"][SERIES_LABEL].as_str().map(|name| (name.into(), value)));
    Ok(())
}

fn of_a_stranger(status: u16, body: &[u8]) -> String {
    format!(
        "the answer, with status {status}, is not that of a Prometheus; check the Cluster's spec.prometheus and its headers: {:.200}",
        String::from_utf8_lossy(body).trim()
    )
}

/// Only numbers get out, since a tenant chooses the path and the operator's credential opens it.
pub fn of_source(check: &HttpCheck, status: u16, body: &[u8]) -> Result<Answer, String> {
    let (HttpCheck { source, json_path: path, .. }, is_success) = (check, (200..300).contains(&status));
    if !is_success {
        return Ok(refusal(format!(
            "the source {source:?} answers with status {status}; check the path, and the source's Secret"
        )));
    }
    let document: Value = serde_json::from_slice(body)
        .map_err(|_| format!("the answer of the source {source:?} is not JSON; check the path"))?;
    let found = json_path::find(&document, path.trim_matches(['{', '}']))
        .ok_or_else(|| format!("{path} is no JSONPath; write it like {{.series[0].value}}"))?;
    if found.is_empty() {
        return Err(format!("the answer of the source {source:?} has nothing at {path}"));
    }
    let number = |found: &Value| match found {
        Value::Null => Some(f64::NAN),
        Value::Bool(holds) => Some(u8::from(*holds).into()),
        Value::String(text) => text.trim().parse().ok(),
        other => other.as_f64(),
    };
    let values: Option<_> = found.into_iter().map(number).collect();
    let values = values
        .ok_or_else(|| format!("what the source {source:?} has at {path} is no number; correct jsonPath"))?;
    Ok(Answer { values, ..Answer::default() })
}
