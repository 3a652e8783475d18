//! What a Release's timers have to remember of its present step.

use serde::{Deserialize, Serialize};
use slipway_api::{ReleaseSpec, Strategy};

use crate::Timestamp;

const VERSION: u32 = 1;
pub const CHECK_FAILED: &str = "CheckFailed";

/// Times are milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Clock {
    version: u32,
    pub step: i32,
    /// Names this visit to the step.
    pub visit: i64,
    /// When the step began, or a block last ended.
    pub began: i64,
    /// When it was achieved, moved on by the time spent under blocks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub achieved: Option<i64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<i64>,
    /// A person may have stepped back to here, so only a person goes on.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub aborted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub reason: String,
    pub message: String,
}

impl Failure {
    pub fn past_deadline(strategy: &Strategy, what: &str) -> Self {
        let deadline = strategy.progress_deadline.as_deref().unwrap_or_default();
        let message = format!("the deadline of {deadline} has passed: {what:.2000}");
        Self { reason: "ProgressDeadlineExceeded".into(), message }
    }
}

impl Clock {
    /// One that cannot be read counts as having stepped back, so that the Release waits for a person.
    pub fn decode(text: &str) -> Self {
        let known = serde_json::from_str::<Self>(text).ok().filter(|it| it.version == VERSION);
        known.unwrap_or(Self { version: VERSION, step: i32::MAX, ..Self::default() })
    }

    /// This one, or a new one if the spec has moved on.
    pub fn following(&self, spec: &ReleaseSpec, now: Timestamp) -> Self {
        match spec.target_step {
            step if self.aborted && !spec.aborted => self.next(step, false, now),
            step if step == self.step => self.clone(),
            step => self.next(step, step < self.step, now),
        }
    }

    pub fn has_failed_a_check(&self) -> bool {
        self.failure.as_ref().is_some_and(|it| it.reason == CHECK_FAILED)
    }

    pub fn next(&self, step: i32, held: bool, now: Timestamp) -> Self {
        let began = now.as_millisecond();
        Self {
            version: VERSION,
            step,
            visit: began.max(self.visit.saturating_add(1)),
            began,
            held,
            ..Self::default()
        }
    }

    pub fn run_unless(&mut self, is_frozen: bool, now: Timestamp) {
        let now = now.as_millisecond();
        if is_frozen {
            self.stopped.get_or_insert(now);
        } else if let Some(stopped) = self.stopped.take() {
            self.achieved =
                self.achieved.map(|achieved| achieved.saturating_add(now.saturating_sub(stopped)));
            self.began = now;
        }
    }

    pub fn encode(&self) -> String {
        serde_json::json!(self).to_string()
    }
}
