mod helm;
mod node_sets;
mod previews;
mod routes;
mod substitutes;

use slipway_api::condition::kind;
use slipway_api::{CapacityTargetSpec, Conditions, MetaMut, Record, TrafficTargetSpec, annotation, label};

use slipway_api::{InstallationTarget, TrafficTarget};
use std::sync::Arc;

use super::counts::count;
use super::*;
use crate::testing::fixtures::NOW;

const DRAIN: Duration = Duration::from_secs(3);

/// A Release's percentage of four replicas, its weight, and a letter for each pod: `s` serves,
/// `i` is ready and idle, `u` is not ready.
type Side = (i32, i32, &'static str);

fn snapshot(sides: [Side; 2]) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for (release, (percent, weight, pods)) in ["a", "b"].into_iter().zip(sides) {
        let mut capacity =
            CapacityTarget::new(release, CapacityTargetSpec { percent, ..CapacityTargetSpec::default() });
        capacity.set_label(label::RELEASE, release);
        capacity.metadata.generation = Some(1);
        snapshot.capacity_targets.push(Arc::new(capacity));
        snapshot.traffic_targets.push(Arc::new(TrafficTarget::new(
            release,
            TrafficTargetSpec { weight, ..TrafficTargetSpec::default() },
        )));
        let (replicas, available) = (count(pods.len()), count(pods.matches(['s', 'i']).count()));
        let deployment = Deployment {
            release: release.into(),
            replicas,
            available,
            observed: true,
            chart_replicas: Some(4),
            ..Deployment::default()
        };
        snapshot.deployments.push(Arc::new(deployment));
        for (index, state) in pods.chars().enumerate() {
            let status = if state == 's' { label::ENABLED } else { label::DISABLED };
            let labels = [(label::APP, "shop"), (label::RELEASE, release), (label::TRAFFIC, status)]
                .map(|(key, value)| (key.into(), value.into()));
            let (name, stage) =
                (format!("{release}{index}"), if state == 'u' { PodStage::Unready } else { PodStage::Ready });
            snapshot.pods.push(Arc::new(Pod {
                uid: name.clone(),
                name,
                labels: labels.into(),
                stage,
                ..Pod::default()
            }));
        }
    }
    let selector =
        [(label::APP.into(), "shop".into()), (label::TRAFFIC.into(), label::ENABLED.into())].into();
    snapshot.services.push(Arc::new(Service { selector, ..Service::default() }));
    snapshot
}

/// Plans and writes until nothing is due or a Deployment is scaled, and tells what happened.
fn run(mut snapshot: Snapshot, endpoints_follow: bool) -> String {
    let (mut clock, mut now, mut story) = (Clock::default(), NOW, Vec::new());
    for round in 0..50 {
        if endpoints_follow || round == 0 {
            let ready = snapshot
                .pods
                .iter()
                .filter(|pod| pod.is_ready() && snapshot.services[0].selects(pod))
                .map(|pod| pod.uid.clone())
                .collect();
            snapshot.endpoints = vec![Arc::new(Endpoints { service: String::new(), ready })];
        }
        let plan = plan(&snapshot, &clock, DRAIN, now);
        if let Some(scale) = plan.scales.iter().find(|scale| scale.replicas != scale.deployment.replicas) {
            story.push(format!("scale {} to {}", scale.deployment.release, scale.replicas));
            break;
        }
        for Scale { deployment, stamp, .. } in &plan.scales {
            let stamped = snapshot.deployments.iter_mut().filter(|it| it.release == deployment.release);
            stamped.for_each(|it| Arc::make_mut(it).stamp = Some(stamp.clone()));
        }
        if plan.pods.is_empty() && plan.services.is_empty() && plan.scales.is_empty() {
            let Some(end) = plan.wake_at else { break };
            story.push(format!("wait {}s", end.duration_since(now).as_secs()));
            now = end;
        }
        for PodWrite { pod, enabled, marked, stamp } in plan.pods {
            story.extend(
                (enabled != pod.is_enabled())
                    .then(|| format!("{}{}", if enabled { '+' } else { '-' }, pod.name)),
            );
            story.extend((marked && !pod.marked).then(|| format!("mark {}", pod.name)));
            let Some(pod) = snapshot.pods.iter_mut().find(|known| known.name == pod.name).map(Arc::make_mut)
            else {
                continue;
            };
            pod.labels
                .insert(label::TRAFFIC.into(), if enabled { label::ENABLED } else { label::DISABLED }.into());
            (pod.marked, pod.stamp) = (marked, Some(stamp));
        }
        for ServiceWrite { service, selector, stamp } in plan.services {
            let next = Service { selector, stamp: Some(stamp), ..Service::default() };
            story.extend(
                (next.selector != service.selector)
                    .then(|| next.rests_on().map_or("split".into(), |release| format!("rest on {release}"))),
            );
            snapshot.services = vec![Arc::new(next)];
        }
        clock = plan.clock;
    }
    story.join(", ")
}

