use serde_json::{Value, json};
use slipway_api::Environment;

use super::*;

fn clusters(list: &Value) -> Vec<Arc<Cluster>> {
    let cluster = |entry: &Value| {
        let mut spec = entry.clone();
        spec["apiMaster"] = "https://cluster.example".into();
        Arc::new(Cluster::new(
            entry["name"].as_str().expect("a name"),
            serde_json::from_value(spec).expect("a Cluster's spec"),
        ))
    };
    list.as_array().expect("a list").iter().map(cluster).collect()
}

#[test]
fn a_shortfall_anywhere_chooses_nothing() {
    let fleet = clusters(&json!([
        {"name": "eu-1", "region": "eu", "capabilities": ["gpu"]},
        {"name": "eu-2", "region": "eu"},
        {"name": "eu-3", "region": "eu", "capabilities": ["gpu"], "scheduler": {"unschedulable": true}},
        {"name": "us-1", "region": "us"},
    ]));
    for (requirements, expected) in [
        (
            json!({"regions": [{"name": "eu", "replicas": 2}, {"name": "us"}]}),
            Ok(vec!["eu-1", "eu-2", "us-1"]),
        ),
        (json!({"regions": [{"name": "eu"}], "capabilities": ["gpu"]}), Ok(vec!["eu-1"])),
        (
            json!({"regions": [{"name": "us"}, {"name": "eu", "replicas": 3}]}),
            Err("NotEnoughClustersInRegion"),
        ),
        (
            json!({"regions": [{"name": "eu", "replicas": 2}], "capabilities": ["gpu"]}),
            Err("NotEnoughCapableClustersInRegion"),
        ),
        (
            json!({"regions": [{"name": "eu"}], "capabilities": ["gpu", "gpu"]}),
            Err("DuplicateCapabilityRequirement"),
        ),
        (json!({"regions": []}), Err("NoRegionsSpecified")),
    ] {
        let choice = choose("shop", &serde_json::from_value(requirements.clone()).unwrap(), &fleet);
        assert_eq!(
            choice.map(Vec::from_iter).map_err(|shortfall| shortfall.reason),
            expected,
            "{requirements}"
        );
    }
}

#[test]
fn names_and_choices_are_those_recorded_from_shipper() {
    let Ok(text) =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared/shipper-vectors.json"))
    else {
        // Straight to the terminal, as the test runner hides what a passing test prints.
        return std::io::Write::write_all(
            &mut std::io::stderr(),
            b"skipped: the recordings from Shipper are not on this machine\n",
        )
        .unwrap();
    };
    let vectors: Value = serde_json::from_str(&text).unwrap();
    let (fleet, cases) = (clusters(&vectors["clusters"]), vectors["cases"].as_array().unwrap());
    assert!(!cases.is_empty());
    for case in cases {
        let (name, template) = (
            case["application"].as_str().unwrap(),
            serde_json::from_value::<Environment>(case["template"].clone()).unwrap(),
        );
        assert_eq!(format!("{name}-{}-0", template.hash()), case["release"]);
        assert_eq!(
            slipway_api::meta::join(choose(name, &template.cluster_requirements, &fleet).unwrap_or_default()),
            case["clusters"],
            "{name}"
        );
    }
}
