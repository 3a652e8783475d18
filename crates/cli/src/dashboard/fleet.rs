//! The first page: what needs a person, the clusters' health, and Applications by clusters.

use std::collections::BTreeSet;
use std::sync::Arc;

use maud::{Markup, html};
use slipway_api::{Cluster, Meta, Pace, RolloutBlock};
use slipway_plan::present::summary::{State, Subject, Summary, pods};
use url::form_urlencoded::Serializer;

use super::layout::{self, Fields};
use super::view::Silent;
use crate::clusters::health;
use crate::status::placed;
use crate::terminal::shortened;

const ROWS: usize = 50;
const STATES: [State; 6] =
    [State::Stalled, State::Aborted, State::Blocked, State::Waiting, State::Progressing, State::Complete];

pub struct Fleet {
    pub subjects: Vec<Subject>,
    /// The error says why they cannot be seen.
    pub clusters: Result<Vec<Arc<Cluster>>, String>,
    pub silent: Silent,
    pub blocks: Vec<Arc<RolloutBlock>>,
    /// If the dashboard is for one only.
    pub namespace: Option<String>,
    /// Whether another can be opened in its place.
    pub has_other_namespaces: bool,
}

impl Fleet {
    pub fn page(&self, query: &Fields) -> Markup {
        let [filter, only, page] =
            ["q", "state", "page"].map(|field| query.get(field).map_or("", |it| it.trim()));
        let mut all = Vec::from_iter(self.subjects.iter().map(Subject::summary));
        all.sort_by_cached_key(|it| (!it.needs_attention(), it.state, it.namespace.clone(), it.name.clone()));
        let wanted = filter.to_lowercase();
        let shown = Vec::from_iter(all.iter().filter(|it| {
            format!("{}/{}", it.namespace, it.name).contains(&wanted)
                && (only.is_empty() || format!("{:?}", it.state) == only)
        }));
        let page = page.parse().unwrap_or(0).min(shown.len().saturating_sub(1) / ROWS);
        let rows = &shown[page * ROWS..shown.len().min((page + 1) * ROWS)];
        let chosen = self.namespace.as_deref().filter(|_| self.has_other_namespaces);
        let link = |state: &str, page: usize| {
            let fields = [("q", filter), ("state", state), ("page", &page.to_string())];
            format!(
                "/?{}",
                Serializer::new(String::new())
                    .extend_pairs(fields)
                    .extend_pairs(chosen.map(|it| ("namespace", it)))
                    .finish()
            )
        };
        html! {
            header.title { h1 { "Fleet" } @if chosen.is_some() { (layout::namespace_form(chosen)) } }
            section #attention .card data-live { h2 { "Needs attention" } (self.attention(&all)) }
            section #clusters .card data-live {
                h2 { "Clusters" }
                @match &self.clusters {
                    Err(cause) => p.quiet { "They cannot be shown, so numbers below may be old without a mark: " (cause) },
                    Ok(clusters) if clusters.is_empty() => p.quiet { "None is joined." },
                    Ok(clusters) => ul.clusters { @for it in clusters {
                        li { (cluster_link(it, "all")) span.quiet { (it.spec.region) } (badge_of(it)) }
                    } },
                }
            }
            nav #states .tiles data-live aria-label="Applications by state" {
                @for state in STATES {
                    @let (name, count) = (format!("{state:?}"), all.iter().filter(|it| it.state == state).count());
                    a.tile.(if count > 0 { layout::tone(state) } else { "none" }) id=(name) aria-current=[(only == name).then_some("true")]
                        href=(link(if only == name { "" } else { &name }, 0)) { b { (count) } (name) }
                }
            }
            section.card {
                header {
                    h2 { "Applications" }
                    form role="search" {
                        input type="hidden" name="state" value=(only);
                        input #filter type="search" name="q" value=(filter) placeholder="Filter by name" aria-label="Filter by name";
                    }
                }
                div #applications data-live {
                    @if rows.is_empty() { p.quiet { "There is no such Application." } } @else { (self.table(rows)) (layout::legend()) }
                    @if shown.len() > ROWS {
                        nav.pages aria-label="Pages" {
                            @if page > 0 { a #previous href=(link(only, page - 1)) { "Previous" } }
                            span.quiet { (page * ROWS + 1) " to " (page * ROWS + rows.len()) " of " (shown.len()) }
                            @if (page + 1) * ROWS < shown.len() { a #next href=(link(only, page + 1)) { "Next" } }
                        }
                    }
                }
            }
            (super::blocks::card(&self.blocks, self.namespace.as_deref(), ""))
        }
    }

    /// Clusters first, since one that is down explains many rollouts.
    fn attention(&self, all: &[Summary]) -> Markup {
        let clusters = Vec::from_iter(self.clusters.iter().flatten().filter(|it| !health(it).1.is_empty()));
        let rollouts = Vec::from_iter(all.iter().filter(|it| it.needs_attention()));
        html! {
            @if clusters.is_empty() && rollouts.is_empty() { p.quiet { "Nothing is stuck, has failed, or waits for a person." } }
            ul.attention {
                @for it in clusters { li { (cluster_link(it, "attention")) (badge_of(it)) small { (shortened(health(it).1, 240)) } } }
                @for it in rollouts.iter().take(ROWS) { li {
                    (link(it, "attention")) (layout::state(it.state)) span.quiet { (it.progress()) }
                    @if let Some(cause) = it.causes.iter().find(|it| it.needs_a_person()).or(it.causes.first()) { small { (shortened(&placed(cause), 240)) } }
                } }
            }
            @if rollouts.len() > ROWS { small { (rollouts.len() - ROWS) " more are at the top of the list below." } }
        }
    }

    fn table(&self, rows: &[&Summary]) -> Markup {
        let clusters = BTreeSet::from_iter(rows.iter().flat_map(|it| it.clusters()));
        let table = html! { table {
            thead { tr { th { "Application" } th.roomy { "Step" } @for cluster in &clusters { th { (cluster) } } } }
            tbody { @for row in rows { tr {
                th.prose scope="row" {
                    (link(row, "all")) " " (layout::state(row.state))
                    @if let Some(cause) = row.causes.first() { small { (shortened(&placed(cause), 90)) } }
                }
                td.roomy { (row.progress()) }
                @for cluster in &clusters { (cell(row, cluster, &self.silent)) }
            } } }
        } };
        layout::wide("Applications by cluster", table)
    }
}

