//! The admission webhook: its flags, its TLS server and its health metrics.

mod certificate;
mod keeper;
mod registration;
mod review;
mod stamp;

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::post;
use axum_server::Handle;
use clap::Args;
use prometheus::{IntGaugeVec, Opts};
use slipway_api::duration;
use slipway_runtime::flags::listen_address;
use slipway_runtime::leadership::has_resigned;
use slipway_runtime::metrics::register;
use slipway_runtime::now;
use slipway_runtime::process::Tasks;
use tokio::sync::oneshot;
use url::Url;

use self::keeper::Keeper;
use self::review::Reviewer;
use crate::context::Context;

/// The name of the webhook's Service, and of the Secret with its certificate.
pub const SERVICE: &str = "shipper-validating-webhook";

/// A review holds the old and the new object, and the API server takes up to 3 MiB for each.
const MAX_REVIEW_BYTES: usize = 8 << 20;
/// How long open reviews get at the program's end.
const LAST_REVIEWS: Duration = Duration::from_secs(2);

#[derive(Args, Clone, Debug)]
#[group(id = "webhook")]
pub struct Flags {
    /// Where the webhook listens
    #[arg(long, default_value = "0.0.0.0", value_name = "HOST[:PORT]")]
    webhook_addr: String,
    /// The webhook's port, unless --webhook-addr has one
    #[arg(long, default_value = "9443", value_name = "PORT")]
    webhook_port: u16,
    /// Registers the webhook at this URL, for running outside a cluster
    #[arg(long, value_name = "URL")]
    webhook_url: Option<Url>,
    /// The webhook's certificate, as PEM [default: one that is made and rotated for you]
    #[arg(long, requires = "webhook_key", value_name = "FILE")]
    webhook_cert: Option<PathBuf>,
    /// The key of --webhook-cert
    #[arg(long, requires = "webhook_cert", value_name = "FILE")]
    webhook_key: Option<PathBuf>,
    /// How often shipper_webhook_health_heartbeat is set
    #[arg(long, default_value = "5s", value_parser = duration::parse, value_name = "DURATION")]
    metrics_webhook_heartbeat_period: Duration,
}

impl Flags {
    fn address(&self) -> Result<SocketAddr> {
        let text = &self.webhook_addr;
        match text.parse::<IpAddr>() {
            Ok(host) => Ok((host, self.webhook_port).into()),
            Err(_) if text.contains(':') && !text.ends_with(']') => listen_address(text),
            Err(_) => listen_address(&format!("{text}:{}", self.webhook_port)),
        }
        .map_err(|cause| anyhow!("--webhook-addr: {cause}"))
    }
}

/// The future resolves once the webhook serves.
pub fn start(
    context: &Arc<Context>,
    unfenced: kube::Client,
    flags: Flags,
    tasks: &mut Tasks,
) -> Result<impl Future<Output = ()> + use<>> {
    ensure!(
        flags.webhook_url.as_ref().is_none_or(|url| url.scheme() == "https"),
        "--webhook-url must start with https://"
    );
    let address = flags.address()?;
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot listen on {address}; choose another --webhook-addr"))?;
    listener.set_nonblocking(true)?;

    let gauge = |name, help| {
        register(IntGaugeVec::new(Opts::new(name, help), &["host"])).with_label_values(&[address.to_string()])
    };
    let expiry = gauge(
        "shipper_webhook_health_expire_time_epoch",
        "When the webhook's certificate expires, in Unix seconds.",
    );
    let heartbeat =
        gauge("shipper_webhook_health_heartbeat", "When the webhook was last seen serving, in Unix seconds.");
    let period = flags.metrics_webhook_heartbeat_period.max(Duration::from_millis(100));
    let keeper = Keeper::start(context, flags, expiry, tasks)?;

    let (context, serving, handle) = (context.clone(), keeper.clone(), Handle::new());
    let (server, (has_ended, ended)) = (handle.clone(), oneshot::channel::<()>());
    tasks.spawn_fallible(async move {
        let _has_ended = has_ended;
        let tls = serving.tls().await?;
        let reviewer = Arc::new(Reviewer::new(context, unfenced).await);
        let routes =
            Router::new().route("/validate", post(review::handle)).route("/mutate", post(stamp::handle));
        let routes = routes.layer(map_response(send_away)).layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES));
        let routes = routes.with_state(reviewer);
        let server = axum_server::from_tcp_rustls(listener, tls)?.handle(server);
        let beat = async {
            loop {
                heartbeat.set(now().as_second());
                tokio::time::sleep(period).await;
            }
        };
        tokio::select! {
            outcome = server.serve(routes.into_make_service()) => Ok(outcome?),
            never = beat => never,
        }
    });
    tasks.before_exit(async move {
        handle.graceful_shutdown(None);
        let _ = tokio::time::timeout(LAST_REVIEWS, ended).await;
    });
    Ok(async move { drop(keeper.tls().await) })
}

/// An API server keeps its connection to a replica that has left the Service, and does not retry a review
/// that crosses its closing. So it is asked to connect anew while this replica still answers.
async fn send_away(mut response: Response) -> Response {
    if has_resigned() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}
