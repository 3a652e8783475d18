//! The namespaces in which real nodes run. A program starts itself again inside them.

use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::Programs;
use crate::tools::{HELM, KUBERNETES, Tools, on_path};

/// Where nodes and pods reach the API servers and the chart repository.
pub const ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 200, 0, 254);

pub fn is_inside() -> bool {
    std::env::var_os("SLIPWAY_IN_LAB").is_some()
}

/// Why this machine cannot run real nodes, if it cannot.
pub fn check() -> Result<()> {
    ensure!(nix::unistd::geteuid().is_root(), "real nodes need root");
    ensure!(Path::new("/sys/fs/cgroup/memory").is_dir(), "real nodes need the control groups of version 1");
    for program in ["buildah", "conntrack", "containerd", "ip", "iptables", "nsenter", "runc", "unshare"] {
        on_path(program).with_context(|| format!("real nodes need {program}; on Debian, run ci/packages"))?;
    }
    super::postgres::programs().map(drop)
}

pub(super) fn script(name: &str) -> PathBuf {
    crate::workspace().join("crates/sandbox/src/real").join(name)
}

/// Runs this program again in a lab, to its end. Dropping the future removes the lab.
pub async fn enter(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<()> {
    check()?;
    // Nothing can be fetched in there.
    let (program, built) = (std::env::current_exe()?, Programs::build()?);
    let web = crate::programs::compile(crate::Profile::Dev, ["example-web"])?;
    Tools::for_nodes().await?;
    Tools::prometheus().await?;
    Tools::patroni().await?;
    Tools::traefik().await?;
    let kept = [
        "PATH",
        "HOME",
        "XDG_CACHE_HOME",
        "SLIPWAY_TOOLS",
        "SLIPWAY_GATEWAY_API",
        "RUST_BACKTRACE",
        KUBERNETES.variable,
        HELM.variable,
    ];
    let mut lab = Command::new("bash")
        .arg(script("lab.sh"))
        .arg(program)
        .args(arguments)
        .env_clear()
        .envs(std::env::vars_os().filter(|(name, _)| kept.iter().any(|kept| name == kept)))
        .env("SLIPWAY_PROGRAMS", built.mgmt.parent().context("mgmt is in no folder")?)
        .env(super::WEB_VARIABLE, &web[0])
        .stdin(Stdio::piped())
        // Ctrl-C must not reach it before it has cleaned up.
        .process_group(0)
        .spawn()?;
    let _lifeline = lab.stdin.take();
    ensure!(lab.wait().await?.success(), "the program failed in the lab");
    Ok(())
}
