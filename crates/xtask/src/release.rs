//! `cargo xtask image` and `dist`: what users install.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};
use slipway_sandbox::images::Builder;
use slipway_sandbox::tools::Tools;
use slipway_sandbox::{Profile, Programs, run, workspace};
use tokio::process::Command;

use crate::sbom;

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PACKAGES: [&str; 2] = ["slipway-mgmt", "slipway-app"];

pub async fn image() -> Result<()> {
    let (programs, folder) = (Programs::build_as(Profile::Release)?, fresh_folder("target/images")?);
    for (archive, package) in Builder::new(&folder)?.slipway(&programs).await?.iter().zip(PACKAGES) {
        let contents = sbom::Contents::of_crates(&[package])?;
        contents.add_image(archive)?;
        contents.describe(package, &archive.with_extension("cdx.json")).await?;
    }
    write_checksums(&folder)
}

pub async fn dist() -> Result<()> {
    let (programs, helm) = (Programs::build_as(Profile::Release)?, Tools::get().await?.path("helm"));
    let folder = fresh_folder("target/dist")?;

    let name = format!("slipway-{VERSION}-{}-{}", std::env::consts::OS, std::env::consts::ARCH);
    let file = File::create(folder.join(format!("{name}.tar.gz")))?;
    let mut archive = tar::Builder::new(GzEncoder::new(file, Compression::default()));
    archive.mode(tar::HeaderMode::Deterministic);
    for path in [programs.mgmt, programs.app, workspace().join("LICENSE"), workspace().join("README.md")] {
        archive.append_path_with_name(&path, Path::new(&name).join(path.file_name().unwrap_or_default()))?;
    }
    archive.into_inner()?.finish()?;
    sbom::Contents::of_crates(&PACKAGES)?
        .describe("slipway", &folder.join(format!("{name}.cdx.json")))
        .await?;

    let mut package = Command::new(helm);
    package.args(["package", "--version", VERSION, "--app-version", VERSION, "--destination"]).arg(&folder);
    run(package.args(["charts/slipway-mgmt", "charts/slipway-app"]).current_dir(workspace())).await?;
    write_checksums(&folder)
}

fn fresh_folder(path: &str) -> Result<PathBuf> {
    let folder = workspace().join(path);
    let _from_an_earlier_run = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder)?;
    Ok(folder)
}

fn write_checksums(folder: &Path) -> Result<()> {
    let mut files = std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    files.sort();
    let mut sums = String::new();
    for path in &files {
        let digest = hex::encode(Sha256::digest(std::fs::read(path)?));
        sums += &format!("{digest}  {}\n", path.file_name().unwrap_or_default().display());
    }
    files.push(folder.join("SHA256SUMS"));
    std::fs::write(folder.join("SHA256SUMS"), sums)?;
    files.iter().try_for_each(|path| announce(path))
}

fn announce(path: &Path) -> Result<()> {
    println!("{:>9} KiB  {}", path.metadata()?.len().div_ceil(1024), path.display());
    Ok(())
}
