//! The dashboard's first page, over copies of what real rollouts have left in a real API server.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Client, Resource};
use slipway_api::{Application, Journal, Release};
use slipway_sandbox::{Browser, Programs};

use crate::rig::{Rig, median};
use crate::{meter, report};

const NAMESPACE: &str = "shop";
const ROUNDS: usize = 9;

pub async fn run(programs: Programs, count: usize) -> Result<()> {
    let rig = Rig::start(programs, &["eu-1", "us-1"]).await?;
    let (user, sandbox) = (rig.user(NAMESPACE, &["eu", "us"]).await?, &rig.fleet.sandbox);
    user.roll_out("v1").await?;
    user.roll_out("v2").await?;
    user.step(&*user.begin("v3").await?, 1).await?;
    // Nothing is to act on the copies.
    rig.fleet.mgmt.process.kill();
    sandbox
        .kubectl(&["delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations", "--all"], "")
        .await?;
    let client = &sandbox.management.client;
    copy::<Application>(client, count).await?;
    copy::<Release>(client, count).await?;
    copy::<Journal>(client, count).await?;

    let (browser, mut starts, mut loads) = (Browser::start(sandbox).await?, Vec::new(), Vec::new());
    let mut memory = 0.0_f64;
    for _ in 0..ROUNDS {
        let started = Instant::now();
        let (server, entrance) = rig.fleet.dashboard().await?;
        starts.push(started.elapsed().as_secs_f64());
        browser.open(&entrance).await?;
        let loaded = browser.evaluate("performance.getEntriesByType('navigation')[0].loadEventEnd").await?;
        loads.push(loaded.as_f64().context("the page has not loaded")?);
        let shown = browser.evaluate("document.querySelector('.pages').textContent").await?.to_string();
        ensure!(shown.contains(&format!("of {count}")), "it shows {shown}");
        memory = memory.max(meter::memory(server.id()?, "VmHWM")?);
        browser.open("about:blank").await?;
    }
    let slowest = loads.iter().copied().fold(0.0, f64::max);
    report(
        &format!("The first page of {count} Applications loads in"),
        format!("{:.0} ms, at most {slowest:.0}", median(loads)),
    );
    report("The dashboard has listed them all in", format!("{:.0} ms", median(starts) * 1e3));
    report("Its peak memory", format!("{memory:.0} MiB"));
    browser.close().await
}

/// Until there are `count` of each object that the one Application has.
async fn copy<K: Resource<DynamicType = ()>>(client: &Client, count: usize) -> Result<()> {
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), NAMESPACE, &ApiResource::erase::<K>(&()));
    for mut original in api.list(&Default::default()).await? {
        (original.metadata.resource_version, original.metadata.owner_references) = (None, None);
        let json = serde_json::to_string(&original)?;
        let make = async |number| {
            let mut copy: DynamicObject =
                serde_json::from_str(&json.replace("hello", &format!("copy{number}")))?;
            copy.metadata = api.create(&Default::default(), &copy).await?.metadata;
            if let Some(name) = copy.metadata.name.as_ref().filter(|_| copy.data["status"].is_object()) {
                api.replace_status(name, &Default::default(), &copy).await?;
            }
            anyhow::Ok(())
        };
        stream::iter(1..count).map(make).buffer_unordered(8).try_collect::<()>().await?;
    }
    Ok(())
}
