//! A real OpenID provider, node-oidc-provider, and an API server of the management cluster that trusts it.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::tools::Tools;
use crate::{Port, Process, Sandbox};

pub const CLIENT: &str = "slipway";

/// A person's name in Kubernetes is their login with `@example.com`.
pub struct OpenId {
    pub issuer: String,
    pub api_server: String,
    /// Files.
    pub authority: PathBuf,
    pub client_secret: PathBuf,
    provider: Process,
    _running: (Process, [Port; 2]),
}

impl OpenId {
    /// `None` without Node.js and npm.
    pub async fn start(sandbox: &Sandbox, callback: &str) -> Result<Option<Self>> {
        let Some((node, library)) = Tools::installed("node").zip(Tools::openid_provider().await?) else {
            return Ok(None);
        };
        let (plane, ports) = (&sandbox.management, [Port::reserve()?, Port::reserve()?]);
        let (folder, secret) = (tempfile::tempdir_in(plane.folder())?.keep(), ports[0].number().to_string());
        let [cert, key] = ["tls.crt", "tls.key"].map(|it| std::fs::read_to_string(plane.folder().join(it)));
        let client = json!({
            "client_id": CLIENT, "client_secret": secret, "redirect_uris": [callback],
            "grant_types": ["authorization_code", "refresh_token"],
        });
        let settings = json!({"port": ports[0].number(), "library": library, "cert": cert?, "key": key?, "client": client});
        std::fs::write(folder.join("settings.json"), settings.to_string())?;
        std::fs::write(folder.join("provider.cjs"), include_str!("provider.cjs"))?;
        std::fs::write(folder.join("secret"), secret + "\n")?;
        let arguments = ["provider.cjs", "settings.json"].map(|it| folder.join(it));
        let provider = sandbox.ground.group.start("openid-provider", &node, arguments)?;
        provider
            .until("the OpenID provider listens", || async { has_logged(&provider, "listening") })
            .await?;

        let (issuer, authority) = (format!("https://{}", ports[0]), plane.folder().join("ca.crt"));
        let flags = [
            format!("--oidc-issuer-url={issuer}"),
            format!("--oidc-client-id={CLIENT}"),
            format!("--oidc-ca-file={}", authority.display()),
            "--oidc-username-claim=email".into(),
        ];
        let (server, _) = plane.another_api_server("openid-kube-apiserver", &ports[1], &flags).await?;
        Ok(Some(Self {
            api_server: format!("https://{}", ports[1]),
            client_secret: folder.join("secret"),
            issuer,
            authority,
            provider,
            _running: (server, ports),
        }))
    }

    pub fn has_renewed_a_token(&self) -> Result<()> {
        has_logged(&self.provider, "granted by refresh_token")
    }
}

fn has_logged(process: &Process, line: &str) -> Result<()> {
    ensure!(std::fs::read_to_string(&process.log)?.contains(line), "it has not logged {line:?}");
    Ok(())
}
