//! What `cargo xtask simulate` runs, in an optimised build.

use anyhow::Result;
use clap::Parser;

/// Hunts for a broken guarantee in simulated histories.
#[derive(Parser)]
#[command(bin_name = "cargo xtask simulate")]
struct Flags {
    /// The first history's seed. The others count up from it
    #[arg(long, default_value = "0")]
    seed: u64,
    /// How many histories to play
    #[arg(long, default_value = "2000")]
    histories: u64,
}

fn main() -> Result<()> {
    let Flags { seed, histories } = Flags::parse();
    let started = std::time::Instant::now();
    let counts = slipway_simulation::hunt(seed..seed.saturating_add(histories))?;
    counts.iter().for_each(|(what, count)| println!("{count:>12}  {what}"));
    println!("{histories} simulated histories broke no guarantee, in {:.0?}", started.elapsed());
    if histories >= 1000 { slipway_simulation::check_coverage(&counts, histories) } else { Ok(()) }
}
