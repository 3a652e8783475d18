//! `cargo xtask …`: the commands for working on Slipway.

mod breaks;
mod chaos;
mod conform;
mod crds;
mod demo;
mod reference;
mod release;
mod resident;
mod sbom;
mod schemas;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use slipway_runtime::process::{exit_code, stop_signal};
use slipway_sandbox::tools::{Choice, HELM, KUBERNETES, Tools};
use slipway_sandbox::workspace;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Roll an example out to two local clusters, step by step
    Demo,
    /// Run every test
    Test {
        /// Also those on real nodes, which need root
        #[arg(long)]
        real_nodes: bool,
        /// The version of Kubernetes, from 1.29 to 1.34 [default: the newest]
        #[arg(long, value_name = "VERSION")]
        kubernetes: Option<String>,
        /// The version of Helm, 3 or 4 [default: 4]
        #[arg(long, value_name = "VERSION")]
        helm: Option<String>,
        /// Passed to `cargo test`, such as a part of the names of the tests to run
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Hunt for a broken guarantee in simulated histories
    #[command(disable_help_flag = true)]
    Simulate {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Hunt for one on real clusters, while processes are killed and frozen
    Chaos(chaos::Flags),
    /// Break the planner on purpose, one safeguard at a time, and fail unless a test notices
    Breaks {
        /// Only those whose description holds this
        #[arg(default_value = "")]
        filter: String,
    },
    /// Take a chart through an install, an upgrade, a rollback and a removal, beside Helm, and compare
    Conform(conform::Flags),
    /// Measure release builds on the sandbox
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Start local clusters with Slipway in them, and leave them running
    Up(resident::Flags),
    /// Stop what `up` started
    Down,
    /// What `up` leaves running
    #[command(hide = true)]
    Host(resident::Flags),
    /// Build both container images, as archives with checksums and SBOMs, in target/images
    Image,
    /// Pack the programs and the charts, with checksums and an SBOM, in target/dist
    Dist,
    /// Write what is generated: the CRDs, their JSON Schemas, and the pages on fields and commands
    Crds {
        /// Only fail if they are out of date
        #[arg(long)]
        check: bool,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(run(Task::parse()).await)
}

async fn run(task: Task) -> Result<()> {
    let stop = stop_signal()?;
    let work = async {
        match task {
            Task::Demo => demo::run().await,
            Task::Test { real_nodes, kubernetes: None, helm: None, arguments } => {
                test(real_nodes, &arguments).await
            }
            Task::Test { real_nodes, kubernetes, helm, arguments } => {
                test_on([(KUBERNETES, kubernetes), (HELM, helm)], real_nodes, &arguments).await
            }
            Task::Image => release::image().await,
            Task::Dist => release::dist().await,
            Task::Simulate { arguments } => optimised("--package=slipway-simulation", &arguments).await,
            Task::Bench { arguments } => optimised("--bin=bench", &arguments).await,
            Task::Breaks { filter } => breaks::try_all(&filter).await,
            Task::Chaos(flags) => chaos::run(&flags).await,
            Task::Conform(flags) => conform::run(&flags).await,
            Task::Up(flags) => resident::up(&flags).await,
            Task::Down => resident::down().await,
            Task::Host(flags) => resident::host(&flags).await,
            Task::Crds { check } => crds::run(check),
        }
    };
    // Dropping the work stops its sandbox.
    tokio::select! {
        outcome = work => outcome,
        () = stop => bail!("stopped by a signal"),
    }
}

async fn test(real_nodes: bool, arguments: &[String]) -> Result<()> {
    if real_nodes {
        slipway_sandbox::real::lab::check()?;
    }
    // Fetched here, where the progress can be seen.
    Tools::get().await?;
    Tools::prometheus().await?;
    slipway_sandbox::released::programs(slipway_sandbox::Profile::Dev).await?;
    let mut cargo = tokio::process::Command::from(slipway_sandbox::cargo());
    let status = cargo
        .args(["test", "--workspace", "--no-fail-fast"])
        .args(arguments)
        .envs(real_nodes.then_some(("SLIPWAY_REAL_NODES", "1")))
        .kill_on_drop(true)
        .status()
        .await?;
    ensure!(status.success(), "some tests failed; the sandbox's logs are in {}", logs("").display());
    Ok(())
}

/// Starts this program again, since the sandbox takes its versions from the environment.
async fn test_on(
    wishes: [(Choice, Option<String>); 2],
    real_nodes: bool,
    arguments: &[String],
) -> Result<()> {
    let mut again = tokio::process::Command::new(std::env::current_exe()?);
    for (choice, wish) in wishes {
        again.env(choice.variable, wish.map_or_else(|| choice.chosen(), |wish| choice.find(&wish))?);
    }
    again.arg("test").args(real_nodes.then_some("--real-nodes")).arg("--").args(arguments);
    ensure!(again.kill_on_drop(true).status().await?.success(), "the tests did not pass with these versions");
    Ok(())
}

async fn optimised(program: &str, arguments: &[String]) -> Result<()> {
    let mut cargo = tokio::process::Command::from(slipway_sandbox::cargo());
    cargo.args(["run", "--release", program, "--"]).args(arguments);
    ensure!(cargo.kill_on_drop(true).status().await?.success(), "it failed");
    Ok(())
}

fn logs(name: &str) -> PathBuf {
    workspace().join("target/sandbox").join(name)
}
