//! The life of a long-running program: logs, probes and shutdown.

use std::io::IsTerminal;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tracing_subscriber::EnvFilter;

/// Prints a failure with its causes on one line.
pub fn exit_code(outcome: Result<()>) -> ExitCode {
    outcome.map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// `RUST_LOG` wins over the verbosity.
pub fn init_logs(verbosity: u8) {
    let default = if verbosity >= 4 { "warn,slipway=debug,kube=off" } else { "warn,slipway=info,kube=off" };
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| default.into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(std::io::stderr().is_terminal())
        .with_writer(std::io::stderr)
        .init();
}

/// Resolves on SIGTERM or Ctrl-C. The handlers are in place as soon as this returns.
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The tasks that a program consists of. None of them ends while all is well.
#[derive(Default)]
pub struct Tasks {
    running: JoinSet<Result<()>>,
    ready: Arc<AtomicBool>,
}

impl Tasks {
    pub fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_fallible(async move {
            task.await;
            Ok(())
        });
    }

    pub fn spawn_fallible(&mut self, task: impl Future<Output = Result<()>> + Send + 'static) {
        self.running.spawn(task);
    }

    /// Serves `/metrics`, `/healthz` and `/readyz`.
    pub async fn serve_probes(&mut self, address: SocketAddr) -> Result<()> {
        let listener = tokio::net::TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}; choose another --metrics-addr"))?;
        let ready = self.ready.clone();
        let readiness = move || async move {
            if ready.load(Ordering::Relaxed) {
                (StatusCode::OK, "ok\n")
            } else {
                (StatusCode::SERVICE_UNAVAILABLE, "starting\n")
            }
        };
        let metrics = || async {
            let page = prometheus::TextEncoder::new().encode_to_string(&prometheus::gather());
            page.map(|page| ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], page))
                .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
        };
        let routes = Router::new()
            .route("/metrics", get(metrics))
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(readiness));
        self.spawn_fallible(async move { Ok(axum::serve(listener, routes).await?) });
        Ok(())
    }

    /// Runs until a signal comes or a task ends, and reports ready once `started` resolves.
    /// Stopping needs no clean-up, because any pass may be cut off between two writes.
    pub async fn run(mut self, started: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        let ready = self.ready.clone();
        tokio::spawn(async move {
            started.await;
            ready.store(true, Ordering::Relaxed);
            tracing::info!("ready");
        });
        tokio::select! {
            () = stop_signal()? => Ok(()),
            Some(ended) = self.running.join_next() => Err(ended?.err().unwrap_or_else(|| anyhow!("a task ended by itself"))),
        }
    }
}
