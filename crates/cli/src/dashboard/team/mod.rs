//! The dashboard for a team. It has no rights of its own: people sign in, and it acts with their tokens.

mod provider;
mod session;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::Router;
use axum::extract::{RawQuery, Request, State};
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use clap::Args;
use maud::html;
use parking_lot::Mutex;
use slipway_api::meta::is_dns_subdomain;
use slipway_runtime::client::connect;
use slipway_runtime::flags::{Connection, listen_address};
use url::Url;
use url::form_urlencoded::Serializer;

use self::provider::{Attempt, Provider};
use self::session::Session;
use super::guard::{OTHER_SITE, cookie, is_from_another_site, secret};
use super::layout::{self, fields, refusal};
use crate::hub::DEADLINE;

const SESSION: &str = "session";
const TIDY_EVERY: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(id = "team")]
#[command(next_help_heading = "For a team")]
pub struct Flags {
    /// Serves a team, whose browsers reach it at this address, such as https://slipway.example.com
    #[arg(long, value_parser = origin, requires_all = ["oidc_issuer", "oidc_client_id"], conflicts_with_all = ["namespace", "port"])]
    pub url: Option<Url>,
    /// Where it then listens, with plain HTTP
    #[arg(long, default_value = ":3100", value_parser = listen_address, value_name = "[HOST]:PORT", requires = "url")]
    pub listen: SocketAddr,
    #[command(flatten)]
    provider: provider::Flags,
}

fn origin(text: &str) -> Result<Url, &'static str> {
    let url =
        Url::parse(text).ok().filter(|it| it.as_str() == format!("{}/", it.origin().ascii_serialization()));
    let url = url.ok_or("write a scheme and a host with no path, such as https://slipway.example.com")?;
    let is_loopback = matches!(url.host_str(), Some("127.0.0.1" | "localhost"));
    if url.scheme() == "https" || (url.scheme() == "http" && is_loopback) {
        Ok(url)
    } else {
        Err("a sign-in must not cross the network in the clear; use https, and an ingress that ends it")
    }
}

struct Team {
    /// With no slash at its end.
    origin: String,
    provider: Arc<Provider>,
    anonymous: kube::Client,
    /// By the secret in their cookies.
    sessions: Mutex<HashMap<String, Arc<Session>>>,
}

/// Puts `pages` behind the sign-in.
pub async fn guard(pages: Router, connection: &Connection, url: &Url, flags: Flags) -> Result<Router> {
    let mut config = connection.config().await?;
    config.auth_info = Default::default();
    let team = Arc::new(Team {
        origin: url.origin().ascii_serialization(),
        provider: Arc::new(Provider::new(flags.provider, url.join("/callback")?)?),
        anonymous: connect(config, DEADLINE)?,
        sessions: Mutex::default(),
    });
    // A mistake in the flags shows now, and not at the first sign-in.
    team.provider.begin().await?;
    tokio::spawn(team.clone().tidy());
    let doors = Router::new().route("/callback", get(callback)).route("/sign-out", post(sign_out));
    Ok(pages
        .route_layer(from_fn_with_state(team.clone(), admit))
        .merge(doors.with_state(team))
        .route("/healthz", get("ok")))
}

impl Team {
    async fn tidy(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TIDY_EVERY).await;
            let mut sessions = self.sessions.lock();
            sessions.retain(|_, it| !it.is_over());
            sessions.values().for_each(|it| it.stop_idle_watches());
        }
    }

    /// The prefix keeps a neighbouring host from setting it.
    fn cookie_name(&self, what: &str) -> String {
        format!("{}slipway-{what}", if self.origin.starts_with("https:") { "__Host-" } else { "" })
    }

    fn set_cookie(&self, what: &str, value: &str, seconds: u32) -> (axum::http::HeaderName, String) {
        let secure = if self.origin.starts_with("https:") { "; Secure" } else { "" };
        let name = self.cookie_name(what);
        (SET_COOKIE, format!("{name}={value}; HttpOnly; SameSite=Lax; Path=/; Max-Age={seconds}{secure}"))
    }

    fn session_key<'a>(&self, headers: &'a HeaderMap) -> &'a str {
        cookie(headers, &self.cookie_name(SESSION)).unwrap_or_default()
    }

    /// Each attempt has a cookie of its own, so that several links can be opened at once.
    async fn send_to_provider(&self, wanted: &Uri) -> Result<Response> {
        let (address, Attempt { state, nonce, verifier }) = self.provider.begin().await?;
        let back = wanted.path_and_query().map_or("/", |it| it.as_str());
        let kept = [("nonce", &*nonce), ("verifier", &verifier), ("back", back)];
        let kept = Serializer::new(String::new()).extend_pairs(kept).finish();
        Ok(([self.set_cookie(&format!("attempt-{state}"), &kept, 600)], Redirect::to(address.as_str()))
            .into_response())
    }

    async fn sign_in(&self, headers: &HeaderMap, query: &str) -> Result<Response> {
        let mut query = fields(query);
        let [state, code, error, description] =
            ["state", "code", "error", "error_description"].map(|it| query.remove(it).unwrap_or_default());
        let name = format!("attempt-{state}");
        let kept = cookie(headers, &self.cookie_name(&name));
        let mut kept =
            fields(kept.context("this browser has not asked to, or that was over ten minutes ago")?);
        if !error.is_empty() {
            bail!("the OpenID provider says {error}: {description}");
        }
        let [nonce, verifier, back] =
            ["nonce", "verifier", "back"].map(|it| kept.remove(it).unwrap_or_default());
        let tokens = self.provider.finish(Attempt { state, nonce, verifier }, &code).await?;
        let (key, session) = (secret()?, Session::start(&self.anonymous, tokens).await?);
        self.sessions.lock().insert(key.clone(), Arc::new(session));
        let cookies =
            AppendHeaders([self.set_cookie(&name, "", 0), self.set_cookie(SESSION, &key, 12 * 3600)]);
        let back = Url::parse(&format!("{}/{}", self.origin, back.trim_start_matches('/')))?;
        Ok((cookies, Redirect::to(back.as_str())).into_response())
    }
}

