//! Tells a watch that keeps failing from one that merely ends now and then. Nothing says that a watch has started.

use std::time::Duration;

use kube::runtime::watcher::Error;

/// One that has lasted this long had been resumed.
const RESUMED: Duration = Duration::from_secs(2);
/// Unless it never started. A start that gets no answer fails well within this time.
const SLOWEST_START: Duration = Duration::from_secs(30);

/// From one failure to the next.
pub struct Attempt {
    never_started: bool,
    took: Duration,
}

impl Attempt {
    pub fn new(error: &Error, took: Duration) -> Self {
        Self { never_started: matches!(error, Error::WatchStartFailed(_)) && took < SLOWEST_START, took }
    }

    pub fn had_resumed(&self) -> bool {
        self.took > RESUMED && !self.never_started
    }

    /// How long the next one has to last before it counts as resumed.
    pub fn time_to_tell(&self) -> Duration {
        if self.never_started { RESUMED + self.took } else { RESUMED }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_that_fails_slowly_is_no_watch_that_had_resumed() {
        let (start, stream): (fn(_) -> _, fn(_) -> _) = (Error::WatchStartFailed, Error::WatchFailed);
        for (error, seconds, expected) in [
            (stream, 1, (false, 2)),
            (stream, 10, (true, 2)),
            (start, 10, (false, 12)),
            (start, 300, (true, 2)),
        ] {
            let attempt =
                Attempt::new(&error(kube::Error::Service("no answer".into())), Duration::from_secs(seconds));
            assert_eq!((attempt.had_resumed(), attempt.time_to_tell().as_secs()), expected, "{seconds}");
        }
    }
}
