//! A management cluster and some application clusters, with nothing of Slipway's in them yet.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::try_join_all;
use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::control_plane::{ADMIN, ControlPlane, Ground};
use crate::process::{Group, Port, Process};
use crate::tools::Tools;

/// The name of the management cluster, and of its context.
pub const MANAGEMENT: &str = "management";

pub struct Sandbox {
    pub management: ControlPlane,
    pub clusters: Vec<ControlPlane>,
    /// Has a context for each cluster. The management cluster's is the current one.
    pub kubeconfig: PathBuf,
    pub(crate) ground: Arc<Ground>,
    _etcd: (Process, Port),
}

impl Sandbox {
    /// Starts the API servers. Each program's log goes to `logs`, which outlives the sandbox.
    pub async fn start(clusters: &[&str], logs: &Path) -> Result<Self> {
        let tools = Tools::get().await?;
        let ground = Arc::new(Ground { group: Group::new(logs)?, tools, etcd: Port::reserve()? });
        let folder = &ground.group.folder;
        let peers = Port::reserve()?;
        let arguments = [
            format!("--data-dir={}", folder.join("etcd").display()),
            format!("--listen-client-urls=http://{}", ground.etcd),
            format!("--advertise-client-urls=http://{}", ground.etcd),
            format!("--listen-peer-urls=http://{peers}"),
            "--quota-backend-bytes=8000000000".into(),
            "--unsafe-no-fsync".into(),
        ];
        let etcd = ground.group.start("etcd", &ground.tools.path("etcd"), arguments)?;
        let address = ground.etcd.to_string();
        etcd.until("etcd listens", || async {
            Ok(tokio::net::TcpStream::connect(&address).await.map(drop)?)
        })
        .await?;

        let others = try_join_all(clusters.iter().map(|name| ControlPlane::start(&ground, name)));
        let (management, clusters) = tokio::try_join!(ControlPlane::start(&ground, MANAGEMENT), others)?;
        let sandbox = Self {
            management,
            clusters,
            kubeconfig: folder.join("kubeconfig"),
            ground,
            _etcd: (etcd, peers),
        };
        sandbox.write_kubeconfig()?;
        Ok(sandbox)
    }

    /// Puts an empty management cluster, with only its API server running, in the place of the present one.
    pub(crate) async fn replace_management(&mut self) -> Result<()> {
        self.management = ControlPlane::start(&self.ground, MANAGEMENT).await?;
        self.write_kubeconfig()
    }

    fn write_kubeconfig(&self) -> Result<()> {
        let mut merged = self.management.kubeconfig(ADMIN);
        for list in ["contexts", "clusters", "users"] {
            merged[list] =
                self.planes().map(|plane| plane.kubeconfig(ADMIN)[list][0].take()).collect::<Value>();
        }
        Ok(std::fs::write(&self.kubeconfig, merged.to_string())?)
    }

    /// The management cluster, and then the others.
    pub fn planes(&self) -> impl Iterator<Item = &ControlPlane> {
        [&self.management].into_iter().chain(&self.clusters)
    }

    pub fn tools(&self) -> &Tools {
        &self.ground.tools
    }

    /// Runs a program to its end, as a person with this sandbox's kubeconfig would.
    pub async fn run(&self, program: &Path, arguments: &[&str], input: &str) -> Result<Output> {
        let mut command = tokio::process::Command::new(program);
        command
            .args(arguments)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HOME", &self.ground.group.folder)
            .kill_on_drop(true);
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = child.with_context(|| format!("cannot start {}", program.display()))?;
        let mut stdin = child.stdin.take().context("the program has no input")?;
        let feed = async move { drop(stdin.write_all(input.as_bytes()).await) };
        Ok(tokio::join!(feed, child.wait_with_output()).1?)
    }

    /// What the program prints, or as the error what it complains of.
    pub async fn output(&self, program: &Path, arguments: &[&str], input: &str) -> Result<String> {
        let Output { status, stdout, stderr } = self.run(program, arguments, input).await?;
        anyhow::ensure!(
            status.success(),
            "{} {} failed: {}",
            program.display(),
            arguments.join(" "),
            String::from_utf8_lossy(&stderr)
        );
        Ok(String::from_utf8(stdout)?)
    }

    pub async fn kubectl(&self, arguments: &[&str], input: &str) -> Result<String> {
        self.output(&self.tools().path("kubectl"), arguments, input).await
    }
}
