//! How many Applications may move forward in one cluster at once, going by how fast its API server answers.
//!
//! What has been handed to Kubernetes cannot be overtaken there. So a burst's backlog is kept here, where an abort can.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

const NARROWEST: usize = 4;
/// A place is free again this long after its last use, so that pods that are slow to start hold up nobody.
const LEASE: Duration = Duration::from_secs(5);
/// After an abort's writes, a backlog stands still for this long.
const QUIET: Duration = Duration::from_secs(1);
/// An answer may take half as long again as usual, and this much more, and still count as prompt.
const JITTER: Duration = Duration::from_millis(15);

#[derive(Default)]
pub struct Window {
    /// Places beyond the narrowest.
    width: f64,
    /// How long an answer takes with no load of ours.
    usual: Option<Duration>,
    /// With when each was last used.
    places: HashMap<String, Instant>,
    queue: VecDeque<String>,
    steps: HashMap<String, Step>,
    aborts_under_way: usize,
    quiet_until: Option<Instant>,
}

/// One Application, until it has met its step.
#[derive(Default)]
struct Step {
    queued_since: Option<Instant>,
    /// In its earlier turns in the queue.
    waited: Duration,
    /// Its extra pods run already, so it goes first.
    has_written: bool,
    /// It has been given a place, and has yet to use it.
    is_called: bool,
}

impl Step {
    fn stop_waiting(&mut self, now: Instant) {
        self.waited += self.queued_since.take().map_or(Duration::ZERO, |since| now - since);
    }
}

impl Window {
    /// Whether it may write now. Otherwise it queues, for no longer than `patience` in the whole step.
    pub fn admit(&mut self, key: &str, patience: Duration, now: Instant) -> bool {
        let is_admitted = self.waited(key, now) >= patience
            || (self.places.contains_key(key) && !self.is_quiet(now))
            || (self.queue.is_empty() && self.has_room(now));
        let step = self.steps.entry(key.into()).or_default();
        step.is_called = false;
        if is_admitted {
            step.stop_waiting(now);
            step.has_written = true;
            self.queue.retain(|it| it != key);
            self.places.insert(key.into(), now);
        } else if step.queued_since.is_none() {
            step.queued_since = Some(now);
            self.queue.insert(if step.has_written { 0 } else { self.queue.len() }, key.into());
            self.places.remove(key);
        }
        is_admitted
    }

    /// It has nothing to write after all, as under a rollout block.
    pub fn forgo(&mut self, key: &str, now: Instant) {
        let Some(step) = self.steps.get_mut(key) else { return };
        if std::mem::take(&mut step.is_called) || step.queued_since.is_some() {
            step.stop_waiting(now);
            self.queue.retain(|it| it != key);
            self.places.remove(key);
        }
    }

    /// Its step is met, or its writes are refused.
    pub fn leave(&mut self, key: &str) {
        self.places.remove(key);
        if self.steps.remove(key).is_some_and(|it| it.queued_since.is_some()) {
            self.queue.retain(|it| it != key);
        }
    }

    pub fn is_queued(&self, key: &str) -> bool {
        self.steps.get(key).is_some_and(|it| it.queued_since.is_some())
    }

    /// Whether it has yet to leave.
    pub fn knows(&self, key: &str) -> bool {
        self.steps.contains_key(key)
    }

    pub fn waited(&self, key: &str, now: Instant) -> Duration {
        let in_all = |it: &Step| it.waited + it.queued_since.map_or(Duration::ZERO, |since| now - since);
        self.steps.get(key).map_or(Duration::ZERO, in_all)
    }

