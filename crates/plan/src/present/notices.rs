//! What people are told of a rollout, worked out from what a write changes.

use std::time::Duration;

use k8s_openapi::jiff::fmt::rfc2822;
use serde_json::{Value, json};
use slipway_api::condition::kind;
use slipway_api::meta::join;
use slipway_api::{Conditions, Meta, Release, Truth, Write, annotation};

use crate::Timestamp;
use crate::management::state::stored;

#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    /// `started`, `waiting`, `completed` or `aborted`.
    pub event: &'static str,
    namespace: String,
    application: String,
    release: String,
    message: String,
}

/// `None` to give a notice up. `retry_after` is the receiver's header of that name, in seconds or as a date.
pub fn pause_before_retry(tries: u32, retry_after: Option<&str>, now: Timestamp) -> Option<Duration> {
    let seconds = |text: &str| {
        let until_date = || Some(now.duration_until(rfc2822::parse(text).ok()?.timestamp()).as_secs());
        text.trim().parse::<i64>().ok().or_else(until_date)
    };
    let seconds = match (retry_after.and_then(seconds), tries) {
        (Some(asked), ..=10) => asked.clamp(1, 600).unsigned_abs(),
        (_, 1) => 1,
        (_, 2) => 5,
        _ => return None,
    };
    Some(Duration::from_secs(seconds))
}

pub fn of(write: &Write<Release>) -> Option<Notice> {
    let (Write::Update { from, to } | Write::Status { from, to }) = write else { return None };
    let begun = |kind| to.conditions().find(kind).filter(|it| it.is_true() && !from.conditions().holds(kind));
    let awaits_command =
        |it: &Release| it.strategy_status().is_some_and(|it| it.state.waiting_for_command == Truth::True);
    let is_deleted =
        |it: &Release| it.conditions().find(kind::READY).is_some_and(|it| it.reason == "Terminating");
    let is_new = to.annotation(annotation::RESUMED).is_none() && !to.is_complete();
    let (event, message) = if from.placed_clusters().is_empty() && !to.placed_clusters().is_empty() && is_new
    {
        ("started", format!("it rolls out to {}", join(to.chosen_clusters())))
    } else if to.is_complete() && !from.is_complete() && from.status.is_some() {
        let behind = join(stored::read(to).0.behind.keys());
        let but =
            if behind.is_empty() { behind } else { format!(" but in {behind}, which will have to catch up") };
        ("completed", format!("it has met its last step everywhere{but}"))
    } else if let Some(aborted) = begun(kind::ABORTED) {
        ("aborted", aborted.message.clone())
    } else if is_deleted(to) && !is_deleted(from) && leads(from) {
        ("aborted", "it was deleted".into())
    } else if let Some(stalled) = begun(kind::STALLED) {
        ("waiting", stalled.message.clone())
    } else if awaits_command(to) && from.achieved_step() != to.achieved_step() {
        let step = &to.status.as_ref()?.achieved_step.as_ref()?.name;
        ("waiting", format!("the step {step:?} is achieved; raise spec.targetStep to go on"))
    } else {
        return None;
    };
    let application = to.application_name().unwrap_or_default().into();
    Some(Notice { event, namespace: to.ns().into(), application, release: to.name().into(), message })
}

/// Whether its rollout is under way.
fn leads(release: &Release) -> bool {
    let ready = release.conditions().find(kind::READY);
    !release.is_complete() && !release.spec.aborted && ready.is_some_and(|it| it.reason != "Superseded")
}

impl Notice {
    pub fn as_json(&self) -> Value {
        let Self { event, namespace, application, release, message } = self;
        json!({"version": 1, "event": event, "namespace": namespace, "application": application, "release": release, "message": message})
    }

    /// A message may quote a container, which must not be able to mention people or make links.
    pub fn for_slack(&self) -> Value {
        let Self { event, namespace, application, release, message } = self;
        let text = format!("{namespace}/{application}: Release {release} {event}: {message}");
        json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fixtures::{Act, Bench};

    #[test]
    fn each_turn_of_a_rollout_is_told_once() {
        let mut bench = Bench::with_v1(&["eu"]);
        let story: [(Act, &str); 8] = [
            (|_| {}, "started waiting completed"),
            (|b| _ = b.edit("v2", &["eu"]), "started waiting"),
            (|b| _ = b.step("v2", 1), "waiting"),
            (|b| _ = b.abort("v2", true), "aborted"),
            (|b| _ = b.abort("v2", false), "waiting"),
            (|b| _ = b.edit("v3", &["eu"]), "started waiting"),
            (|b| _ = b.delete("v3"), "aborted"),
            (|b| b.release("v1").status = None, ""),
        ];
        for (act, expected) in story {
            act(&mut bench);
            bench.run();
            assert_eq!(Vec::from_iter(bench.notices.drain(..).map(|it| it.event)).join(" "), expected);
        }
    }

    #[test]
    fn a_receiver_that_asks_for_a_pause_gets_it_and_more_tries() {
        for (tries, asked, expected) in [
            (1, None, Some(1)),
            (2, Some("soon"), Some(5)),
            (3, None, None),
            (3, Some("30"), Some(30)),
            (1, Some("Thu, 01 Jan 1970 00:01:00 GMT"), Some(60)),
            (10, Some("99999"), Some(600)),
            (11, Some("1"), None),
        ] {
            let pause = pause_before_retry(tries, asked, Timestamp::UNIX_EPOCH);
            assert_eq!(pause.map(|it| it.as_secs()), expected, "{tries} {asked:?}");
        }
    }

    #[test]
    fn a_message_stays_text_in_slack() {
        let text = String::new;
        let notice = Notice {
            event: "waiting",
            namespace: text(),
            application: text(),
            release: text(),
            message: "<!channel> &".into(),
        };
        assert!(notice.for_slack()["text"].as_str().unwrap().ends_with("&lt;!channel&gt; &amp;"));
    }
}
