//! Whose autoscaler is at work during a step, and on what.

use std::sync::Arc;

use serde_json::json;
use slipway_api::{CapacityTarget, CapacityTargetSpec, TrafficTarget, TrafficTargetSpec, Write};

use crate::agent::install::demand::{self, Sharing};
use crate::agent::serving::{Autoscaling, Deployment, Service, Snapshot};

/// Each side is a percentage and a weight.
fn step(sides: [(i32, i32); 2], is_served: bool) -> Snapshot {
    let mut snapshot = Snapshot::default();
    snapshot.services.extend(is_served.then(Arc::<Service>::default));
    for (name, (percent, weight)) in ["v1", "v2"].into_iter().zip(sides) {
        let capacity = CapacityTargetSpec { percent, ..Default::default() };
        snapshot.capacity_targets.push(Arc::new(CapacityTarget::new(name, capacity)));
        snapshot
            .traffic_targets
            .push(Arc::new(TrafficTarget::new(name, TrafficTargetSpec { weight, ..Default::default() })));
        snapshot.deployments.push(Arc::new(Deployment {
            name: format!("web-{name}"),
            release: name.into(),
            component: "web".into(),
            replicas: percent,
            autoscaling: Some(Autoscaling { min: 2, max: 20, is_active: false, total: Some(6) }),
            ..Deployment::default()
        }));
    }
    snapshot
}

fn sharing(snapshot: &Snapshot) -> Option<Sharing<'_>> {
    demand::sharing(("retail", "shop"), &snapshot.deployments[0], snapshot)
}

#[test]
fn the_release_with_most_traffic_watches_all_the_pods_that_work_and_no_idle_one() {
    const ALL: &str = "shipper-app=shop,shipper-release,shipper-component in (web)";
    const SERVING: &str =
        "shipper-app=shop,shipper-release,shipper-component in (web),shipper-traffic-status=enabled";
    for (sides, is_served, expected) in [
        ([(100, 100), (0, 0)], true, None),
        ([(100, 100), (100, 0)], true, None),
        ([(100, 100), (10, 0)], false, Some(("v1", ALL))),
        ([(90, 100), (10, 0)], true, Some(("v1", SERVING))),
        ([(100, 90), (100, 10)], true, Some(("v1", SERVING))),
        ([(50, 10), (50, 90)], true, Some(("v2", SERVING))),
    ] {
        let snapshot = step(sides, is_served);
        let found = sharing(&snapshot);
        assert_eq!(
            found.as_ref().map(|it| (&*it.driver.release, &*it.demand.spec.selector)),
            expected,
            "{sides:?}"
        );
    }
}

#[test]
fn a_demand_starts_at_the_last_total_then_is_its_autoscalers_and_goes_with_the_step() {
    let mut snapshot = step([(50, 60), (50, 40)], true);
    let Some(Write::Create(mut made)) = sharing(&snapshot).unwrap().write(&[], &snapshot) else { panic!() };
    assert_eq!(made.spec.replicas, 6);
    made.spec.replicas = 12;
    snapshot.demands = vec![Arc::new(made)];
    let Some(Write::Status { to, .. }) = sharing(&snapshot).unwrap().write(&[], &snapshot) else { panic!() };
    assert_eq!((to.spec.replicas, to.status.map(|it| it.replicas)), (12, Some(12)));
    assert_eq!(demand::spent(("retail", "shop"), &snapshot).count(), 0);
    let ended = Snapshot { demands: snapshot.demands, ..step([(0, 0), (100, 100)], true) };
    assert_eq!(demand::spent(("retail", "shop"), &ended).count(), 1);
}

#[test]
fn keda_is_pointed_at_the_demand_and_finds_the_containers_environment_there() {
    let snapshot = step([(50, 60), (50, 40)], true);
    let containers = json!([{"name": "main", "envFrom": [{"secretRef": {"name": "queue"}}]}]);
    let metadata = json!({"name": "web-v1", "annotations": {slipway_api::annotation::CHART_REPLICAS: "1"}});
    let objects = [
        json!({"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledObject", "spec": {"scaleTargetRef": {"name": "web-v1", "envSourceContainerName": "main"}}}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"template": {"spec": {"containers": containers}}}}),
    ];
    let found = sharing(&snapshot).unwrap();
    assert_eq!(
        found.retarget(&objects[0])["spec"]["scaleTargetRef"],
        json!({"apiVersion": "shipper.booking.com/v1alpha1", "kind": "ReplicaDemand", "name": "shop.web", "envSourceContainerName": "main"})
    );
    assert_eq!(
        json!(found.write(&objects, &snapshot).unwrap().object())["spec"]["template"]["spec"]["containers"],
        containers
    );
}

#[test]
fn a_renamed_deployment_shares_its_demand_also_beside_a_worker() {
    let mut snapshot = step([(50, 50), (50, 50)], true);
    let web = slipway_api::rendered::Labels::from([("tier".into(), "web".into())]);
    Arc::make_mut(&mut snapshot.services[0]).chart_selector = Some(web.clone());
    snapshot.deployments.iter_mut().for_each(|it| Arc::make_mut(it).pod_labels = web.clone());
    Arc::make_mut(&mut snapshot.deployments[1]).component = "front".into();
    for release in ["v1", "v2"] {
        snapshot.deployments.push(Arc::new(Deployment {
            name: format!("worker-{release}"),
            release: release.into(),
            component: "worker".into(),
            replicas: 1,
            ..Deployment::default()
        }));
    }
    let selector = sharing(&snapshot).unwrap().demand.spec.selector;
    assert!(selector.contains("in (front,web)"), "{selector}");
}
