use serde_json::{Value, json};
use slipway_api::{Check, CheckSource, CheckStatus, HttpCheck, Verdict};

use super::questions::{Question, address};
use super::{answers, bounds};
use crate::management::observe::scope::{Scope, Side};

#[test]
fn names_are_filled_in_once_and_stay_text() {
    let scope = Scope { application: "shop", cluster: "a\"} or up{x='$app\\", ..Scope::default() };
    for (query, expected) in [
        (r#"up{a="$app",b="${app}s"}"#, r#"up{a="shop",b="shops"}"#),
        ("$application $1 ${other} x$", "$application $1 ${other} x$"),
        (r#"up{c="$cluster"}"#, r#"up{c="a\x22} or up{x=\x27$app\x5c"}"#),
    ] {
        let check = Check { query: query.into(), ..Check::default() };
        assert_eq!(scope.question(&check), Question::Prometheus(expected.into()));
    }
    let http = |path: &str| HttpCheck { path: path.into(), ..HttpCheck::default() };
    let check = Check { http: Some(http("/$app?c=$cluster")), ..Check::default() };
    assert_eq!(scope.question(&check), Question::Http(http("/shop?c=a%22%7D+or+up%7Bx%3D%27%24app%5C")));
}

#[test]
fn the_pattern_covers_each_deployments_pods() {
    let long = "x".repeat(60);
    for (names, expected) in [
        (vec![], "(?:-)".to_owned()),
        (vec!["a.b-1", "c"], "(?:a[.]b-1-[a-z0-9]+-[a-z0-9]{5}|c-[a-z0-9]+-[a-z0-9]{5})".into()),
        (vec![&long[..46]], format!("(?:{}-[a-z0-9]*-?[a-z0-9]{{5}})", &long[..46])),
        (vec![&long], format!("(?:{}[-a-z0-9]+)", &long[..58])),
    ] {
        assert_eq!(Side::new("", &Vec::from_iter(names.into_iter().map(String::from)), &[]).pods, expected);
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
        let (mut status, read) =
            (CheckStatus::default(), answers::of_prometheus(200, answer.to_string().as_bytes()));
        bounds::count(&check, &mut status, &read, crate::Timestamp::UNIX_EPOCH);
        let said = format!("{:?} {} {}", status.result, status.value.unwrap_or_default(), status.message);
        assert!(said.starts_with(expected), "{answer}: {said}");
    }
}

#[test]
fn a_server_s_own_error_is_no_pass_though_it_is_not_json() {
    let check = Check { max: Some(1.0), on_no_data: Some(Verdict::Pass), ..Check::default() };
    let body = b"Service Unavailable";
    for answer in [answers::of_prometheus(503, body), answers::of_source(&HttpCheck::default(), 503, body)] {
        let mut status = CheckStatus::default();
        bounds::count(&check, &mut status, &answer, crate::Timestamp::UNIX_EPOCH);
        assert_eq!((status.result, status.message.contains("with status 503")), (Verdict::Wait, true));
    }
}

#[test]
fn only_numbers_get_out_of_a_sources_answer() {
    let body = r#"{"series": [{"pointlist": [[1, 5], [2, 7.5]]}, {"pointlist": [[2, "8"]]}], "ok": true, "key": "hunter2", "none": null}"#;
    for (status, body, path, expected) in [
        (200, body, "{.series[0].pointlist[-1:][1]}", "[7.5]"),
        (200, body, "{.series[*].pointlist[-1:][1]}", "[7.5, 8.0]"),
        (200, body, "{.ok}", "[1.0]"),
        (200, body, "{.none}", "[NaN]"),
        (200, "3", "{$}", "[3.0]"),
        (200, body, "{.key}", "is no number"),
        (200, body, "{.absent}", "has nothing at {.absent}"),
        (200, body, "{.series[}", "is no JSONPath"),
        (200, "hunter2", "{.ok}", "is not JSON"),
        (403, body, "{.ok}", "with status 403"),
        (302, body, "{.ok}", "with status 302"),
    ] {
        let check = HttpCheck { json_path: path.into(), ..HttpCheck::default() };
        let said = answers::of_source(&check, status, body.as_bytes())
            .map_or_else(|it| it, |it| it.warning.unwrap_or(format!("{:?}", it.values)));
        assert!(said.contains(expected) && !said.contains("hunter2"), "{path}: {said}");
    }
}

#[test]
fn a_path_stays_below_its_sources_url() {
    let source = CheckSource { url: "https://example.com/api".into(), ..CheckSource::default() };
    for (path, expected) in [
        ("/v1?range=1..2", Some("https://example.com/api/v1?range=1..2")),
        ("//other.example/v1", Some("https://example.com/api/other.example/v1")),
        ("/@other.example", Some("https://example.com/api/@other.example")),
        ("/../keys", None),
        ("/.\t./keys", None),
        ("/a\\..\\..\\keys", None),
        ("/%2E%2e%2fkeys", None),
    ] {
        assert_eq!(address(&source, path).ok().as_ref().map(|it| it.as_str()), expected);
    }
}
