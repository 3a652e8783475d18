//! A proxy like a cloud's load balancer. It drops an endpoint at once, and uses a new one, or a route's new
//! weights, only after a delay. It accepts a route at once all the same.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::Client;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;

const DELAY: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);

struct Sight {
    time: Instant,
    /// By Service.
    weights: Vec<(String, u64)>,
    endpoints: BTreeMap<String, BTreeSet<String>>,
}

pub struct SlowProxy {
    pub address: SocketAddr,
    listener: TcpListener,
    slices: Api<EndpointSlice>,
    /// Without them it serves the Service `hello`, and else the HTTPRoute of that name.
    routes: Option<Api<DynamicObject>>,
    /// Oldest first. Only the first is older than the delay.
    sights: Mutex<VecDeque<Sight>>,
}

impl SlowProxy {
    pub async fn new(client: &Client, namespace: &str, is_gateway: bool) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let kind =
            ApiResource::from_gvk(&GroupVersionKind::gvk("gateway.networking.k8s.io", "v1", "HTTPRoute"));
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            slices: Api::namespaced(client.clone(), namespace),
            routes: is_gateway.then(|| Api::namespaced_with(client.clone(), namespace, &kind)),
            sights: Mutex::default(),
        })
    }

    /// Ends only with an error.
    pub async fn run(&self) -> Result<()> {
        tokio::try_join!(self.learn(), self.forward()).map(drop)
    }

    async fn learn(&self) -> Result<()> {
        loop {
            let (weights, mut endpoints) = (self.weights().await?, BTreeMap::<_, BTreeSet<_>>::new());
            for slice in self.slices.list(&ListParams::default()).await? {
                let ready = slice
                    .endpoints
                    .iter()
                    .filter(|it| it.conditions.as_ref().is_some_and(|it| it.ready == Some(true)));
                let service = slice.label("kubernetes.io/service-name").unwrap_or_default();
                endpoints
                    .entry(service.into())
                    .or_default()
                    .extend(ready.flat_map(|it| it.addresses.clone()));
            }
            self.remember(Sight { time: Instant::now(), weights, endpoints });
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    fn remember(&self, sight: Sight) {
        let mut sights = self.sights.lock();
        sights.push_back(sight);
        while sights.get(1).is_some_and(|it| it.time.elapsed() >= DELAY) {
            sights.pop_front();
        }
    }

    async fn weights(&self) -> Result<Vec<(String, u64)>> {
        let Some(routes) = &self.routes else { return Ok(vec![("hello".into(), 1)]) };
        let route = routes.get("hello").await?;
        let (spec, generation) = (&route.data["spec"], json!(route.metadata.generation));
        if route.data["status"]["parents"][0]["conditions"][0]["observedGeneration"] != generation {
            let accepted = json!({"type": "Accepted", "status": "True", "reason": "Accepted", "message": "", "observedGeneration": generation, "lastTransitionTime": slipway_runtime::now()});
            let parent = json!({"parentRef": spec["parentRefs"][0], "controllerName": "example.com/slow", "conditions": [accepted]});
            routes
                .patch_status(
                    "hello",
                    &PatchParams::default(),
                    &Patch::Merge(json!({"status": {"parents": [parent]}})),
                )
                .await?;
        }
        let backends = spec["rules"][0]["backendRefs"].as_array().into_iter().flatten();
        Ok(backends.filter_map(|it| Some((it["name"].as_str()?.into(), it["weight"].as_u64()?))).collect())
    }

    fn pod_for(&self, turn: u64) -> Option<String> {
        let sights = self.sights.lock();
        let known = sights.front()?;
        let mut place = turn.checked_rem(known.weights.iter().map(|it| it.1).sum())?;
        let (service, _) = known
            .weights
            .iter()
            .find(|(_, weight)| place.checked_sub(*weight).map(|rest| place = rest).is_none())?;
        let has_stayed = |pod: &&String| {
            sights.iter().all(|it| it.endpoints.get(service).is_some_and(|all| all.contains(*pod)))
        };
        let pods = Vec::from_iter(known.endpoints.get(service)?.iter().filter(has_stayed));
        pods.get(usize::try_from(turn).ok()?.checked_rem(pods.len())?).map(|pod| (*pod).clone())
    }

    /// A connection for which there is no pod is closed.
    async fn forward(&self) -> Result<()> {
        for turn in 0.. {
            let (mut client, _) = self.listener.accept().await?;
            let Some(pod) = self.pod_for(turn) else { continue };
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut TcpStream::connect((pod, 80)).await?).await
            });
        }
        Ok(())
    }
}
