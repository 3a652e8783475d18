//! Requests to the servers that an operator has named: Prometheus, and the receiver of notices.

use std::collections::HashMap;

use k8s_openapi::api::core::v1::Secret;
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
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

impl Outbound {
    /// Returns the status and the body. No error holds the URL, which may be a secret, and no redirect is followed.
    pub async fn post(
        &self,
        url: &str,
        login: Option<&Secret>,
        kind: &str,
        body: String,
    ) -> Result<(u16, Vec<u8>), String> {
        let credentials = login.map(Credentials::of).transpose()?.unwrap_or_default();
        let mut request =
            self.client(&credentials).map_err(describe)?.post(url).header(CONTENT_TYPE, kind).body(body);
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
        Ok((response.status().as_u16(), body))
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
