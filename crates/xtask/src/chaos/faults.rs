//! The faults. They come in shuffled rounds, so that a short run has each one too.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::future::try_join_all;
use slipway_sandbox::Process;

use super::{Run, SKIP_AFTER};

#[derive(Clone, Copy)]
pub enum Victim {
    Mgmt,
    Agent,
    ManagementApiServer,
    ApiServer,
    Repository,
    /// Of an application cluster. As it wakes, it sees each kind catch up at its own pace.
    ControllerManager,
    /// Its API server, for long enough that rollouts go on without it.
    Cluster,
}

/// A name, the victim, and whether it is killed rather than frozen.
pub const ALL: [(&str, Victim, bool); 11] = [
    ("fault: mgmt killed", Victim::Mgmt, true),
    ("fault: mgmt frozen", Victim::Mgmt, false),
    ("fault: an agent killed", Victim::Agent, true),
    ("fault: an agent frozen", Victim::Agent, false),
    ("fault: the management API server killed", Victim::ManagementApiServer, true),
    ("fault: the management API server frozen", Victim::ManagementApiServer, false),
    ("fault: an application API server killed", Victim::ApiServer, true),
    ("fault: an application API server frozen", Victim::ApiServer, false),
    ("fault: a cluster away past skipAfter", Victim::Cluster, true),
    ("fault: the chart repository fails", Victim::Repository, false),
    ("fault: a controller manager frozen", Victim::ControllerManager, false),
];

/// Three lanes strike at once: the programs and the repository, the API servers, and Kubernetes' controllers.
pub async fn strike(run: &Run, mut dice: Rng) -> Result<()> {
    let mut lanes = [const { Vec::new() }; 3];
    for fault in ALL {
        let lane = match fault.1 {
            Victim::Mgmt | Victim::Agent | Victim::Repository => 0,
            Victim::ManagementApiServer | Victim::ApiServer | Victim::Cluster => 1,
            Victim::ControllerManager => 2,
        };
        lanes[lane].push(fault);
    }
    try_join_all(lanes.map(|faults| lane(run, faults, dice.fork()))).await.map(drop)
}

async fn lane(run: &Run, mut faults: Vec<(&'static str, Victim, bool)>, mut dice: Rng) -> Result<()> {
    let fleet = &run.fleet;
    loop {
        dice.shuffle(&mut faults);
        for (name, victim, is_killed) in &faults {
            if run.is_over() {
                return Ok(());
            }
            // Now and then one outlasts the deadline of a call.
            let outage = Duration::from_millis(if dice.u8(..4) == 0 {
                dice.u64(10_000..16_000)
            } else {
                dice.u64(..4000)
            });
            let cluster = dice.usize(..fleet.agents.len());
            let plane = if let Victim::ApiServer | Victim::Cluster = victim {
                &fleet.sandbox.clusters[cluster]
            } else {
                &fleet.sandbox.management
            };
            match victim {
                Victim::Mgmt => harm(&fleet.mgmt.process, *is_killed, outage).await?,
                Victim::Agent => harm(&fleet.agents[cluster].process, *is_killed, outage).await?,
                Victim::ManagementApiServer | Victim::ApiServer => {
                    harm(&plane.api_server, *is_killed, outage).await?;
                    plane.until_ready().await?;
                }
                Victim::Cluster => {
                    harm(&plane.api_server, *is_killed, outage.max(SKIP_AFTER * 10)).await?;
                    plane.until_ready().await?;
                }
                Victim::ControllerManager => {
                    harm(&*fleet.sandbox.clusters[cluster].controller_manager()?, *is_killed, outage).await?
                }
                Victim::Repository => {
                    fleet.charts.set_failing(true);
                    tokio::time::sleep(outage).await;
                    fleet.charts.set_failing(false);
                }
            }
            run.count(name);
            tokio::time::sleep(Duration::from_millis(dice.u64(4000..14_000))).await;
        }
    }
}

async fn harm(process: &Process, is_killed: bool, outage: Duration) -> Result<()> {
    // One that has ended by itself has crashed.
    process.check()?;
    if is_killed {
        process.kill()
    } else {
        process.freeze()?
    }
    tokio::time::sleep(outage).await;
    if is_killed { process.start() } else { process.thaw() }
}
