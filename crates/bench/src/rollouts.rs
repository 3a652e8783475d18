//! Rollouts of four replicas in two clusters: one at a time, and in a burst.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;
use slipway_runtime::cache::Source;
use slipway_sandbox::{ControlPlane, Programs};

use crate::follower::Follower;
use crate::meter::{self, Meter};
use crate::report;
use crate::rig::{REGIONS, Rig, median, roll_all};

const ROUNDS: usize = 9;
const STRANGERS: usize = 3000;
/// For each rollout of the usual burst. Conflicts and held reports make runs differ by a few.
const MOST_REQUESTS: usize = 220;
pub const USUAL_BURST: usize = 100;

/// What is compared with the last release.
struct Cost {
    /// In floors.
    step: f64,
    burst: Duration,
    /// For each rollout.
    requests: usize,
}

async fn cost(rig: &Rig, count: usize) -> Result<Cost> {
    let step = single_steps(rig).await?;
    let (burst, requests) = burst(rig, count).await?;
    Ok(Cost { step, burst, requests })
}

pub async fn run(programs: Programs, last_release: Option<Programs>, count: usize) -> Result<()> {
    let mut before = None;
    if let Some(programs) = last_release {
        before = Some(cost(&Rig::of_two("The last release", programs).await?, count).await?);
    }
    let rig = &Rig::of_two("This checkout", programs).await?;
    let Cost { step, burst, requests } = cost(rig, count).await?;
    if let Some(before) = before {
        let (step, burst) = (step / before.step, burst.div_duration_f64(before.burst));
        let requests = requests as f64 / before.requests as f64;
        report(
            "Step, burst and requests over the last release's",
            format!("{step:.2}, {burst:.2}, {requests:.2}"),
        );
    }
    let at_rest = rig.writes_within(Duration::from_secs(60), async { Ok(()) }).await?;
    report("Writes in a minute at rest", at_rest);
    let programs = [&rig.fleet.mgmt].into_iter().chain(&rig.fleet.agents);
    let restart = async { try_join_all(programs.map(|it| it.restart(&[]))).await.map(drop) };
    let after_restart = rig.writes_within(Duration::from_secs(15), restart).await?;
    report("Writes after a restart", after_restart);
    strangers(rig).await?;
    ensure!(at_rest + after_restart == 0, "there are writes at rest");
    ensure!(
        count != USUAL_BURST || requests <= MOST_REQUESTS,
        "a rollout takes {requests} requests, and the limit is {MOST_REQUESTS}; see above which have risen"
    );
    Ok(())
}

/// A Deployment that Slipway knows nothing of.
struct Bare(Api<Deployment>, Follower<Deployment>);

impl Bare {
    async fn create(plane: &ControlPlane) -> Result<Self> {
        let (api, labels) = (Api::namespaced(plane.client.clone(), "default"), json!({"app": "bare"}));
        let pod =
            json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "web", "image": "v1"}]}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
        let deployment = serde_json::from_value(json!({"metadata": {"name": "bare"}, "spec": spec}))?;
        api.create(&PostParams::default(), &deployment).await?;
        Ok(Self(api, Follower::start(&plane.client, Source::of::<Deployment>().named("bare"))))
    }

    async fn scale(&self, replicas: i32) -> Result<()> {
        self.0
            .patch("bare", &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}})))
            .await?;
        let has_them =
            |it: &Deployment| it.status.as_ref().and_then(|it| it.available_replicas) == Some(replicas);
        self.1.until("bare", has_them).await.map(drop)
    }
}