#[test]
fn pods_are_added_before_others_are_taken_out_and_drained_before_they_go() {
    let cases = [
        ("at its split", [(50, 50, "ss"), (50, 50, "ss")], ""),
        ("growth needs no wait", [(100, 100, "ssss"), (1, 0, "")], "scale b to 1"),
        ("a shift", [(100, 50, "ssss"), (50, 50, "ii")], "+b0, +b1, wait 3s, -a3"),
        ("ready pods first", [(100, 75, "sssi"), (100, 1, "uuiu")], "+a3, +b2"),
        (
            "a shrink",
            [(50, 50, "ssis"), (50, 50, "ss")],
            "mark a2, wait 3s, -a0, mark a0, wait 3s, scale a to 2",
        ),
        ("all to one side", [(50, 0, "ss"), (50, 100, "ii")], "+b0, +b1, wait 3s, -a0, -a1, rest on b"),
        ("the last serving pods stay", [(50, 0, "ss"), (50, 100, "uu")], "+b0, +b1"),
        ("no weight at all", [(50, 0, "ss"), (0, 0, "")], "-a0, -a1"),
    ];
    for (name, sides, expected) in cases {
        assert_eq!(run(snapshot(sides), true), expected, "{name}");
    }
}

#[test]
fn pods_that_have_gone_are_not_reported_as_available() {
    for (side, counted, expected) in [((50, 50, "ss"), 4, 2), ((0, 0, ""), 2, 0), ((50, 50, "ss"), 1, 1)] {
        let mut snapshot = snapshot([side, (50, 50, "ss")]);
        Arc::make_mut(&mut snapshot.deployments[0]).available = counted;
        let plan = plan(&snapshot, &Clock::default(), DRAIN, NOW);
        let status = plan.capacity_statuses[0].object().status.as_ref().unwrap();
        assert_eq!((status.available_replicas, status.achieved_percent), (expected, 25 * expected));
    }
}

#[test]
fn nothing_is_taken_away_on_doubtful_evidence() {
    type Doubt = fn(&mut Snapshot);
    let cases: [(&str, Doubt); 4] = [
        ("a provisional weight", |s| Arc::make_mut(&mut s.traffic_targets[0]).spec.provisional = true),
        ("a lost TrafficTarget", |s| _ = s.traffic_targets.remove(0)),
        ("pods that the cache lacks", |s| s.pods.retain(|pod| pod.release() == Some("b"))),
        ("a target older than the last scale", |s| {
            Arc::make_mut(&mut s.deployments[0]).stamp = Some("/2".into())
        }),
    ];
    let sides = [(0, 0, "ss"), (50, 100, "ii")];
    assert!(run(snapshot(sides), true).ends_with("scale a to 0"));
    assert_eq!(run(snapshot(sides), false), "+b0, +b1", "endpoints that lag");
    for (name, doubt) in cases {
        let mut snapshot = snapshot(sides);
        doubt(&mut snapshot);
        let story = run(snapshot, true);
        assert!(!story.contains("-a") && !story.contains("scale"), "{name}: {story}");
    }
}

#[test]
fn pods_that_linger_in_the_endpoints_are_reported_by_their_own_target_if_they_have_one() {
    for (has_target, expected) in [(true, [false, true].as_slice()), (false, &[false])] {
        let mut snapshot = snapshot([(50, 0, "ii"), (50, 100, "ss")]);
        snapshot.traffic_targets.drain(..usize::from(!has_target));
        let ready = ["a0", "b0", "b1"].map(String::from).into_iter().collect();
        snapshot.endpoints = vec![Arc::new(Endpoints { service: String::new(), ready })];
        let statuses = plan(&snapshot, &Clock::default(), DRAIN, NOW).traffic_statuses;
        let is_ready = |status: &Write<TrafficTarget>| status.object().conditions().holds(kind::READY);
        assert_eq!(Vec::from_iter(statuses.iter().map(is_ready)), expected);
    }
}

