//! Finds or fetches Kubernetes, etcd, helm and the other real programs.

mod makers;
mod versions;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};

pub use self::versions::{Choice, HELM, KUBERNETES};

/// The newest that conda-forge has.
const CONDA_ETCD: &str = "3.4.16";
const PROMETHEUS: &str = "2.34.0";
const TRAEFIK: &str = "3.7.1";
const COSIGN: &str = "3.0.4";
const KUSTOMIZE: &str = "5.8.1";
const SYFT: &str = "1.44.0";
const AXE: &str = "4.10.3";
const OIDC_PROVIDER: &str = "8.8.1";
const PATRONI: &str = "4.1.5";
const PROGRAMS: [&str; 6] =
    ["etcd", "helm", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"];

/// A folder that holds programs.
#[derive(Clone, Debug)]
pub struct Tools(PathBuf);

impl Tools {
    /// What a sandbox needs: from `SLIPWAY_TOOLS`, or else from the cache.
    pub async fn get() -> Result<Self> {
        if let Some(folder) = variable("SLIPWAY_TOOLS") {
            let found = Self::within(std::path::absolute(folder)?, &PROGRAMS);
            return found.context("SLIPWAY_TOOLS names an incomplete folder; add the program, or unset it");
        }
        let (kubernetes, helm) = (KUBERNETES.chosen()?, HELM.chosen()?);
        let packages = [
            ("kubernetes-server", kubernetes),
            ("kubernetes-client", kubernetes),
            ("kubernetes-helm", helm),
            ("etcd", CONDA_ETCD),
        ];
        Self::cached(&format!("kubernetes-{kubernetes}-helm-{helm}"), &PROGRAMS, &packages).await
    }

    /// The folder with `kubelet` and `kube-proxy`. conda-forge has them in one package with the others.
    pub async fn for_nodes() -> Result<Self> {
        let programs = ["kube-proxy", "kubelet"];
        match Self::within(Self::get().await?.0, &programs) {
            Ok(found) => Ok(found),
            Err(_) => {
                let version = KUBERNETES.chosen()?;
                Self::cached(&format!("node-{version}"), &programs, &[("kubernetes-server", version)]).await
            }
        }
    }

    pub async fn prometheus() -> Result<PathBuf> {
        Self::single("prometheus", PROMETHEUS).await
    }

    pub(crate) async fn kustomize() -> Result<PathBuf> {
        Self::single("kustomize", KUSTOMIZE).await
    }

    pub(crate) async fn traefik() -> Result<PathBuf> {
        Self::single("traefik", TRAEFIK).await
    }

    pub(crate) async fn cosign() -> Result<PathBuf> {
        Self::single("cosign", COSIGN).await
    }

    pub async fn syft() -> Result<PathBuf> {
        Self::single("syft", SYFT).await
    }

    /// The machine's own, or else a fetched one.
    async fn single(program: &str, version: &str) -> Result<PathBuf> {
        match Self::installed(program) {
            Some(given) => Ok(given),
            None => Ok(Self::cached(&format!("{program}-{version}"), &[program], &[(program, version)])
                .await?
                .path(program)),
        }
    }

    /// A folder with Patroni and what it imports, from PyPI, for the system's Python.
    pub(crate) async fn patroni() -> Result<PathBuf> {
        let (cache, _held) = lock_cache().await?;
        let folder = cache.join(format!("patroni-{PATRONI}"));
        if !folder.join("complete").exists() {
            let mut pip = tokio::process::Command::new("/usr/bin/python3");
            pip.args(["-m", "pip", "install", "--upgrade", &format!("patroni=={PATRONI}"), "--target"]);
            crate::run(pip.arg(&folder)).await.context("cannot fetch Patroni; on Debian, run ci/packages")?;
            File::create(folder.join("complete"))?;
        }
        Ok(folder)
    }

    /// The script of axe-core. `None` without npm.
    pub(crate) async fn axe() -> Result<Option<String>> {
        let folder = from_npm("axe-core", AXE).await?;
        Ok(folder.map(|it| std::fs::read_to_string(it.join("axe.min.js"))).transpose()?)
    }

    /// The module of node-oidc-provider. `None` without npm.
    pub(crate) async fn openid_provider() -> Result<Option<PathBuf>> {
        Ok(from_npm("oidc-provider", OIDC_PROVIDER).await?.map(|it| it.join("lib/index.js")))
    }

    /// A program in the folder named by `SLIPWAY_TOOLS`, or on the `PATH`.
    pub fn installed(program: &str) -> Option<PathBuf> {
        let given =
            variable("SLIPWAY_TOOLS").map(|folder| folder.join(program)).filter(|path| path.is_file());
        std::path::absolute(given.or_else(|| on_path(program))?).ok()
    }

    /// The cache is filled from conda-forge if there is a program for that, and else by the makers.
    async fn cached(name: &str, programs: &[&str], packages: &[(&str, &str)]) -> Result<Self> {
        let (cache, _held) = lock_cache().await?;
        let prefix = cache.join(name);
        let marker = prefix.join("complete");
        if !marker.exists() {
            eprintln!("Fetching {} into {}", programs.join(", "), prefix.display());
            let _half_filled = std::fs::remove_dir_all(&prefix);
            let mirror = std::env::var("SLIPWAY_TOOLS_MIRROR").ok();
            match ["micromamba", "mamba", "conda"].into_iter().find_map(on_path) {
                Some(conda) => from_conda(&conda, packages, &prefix).await?,
                None => makers::download(mirror.as_deref(), programs, &prefix.join("bin")).await?,
            }
            File::create(marker)?;
        }
        Self::within(prefix.join("bin"), programs)
            .with_context(|| format!("delete {} to fetch the programs again", prefix.display()))
    }

    fn within(folder: PathBuf, programs: &[&str]) -> Result<Self> {
        for program in programs {
            ensure!(folder.join(program).is_file(), "{} has no {program}", folder.display());
        }
        Ok(Self(folder))
    }

    pub fn path(&self, program: &str) -> PathBuf {
        self.0.join(program)
    }
}

/// The cache's folder, and a lock that keeps other processes out of it.
pub(crate) async fn lock_cache() -> Result<(PathBuf, File)> {
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    let cache = caches.context("set HOME or XDG_CACHE_HOME")?.join("slipway");
    std::fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    let lock = File::create(cache.join("lock"))?;
    Ok((cache, tokio::task::spawn_blocking(move || lock.lock().map(|()| lock)).await??))
}

pub(crate) fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(Into::into)
}

