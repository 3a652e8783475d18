//! A real Prometheus server that scrapes pages on loopback.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::process::{Port, Process};
use crate::tools::Tools;
use crate::{Sandbox, get};

pub struct Prometheus {
    process: Process,
    port: Port,
}

impl Prometheus {
    /// Each job is a name and the URL of its page.
    pub async fn start(sandbox: &Sandbox, jobs: &[(&str, &str)]) -> Result<Self> {
        let (group, port) = (&sandbox.ground.group, Port::reserve()?);
        let folder = tempfile::tempdir_in(&group.folder)?.keep();
        let mut scrapes = Vec::new();
        for (name, url) in jobs {
            let url = reqwest::Url::parse(url)?;
            scrapes.push(json!({"job_name": name, "metrics_path": url.path(), "static_configs": [{"targets": [url.authority()]}]}));
        }
        std::fs::write(
            folder.join("config.yaml"),
            json!({"global": {"scrape_interval": "1s"}, "scrape_configs": scrapes}).to_string(),
        )?;
        let arguments = [
            format!("--config.file={}", folder.join("config.yaml").display()),
            format!("--storage.tsdb.path={}", folder.join("data").display()),
            format!("--web.listen-address={port}"),
        ];
        Ok(Self { process: group.start("prometheus", &Tools::prometheus().await?, arguments)?, port })
    }

    /// The value of the query's first series.
    pub async fn query(&self, query: &str) -> Result<f64> {
        self.process.check()?;
        let url = reqwest::Url::parse_with_params(
            &format!("http://{}/api/v1/query", self.port),
            [("query", query)],
        )?;
        let answer: Value = serde_json::from_str(&get(url.as_str()).await?)?;
        Ok(answer["data"]["result"][0]["value"][1]
            .as_str()
            .with_context(|| format!("{query} has no series"))?
            .parse()?)
    }
}
