//! `dashboard`: pages that are rendered here from watches, and that a small script keeps current.

mod actions;
mod application;
mod fleet;
mod guard;
mod layout;
mod plot;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Path, RawQuery, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::Html;
use axum::routing::{get, post};
use clap::Args;
use slipway_api::{Application, Cluster, GLOBAL_BLOCKS_NAMESPACE, Journal, Meta, Release, RolloutBlock};
use slipway_plan::management::permit::calendar;
use slipway_plan::present::summary::Subject;
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::flags::Connection;

use self::guard::Guard;
use crate::hub::{Hub, Scope};
use crate::terminal::say;

#[derive(Args)]
pub struct Flags {
    /// Only this namespace [default: all]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The port on 127.0.0.1; 0 is any that is free
    #[arg(long, default_value = "3100")]
    port: u16,
}

struct Dashboard {
    hub: Hub,
    applications: Arc<Cache<Application>>,
    releases: Arc<Cache<Release>>,
    blocks: Vec<Arc<Cache<RolloutBlock>>>,
    clusters: Arc<Cache<Cluster>>,
    journals: Arc<Cache<Journal>>,
}

type Page = (StatusCode, Html<String>);
type Fields = HashMap<String, String>;

fn fields(encoded: &str) -> Fields {
    url::form_urlencoded::parse(encoded.as_bytes()).into_owned().collect()
}

pub async fn serve(connection: &Connection, Flags { namespace, port }: &Flags) -> Result<()> {
    let hub = Hub { namespace: namespace.clone(), ..Hub::open(connection, &Scope::default()).await? };
    let scoped = |source: Source| namespace.iter().fold(source, |source, namespace| source.within(namespace));
    let blocks = || Source::of::<RolloutBlock>().indexed_by(|it| vec![it.ns().into()]);
    let global = namespace
        .as_ref()
        .filter(|it| *it != GLOBAL_BLOCKS_NAMESPACE)
        .map(|_| blocks().within(GLOBAL_BLOCKS_NAMESPACE));
    let dashboard = Arc::new(Dashboard {
        applications: watch(
            &hub,
            scoped(Source::of::<Application>().indexed_by(|it| vec![it.qualified_name()])),
        ),
        releases: watch(&hub, scoped(Source::of::<Release>())),
        blocks: [scoped(blocks())].into_iter().chain(global).map(|source| watch(&hub, source)).collect(),
        clusters: watch(&hub, Source::of::<Cluster>().by_name()),
        journals: watch(&hub, scoped(Source::of::<Journal>().indexed_by(|it| vec![it.qualified_name()]))),
        hub,
    });
    let listed = dashboard.applications.first_list().await.and(dashboard.releases.first_list().await);
    listed
        .map_err(anyhow::Error::msg)
        .context("cannot list Applications and Releases; check --context, or try -n NAMESPACE")?;
    // Not everyone may list these.
    let _ = tokio::join!(dashboard.clusters.first_list(), dashboard.journals.first_list());

    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let guard = Arc::new(Guard::new(listener.local_addr()?.port())?);
    say(&format!("The dashboard is at {}", guard.entrance()))?;
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let routes = Router::new()
        .route("/", get(overview))
        .route("/applications/{namespace}/{name}", get(detail))
        .route("/applications/{namespace}/{name}/{action}", post(actions::carry_out))
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .route("/live.js", asset("text/javascript", include_str!("live.js")))
        .layer(axum::middleware::from_fn_with_state(guard, guard::admit))
        .with_state(dashboard);
    Ok(axum::serve(listener, routes).await?)
}

fn watch<K: kube::Resource + serde::de::DeserializeOwned + Send + Sync + 'static>(
    hub: &Hub,
    source: Source,
) -> Arc<Cache<K>> {
    let cache = Cache::whole(source);
    tokio::spawn(cache.clone().run(hub.client.clone(), |_| {}));
    cache
}

impl Dashboard {
    fn subject(&self, application: Arc<Application>) -> Subject {
        let covering = std::collections::BTreeSet::from([application.ns(), GLOBAL_BLOCKS_NAMESPACE]);
        let blocks = covering
            .iter()
            .flat_map(|namespace| self.blocks.iter().flat_map(|cache| cache.peek(namespace)))
            .collect();
        let blocks = calendar::active(blocks, slipway_runtime::now());
        Subject::new(application.clone(), self.releases.peek(&application.qualified_name()), blocks)
    }

    fn page(&self, status: StatusCode, title: &str, body: maud::Markup) -> Page {
        let outage = self.applications.list_failure().or(self.releases.list_failure());
        (status, Html(layout::page(title, outage.as_deref(), &body).into_string()))
    }
}

async fn overview(State(dashboard): State<Arc<Dashboard>>, RawQuery(query): RawQuery) -> Page {
    let all = dashboard.applications.all().into_iter().map(|it| dashboard.subject(it)).collect();
    let blocks = calendar::active(
        dashboard.blocks.iter().flat_map(|cache| cache.all()).collect(),
        slipway_runtime::now(),
    );
    let mut clusters = dashboard.clusters.all();
    clusters.sort_by(|a, b| a.name().cmp(b.name()));
    dashboard.page(
        StatusCode::OK,
        "Fleet",
        fleet::page(all, &clusters, &blocks, &fields(&query.unwrap_or_default())),
    )
}

async fn detail(
    State(dashboard): State<Arc<Dashboard>>,
    Path((namespace, name)): Path<(String, String)>,
) -> Page {
    let key = format!("{namespace}/{name}");
    match dashboard.applications.peek(&key).pop() {
        Some(found) => {
            let journal =
                dashboard.journals.list_failure().map_or(Ok(dashboard.journals.peek(&key).pop()), Err);
            dashboard.page(StatusCode::OK, &key, application::page(&dashboard.subject(found), &journal))
        }
        None => dashboard.page(
            StatusCode::NOT_FOUND,
            &key,
            layout::notice(&format!("There is no Application {key}."), "/"),
        ),
    }
}
