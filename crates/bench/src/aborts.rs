//! An abort from half way, in an idle fleet and in a burst of other rollouts.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use slipway_api::{Meta, Release};
use slipway_sandbox::Programs;

use crate::report;
use crate::rig::{REGIONS, Rig, User, median, roll_all};

/// In each of the two fleets.
const ABORTS: usize = 5;
/// For each rollout of the burst, so that the aborts are spread over its first half.
const GAP: Duration = Duration::from_millis(100);

pub async fn run(programs: Programs, last_release: Option<Programs>, count: usize) -> Result<()> {
    if let Some(programs) = last_release {
        measure(&Rig::of_two("The last release", programs).await?, count).await?;
    }
    measure(&Rig::of_two("This checkout", programs).await?, count).await
}

async fn measure(rig: &Rig, count: usize) -> Result<()> {
    let users = async |name: &str, count| {
        let users =
            try_join_all((0..count).map(async |it| rig.user(&format!("{name}-{it}"), &REGIONS).await))
                .await?;
        roll_all(&users, "v1").await.map(|()| users)
    };
    let (aborted, others) = (users("aborted", 2 * ABORTS).await?, users("burst", count).await?);
    let mut at_half = Vec::new();
    for user in &aborted {
        let release = user.begin("v2").await?;
        user.step(&release, 1).await?;
        at_half.push((user, release));
    }
    rig.calm().await?;
    let in_turn = async |half: usize, gap| {
        let mut times = Vec::new();
        for (user, release) in at_half.iter().skip(half * ABORTS).take(ABORTS) {
            tokio::time::sleep(gap).await;
            times.push(abort(rig, user, release.name()).await?);
        }
        anyhow::Ok(times)
    };
    let idle = median(in_turn(0, Duration::from_secs(2)).await?);
    let started = Instant::now();
    let burst = async { roll_all(&others, "v2").await.map(|()| started.elapsed()) };
    let aborts = async { Ok((in_turn(1, GAP * count.try_into()?).await?, started.elapsed())) };
    let (burst, (times, last)) = tokio::try_join!(burst, aborts)?;
    report("An abort in an idle fleet, median", format!("{idle:.2} s"));
    let busy = median(times.clone());
    report(
        &format!("During {count} rollouts"),
        format!("{busy:.2} s, or {:.1} times that: {times:.1?}", busy / idle),
    );
    report("  the last abort and the burst end after", format!("{last:.0?} and {burst:.0?}"));
    Ok(())
}

/// The seconds until the incumbent's status says that it has all its pods and all the traffic again.
async fn abort(rig: &Rig, user: &User<'_>, name: &str) -> Result<f64> {
    let (started, order) = (Instant::now(), Patch::Merge(json!({"spec": {"aborted": true}})));
    user.handle.releases.patch(name, &PatchParams::default(), &order).await?;
    let has_all = |it: &Release| {
        it.name() != name && it.placements().iter().all(|it| it.traffic == 100 && it.serving == 4)
    };
    rig.releases.until(&user.key, has_all).await?;
    Ok(started.elapsed().as_secs_f64())
}