fn failed(error: &anyhow::Error) -> Response {
    refusal(StatusCode::UNAUTHORIZED, &format!("Cannot sign in: {error:#}"), "/").into_response()
}

async fn callback(State(team): State<Arc<Team>>, headers: HeaderMap, RawQuery(query): RawQuery) -> Response {
    team.sign_in(&headers, &query.unwrap_or_default()).await.unwrap_or_else(|error| failed(&error))
}

async fn sign_out(State(team): State<Arc<Team>>, headers: HeaderMap) -> Response {
    if is_from_another_site(&Method::POST, &headers, &team.origin) {
        return refusal(StatusCode::FORBIDDEN, OTHER_SITE, "/").into_response();
    }
    team.sessions.lock().remove(team.session_key(&headers));
    let body = html! { section.card { h1 { "You have signed out" } a href="/" { "Sign in again" } } };
    ([team.set_cookie(SESSION, "", 0)], layout::frame("Signed out", None, None, &body)).into_response()
}

/// The namespace that a page is about.
fn namespace_in(address: &Uri) -> Option<String> {
    let in_path = address.path().strip_prefix("/applications/").and_then(|it| it.split('/').next());
    let named = in_path.map(Into::into).or_else(|| fields(address.query()?).remove("namespace"));
    named.map(|it: String| it.trim().to_owned()).filter(|it| is_dns_subdomain(it))
}

async fn admit(State(team): State<Arc<Team>>, mut request: Request, next: Next) -> Response {
    let (method, headers) = (request.method(), request.headers());
    if is_from_another_site(method, headers, &team.origin) {
        return refusal(StatusCode::FORBIDDEN, OTHER_SITE, "/").into_response();
    }
    let is_opened = method == Method::GET && headers.get("sec-fetch-dest").is_none_or(|it| it == "document");
    let (address, known) =
        (request.uri().clone(), team.sessions.lock().get(team.session_key(headers)).cloned());
    let session = match known {
        Some(session) if session.keep_current(&team.provider).await => session,
        _ if is_opened => {
            return team.send_to_provider(&address).await.unwrap_or_else(|error| failed(&error));
        }
        _ => {
            let text = "Your sign-in has ended. Load the page again to sign in.";
            return refusal(StatusCode::UNAUTHORIZED, text, "/").into_response();
        }
    };
    let namespace = namespace_in(&address).or_else(|| session.namespace.lock().clone());
    match session.view(namespace).await {
        Ok(view) => {
            request.extensions_mut().insert(view);
            next.run(request).await
        }
        Err(cause) => {
            let body = html! { section.card {
                h1 { "Choose a namespace" }
                p #refusal role="alert" { (cause.root_cause()) }
                (layout::namespace_form(None))
            } };
            (StatusCode::FORBIDDEN, layout::frame("Choose a namespace", Some(&session.name), None, &body).1)
                .into_response()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_address_is_an_origin_that_keeps_a_sign_in_secret() {
        for (text, complaint) in [
            ("https://slipway.example.com", ""),
            ("https://slipway.example.com:8443/", ""),
            ("http://127.0.0.1:3100", ""),
            ("http://slipway.example.com", "use https"),
            ("https://example.com/slipway", "no path"),
            ("slipway.example.com", "a scheme"),
        ] {
            let said = origin(text).err().unwrap_or_default();
            assert!(said.contains(complaint) && said.is_empty() == complaint.is_empty(), "{text}: {said}");
        }
    }

    #[test]
    fn only_a_name_is_taken_for_a_namespace() {
        for (address, namespace) in [
            ("/applications/shop/web/promote?namespace=bank", Some("shop")),
            ("/?q=a&namespace=+shop", Some("shop")),
            ("/?namespace=shop/secrets", None),
            ("/clusters/eu-1", None),
        ] {
            assert_eq!(namespace_in(&Uri::from_static(address)).as_deref(), namespace, "{address}");
        }
    }
}
