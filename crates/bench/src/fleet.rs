//! `mgmt` alone: many Applications in a real management cluster, over simulated application clusters.

use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use slipway_sandbox::Programs;

use crate::meter::{self, Meter};
use crate::report;
use crate::rig::User;
use crate::simulated_fleet::SimulatedFleet;

/// Each has two clusters, and an Application is in both clusters of one.
const FEW_REGIONS: usize = 25;
const MANY_REGIONS: usize = 250;

pub async fn run(programs: Programs, count: usize) -> Result<()> {
    let bench = SimulatedFleet::start(programs).await?;
    let (few, sample) = (count / 10, count.div_ceil(50));
    bench.join(0..FEW_REGIONS).await?;
    let alone = bench.user("first", 0, 0..1).usual_rollout().await?;
    bench.install(0..few - sample, FEW_REGIONS).await?;
    bench.rig.calm().await?;
    bench.measure(few - sample..few, FEW_REGIONS).await?;
    bench.grow().await?;
    bench.measure(few..few + sample, MANY_REGIONS).await?;
    bench.install(few + sample..count - sample, MANY_REGIONS).await?;
    bench.rig.calm().await?;
    bench.measure(count - sample..count, MANY_REGIONS).await?;

    let last = bench.user("last", 0, 0..1);
    let among = last.usual_rollout().await?;
    report(
        "One rollout among them, over one in an empty fleet",
        format!("{:.2} ({among:.2} and {alone:.2} s)", among / alone),
    );
    bench.rig.calm().await?;
    report("Writes in a minute at rest", bench.writes_within(60, async { Ok(()) }).await?);
    bench.change_leader(&last).await?;
    let everywhere = bench.user("everywhere", 0, 0..MANY_REGIONS);
    for (image, what) in [("v1", "A first install in"), ("v2", "A rollout to")] {
        let seconds = everywhere.roll_out(image).await?.0;
        report(&format!("{what} all {} clusters", 2 * MANY_REGIONS), format!("{seconds:.0} s"));
    }
    report("Peak memory of mgmt", format!("{:.0} MiB", meter::peak([&bench.rig.fleet.mgmt])?));
    Ok(())
}

impl SimulatedFleet {
    fn memory(&self) -> Result<f64> {
        meter::memory(self.rig.fleet.mgmt.process.id()?, "VmRSS")
    }

    async fn measure(&self, numbers: Range<usize>, regions: usize) -> Result<()> {
        let (meter, before, size) =
            (Meter::start(&self.rig.fleet)?, self.clusters.writes(), numbers.len() as f64);
        self.install(numbers.clone(), regions).await?;
        // The calm that follows has writes of theirs, and CPU that is not.
        let cpu = meter.read()?.mgmt;
        self.rig.calm().await?;
        let writes = (meter.read()?.writes() + self.clusters.writes() - before) as f64;
        let figures = format!(
            "{:.1} writes and {:.1} ms of CPU; {:.0} MiB in all",
            writes / size,
            cpu * 1e3 / size,
            self.memory()?
        );
        report(&format!("A first install, at {} in {} clusters", numbers.end, 2 * regions), figures);
        Ok(())
    }

    async fn grow(&self) -> Result<()> {
        let (meter, before, added) =
            (Meter::start(&self.rig.fleet)?, self.memory()?, 2 * (MANY_REGIONS - FEW_REGIONS));
        self.join(FEW_REGIONS..MANY_REGIONS).await?;
        self.rig.calm().await?;
        let others =
            meter.read()?.calls.iter().filter(|it| it.is_write() && it.resource != "clusters").count();
        let each = (self.memory()? - before) * 1024.0 / added as f64;
        report(
            &format!("{added} more clusters"),
            format!("{each:.0} KiB each, and {others} writes to anything else"),
        );
        Ok(())
    }

    async fn writes_within(&self, seconds: u64, cause: impl Future<Output = Result<()>>) -> Result<usize> {
        let before = self.clusters.writes();
        Ok(self.rig.writes_within(Duration::from_secs(seconds), cause).await? + self.clusters.writes()
            - before)
    }

    /// The replica that serves the webhook restarts as the standby, and then takes over.
    async fn change_leader(&self, user: &User<'_>) -> Result<()> {
        let (fleet, release) = (&self.rig.fleet, user.begin("v6").await?);
        self.rig.calm().await?;
        let mut running = None;
        let restart = async {
            fleet.mgmt.process.kill();
            let started = Instant::now();
            let leader = running.insert(fleet.another_mgmt("leader", &["--leader-elect"])?);
            leader.until_ready().await?;
            report("mgmt is ready after a start in", format!("{:.1?}", started.elapsed()));
            leader.until_leading().await?;
            fleet.mgmt.restart(&["--leader-elect"]).await
        };
        report("Writes after that start", self.writes_within(60, restart).await?);
        let started = Instant::now();
        running.context("no leader has started")?.process.terminate().await?;
        user.step(&release, 1).await?;
        report("From the leader's SIGTERM until a step is met", format!("{:.1?}", started.elapsed()));
        self.rig.calm().await
    }
}
