//! Headless Chromium, driven over WebDriver. It can resolve no name, so it reaches only loopback.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use serde_json::{Value, json};

use crate::tools::Tools;
use crate::{Port, Process, Sandbox};

pub struct Browser {
    session: String,
    http: reqwest::Client,
    _driver: (Process, Port),
}

impl Browser {
    /// `chromium` and `chromedriver`, if this machine has them.
    pub fn programs() -> Option<(PathBuf, PathBuf)> {
        Tools::installed("chromium").zip(Tools::installed("chromedriver"))
    }

    pub async fn start(sandbox: &Sandbox) -> Result<Self> {
        let ((chromium, driver), group) =
            (Self::programs().context("there is no Chromium")?, &sandbox.ground.group);
        let port = Port::reserve()?;
        let (url, number) = (format!("http://{port}"), port.to_string().replace("127.0.0.1:", ""));
        let process = group.start("chromedriver", &driver, [format!("--port={number}")])?;
        process
            .until("chromedriver listens", || async { crate::get(&format!("{url}/status")).await.map(drop) })
            .await?;
        let mut flags = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            "--hide-scrollbars",
        ];
        // As root it does not start otherwise.
        flags.extend(nix::unistd::geteuid().is_root().then_some("--no-sandbox"));
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let mut browser = Self { session: format!("{url}/session"), http, _driver: (process, port) };
        // The sandbox's servers have an authority of their own.
        let wanted = json!({"capabilities": {"alwaysMatch": {"acceptInsecureCerts": true, "goog:chromeOptions": {"binary": chromium, "args": flags}}}});
        let id = browser.post("", wanted).await?["sessionId"].take();
        browser.session += &format!("/{}", id.as_str().context("there is no session")?);
        Ok(browser)
    }

    async fn call(&self, method: Method, path: &str, body: String) -> Result<Value> {
        let response = self.http.request(method, format!("{}{path}", self.session)).body(body).send().await?;
        let (is_well, text) = (response.status().is_success(), response.text().await?);
        ensure!(is_well, "{path}: {text:.300}");
        Ok(serde_json::from_str::<Value>(&text)?["value"].take())
    }

    pub async fn post(&self, path: &str, body: Value) -> Result<Value> {
        self.call(Method::POST, path, body.to_string()).await
    }

    pub async fn open(&self, url: &str) -> Result<()> {
        self.post("/url", json!({"url": url})).await.map(drop)
    }

    /// The path of the first element that fits the selector.
    async fn find(&self, selector: &str) -> Result<String> {
        let found = self.post("/element", json!({"using": "css selector", "value": selector})).await?;
        Ok(format!(
            "/element/{}",
            found.as_object().and_then(|it| it.values().next()?.as_str()).unwrap_or_default()
        ))
    }

    pub async fn until_it_shows(&self, selector: &str, parts: &[&str]) -> Result<()> {
        let shows = || async {
            let text = self
                .call(Method::GET, &format!("{}/text", self.find(selector).await?), String::new())
                .await?
                .to_string();
            ensure!(parts.iter().all(|part| text.contains(part)), "{text}");
            Ok(())
        };
        crate::until(&format!("{selector} shows {parts:?}"), shows).await
    }

    /// By keyboard: gives it the focus, and presses Enter.
    pub async fn press(&self, selector: &str) -> Result<()> {
        self.type_into(selector, "\u{e007}").await
    }

    pub async fn type_into(&self, selector: &str, text: &str) -> Result<()> {
        let press = || async {
            self.post(&format!("{}/value", self.find(selector).await?), json!({"text": text})).await
        };
        crate::until(&format!("{selector} takes keys"), press).await.map(drop)
    }

    /// Presses a button that asks first, and says yes. Returns the question.
    pub async fn confirm(&self, selector: &str) -> Result<String> {
        self.press(selector).await?;
        let question =
            crate::until("it asks", || self.call(Method::GET, "/alert/text", String::new())).await?;
        self.post("/alert/accept", json!({})).await?;
        Ok(question.as_str().unwrap_or_default().into())
    }

    pub async fn forget_cookies(&self) -> Result<()> {
        self.post("/goog/cdp/execute", json!({"cmd": "Network.clearBrowserCookies", "params": {}}))
            .await
            .map(drop)
    }

    pub async fn evaluate(&self, expression: &str) -> Result<Value> {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []})).await
    }

    pub async fn count(&self, selector: &str) -> Result<usize> {
        let found = self.post("/elements", json!({"using": "css selector", "value": selector})).await?;
        Ok(found.as_array().map_or(0, Vec::len))
    }

    pub async fn set_size(&self, width: u32, height: u32) -> Result<()> {
        let size = json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": size}))
            .await
            .map(drop)
    }

    /// What axe finds serious or critical on the page, in light and in dark. `None` without npm.
    pub async fn barriers(&self) -> Result<Option<Vec<String>>> {
        let Some(axe) = Tools::axe().await? else { return Ok(None) };
        self.post("/execute/sync", json!({"script": axe, "args": []})).await?;
        let mut found = Vec::new();
        for scheme in ["dark", "light"] {
            let params = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            self.post("/goog/cdp/execute", json!({"cmd": "Emulation.setEmulatedMedia", "params": params}))
                .await?;
            let violations = self.evaluate("axe.run({preload: false}).then(it => it.violations)").await?;
            let grave = violations
                .as_array()
                .into_iter()
                .flatten()
                .filter(|it| it["impact"] == "serious" || it["impact"] == "critical");
            found.extend(grave.map(|it| format!("{scheme}: {} at {}", it["id"], it["nodes"][0]["html"])));
        }
        Ok(Some(found))
    }

    /// Writes `NAME-light.png` and `NAME-dark.png`.
    pub async fn photograph(&self, folder: &Path, name: &str, (width, height): (u32, u32)) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let command = async |name: &str, params| {
            self.post("/goog/cdp/execute", json!({"cmd": name, "params": params})).await
        };
        self.set_size(width, height).await?;
        for scheme in ["dark", "light"] {
            command(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            )
            .await?;
            let picture = self.call(Method::GET, "/screenshot", String::new()).await?;
            std::fs::write(
                folder.join(format!("{name}-{scheme}.png")),
                STANDARD.decode(picture.as_str().unwrap_or_default())?,
            )?;
        }
        Ok(())
    }

    pub async fn close(self) -> Result<()> {
        self.call(Method::DELETE, "", String::new()).await.map(drop)
    }
}
