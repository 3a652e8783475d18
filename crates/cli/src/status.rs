//! `status` and `history`

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use slipway_api::meta::join;
use slipway_plan::present::stack;
use slipway_plan::present::summary::{Cause, ReleaseSummary, Subject, Summary, holding};
use slipway_runtime::flags::Connection;

use crate::hub::{Hub, PACE, Scope, Target};
use crate::terminal::{Format, Output, age, heading, painted, plain, print, shortened, table};

#[derive(Args)]
pub struct Flags {
    /// The Application's name [default: all]
    application: Option<String>,
    #[command(flatten)]
    scope: Scope,
    /// List those of every namespace
    #[arg(short = 'A', long, conflicts_with_all = ["application", "namespace"])]
    all_namespaces: bool,
    /// Show it again whenever it changes
    #[arg(short, long)]
    watch: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct HistoryFlags {
    #[command(flatten)]
    pub target: Target,
    #[command(flatten)]
    pub output: Output,
}

pub async fn show(connection: &Connection, flags: &Flags) -> Result<()> {
    let hub = if flags.all_namespaces {
        Hub::everywhere(connection).await?
    } else {
        Hub::open(connection, &flags.scope).await?
    };
    let look = async || match &flags.application {
        Some(name) => {
            hub.subject(name).await.map(|it| it.summary()).and_then(|it| flags.output.text(&it, || one(&it)))
        }
        None => {
            let (subjects, complaints) = hub.readable_subjects().await?;
            complaints.iter().for_each(|it| eprintln!("{}", plain(it)));
            let all =
                Vec::from_iter(stack::in_order(subjects, |it| &it.application).iter().map(Subject::summary));
            flags.output.text(&all, || many(&all))
        }
    };
    let mut shown = look().await?;
    let between = match flags.output.output {
        None if std::io::stdout().is_terminal() && flags.watch => "\x1b[H\x1b[2J",
        None if flags.watch => "\n",
        Some(Format::Yaml) if flags.watch => "---\n",
        _ => "",
    };
    print(&format!("{between}{shown}"))?;
    if !flags.watch {
        return Ok(());
    }
    loop {
        // Listing them all costs the API server more.
        tokio::time::sleep(PACE * if flags.application.is_some() { 2 } else { 10 }).await;
        let text = look().await.unwrap_or_else(|error| format!("{error:#}\n"));
        if text != shown {
            print(&format!("{between}{text}"))?;
            shown = text;
        }
    }
}

/// The step that the cluster has met, and how it differs from the fleet.
pub fn standing(summary: &Summary, cluster: &str) -> Option<String> {
    let step = summary.step_name(summary.releases.first().and_then(|it| it.placement(cluster)?.step));
    match (step, summary.pace(cluster)) {
        (Some(step), Some(pace)) => Some(format!("{step} ({pace})")),
        (step, pace) => step.map(Into::into).or(pace.map(|it| format!("({it})"))),
    }
}

pub fn placed(cause: &Cause) -> String {
    if cause.place.is_empty() { cause.cause.clone() } else { format!("{}: {}", cause.place, cause.cause) }
}

fn many(all: &[Summary]) -> String {
    if all.is_empty() {
        return "There is no Application here. Try -n NAMESPACE, or -A.\n".into();
    }
    let has_order = all.iter().any(|it| !it.after.is_empty());
    let row = |it: &Summary| {
        let release = it.releases.first().map(|release| release.name.clone()).unwrap_or_default();
        let why = it.causes.first().map(placed);
        let why = why.map(|why| if std::io::stdout().is_terminal() { shortened(&why, 80) } else { why });
        let paces = it.clusters().into_iter().filter_map(|name| Some(format!("{name}: {}", it.pace(name)?)));
        let why = why.unwrap_or_else(|| Vec::from_iter(paces).join(", "));
        let after = has_order.then(|| if it.after.is_empty() { "-".into() } else { join(&it.after) });
        let rest = [format!("{:?}", it.state), it.progress(), release, join(it.clusters()), why];
        Vec::from_iter([it.namespace.clone(), it.name.clone()].into_iter().chain(after).chain(rest))
    };
    let after = if has_order { "AFTER," } else { "" };
    table(
        [heading(&format!("NAMESPACE,NAME,{after}STATE,STEP,RELEASE,CLUSTERS,WHY"))]
            .into_iter()
            .chain(all.iter().map(row)),
    )
}

pub fn one(summary: &Summary) -> String {
    let mut text = format!(
        "{}/{}  {}  {}\n",
        summary.namespace,
        summary.name,
        painted(summary.state),
        plain(&summary.progress())
    );
    text.extend((!summary.after.is_empty()).then(|| format!("After: {}\n", plain(&join(&summary.after)))));
    let titles = summary.active().map(|it| format!("{} ({})", it.name, it.role));
    let has_own_incumbents = summary.clusters().into_iter().any(|it| summary.own_incumbent(it).is_some());
    let row = |cluster: &str| {
        let cell =
            |release: &ReleaseSummary| release.placement(cluster).and_then(holding).unwrap_or("-".into());
        let step = standing(summary, cluster).unwrap_or("-".into());
        let incumbent = has_own_incumbents.then(|| summary.own_incumbent(cluster).unwrap_or("-").into());
        Vec::from_iter([cluster.into(), step].into_iter().chain(summary.active().map(cell)).chain(incumbent))
    };
    if !summary.clusters().is_empty() {
        let top = heading("CLUSTER,STEP")
            .into_iter()
            .chain(titles)
            .chain(has_own_incumbents.then(|| "INCUMBENT".into()))
            .collect();
        text += &format!("\n{}", table([top].into_iter().chain(summary.clusters().into_iter().map(row))));
    }
    if !summary.checks.is_empty() {
        let checks = summary.checks.iter().map(|it| {
            vec![
                it.name.clone(),
                it.cluster.clone(),
                format!("{:?}", it.result),
                it.value.clone().unwrap_or("-".into()),
                it.failures.to_string(),
            ]
        });
        text += &format!(
            "\n{}",
            table([heading("CHECK,CLUSTER,RESULT,VALUE,FAILURES")].into_iter().chain(checks))
        );
    }
    if !summary.gates.is_empty() {
        let gates = summary.gates.iter().map(|it| {
            let step = summary.step_name(Some(it.step)).unwrap_or_default().into();
            let lists = [&it.clusters, &it.groups, &it.approvers]
                .map(|it| if it.is_empty() { "-".into() } else { join(it) });
            Vec::from_iter([step].into_iter().chain(lists).chain([it.missing.to_string()]))
        });
        text += &format!(
            "\n{}",
            table([heading("GATE,CLUSTERS,GROUPS,APPROVED BY,MISSING")].into_iter().chain(gates))
        );
    }
    let in_git = summary
        .releases
        .iter()
        .filter(|it| it.commit.is_some() && ["contender", "live", "incumbent"].contains(&it.role));
    let commits = String::from_iter(in_git.map(|it| format!("Git:   {} is {}\n", it.name, plain(&it.chart))));
    text.extend((!commits.is_empty()).then(|| format!("\n{commits}")));
    for cause in &summary.causes {
        text += &format!("\nWhy:   {}\n", plain(&placed(cause)));
        text.extend((!cause.next.is_empty()).then(|| format!("Next:  {}\n", plain(&cause.next))));
    }
    text.extend(summary.notes_beside_causes().map(|note| format!("\nNote:  {}\n", plain(note))));
    text
}

pub async fn history(connection: &Connection, HistoryFlags { target, output }: &HistoryFlags) -> Result<()> {
    let releases =
        Hub::open(connection, &target.scope).await?.subject(&target.application).await?.summary().releases;
    let or_dash = |text: Option<String>| text.filter(|it| !it.is_empty()).unwrap_or("-".into());
    let row = |it: &ReleaseSummary| {
        vec![
            it.name.clone(),
            it.role.into(),
            it.chart.clone(),
            join(it.placements.iter().map(|it| &it.cluster)),
            age(it.created),
            or_dash(it.ended.map(|time| format!("{} ago", age(Some(time))))),
            or_dash(it.author.clone()),
            or_dash(Some(join(&it.images))),
            it.cause.clone().unwrap_or_default(),
        ]
    };
    print(&output.text(&releases, || {
        table(
            [heading("RELEASE,ROLE,CHART,CLUSTERS,AGE,ENDED,AUTHOR,IMAGES,WHY")]
                .into_iter()
                .chain(releases.iter().map(row)),
        )
    })?)
}
