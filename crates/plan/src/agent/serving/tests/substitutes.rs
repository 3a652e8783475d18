//! What stays while the pods that should serve are not ready.

use slipway_api::{Record, Traffic, annotation};

use super::*;

/// `a` is complete.
fn with_incumbent(sides: [Side; 2]) -> Snapshot {
    let mut snapshot = snapshot(sides);
    let record = Record { version: Record::VERSION, complete: true, ..Record::default() };
    Arc::make_mut(&mut snapshot.traffic_targets[0]).annotate(annotation::TARGET_RECORD, record.encode());
    snapshot
}

#[test]
fn no_healthy_pod_is_taken_out_or_removed_while_its_replacement_is_not_ready() {
    let cases = [
        (
            "the contender dies in the last drain",
            [(0, 0, "iiii"), (100, 100, "uuuu")],
            "+a0, +a1, +a2, +a3, +b0, +b1, +b2, +b3",
        ),
        ("it dies before the incumbent is out", [(0, 0, "ssss"), (100, 100, "uuuu")], "+b0, +b1, +b2, +b3"),
        (
            "one of its pods dies in the drain",
            [(0, 0, "iiii"), (100, 100, "sssu")],
            "mark a0, mark a1, mark a2, +a3, +b3",
        ),
        ("its pods have gone", [(0, 0, "iiii"), (100, 100, "")], "+a0, +a1, +a2, +a3"),
        ("a weight with no pods", [(100, 0, "ssss"), (0, 100, "")], ""),
        ("the incumbent dies in an abort", [(100, 100, "uuuu"), (0, 0, "ss")], "+a0, +a1, +a2, +a3"),
        (
            "a version that never served is not tried",
            [(100, 100, "uuuu"), (50, 0, "ii")],
            "+a0, +a1, +a2, +a3, rest on a",
        ),
    ];
    let wrong = cases.into_iter().filter_map(|(name, sides, expected)| {
        let mut snapshot = with_incumbent(sides);
        if sides[1].0 == 100 {
            Arc::make_mut(&mut snapshot.deployments[1]).replicas = 4;
        }
        let story = run(snapshot, true);
        (story != expected).then(|| format!("{name}: {story}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn under_a_quota_a_few_pods_give_way_and_never_the_last() {
    let cases = [
        (
            "a quarter at a time",
            [(100, 100, "ss"), (0, 0, "sss")],
            "wait 3s, -b0, mark b0, wait 3s, scale b to 2",
        ),
        (
            "with no incumbent pod yet",
            [(100, 100, ""), (0, 0, "ssss")],
            "wait 3s, -b0, mark b0, wait 3s, scale b to 3",
        ),
        ("the last that serves", [(100, 100, ""), (0, 0, "s")], ""),
        ("none is to serve", [(100, 0, "iii"), (0, 0, "s")], "-b0, mark b0, wait 3s, scale b to 0"),
    ];
    let wrong = cases.into_iter().filter_map(|(name, sides, expected)| {
        let mut snapshot = with_incumbent(sides);
        let incumbent = Arc::make_mut(&mut snapshot.deployments[0]);
        (incumbent.replicas, incumbent.stuck) = (4, Some("exceeded quota: small".into()));
        let story = run(snapshot, true);
        (story != expected).then(|| format!("{name}: {story}"))
    });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}

#[test]
fn old_pods_serve_on_for_the_overlap() {
    for (drain, overlap, expected) in [
        (None, None, "+b0, +b1, wait 3s, -a0, -a1, rest on b"),
        (Some("10s"), None, "+b0, +b1, wait 10s, -a0, -a1, rest on b"),
        (Some("10s"), Some("1m"), "+b0, +b1, wait 60s, -a0, -a1, rest on b"),
        (None, Some("0s"), "+b0, +b1, -a0, -a1, rest on b"),
    ] {
        let mut snapshot = snapshot([(50, 0, "ss"), (50, 100, "ii")]);
        let (drain, overlap) = (drain.map(Into::into), overlap.map(Into::into));
        Arc::make_mut(&mut snapshot.traffic_targets[1]).spec.traffic =
            Some(Traffic { drain, overlap, ..Traffic::default() });
        assert_eq!(run(snapshot, true), expected);
    }
}

#[test]
fn the_longer_overlap_holds_though_it_is_only_implied() {
    let mut snapshot = snapshot([(50, 0, "ss"), (50, 100, "ii")]);
    let asked = [(Some("1m"), None), (None, Some("0s"))];
    for (target, (drain, overlap)) in snapshot.traffic_targets.iter_mut().zip(asked) {
        let (drain, overlap) = (drain.map(Into::into), overlap.map(Into::into));
        Arc::make_mut(target).spec.traffic = Some(Traffic { drain, overlap, ..Traffic::default() });
    }
    assert_eq!(run(snapshot, true), "+b0, +b1, wait 60s, -a0, -a1, rest on b");
}

#[test]
fn the_overlap_starts_again_for_a_pod_that_failed_unless_most_are_steady() {
    let (one, three) = ((25, 100, "s"), (75, 100, "sss"));
    for (new, has_failed, is_taken_out) in [(one, false, true), (one, true, false), (three, true, true)] {
        let mut snapshot = snapshot([(50, 0, "ss"), new]);
        let ready = snapshot.pods.iter().map(|pod| pod.uid.clone()).collect();
        snapshot.endpoints = vec![Arc::new(Endpoints { service: String::new(), ready })];
        let clock = plan(&snapshot, &Clock::default(), DRAIN, NOW).clock;
        Arc::make_mut(&mut snapshot.pods[2]).ready_since = has_failed.then_some(NOW);
        let later = plan(&snapshot, &clock, DRAIN, NOW + DRAIN);
        assert_eq!((later.pods.is_empty(), later.wake_at.is_some()), (!is_taken_out, !is_taken_out));
    }
}

#[test]
fn no_more_is_traded_until_the_pod_that_took_the_last_room_is_seen() {
    for (available, is_traded) in [(2, true), (3, false)] {
        let mut snapshot = with_incumbent([(100, 100, "ss"), (0, 0, "s")]);
        let incumbent = Arc::make_mut(&mut snapshot.deployments[0]);
        (incumbent.replicas, incumbent.available) = (4, available);
        incumbent.stuck = Some("exceeded quota: small".into());
        assert_eq!(run(snapshot, true).contains("-b0"), is_traded);
    }
}

/// Makes the even pods of each Release `web`, and the odd ones `api`. Each has a Service, and a third has both.
fn with_two_deployments(sides: [Side; 2]) -> Snapshot {
    let mut snapshot = with_incumbent(sides);
    let of = |name: &str| Labels::from([(label::COMPONENT.into(), name.into())]);
    for pod in &mut snapshot.pods {
        let name = if pod.name.ends_with(['0', '2']) { "web" } else { "api" };
        Arc::make_mut(pod).labels.extend(of(name));
    }
    for (whole, name) in
        std::mem::take(&mut snapshot.deployments).iter().flat_map(|it| [(it, "web"), (it, "api")])
    {
        let own = Deployment { component: name.into(), pod_labels: of(name), ..(**whole).clone() };
        let pods = || snapshot.pods.iter().filter(|pod| own.has(pod));
        let (replicas, available) = (count(pods().count()), count(pods().filter(|it| it.is_ready()).count()));
        snapshot.deployments.push(Arc::new(Deployment {
            replicas,
            available,
            chart_replicas: Some(2),
            ..own
        }));
    }
    let split = snapshot.services.remove(0);
    for (name, chart) in [("all", Labels::new()), ("web", of("web")), ("api", of("api"))] {
        let selector = split.selector.clone().into_iter().chain(chart.clone()).collect();
        let service =
            Service { name: name.into(), selector, chart_selector: Some(chart), ..Service::default() };
        snapshot.services.push(Arc::new(service));
    }
    snapshot
}

#[test]
fn a_substitute_is_of_the_deployment_that_has_failed() {
    for percent in [100, 0] {
        let snapshot = with_two_deployments([(percent, 0, "iiii"), (100, 100, "usus")]);
        let writes = plan(&snapshot, &Clock::default(), DRAIN, NOW).pods;
        let back = writes.iter().filter(|it| it.enabled && it.pod.release() == Some("a"));
        assert_eq!(Vec::from_iter(back.map(|it| &*it.pod.name)), ["a0", "a2"], "{percent}%");
    }
}

#[test]
fn under_a_quota_each_deployment_keeps_its_last_pod() {
    let mut snapshot = with_two_deployments([(100, 100, ""), (0, 0, "sss")]);
    for incumbent in snapshot.deployments[..2].iter_mut().map(Arc::make_mut) {
        (incumbent.replicas, incumbent.stuck) = (2, Some("exceeded quota: small".into()));
    }
    let (lanes, clock) = (lanes::of(&snapshot), Clock::default());
    let split = traffic::Split::of(&lanes[0], Timing::of(&lanes[0], &clock, DRAIN, NOW));
    assert_eq!(Vec::from_iter(split.substitutes.pods.iter().map(|pod| &*pod.name)), ["b1", "b2"]);
}

#[test]
fn a_pod_that_never_ends_holds_up_a_trade_only_while_the_quota_counts_it() {
    let mut snapshot = with_incumbent([(100, 100, "ss"), (0, 0, "sss")]);
    let incumbent = Arc::make_mut(&mut snapshot.deployments[0]);
    (incumbent.replicas, incumbent.stuck) = (4, Some("exceeded quota: small".into()));
    let deleted = serde_json::json!({"deletionTimestamp": NOW, "deletionGracePeriodSeconds": 30});
    let metadata = serde_json::from_value(deleted).unwrap();
    snapshot.pods.push(Arc::new(k8s_openapi::api::core::v1::Pod { metadata, ..Default::default() }.into()));
    let story = run(snapshot, true);
    assert!(story.starts_with("wait 30s") && story.ends_with("scale b to 2"), "{story}");
}

#[test]
fn the_overlap_of_a_pod_that_returns_starts_anew_though_stale_endpoints_have_listed_it_all_along() {
    let mut snapshot = snapshot([(50, 100, "ii"), (50, 0, "ss")]);
    let ready = ["a0", "a1", "b0", "b1"].map(String::from).into();
    snapshot.endpoints = vec![Arc::new(Endpoints { service: String::new(), ready })];
    let (long_ago, later) = (plan(&snapshot, &Clock::default(), DRAIN, NOW).clock, NOW + 10 * DRAIN);
    let returning = plan(&snapshot, &long_ago, DRAIN, later).clock;
    for pod in &mut snapshot.pods {
        Arc::make_mut(pod).labels.insert(label::TRAFFIC.into(), label::ENABLED.into());
    }
    assert_eq!(plan(&snapshot, &returning, DRAIN, later).wake_at, Some(later + DRAIN));
}