pub(crate) fn on_path(program: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

async fn from_npm(package: &str, version: &str) -> Result<Option<PathBuf>> {
    let Some(npm) = on_path("npm") else { return Ok(None) };
    let (cache, _held) = lock_cache().await?;
    let folder = cache.join(format!("{package}-{version}"));
    if !folder.join("complete").exists() {
        let mut install = tokio::process::Command::new(npm);
        install.args([
            "install",
            "--ignore-scripts",
            "--no-audit",
            &format!("{package}@{version}"),
            "--prefix",
        ]);
        crate::run(install.arg(&folder)).await.with_context(|| format!("cannot fetch {package}"))?;
        File::create(folder.join("complete"))?;
    }
    Ok(Some(folder.join("node_modules").join(package)))
}

async fn from_conda(conda: &Path, packages: &[(&str, &str)], prefix: &Path) -> Result<()> {
    let style = ProgressStyle::with_template("{spinner} installing from conda-forge, {elapsed}")?;
    let bar = ProgressBar::new_spinner().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(100));
    let mut command = tokio::process::Command::new(conda);
    command
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix);
    command.args(packages.iter().map(|(name, version)| format!("{name}={version}")));
    let output = command.kill_on_drop(true).output().await?;
    bar.finish_and_clear();
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{} failed; mend it, or put the programs in a folder named by SLIPWAY_TOOLS:\n{complaint}",
        conda.display()
    );
    Ok(())
}
