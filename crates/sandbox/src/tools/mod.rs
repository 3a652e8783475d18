//! Finds or fetches Kubernetes, etcd and helm.

mod makers;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

pub const KUBERNETES: &str = "1.34.3";
const HELM: &str = "4.2.0";
/// The newest that conda-forge has.
const CONDA_ETCD: &str = "3.4.16";
const PROGRAMS: [&str; 6] =
    ["etcd", "helm", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// A folder that holds every program.
#[derive(Clone, Debug)]
pub struct Tools(PathBuf);

impl Tools {
    /// From `SLIPWAY_TOOLS`, or else from the cache, which is filled from conda-forge or by the makers.
    pub async fn get() -> Result<Self> {
        if let Some(folder) = variable("SLIPWAY_TOOLS") {
            return Self::within(std::path::absolute(folder)?)
                .context("SLIPWAY_TOOLS names an incomplete folder; add the program, or unset it");
        }
        let cache = variable("XDG_CACHE_HOME")
            .or_else(|| Some(std::env::home_dir()?.join(".cache")))
            .context("set HOME or XDG_CACHE_HOME")?
            .join("slipway");
        std::fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
        let lock = File::create(cache.join("lock"))?;
        let _held = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??;

        let prefix = cache.join(format!("kubernetes-{KUBERNETES}-helm-{HELM}"));
        let marker = prefix.join("complete");
        if !marker.exists() {
            let _half_filled = std::fs::remove_dir_all(&prefix);
            match ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) {
                Some(conda) => from_conda(&conda, &prefix).await?,
                None => {
                    makers::download(
                        std::env::var("SLIPWAY_TOOLS_MIRROR").ok().as_deref(),
                        &prefix.join("bin"),
                    )
                    .await?
                }
            }
            File::create(marker)?;
        }
        Self::within(prefix.join("bin"))
            .with_context(|| format!("delete {} to fetch the programs again", prefix.display()))
    }

    fn within(folder: PathBuf) -> Result<Self> {
        for program in PROGRAMS {
            ensure!(folder.join(program).is_file(), "{} has no {program}", folder.display());
        }
        Ok(Self(folder))
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.0.join(program)
    }
}

fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}

pub fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

async fn from_conda(conda: &Path, prefix: &Path) -> Result<()> {
    let packages = [
        ("kubernetes-server", KUBERNETES),
        ("kubernetes-client", KUBERNETES),
        ("kubernetes-helm", HELM),
        ("etcd", CONDA_ETCD),
    ];
    eprintln!("Fetching Kubernetes {KUBERNETES}, etcd and helm from conda-forge into {}", prefix.display());
    let bar = ProgressBar::new_spinner()
        .with_style(indicatif::ProgressStyle::with_template("{spinner} installing {elapsed}")?);
    bar.enable_steady_tick(Duration::from_millis(100));
    let mut command = tokio::process::Command::new(conda);
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix);
    let output = command
        .args(packages.map(|(name, version)| format!("{name}={version}")))
        .kill_on_drop(true)
        .output()
        .await?;
    bar.finish_and_clear();
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} failed; mend it, or set SLIPWAY_TOOLS to a folder with {}:\n{complaint}",
        conda.display(),
        PROGRAMS.join(", ")
    );
    Ok(())
}
