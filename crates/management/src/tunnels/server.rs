//! Where agents dial in: checks their credentials, takes their tunnels, and renews.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, CONNECTION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use clap::Args;
use hyper_util::rt::TokioTimer;
use slipway_runtime::flags::listen_address;
use slipway_runtime::leadership::is_leading;
use slipway_runtime::now;
use slipway_runtime::process::Tasks;
use slipway_tunnel::credential::{Credential, Refusal, signing_key};
use slipway_tunnel::{OPEN_PATH, RENEW_PATH, management};
use tokio::time::sleep;

use crate::context::Context;

const RELOAD_EVERY: Duration = Duration::from_secs(60);
/// How long a tunnel can outlast its key, or this replica's lead.
const RECHECK_EVERY: Duration = Duration::from_millis(250);

type Denial = (StatusCode, String);

#[derive(Args, Clone, Debug)]
#[group(id = "tunnel")]
pub struct Flags {
    /// Where agents open their tunnels [default: nowhere]
    #[arg(long, value_parser = listen_address, value_name = "[HOST]:PORT")]
    tunnel_addr: Option<SocketAddr>,
    /// Its certificate, as PEM [default: plain HTTP, for an ingress that ends TLS]
    #[arg(long, requires_all = ["tunnel_addr", "tunnel_key"], value_name = "FILE")]
    tunnel_cert: Option<PathBuf>,
    /// The key of --tunnel-cert
    #[arg(long, requires = "tunnel_cert", value_name = "FILE")]
    tunnel_key: Option<PathBuf>,
}

impl Flags {
    pub fn is_listening(&self) -> bool {
        self.tunnel_addr.is_some()
    }
}

pub async fn start(context: &Arc<Context>, flags: Flags, tasks: &mut Tasks) -> Result<()> {
    let Some(address) = flags.tunnel_addr else { return Ok(()) };
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another --tunnel-addr"))?;
    listener.set_nonblocking(true)?;
    let routes = Router::new().route(OPEN_PATH, get(open)).route(RENEW_PATH, post(renew));
    // For a load balancer's health checks.
    let routes = routes.route("/", get(|| async { "ok\n" }));
    let routes = routes.with_state(context.clone()).into_make_service();
    let mut server = axum_server::from_tcp(listener)?.acceptor(NoDelayAcceptor::new());
    // Without a timer, a caller may take for ever over its headers.
    server.http_builder().http1().timer(TokioTimer::new());
    let Some((chain, key)) = flags.tunnel_cert.zip(flags.tunnel_key) else {
        tasks.spawn_fallible(async move { Ok(server.serve(routes).await?) });
        return Ok(());
    };
    let tls = RustlsConfig::from_pem_file(&chain, &key).await;
    let tls =
        tls.context("cannot use --tunnel-cert and --tunnel-key; give a certificate and its key, as PEM")?;
    let server = server.map(|plain| RustlsAcceptor::new(tls.clone()).acceptor(plain));
    tasks.spawn_fallible(async move { Ok(server.serve(routes).await?) });
    tasks.spawn(async move {
        loop {
            sleep(RELOAD_EVERY).await;
            if let Err(error) = tls.reload_from_pem_file(&chain, &key).await {
                tracing::warn!(
                    "cannot read --tunnel-cert and --tunnel-key again, so the old ones stay: {error}"
                );
            }
        }
    });
    Ok(())
}

async fn open(State(context): State<Arc<Context>>, request: Request) -> Result<Response, Denial> {
    if !is_leading() {
        // An ingress that kept this connection would send the next try here too.
        let text = "this replica of mgmt does not lead; dial again";
        return Ok((StatusCode::MISDIRECTED_REQUEST, [(CONNECTION, "close")], text).into_response());
    }
    let (Credential { cluster, .. }, key) = admit(&context, request.headers()).await?;
    let end = context.tunnels.of(&cluster);
    let (response, tunnel) = management::accept(request).map_err(|error| {
        end.note_refusal(error.to_string());
        (StatusCode::BAD_REQUEST, error.to_string())
    })?;
    tokio::spawn(async move {
        let revoked = async {
            while is_leading() && key_of(&context, &cluster).as_ref() == Some(&key) {
                sleep(RECHECK_EVERY).await;
            }
        };
        if let Ok(tunnel) = tunnel.await {
            tracing::info!(cluster, "an agent has opened a tunnel");
            end.hold(tunnel, revoked).await;
            tracing::info!(cluster, "a tunnel has closed");
        }
    });
    Ok(response)
}

async fn renew(State(context): State<Arc<Context>>, headers: HeaderMap) -> Result<String, Denial> {
    let (credential, key) = admit(&context, &headers).await?;
    let renewed = credential.renewed(&key, now()).map(|it| it.text());
    renewed.ok_or((StatusCode::BAD_REQUEST, "the credential lasts too long to be renewed".into()))
}

/// A stranger is told nothing of which Clusters exist.
async fn admit(context: &Context, headers: &HeaderMap) -> Result<(Credential, Vec<u8>), Denial> {
    let credential = headers
        .get(AUTHORIZATION)
        .and_then(|it| Credential::parse(it.to_str().ok()?.strip_prefix("Bearer ")?));
    let credential =
        credential.ok_or((StatusCode::UNAUTHORIZED, "the request has no agent's credential".into()))?;
    tokio::join!(context.clusters.synced(), context.secrets.synced());
    let deny = |refusal: Refusal| (StatusCode::UNAUTHORIZED, refusal.to_string());
    let key = key_of(context, &credential.cluster).ok_or_else(|| deny(Refusal::Revoked))?;
    credential.verify(&key, now()).map_err(|refusal| {
        context.tunnels.of(&credential.cluster).note_refusal(refusal.to_string());
        deny(refusal)
    })?;
    Ok((credential, key))
}

fn key_of(context: &Context, cluster: &str) -> Option<Vec<u8>> {
    context.clusters.peek(cluster).pop().filter(|it| it.is_tunnelled())?;
    signing_key(&*context.secrets.peek(cluster).pop()?).map(Into::into)
}
