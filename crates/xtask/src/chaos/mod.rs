//! `cargo xtask chaos`: the real programs roll many Applications while they and their clusters are harmed.

mod faults;
mod user;
mod verdict;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use clap::Args;
use futures::future::try_join_all;
use parking_lot::Mutex;
use slipway_sandbox::observer::Observer;
use slipway_sandbox::{Fleet, Programs};

use self::user::User;

const DRAIN: Duration = Duration::from_secs(3);

const SKIP_AFTER: Duration = Duration::from_secs(2);

const OVERTIME: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct Flags {
    /// Picks the users' moves and the faults. Their timing is the machine's
    #[arg(long, default_value = "0")]
    seed: u64,
    /// For how long faults strike, at least. They go on until the run has had each move and fault, and enough rollouts
    #[arg(long, default_value = "5")]
    minutes: u64,
    /// How many Applications roll
    #[arg(long, default_value = "20")]
    applications: usize,
}

/// What everyone in a run shares.
struct Run {
    fleet: Fleet,
    end: Instant,
    rollouts_due: u64,
    counts: Mutex<BTreeMap<&'static str, u64>>,
}

impl Run {
    fn count(&self, what: &'static str) {
        *self.counts.lock().entry(what).or_default() += 1;
    }

    /// What has to happen for the run to prove anything, and has not.
    fn lacks(&self) -> Option<String> {
        let counts = self.counts.lock();
        let mut expected =
            faults::ALL.into_iter().map(|(name, ..)| name).chain(user::MOVES).chain([user::SKIPPED]);
        let completed = counts.get(user::COMPLETED).copied().unwrap_or(0);
        match expected.find(|what| !counts.contains_key(what)) {
            Some(what) => Some(format!("{what:?} never happened")),
            None => (completed < self.rollouts_due)
                .then(|| format!("only {completed} rollouts completed, not {}", self.rollouts_due)),
        }
    }

    fn is_over(&self) -> bool {
        Instant::now() >= self.end + if self.lacks().is_some() { OVERTIME } else { Duration::ZERO }
    }
}

pub async fn run(flags: &Flags) -> Result<()> {
    let drain = format!("--drain={}s", DRAIN.as_secs());
    let fleet = Fleet::start(Programs::build()?, &["eu-1", "us-1"], &[&drain], &crate::logs("chaos")).await?;
    let spares =
        try_join_all(fleet.sandbox.clusters.iter().map(|cluster| cluster.second_api_server())).await?;
    let observers = try_join_all(spares.iter().map(|(client, _)| Observer::start(client))).await?;
    let mut dice = fastrand::Rng::with_seed(flags.seed);
    println!("Installing {} Applications on two clusters with simulated kubelets.", flags.applications);
    let users =
        (0..flags.applications).map(|number| User::start(&fleet, format!("app-{number}"), dice.fork()));
    let mut users = try_join_all(users.collect::<Vec<_>>()).await?;

    println!("Faults strike for {} min, with the seed {}.", flags.minutes, flags.seed);
    let run = Run {
        fleet,
        end: Instant::now() + Duration::from_secs(60).saturating_mul(flags.minutes.try_into()?),
        rollouts_due: u64::try_from(flags.applications)?.saturating_mul(flags.minutes.max(4)).div_ceil(8),
        counts: Mutex::default(),
    };
    tokio::try_join!(
        faults::strike(&run, dice.fork()),
        try_join_all(users.iter_mut().map(|user| user.roll(&run)))
    )?;

    println!("The faults have stopped.");
    // After an outage, Kubernetes' EndpointSlice controller may back off for minutes.
    try_join_all(run.fleet.sandbox.clusters.iter().map(|it| it.start_controllers())).await?;
    run.fleet.until_in_service().await?;
    try_join_all(users.iter_mut().map(|user| user.finish(&run))).await?;
    verdict::check_quiet(&run.fleet).await?;
    // A run is long, so it names every breach.
    let mut breaches = Vec::new();
    for user in &users {
        for (observer, cluster) in observers.iter().zip(&run.fleet.sandbox.clusters) {
            let history = observer.history(&user.namespace, user::APPLICATION).await?;
            let verdict = verdict::check_history(&run, user, &cluster.name, &history);
            breaches.extend(verdict.err().map(|it| it.to_string()));
        }
    }
    ensure!(breaches.is_empty(), "{}", breaches.join("\n"));
    run.counts.lock().iter().for_each(|(what, count)| println!("{count:>8}  {what}"));
    if let Some(what) = run.lacks() {
        bail!("{what}, so the run proves too little");
    }
    println!("No guarantee was broken.");
    Ok(())
}