#[test]
fn a_resting_service_is_split_with_no_gap() {
    let mut snapshot = snapshot([(50, 50, "si"), (50, 50, "ii")]);
    Arc::make_mut(&mut snapshot.services[0]).selector = [(label::RELEASE.into(), "a".into())].into();
    assert_eq!(run(snapshot, true), "+a1, +b0, +b1, split");
}

#[test]
fn replicas_round_up_exactly() {
    for (total, percent, expected) in
        [(4, 1, 1), (3, 50, 2), (100, 7, 7), (0, 100, 0), (5, 0, 0), (i32::MAX, 100, i32::MAX)]
    {
        assert_eq!(replicas(total, percent), expected, "{percent}% of {total}");
    }
}

#[test]
fn a_fault_is_reported_only_while_its_write_is_still_due() {
    for (sides, is_reported) in
        [([(100, 100, "si"), (0, 0, "")], true), ([(50, 50, "ss"), (50, 50, "ss")], false)]
    {
        let snapshot = Snapshot { traffic_fault: Some("no answer".into()), ..snapshot(sides) };
        let status = plan(&snapshot, &Clock::default(), DRAIN, NOW).traffic_statuses.remove(0);
        assert_eq!(
            crate::testing::fixtures::texts(status.object().conditions()).contains("no answer"),
            is_reported
        );
    }
}

#[test]
fn a_pod_that_is_being_removed_never_serves_again() {
    for has_target in [false, true] {
        let mut snapshot = snapshot([(100, 100, "is"), (0, 0, "")]);
        snapshot.capacity_targets.retain(|_| has_target);
        Arc::make_mut(&mut snapshot.deployments[0]).replicas = 1;
        Arc::make_mut(&mut snapshot.pods[0]).marked = true;
        let writes = plan(&snapshot, &Clock::default(), DRAIN, NOW).pods;
        assert!(!writes.iter().any(|write| write.enabled && write.pod.marked), "{writes:?}");
    }
}

#[test]
fn marks_stay_until_a_late_scale_is_fenced_off() {
    for (stamp, serves_again) in [("/0", false), ("/1", true)] {
        let mut snapshot = snapshot([(50, 100, "is"), (0, 0, "")]);
        Arc::make_mut(&mut snapshot.deployments[0]).stamp = Some(stamp.into());
        Arc::make_mut(&mut snapshot.pods[0]).marked = true;
        let writes = plan(&snapshot, &Clock::default(), DRAIN, NOW).pods;
        assert_eq!(writes.iter().any(|it| it.pod.name == "a0" && it.enabled), serves_again, "{writes:?}");
    }
}

#[test]
fn a_service_rests_on_while_its_releases_weight_is_lost() {
    let mut snapshot = snapshot([(50, 100, "uu"), (0, 0, "")]);
    Arc::make_mut(&mut snapshot.services[0]).selector = [(label::RELEASE.into(), "a".into())].into();
    snapshot.pods.clear();
    snapshot.traffic_targets.remove(0);
    assert_eq!(run(snapshot, true), "");
}

#[test]
fn no_pod_is_taken_out_for_a_release_that_has_lost_its_capacity_target_and_its_pods() {
    for (provisional, takes_out) in [(false, true), (true, false)] {
        let mut snapshot = snapshot([(0, 100, ""), (50, 100, "ss")]);
        Arc::make_mut(&mut snapshot.capacity_targets[0]).spec.provisional = provisional;
        assert_eq!(run(snapshot, true).contains("-b"), takes_out);
    }
}

#[test]
fn a_service_is_not_split_over_a_pod_that_the_cache_has_yet_to_show() {
    for (stuck, is_split) in [(None, false), (Some("over quota".into()), true)] {
        let mut snapshot = snapshot([(50, 50, "u"), (50, 50, "ii")]);
        Arc::make_mut(&mut snapshot.services[0]).selector = [(label::RELEASE.into(), "a".into())].into();
        let deployment = Arc::make_mut(&mut snapshot.deployments[0]);
        (deployment.replicas, deployment.stuck) = (2, stuck);
        assert_eq!(run(snapshot, true).contains("split"), is_split);
    }
}

