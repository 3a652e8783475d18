//! Weights on an HTTPRoute.

use serde_json::{Value, json};
use slipway_api::rendered::{Rendered, items, labels};
use slipway_api::{Record, Route, RouteRef, Traffic, annotation};

use super::*;

pub(super) fn route_with(rules: Value) -> Value {
    let spec = json!({"parentRefs": [{"name": "edge"}], "rules": rules});
    json!({"metadata": {"name": "shop", "namespace": "retail", "generation": 1, "annotations": {}}, "spec": spec})
}

pub(super) fn backend(name: &str, weight: i32) -> Value {
    json!({"name": name, "port": 80, "weight": weight})
}

pub(super) fn shown(route: &Value) -> String {
    let of_rule = |rule: &Value| {
        Vec::from_iter(
            items(&rule["backendRefs"]).iter().map(|it| format!("{}:{}", it["name"], it["weight"])),
        )
        .join(" ")
    };
    Vec::from_iter(items(&route["spec"]["rules"]).iter().map(of_rule)).join("; ").replace('"', "")
}

#[test]
fn other_rules_and_backends_keep_their_part_and_the_route_comes_back_as_it_was() {
    let abroad = json!({"name": "shop", "namespace": "other", "weight": 1});
    for (backends, weights, expected) in [
        (vec![backend("shop", 7)], [99, 1], "a:99 b:1; cart:1"),
        (vec![backend("shop", 1)], [2_000_000_000, 2_000_000_000], "a:500000 b:500000; cart:1"),
        (vec![backend("shop", 900), backend("old", 100)], [9, 1], "a:810 b:90 old:100; cart:1"),
        (vec![backend("shop", 0), abroad], [1, 1], "shop:0 shop:1; cart:1"),
        (
            vec![backend("shop", 1), backend("old", 1)],
            [99, 1],
            "the weight 1 of its backend \"shop\" is too small",
        ),
    ] {
        let written = route_with(json!([{"backendRefs": backends}, {"backendRefs": [backend("cart", 1)]}]));
        let splits = [("shop", vec![("a".into(), weights[0]), ("b".into(), weights[1])])].into();
        match route::split(&written, &splits, "stamp") {
            Ok(split) => {
                assert_eq!((shown(&split), route::joined(&split, &["shop"])), (expected.into(), written))
            }
            Err(refusal) => assert!(refusal.starts_with(expected), "{refusal}"),
        }
    }
}

#[test]
fn two_applications_leave_each_others_split_alone() {
    let written =
        route_with(json!([{"backendRefs": [backend("shop", 1)]}, {"backendRefs": [backend("cart", 1)]}]));
    let split = |route: &Value, service: &str| {
        let branches = vec![(format!("{service}-a"), 9), (format!("{service}-b"), 1)];
        route::split(&route::joined(route, &[service]), &[(service, branches)].into(), service).unwrap()
    };
    let both = split(&split(&written, "shop"), "cart");
    assert_eq!((shown(&both), &split(&both, "shop")), ("shop-a:9 shop-b:1; cart-a:9 cart-b:1".into(), &both));
    assert_eq!(route::joined(&both, &["shop"]), split(&written, "cart"));
}

#[test]
fn only_every_gateways_word_on_the_present_generation_counts() {
    let said = |kind, status, generation| json!({"type": kind, "status": status, "observedGeneration": generation, "reason": "Why", "message": "no Service shop-to-b"});
    for (gateway, conditions, expected) in [
        ("elsewhere", vec![said("Accepted", "True", 1), said("ResolvedRefs", "False", 1)], ""),
        ("edge", vec![said("Accepted", "True", 1)], ""),
        ("edge", vec![said("Accepted", "True", 2)], "yet to accept"),
        ("edge", vec![said("Accepted", "True", 0)], "gives no observedGeneration"),
        ("edge", vec![json!({"type": "Accepted", "status": "True"})], "gives no observedGeneration"),
        ("other", vec![said("Accepted", "True", 1)], "yet to accept"),
        ("edge", vec![said("Accepted", "True", 1), said("ResolvedRefs", "False", 1)], "refuses it: \"Why\""),
    ] {
        let mut route = route_with(json!([]));
        let (gateway, ours) =
            if gateway == "elsewhere" { ("edge", "cart-to-a") } else { (gateway, "shop-to-b") };
        route["status"] = json!({"parents": [{"parentRef": {"name": gateway}, "conditions": conditions}]});
        let verdict = route::acceptance(&route, &[ours]).err().unwrap_or_default();
        assert!(verdict.contains(expected) && verdict.is_empty() == expected.is_empty(), "{verdict}");
    }
}

