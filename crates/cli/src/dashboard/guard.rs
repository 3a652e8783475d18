//! Keeps out other sites in the same browser, and other users of the same machine.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{Request, State};
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, COOKIE, REFERRER_POLICY, SET_COOKIE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};

const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'";

pub const OTHER_SITE: &str = "Requests from other sites are refused.";

pub fn secret() -> Result<String> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow::anyhow!("there is no source of randomness: {error}"))?;
    Ok(hex::encode(bytes))
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let all = headers.get_all(COOKIE).into_iter().flat_map(|it| it.as_bytes().split(|byte| *byte == b';'));
    all.filter_map(|it| str::from_utf8(it).ok())
        .find_map(|it| it.trim().strip_prefix(name)?.strip_prefix('='))
}

pub fn is_from_another_site(method: &Method, headers: &HeaderMap, own_origin: &str) -> bool {
    let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    // A link in a runbook or an alert only shows a page, and no other site can frame or read that.
    let is_link = method == Method::GET && header("sec-fetch-dest") == Some("document");
    header("sec-fetch-site").is_some_and(|site| !is_link && !["same-origin", "none"].contains(&site))
        || !header("origin").map_or(method == Method::GET, |origin| origin == own_origin)
}

pub async fn harden(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}

/// Lets in the one person who has started the command.
pub struct Guard {
    port: u16,
    token: String,
}

impl Guard {
    pub fn new(port: u16) -> Result<Self> {
        Ok(Self { port, token: secret()? })
    }

    pub fn entrance(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    /// Cookies are shared among ports, so each has its own name.
    fn cookie_name(&self) -> String {
        format!("slipway-{}", self.port)
    }

    fn objection(&self, method: &Method, headers: &HeaderMap, has_token: bool) -> Option<&'static str> {
        let host = headers.get("host").and_then(|it| it.to_str().ok()).unwrap_or_default();
        if !["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port)) {
            Some("This page is served only under its loopback address.")
        } else if is_from_another_site(method, headers, &format!("http://{host}")) {
            Some(OTHER_SITE)
        } else if !has_token && cookie(headers, &self.cookie_name()) != Some(&self.token) {
            Some(
                "The dashboard was started anew, or this browser is new to it. Open the address that the command has printed.",
            )
        } else {
            None
        }
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let has_token =
        request.uri().query().and_then(|query| query.strip_prefix("token=")) == Some(&guard.token);
    match guard.objection(request.method(), request.headers(), has_token) {
        Some(objection) => super::layout::refusal(StatusCode::FORBIDDEN, objection, "/").into_response(),
        None if has_token => {
            let cookie = format!("{}={}; HttpOnly; SameSite=Lax; Path=/", guard.cookie_name(), guard.token);
            ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response()
        }
        None => next.run(request).await,
    }
}

#[cfg(test)]
mod tests {
    use axum::http::HeaderValue;

    use super::*;

    #[test]
    fn only_our_own_page_with_its_cookie_gets_in() {
        let guard = Guard { port: 3100, token: "abc".into() };
        for (method, change, expected) in [
            (Method::GET, ("accept", "text/html"), ""),
            (Method::POST, ("origin", "http://127.0.0.1:3100"), ""),
            (Method::POST, ("accept", "text/html"), "other sites"),
            (Method::POST, ("origin", "http://127.0.0.1:8080"), "other sites"),
            (Method::POST, ("origin", "null"), "other sites"),
            (Method::GET, ("sec-fetch-site", "same-site"), "other sites"),
            (Method::GET, ("sec-fetch-dest", "document"), ""),
            (Method::GET, ("host", "shop.example:3100"), "loopback"),
            (Method::GET, ("cookie", "slipway-3100=abd"), "has printed"),
        ] {
            let mut headers = HeaderMap::new();
            for (name, value) in [("host", "127.0.0.1:3100"), ("cookie", "other=1; slipway-3100=abc"), change]
            {
                headers.insert(name, HeaderValue::from_static(value));
            }
            let objection = guard.objection(&method, &headers, false).unwrap_or_default();
            assert!(
                objection.contains(expected) && objection.is_empty() == expected.is_empty(),
                "{change:?}: {objection}"
            );
        }
    }
}
