//! Local fleets for tests and for people: real etcd, API servers, controller managers and schedulers
//! on loopback, with no root and no Docker. Only the kubelet is simulated, so no container runs.
//! The tier in [`real`] has real nodes too.

mod audit;
mod browser;
pub mod charts;
pub mod conform;
mod control_plane;
pub mod example;
mod fleet;
mod git;
mod identity;
pub mod images;
mod kubelet;
pub mod observer;
pub mod openid;
mod page;
mod process;
mod programs;
mod prometheus;
pub mod real;
pub mod recipes;
mod registry;
pub mod released;
mod sandbox;
pub mod tools;
pub mod tunnel;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

pub use self::audit::Call;
pub use self::browser::Browser;
pub use self::control_plane::ControlPlane;
pub use self::fleet::{Fleet, Program};
pub use self::git::GitServer;
pub use self::kubelet::SimulatedKubelet;
pub use self::page::Page;
pub use self::process::{Port, Process};
pub use self::programs::{Profile, Programs};
pub use self::prometheus::Prometheus;
pub use self::registry::Registry;
pub use self::sandbox::{MANAGEMENT, Sandbox};

/// Long enough for a busy machine. It is reached only when something is wrong.
const PATIENCE: Duration = Duration::from_secs(120);

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap_or(Path::new(".")).into()
}

/// Cargo, in the workspace.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    // What cargo has set for this program would make build scripts run again.
    let is_about_us = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_about_us)) {
        cargo.env_remove(name);
    }
    cargo.current_dir(workspace());
    cargo
}

/// Runs a program to its end. The error holds what it complains of.
pub async fn run(command: &mut tokio::process::Command) -> Result<()> {
    let name = command.as_std().get_program().display().to_string();
    let output = command.kill_on_drop(true).output().await.with_context(|| format!("cannot start {name}"))?;
    let [said, complaint] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    ensure!(output.status.success(), "{name} failed: {said}{complaint}");
    Ok(())
}

/// Fetches a page on loopback, or in the lab.
pub async fn get(url: &str) -> Result<String> {
    let http =
        reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(Duration::from_secs(30)).build()?;
    Ok(http.get(url).send().await?.error_for_status()?.text().await?)
}

/// Waits until `check` succeeds. If it never does, its last error says what was seen instead.
pub async fn until<T, F: Future<Output = Result<T>>>(what: &str, check: impl Fn() -> F) -> Result<T> {
    within(PATIENCE, what, check).await
}

pub async fn within<T, F: Future<Output = Result<T>>>(
    patience: Duration,
    what: &str,
    check: impl Fn() -> F,
) -> Result<T> {
    let started = Instant::now();
    loop {
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > patience => {
                return Err(anyhow!("gave up waiting until {what}: {error:#}"));
            }
            Err(_) => {
                tokio::time::sleep(
                    (started.elapsed() / 5).clamp(Duration::from_millis(50), Duration::from_millis(500)),
                )
                .await
            }
        }
    }
}
