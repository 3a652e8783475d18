//! Autoscaling during a step. A Release's autoscaler would see only that Release's part of the load, so one
//! autoscaler watches the working pods of all, and scales a [`ReplicaDemand`]. That is what 100% then means.

use std::cmp::Reverse;
use std::sync::Arc;

use serde_json::{Value, json};
use slipway_api::meta::join;
use slipway_api::rendered::Rendered;
use slipway_api::{
    API_VERSION, Meta, MetaMut, Record, ReplicaDemand, ReplicaDemandSpec, ReplicaDemandStatus, Write,
    annotation, label,
};

use crate::agent::serving::{Deployment, Snapshot};

/// One workload whose load is shared out by a step.
pub struct Sharing<'a> {
    /// Its autoscaler is the one at work.
    pub driver: &'a Deployment,
    /// As it is first made.
    pub demand: ReplicaDemand,
}

/// `None` if the Deployment has all of its load or none, and can do with an autoscaler of its own or none.
pub fn sharing<'a>(
    (namespace, application): (&str, &str),
    deployment: &Deployment,
    snapshot: &'a Snapshot,
) -> Option<Sharing<'a>> {
    let capacity = |it: &Deployment| snapshot.capacity_targets.iter().find(|own| own.name() == it.release);
    let percent = |it: &Deployment| capacity(it).map_or(0, |it| it.spec.percent);
    let weight = |it: &Deployment| {
        snapshot.traffic_targets.iter().find(|own| own.name() == it.release).map_or(0, |it| it.spec.weight)
    };
    let is_counterpart =
        |it: &Deployment| it.component == deployment.component || is_renamed([it, deployment], snapshot);
    let running =
        snapshot.deployments.iter().map(|it| &**it).filter(|it| it.replicas > 0 && is_counterpart(it));
    let running = Vec::from_iter(running);
    // With no Service in front of them, all pods are at work.
    let is_served = running.iter().any(|it| snapshot.services.iter().any(|own| own.is_for(&it.pod_labels)));
    let working =
        Vec::from_iter(running.iter().filter(|it| percent(it) > 0 && (!is_served || weight(it) > 0)));
    let age =
        |it: &Deployment| Reverse(capacity(it).and_then(|it| Record::of(&**it)).map(|it| it.generation));
    let scaled = working.iter().filter(|it| it.autoscaling.is_some());
    let driver = **scaled.max_by_key(|it| (weight(it), percent(it), age(it), &it.name))?;
    // A cluster that is being filled has yet to get its load.
    if (working.len() == 1 && percent(driver) == 100) || !capacity(driver)?.spec.inherited.is_empty() {
        return None;
    }

    let mut selector = vec![format!("{}={application}", label::APP), label::RELEASE.into()];
    if running.iter().all(|it| !it.component.is_empty()) {
        selector.push(format!("{} in ({})", label::COMPONENT, join(running.iter().map(|it| &it.component))));
    }
    selector.extend(is_served.then(|| format!("{}={}", label::TRAFFIC, label::ENABLED)));
    // An autoscaler at work knows the load. Any other figure is a memory of it.
    let live = running.iter().filter(|it| it.is_autoscaled()).map(|it| it.replicas).max();
    let replicas = live.or(running.iter().filter_map(|it| it.autoscaling?.total).max());
    let spec = ReplicaDemandSpec {
        replicas: replicas.unwrap_or(0).max(driver.autoscaling?.min),
        selector: selector.join(","),
        template: None,
    };
    let name = [application, &driver.component].join(".");
    let mut demand = ReplicaDemand::new(name.trim_end_matches('.'), spec);
    demand.metadata.namespace = Some(namespace.into());
    demand.set_label(label::APP, application);
    demand.set_label(label::COMPONENT, &driver.component);
    Some(Sharing { driver, demand })
}

/// Whether each is its Release's only Deployment, or its only one behind a Service that they have in common.
fn is_renamed(pair: [&Deployment; 2], snapshot: &Snapshot) -> bool {
    let are_alone_among = |is_in: &dyn Fn(&Deployment) -> bool| {
        pair.into_iter().all(|own| {
            let fellows = snapshot.deployments.iter().filter(|it| it.release == own.release && is_in(it));
            fellows.map(|it| &it.name).eq([&own.name])
        })
    };
    are_alone_among(&|_| true)
        || snapshot.services.iter().any(|service| are_alone_among(&|it| service.is_for(&it.pod_labels)))
}

impl Sharing<'_> {
    /// The chart's autoscaler, pointed at the demand.
    pub fn retarget(&self, scaler: &Value) -> Value {
        let mut scaler = scaler.clone();
        let target = &mut scaler["spec"]["scaleTargetRef"];
        (target["apiVersion"], target["kind"], target["name"]) =
            (API_VERSION.into(), "ReplicaDemand".into(), self.demand.name().into());
        scaler["metadata"]["annotations"][annotation::ADAPTED_FOR] = "a shared load".into();
        scaler
    }

    /// The next write to the demand. `objects` are those of the driver's chart.
    pub fn write(&self, objects: &[Value], snapshot: &Snapshot) -> Option<Write<ReplicaDemand>> {
        let has_keda = objects.iter().any(|it| it.is("keda.sh", "ScaledObject"));
        let own = objects.iter().find(|it| has_keda && it.is_stepped() && it.name() == self.driver.name);
        let template = own.map(|it| json!({"spec": {"containers": it.pod()["spec"]["containers"]}}));
        let mut wanted = self.demand.clone();
        wanted.spec.template = template.and_then(|it| super::spelling::as_stored(&it).as_object().cloned());
        let Some(live) = snapshot.demands.iter().find(|it| it.name() == wanted.name()) else {
            return Some(Write::Create(wanted));
        };
        let replicas = live.spec.replicas;
        Write::update(live, |it| it.spec = ReplicaDemandSpec { replicas, ..wanted.spec })
            .or_else(|| Write::status(live, |it| it.status = Some(ReplicaDemandStatus { replicas })))
    }
}

/// The demands whose step has ended.
pub fn spent<'a>(
    application: (&'a str, &'a str),
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = &'a Arc<ReplicaDemand>> {
    snapshot.demands.iter().filter(move |live| {
        let mut due = snapshot.deployments.iter().filter_map(|it| sharing(application, it, snapshot));
        !due.any(|it| it.demand.name() == live.name())
    })
}
