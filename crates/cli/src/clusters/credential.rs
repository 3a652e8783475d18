//! The tokens with which `mgmt` reaches an application cluster.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, Config};
use slipway_api::{Meta, MetaMut, label};
use slipway_runtime::write::post_params;

const ACCOUNT: &str = "kubernetes.io/service-account.name";
/// On a Cluster's Secret: the Secret in the application cluster that its token came from.
const SOURCE: &str = "shipper.booking.com/cluster-secret.source";
const TOKEN_PATIENCE: Duration = Duration::from_secs(30);

/// Each token is backed by a Secret in the application cluster, so that it lasts until that is deleted.
pub struct Credentials<'a> {
    tokens: Api<Secret>,
    account: &'a str,
}

impl<'a> Credentials<'a> {
    pub fn new(application_cluster: &Client, namespace: &str, account: &'a str) -> Self {
        Self { tokens: Api::namespaced(application_cluster.clone(), namespace), account }
    }

    /// Whether we issued the credential and the cluster no longer has it, as after a rebuild.
    pub async fn is_revoked(&self, cluster_secret: &Secret) -> Result<bool> {
        let Some(source) = cluster_secret.annotation(SOURCE) else { return Ok(false) };
        Ok(self.tokens.get_metadata_opt(source).await?.is_none())
    }

    pub async fn issue(&self, config: &Config, cluster_secret: &mut Secret) -> Result<()> {
        let mut request =
            Secret { type_: Some("kubernetes.io/service-account-token".into()), ..Secret::default() };
        request.metadata.generate_name = Some(format!("{}-token-", self.account));
        request.annotate(ACCOUNT, self.account);
        request.set_label(label::RBAC_DOMAIN, "application");
        let name = self.tokens.create(&post_params(), &request).await?.name().to_owned();
        let filled = async {
            loop {
                if let Some(data) =
                    self.tokens.get(&name).await?.data.filter(|data| data.contains_key("token"))
                {
                    return anyhow::Ok(data);
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let late = || {
            format!("the cluster put no token in the Secret {name}; see whether its controller manager runs")
        };
        let mut data = tokio::time::timeout(TOKEN_PATIENCE, filled).await.ok().with_context(late)??;
        data.retain(|key, _| key == "token" || (key == "ca.crt" && config.accept_invalid_certs));
        // The server may be behind a proxy with a certificate of its own, so we trust what the kubeconfig does.
        data.extend(
            config
                .root_cert
                .as_deref()
                .map(|certificates| ("ca.crt".into(), ByteString(pem(certificates).into()))),
        );
        cluster_secret.data = Some(data);
        cluster_secret.annotate(SOURCE, name);
        Ok(())
    }

    pub async fn revoke_all_but(&self, cluster_secret: &Secret) -> Result<()> {
        let ours = self.tokens.list_metadata(&ListParams::default().labels(label::RBAC_DOMAIN)).await?;
        for token in ours.iter().filter(|token| {
            token.annotation(ACCOUNT) == Some(self.account)
                && Some(token.name()) != cluster_secret.annotation(SOURCE)
        }) {
            self.tokens.delete(token.name(), &DeleteParams::default()).await?;
        }
        Ok(())
    }
}

fn pem(certificates: &[Vec<u8>]) -> String {
    let block = |der: &Vec<u8>| {
        let lines: Vec<_> = der.chunks(48).map(|chunk| STANDARD.encode(chunk)).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    certificates.iter().map(block).collect()
}
