//! Requests to the servers that an operator has named: Prometheus, and the receiver of notices.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, RETRY_AFTER};
use reqwest::{Client, redirect};
use slipway_chart::Credentials;
use slipway_plan::management::advance::checks::TIMEOUT;

const MAX_ANSWER: usize = 4 << 20;
/// More than any fleet has credentials. It bounds what rotations leave behind.
const MAX_CLIENTS: usize = 1024;

#[derive(Default)]
pub struct Outbound {
    /// By the fingerprint of their credentials.
    clients: Mutex<HashMap<String, Client>>,
}

pub struct Reply {
    pub status: u16,
    pub retry_after: Option<String>,
    pub body: Vec<u8>,
}

impl Outbound {
    /// No error holds the URL, which may be a secret, and no redirect is followed.
    pub async fn post(
        &self,
        url: &str,
        login: Option<&Secret>,
        headers: &[(&str, &str)],
        body: String,
    ) -> Result<Reply, String> {
        let credentials = login.map(Credentials::of).transpose()?.unwrap_or_default();
        let request = self.client(&credentials).map_err(describe)?.post(url).body(body);
        let mut request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        if let Some(authorization) = credentials.authorization("") {
            request = request.header(AUTHORIZATION, authorization);
        }
        let (mut response, mut body) = (request.send().await.map_err(describe)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(describe)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_ANSWER {
                return Err(format!("the answer is larger than {} MiB", MAX_ANSWER >> 20));
            }
        }
        let retry_after = response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()).map(Into::into);
        Ok(Reply { status: response.status().as_u16(), retry_after, body })
    }

    fn client(&self, credentials: &Credentials) -> reqwest::Result<Client> {
        let mut clients = self.clients.lock();
        if let Some(known) = clients.get(&credentials.fingerprint) {
            return Ok(known.clone());
        }
        let builder = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .tls_certs_merge(credentials.authorities.clone());
        let client = credentials
            .identity
            .clone()
            .into_iter()
            .fold(builder, |builder, identity| builder.identity(identity))
            .build()?;
        if clients.len() >= MAX_CLIENTS {
            clients.clear();
        }
        clients.insert(credentials.fingerprint.clone(), client.clone());
        Ok(client)
    }
}

fn describe(error: reqwest::Error) -> String {
    if error.is_timeout() {
        return format!("there is no answer within {TIMEOUT:?}");
    }
    anyhow::Error::from(error.without_url()).root_cause().to_string()
}
