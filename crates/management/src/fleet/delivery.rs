//! Writes one Application's targets to one cluster, apart from the pass that planned them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::Api;
use slipway_api::{Event, InstallationTarget, InstallationTargetSpec, Meta, MetaMut, Write, label};
use slipway_plan::management::observe::sight::Refusal;
use slipway_plan::management::rollout::pacing;
use slipway_plan::management::targets::write::TargetWrite;
use slipway_runtime::cache::{Cache, namespace_of};
use slipway_runtime::queue::backoff;
use slipway_runtime::write::{Writable, WriteError, apply, post_params, untracked};
use tokio::task::JoinHandle;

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
    let is_urgent = pacing::is_aborted(&context.releases.peek(key));
    let delivery = Delivery {
        context: context.clone(),
        session: session?,
        member,
        key: key.into(),
        creates_namespaces,
        is_urgent,
    };
    if std::mem::replace(&mut delivery.member.lanes.lock().entry(key.into()).or_default().is_busy, true) {
        return None;
    }
    Some(tokio::spawn(delivery.run(writes)))
}

struct Delivery {
    context: Arc<Context>,
    member: Arc<Member>,
    session: Arc<Session>,
    key: String,
    creates_namespaces: bool,
    is_urgent: bool,
}

impl Delivery {
    async fn run(self, writes: Vec<TargetWrite>) {
        let _turn = if self.is_urgent {
            self.member.window.lock().begin_abort();
            None
        } else {
            let Ok(turn) = tokio::time::timeout(SHELF_LIFE, self.member.turns.acquire()).await else {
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
        for write in writes {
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
        if refusal != before.refusal {
            if let Some(refusal) = &refusal {
                tracing::warn!(
                    key = self.key,
                    cluster = self.member.name,
                    ?refusal,
                    "a target cannot be written"
                );
            }
            queue.add(&self.key);
        }
        queue.add_after(&self.key, backoff(before.failures));
        lanes.insert(
            self.key.clone(),
            Lane { is_busy: false, refusal, failures: before.failures.saturating_add(1) },
        );
    }
}
