//! The first page: the clusters' health, and Applications by clusters.

use std::collections::BTreeSet;
use std::sync::Arc;

use maud::{Markup, html};
use slipway_api::{Cluster, Meta, Pace, RolloutBlock};
use slipway_plan::present::summary::{State, Subject, Summary, pods};
use url::form_urlencoded::Serializer;

use super::{Fields, layout};
use crate::clusters::health;
use crate::status::{placed, progress};

const ROWS: usize = 50;
const STATES: [State; 6] =
    [State::Stalled, State::Aborted, State::Blocked, State::Waiting, State::Progressing, State::Complete];

/// Those that need attention come first, and only one page of them is worked out in full.
pub fn page(
    all: Vec<Subject>,
    clusters: &[Arc<Cluster>],
    blocks: &[Arc<RolloutBlock>],
    query: &Fields,
) -> Markup {
    let [filter, only, page] =
        ["q", "state", "page"].map(|field| query.get(field).map_or("", |it| it.trim()));
    let mut all = Vec::from_iter(all.into_iter().map(|it| (it.state(), it.application.qualified_name(), it)));
    all.sort_by(|a, b| (a.0, &a.1).cmp(&(b.0, &b.1)));
    let shown = Vec::from_iter(all.iter().filter(|(state, name, _)| {
        name.contains(filter) && (only.is_empty() || format!("{state:?}") == only)
    }));
    let page = page.parse().unwrap_or(0).min(shown.len().saturating_sub(1) / ROWS);
    let rows =
        Vec::from_iter(shown.iter().skip(page * ROWS).take(ROWS).map(|(.., subject)| subject.summary()));
    let link = |state: &str, page: usize| {
        let fields = [("q", filter), ("state", state), ("page", &page.to_string())];
        format!("/?{}", Serializer::new(String::new()).extend_pairs(fields).finish())
    };
    html! {
        h1 { "Fleet" }
        nav #states .tiles data-live aria-label="Applications by state" {
            @for state in STATES {
                @let (name, count) = (format!("{state:?}"), all.iter().filter(|it| it.0 == state).count());
                a.tile.(if count > 0 { layout::tone(state) } else { "none" }) id=(name) aria-current=[(only == name).then_some("true")]
                    href=(link(if only == name { "" } else { &name }, 0)) { b { (count) } (name) }
            }
        }
        section #clusters .card data-live {
            h2 { "Clusters" }
            @if clusters.is_empty() { p.quiet { "None is joined, or you may not list them." } }
            ul.clusters { @for cluster in clusters { (cluster_entry(cluster)) } }
            (self::blocks(blocks))
        }
        section.card {
            header {
                h2 { "Applications" }
                form role="search" { input type="search" name="q" value=(filter) placeholder="Filter by name" aria-label="Filter by name"; }
            }
            div #applications data-live {
                @if rows.is_empty() { p.quiet { "There is no such Application." } } @else { (table(&rows)) }
                @if shown.len() > ROWS {
                    nav.pages aria-label="Pages" {
                        @if page > 0 { a #previous href=(link(only, page - 1)) { "Previous" } }
                        span.quiet { (page * ROWS + 1) " to " (page * ROWS + rows.len()) " of " (shown.len()) }
                        @if (page + 1) * ROWS < shown.len() { a #next href=(link(only, page + 1)) { "Next" } }
                    }
                }
            }
        }
    }
}

fn cluster_entry(cluster: &Cluster) -> Markup {
    let (state, why) = health(cluster);
    let tone = if !why.is_empty() {
        "bad"
    } else if state == "in service" {
        "good"
    } else {
        "held"
    };
    html! { li { b { (cluster.name()) } span.quiet { (cluster.spec.region) } (layout::badge(tone, state)) @if !why.is_empty() { small { (why) } } } }
}

pub fn blocks(blocks: &[Arc<RolloutBlock>]) -> Markup {
    html! {
        @for block in blocks {
            p.block { (layout::badge("held", "Block")) " " b { (block.qualified_name()) } " " (block.spec.message) span.quiet { " — " (block.spec.author.name) } }
        }
    }
}

fn table(rows: &[Summary]) -> Markup {
    let clusters = BTreeSet::from_iter(rows.iter().flat_map(Summary::clusters));
    html! {
        div.scroll { table {
            thead { tr { th { "Application" } th { "State" } th { "Step" } @for cluster in &clusters { th { (cluster) } } } }
            tbody { @for row in rows { tr {
                @let address = layout::address(&row.namespace, &row.name);
                th scope="row" {
                    a id=(address) href=(address) { span.quiet { (row.namespace) "/" } (row.name) }
                    @if let Some(cause) = row.causes.first().filter(|_| row.state < State::Waiting) { small { (format!("{:.90}", placed(cause))) } }
                }
                td { (layout::state(row.state)) }
                td { (progress(row)) }
                @for cluster in &clusters { td { (cell(row, cluster)) } }
            } } }
        } }
    }
}

fn cell(summary: &Summary, cluster: &str) -> Markup {
    let placements = Vec::from_iter(summary.active().map(|release| release.placement(cluster)));
    let (available, desired) =
        placements.iter().flatten().map(|it| pods(it)).fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    html! {
        @if placements.iter().any(Option::is_some) {
            (layout::bar(placements.iter().map(|it| it.map_or(0, |it| it.traffic))))
            small.short[available < desired] { (available) "/" (desired) " pods" }
        }
        @if let Some(pace) = summary.pace(cluster) {
            (layout::badge(if pace == Pace::WentBack { "bad" } else { "held" }, &pace.to_string()))
        }
    }
}

#[cfg(test)]
mod tests {
    use slipway_api::{Application, RolloutBlockSpec};

    use super::*;

    #[test]
    fn a_thousand_applications_make_one_short_page_and_all_text_stays_text() {
        let subject = |number| {
            Subject::new(
                Arc::new(Application::new(&format!("app-{number:03}"), Default::default())),
                Vec::new(),
                Vec::new(),
            )
        };
        let block = Arc::new(RolloutBlock::new(
            "b",
            RolloutBlockSpec { message: "<script>".into(), ..Default::default() },
        ));
        let show = |query: &str| {
            page(
                (0..1000).map(subject).collect(),
                &[],
                std::slice::from_ref(&block),
                &super::super::fields(query),
            )
            .into_string()
        };
        let last = show("page=99");
        assert!(last.contains("951 to 1000 of 1000") && last.matches("<tr>").count() == 51);
        let hostile = show("q=%22%3E%3Cscript%3E");
        assert!(!hostile.contains("<script>") && hostile.matches("&lt;script&gt;").count() == 2);
    }
}
