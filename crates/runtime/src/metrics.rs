//! The client and queue metrics.

use std::sync::LazyLock;

use prometheus::core::Collector;
use prometheus::{Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts};

pub(crate) static REST_REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register(IntCounterVec::new(
        Opts::new("shipper_rest_client_requests_total", "Calls to API servers."),
        &["code", "method", "host"],
    ))
});

pub(crate) static REST_LATENCY: LazyLock<HistogramVec> = LazyLock::new(|| {
    let options =
        HistogramOpts::new("shipper_rest_client_latency_seconds", "Time until an API server answers.");
    register(HistogramVec::new(options, &["verb", "host", "gvr", "watch"]))
});

/// Puts a metric on the `/metrics` page.
///
/// # Panics
/// If its name is invalid or taken. Names are constants, so that is a mistake in the code.
pub fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a valid metric");
    prometheus::register(Box::new(metric.clone())).expect("a metric of its own name");
    metric
}

pub(crate) struct QueueMetrics {
    pub depth: IntGauge,
    pub adds: IntCounter,
    pub retries: IntCounter,
    pub latency: Histogram,
    pub duration: Histogram,
}

impl QueueMetrics {
    pub fn new(queue: &str) -> Self {
        let name = |suffix| format!("shipper_{queue}_workqueue_{suffix}");
        let histogram = |suffix, help| register(Histogram::with_opts(HistogramOpts::new(name(suffix), help)));
        Self {
            depth: register(IntGauge::new(name("depth"), "Keys that wait for a worker.")),
            adds: register(IntCounter::new(name("adds"), "Keys that were queued.")),
            retries: register(IntCounter::new(name("retries"), "Passes that failed and are tried again.")),
            latency: histogram("latency_seconds", "How long a key waited for a worker."),
            duration: histogram("duration_seconds", "How long a pass took."),
        }
    }
}