/// `a` is complete, and the route leads to the Service `shop`.
pub(super) struct Routed(pub Snapshot, pub Value, Clock, Timestamp);

impl Routed {
    pub fn new() -> Self {
        let mut snapshot = snapshot([(100, 100, "ssss"), (25, 0, "i")]);
        Arc::make_mut(&mut snapshot.services[0]).name = "shop".into();
        let record = Record { version: Record::VERSION, complete: true, ..Record::default() };
        Arc::make_mut(&mut snapshot.traffic_targets[0]).annotate(annotation::TARGET_RECORD, record.encode());
        Arc::make_mut(&mut snapshot.traffic_targets[1]).spec.traffic =
            Some(Traffic { http_route: Some(RouteRef { name: "shop".into() }), ..Traffic::default() });
        Self(snapshot, route_with(json!([{"backendRefs": [backend("shop", 1)]}])), Clock::default(), NOW)
    }

    pub fn run(&mut self, weights: [i32; 2], gateway_answers: bool) -> String {
        self.run_for(30, weights, gateway_answers)
    }

    /// Plans once a second. Tells each change of the route or of a pod, and then which Releases wait.
    fn run_for(&mut self, seconds: u32, weights: [i32; 2], gateway_answers: bool) -> String {
        let (Self(snapshot, route, clock, now), mut story) = (self, Vec::new());
        for (target, weight) in snapshot.traffic_targets.iter_mut().zip(weights) {
            Arc::make_mut(target).spec.weight = weight;
        }
        for _ in 0..seconds {
            let list = |service: &Arc<Service>| {
                let ready = snapshot
                    .pods
                    .iter()
                    .filter(|pod| pod.is_ready() && service.selects(pod))
                    .map(|pod| pod.uid.clone());
                Arc::new(Endpoints { service: service.name.clone(), ready: ready.collect() })
            };
            snapshot.endpoints = snapshot.services.iter().chain(&snapshot.branches).map(list).collect();
            snapshot.side_endpoints = snapshot.previews.iter().map(list).collect();
            if gateway_answers {
                let accepted = json!({"type": "Accepted", "status": "True", "observedGeneration": route["metadata"]["generation"]});
                route["status"] =
                    json!({"parents": [{"parentRef": {"name": "edge"}, "conditions": [accepted]}]});
            }
            snapshot
                .routes
                .insert(Route::decode("shop"), Ok(Some(route.clone()).filter(|it| !it["spec"].is_null())));
            let plan = plan(snapshot, clock, DRAIN, *now);
            (*clock, *now) = (plan.clock, *now + Duration::from_secs(1));
            for PodWrite { pod, enabled, marked, stamp } in plan.pods {
                story.extend(
                    (enabled != pod.is_enabled())
                        .then(|| format!("{}{}", if enabled { '+' } else { '-' }, pod.name)),
                );
                for pod in snapshot.pods.iter_mut().filter(|it| it.name == pod.name).map(Arc::make_mut) {
                    pod.labels.insert(
                        label::TRAFFIC.into(),
                        if enabled { label::ENABLED } else { label::DISABLED }.into(),
                    );
                    (pod.marked, pod.stamp) = (marked, Some(stamp.clone()));
                }
            }
            for ServiceWrite { service, selector, stamp } in plan.services {
                snapshot.services =
                    vec![Arc::new(Service { selector, stamp: Some(stamp), ..(*service).clone() })];
            }
            for write in plan.previews.into_iter().filter(|_| snapshot.preview_fault.is_none()) {
                snapshot.previews.clear();
                if let RouteWrite::Service(it) = write {
                    let it = serde_json::from_value::<k8s_openapi::api::core::v1::Service>(it).unwrap();
                    snapshot.previews.push(Arc::new(it.into()));
                }
                story.push(format!(
                    "preview {}",
                    snapshot.previews.first().and_then(|it| it.rests_on()).unwrap_or("gone")
                ));
            }
            for write in plan.routes.into_iter().filter(|_| snapshot.route_fault.is_none()) {
                match write {
                    // No write to one lands.
                    RouteWrite::Route(it) if it.kind() == "GRPCRoute" => {}
                    RouteWrite::Route(mut next) => {
                        if next["spec"] != route["spec"] {
                            story.push(shown(&next).replace("shop-to-", ""));
                            next["metadata"]["generation"] =
                                (route["metadata"]["generation"].as_i64().unwrap_or(0) + 1).into();
                        }
                        *route = next;
                    }
                    RouteWrite::Service(it) => {
                        let (selector, branch_of) = (
                            labels(&it["spec"]["selector"]),
                            it.annotation(annotation::BRANCH_OF).map(Into::into),
                        );
                        snapshot.branches.push(Arc::new(Service {
                            name: it.name().into(),
                            selector,
                            branch_of,
                            ..Service::default()
                        }));
                    }
                    RouteWrite::RemoveService(gone) => snapshot.branches.retain(|it| *it != gone),
                }
            }
            for status in plan.traffic_statuses.iter().map(Write::object) {
                let name = status.metadata.name.clone();
                snapshot
                    .traffic_targets
                    .iter_mut()
                    .filter(|it| it.metadata.name == name)
                    .for_each(|it| *it = Arc::new(status.clone()));
            }
        }
        let conditions = snapshot.traffic_targets.iter().flat_map(|it| it.conditions());
        story.extend(
            conditions
                .filter(|it| !it.is_true())
                .map(|it| it.message.replace("the HTTPRoute \"shop\"", "waits")),
        );
        story.join(", ")
    }
}

