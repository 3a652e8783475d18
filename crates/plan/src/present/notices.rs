//! What receivers are told of a journal's entries, and when they are asked again.

use std::time::Duration;

use k8s_openapi::jiff::fmt::rfc2822;
use serde_json::{Value, json};
use slipway_api::{Journal, JournalEntry, Meta};

use crate::Timestamp;

const LONGEST_BACKOFF: u64 = 300;
const LONGEST_PAUSE: i64 = 86_400;

/// `started`, `waiting`, `completed` or `aborted`, if receivers hear of the entry.
pub fn event(entry: &JournalEntry) -> Option<&'static str> {
    Some(match entry.event.as_str() {
        "started" => "started",
        "waiting" | "stalled" => "waiting",
        "completed" => "completed",
        "aborted" | "deleted" => "aborted",
        _ => return None,
    })
}

/// What a rollout that waits needs of a person.
fn need(entry: &JournalEntry) -> Option<&'static str> {
    Some(match (entry.event.as_str(), entry.reason.as_str()) {
        ("stalled", _) => "repair",
        ("waiting", "WaitingForCommand") => "promotion",
        ("waiting", _) => "approval",
        _ => return None,
    })
}

/// Whether the receiver will never take this notice, so that it must not hold up the next.
pub fn is_hopeless(status: u16) -> bool {
    [400, 413, 422].contains(&status)
}

/// `retry_after` is the receiver's header of that name, in seconds or as a date.
pub fn pause_before_retry(failures: u32, retry_after: Option<&str>, now: Timestamp) -> Duration {
    let seconds = |text: &str| {
        let until_date = || Some(now.duration_until(rfc2822::parse(text).ok()?.timestamp()).as_secs() + 1);
        text.trim().parse::<i64>().ok().or_else(until_date)
    };
    Duration::from_secs(match retry_after.and_then(seconds) {
        Some(asked) => asked.clamp(1, LONGEST_PAUSE).unsigned_abs(),
        None => 2_u64.saturating_pow(failures.saturating_sub(1)).min(LONGEST_BACKOFF),
    })
}

pub struct Notice {
    pub json: Value,
    /// The same for people.
    pub text: String,
}

impl Notice {
    pub fn of(journal: &Journal, entry: &JournalEntry) -> Self {
        let JournalEntry { id, time, release, step, cluster, images, reason, message, .. } = entry;
        let json = json!({
            "version": 1, "id": format!("{}/{id}", journal.qualified_name()), "event": event(entry), "time": time,
            "namespace": journal.ns(), "application": journal.name(), "release": release,
            "step": step, "cluster": cluster, "images": images, "reason": reason, "message": message, "needs": need(entry),
        });
        let event = need(entry)
            .map_or_else(|| event(entry).unwrap_or_default().into(), |it| format!("waiting for {it}"));
        Self { json, text: format!("{}: Release {release} {event}: {message}", journal.qualified_name()) }
    }

    /// A message may quote a container, which must not be able to mention people or make links.
    pub fn for_slack(&self) -> Value {
        json!({"text": self.text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_that_asks_for_a_pause_gets_it_and_is_never_given_up() {
        for (failures, asked, expected) in [
            (1, None, 1),
            (3, Some("soon"), 4),
            (1000, None, 300),
            (3, Some("30"), 30),
            (1, Some("Thu, 01 Jan 1970 00:01:00 GMT"), 61),
            (50, Some("3600"), 3600),
        ] {
            assert_eq!(
                pause_before_retry(failures, asked, Timestamp::UNIX_EPOCH).as_secs(),
                expected,
                "{failures} {asked:?}"
            );
        }
    }

    #[test]
    fn a_message_stays_text_in_slack() {
        let entry = JournalEntry { message: "<!channel> &".into(), ..JournalEntry::default() };
        assert!(
            Notice::of(&Journal::default(), &entry).for_slack()["text"]
                .as_str()
                .unwrap()
                .ends_with("&lt;!channel&gt; &amp;")
        );
    }
}
