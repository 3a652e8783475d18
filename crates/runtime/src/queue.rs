//! A work queue of keys. A key waits at most once, and is never worked on twice at a time.
//!
//! kube's `Controller` is keyed by the objects of one kind. Our key is the Application, which an
//! agent never sees and which `mgmt` must still work on once it has gone.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;

use crate::cache::Unusable;
use crate::metrics::{Ending, QueueMetrics};
use crate::write::WriteError;

const FIRST_RETRY: Duration = Duration::from_millis(50);
const LONGEST_RETRY: Duration = Duration::from_secs(5);

pub struct Queue {
    state: Mutex<State>,
    added: Notify,
    metrics: Vec<QueueMetrics>,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(String, Instant)>,
    /// May also hold keys that have since been added in earnest.
    swept: VecDeque<(String, Instant)>,
    is_the_sweep_s_turn: bool,
    phases: HashMap<String, Phase>,
    urgent: HashSet<String>,
    timers: HashMap<String, Instant>,
    failures: HashMap<String, u32>,
    /// A standby's queue fills and is not worked on, which is no backlog.
    running_since: Option<Instant>,
}

#[derive(PartialEq)]
enum Phase {
    Swept,
    Waiting,
    Running,
    /// Something changed during the pass, so another follows.
    RunningAndDirty,
}

impl State {
    fn is_empty(&self) -> bool {
        self.waiting.is_empty() && self.swept.is_empty()
    }

    fn next(&mut self) -> Option<(String, Instant)> {
        while self.swept.front().is_some_and(|(key, _)| self.phases.get(key) != Some(&Phase::Swept)) {
            self.swept.pop_front();
        }
        let sweeps = !self.swept.is_empty()
            && self
                .waiting
                .front()
                .is_none_or(|(key, _)| self.is_the_sweep_s_turn && !self.urgent.contains(key));
        self.is_the_sweep_s_turn = !sweeps;
        if sweeps { self.swept.pop_front() } else { self.waiting.pop_front() }
    }
}

/// A worker's place, held for one pass.
pub struct Slot {
    permit: Option<OwnedSemaphorePermit>,
    workers: Arc<Semaphore>,
}

impl Slot {
    /// Gives the place up while `wait` runs, so that a slow server delays no other key.
    pub async fn idle<T>(&mut self, wait: impl Future<Output = T>) -> T {
        self.permit = None;
        let outcome = wait.await;
        self.permit = self.workers.clone().acquire_owned().await.ok();
        outcome
    }
}

/// The wait after this many failures in a row.
pub fn backoff(failures: u32) -> Duration {
    FIRST_RETRY.saturating_mul(2_u32.saturating_pow(failures)).min(LONGEST_RETRY)
}

