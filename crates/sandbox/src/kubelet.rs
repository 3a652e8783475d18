//! The simulated kubelet. It runs no container: it only writes what a kubelet would report.
//!
//! A pod turns Ready after a delay. One whose image holds `missing` cannot be pulled, and one whose
//! image holds `crash` keeps crashing. One that is not restarted, as in a Job, ends instead: well, or
//! badly if it crashes.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::api::{DeleteParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::{Value, json};
use slipway_api::Meta;
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::client::status_code;
use slipway_runtime::now;
use slipway_runtime::queue::Queue;

/// Endpoints refuse loopback addresses. This range is reserved for benchmarks, and is never contacted.
const FIRST_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

pub struct SimulatedKubelet {
    client: Client,
    pods: Arc<Cache<Pod>>,
    queue: Arc<Queue>,
    state: Mutex<State>,
    addresses: AtomicU32,
}

struct State {
    delay: Duration,
    crashing: BTreeSet<String>,
    /// When each starting pod was first seen, by UID.
    starting: std::collections::HashMap<String, Instant>,
}

impl SimulatedKubelet {
    pub(crate) fn new(client: Client) -> Arc<Self> {
        Arc::new(Self {
            client,
            pods: Cache::whole(Source::of::<Pod>().indexed_by(|pod| vec![pod.qualified_name()])),
            queue: Queue::new(&[]),
            state: Mutex::new(State {
                delay: Duration::from_millis(200),
                crashing: BTreeSet::new(),
                starting: Default::default(),
            }),
            addresses: AtomicU32::new(FIRST_POD_ADDRESS.to_bits()),
        })
    }

    /// How long a pod takes to turn Ready.
    pub fn set_delay(&self, delay: Duration) {
        self.state.lock().delay = delay;
        self.look_again();
    }

    /// Makes the pods of an image crash, those that run too, or lets them recover.
    pub fn set_crashing(&self, image: &str, is_crashing: bool) {
        let mut state = self.state.lock();
        if is_crashing {
            state.crashing.insert(image.into())
        } else {
            state.crashing.remove(image)
        };
        self.look_again();
    }

    fn look_again(&self) {
        self.pods.keys().iter().for_each(|key| self.queue.add(key));
    }

    /// A node in each of three zones, and a fourth that is tainted `spot`.
    pub(crate) async fn register_nodes(&self) -> Result<()> {
        for (name, zone) in [("a", "a"), ("b", "b"), ("c", "c"), ("spot", "a")] {
            let (name, taints) = (
                format!("simulated-{name}"),
                (name == "spot").then(|| json!([{"key": "spot", "effect": "NoSchedule"}])),
            );
            let room = json!({"cpu": "1000", "memory": "4Ti", "ephemeral-storage": "1Ti", "pods": "5000"});
            let labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": zone});
            let node = json!({
                "metadata": {"name": name, "labels": labels},
                "spec": {"taints": taints},
                "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}]},
            });
            Api::<Node>::all(self.client.clone())
                .create(&PostParams::default(), &serde_json::from_value(node)?)
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn run(self: Arc<Self>) {
        let watch = self.pods.clone().run(self.client.clone(), |key| self.queue.add(key));
        tokio::join!(watch, self.queue.clone().run(8, |key, _| self.clone().tend(key)));
    }

    async fn tend(self: Arc<Self>, key: String) -> Result<()> {
        let Some(pod) = self
            .pods
            .get(&key)?
            .pop()
            .filter(|pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some()))
        else {
            return Ok(());
        };
        let api = Api::<Pod>::namespaced(self.client.clone(), pod.ns());
        let outcome = if pod.is_terminating() {
            api.delete(pod.name(), &DeleteParams::default().grace_period(0)).await.map(drop)
        } else if let Some(status) = self.next_status(&key, &pod) {
            let written = api
                .patch_status(pod.name(), &PatchParams::default(), &Patch::Merge(json!({"status": status})))
                .await;
            written.map(|written| self.pods.expect(&written.metadata))
        } else {
            Ok(())
        };
        Ok(outcome.or_else(|error| if status_code(&error) == Some(404) { Ok(()) } else { Err(error) })?)
    }

    fn next_status(&self, key: &str, pod: &Pod) -> Option<Value> {
        let mut state = self.state.lock();
        let reported = pod.status.as_ref()?;
        if reported.container_statuses.is_none() {
            let age = state.starting.entry(pod.uid().into()).or_insert_with(Instant::now).elapsed();
            if age < state.delay {
                self.queue.add_after(key, state.delay - age);
                return None;
            }
            state.starting.remove(pod.uid());
        }
        let containers = &pod.spec.as_ref()?.containers;
        let troubles =
            containers.iter().map(|container| match container.image.as_deref().unwrap_or_default() {
                image if image.contains("missing") => Some("ImagePullBackOff"),
                image if image.contains("crash") || state.crashing.contains(image) => {
                    Some("CrashLoopBackOff")
                }
                _ => None,
            });
        let troubles: Vec<_> = troubles.collect();
        if pod.spec.as_ref()?.restart_policy.as_deref() != Some("Always")
            && !troubles.contains(&Some("ImagePullBackOff"))
        {
            return (reported.phase.as_deref() == Some("Pending"))
                .then(|| ending(pod, troubles.iter().any(Option::is_some)));
        }
        if reported
            .container_statuses
            .iter()
            .flatten()
            .map(|status| status.ready)
            .eq(troubles.iter().map(Option::is_none))
        {
            return None;
        }
        let time = now().strftime("%FT%TZ").to_string();
        let statuses = containers.iter().zip(&troubles).map(|(container, trouble)| {
            let state = trouble.map_or(json!({"running": {"startedAt": time}}), |reason| json!({"waiting": {"reason": reason, "message": "simulated"}}));
            json!({"name": container.name, "image": container.image, "imageID": "", "ready": trouble.is_none(), "restartCount": 0, "state": state})
        });
        let is_ready = troubles.iter().all(Option::is_none);
        let conditions = [("Initialized", true), ("Ready", is_ready), ("ContainersReady", is_ready), ("PodScheduled", true)]
            .map(|(kind, holds)| json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": time}));
        let address = reported.pod_ip.clone().unwrap_or_else(|| {
            Ipv4Addr::from_bits(self.addresses.fetch_add(1, Ordering::Relaxed)).to_string()
        });
        Some(json!({
            "phase": if troubles.contains(&Some("ImagePullBackOff")) { "Pending" } else { "Running" },
            "startTime": reported.start_time.as_ref().map_or(json!(time), |it| json!(it)),
            "podIP": address,
            "podIPs": [{"ip": address}],
            "conditions": conditions,
            "containerStatuses": Vec::from_iter(statuses),
        }))
    }
}

fn ending(pod: &Pod, has_failed: bool) -> Value {
    let (phase, code, reason) =
        if has_failed { ("Failed", 1, "Error") } else { ("Succeeded", 0, "Completed") };
    let state = json!({"terminated": {"exitCode": code, "reason": reason, "message": "simulated"}});
    let statuses = pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| {
        json!({"name": container.name, "image": container.image, "imageID": "", "ready": false, "restartCount": 0, "state": state})
    });
    json!({"phase": phase, "containerStatuses": Vec::from_iter(statuses)})
}