#[test]
fn the_route_moves_before_any_pod_does() {
    let mut routed = Routed::new();
    assert_eq!(routed.run([100, 0], true), "");
    assert_eq!(routed.run([99, 1], true), "a:99, +b0, a:99 b:1");
    assert_eq!(routed.run([50, 50], true), "a:50 b:50, -a3");
    assert_eq!(routed.run([100, 0], true), "+a3, a:100, -b0, shop:1");
    routed.0.pods.pop();
    routed.run([100, 0], true);
    assert_eq!(routed.0.branches.len(), 0);
}

#[test]
fn the_old_backend_keeps_its_pods_for_the_overlap_after_the_weights_have_changed() {
    let mut routed = Routed::new();
    routed.run([50, 50], true);
    let story = routed.run_for(4, [0, 100], true);
    assert!(story.starts_with("b:100") && !story.contains("-a"), "{story}");
    assert!(routed.run_for(3, [0, 100], true).contains("-a0"));
}

#[test]
fn a_silent_gateway_holds_the_step_and_not_the_way_back() {
    let mut routed = Routed::new();
    assert_eq!(routed.run([99, 1], false), "a:99, waits: the Gateway \"edge\" has yet to accept it");
    routed.0.pods.pop();
    assert_eq!(routed.run([100, 0], false), "shop:1");

    let mut routed = Routed::new();
    routed.run([50, 50], true);
    let story = routed.run([0, 100], false);
    assert!(story.starts_with("b:100, its pods serve") && story.ends_with("has yet to accept it"), "{story}");
}

#[test]
fn a_route_that_is_of_no_use_says_so_and_lets_no_request_reach_the_contender() {
    for (route, said) in [(Value::Null, "it does not exist"), (route_with(json!([])), "none of its backends")]
    {
        let mut routed = Routed { 1: route, ..Routed::new() };
        assert!(routed.run([99, 1], false).starts_with(&format!("waits: {said}")), "{said}");
    }
}

#[test]
fn a_release_without_a_ready_pod_gets_no_share() {
    let mut routed = Routed::new();
    routed.run([50, 50], true);
    Arc::make_mut(&mut routed.0.pods[4]).stage = PodStage::Unready;
    assert!(routed.run([50, 50], true).starts_with("a:50, "));
}

#[test]
fn a_release_sets_its_own_drain() {
    let mut snapshot = snapshot([(50, 50, "ssis"), (50, 50, "ss")]);
    Arc::make_mut(&mut snapshot.traffic_targets[1]).spec.traffic =
        Some(Traffic { drain: Some("10s".into()), ..Traffic::default() });
    assert!(run(snapshot, true).ends_with("wait 10s, scale a to 2"));
}

#[test]
fn a_meshs_word_counts_for_a_service_and_a_gateways_does_not() {
    let accepted = json!([{"type": "Accepted", "status": "True", "observedGeneration": 1}]);
    for (kind, expected) in [
        (json!("Service"), Ok(())),
        (Value::Null, Err("the mesh of the Service \"shop\" has yet to accept it".into())),
    ] {
        let mut route = route_with(json!([]));
        route["spec"]["parentRefs"] = json!([{"group": "", "kind": "Service", "name": "shop", "port": 80}]);
        route["status"] =
            json!({"parents": [{"parentRef": {"kind": kind, "name": "shop"}, "conditions": accepted}]});
        assert_eq!(route::acceptance(&route, &[]), expected);
    }
}

