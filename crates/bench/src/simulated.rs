//! Simulated application clusters: one light server that keeps their targets, and answers each order at once as an
//! agent would when its pods are ready. It has no pods, and knows only the calls that `mgmt` makes.

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, patch, post};
use axum::{Json, Router};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::apimachinery::pkg::version::Info;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde_json::{Value, from_value, json};
use slipway_api::condition::{kind, reason};
use slipway_api::{AGENT_FEATURES, Cluster, Condition, SYSTEM_NAMESPACE, annotation};
use slipway_runtime::now;
use tokio::sync::watch;
use tokio::task::JoinSet;

/// Every chart is taken to render this many.
const REPLICAS: u64 = 4;
/// A little less than a client asks for.
const WATCH_LASTS: Duration = Duration::from_secs(280);

pub struct SimulatedClusters {
    url: String,
    certificate: String,
    store: Arc<Store>,
    _server: JoinSet<std::io::Result<()>>,
}

/// By cluster.
type Store = Mutex<HashMap<String, watch::Sender<Site>>>;
/// A namespace and a name.
type Key = (String, String);

#[derive(Default)]
struct Site {
    /// By plural.
    kinds: HashMap<String, Targets>,
    writes: usize,
}

#[derive(Default)]
struct Targets {
    /// As JSON.
    objects: BTreeMap<Key, String>,
    /// The lines of a watch. The number of each, from 1, is its `resourceVersion`.
    events: Vec<Bytes>,
}

impl SimulatedClusters {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let made = rcgen::generate_simple_self_signed([Ipv4Addr::LOCALHOST.to_string()])?;
        let (url, certificate) = (format!("https://{}", listener.local_addr()?), made.cert.pem());
        let tls = RustlsConfig::from_pem(certificate.clone().into(), made.signing_key.serialize_pem().into());
        let acceptor = RustlsAcceptor::new(tls.await?).acceptor(NoDelayAcceptor::new());
        let (store, mut server) = (Arc::<Store>::default(), JoinSet::new());
        let ours = "/{cluster}/apis/shipper.booking.com/v1alpha1";
        let routes = Router::new()
            .route("/{cluster}/version", get(async || Json(Info::default())))
            .route("/{cluster}/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}", get(lease))
            .route(&format!("{ours}/{{plural}}"), get(read))
            .route(&format!("{ours}/namespaces/{{namespace}}/{{plural}}"), post(create))
            .route(
                &format!("{ours}/namespaces/{{namespace}}/{{plural}}/{{name}}"),
                patch(change).delete(change),
            )
            .with_state(store.clone());
        server.spawn(axum_server::from_tcp(listener)?.acceptor(acceptor).serve(routes.into_make_service()));
        Ok(Self { url, certificate, store, _server: server })
    }

    /// Makes its Cluster and its Secret in the management cluster.
    pub async fn join(&self, management: &Client, name: &str, region: &str) -> Result<()> {
        let (metadata, login) = (json!({"name": name}), json!({"token": name, "ca.crt": self.certificate}));
        let secret: Secret = from_value(json!({"metadata": metadata, "stringData": login}))?;
        Api::namespaced(management.clone(), SYSTEM_NAMESPACE).create(&Default::default(), &secret).await?;
        let spec = json!({"region": region, "apiMaster": format!("{}/{name}", self.url)});
        let cluster: Cluster = from_value(json!({"metadata": metadata, "spec": spec}))?;
        Api::all(management.clone()).create(&Default::default(), &cluster).await?;
        Ok(())
    }

    /// So far, to all of them.
    pub fn writes(&self) -> usize {
        self.store.lock().values().map(|it| it.borrow().writes).sum()
    }
}

fn site(store: &Store, cluster: String) -> watch::Sender<Site> {
    store.lock().entry(cluster).or_default().clone()
}

