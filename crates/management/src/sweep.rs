//! Plans every Application again, after a change that may concern any. Changes that come in a row share a sweep.

use std::sync::Arc;
use std::time::Duration;

use crate::context::Context;

/// For each Application, so that 500 clusters that connect do not queue 10,000 Applications 500 times.
const PAUSE: Duration = Duration::from_micros(100);

pub async fn run(context: Arc<Context>) {
    loop {
        context.queues.sweep.notified().await;
        let keys = context.application_keys();
        for key in &keys {
            context.queues.applications.sweep(key);
            context.queues.releases.sweep(key);
        }
        tokio::time::sleep(PAUSE.saturating_mul(keys.len().try_into().unwrap_or(u32::MAX))).await;
    }
}
