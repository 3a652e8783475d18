//! `cargo xtask bench`

mod aborts;
mod dashboard;
mod fleet;
mod follower;
mod limits;
mod meter;
mod planner;
mod rig;
mod rollouts;
mod scale;
mod shards;
mod simulated;
mod simulated_fleet;
mod tunnel;
mod verdicts;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::{Parser, ValueEnum};
use slipway_runtime::process::{exit_code, stop_signal};
use slipway_sandbox::{Profile, Programs, released};

/// Measures release builds on the sandbox
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Flags {
    #[arg(default_values = ["rollouts", "aborts", "tunnel", "scale", "fleet", "shards", "planner", "dashboard", "limits", "verdicts"])]
    parts: Vec<Part>,
    /// How many Applications, in place of the part's own number
    #[arg(long, value_parser = clap::value_parser!(u32).range(10..))]
    applications: Option<u32>,
    /// Leaves out the last release, which `rollouts` and `aborts` otherwise measure first
    #[arg(long)]
    alone: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Single steps, and a burst of 100 rollouts, in two clusters
    Rollouts,
    /// An abort in an idle fleet, and in such a burst
    Aborts,
    /// A step through a tunnel, beside a direct one
    Tunnel,
    /// 1,000 Applications in twelve clusters
    Scale,
    /// 10,000 Applications in a real management cluster, and 500 simulated clusters
    Fleet,
    /// 2,000 Applications in 50 simulated clusters, over two shards of which one is killed
    Shards,
    /// The planner and the caches alone, with up to 10,000 Applications and 500 clusters
    Planner,
    /// The dashboard's first page, with 1,000 Applications
    Dashboard,
    /// Large and odd input, beside an ordinary rollout
    Limits,
    /// How often a comparison is wrong, on simulated canaries
    Verdicts,
}

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(run(Flags::parse()).await)
}

async fn run(flags: Flags) -> Result<()> {
    let stop = stop_signal()?;
    let count = |usual| flags.applications.map_or(usual, |count| count as usize);
    let last_release = async || {
        if flags.alone {
            return Ok(None);
        }
        let programs = released::programs(Profile::Release).await?;
        programs
            .context("this copy lacks the last release's commit; fetch the history, or pass --alone")
            .map(Some)
    };
    let work = async {
        for part in &flags.parts {
            let programs = || Programs::build_as(Profile::Release);
            match part {
                Part::Rollouts => {
                    rollouts::run(programs()?, last_release().await?, count(rollouts::USUAL_BURST)).await?
                }
                Part::Aborts => aborts::run(programs()?, last_release().await?, count(100)).await?,
                Part::Tunnel => tunnel::run(programs()?).await?,
                Part::Scale => scale::run(programs()?, count(1000)).await?,
                Part::Fleet => fleet::run(programs()?, count(10_000)).await?,
                Part::Shards => shards::run(programs()?, count(2000)).await?,
                Part::Planner => planner::run(programs()?, count(10_000)).await?,
                Part::Dashboard => dashboard::run(programs()?, count(1000)).await?,
                Part::Limits => limits::run(programs()?).await?,
                Part::Verdicts => verdicts::run().await?,
            }
        }
        Ok(())
    };
    // Dropping the work stops its sandbox.
    tokio::select! {
        outcome = work => outcome,
        () = stop => bail!("stopped by a signal"),
    }
}

fn report(what: &str, figure: impl std::fmt::Display) {
    println!("{what:<58} {figure}");
}
