//! What one tenant's large or odd input costs the programs, and a neighbour who rolls out meanwhile.

use std::time::Instant;

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use serde_json::json;
use slipway_api::condition::kind;
use slipway_api::{Conditions, Environment, Style};
use slipway_sandbox::{Programs, charts, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use crate::meter::{peak, peak_with_helm};
use crate::report;
use crate::rig::{Rig, User};

#[derive(Clone, Copy, Debug)]
enum Input {
    Maps(usize),
    Keys(usize),
    EndlessIndex,
    Depth(usize),
}

const WORKS: &str = "it works";

/// With the number of Applications that bring it. What works stays, and counts towards the later rows.
const INPUTS: [(Input, usize); 11] = [
    (Input::Maps(90_000), 1),
    (Input::Maps(400_000), 1),
    (Input::Maps(4_000_000), 1),
    (Input::Keys(9_000), 1),
    (Input::Keys(20_000), 1),
    (Input::Keys(90_000), 1),
    (Input::EndlessIndex, 5),
    (Input::EndlessIndex, 50),
    (Input::Depth(118), 1),
    (Input::Depth(1180), 1),
    (Input::Maps(90_000), 10),
];

pub async fn run(programs: Programs) -> Result<()> {
    let rig = Rig::start(programs, &["eu-1"]).await?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let endless = format!("http://{}", listener.local_addr()?);
    tokio::spawn(answer_without_end(listener));
    let neighbour = rig.user("neighbour", &["eu"]).await?;
    neighbour.roll_out("first").await?;
    report("A rollout by itself", format!("{:.1} s", neighbour.roll_out("second").await?.0));
    for (row, (input, count)) in INPUTS.into_iter().enumerate() {
        let mut users = Vec::new();
        for index in 0..count {
            let mut user = rig.user(&format!("input-{row}-{index}"), &["eu"]).await?;
            prepare(&rig, &mut user.template, input, &format!("{endless}/{row}/{index}"))?;
            users.push(user);
        }
        let (image, mut ends) = (format!("v{row}"), None);
        let work = async {
            ends =
                Some(tokio::try_join!(neighbour.roll_out(&image), try_join_all(users.iter().map(outcome)))?);
            Ok(())
        };
        let agent = peak_with_helm(&rig.fleet.agents[0], work).await?;
        if let Some(((rollout, _), outcomes)) = ends {
            // A refusal for another cause would measure nothing.
            let is_due =
                |said: &str| [WORKS, "limit of", "MiB", "--render-"].iter().any(|it| said.contains(it));
            ensure!(outcomes.iter().all(|it| is_due(&it.1)), "{input:?} gives {outcomes:?}");
            let (seconds, said) = outcomes.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            let mgmt = peak([&rig.fleet.mgmt])?;
            report(
                &format!("{count} with {input:?}"),
                format!(
                    "{seconds:.1} s; the neighbour {rollout:.1} s; so far mgmt {mgmt:.0} MiB; app with helm {agent:.0} MiB; {said:.200}"
                ),
            );
        }
    }
    Ok(())
}

fn prepare(rig: &Rig, template: &mut Environment, input: Input, endless: &str) -> Result<()> {
    let entries = match input {
        Input::Maps(count) => format!("junk:\n{{{{ repeat {count} \"- a: 1\\n\" }}}}"),
        Input::Keys(count) => format!("data:\n{{{{ range until {count} }}}}  k{{{{ . }}}}: a\n{{{{ end }}}}"),
        Input::EndlessIndex => {
            template.chart.repo_url = endless.into();
            return Ok(());
        }
        Input::Depth(depth) => {
            template.values = (0..depth).fold(json!(1), |inner, _| json!({"a": inner})).as_object().cloned();
            return Ok(());
        }
    };
    let mut files = charts::hello();
    let text = format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: large}}\n{entries}");
    files.insert("templates/large.yaml".into(), text);
    template.chart.name = format!("{input:?}").to_lowercase().replace(['(', ')'], "");
    template.chart.style = Some(Style::Helm);
    template.values.get_or_insert_default().insert("image".into(), "v1".into());
    rig.fleet.charts.publish(&template.chart.name, &template.chart.version, &files)
}

/// The seconds until it has met its first step or is refused, and what it was told.
async fn outcome(user: &User<'_>) -> Result<(f64, String)> {
    let started = Instant::now();
    let has_ended = || async {
        let application = user.handle.applications.get(&user.handle.name).await?;
        let mut messages = application.conditions().iter().map(|it| &it.message);
        let stall =
            application.conditions().find(kind::STALLED).filter(|it| it.is_true()).map(|it| &it.message);
        if let Some(refusal) = stall.or(messages.find(|it| it.contains("MiB"))) {
            return Ok(refusal.clone());
        }
        let releases = user.handle.all_releases().await?;
        ensure!(releases.iter().any(|it| it.achieved_step().is_some()), "{:?}", application.conditions());
        Ok(WORKS.into())
    };
    let said = match user.handle.apply(&user.template).await {
        Ok(_) => until("it works or is refused", has_ended).await?,
        Err(refusal) => refusal.to_string(),
    };
    Ok((started.elapsed().as_secs_f64(), said))
}

async fn answer_without_end(listener: TcpListener) {
    while let Ok((mut client, _)) = listener.accept().await {
        tokio::spawn(async move {
            let _request = client.read(&mut [0; 4096]).await;
            let (mut sent, more) = (client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await, vec![b'#'; 1 << 20]);
            while sent.is_ok() {
                sent = client.write_all(&more).await;
            }
        });
    }
}
