//! One Application's page.

use std::sync::Arc;

use maud::{Markup, html};
use slipway_api::{Journal, Step};
use slipway_plan::present::summary::{ReleaseSummary, State, Subject, Summary, holding, pods};

use super::controls::Controls;
use super::view::Silent;
use super::{blocks, changes, layout, plot};
use crate::status::standing;

/// The error says why it cannot be read.
type Log = Result<Option<Arc<Journal>>, String>;

pub fn page(subject: &Subject, log: &Log, silent: &Silent) -> Markup {
    let summary = &subject.summary();
    let controls = &Controls::new(subject, summary);
    html! {
        header #title .title data-live {
            h1 { span.quiet { (summary.namespace) "/" } (summary.name) } (layout::state(summary.state))
            div.actions { (controls.for_the_rollout()) }
        }
        label.reason { "Reason for the journal" input #reason placeholder="optional, and sent with your next action"; }
        div #causes data-live role="status" {
            @for cause in &summary.causes {
                p.cause.(layout::tone(summary.state)) {
                    @if !cause.place.is_empty() { b { (cause.place) ": " } }
                    span { (cause.cause) }
                    @if !cause.next.is_empty() {
                        small { "Next: " @for (turn, part) in cause.next.split('`').enumerate() { @if turn % 2 == 1 { code { (part) } } @else { (part) } } }
                    }
                }
            }
            @if !summary.after.is_empty() {
                p.cause { b { "After: " } @for name in &summary.after { a href=(layout::address(&summary.namespace, name)) { (name) } " " } }
            }
            @for note in summary.notes_beside_causes() { p.cause { b { "Note: " } span { (note) } } }
        }
        ol #steps .steps data-live aria-label="Steps" { @for (index, step) in (0..).zip(&summary.steps) { (self::step(summary, controls, index, step)) } }
        section #clusters .card data-live { h2 { "Clusters" } (clusters(summary, controls, silent)) }
        div #checks data-live {
            @if let Some(first) = summary.checks.first() {
                section.card {
                    h2 { "Checks " span.quiet { "of " (summary.step_name(Some(first.step)).unwrap_or_default()) } }
                    div.plots { (plot::figures(summary)) }
                }
            }
        }
        section #changes .card data-live { h2 { "What it ships" } (changes::of(subject, summary)) }
        section #history .card data-live { h2 { "History" } (history(summary, controls)) }
        (blocks::card(&subject.blocks, Some(&summary.namespace), &format!("{}/{}", summary.namespace, summary.name)))
        section #journal .card data-live { h2 { "Journal" } (journal(log)) }
    }
}

/// Newest first.
fn journal(log: &Log) -> Markup {
    let entries = match log {
        Ok(journal) => journal.iter().flat_map(|it| &it.spec.entries).rev(),
        Err(cause) => return html! { p.quiet { (cause) } },
    };
    let table = html! { table {
        thead { tr { th { "When" } th { "Who" } th { "What" } th { "Release" } } }
        tbody { @for entry in entries { tr {
            @let [_, who, event, release, .., what] = crate::log::cells(entry);
            td { (layout::ago(entry.time.as_ref().map(|it| it.0))) }
            td { (who) }
            td.prose { b { (event) } " " (what) small { (entry.step) @if !entry.cluster.is_empty() { " · " (entry.cluster) } } }
            td { (release) }
        } } }
    } };
    layout::wide("Journal entries", table)
}

fn step(summary: &Summary, controls: &Controls, index: i32, step: &Step) -> Markup {
    let is_current =
        summary.target_step == Some(index) && !matches!(summary.state, State::Aborted | State::Complete);
    let is_done = summary.state != State::Aborted && Some(index) <= summary.target_step && !is_current;
    let weights = f64::from(step.traffic.contender) + f64::from(step.traffic.incumbent);
    let wave = step
        .clusters
        .iter()
        .flat_map(|it| it.count.map(|count| format!("{count} of")).into_iter().chain([where_of(&it.among)]));
    let checks = step.checks.iter().map(|check| format!("check {}", check.name));
    let details = Vec::from_iter(
        Some(Vec::from_iter(wave).join(" "))
            .filter(|it| !it.is_empty())
            .into_iter()
            .chain(step.at_once().map(|it| format!("{it} at once")))
            .chain(step.approval.as_ref().map(ToString::to_string))
            .chain(step.advance_after.clone())
            .chain(checks),
    );
    html! {
        li.done[is_done].(if is_current { layout::tone(summary.state) } else { "" }) aria-current=[is_current.then_some("step")] {
            b { (step.name) }
            small { (step.capacity.contender) "% pods · " (format!("{:.0}", 100.0 * f64::from(step.traffic.contender) / weights.max(1.0))) "% traffic" }
            @if !details.is_empty() { small { (details.join(" · ")) } }
            (controls.for_step(index, &step.name))
        }
    }
}

fn where_of(among: &slipway_api::ClusterMatch) -> String {
    let named = [&among.names[..], &among.regions].concat().join(", ");
    if !named.is_empty() {
        named
    } else if among.selector.is_some() {
        "some".into()
    } else {
        "all".into()
    }
}

fn clusters(summary: &Summary, controls: &Controls, silent: &Silent) -> Markup {
    let cell = |release: &ReleaseSummary, cluster| match release
        .placement(cluster)
        .and_then(|it| Some((pods(it), holding(it)?)))
    {
        None => html! { span.quiet { "–" } },
        Some(((available, desired), said)) => html! { span.short[available < desired] { (said) } },
    };
    let table = html! { table {
        thead { tr {
            th { "Cluster" } th { "Step" } th.wide { "Share of traffic" }
            @for (age, release) in summary.active().enumerate() {
                th { span.key.(if age == 0 { "new" } else { "old" }) { (release.role) } small { (release.name) } }
            }
            td {}
        } }
        tbody { @for cluster in summary.clusters() { tr.stale[silent.contains(cluster)] {
            th scope="row" {
                a href=(layout::cluster_address(cluster)) { (cluster) }
                @if silent.contains(cluster) { " " (layout::last_seen()) }
                @if let Some(own) = summary.own_incumbent(cluster) { small { "incumbent: " (own) } }
            }
            td { (standing(summary, cluster).unwrap_or("–".into())) }
            td { (layout::bar(summary.active().map(|it| it.placement(cluster).map_or(0, |it| it.traffic)))) }
            @for release in summary.active() { td { (cell(release, cluster)) } }
            td.end { (controls.for_cluster(cluster)) }
        } } }
    } };
    layout::wide("Pods and traffic", table)
}

fn history(summary: &Summary, controls: &Controls) -> Markup {
    let table = html! { table {
        thead { tr { th { "Release" } th { "Role" } th { "Ships" } th { "Started" } td {} } }
        tbody { @for release in &summary.releases { tr {
            th scope="row" { (release.name) }
            td.prose { (release.role) @if let Some(cause) = &release.cause { small { (cause) } } }
            td.prose { (release.images.join(", ")) small { (release.chart) } }
            td { (layout::ago(release.created)) @if let Some(author) = &release.author { small { "by " (author) } } }
            td.end { (controls.for_release(&release.name)) }
        } } }
    } };
    layout::wide("Releases", table)
}
