//! When a plan is due again, though nothing has changed.

use std::time::Duration;

use slipway_api::duration;

use crate::Timestamp;

pub(super) struct Alarm {
    pub now: Timestamp,
    pub wake_at: Option<Timestamp>,
}

impl Alarm {
    /// Sees to a pass at that time, if it has yet to come.
    pub fn has_come(&mut self, due: Timestamp) -> bool {
        self.wake_at = self.wake_at.into_iter().chain((due > self.now).then_some(due)).min();
        due <= self.now
    }
}

/// The API server lets through only durations that can be read.
pub(super) fn span(text: &Option<String>) -> Option<Duration> {
    duration::parse(text.as_deref()?).ok()
}
