//! The API server as one run of `helm` sees it: on loopback, read-only, and with the deployer's rights. So `helm`
//! never holds a credential. What the cluster serves is answered from the catalogue.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Json;
use axum::extract::Request;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use kube::Client;
use kube::client::Body;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::catalogue::{Kind, Served};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const VERBS: [&str; 2] = ["get", "list"];

pub struct View {
    pub served: Arc<Served>,
    /// Shown as served, with no objects. Helm refuses a chart that has an object of an unknown kind.
    pub awaited: Vec<Kind>,
    /// With none, no object is found.
    pub deployer: Option<Client>,
}

/// A read that the deployer may not make. `helm` is told that there is nothing, so that it gets to the others.
#[derive(Clone)]
pub struct Refusal {
    pub path: String,
    pub message: String,
}

pub struct Window {
    pub url: String,
    relay: Arc<Relay>,
    _open: DropGuard,
}

struct Relay {
    view: View,
    prefix: String,
    refusals: Mutex<Vec<Refusal>>,
}

impl Window {
    pub async fn open(view: View) -> std::io::Result<Self> {
        let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        // Other programs on this host can reach the port, and `helm` sends no token without TLS.
        let random = || getrandom::u64().map_err(|error| std::io::Error::other(error.to_string()));
        let prefix = format!("/{:016x}{:016x}", random()?, random()?);
        let url = format!("http://{}{prefix}", listener.local_addr()?);
        let relay = Arc::new(Relay { view, prefix, refusals: Mutex::default() });
        let (shared, open) = (relay.clone(), CancellationToken::new());
        let routes = axum::Router::new().fallback(move |request| shared.clone().answer(request));
        tokio::spawn(
            axum::serve(listener, routes)
                .with_graceful_shutdown(open.clone().cancelled_owned())
                .into_future(),
        );
        Ok(Self { url, relay, _open: open.drop_guard() })
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        self.relay.refusals.lock().clone()
    }
}

impl Relay {
    async fn answer(self: Arc<Self>, request: Request) -> Result<Response, StatusCode> {
        let path = request.uri().path().strip_prefix(&self.prefix);
        let path = path
            .filter(|path| path.starts_with('/') && request.method() == Method::GET)
            .ok_or(StatusCode::NOT_FOUND)?;
        if let Some(document) = self.view.discovery(path) {
            return Ok(document);
        }
        let deployer = self.view.deployer.as_ref().filter(|_| self.view.may_have_objects(path));
        let mut call = Request::get(path).body(Body::empty()).map_err(|_| StatusCode::BAD_REQUEST)?;
        call.headers_mut().extend(request.headers().get(ACCEPT).map(|accept| (ACCEPT, accept.clone())));
        let answer = deployer.ok_or(StatusCode::NOT_FOUND)?.send(call).await;
        let (head, body) = answer.map_err(|_| StatusCode::BAD_GATEWAY)?.into_parts();
        let body = body.collect_bytes().await.map_err(|_| StatusCode::BAD_GATEWAY)?;
        if head.status == StatusCode::FORBIDDEN {
            let status: Value = serde_json::from_slice(&body).unwrap_or_default();
            let message = status["message"].as_str().unwrap_or_default().into();
            self.refusals.lock().push(Refusal { path: path.into(), message });
            return Err(StatusCode::NOT_FOUND);
        }
        let mut response = Response::new(body.into());
        *response.status_mut() = head.status;
        response
            .headers_mut()
            .extend(head.headers.get(CONTENT_TYPE).map(|kind| (CONTENT_TYPE, kind.clone())));
        Ok(response)
    }
}

fn root_of(Kind { resource, .. }: &Kind) -> String {
    format!("/{}/{}", if resource.group.is_empty() { "api" } else { "apis" }, resource.api_version)
}

impl View {
    fn may_have_objects(&self, path: &str) -> bool {
        self.served.kinds.iter().any(|kind| {
            let rest = path.strip_prefix(&root_of(kind)).and_then(|rest| rest.strip_prefix('/'));
            rest.is_some_and(|rest| rest.split('/').step_by(2).any(|part| part == kind.resource.plural))
        })
    }

    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.served.kinds.iter().chain(&self.awaited)
    }

    fn discovery(&self, path: &str) -> Option<Response> {
        let aggregated = |is_core| ([(CONTENT_TYPE, AGGREGATED)], Json(self.groups(is_core))).into_response();
        match path {
            "/version" => Some(Json(&self.served.version).into_response()),
            "/api" => Some(aggregated(true)),
            "/apis" => Some(aggregated(false)),
            _ => self.resources(path).map(|list| Json(list).into_response()),
        }
    }

    /// With their resources, since asking for each group would take a fifth of a run.
    fn groups(&self, is_core: bool) -> Value {
        let mut groups = BTreeMap::<_, Vec<(_, Vec<_>)>>::new();
        for Kind { resource, is_namespaced, .. } in
            self.kinds().filter(|it| it.resource.group.is_empty() == is_core)
        {
            let entry = json!({
                "resource": resource.plural,
                "responseKind": {"group": resource.group, "version": resource.version, "kind": resource.kind},
                "scope": if *is_namespaced { "Namespaced" } else { "Cluster" },
                "verbs": VERBS,
            });
            let versions = groups.entry(&resource.group).or_default();
            match versions.iter_mut().find(|(version, _)| *version == &resource.version) {
                Some((_, resources)) => resources.push(entry),
                None => versions.push((&resource.version, vec![entry])),
            }
        }
        let group = |(name, versions): (_, Vec<_>)| {
            let versions = versions
                .into_iter()
                .map(|(version, resources)| json!({"version": version, "resources": resources}));
            json!({"metadata": {"name": name}, "versions": Vec::from_iter(versions)})
        };
        let items = Vec::from_iter(groups.into_iter().map(group));
        json!({"kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "items": items})
    }

    /// Of one group's version, which is how `lookup` asks.
    fn resources(&self, path: &str) -> Option<Value> {
        let own = Vec::from_iter(self.kinds().filter(|kind| root_of(kind) == path));
        let entry = |it: &&Kind| json!({"name": it.resource.plural, "kind": it.resource.kind, "namespaced": it.is_namespaced, "verbs": VERBS});
        let (version, resources) =
            (&own.first()?.resource.api_version, Vec::from_iter(own.iter().map(entry)));
        Some(
            json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": resources}),
        )
    }
}