    pub fn has_a_backlog(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn note_answer(&mut self, took: Duration, now: Instant) {
        let before = self.usual.unwrap_or(took);
        let usual = if self.places.len() <= 1 && !self.has_a_backlog() {
            (before + took) / 2
        } else {
            before.min(took)
        };
        self.usual = Some(usual);
        if took > usual.mul_f64(1.5) + JITTER {
            self.width *= 0.9;
        } else if self.has_a_backlog() && !self.is_quiet(now) {
            self.width += 0.25;
        }
    }

    /// A write has timed out, or the API server has turned it away for its load.
    pub fn note_overload(&mut self) {
        self.width /= 2.0;
    }

    pub fn begin_abort(&mut self) {
        self.aborts_under_way += 1;
    }

    pub fn end_abort(&mut self, now: Instant) {
        self.aborts_under_way = self.aborts_under_way.saturating_sub(1);
        if self.has_a_backlog() {
            self.quiet_until = Some(now + QUIET);
        }
    }

    /// Gives the free places away, and says to whom.
    pub fn call_next(&mut self, now: Instant) -> Vec<String> {
        let mut called = Vec::new();
        while self.has_room(now)
            && let Some(key) = self.queue.pop_front()
        {
            let step = self.steps.entry(key.clone()).or_default();
            step.stop_waiting(now);
            step.is_called = true;
            self.places.insert(key.clone(), now);
            called.push(key);
        }
        called
    }

    fn is_quiet(&self, now: Instant) -> bool {
        (self.aborts_under_way > 0 && self.has_a_backlog()) || self.quiet_until > Some(now)
    }

    fn has_room(&mut self, now: Instant) -> bool {
        self.places.retain(|_, used| now < *used + LEASE);
        !self.is_quiet(now) && self.places.len() < NARROWEST + self.width as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);
    const PROMPT: Duration = Duration::from_millis(10);

    /// `a` to `d` have places, and `e` to `h` queue.
    fn crowded() -> (Window, Instant) {
        let (mut window, now) = (Window::default(), Instant::now());
        window.note_answer(PROMPT, now);
        let admitted = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|key| window.admit(key, PATIENCE, now));
        assert_eq!(admitted, [true, true, true, true, false, false, false, false]);
        (window, now)
    }

    fn answer_eight(window: &mut Window, took: Duration, now: Instant) -> &mut Window {
        (0..8).for_each(|_| window.note_answer(took, now));
        window
    }

    #[test]
    fn a_place_comes_free_by_a_met_step_by_prompt_answers_or_by_time() {
        type Event = fn(&mut Window, Instant);
        let cases: [(&str, Event, u64, &str); 10] = [
            ("nothing", |_, _| {}, 4, ""),
            ("a step is met", |it, _| it.leave("a"), 0, "e"),
            ("slow pods", |_, _| {}, 5, "efgh"),
            ("prompt answers", |it, now| _ = answer_eight(it, PROMPT, now), 0, "ef"),
            ("slow answers", |it, now| _ = answer_eight(it, 4 * PROMPT, now), 0, ""),
            (
                "prompt, and then slow",
                |it, now| _ = answer_eight(answer_eight(it, PROMPT, now), 4 * PROMPT, now),
                0,
                "",
            ),
            ("prompt, and then none", |it, now| answer_eight(it, PROMPT, now).note_overload(), 0, "e"),
            ("one waits for its pods", |it, now| it.forgo("a", now), 0, ""),
            ("one in the queue is blocked", |it, now| it.forgo("e", now), 5, "fgh"),
            (
                "one that is called is blocked",
                |it, now| {
                    it.leave("a");
                    it.call_next(now).iter().for_each(|key| it.forgo(key, now));
                },
                0,
                "f",
            ),
        ];
        for (name, event, seconds, called) in cases {
            let (mut window, now) = crowded();
            event(&mut window, now);
            assert_eq!(window.call_next(now + Duration::from_secs(seconds)).concat(), called, "{name}");
        }
    }

    #[test]
    fn an_abort_stops_a_backlog_until_a_moment_after_it_and_those_under_way_go_on_first() {
        let (mut window, now) = crowded();
        window.begin_abort();
        assert!(!window.admit("c", PATIENCE, now) && window.call_next(now + 2 * QUIET).is_empty());
        window.end_abort(now + 2 * QUIET);
        assert!(window.call_next(now + 2 * QUIET).is_empty());
        assert_eq!(window.call_next(now + 3 * QUIET), ["c"]);

        let mut calm = Window::default();
        calm.begin_abort();
        assert!(calm.admit("a", PATIENCE, now));
    }

    #[test]
    fn nobody_queues_for_longer_than_their_patience_in_one_step() {
        let (mut window, now) = crowded();
        let later = now + PATIENCE;
        window.begin_abort();
        assert!(!window.admit("h", 2 * PATIENCE, later) && window.admit("h", PATIENCE, later));
        assert!(!window.is_queued("h") && window.admit("h", PATIENCE, later));
        window.leave("h");
        assert!(!window.admit("h", PATIENCE, later));
    }
}
