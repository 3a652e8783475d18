use std::sync::Arc;

use serde_json::json;
use slipway_api::{CapacityTarget, CapacityTargetStatus};

use super::*;

#[test]
fn names_are_filled_in_once_and_stay_text() {
    let variables = [("app", "shop"), ("cluster", "a\"} or up{x='$app\\")];
    for (query, expected) in [
        (r#"up{a="$app",b="${app}s"}"#, r#"up{a="shop",b="shops"}"#),
        ("$application $1 ${other} x$", "$application $1 ${other} x$"),
        (r#"up{c="$cluster"}"#, r#"up{c="a\x22} or up{x=\x27$app\x5c"}"#),
    ] {
        assert_eq!(fill(query, &variables), expected);
    }
}

#[test]
fn the_pattern_covers_each_deployments_pods() {
    let long = "x".repeat(60);
    for (names, expected) in [
        (vec![], "(?:-)".to_owned()),
        (vec!["a.b-1", "c"], "(?:a[.]b-1-[a-z0-9]+-[a-z0-9]{5}|c-[a-z0-9]+-[a-z0-9]{5})".into()),
        (vec![&long], format!("(?:{}[-a-z0-9]+)", &long[..58])),
    ] {
        let status = CapacityTargetStatus {
            deployments: names.into_iter().map(Into::into).collect(),
            ..Default::default()
        };
        let capacity = Some(Arc::new(CapacityTarget { status: Some(status), ..Default::default() }));
        assert_eq!(pod_pattern(&Targets { capacity, ..Targets::default() }), expected);
    }
}

#[test]
fn only_values_within_the_bounds_pass_unless_the_check_says_otherwise() {
    let vector = |values: &[&str]| json!({"data": {"resultType": "vector", "result": Vec::from_iter(values.iter().map(|it| json!({"value": [0, it]})))}});
    let with = |key: &str, value, mut answer: Value| {
        answer[key] = value;
        answer
    };
    let partial = |values| with("isPartial", json!(true), vector(values));
    for (answer, on_no_data, expected) in [
        (partial(&["0"]), None, "Wait  the answer is partial"),
        (partial(&["0"]), Some(Verdict::Pass), "Wait  the answer is partial"),
        (partial(&[]), Some(Verdict::Pass), "Wait  the answer is partial"),
        (partial(&["7"]), Some(Verdict::Pass), "Fail 7 7 is above"),
        (json!({"error": "a store is down"}), Some(Verdict::Pass), "Wait  Prometheus says: a store is down"),
        (partial(&["0"]), Some(Verdict::Fail), "Fail  the answer is partial"),
        (with("isPartial", json!(false), vector(&["0"])), None, "Pass 0 "),
        (with("warnings", json!(["slow"]), vector(&["0"])), None, "Pass 0 Prometheus warns: slow"),
        (vector(&["1"]), None, "Pass 1 "),
        (vector(&["0.5", "0.9"]), None, "Pass 0.9 "),
        (vector(&["0.5", "7", "2"]), None, "Fail 7 7 is above the maximum of 1"),
        (vector(&["2.50000083"]), None, "Fail 2.50000083 2.5 is above the maximum of 1"),
        (vector(&["1.00001"]), None, "Fail 1.00001 1.00001 is above the maximum of 1"),
        (vector(&["-1"]), None, "Fail -1 -1 is below the minimum of 0"),
        (vector(&["+Inf"]), None, "Fail inf inf is above"),
        (vector(&["NaN", "2"]), Some(Verdict::Pass), "Fail 2"),
        (vector(&["NaN", "1"]), None, "Wait  the query gives NaN"),
        (vector(&[]), None, "Wait  the query finds no series"),
        (vector(&[]), Some(Verdict::Fail), "Fail  the query finds no series"),
        (vector(&[]), Some(Verdict::Pass), "Pass  the query finds no series"),
        (json!({"data": {"resultType": "scalar", "result": [0, "0.25"]}}), None, "Pass 0.25"),
        (json!({"data": {"resultType": "matrix", "result": []}}), None, "Wait  the query gives neither"),
        (
            json!({"data": {"resultType": "vector", "result": [{"histogram": []}]}}),
            None,
            "Wait  a series has no",
        ),
        (json!({"status": "error", "error": "parse error"}), None, "Wait  Prometheus says: parse error"),
        (
            json!("no org id"),
            None,
            "Wait  the answer, with status 200, is not that of a Prometheus; check the Cluster's spec.prometheus and its headers: \"no org id",
        ),
        (json!("<html>"), None, "Wait  the answer, with status 200"),
    ] {
        let check = Check { min: Some(0.0), max: Some(1.0), on_no_data, ..Check::default() };
        let ticket = Ticket {
            release: String::new(),
            visit: 0,
            cluster: String::new(),
            check: String::new(),
            number: 1,
        };
        let measurement = Measurement {
            ticket,
            time: crate::Timestamp::UNIX_EPOCH,
            answer: read(200, answer.to_string().as_bytes()),
        };
        let status = count(&check, CheckStatus::default(), &measurement);
        let said = format!("{:?} {} {}", status.result, status.value.unwrap_or_default(), status.message);
        assert!(said.starts_with(expected), "{answer}: {said}");
    }
}