impl Queue {
    /// Its metrics are published under each of `names`.
    pub fn new(names: &[&str]) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            added: Notify::new(),
            metrics: names.iter().map(|name| QueueMetrics::new(name)).collect(),
        })
    }

    pub fn add(&self, key: &str) {
        let mut state = self.state.lock();
        match state.phases.get_mut(key) {
            Some(Phase::Waiting) => {}
            Some(phase @ (Phase::Running | Phase::RunningAndDirty)) => *phase = Phase::RunningAndDirty,
            None | Some(Phase::Swept) => {
                state.phases.insert(key.into(), Phase::Waiting);
                let place = if state.urgent.contains(key) { 0 } else { state.waiting.len() };
                state.waiting.insert(place, (key.into(), Instant::now()));
                self.metrics.iter().for_each(|metrics| metrics.adds.inc());
                self.show_depth(&state);
                self.added.notify_one();
            }
        }
    }

    /// Adds a key that probably has nothing to do. Such keys take turns with the others, which so need not wait for all.
    pub fn sweep(&self, key: &str) {
        let mut state = self.state.lock();
        if state.urgent.contains(key) || state.phases.get(key).is_some_and(|it| *it != Phase::Swept) {
            drop(state);
            self.add(key);
        } else if state.phases.insert(key.into(), Phase::Swept).is_none() {
            state.swept.push_back((key.into(), Instant::now()));
            self.metrics.iter().for_each(|metrics| metrics.adds.inc());
            self.added.notify_one();
        }
    }

    /// An urgent key goes to the front, now if it waits, and whenever it is added.
    pub fn set_urgent(&self, key: &str, is_urgent: bool) {
        let mut state = self.state.lock();
        if !is_urgent {
            state.urgent.remove(key);
        } else if state.urgent.insert(key.into())
            && let Some(place) = state.waiting.iter().position(|(other, _)| other == key)
            && let Some(entry) = state.waiting.remove(place)
        {
            state.waiting.push_front(entry);
        }
    }

    /// Adds the key later, unless an earlier timer will: that pass asks again if it needs to.
    pub fn add_after(self: &Arc<Self>, key: &str, delay: Duration) {
        let due = Instant::now() + delay;
        let mut state = self.state.lock();
        if state.timers.get(key).is_some_and(|earlier| *earlier <= due) {
            return;
        }
        state.timers.insert(key.into(), due);
        let (queue, key) = (self.clone(), key.to_owned());
        tokio::spawn(async move {
            tokio::time::sleep_until(due).await;
            let mut state = queue.state.lock();
            if state.timers.get(&key) == Some(&due) {
                state.timers.remove(&key);
                drop(state);
                queue.add(&key);
            }
        });
    }

    /// Adds every key of `keys` once a period. Zero means never.
    pub async fn resync(self: Arc<Self>, period: Duration, keys: impl Fn() -> Vec<String>) {
        loop {
            tokio::time::sleep(if period.is_zero() { Duration::MAX } else { period }).await;
            keys().iter().for_each(|key| self.add(key));
        }
    }

    /// Runs `pass` for each key, for ever. A pass that fails or panics is tried again after a wait.
    pub async fn run<F>(self: Arc<Self>, workers: usize, pass: impl Fn(String, Slot) -> F)
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let workers = Arc::new(Semaphore::new(workers));
        self.state.lock().running_since = Some(Instant::now());
        loop {
            while self.state.lock().is_empty() {
                self.added.notified().await;
            }
            let permit = workers.clone().acquire_owned().await.ok();
            let Some(key) = self.take() else { continue };
            let work = tokio::spawn(pass(key.clone(), Slot { permit, workers: workers.clone() }));
            let (queue, started) = (self.clone(), Instant::now());
            tokio::spawn(async move {
                let outcome = work.await.unwrap_or_else(|panic| Err(panic.into()));
                queue.finish(&key, &outcome, started);
            });
        }
    }

    fn take(&self) -> Option<String> {
        let mut state = self.state.lock();
        let (key, since) = state.next()?;
        state.phases.insert(key.clone(), Phase::Running);
        let waited = since.max(state.running_since.unwrap_or(since)).elapsed();
        self.metrics.iter().for_each(|metrics| metrics.latency.observe(waited.as_secs_f64()));
        self.show_depth(&state);
        Some(key)
    }

    fn show_depth(&self, state: &State) {
        let depth = state.running_since.map_or(0, |_| state.waiting.len().try_into().unwrap_or(i64::MAX));
        self.metrics.iter().for_each(|metrics| metrics.depth.set(depth));
    }

    fn finish(self: &Arc<Self>, key: &str, outcome: &Result<()>, started: Instant) {
        let is_behind = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(Unusable::Behind));
        let is_stale = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(WriteError::Stale));
        let ending = match outcome {
            Ok(()) => Ending::Success,
            Err(error) if is_behind(error) || is_stale(error) => Ending::Stale,
            Err(_) => Ending::Error,
        };
        self.metrics.iter().for_each(|metrics| metrics.note_pass(ending, started.elapsed()));
        let mut state = self.state.lock();
        let is_dirty = state.phases.remove(key) == Some(Phase::RunningAndDirty);
        let retry = match outcome {
            Ok(()) => {
                state.failures.remove(key);
                None
            }
            // The change that the cache waits for brings the key back. The timer is for one that is missed.
            Err(error) if is_behind(error) => Some(LONGEST_RETRY),
            Err(error) => {
                if is_stale(error) {
                    tracing::debug!(key, "{error:#}");
                } else {
                    tracing::warn!(key, "{error:#}");
                }
                self.metrics.iter().for_each(|metrics| metrics.retries.inc());
                let failures = state.failures.entry(key.into()).or_default();
                *failures = failures.saturating_add(1);
                Some(backoff(*failures - 1))
            }
        };
        drop(state);
        if let Some(delay) = retry {
            self.add_after(key, delay);
        }
        if is_dirty {
            self.add(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{mpsc, oneshot};

    use super::*;

    type Passes = mpsc::UnboundedReceiver<(String, oneshot::Sender<Result<()>>)>;

    /// One worker, whose passes end when the test says. A key that starts with `idle` waits without its slot.
    fn start(queue: &Arc<Queue>) -> Passes {
        let (begun, passes) = mpsc::unbounded_channel();
        tokio::spawn(queue.clone().run(1, move |key, mut slot| {
            let (end, ended) = oneshot::channel();
            begun.send((key.clone(), end)).unwrap();
            async move { if key.starts_with("idle") { slot.idle(ended).await } else { ended.await }.unwrap() }
        }));
        passes
    }

    async fn end_next(passes: &mut Passes, outcome: Result<()>) -> String {
        let (key, end) = passes.recv().await.unwrap();
        end.send(outcome).unwrap();
        key
    }

    #[tokio::test]
    async fn changes_during_a_pass_bring_one_more_pass() {
        let queue = Queue::new(&[]);
        let mut passes = start(&queue);
        queue.add("a");
        let (_, end) = passes.recv().await.unwrap();
        ["a", "a", "b", "b"].iter().for_each(|key| queue.add(key));
        end.send(Ok(())).unwrap();
        assert_eq!([end_next(&mut passes, Ok(())).await, end_next(&mut passes, Ok(())).await], ["b", "a"]);
        queue.add("last");
        assert_eq!(end_next(&mut passes, Ok(())).await, "last");
    }

    #[tokio::test]
    async fn a_pass_that_fails_or_panics_is_tried_again() {
        let queue = Queue::new(&[]);
        let mut passes = start(&queue);
        queue.add("a");
        end_next(&mut passes, Err(anyhow::anyhow!("failed"))).await;
        drop(passes.recv().await);
        assert_eq!(end_next(&mut passes, Ok(())).await, "a");
    }

    #[tokio::test]
    async fn an_urgent_key_goes_first_each_time() {
        let queue = Queue::new(&[]);
        ["a", "b", "abort"].iter().for_each(|key| queue.add(key));
        queue.set_urgent("abort", true);
        let mut passes = start(&queue);
        assert_eq!(end_next(&mut passes, Ok(())).await, "abort");
        let (_, end) = passes.recv().await.unwrap();
        queue.add("abort");
        end.send(Ok(())).unwrap();
        assert_eq!(end_next(&mut passes, Ok(())).await, "abort");
    }

    #[tokio::test]
    async fn a_sweep_takes_turns_with_other_work_and_waits_for_an_urgent_key() {
        let queue = Queue::new(&[]);
        ["1", "b", "2", "3", "4", "1"].iter().for_each(|key| queue.sweep(key));
        for key in ["x", "y"] {
            queue.set_urgent(key, true);
            queue.sweep(key);
        }
        ["a", "b"].iter().for_each(|key| queue.add(key));
        let (mut passes, mut order) = (start(&queue), String::new());
        for _ in 0..8 {
            order += &end_next(&mut passes, Ok(())).await;
        }
        assert_eq!(order, "yx1a2b34");
    }

    #[tokio::test]
    async fn an_idle_pass_holds_up_no_other() {
        let queue = Queue::new(&[]);
        let mut passes = start(&queue);
        queue.add("idle");
        let _never_ended = passes.recv().await;
        queue.add("b");
        assert_eq!(end_next(&mut passes, Ok(())).await, "b");
    }
}