#[test]
fn no_pod_joins_until_every_route_has_its_weights() {
    let mut routed = Routed::new();
    let traffic = Arc::make_mut(&mut routed.0.traffic_targets[1]).spec.traffic.get_or_insert_default();
    traffic.routes = vec![Route::decode("grpc:shop")];
    let mut written = route_with(json!([{"backendRefs": [backend("shop", 1)]}]));
    written["kind"] = "GRPCRoute".into();
    routed.0.routes.insert(Route::decode("grpc:shop"), Ok(Some(written)));
    assert!(routed.run([99, 1], true).starts_with("a:99, the GRPCRoute \"shop\": "));
    assert!(!routed.0.pods[4].is_enabled());
    let origins = routed.0.branches.iter().filter_map(|it| it.branch_of.as_deref());
    assert_eq!(Vec::from_iter(origins), ["shop/grpc:shop,shop"; 2]);
}

#[test]
fn a_route_that_has_gone_holds_up_only_a_release_that_names_it() {
    for route in [Value::Null, route_with(json!([]))] {
        let mut routed = Routed { 1: route, ..Routed::new() };
        let traffic = Arc::make_mut(&mut routed.0.traffic_targets[1]).spec.traffic.take();
        Arc::make_mut(&mut routed.0.traffic_targets[0]).spec.traffic = traffic;
        assert_eq!(routed.run([99, 1], false), "+b0");
    }
}

#[test]
fn no_overlap_keeps_a_route_on_a_release_without_a_ready_pod() {
    let mut routed = Routed::new();
    routed.run([50, 50], true);
    routed.0.pods[..4].iter_mut().for_each(|it| Arc::make_mut(it).stage = PodStage::Unready);
    routed.run([50, 50], true);
    assert_eq!(shown(&routed.1), "shop-to-b:50");
    routed.0.pods[..4].iter_mut().for_each(|it| Arc::make_mut(it).stage = PodStage::Ready);
    Arc::make_mut(&mut routed.0.pods[4]).stage = PodStage::Unready;
    routed.run_for(2, [50, 50], true);
    assert_eq!(shown(&routed.1), "shop-to-a:50");
}

#[test]
fn the_way_back_from_a_switch_gets_the_overlap_too() {
    let mut routed = Routed::new();
    Arc::make_mut(&mut routed.0.traffic_targets[1]).spec.traffic.get_or_insert_default().overlap =
        Some("20s".into());
    routed.run_for(90, [50, 50], true);
    routed.run_for(90, [0, 100], true);
    routed.run_for(4, [100, 100], true);
    routed.run_for(3, [100, 0], true);
    assert_eq!(shown(&routed.1), "shop-to-b:100");
    assert!(routed.run_for(20, [100, 0], true).starts_with("a:100"));
}

#[test]
fn a_branch_that_cannot_be_made_holds_the_step_and_not_the_way_back() {
    let mut routed = Routed::new();
    routed.0.route_fault = Some("exceeded quota".into());
    for (weights, ready) in [([99, 1], [true, false]), ([100, 1], [true, false]), ([100, 0], [true, true])] {
        let story = routed.run(weights, true);
        assert_eq!(
            Vec::from_iter(
                routed.0.traffic_targets.iter().map(|it| it.conditions().iter().all(|it| it.is_true()))
            ),
            ready,
            "{story}"
        );
        assert_eq!(story.contains("exceeded quota"), weights[1] > 0, "{story}");
    }
}

#[test]
fn a_chart_s_route_keeps_its_split_when_another_release_gives_it_its_form() {
    let rendered = route_with(json!([{"backendRefs": [backend("shop", 1)]}]));
    let filtered = route_with(json!([{"backendRefs": [backend("shop", 1)], "timeouts": {"request": "1s"}}]));
    let splits = [("shop", vec![("a".into(), 99), ("b".into(), 1)])].into();
    let live = route::split(&filtered, &splits, "stamp").unwrap();
    let next = with_split(rendered.clone(), &live);
    assert_eq!((shown(&next), route::joined(&next, &["shop"])), ("a:99 b:1".into(), rendered.clone()));
    assert_eq!(with_split(rendered.clone(), &filtered), rendered);
}
