//! `dashboard`: pages that are rendered here from watches, and that a small script keeps current.

mod actions;
mod application;
mod blocks;
mod changes;
mod cluster;
mod controls;
mod fleet;
mod guard;
mod layout;
mod plot;
mod team;
mod view;

use std::net::Ipv4Addr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::{Path, RawQuery};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::{from_fn_with_state, map_response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use clap::Args;
use slipway_api::Meta;
use slipway_runtime::flags::Connection;
use slipway_runtime::process::stop_signal;
use tokio::net::TcpListener;

use self::guard::Guard;
use self::layout::{Page, fields, refusal};
use self::view::View;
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
    #[command(flatten)]
    team: team::Flags,
}

pub async fn serve(connection: &Connection, Flags { namespace, port, team }: Flags) -> Result<()> {
    let pages = Router::new()
        .route("/", get(overview))
        .route("/applications/{namespace}/{name}", get(one_application))
        .route("/applications/{namespace}/{name}/{action}", post(actions::on_application))
        .route("/clusters/{name}", get(one_cluster))
        .route("/blocks/{action}", post(actions::on_block));
    let (listener, guarded, entrance) = if let Some(url) = team.url.clone() {
        let listener = TcpListener::bind(team.listen).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {}; choose another --listen", team.listen))?;
        (listener, team::guard(pages, connection, &url, team).await?, url.into())
    } else {
        let hub = Hub { namespace, ..Hub::open(connection, &Scope::default()).await? };
        let view = View::start(hub, None).await;
        let view =
            view.context("cannot list Applications and Releases; check --context, or try -n NAMESPACE")?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
        let guard = Arc::new(Guard::new(listener.local_addr()?.port())?);
        let entrance = guard.entrance();
        (listener, pages.layer(Extension(view)).layer(from_fn_with_state(guard, guard::admit)), entrance)
    };
    say(&format!("The dashboard is at {entrance}"))?;
    let asset = |kind: &'static str, text: &'static str| get(async move || ([(CONTENT_TYPE, kind)], text));
    let routes = guarded
        .layer(map_response(guard::harden))
        // A refusal is a page too.
        .route("/style.css", asset("text/css", include_str!("style.css")))
        .route("/live.js", asset("text/javascript", include_str!("live.js")));
    tokio::select! {
        served = axum::serve(listener, routes) => Ok(served?),
        () = stop_signal()? => Ok(()),
    }
}

fn page(title: &str, view: &View, body: &maud::Markup) -> Page {
    layout::frame(title, view.person.as_deref(), view.outage(), body)
}

async fn overview(Extension(view): Extension<Arc<View>>, RawQuery(query): RawQuery) -> Page {
    let fleet = fleet::Fleet {
        subjects: view.subjects(),
        clusters: view.clusters(),
        silent: view.silent(),
        blocks: view.active_blocks(),
        namespace: view.hub.namespace.clone(),
        has_other_namespaces: view.person.is_some(),
    };
    page("Fleet", &view, &fleet.page(&fields(&query.unwrap_or_default())))
}

async fn one_application(
    Extension(view): Extension<Arc<View>>,
    Path((namespace, name)): Path<(String, String)>,
) -> Page {
    let key = format!("{namespace}/{name}");
    match view.subject(&key) {
        Some(subject) => page(&key, &view, &application::page(&subject, &view.journal(&key), &view.silent())),
        None => refusal(
            StatusCode::NOT_FOUND,
            &format!("There is no Application {key}. It may have been deleted."),
            "/",
        ),
    }
}

async fn one_cluster(Extension(view): Extension<Arc<View>>, Path(name): Path<String>) -> Page {
    match view.clusters().map(|all| all.into_iter().find(|it| it.name() == name)) {
        Ok(Some(found)) => page(&name, &view, &cluster::page(&found, &view.subjects(), &view.silent())),
        Ok(None) => {
            refusal(StatusCode::NOT_FOUND, &format!("There is no Cluster {name}. It may have left."), "/")
        }
        Err(cause) => refusal(StatusCode::FORBIDDEN, &cause, "/"),
    }
}
