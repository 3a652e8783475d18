//! What is asked of Prometheus, and what its answer means.

#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::Value;
use slipway_api::rendered::items;
use slipway_api::{Check, CheckStatus, Verdict, duration};

use crate::management::observe::answers::{Answer, Measurement, Ticket};
use crate::management::observe::targets::Targets;

/// For one query.
pub const TIMEOUT: Duration = Duration::from_secs(10);
/// How many values a status keeps.
const RECENT: usize = 20;
const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);
/// Kubernetes cuts a pod's name here, before it adds five random characters.
const POD_PREFIX: usize = 58;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub ticket: Ticket,
    pub text: String,
}

/// With these, Thanos and VictoriaMetrics answer in whole or not at all. Prometheus ignores them.
pub const WHOLE_ANSWERS: [(&str, &str); 2] = [("partial_response", "false"), ("deny_partial_response", "1")];

pub(crate) fn interval(check: &Check) -> Duration {
    let given = check.interval.as_deref().and_then(|text| duration::parse(text).ok());
    given.unwrap_or(DEFAULT_INTERVAL).max(Duration::from_secs(1))
}

/// Fills in `$name` and `${name}`, escaped for a quoted string. Any other `$` is PromQL's own.
pub(crate) fn fill(query: &str, variables: &[(&str, &str)]) -> String {
    let mut parts = query.split('$');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let word =
            part.split_at(part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len()));
        let (name, rest) = part.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or(word);
        match variables.iter().find(|(known, _)| *known == name) {
            Some((_, value)) => {
                let escape = |c: char| {
                    if "\\\"'`\n".contains(c) { format!("\\x{:02x}", u32::from(c)) } else { c.into() }
                };
                filled.extend(value.chars().map(escape).chain([rest.into()]));
            }
            None => filled.extend(["$", part]),
        }
    }
    filled
}

/// A regular expression for the names of the pods that run a Release. With none, it matches no name.
pub(crate) fn pod_pattern(targets: &Targets) -> String {
    let deployments = targets.capacity.iter().flat_map(|it| &it.status).flat_map(|it| &it.deployments);
    let sets = targets.installation.iter().flat_map(|it| &it.status).flat_map(|it| &it.members);
    let of_deployment = |name: &String| match name.get(..POD_PREFIX - 12) {
        None => format!("{name}-[a-z0-9]+-[a-z0-9]{{5}}"),
        Some(_) => format!("{:.POD_PREFIX$}[-a-z0-9]+", format!("{name}-")),
    };
    let names =
        Vec::from_iter(deployments.map(of_deployment).chain(sets.flat_map(|set| set.updated_pods.clone())));
    format!("(?:{})", if names.is_empty() { "-".into() } else { names.join("|").replace('.', "[.]") })
}

/// Reads an answer of `/api/v1/query`.
pub fn read(status: u16, body: &[u8]) -> Result<Answer, String> {
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    // That is how a server with a store down refuses to give a part.
    if let Some(error) = answer["error"].as_str() {
        let warning = Some(format!("Prometheus says: {error:.300}"));
        return Ok(Answer { values: Vec::new(), is_partial: true, warning });
    }
    Ok(Answer {
        values: values(status, &answer, body)?,
        is_partial: answer["isPartial"] == true,
        warning: answer["warnings"][0].as_str().map(|it| format!("Prometheus warns: {it:.300}")),
    })
}

fn values(status: u16, answer: &Value, body: &[u8]) -> Result<Vec<f64>, String> {
    let number = |sample: &Value| {
        sample[1].as_str().and_then(|it| it.parse().ok()).ok_or("a series has no plain value".to_owned())
    };
    match answer["data"]["resultType"].as_str() {
        Some("vector") => items(&answer["data"]["result"]).iter().map(|it| number(&it["value"])).collect(),
        Some("scalar") => Ok(vec![number(&answer["data"]["result"])?]),
        Some(_) => Err(
            "the query gives neither an instant vector nor a scalar; wrap a range in a function such as rate"
                .into(),
        ),
        _ => Err(format!(
            "the answer, with status {status}, is not that of a Prometheus; check the Cluster's spec.prometheus and its headers: {:.200}",
            String::from_utf8_lossy(body).trim()
        )),
    }
}

/// To four digits, unless that would hide on which side of its bound it is.
fn beside(value: f64, bound: f64) -> f64 {
    let rounded = format!("{value:.3e}").parse().unwrap_or(value);
    if rounded.partial_cmp(&bound) == value.partial_cmp(&bound) { rounded } else { value }
}

/// The status after one more measurement.
pub(crate) fn count(check: &Check, before: CheckStatus, measurement: &Measurement) -> CheckStatus {
    let (min, max) = (check.min.unwrap_or(f64::NEG_INFINITY), check.max.unwrap_or(f64::INFINITY));
    let answer = measurement.answer.as_ref().ok();
    let values = answer.map_or(&[][..], |it| &it.values);
    let excess = |value: &f64| (min - value).max(value - max);
    let worst =
        values.iter().copied().filter(|it| !it.is_nan()).max_by(|a, b| excess(a).total_cmp(&excess(b)));
    let no_data = |why: &str| (check.on_no_data.unwrap_or_default(), None, why.to_owned());
    let (result, value, message) = match (worst, &measurement.answer) {
        (Some(value), _) if value > max => {
            (Verdict::Fail, worst, format!("{} is above the maximum of {max}", beside(value, max)))
        }
        (Some(value), _) if value < min => {
            (Verdict::Fail, worst, format!("{} is below the minimum of {min}", beside(value, min)))
        }
        (_, Ok(Answer { is_partial: true, warning, .. })) => {
            let verdict = check.on_no_data.filter(|it| *it == Verdict::Fail).unwrap_or(Verdict::Wait);
            let why = "the answer is partial, since the server cannot reach all its data";
            (verdict, None, if warning.is_some() && values.is_empty() { String::new() } else { why.into() })
        }
        (_, Err(error)) => no_data(error),
        _ if values.iter().any(|it| it.is_nan()) => no_data("the query gives NaN"),
        (None, _) => no_data("the query finds no series"),
        _ => (Verdict::Pass, worst, String::new()),
    };
    let said =
        Some(message).filter(|it| !it.is_empty()).into_iter().chain(answer.and_then(|it| it.warning.clone()));
    let message = Vec::from_iter(said).join("; ");
    let time = Some(Time(measurement.time));
    let value = value.map(|value| value.to_string());
    let kept = &before.recent[before.recent.len().saturating_sub(RECENT - 1)..];
    CheckStatus {
        result,
        recent: [kept, &[value.clone().unwrap_or_default()]].concat(),
        value,
        message,
        measurements: measurement.ticket.number,
        failures: before.failures.saturating_add((result == Verdict::Fail).into()),
        waiting_since: before.waiting_since.or(time.clone()).filter(|_| result == Verdict::Wait),
        time,
        ..before
    }
}
