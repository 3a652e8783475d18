//! Two shards of `mgmt` and a standby, over simulated application clusters. One shard is killed at work.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use slipway_sandbox::{Program, Programs};

use crate::simulated_fleet::{SimulatedFleet, namespace};
use crate::{meter, report};

const REGIONS: usize = 25;

pub async fn run(programs: Programs, count: usize) -> Result<()> {
    let bench = SimulatedFleet::start(programs).await?;
    let fleet = &bench.rig.fleet;
    let [first, second, standby] = fleet.two_shards_and_a_standby().await?;
    standby.until_ready().await?;
    bench.join(0..REGIONS).await?;

    let before_the_kill = count * 9 / 10;
    bench.install(0..before_the_kill, REGIONS).await?;
    for (name, program) in [("The first shard", &first), ("The second", &second), ("The standby", &standby)] {
        let (namespaces, cpu) = (written(program)?.len(), meter::cpu(&program.process)?.0);
        let figures =
            format!("{namespaces} namespaces, {cpu:.1} s of CPU, {:.0} MiB", meter::peak([program])?);
        report(&format!("{name}, after {before_the_kill} first installs"), figures);
    }

    let victim = before_the_kill.midpoint(count);
    let numbers = (before_the_kill..count).inspect(|number| {
        if *number == victim {
            second.process.kill();
        }
    });
    let times = bench.install(numbers, REGIONS).await?;
    let (kept, lost, taken_over) = (written(&first)?, written(&second)?, written(&standby)?);
    for (name, namespaces) in [("first", &kept), ("killed", &lost)] {
        let own = times.iter().filter(|(number, _)| namespaces.contains(&namespace(*number)));
        let slowest =
            own.map(|(_, seconds)| *seconds).max_by(f64::total_cmp).context("a shard had no work")?;
        report(
            &format!("Around the kill, the slowest install of the {name} shard"),
            format!("{slowest:.1} s"),
        );
    }
    let twice = kept.iter().filter(|it| lost.contains(*it) || taken_over.contains(*it)).count();
    report("Namespaces that both shards have written to", twice);
    ensure!(twice == 0, "Applications are planned twice; see the logs in target/sandbox/bench");
    ensure!(!taken_over.is_empty(), "the standby has written nothing, so the kill came too late");
    Ok(())
}

/// The Applications' namespaces for which it has sent a write to any cluster, by its log.
fn written(program: &Program) -> Result<BTreeSet<String>> {
    let log = std::fs::read_to_string(&program.process.log)?;
    let names = log.split("/namespaces/").skip(1).filter_map(|rest| rest.split('/').next());
    Ok(names.filter(|it| it.starts_with("team-")).map(String::from).collect())
}
