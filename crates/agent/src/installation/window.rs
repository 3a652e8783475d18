//! The API server as one run of `helm` sees it: on loopback, read-only, and with the deployer's rights. So `helm`
//! never holds a credential. What the cluster serves is answered from the catalogue.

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
            return Ok(Json(document).into_response());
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

    /// In the form that every version of Helm reads.
    fn discovery(&self, path: &str) -> Option<Value> {
        let kinds = || self.served.kinds.iter().chain(&self.awaited);
        match path {
            "/version" => Some(json!(self.served.version)),
            "/api" => Some(json!({"kind": "APIVersions", "versions": ["v1"]})),
            "/apis" => {
                let mut groups = std::collections::BTreeMap::<_, Vec<_>>::new();
                for Kind { resource, .. } in kinds().filter(|it| !it.resource.group.is_empty()) {
                    let version = json!({"groupVersion": resource.api_version, "version": resource.version});
                    let known = groups.entry(&resource.group).or_default();
                    known.extend((!known.contains(&version)).then_some(version));
                }
                let group = |(name, all): (_, Vec<_>)| json!({"name": name, "preferredVersion": all[0], "versions": all});
                Some(
                    json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": Vec::from_iter(groups.into_iter().map(group))}),
                )
            }
            _ => {
                let own = Vec::from_iter(kinds().filter(|kind| root_of(kind) == path));
                let entry = |it: &&Kind| json!({"name": it.resource.plural, "kind": it.resource.kind, "namespaced": it.is_namespaced, "verbs": ["get", "list"]});
                let (version, resources) =
                    (&own.first()?.resource.api_version, Vec::from_iter(own.iter().map(entry)));
                Some(
                    json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": version, "resources": resources}),
                )
            }
        }
    }
}
