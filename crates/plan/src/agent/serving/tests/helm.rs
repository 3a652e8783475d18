//! Several Deployments, and autoscalers.

use slipway_api::{InstallationTargetStatus, Inventory};

use super::*;

/// Both Releases have `web`, behind the Service, with these pods. `b` also has an idle `worker`.
fn with_worker(sides: [Side; 2]) -> Snapshot {
    let mut snapshot = snapshot(sides);
    let web = Labels::from([(label::COMPONENT.into(), "web".into())]);
    for deployment in snapshot.deployments.iter_mut().map(Arc::make_mut) {
        (deployment.component, deployment.pod_labels) = ("web".into(), web.clone());
    }
    snapshot.pods.iter_mut().for_each(|pod| Arc::make_mut(pod).labels.extend(web.clone()));
    let service = Arc::make_mut(&mut snapshot.services[0]);
    service.selector.extend(web.clone());
    service.chart_selector = Some(web);
    let worker = Deployment {
        release: "b".into(),
        component: "worker".into(),
        chart_replicas: Some(0),
        observed: true,
        ..Default::default()
    };
    snapshot.deployments.push(Arc::new(worker));
    for (release, components) in [("a", vec!["web".into()]), ("b", vec!["web".into(), "worker".into()])] {
        let inventory = Some(Inventory { components, services: vec![String::new()], ..Default::default() });
        let status = Some(InstallationTargetStatus { inventory, ..Default::default() });
        snapshot.installation_targets.push(Arc::new(InstallationTarget {
            status,
            ..InstallationTarget::new(release, Default::default())
        }));
    }
    snapshot
}

fn deployment(snapshot: &mut Snapshot, index: usize) -> &mut Deployment {
    Arc::make_mut(&mut snapshot.deployments[index])
}

/// The count that this Deployment of `b` is given.
fn scaled_to(snapshot: &Snapshot, component: &str) -> Option<i32> {
    let scales = plan(snapshot, &Clock::default(), DRAIN, NOW).scales;
    scales
        .iter()
        .find(|it| it.deployment.release == "b" && it.deployment.component == component)
        .map(|it| it.replicas)
}

#[test]
fn each_deployment_gets_the_same_percentage() {
    let mut snapshot = with_worker([(50, 50, "ss"), (50, 50, "")]);
    deployment(&mut snapshot, 2).chart_replicas = Some(9);
    assert_eq!([scaled_to(&snapshot, "web"), scaled_to(&snapshot, "worker")], [Some(2), Some(5)]);
}

#[test]
fn capacity_is_met_only_with_every_deployment() {
    type Loss = fn(&mut Snapshot);
    let cases: [(Loss, &str); 3] = [
        (|_| {}, "Ready True"),
        (|s| _ = s.deployments.pop(), "no Deployment for \"worker\""),
        (|s| _ = s.installation_targets.pop(), "see the InstallationTarget"),
    ];
    for (lose, expected) in cases {
        let mut snapshot = with_worker([(50, 50, "ss"), (50, 50, "ss")]);
        (0..3).for_each(|index| deployment(&mut snapshot, index).stamp = Some("/1".into()));
        lose(&mut snapshot);
        let statuses = plan(&snapshot, &Clock::default(), DRAIN, NOW).capacity_statuses;
        let said = crate::testing::fixtures::texts(statuses[1].object().conditions());
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_service_that_the_chart_calls_is_served_before_there_is_traffic() {
    for (is_called, sides, serves) in [
        (false, [(0, 0, ""), (25, 0, "i")], false),
        (true, [(0, 0, ""), (25, 0, "i")], true),
        (true, [(25, 100, "s"), (25, 0, "i")], false),
    ] {
        let mut snapshot = with_worker(sides);
        Arc::make_mut(&mut snapshot.services[0]).is_called = is_called;
        assert_eq!(run(snapshot, true).starts_with("+b0"), serves, "{sides:?}");
    }
}

#[test]
fn helms_service_is_split_only_once_all_its_pods_are_known() {
    for is_listed in [true, false] {
        let mut snapshot = with_worker([(50, 100, "ss"), (0, 0, "")]);
        Arc::make_mut(&mut snapshot.services[0]).selector = [(label::COMPONENT.into(), "web".into())].into();
        snapshot.installation_targets.retain(|_| is_listed);
        assert_eq!(plan(&snapshot, &Clock::default(), DRAIN, NOW).pods.len(), usize::from(is_listed));
    }
}

#[test]
fn an_autoscaled_release_is_as_large_as_the_one_before() {
    let scaled = |is_active, total| Some(Autoscaling { min: 2, max: 10, is_active, total });
    // The incumbent's autoscaler and pods, the contender's own figure, and its replicas at 100%.
    for (incumbent, pods, remembered, expected) in [
        (scaled(true, None), "ssssssss", None, 8),
        (scaled(true, None), "sss", Some(9), 3),
        (scaled(false, Some(6)), "sss", None, 6),
        (scaled(false, Some(60)), "sss", None, 10),
        (scaled(false, Some(6)), "", None, 2),
        (scaled(false, Some(6)), "", Some(5), 5),
        (None, "ssss", None, 4),
    ] {
        let mut snapshot = with_worker([(100, 100, pods), (100, 0, "")]);
        (deployment(&mut snapshot, 0).autoscaling, deployment(&mut snapshot, 1).autoscaling) =
            (incumbent, scaled(false, remembered));
        assert_eq!(scaled_to(&snapshot, "web"), Some(expected), "{incumbent:?} {pods}");
    }
}

#[test]
fn nothing_is_scaled_against_an_autoscaler() {
    for (is_active, shrinks) in [(true, false), (false, true)] {
        let mut snapshot = with_worker([(50, 50, "ssssss"), (0, 0, "")]);
        deployment(&mut snapshot, 0).autoscaling =
            Some(Autoscaling { min: 1, max: 9, is_active, total: Some(6) });
        assert_eq!(run(snapshot, true).ends_with("scale a to 3"), shrinks);
    }
}
