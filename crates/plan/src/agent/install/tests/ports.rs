use serde_json::{Value, json};
use slipway_api::rendered::{Rendered, items, target_port};
use slipway_api::{annotation, label};

use crate::agent::install::ports::{Neighbour, shared, with_node_ports};

/// `name:port>target …` for the Service, and `name:port …` for the pods.
fn release(service: &str, pods: &str) -> [Value; 2] {
    let value = |text: &str| text.parse::<u16>().map_or(json!(text), |number| json!(number));
    let port = |text: &str| {
        let (name, rest) = text.split_once(':').unwrap_or(("", text));
        let (port, target) = rest.split_once('>').unwrap_or((rest, rest));
        let name = Some(name).filter(|it| !it.is_empty());
        json!({"name": name, "port": value(port), "containerPort": value(port), "targetPort": value(target)})
    };
    let ports = |text: &str| Vec::from_iter(text.split_whitespace().map(port));
    let pod = json!({"metadata": {"labels": {"a": "1"}}, "spec": {"containers": [{"ports": ports(pods)}]}});
    [
        json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"labels": {label::LB: label::LB_PRODUCTION}},
            "spec": {"type": "NodePort", "selector": {"a": "1"}, "ports": ports(service)},
        }),
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"annotations": {annotation::CHART_REPLICAS: "1"}}, "spec": {"template": pod},
        }),
    ]
}

fn shown(service: &Value) -> String {
    let port = |it: &Value| {
        format!("{}:{}>{}", it["name"].as_str().unwrap_or_default(), it["port"], target_port(it))
    };
    Vec::from_iter(items(&service["spec"]["ports"]).iter().map(port)).join(" ").replace('"', "")
}

#[test]
fn every_port_of_a_release_that_runs_still_leads_to_its_pods() {
    for (old, new, expected) in [
        (("http:80>http", "http:8080"), ("http:80>http", "http:9090"), "http:80>http"),
        (("http:80>http", "http:8080"), ("http:81>http", "http:8080"), "http:80>http tcp-81:81>http"),
        (("80>8080", ""), ("81>8080", ""), "tcp-80:80>8080 tcp-81:81>8080"),
        (("a:80>a", "a:8080"), ("a:80>b", "b:8080"), "a:80>8080"),
        (("a:80>8080", "a:8080"), ("a:80>9090", "a:9090"), "a:80>a"),
        (("a:80", "a:80"), ("a:81", "a:81"), "a:80>a tcp-81:81>a"),
        (("a:80>a", "a:8080 b:9090"), ("a:80>b", "b:9090"), "a:80>b"),
        (("a:80>a", "a:8080"), ("a:80>b", "a:8080 b:9090"), "a:80>a"),
        (("a:80>a m:90>9000", "a:8080 m:9000"), ("a:80>a", "a:8080"), "m:90>m a:80>a"),
        (("a:80>a", "a:8080"), ("a:80>a m:90>m", "a:8080 m:9000"), "a:80>a m:90>m"),
        (("a:80>8080", ""), ("a:80>9090", ""), "its pods take the port 80 at 8080, and the new ones at 9090"),
        (("a:80>a", "a:8080"), ("a:81>b", "b:9090"), "its pods take the port 80 at \"a\""),
    ] {
        let (theirs, ours) = (release(old.0, old.1), release(new.0, new.1));
        match shared(&ours[0], &ours, &Neighbour { name: "v1", objects: &theirs, is_older: true }) {
            Ok(service) => {
                assert_eq!(shown(&service), expected);
                let keeps = service.annotation(annotation::KEEPS_PORTS_OF);
                assert_eq!(keeps, (expected != shown(&ours[0])).then_some("v1"), "{expected}");
            }
            Err(refusal) => assert!(refusal.starts_with(expected), "{expected}: {refusal}"),
        }
    }
}

#[test]
fn the_way_back_has_the_same_ports_under_the_same_names() {
    let (old, new) = (release("http:80>http", "http:8080"), release("http:81>http", "http:8080"));
    let back = shared(&old[0], &old, &Neighbour { name: "v2", objects: &new, is_older: false });
    assert_eq!(shown(&back.unwrap()), "http:80>http tcp-81:81>http");
}

#[test]
fn a_node_port_stays_with_the_port_that_has_it() {
    let (mut old, mut new) = (release("80>8080", ""), release("81>8080", ""));
    let mut live = old[0].clone();
    live["spec"]["ports"][0]["nodePort"] = 30080.into();
    for is_set_by_the_chart in [false, true] {
        if is_set_by_the_chart {
            [&mut old, &mut new]
                .into_iter()
                .for_each(|it| it[0]["spec"]["ports"][0]["nodePort"] = 30080.into());
        }
        let both = shared(&new[0], &new, &Neighbour { name: "v1", objects: &old, is_older: true });
        let both = with_node_ports(both.unwrap(), &live);
        assert_eq!(
            [0, 1].map(|index| both["spec"]["ports"][index]["nodePort"].as_i64()),
            [Some(30080), None]
        );
    }
}
