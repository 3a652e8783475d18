//! Where `mgmt` and `app` come from.

use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

/// The built binaries.
#[derive(Clone)]
pub struct Programs {
    pub mgmt: PathBuf,
    pub app: PathBuf,
    /// The root of the project that they come with, for its charts and CRDs.
    pub source: PathBuf,
}

/// One of Cargo's.
#[derive(Clone, Copy)]
pub enum Profile {
    Dev,
    Release,
}

impl Profile {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Dev => "dev",
            Self::Release => "release",
        }
    }
}

impl Programs {
    /// Builds them, unless `SLIPWAY_PROGRAMS` names a folder that holds both.
    pub fn build() -> Result<Self> {
        Self::build_as(Profile::Dev)
    }

    pub fn build_as(profile: Profile) -> Result<Self> {
        let source = crate::workspace();
        let Some(folder) = crate::tools::variable("SLIPWAY_PROGRAMS") else {
            return compile(profile, ["mgmt", "app"]).map(|[mgmt, app]| Self { mgmt, app, source });
        };
        let [mgmt, app] = ["mgmt", "app"].map(|name| {
            let path = folder.join(name);
            path.canonicalize()
                .with_context(|| format!("SLIPWAY_PROGRAMS is set, and there is no {}", path.display()))
        });
        Ok(Self { mgmt: mgmt?, app: app?, source })
    }
}

/// Features are resolved for the whole workspace, so that its binaries share one build of each dependency.
pub(crate) fn compile<const N: usize>(profile: Profile, names: [&str; N]) -> Result<[PathBuf; N]> {
    let mut cargo = crate::cargo();
    cargo.args([
        "build",
        "--workspace",
        "--message-format=json-render-diagnostics",
        "--profile",
        profile.name(),
    ]);
    cargo.args(names.map(|name| format!("--bin={name}")));
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "the build failed");
    let messages: Vec<Value> =
        serde_json::Deserializer::from_slice(&output.stdout).into_iter().collect::<Result<_, _>>()?;
    let built = |name: &&str| {
        let mut own = messages.iter().filter(|message| message["target"]["name"] == *name);
        own.find_map(|message| message["executable"].as_str()).map(PathBuf::from)
    };
    Vec::from_iter(names.iter().filter_map(built))
        .try_into()
        .ok()
        .with_context(|| format!("cargo did not build {names:?}"))
}
