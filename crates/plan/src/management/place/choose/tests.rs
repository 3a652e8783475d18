use proptest::prelude::*;
use serde_json::{Value, json};
use slipway_api::{Environment, MetaMut};

use super::*;
use crate::management::observe::health::{Agent, Link};
use crate::testing::fixtures::Site;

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

#[test]
fn namespaces_are_matched_as_globs() {
    for (pattern, expected) in [
        ("team-a", true),
        ("*", true),
        ("t*m-?", true),
        ("*-*a*", true),
        ("team", false),
        ("team-a?", false),
        ("", false),
    ] {
        assert_eq!(fits(pattern.as_bytes(), b"team-a"), expected, "{pattern}");
    }
}

fn any_fleet() -> impl Strategy<Value = Vec<Arc<Cluster>>> {
    let often = || prop::bool::weighted(0.85);
    let traits =
        ("eu|us", prop::option::weighted(0.9, "[abc]"), [often(), often(), often(), often()], 1..300);
    prop::collection::vec(traits, 0..9).prop_map(|all| {
        let cluster = |(number, (region, zone, [is_prod, has_gpu, is_open, is_kept], weight)): (usize, (String, Option<String>, [bool; 4], i32))| {
            let (capabilities, namespace) = (if has_gpu { "gpu" } else { "" }, if is_open { "re*" } else { "x" });
            let scheduler = json!({"weight": weight, "drain": !is_kept});
            let entry = json!({"name": format!("c{number}"), "region": region, "capabilities": [capabilities], "allowedNamespaces": [namespace], "scheduler": scheduler});
            let mut cluster = Arc::unwrap_or_clone(clusters(&json!([entry])).remove(0));
            cluster.set_label("env", if is_prod { "prod" } else { "test" });
            zone.into_iter().for_each(|zone| cluster.set_label("zone", zone));
            Arc::new(cluster)
        };
        all.into_iter().enumerate().map(cluster).collect()
    })
}

fn any_requirements() -> impl Strategy<Value = ClusterRequirements> {
    (prop::option::weighted(0.8, 1..4), any::<[bool; 3]>()).prop_map(|(replicas, [spreads, selects, needs_gpu])| {
        let requirements = json!({
            "regions": [{"name": "eu", "replicas": replicas, "all": replicas.is_none()}],
            "spreadBy": spreads.then_some("zone"),
            "selector": selects.then(|| json!({"matchExpressions": [{"key": "env", "operator": "In", "values": ["prod"]}]})),
            "capabilities": needs_gpu.then_some(["gpu"]),
        });
        serde_json::from_value(requirements).expect("requirements")
    })
}

/// Every choice that the manual allows, by trying each subset.
fn valid_choices<'a>(wanted: &ClusterRequirements, fleet: &'a [Arc<Cluster>]) -> Vec<BTreeSet<&'a str>> {
    let (region, spreads) = (&wanted.regions[0], wanted.spread_by.is_some() && !wanted.regions[0].all);
    let fits = |it: &&Arc<Cluster>| {
        it.spec.region == "eu"
            && !it.is_drained()
            && it.spec.allowed_namespaces == ["re*"]
            && (wanted.capabilities.is_none() || wanted.capabilities == it.spec.capabilities)
            && (wanted.selector.is_none() || it.label("env") == Some("prod"))
            && (!spreads || it.label("zone").is_some())
    };
    let fit: Vec<_> = fleet.iter().filter(fits).collect();
    let subsets = (1..1_usize << fit.len())
        .map(|bits| Vec::from_iter((0..fit.len()).filter(|it| bits >> it & 1 == 1).map(|it| fit[it])));
    let is_valid = |subset: &Vec<&Arc<Cluster>>| {
        subset.len() == if region.all { fit.len() } else { region.count() }
            && (!spreads
                || BTreeSet::from_iter(subset.iter().map(|it| it.label("zone"))).len() == subset.len())
    };
    subsets.filter(is_valid).map(|subset| subset.into_iter().map(|it| it.name()).collect()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn a_valid_choice_is_found_whenever_one_exists_in_any_order(
        (fleet, shuffled) in any_fleet().prop_flat_map(|fleet| (Just(fleet.clone()), Just(fleet).prop_shuffle())),
        requirements in any_requirements(),
        application in "[a-z]{1,6}",
    ) {
        let request = Request { application: &application, namespace: "retail", requirements: &requirements, avoids_unreachable: false, homes: BTreeSet::new() };
        let (choice, valid) = (request.choose(&fleet), valid_choices(&requirements, &fleet));
        prop_assert!(choice.as_ref().map_or(valid.is_empty(), |choice| valid.contains(choice)), "{choice:?} {valid:?}");
        prop_assert_eq!(choice, request.choose(&shuffled));
        prop_assert_eq!(request.candidates(&fleet), request.candidates(&shuffled));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]
    #[test]
    fn adding_a_cluster_takes_no_running_release_off_another(fleet in any_fleet(), requirements in any_requirements()) {
        let mut bench = crate::testing::fixtures::Bench::with_v1(&["eu"]);
        bench.snapshot.clusters = Arc::default();
        bench.edit("v2", &[]).application().spec.template.cluster_requirements = requirements;
        let mut before = BTreeSet::new();
        for mut cluster in fleet {
            Arc::make_mut(&mut cluster).status.get_or_insert_default().in_service = true;
            let site = Site { link: Link::Up(Agent::Running), ..Default::default() };
            bench.sites.insert(cluster.name().into(), site);
            bench.snapshot.clusters = bench.snapshot.clusters.iter().cloned().chain([cluster]).collect();
            bench.run();
            let after = BTreeSet::from_iter(bench.release("v2").chosen_clusters().into_iter().map(String::from));
            prop_assert!(after.is_superset(&before), "{before:?} {after:?}");
            before = after;
        }
    }
}
