//! The capacity and traffic controllers. They share one plan, and each carries out its part.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::Result;
use futures::{StreamExt, stream};
use k8s_openapi::api::{apps, core};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use slipway_api::{Meta, annotation, label};
use slipway_plan::agent::pacing::is_turning_back;
use slipway_plan::agent::serving::{
    self, Clock, LOWEST_DELETION_COST, Plan, PodWrite, Scale, ServiceWrite, Snapshot,
};
use slipway_runtime::cache::namespace_of;
use slipway_runtime::now;
use slipway_runtime::pacer::Pacer;
use slipway_runtime::process::Tasks;
use slipway_runtime::write::{WriteError, patch};

use crate::context::Context;
use crate::routes::Routes;

const POD_WRITES_AT_ONCE: usize = 8;

/// What one pass leaves for the next. A restart loses it, and no harm comes of that.
#[derive(Clone, Default, PartialEq)]
struct Memory {
    clock: Clock,
    scaling_faults: BTreeMap<String, String>,
    traffic_fault: Option<String>,
    route_fault: Option<String>,
    preview_fault: Option<String>,
}

struct Controllers {
    context: Arc<Context>,
    memories: Mutex<HashMap<String, Memory>>,
    pacer: Pacer,
}

pub fn start(context: &Arc<Context>, tasks: &mut Tasks) {
    let controllers = Arc::new(Controllers {
        context: context.clone(),
        memories: Mutex::default(),
        pacer: Pacer::default(),
    });
    tasks.spawn(
        context.clone().work(context.serving_queue.clone(), move |key, _| controllers.clone().pass(key)),
    );
}

impl Controllers {
    async fn pass(self: Arc<Self>, key: String) -> Result<()> {
        let context = &self.context;
        let mut snapshot = context.snapshot(&key)?;
        let names = snapshot.routes_to_read();
        let routes =
            (!names.is_empty()).then(|| Routes::new(&context.client, namespace_of(&key))).transpose()?;
        if let Some(routes) = &routes {
            for name in names {
                snapshot.routes.insert(name.clone(), routes.read(&name).await);
            }
        }
        let Memory { clock, scaling_faults, traffic_fault, route_fault, preview_fault } =
            self.memories.lock().remove(&key).unwrap_or_default();
        let snapshot = Snapshot { scaling_faults, traffic_fault, route_fault, preview_fault, ..snapshot };
        let mut plan = serving::plan(&snapshot, &clock, context.flags.drain, now());
        if let Some(end) = plan.wake_at {
            context.serving_queue.add_after(&key, end.duration_since(now()).try_into().unwrap_or_default());
        }
        let can_wait =
            plan.has_reports_that_can_wait(&snapshot) && !is_turning_back(&snapshot.capacity_targets);
        if let Some(left) = self.pacer.hold(&key, can_wait) {
            plan.drop_reports_that_can_wait(&snapshot);
            context.serving_queue.add_after(&key, left);
        }
        let mut memory = Memory { clock: plan.clock.clone(), ..Memory::default() };
        let mut outcome = Ok(());
        if context.runs("traffic") {
            outcome = self.shift_traffic(namespace_of(&key), routes.as_ref(), &plan, &mut memory).await;
        }
        if context.runs("capacity") {
            outcome = outcome.and(self.set_capacity(namespace_of(&key), &plan, &mut memory).await);
        }
        if context.runs("traffic") && !plan.previews.is_empty() {
            let routes = Routes::new(&context.client, namespace_of(&key))?;
            for write in &plan.previews {
                let written = routes.write(context, write).await;
                memory.preview_fault = fault(&written);
                outcome = outcome.and(written);
            }
        }
        if memory != Memory::default() {
            self.memories.lock().insert(key, memory);
        }
        Ok(outcome?)
    }

