//! Many Applications in twelve clusters. Those that fill the fleet have one replica in each of two.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use slipway_sandbox::Programs;

use crate::meter::{self, Meter};
use crate::report;
use crate::rig::{Rig, User, roll_all};

const REGIONS: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
const BATCHES: usize = 10;

pub async fn run(programs: Programs, count: usize) -> Result<()> {
    let clusters = REGIONS.map(|region| format!("{region}-1"));
    let rig = &Rig::start(programs, &clusters.each_ref().map(String::as_str)).await?;
    let everywhere = rig.user("everywhere", &REGIONS).await?;
    everywhere.roll_out("v1").await?;
    let alone = rig.user("first", &REGIONS[..2]).await?.usual_rollout().await?;
    let (empty, mut users) = (memory(rig)?, Vec::new());
    for batch in 1..=BATCHES {
        let added =
            try_join_all((users.len()..count * batch / BATCHES).map(|index| filler(rig, index))).await?;
        let meter = [1, BATCHES].contains(&batch).then(|| Meter::start(&rig.fleet)).transpose()?;
        roll_all(&added, "v1").await?;
        let size = added.len() as f64;
        users.extend(added);
        let Some(meter) = meter else { continue };
        rig.calm().await?;
        let (used, (mgmt, agents), all) = (meter.read()?, memory(rig)?, users.len() as f64);
        let calls = used.calls.iter().filter(|call| call.resource != "leases").count() as f64;
        let figures = format!(
            "{:.0} requests, {:.0} ms of CPU, {:.0} KiB in mgmt, {:.0} KiB in the agents",
            calls / size,
            (used.mgmt + used.agents) * 1e3 / size,
            (mgmt - empty.0) * 1024.0 / all,
            (agents - empty.1) * 1024.0 / all
        );
        report(&format!("Per Application, at {all}"), figures);
    }
    let among = rig.user("last", &REGIONS[..2]).await?.usual_rollout().await?;
    report(
        "One rollout among them, over one in an empty fleet",
        format!("{:.2} ({among:.2} and {alone:.2} s)", among / alone),
    );
    report("A rollout to all twelve", format!("{:.1} s", everywhere.roll_out("v2").await?.0));
    let (mgmt, agent) = (meter::peak([&rig.fleet.mgmt])?, meter::peak(&rig.fleet.agents)?);
    report("Peak memory of mgmt and of an agent", format!("{mgmt:.0} and {agent:.0} MiB"));

    rig.calm().await?;
    let restart = async {
        let started = Instant::now();
        rig.fleet.mgmt.restart(&[]).await?;
        let ready = started.elapsed();
        report("mgmt is ready after a restart in", format!("{ready:.1?}"));
        Ok(())
    };
    report("Writes after that restart", rig.writes_within(Duration::from_secs(20), restart).await?);
    report("Peak memory of mgmt after it", format!("{:.0} MiB", meter::peak([&rig.fleet.mgmt])?));
    Ok(())
}

/// Of `mgmt`, and of all agents together.
fn memory(rig: &Rig) -> Result<(f64, f64)> {
    let of = |program: &slipway_sandbox::Program| meter::memory(program.process.id()?, "VmRSS");
    Ok((of(&rig.fleet.mgmt)?, rig.fleet.agents.iter().map(of).sum::<Result<_>>()?))
}

async fn filler(rig: &Rig, index: usize) -> Result<User<'_>> {
    let regions = [index, index + 1].map(|index| REGIONS[index % REGIONS.len()]);
    let mut user = rig.user(&format!("filler-{index}"), &regions).await?;
    user.template.strategy.steps.drain(..2);
    user.template.values.get_or_insert_default().insert("replicaCount".into(), 1.into());
    Ok(user)
}
