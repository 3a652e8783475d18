//! `cargo xtask conform`

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use slipway_api::{Values, Workload};
use slipway_sandbox::conform::{Trial, Version};
use slipway_sandbox::tools::Tools;
use slipway_sandbox::{Fleet, Programs};

#[derive(Args)]
pub struct Flags {
    /// A chart's folder or archive, with its dependencies in it
    chart: PathBuf,
    /// The values to install with
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Option<PathBuf>,
    /// The chart to upgrade to [default: the same]
    #[arg(long, value_name = "CHART")]
    upgrade_to: Option<PathBuf>,
    /// All the values to upgrade with [default: the same]
    #[arg(long, value_name = "FILE")]
    upgrade_values: Option<PathBuf>,
    /// An entry of the template's `workloads`, such as '{kind: Deployment, name: web, rollout: InPlace}'
    #[arg(long, value_parser = workload, value_name = "YAML")]
    workload: Vec<Workload>,
    /// The name of the Application, of Helm's release and of their namespace
    #[arg(long, default_value = "trial")]
    name: String,
}

fn workload(text: &str) -> Result<Workload> {
    Ok(serde_saphyr::from_str(text)?)
}

pub async fn run(flags: &Flags) -> Result<()> {
    let tools = Tools::get().await?;
    let upgraded = (
        flags.upgrade_to.as_ref().unwrap_or(&flags.chart),
        flags.upgrade_values.as_ref().or(flags.values.as_ref()),
    );
    let versions = [
        version(&tools, &flags.chart, flags.values.as_ref()).await?,
        version(&tools, upgraded.0, upgraded.1).await?,
    ];
    println!(
        "Starting two fresh clusters. Their kubelets and volumes are simulated, and they call no webhook."
    );
    let logs = crate::logs("conform").join(flags.chart.file_name().unwrap_or("chart".as_ref()));
    let fleet = Fleet::start(Programs::build()?, &["slipway-1", "helm-1"], &["--drain=0s"], &logs).await?;
    fleet.create_namespace(&flags.name).await?;
    let (name, workloads) = (&flags.name, flags.workload.clone());
    Trial { fleet: &fleet, name, versions, workloads, tell: &|line| println!("{line}") }.run().await?;
    println!("The chart conforms, but for the intended differences in docs/charts.md.");
    Ok(())
}

async fn version(tools: &Tools, chart: &Path, values: Option<&PathBuf>) -> Result<Version> {
    let read = |file: &PathBuf| {
        slipway_cli::read_values(file).with_context(|| format!("cannot use {}", file.display()))
    };
    let values: Values = values.map(read).transpose()?.unwrap_or_default();
    ensure!(chart.exists(), "there is no {}; `helm pull` fetches a chart's archive", chart.display());
    if !chart.is_dir() {
        return Ok(Version { archive: std::fs::read(chart)?, values });
    }
    let (folder, mut helm) = (tempfile::tempdir()?, tokio::process::Command::new(tools.path("helm")));
    slipway_sandbox::run(helm.args(["package", "--destination"]).arg(folder.path()).arg("--").arg(chart))
        .await?;
    let packed = folder.path().read_dir()?.next().context("helm has made no archive")??;
    Ok(Version { archive: std::fs::read(packed.path())?, values })
}
