//! Work that may take long, such as a download. It runs beside the passes, so that none waits for it.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use crate::queue::{Queue, Slot};

/// Most errands end sooner, and the pass then has no wait to report.
const PATIENCE: Duration = Duration::from_millis(500);

/// Dropping it ends the work.
pub struct Errand<T> {
    outcome: oneshot::Receiver<T>,
    is_new: bool,
    _task: AbortOnDropHandle<()>,
}

impl<T: Send + 'static> Errand<T> {
    /// Its end brings on a pass for `key`.
    pub fn start(queue: &Arc<Queue>, key: &str, work: impl Future<Output = T> + Send + 'static) -> Self {
        let ((done, outcome), queue, key) = (oneshot::channel(), queue.clone(), key.to_owned());
        let task = tokio::spawn(async move {
            let _unless_dropped = done.send(work.await);
            queue.add(&key);
        });
        Self { outcome, is_new: true, _task: AbortOnDropHandle::new(task) }
    }

    /// `None` while it runs. Only the first call waits, and only for a moment.
    pub async fn outcome(&mut self, slot: &mut Slot) -> Option<T> {
        let outcome = match std::mem::take(&mut self.is_new) {
            true => slot.idle(tokio::time::timeout(PATIENCE, &mut self.outcome)).await.ok()?,
            false => (&mut self.outcome).now_or_never()?,
        };
        // The pass then fails too, and the next one starts afresh.
        Some(outcome.expect("an errand has panicked"))
    }
}
