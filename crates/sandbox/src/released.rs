//! The last release, built from the repository's history.

use std::path::Path;

use anyhow::{Context, Result};
use tokio::process::Command;

use crate::tools::lock_cache;
use crate::{Profile, Programs, run, workspace};

pub const COMMIT: &str = "9e70a74137e2f41fb370e2e1eaa74a472f449821";

/// `None` if this copy of the project lacks the commit. It is built once, and kept in the cache.
pub async fn programs(profile: Profile) -> Result<Option<Programs>> {
    let (cache, _held) = lock_cache().await?;
    let folder = cache.join(match profile {
        Profile::Dev => format!("released-{COMMIT}"),
        Profile::Release => format!("released-{COMMIT}-optimised"),
    });
    let programs =
        Programs { mgmt: folder.join("mgmt"), app: folder.join("app"), source: folder.join("source") };
    if !folder.join("complete").exists() {
        if run(git().args(["cat-file", "-e", COMMIT])).await.is_err() {
            return Ok(None);
        }
        eprintln!("Building the last release in {}", folder.display());
        build(&folder, &programs, profile)
            .await
            .with_context(|| format!("cannot build the commit {COMMIT}"))?;
        std::fs::File::create(folder.join("complete"))?;
    }
    Ok(Some(programs))
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.current_dir(workspace());
    git
}

async fn build(folder: &Path, programs: &Programs, profile: Profile) -> Result<()> {
    let (archive, built) = (folder.join("source.tar"), folder.join("target"));
    std::fs::create_dir_all(&programs.source)?;
    run(git().args(["archive", COMMIT, "--output"]).arg(&archive)).await?;
    tar::Archive::new(std::fs::File::open(&archive)?).unpack(&programs.source)?;
    let mut cargo = Command::from(crate::cargo());
    cargo.current_dir(&programs.source).env_remove("RUSTC_WORKSPACE_WRAPPER");
    // Our own build has most of its dependencies already.
    cargo.env("CARGO_BUILD_BUILD_DIR", workspace().join("target")).env("CARGO_TARGET_DIR", &built);
    cargo.args(["build", "--locked", "--workspace", "--bin=mgmt", "--bin=app"]);
    // Cargo would take its crates for ours. All depend on `slipway-api`, so another profile there sets all apart.
    let (setting, output) = match profile {
        Profile::Dev => ("opt-level=0", "debug"),
        // That is stripped again, and costs no speed.
        Profile::Release => ("debug='line-tables-only'", "release"),
    };
    let profile = profile.name();
    cargo.args(["--profile", profile]);
    cargo.args(
        ["api", "plan"].map(|name| format!("--config=profile.{profile}.package.slipway-{name}.{setting}")),
    );
    run(&mut cargo).await?;
    for (name, kept) in [("mgmt", &programs.mgmt), ("app", &programs.app)] {
        std::fs::copy(built.join(output).join(name), kept)?;
    }
    std::fs::remove_file(archive)?;
    Ok(std::fs::remove_dir_all(built)?)
}