    async fn shift_traffic(
        &self,
        namespace: &str,
        routes: Option<&Routes>,
        plan: &Plan,
        memory: &mut Memory,
    ) -> Result<(), WriteError> {
        let Context { client, pods, services, traffic, .. } = &*self.context;
        let relabel = |write: &PodWrite| {
            let (name, body) = (write.pod.name.clone(), pod_patch(write));
            async move { patch::<core::v1::Pod, _>(client, pods, namespace, &name, body).await }
        };
        let mut outcomes: Vec<_> = stream::iter(Vec::from_iter(plan.pods.iter().map(relabel)))
            .buffered(POD_WRITES_AT_ONCE)
            .collect()
            .await;
        for write in &plan.services {
            outcomes.push(
                patch::<core::v1::Service, _>(
                    client,
                    services,
                    namespace,
                    &write.service.name,
                    service_patch(write),
                )
                .await,
            );
        }
        memory.traffic_fault = outcomes.iter().find_map(fault);
        if let Some(routes) = routes {
            for write in &plan.routes {
                let written = routes.write(&self.context, write).await;
                memory.route_fault = memory.route_fault.take().or(fault(&written));
                outcomes.push(written);
            }
        }
        for status in &plan.traffic_statuses {
            outcomes.push(self.context.report(traffic, status).await);
        }
        outcomes.into_iter().collect()
    }

    async fn set_capacity(
        &self,
        namespace: &str,
        plan: &Plan,
        memory: &mut Memory,
    ) -> Result<(), WriteError> {
        let Context { client, deployments, capacities, .. } = &*self.context;
        let mut outcomes = Vec::new();
        let mut outdated = Vec::new();
        for scale in &plan.scales {
            let release = scale.deployment.release.as_str();
            let outcome = patch::<apps::v1::Deployment, _>(
                client,
                deployments,
                namespace,
                &scale.deployment.name,
                scale_patch(scale),
            )
            .await;
            memory.scaling_faults.extend(fault(&outcome).map(|fault| (release.into(), fault)));
            outdated.extend(outcome.is_err().then_some(release));
            outcomes.push(outcome);
        }
        for status in plan
            .capacity_statuses
            .iter()
            .filter(|status| serving::reports_a_fault(status) || !outdated.contains(&status.object().name()))
        {
            outcomes.push(self.context.report(capacities, status).await);
        }
        outcomes.into_iter().collect()
    }
}

/// A failure that a status should tell of.
fn fault(outcome: &Result<(), WriteError>) -> Option<String> {
    outcome.as_ref().err().filter(|error| !matches!(error, WriteError::Stale)).map(ToString::to_string)
}

fn pod_patch(PodWrite { pod, enabled, marked, stamp }: &PodWrite) -> Value {
    let mut annotations = json!({annotation::WRITTEN_FOR: stamp});
    if *marked != pod.marked {
        annotations[annotation::POD_DELETION_COST] = json!(marked.then_some(LOWEST_DELETION_COST));
    }
    let labels = json!({label::TRAFFIC: if *enabled { label::ENABLED } else { label::DISABLED }});
    json!({"metadata": {"resourceVersion": pod.resource_version, "labels": labels, "annotations": annotations}})
}

fn service_patch(ServiceWrite { service, selector, stamp }: &ServiceWrite) -> Value {
    let selector: Map<_, _> = service
        .selector
        .keys()
        .chain(selector.keys())
        .map(|key| (key.clone(), json!(selector.get(key))))
        .collect();
    let metadata =
        json!({"resourceVersion": service.resource_version, "annotations": {annotation::WRITTEN_FOR: stamp}});
    json!({"metadata": metadata, "spec": {"selector": selector}})
}

fn scale_patch(Scale { deployment, replicas, stamp, total, retried_at }: &Scale) -> Value {
    let mut metadata = json!({"resourceVersion": deployment.resource_version, "annotations": {annotation::SCALED_FOR: stamp}});
    if let Some(total) = total {
        metadata["annotations"][annotation::TOTAL] = total.to_string().into();
    }
    // Kubernetes copies it to the ReplicaSet, and that change is the prompt.
    if let Some(time) = retried_at {
        metadata["annotations"][annotation::RETRIED_AT] = format!("{time:.0}").into();
    }
    json!({"metadata": metadata, "spec": {"replicas": replicas}})
}
