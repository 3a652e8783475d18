//! How many Applications may move forward in one cluster at once, going by how fast its API server answers.
//!
//! What has been handed to Kubernetes cannot be overtaken there. So a burst's backlog is kept here, where an abort can.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::{Duration, Instant};

const NARROWEST: usize = 4;
/// A place is free again this long after its last use, so that pods that are slow to start hold up nobody.
const LEASE: Duration = Duration::from_secs(5);
/// After a write for an abort, a backlog stands still for this long.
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
    queued_since: HashMap<String, Instant>,
    /// They have had a place for their present step. Their extra pods run already, so they go first.
    have_begun: HashSet<String>,
    quiet_until: Option<Instant>,
}

impl Window {
    /// Whether it may write now. Otherwise it queues, for no longer than `patience`.
    pub fn admit(&mut self, key: &str, patience: Duration, now: Instant) -> bool {
        let is_overdue = self.queued_for(key, now) >= patience;
        let has_place = self.places.contains_key(key) && !self.is_quiet(now);
        if is_overdue || has_place || (self.queue.is_empty() && self.has_room(now)) {
            self.leave(key);
            self.give_place(key.into(), now);
            return true;
        }
        self.places.remove(key);
        if !self.is_queued(key) {
            self.queued_since.insert(key.into(), now);
            self.queue.insert(if self.have_begun.contains(key) { 0 } else { self.queue.len() }, key.into());
        }
        false
    }

    /// Its step is met, or its writes fail.
    pub fn leave(&mut self, key: &str) {
        self.places.remove(key);
        self.have_begun.remove(key);
        if self.queued_since.remove(key).is_some() {
            self.queue.retain(|it| it != key);
        }
    }

    pub fn is_queued(&self, key: &str) -> bool {
        self.queued_since.contains_key(key)
    }

    /// Whether it has yet to leave.
    pub fn knows(&self, key: &str) -> bool {
        self.is_queued(key) || self.have_begun.contains(key)
    }

    pub fn queued_for(&self, key: &str, now: Instant) -> Duration {
        self.queued_since.get(key).map_or(Duration::ZERO, |since| now - *since)
    }

    pub fn has_a_backlog(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn note_answer(&mut self, took: Duration, is_for_an_abort: bool, now: Instant) {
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
        if is_for_an_abort && self.has_a_backlog() {
            self.quiet_until = Some(now + QUIET);
        }
    }

    /// Gives the free places away, and says to whom.
    pub fn call_next(&mut self, now: Instant) -> Vec<String> {
        let mut called = Vec::new();
        while self.has_room(now)
            && let Some(key) = self.queue.pop_front()
        {
            self.queued_since.remove(&key);
            self.give_place(key.clone(), now);
            called.push(key);
        }
        called
    }

    fn give_place(&mut self, key: String, now: Instant) {
        self.have_begun.insert(key.clone());
        self.places.insert(key, now);
    }

    fn is_quiet(&self, now: Instant) -> bool {
        self.quiet_until > Some(now)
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
        window.note_answer(PROMPT, false, now);
        let admitted = ["a", "b", "c", "d", "e", "f", "g", "h"].map(|key| window.admit(key, PATIENCE, now));
        assert_eq!(admitted, [true, true, true, true, false, false, false, false]);
        (window, now)
    }

    #[test]
    fn a_place_comes_free_by_a_met_step_by_prompt_answers_or_by_time() {
        type Event = fn(&mut Window, Instant);
        let cases: [(&str, Event, u64, &str); 6] = [
            ("nothing", |_, _| {}, 4, ""),
            ("a step is met", |it, _| it.leave("a"), 0, "e"),
            ("slow pods", |_, _| {}, 5, "efgh"),
            ("prompt answers", |it, now| (0..8).for_each(|_| it.note_answer(PROMPT, false, now)), 0, "ef"),
            ("slow answers", |it, now| (0..8).for_each(|_| it.note_answer(4 * PROMPT, false, now)), 0, ""),
            (
                "prompt, and then slow",
                |it, now| {
                    (0..16).for_each(|turn| it.note_answer(PROMPT * if turn < 8 { 1 } else { 4 }, false, now))
                },
                0,
                "",
            ),
        ];
        for (name, event, seconds, called) in cases {
            let (mut window, now) = crowded();
            event(&mut window, now);
            assert_eq!(window.call_next(now + Duration::from_secs(seconds)).concat(), called, "{name}");
        }
    }

    #[test]
    fn an_abort_stops_a_backlog_for_a_moment_and_those_under_way_go_on_first() {
        let (mut window, now) = crowded();
        window.note_answer(PROMPT, true, now);
        assert!(!window.admit("c", PATIENCE, now) && window.call_next(now).is_empty());
        assert_eq!(window.call_next(now + QUIET), ["c"]);

        let mut calm = Window::default();
        calm.note_answer(PROMPT, true, now);
        assert!(calm.admit("a", PATIENCE, now));
    }

    #[test]
    fn nobody_queues_for_longer_than_their_patience() {
        let (mut window, now) = crowded();
        window.note_answer(PROMPT, true, now + PATIENCE);
        assert!(
            !window.admit("h", 2 * PATIENCE, now + PATIENCE) && window.admit("h", PATIENCE, now + PATIENCE)
        );
        assert!(!window.is_queued("h"));
    }
}
