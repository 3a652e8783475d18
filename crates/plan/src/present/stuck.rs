//! Since when a rollout has been short of its step, for alerts.

use std::sync::Arc;

use slipway_api::condition::kind;
use slipway_api::{Application, Conditions, Release};

use crate::Timestamp;
use crate::management::observe::turns::Turns;
use crate::management::permit::holds::{AWAITS_LEADER, BLOCKED_REASON};

/// `None` while it stands at its step, or is held on purpose: by a block, a gate or its leader, or by queues and
/// blocks in all the clusters that it waits for.
pub fn waiting_since(application: &Application, releases: &[Arc<Release>]) -> Option<Timestamp> {
    let newest = releases.iter().max_by_key(|release| release.generation());
    let only_queues = |release: &Release| {
        let mut waits =
            release.strategy_status().into_iter().flat_map(|it| &it.clusters).flat_map(|it| &it.conditions);
        waits.clone().any(|it| !it.is_true())
            && waits.all(|it| it.is_true() || [kind::QUEUED, BLOCKED_REASON].contains(&it.reason.as_str()))
    };
    let is_held = |release: &Release| {
        let conditions = release.conditions();
        conditions.holds(kind::BLOCKED)
            || conditions.holds(kind::AWAITING_APPROVAL)
            || conditions.find(kind::READY).is_some_and(|it| it.reason == AWAITS_LEADER)
    };
    let unblocked = newest.filter(|release| !is_held(release) && !only_queues(release));
    let unready = unblocked.and_then(|release| {
        let ready = release.conditions().find(kind::READY).filter(|ready| !ready.is_true())?;
        // The time under a block does not count.
        let lifted = release.conditions().find(kind::BLOCKED).and_then(|it| it.last_transition_time.as_ref());
        let since = ready.last_transition_time.as_ref().max(lifted)?.0;
        Some(since.max(Turns::of(&**release).last_begun().unwrap_or(since)))
    });
    // A template whose chart cannot be found has no Release to say so.
    let stalled = application.conditions().find(kind::STALLED).filter(|stalled| stalled.is_true());
    let stalled = stalled.and_then(|stalled| stalled.last_transition_time.as_ref());
    unready.into_iter().chain(stalled.map(|since| since.0)).min()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use slipway_api::Condition;

    use super::*;
    use crate::testing::fixtures::{Act, Bench, block};

    fn dated(kind: &str, holds: bool, second: i64) -> Condition {
        Condition {
            last_transition_time: Timestamp::from_second(second).ok().map(Time),
            ..Condition::new(kind, holds)
        }
    }

    #[test]
    fn only_a_wait_that_nobody_asked_for_counts() {
        let cases: [(&str, Act, Option<i64>); 6] = [
            ("waiting for a command", |_| {}, None),
            ("unwell pods", |b| _ = b.break_step().run(), Some(0)),
            (
                "an abort to an unwell incumbent",
                |b| {
                    b.delete("v2").unwell.push(("eu", "v1"));
                    b.run();
                },
                Some(0),
            ),
            (
                "a block",
                |b| {
                    b.break_step().snapshot.blocks.push(block("retail", "freeze"));
                    b.run();
                },
                None,
            ),
            (
                "a lifted block",
                |b| {
                    b.release("v2").status.as_mut().unwrap().conditions =
                        vec![dated("Blocked", false, 70), dated("Ready", false, 5)];
                },
                Some(70),
            ),
            (
                "no such chart",
                |b| b.application().status.as_mut().unwrap().conditions = vec![dated("Stalled", true, 9)],
                Some(9),
            ),
        ];
        for (name, act, expected) in cases {
            let mut bench = Bench::with_v2_at(1, &["eu"]);
            act(&mut bench);
            let since = waiting_since(bench.snapshot.application.as_ref().unwrap(), &bench.snapshot.releases);
            assert_eq!(since.map(Timestamp::as_second), expected, "{name}");
        }
    }

    impl Bench {
        fn break_step(&mut self) -> &mut Self {
            self.unwell.push(("eu", "v2"));
            self.step("v2", 2)
        }
    }
}