/// Returns the median step over the median floor.
async fn single_steps(rig: &Rig) -> Result<f64> {
    let bare = try_join_all(rig.fleet.sandbox.clusters.iter().map(Bare::create)).await?;
    let scale = |replicas| try_join_all(bare.iter().map(move |it| it.scale(replicas)));
    let user = rig.user("single", &REGIONS).await?;
    user.roll_out("v0").await?;
    let (mut floors, mut steps) = (Vec::new(), Vec::new());
    // Each timing starts on an idle machine.
    let pause = || tokio::time::sleep(Duration::from_secs(1));
    for round in 1..=ROUNDS {
        let release = user.begin(&format!("v{round}")).await?;
        for (step, (from, to)) in [(1, (1, 2)), (2, (2, 4))] {
            scale(from).await?;
            pause().await;
            let started = Instant::now();
            scale(to).await?;
            floors.push(started.elapsed().as_secs_f64());
            pause().await;
            steps.push(user.step(&release, step).await?);
        }
    }
    let (floor, step) = (median(floors), median(steps));
    report(
        "A step, median",
        format!("{:.1} times the floor ({:.0} and {:.0} ms)", step / floor, step * 1e3, floor * 1e3),
    );
    Ok(step / floor)
}

/// Returns how long it took, and the requests for each rollout.
async fn burst(rig: &Rig, count: usize) -> Result<(Duration, usize)> {
    let users =
        try_join_all((0..count).map(async |index| rig.user(&format!("burst-{index}"), &REGIONS).await))
            .await?;
    roll_all(&users, "v1").await?;
    rig.calm().await?;
    let (meter, started) = (Meter::start(&rig.fleet)?, Instant::now());
    let helm =
        meter::helm_peak(rig.fleet.agents.first().context("there is no agent")?, roll_all(&users, "v2"))
            .await?;
    let took = started.elapsed();
    report(&format!("A burst of {count} rollouts"), format!("{took:.0?}"));
    // The calm that follows has requests of the burst's, and CPU that is not.
    let cpu = meter.read()?;
    rig.calm().await?;
    let all = meter.read()?;
    report("Requests per rollout", all.calls.len() / count);
    for (kind, calls) in all.kinds_of_call().into_iter().filter(|(_, calls)| 2 * calls >= count) {
        report(&format!("  {kind}"), format!("{:.1}", calls as f64 / count as f64));
    }
    let own = cpu.mgmt + cpu.agents;
    let ratios =
        format!("{:.2}, and {:.2} without helm", (own + cpu.helm) / cpu.api_servers, own / cpu.api_servers);
    report("Our CPU over the API servers'", ratios);
    let seconds = format!("{:.1}, {:.1}, {:.1}, {:.1} s", cpu.mgmt, cpu.agents, cpu.helm, cpu.api_servers);
    report("  mgmt, both agents, helm, the API servers", seconds);
    let (mgmt, agent) = (meter::peak([&rig.fleet.mgmt])?, meter::peak(&rig.fleet.agents)?);
    report("Peak memory of mgmt, app and one helm", format!("{mgmt:.1}, {agent:.1} and {helm:.0} MiB"));
    Ok((took, all.calls.len() / count))
}

async fn strangers(rig: &Rig) -> Result<()> {
    let (plane, agent) =
        rig.fleet.sandbox.clusters.iter().zip(&rig.fleet.agents).next().context("there is no agent")?;
    let memory = || meter::memory(agent.process.id()?, "VmRSS");
    let (before, pods) = (memory()?, Api::<Pod>::namespaced(plane.client.clone(), "default"));
    let create = async |index| {
        let spec = json!({"nodeName": "simulated-a", "containers": [{"name": "web", "image": "v1"}]});
        let pod =
            serde_json::from_value(json!({"metadata": {"name": format!("stranger-{index}")}, "spec": spec}))?;
        anyhow::Ok(pods.create(&PostParams::default(), &pod).await?)
    };
    stream::iter(0..STRANGERS).map(create).buffer_unordered(8).try_for_each(async |_| Ok(())).await?;
    rig.calm().await?;
    report(
        &format!("Agent memory added by {STRANGERS} pods that are not ours"),
        format!("{:.2} MiB", memory()? - before),
    );
    Ok(())
}