async fn lease() -> Json<Value> {
    let annotations = json!({annotation::AGENT_FEATURES: AGENT_FEATURES.join(",")});
    let spec = json!({"renewTime": MicroTime(now()), "leaseDurationSeconds": 40});
    Json(json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

async fn read(
    State(store): State<Arc<Store>>,
    Path((cluster, plural)): Path<(String, String)>,
    uri: Uri,
) -> Body {
    let site = site(&store, cluster).subscribe();
    let query =
        HashMap::<_, _>::from_iter(uri.query().unwrap_or("").split('&').filter_map(|it| it.split_once('=')));
    if !query.contains_key("watch") {
        let (site, none) = (site.borrow(), Targets::default());
        let Targets { objects, events } = site.kinds.get(&plural).unwrap_or(&none);
        let items = Vec::from_iter(objects.values().map(String::as_str)).join(",");
        return format!(r#"{{"metadata":{{"resourceVersion":"{}"}},"items":[{items}]}}"#, events.len())
            .into();
    }
    let seen: usize = query.get("resourceVersion").and_then(|it| it.parse().ok()).unwrap_or(0);
    let lines = stream::unfold((site, plural, seen), async |(mut site, plural, seen)| {
        let next = |site: &Site| site.kinds.get(&plural)?.events.get(seen).cloned();
        let line = next(&*site.wait_for(|it| next(it).is_some()).await.ok()?)?;
        Some((Ok::<_, Infallible>(line), (site, plural, seen + 1)))
    });
    Body::from_stream(lines.take_until(tokio::time::sleep(WATCH_LASTS)))
}

async fn create(
    State(store): State<Arc<Store>>,
    Path((cluster, namespace, plural)): Path<(String, String, String)>,
    Json(mut target): Json<Value>,
) -> Response {
    let key = (namespace, target["metadata"]["name"].as_str().unwrap_or_default().to_owned());
    write(&site(&store, cluster), plural, &key, |targets| {
        let given =
            json!({"uid": targets.events.len().to_string(), "generation": 1, "creationTimestamp": now()});
        json_patch::merge(&mut target["metadata"], &given);
        (!targets.objects.contains_key(&key)).then(|| targets.put("ADDED", &key, target))
    })
}

async fn change(
    State(store): State<Arc<Store>>,
    Path((cluster, namespace, plural, name)): Path<(String, String, String, String)>,
    method: Method,
    Json(body): Json<Value>,
) -> Response {
    let key = (namespace, name);
    write(&site(&store, cluster), plural, &key, |targets| {
        let mut target = targets.get(&key)?;
        let precondition = &body[if method == Method::DELETE { "preconditions" } else { "metadata" }];
        if precondition["resourceVersion"] != target["metadata"]["resourceVersion"] {
            return None;
        }
        if method == Method::DELETE {
            targets.put("DELETED", &key, target);
            return targets.objects.remove(&key);
        }
        json_patch::merge(&mut target, &body);
        let generation = &mut target["metadata"]["generation"];
        *generation = (generation.as_i64()? + i64::from(body.get("spec").is_some())).into();
        Some(targets.put("MODIFIED", &key, target))
    })
}

/// `edit` gives the answer, or `None` for a conflict.
fn write(
    site: &watch::Sender<Site>,
    plural: String,
    key: &Key,
    edit: impl FnOnce(&mut Targets) -> Option<String>,
) -> Response {
    let mut answer = None;
    site.send_modify(|site| {
        site.writes += 1;
        answer = edit(site.kinds.entry(plural).or_default());
        site.report(key);
    });
    let conflict = json!({"status": "Failure", "reason": "Conflict", "code": 409});
    answer.ok_or((StatusCode::CONFLICT, Json(conflict))).into_response()
}

impl Site {
    /// Says that one Release's targets are met.
    fn report(&mut self, key: &Key) {
        let capacity = self.kinds.get("capacitytargets").and_then(|it| it.get(key)).unwrap_or_default();
        let percent = capacity["spec"]["percent"].as_u64().unwrap_or(0);
        let pods = (REPLICAS * percent).div_ceil(100);
        for (plural, targets) in &mut self.kinds {
            let Some(mut target) = targets.get(key) else { continue };
            let mut status = match plural.as_str() {
                "capacitytargets" => json!({
                    "achievedPercent": percent, "totalReplicas": REPLICAS, "desiredReplicas": pods,
                    "replicas": pods, "availableReplicas": pods, "provenReplicas": pods,
                }),
                "traffictargets" => {
                    let weight = target["spec"]["weight"].as_u64().unwrap_or(0);
                    let serving = pods.min(weight);
                    json!({"achievedTraffic": weight, "pods": pods, "selectedPods": serving, "servingPods": serving})
                }
                _ => json!({}),
            };
            status["observedGeneration"] = target["metadata"]["generation"].clone();
            status["conditions"] = match target["spec"]["uninstall"].as_bool() {
                Some(true) => json!([Condition::new(kind::READY, false).because(reason::UNINSTALLED, "")]),
                _ => json!([Condition::new(kind::READY, true)]),
            };
            if std::mem::replace(&mut target["status"], status) != target["status"] {
                targets.put("MODIFIED", key, target);
            }
        }
    }
}

impl Targets {
    fn get(&self, key: &Key) -> Option<Value> {
        serde_json::from_str(self.objects.get(key)?).ok()
    }

    fn put(&mut self, event: &str, key: &Key, mut target: Value) -> String {
        target["metadata"]["resourceVersion"] = (self.events.len() + 1).to_string().into();
        let json = target.to_string();
        self.events.push(format!("{{\"type\":\"{event}\",\"object\":{json}}}\n").into());
        self.objects.insert(key.clone(), json.clone());
        json
    }
}