#[test]
fn a_contenders_idle_pods_are_fenced_once_it_has_changed_its_step() {
    let cases = [
        ("a later step", Record { revision: 2, ..Record::default() }, true),
        ("its first step", Record { revision: 1, ..Record::default() }, false),
        ("its weight has yet to move", Record { revision: 2, weight: 50, ..Record::default() }, false),
        ("it is complete", Record { revision: 2, complete: true, ..Record::default() }, false),
    ];
    for (name, record, is_fenced) in cases {
        let mut snapshot = snapshot([(100, 100, "ssss"), (50, 0, "ii")]);
        let record = Record { version: Record::VERSION, ..record }.encode();
        Arc::make_mut(&mut snapshot.traffic_targets[1]).annotate(annotation::TARGET_RECORD, record);
        let writes = plan(&snapshot, &Clock::default(), DRAIN, NOW).pods;
        let written = Vec::from_iter(writes.iter().map(|it| (it.pod.name.as_str(), it.enabled)));
        assert_eq!(written, if is_fenced { &[("b0", false), ("b1", false)][..] } else { &[] }, "{name}");
    }
}

#[test]
fn a_deployment_that_has_timed_out_still_names_the_image_that_cannot_be_pulled() {
    let mut snapshot = snapshot([(100, 100, "ssss"), (25, 0, "u")]);
    let waiting = serde_json::json!({
        "name": "app", "image": "web:missing", "imageID": "", "ready": false, "restartCount": 0,
        "state": {"waiting": {"reason": "ImagePullBackOff"}},
    });
    let sad = slipway_api::SadPod {
        containers: vec![serde_json::from_value(waiting).unwrap()],
        ..Default::default()
    };
    Arc::make_mut(&mut snapshot.pods[4]).trouble = Some(Box::new(sad));
    Arc::make_mut(&mut snapshot.deployments[1]).stuck =
        Some("ReplicaSet \"b\" has timed out progressing.".into());
    let reports = plan(&snapshot, &Clock::default(), DRAIN, NOW).capacity_statuses;
    let said = reports.last().unwrap().object().conditions().find(kind::READY).unwrap().to_string();
    assert!(["web:missing", "ImagePullBackOff", "timed out"].iter().all(|it| said.contains(it)), "{said}");
}

#[test]
fn a_deployment_with_no_targets_keeps_the_last_pods_in_only_if_it_asks_for_pods() {
    for (pods, takes_out) in [("", true), ("u", false)] {
        let mut snapshot = snapshot([(50, 0, "ss"), (0, 0, pods)]);
        snapshot.capacity_targets.pop();
        snapshot.traffic_targets.pop();
        assert_eq!(run(snapshot, true).contains("-a"), takes_out, "{pods}");
    }
}

#[test]
fn a_pod_is_marked_as_it_is_taken_out_if_its_release_is_to_have_none() {
    for (name, goal, is_provisional, expected) in [
        ("none", 0, false, "wait 3s, -a0, mark a0, -a1, mark a1, rest on b"),
        ("some", 25, false, "wait 3s, -a0, -a1, rest on b"),
        ("a weight that is not final", 0, true, ""),
    ] {
        let mut snapshot = snapshot([(50, 0, "ss"), (100, 100, "ssss")]);
        let record = Record { version: Record::VERSION, percent: goal, ..Record::default() };
        Arc::make_mut(&mut snapshot.capacity_targets[0]).annotate(annotation::TARGET_RECORD, record.encode());
        Arc::make_mut(&mut snapshot.traffic_targets[0]).spec.provisional = is_provisional;
        assert_eq!(run(snapshot, true), expected, "{name}");
    }
}

