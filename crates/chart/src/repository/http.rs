//! Requests to one repository. Its credentials go to its own scheme, host and port only.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use prometheus::{HistogramVec, IntCounterVec, register_histogram_vec, register_int_counter_vec};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, LOCATION};
use reqwest::{Client, ClientBuilder, Response, StatusCode, redirect};
use url::{Position, Url};

use super::credentials::Credentials;
use super::room::{Room, Share};
use crate::index::OVER_THE_LIMIT;

const MAX_REDIRECTS: usize = 10;
/// What all downloads together may hold, beyond the first MiB of each.
static ROOM: Room = Room::new(160);

static DOWNLOADS: LazyLock<(IntCounterVec, HistogramVec)> = LazyLock::new(|| {
    let labels = ["code", "method"];
    let count = register_int_counter_vec!(
        "shipper_instrumented_client_requests_total",
        "Requests to chart repositories.",
        &labels
    );
    let latency = register_histogram_vec!(
        "shipper_instrumented_client_latency_seconds",
        "Time until a chart repository answers.",
        &labels
    );
    (count.expect("a constant, unique metric"), latency.expect("a constant, unique metric"))
});

/// Redirects are followed here, where each hop is given only what is meant for it.
pub fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("slipway/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(5))
        .read_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(120))
}

#[derive(Clone)]
pub struct Session {
    pub home: Url,
    pub authorization: Option<String>,
    pub credentials: Arc<Credentials>,
    at_home: Client,
    /// Has no client certificate.
    elsewhere: Client,
}

pub struct Answer {
    /// Where the redirects ended.
    pub url: Url,
    pub status: StatusCode,
    headers: HeaderMap,
    body: Body,
}

pub struct Body {
    pub bytes: Vec<u8>,
    _room: Arc<Share>,
}

impl Body {
    async fn read(response: &mut Response, url: &Url, limit: usize) -> Result<Self, String> {
        let (room, mut bytes) = (ROOM.share(), Vec::new());
        let read = async {
            while let Some(chunk) = response.chunk().await.map_err(|error| failure(url, error))? {
                let size = bytes.len() + chunk.len();
                if size > limit {
                    return Err(format!("{} {OVER_THE_LIMIT} {} MiB", shown(url), limit >> 20));
                }
                room.grow_to(size).await;
                if size > 1 << 20 {
                    // Growing by steps would copy it each time. What is never written takes no memory.
                    bytes.reserve_exact(limit - bytes.len());
                }
                bytes.extend_from_slice(&chunk);
            }
            Ok(())
        };
        room.unless_in_the_way(read).await.map_err(|cause| format!("{} {cause}", shown(url)))??;
        Ok(Self { bytes, _room: room })
    }
}

fn failure(url: &Url, error: reqwest::Error) -> String {
    format!("{}: {}", shown(url), root_cause(&error.without_url()))
}

impl Session {
    pub fn new(plain: &Client, home: &Url, credentials: Arc<Credentials>) -> Result<Self, String> {
        let trusting = || builder().tls_certs_merge(credentials.authorities.clone());
        let build = |builder: ClientBuilder| {
            builder.build().map_err(|error| format!("its certificates are unusable: {}", root_cause(&error)))
        };
        let elsewhere = if credentials.authorities.is_empty() { plain.clone() } else { build(trusting())? };
        let at_home = match credentials.identity.clone() {
            Some(identity) => build(trusting().identity(identity))?,
            None => elsewhere.clone(),
        };
        let authorization = credentials.authorization(host(home)).cloned();
        Ok(Self { home: home.clone(), authorization, credentials, at_home, elsewhere })
    }

    pub fn fingerprint(&self) -> &str {
        &self.credentials.fingerprint
    }

    pub async fn get(
        &self,
        mut url: Url,
        headers: &[(HeaderName, String)],
        limit: usize,
    ) -> Result<Answer, String> {
        for _ in 0..MAX_REDIRECTS {
            let mut response = self.send(url.clone(), headers).await.map_err(|error| failure(&url, error))?;
            let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
            if let Some(next) = location.and_then(|location| url.join(location.to_str().ok()?).ok()) {
                url = next;
                continue;
            }
            let body = Body::read(&mut response, &url, limit).await?;
            return Ok(Answer { url, status: response.status(), headers: response.headers().clone(), body });
        }
        Err(format!("{} redirects more than {MAX_REDIRECTS} times", shown(&url)))
    }

    async fn send(&self, mut url: Url, headers: &[(HeaderName, String)]) -> reqwest::Result<Response> {
        let mut request = match &self.authorization {
            _ if url.origin() != self.home.origin() => self.elsewhere.get(url),
            Some(authorization) => {
                let _ = (url.set_username(""), url.set_password(None));
                self.at_home.get(url).header(AUTHORIZATION, authorization)
            }
            None => {
                // A login in `repoUrl` holds for its whole host.
                if url.username().is_empty() {
                    let _ = (url.set_username(self.home.username()), url.set_password(self.home.password()));
                }
                self.at_home.get(url)
            }
        };
        for (name, value) in headers {
            request = request.header(name, value);
        }
        let started = Instant::now();
        let response = request.send().await;
        let status = response.as_ref().ok().map(Response::status);
        let labels = [status.as_ref().map_or("error", |status| status.as_str()), "get"];
        DOWNLOADS.0.with_label_values(&labels).inc();
        DOWNLOADS.1.with_label_values(&labels).observe(started.elapsed().as_secs_f64());
        response
    }
}

impl Answer {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn into_body(self) -> Result<Body, String> {
        let remedy = match self.status.as_u16() {
            200..300 => return Ok(self.body),
            401 | 403 => "; name a Secret with a login for that host in spec.chartSecretRef",
            _ => "",
        };
        Err(format!("{} answered {}{remedy}", shown(&self.url), self.status))
    }
}

/// As in Helm, the repository's query goes with what is relative to it. That is how a URL is signed.
pub fn join(base: &Url, reference: &str) -> Option<Url> {
    let mut url = base.join(reference).ok()?;
    if Url::parse(reference).is_err() && url.origin() == base.origin() && url.query().is_none() {
        url.set_query(base.query());
    }
    Some(url)
}

/// `host[:port]`.
pub fn host(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

/// A URL without the parts that may hold a credential.
pub fn shown(url: &Url) -> String {
    format!("{}://{}{}", url.scheme(), host(url), url.path())
}

fn root_cause(error: &dyn std::error::Error) -> String {
    let cause = error.source().map_or_else(|| error.to_string(), root_cause);
    let remedy = "; put the CA under ca.crt in the Secret of spec.chartSecretRef";
    if cause.ends_with("UnknownIssuer") { cause + remedy } else { cause }
}
