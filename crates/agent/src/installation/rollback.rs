//! Rollback hooks. People roll back because something is on fire, so none can hold that up for long.

use std::time::{Duration, Instant};

use slipway_plan::agent::install::Outcome;
use slipway_plan::common::rollback::Rollback;

use super::hooks::passed_over;
use super::{Halt, Pass, TRY_AGAIN, Work};

/// For all the hooks of one event.
pub const PATIENCE: Duration = Duration::from_secs(30);

impl Work<'_> {
    pub(super) fn rollback(&self) -> Option<Rollback> {
        Rollback::due_in(self.target)
    }
}

impl Pass<'_> {
    /// Returns whether they have all succeeded. One that fails or is slow is reported, and left to itself.
    pub(super) async fn run_rollback_hooks(&mut self, work: &Work<'_>, event: &str) -> Result<bool, Halt> {
        // They may share a Job with the hooks of a Release that has taken over since.
        let Some(rollback) = work.rollback().filter(|_| work.target.spec.can_override) else {
            return Ok(true);
        };
        let run = format!("{event}@{}", rollback.id);
        let passed_over = passed_over(&run);
        let trouble = match self.run_hooks_as(work, event, &run).await {
            Ok(()) => return Ok(true),
            Err(Halt::Report(Outcome::Waiting(message) | Outcome::Failed(message))) => {
                let began = self.memory.hooks_began.entry(run).or_insert_with(Instant::now);
                if began.elapsed() < PATIENCE && !self.has_done(work.target, &passed_over) {
                    return Err(Halt::Report(Outcome::AwaitsRollbackHook(message)));
                }
                message
            }
            Err(Halt::Report(Outcome::Refused(message))) => message,
            Err(other) => return Err(other),
        };
        self.note(work.target, &passed_over).await?;
        self.shared.context.installation_queue.add_after(self.key, TRY_AGAIN);
        self.hook_trouble = Some(format!("{trouble}; the rollback does not wait for it"));
        Ok(false)
    }
}