#[test]
fn every_marked_pod_drains_before_a_deployment_shrinks() {
    let mut snapshot = snapshot([(25, 0, "iii"), (100, 100, "ssss")]);
    snapshot.pods.iter_mut().take(3).for_each(|pod| Arc::make_mut(pod).marked = true);
    let ready = snapshot.pods[3..].iter().map(|pod| pod.uid.clone()).collect();
    snapshot.endpoints = vec![Arc::new(Endpoints { service: String::new(), ready })];
    Arc::make_mut(&mut snapshot.services[0]).selector = [(label::RELEASE.into(), "b".into())].into();
    for (drained, replicas) in [(&["a0", "a1"][..], 3), (&["a0", "a1", "a2"], 1)] {
        let mut clock = Clock::default();
        clock.out.extend(drained.iter().map(|uid| ((*uid).into(), NOW - DRAIN)));
        assert_eq!(plan(&snapshot, &clock, DRAIN, NOW).scales[0].replicas, replicas);
    }
}

#[test]
fn a_new_deployment_gets_its_first_stamp_with_its_first_pods() {
    for (name, percent, goal, revision, expected) in [
        ("pods are about to be asked for", 0, 25, 1, None),
        ("they are asked for", 25, 25, 1, Some(1)),
        ("it is to have none", 0, 0, 1, Some(0)),
        ("its Release has had another step", 0, 25, 2, Some(0)),
    ] {
        let mut snapshot = snapshot([(100, 100, "ssss"), (percent, 0, "")]);
        let record = Record { version: Record::VERSION, percent: goal, revision, ..Record::default() };
        let target = Arc::make_mut(&mut snapshot.capacity_targets[1]);
        target.annotate(annotation::TARGET_RECORD, record.encode());
        target.spec.provisional = true;
        let scales = plan(&snapshot, &Clock::default(), DRAIN, NOW).scales;
        let scale = scales.iter().find(|it| it.deployment.release == "b");
        assert_eq!(scale.map(|it| it.replicas), expected, "{name}");
    }
}

#[test]
fn a_deployment_does_not_shrink_past_a_pod_that_is_still_to_come() {
    for (stuck, shrinks) in [(None, false), (Some("over quota".into()), true)] {
        let mut snapshot = snapshot([(25, 50, "s"), (25, 50, "s")]);
        let deployment = Arc::make_mut(&mut snapshot.deployments[0]);
        (deployment.replicas, deployment.stuck) = (2, stuck);
        assert_eq!(run(snapshot, true).contains("scale a to 1"), shrinks);
    }
}

#[test]
fn no_pod_is_taken_out_while_the_cache_lacks_the_service() {
    let mut snapshot = snapshot([(100, 50, "ssss"), (25, 50, "s")]);
    snapshot.services.clear();
    let plan = plan(&snapshot, &Clock::default(), DRAIN, NOW);
    assert_eq!((plan.pods, plan.wake_at), (Vec::new(), None));
}

#[test]
fn a_deployment_grows_again_only_when_the_pods_that_it_was_scaled_away_from_have_gone() {
    for (templates, expected) in [(["one", "one"], ""), (["one", "restarted"], "scale a to 4")] {
        let mut snapshot = snapshot([(100, 100, "iiss"), (0, 0, "")]);
        Arc::make_mut(&mut snapshot.deployments[0]).replicas = 2;
        for (index, pod) in snapshot.pods.iter_mut().map(Arc::make_mut).enumerate() {
            pod.marked = index < 2;
            pod.labels.insert("pod-template-hash".into(), templates[index / 2].into());
        }
        let report = plan(&snapshot, &Clock::default(), DRAIN, NOW).capacity_statuses;
        assert_eq!(report[0].object().status.as_ref().unwrap().proven_replicas, Some(2));
        assert_eq!(run(snapshot, true), expected);
    }
}

#[test]
fn such_pods_take_the_place_of_no_others() {
    let mut snapshot = snapshot([(50, 50, "iiii"), (100, 50, "ssss")]);
    Arc::make_mut(&mut snapshot.deployments[0]).replicas = 0;
    snapshot.pods[..4].iter_mut().for_each(|pod| Arc::make_mut(pod).marked = true);
    Arc::make_mut(&mut snapshot.deployments[0]).stamp =
        Some(workloads::version(&*snapshot.capacity_targets[0]));
    assert_eq!(run(snapshot.clone(), true), "");
    let reports = plan(&snapshot, &Clock::default(), DRAIN, NOW).capacity_statuses;
    assert!(!crate::common::evidence::has_pods_to_spare(reports[0].object()));
}