/// An id lets the focus outlast an update. `list` keeps two links to one page apart.
pub fn link(summary: &Summary, list: &str) -> Markup {
    let address = layout::address(&summary.namespace, &summary.name);
    html! { a id={ (list) (address) } href=(address) { span.quiet { (summary.namespace) "/" } b { (summary.name) } } }
}

fn cluster_link(cluster: &Cluster, list: &str) -> Markup {
    let address = layout::cluster_address(cluster.name());
    html! { a id={ (list) (address) } href=(address) { b { (cluster.name()) } } }
}

pub fn badge_of(cluster: &Cluster) -> Markup {
    match health(cluster) {
        (state @ "out of service", _) => layout::badge("bad", state),
        (state @ "in service", "") => layout::badge("good", state),
        (state, _) => layout::badge("held", state),
    }
}

pub fn cell(summary: &Summary, cluster: &str, silent: &Silent) -> Markup {
    let placements = Vec::from_iter(summary.active().map(|release| release.placement(cluster)));
    let (available, desired) =
        placements.iter().flatten().map(|it| pods(it)).fold((0, 0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
    html! { td.stale[silent.contains(cluster)] {
        @if let Some(newest) = placements.iter().flatten().next() {
            @if !newest.unshifted { (layout::bar(placements.iter().map(|it| it.map_or(0, |it| it.traffic)))) }
            small.short[available < desired] {
                @if newest.in_place && desired == 0 { "in place" } @else { (available) "/" (desired) " pods" }
                @if silent.contains(cluster) { " " (layout::last_seen()) }
            }
        }
        @if let Some(pace) = summary.pace(cluster) {
            (layout::badge(if pace == Pace::WentBack { "bad" } else { "held" }, &pace.to_string()))
        }
    } }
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
        let block =
            RolloutBlock::new("b", RolloutBlockSpec { message: "<script>".into(), ..Default::default() });
        let fleet = Fleet {
            subjects: (0..1000).map(subject).collect(),
            clusters: Ok(Vec::new()),
            silent: Silent::new(),
            blocks: vec![Arc::new(block)],
            namespace: None,
            has_other_namespaces: false,
        };
        let show = |query: &str| fleet.page(&layout::fields(query)).into_string();
        let last = show("page=99");
        assert!(last.contains("951 to 1000 of 1000") && last.matches("<tr>").count() == 51);
        assert_eq!(show("q=APP-99").matches("<tr>").count(), 11);
        let hostile = show("q=%22%3E%3Cscript%3E");
        assert!(!hostile.contains("<script>") && hostile.matches("&lt;script&gt;").count() == 2);
    }
}
