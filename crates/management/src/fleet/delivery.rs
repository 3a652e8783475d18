//! Writes one Application's targets to one cluster, apart from the pass that planned them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Api;
use slipway_api::{Event, InstallationTarget, InstallationTargetSpec, Meta, MetaMut, Write, label};
use slipway_plan::management::observe::sight::Refusal;
use slipway_plan::management::targets::write::TargetWrite;
use slipway_runtime::cache::{Cache, namespace_of};
use slipway_runtime::queue::backoff;
use slipway_runtime::write::{Writable, WriteError, apply, post_params, untracked};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::link::Session;
use super::{Member, State};
use crate::context::Context;

/// After this many in a row, unanswered writes are reported like refused ones.
const UNANSWERED_LIMIT: u32 = 3;
/// Writes that have waited this long for their turn are planned anew, since a creation cannot be fenced.
const SHELF_LIFE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Lane {
    pub is_busy: bool,
    pub refusal: Option<Refusal>,
    failures: u32,
    /// Ends the writes that are under way, unless those are an abort's own.
    overtaken: CancellationToken,
}

/// Starts the writes, unless earlier ones are still under way. Their end brings on another plan.
pub fn deliver(
    context: &Arc<Context>,
    cluster: &str,
    key: &str,
    writes: Vec<TargetWrite>,
) -> Option<JoinHandle<()>> {
    let member = context.fleet.member_for(key, cluster)?;
    let State { session, creates_namespaces, .. } = member.state.read().clone();
    let (session, is_urgent) = (session?, context.is_urgent(key));
    let overtaken = member.lanes.lock().entry(key.into()).or_default().enter(is_urgent)?;
    let (context, key) = (context.clone(), key.into());
    let delivery = Delivery { context, session, member, key, creates_namespaces, is_urgent, overtaken };
    Some(tokio::spawn(delivery.run(writes)))
}

impl Lane {
    /// Gives the signal at which the new writes are to stop, unless earlier ones are under way.
    fn enter(&mut self, is_urgent: bool) -> Option<CancellationToken> {
        if std::mem::replace(&mut self.is_busy, true) {
            if is_urgent {
                self.overtaken.cancel();
            }
            return None;
        }
        self.overtaken = CancellationToken::new();
        Some(if is_urgent { CancellationToken::new() } else { self.overtaken.clone() })
    }
}

/// `None` if the writes are to be planned anew instead.
async fn await_turn<'a>(turns: &'a Semaphore, overtaken: &CancellationToken) -> Option<SemaphorePermit<'a>> {
    overtaken.run_until_cancelled(tokio::time::timeout(SHELF_LIFE, turns.acquire())).await?.ok()?.ok()
}

struct Delivery {
    context: Arc<Context>,
    member: Arc<Member>,
    session: Arc<Session>,
    key: String,
    creates_namespaces: bool,
    is_urgent: bool,
    overtaken: CancellationToken,
}

impl Delivery {
    async fn run(self, writes: Vec<TargetWrite>) {
        let _turn = if self.is_urgent {
            self.member.window.lock().begin_abort();
            None
        } else {
            let Some(turn) = await_turn(&self.member.turns, &self.overtaken).await else {
                self.member.lanes.lock().entry(self.key.clone()).or_default().is_busy = false;
                return self.context.queues.releases.add(&self.key);
            };
            Some(turn)
        };
        let outcome = self.send_all(writes).await;
        if self.is_urgent {
            self.member.window.lock().end_abort(Instant::now());
        }
        match outcome {
            Ok(()) | Err(WriteError::Stale) => {}
            Err(WriteError::Unanswered(_)) => self.member.window.lock().note_overload(),
            // One that is refused again and again must not keep its place.
            Err(WriteError::Refused(_) | WriteError::NoNamespace) => {
                self.member.leave(&self.context, &self.key)
            }
        }
        self.finish(outcome);
    }

    async fn send_all(&self, writes: Vec<TargetWrite>) -> Result<(), WriteError> {
        for write in writes.into_iter().take_while(|_| !self.overtaken.is_cancelled()) {
            match write {
                TargetWrite::Installation(write) => {
                    let may_ask = self.creates_namespaces && !write.object().spec.uninstall;
                    let outcome = self.send(&self.session.installations, write).await;
                    if may_ask && matches!(outcome, Err(WriteError::NoNamespace)) {
                        self.request_namespace().await?;
                    }
                    outcome?;
                }
                TargetWrite::Capacity(write) => self.send(&self.session.capacities, write).await?,
                TargetWrite::Traffic(write) => self.send(&self.session.traffic, write).await?,
            }
        }
        Ok(())
    }

    async fn send<K: Writable>(&self, cache: &Cache<K>, write: Write<K>) -> Result<(), WriteError> {
        let (write, started) = (untracked(write), Instant::now());
        apply(&self.session.client, cache, &write).await?;
        self.member.window.lock().note_answer(started.elapsed(), Instant::now());
        let Write::Create(target) = write else { return Ok(()) };
        if let Some(release) =
            self.context.releases.peek(&self.key).iter().find(|release| release.name() == target.name())
        {
            let message = format!("made the {} in the cluster {}", K::kind(&()), self.member.name);
            self.context.recorder.record(&**release, [Event::normal("ReleaseScheduled", message)]);
        }
        Ok(())
    }

    async fn request_namespace(&self) -> Result<(), WriteError> {
        let mut request = InstallationTarget::new(namespace_of(&self.key), InstallationTargetSpec::default());
        request.set_label(label::NAMESPACE_REQUEST, true);
        let requests = Api::namespaced(self.session.client.clone(), &self.context.flags.namespace);
        match requests.create(&post_params(), &request).await.map_err(WriteError::from) {
            Ok(_) | Err(WriteError::Stale) => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn finish(&self, outcome: Result<(), WriteError>) {
        let queue = &self.context.queues.releases;
        let mut lanes = self.member.lanes.lock();
        let before = lanes.remove(&self.key).unwrap_or_default();
        let Err(error) = outcome else { return queue.add(&self.key) };
        tracing::debug!(key = self.key, cluster = self.member.name, %error, "a target was not written");
        let refusal = match error {
            WriteError::Stale => None,
            WriteError::Unanswered(_) if before.failures < UNANSWERED_LIMIT => before.refusal.clone(),
            WriteError::NoNamespace => Some(Refusal::NoNamespace),
            WriteError::Refused(message) | WriteError::Unanswered(message) => Some(Refusal::Other(message)),
        };
        if let Some(refusal) = refusal.as_ref().filter(|_| refusal != before.refusal) {
            tracing::warn!(
                key = self.key,
                cluster = self.member.name,
                ?refusal,
                "a target cannot be written"
            );
        }
        // An abort does not sit out the backoff of what it has overtaken.
        if refusal != before.refusal || self.overtaken.is_cancelled() {
            queue.add(&self.key);
        }
        queue.add_after(&self.key, backoff(before.failures));
        lanes.insert(
            self.key.clone(),
            Lane { refusal, failures: before.failures.saturating_add(1), ..Lane::default() },
        );
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_abort_ends_the_wait_of_earlier_writes_and_not_its_own() {
        let taken = Semaphore::new(0);
        for (first, second, ends) in [(false, true, true), (false, false, false), (true, true, false)] {
            let mut lane = Lane::default();
            let overtaken = lane.enter(first).unwrap();
            let mut wait = Box::pin(await_turn(&taken, &overtaken));
            assert!((&mut wait).now_or_never().is_none() && lane.enter(second).is_none());
            assert_eq!(wait.now_or_never().is_some(), ends, "urgent: {first}, and then {second}");
        }
    }
}
