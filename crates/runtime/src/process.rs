//! The life of a long-running program: logs, probes and shutdown.

use std::net::SocketAddr;
use std::num::NonZeroU8;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use futures::future::BoxFuture;
use kube::Client;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::{AbortHandle, JoinSet};

use crate::election::Candidate;
use crate::flags::RunFlags;
use crate::leadership::{Role, assume};
use crate::logs::{self, Format};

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

/// Logs as text.
pub fn init_logs(verbosity: u8) {
    logs::init(verbosity, Format::Text);
}

/// Runs a program with logs. As JSON, they hold its failure too.
pub async fn run_logged(flags: RunFlags, program: impl Future<Output = Result<()>>) -> ExitCode {
    logs::init(flags.verbosity, flags.log_format);
    match (program.await, flags.log_format) {
        (Err(error), Format::Json) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
        (outcome, _) => exit_code(outcome),
    }
}

/// In a pod, its name.
pub fn host_name() -> String {
    std::env::var("HOSTNAME").unwrap_or("unnamed".into())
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
    candidate: Option<(Arc<Candidate>, AbortHandle)>,
    shutdown_delay: Duration,
    last_words: Vec<BoxFuture<'static, ()>>,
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

    /// Runs just before the program ends.
    pub fn before_exit(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.last_words.push(Box::pin(task));
    }

    /// Leads at once if there is no election. Otherwise enters it when `is_fit` resolves, so that a
    /// replica that cannot even fill its caches keeps no sound one from leading.
    pub fn stand_for_election(
        &mut self,
        client: Client,
        flags: &RunFlags,
        (program, shards): (&str, NonZeroU8),
        is_fit: impl Future<Output = ()> + Send + 'static,
    ) {
        self.shutdown_delay = flags.shutdown_delay;
        if !flags.leader_elect {
            return assume(Role::Leader { until: None });
        }
        assume(Role::Standby);
        let candidate = Candidate::new(client, &flags.namespace, program, shards);
        let campaign = candidate.clone().campaign();
        let campaign = self.running.spawn(async move {
            is_fit.await;
            campaign.await
        });
        self.candidate = Some((candidate, campaign));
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
    /// No pass is waited for, because any may be cut off between two writes.
    pub async fn run(mut self, started: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        let ready = self.ready.clone();
        tokio::spawn(async move {
            started.await;
            ready.store(true, Ordering::Relaxed);
            tracing::info!("ready");
        });
        let outcome = tokio::select! {
            () = stop_signal()? => Ok(()),

            Some(ended) = self.running.join_next() => Err(ended?.err().unwrap_or_else(|| anyhow!("a task ended by itself"))),
        };
        assume(Role::Resigned);
        if let Some((candidate, campaign)) = &self.candidate {
            campaign.abort();
            candidate.withdraw().await;
        }
        if outcome.is_ok() {
            tokio::time::sleep(self.shutdown_delay).await;
        }
        futures::future::join_all(self.last_words).await;
        outcome
    }
}
