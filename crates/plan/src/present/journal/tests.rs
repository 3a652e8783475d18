use serde_json::json;
use slipway_api::Journal;

use super::*;
use crate::present::journal_tail::Tail;
use crate::present::steering::{self, To};
use crate::testing::fixtures::Bench;

const EU: &[&str] = &["eu"];

/// The entries since the last call, each as its event and who did it.
fn news(bench: &mut Bench) -> String {
    bench.wait(PATIENCE.as_secs()).run();
    let entries = bench.journal.entries.drain(..);
    Vec::from_iter(entries.map(|it| format!("{} {}", it.event, it.user).trim().to_owned())).join(", ")
}

#[test]
fn receivers_hear_each_turn_of_a_rollout_once() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.edit("v3", EU).run();
    bench.delete("v3").run();
    let told = bench.journal.entries.iter().filter(|it| !it.unsent.is_empty()).filter_map(notices::event);
    assert_eq!(
        Vec::from_iter(told).join(" "),
        "started waiting completed started waiting completed started waiting aborted"
    );
    assert!(bench.journal.entries.is_sorted_by(|a, b| a.id < b.id));
}

#[test]
fn it_says_who_did_what_and_why_and_a_restore_repeats_nothing() {
    let mut bench = Bench::with_v1(EU);
    news(&mut bench);
    bench.change_as("ann", |b| _ = b.edit("v2", EU));
    assert_eq!(news(&mut bench), "edit ann, started, achieved, waiting");
    bench.steer_as("bob", |it| steering::promote(it, To::Next)).unwrap();
    assert_eq!(news(&mut bench), "promote bob, achieved, waiting");
    bench.steer_as("cy", |it| Ok(steering::because(Some("too slow"), steering::abort(it)?))).unwrap();
    bench.run();
    assert_eq!(bench.journal.entries[0].reason, "too slow");
    assert_eq!(Vec::from_iter(bench.journal.entries.iter().map(|it| &it.step)), ["half", "half"]);
    assert_eq!(news(&mut bench), "abort cy, aborted");

    ["v1", "v2"].into_iter().for_each(|image| bench.release(image).status = None);
    assert_eq!(news(&mut bench), "");
    let now = bench.now;
    bench.steer_as("dee", |it| steering::retry(it, now)).unwrap();
    assert!(news(&mut bench).starts_with("retry dee"));
}

#[test]
fn a_forged_act_is_not_entered_and_the_oldest_entries_make_room() {
    let mut bench = Bench::with_v1(EU);
    bench.change_as("ann", |_| {});
    news(&mut bench);
    let forged = json!({"version": 1, "body": [{"id": 1, "event": "approve", "user": "boss"}], "seal": "00"});
    slipway_api::MetaMut::annotate(bench.application(), annotation::ACTS, forged);
    assert_eq!(news(&mut bench), "");

    bench.journal.entries = vec![JournalEntry::default(); MAX_ENTRIES];
    bench.edit("v2", EU).run();
    let entries = &bench.journal.entries;
    assert_eq!((entries.len(), entries[MAX_ENTRIES - 1].event.as_str()), (MAX_ENTRIES, "waiting"));
}

#[test]
fn a_patch_from_the_tail_gives_what_an_update_of_the_whole_would() {
    let entry = |id: usize| JournalEntry {
        id: id.try_into().unwrap(),
        event: if id == 0 { "started" } else { "achieved" }.into(),
        release: "v2".into(),
        message: "kept".into(),
        unsent: Vec::from_iter((id == 1).then(|| "retail".into())),
        ..JournalEntry::default()
    };
    for stored in [0, 1, 5, MAX_ENTRIES - 1, MAX_ENTRIES, MAX_ENTRIES + 3] {
        let bench = Bench::with_v2_at(1, EU);
        let seen = bench.seen();
        let setting =
            Setting { key: None, since: Timestamp::UNIX_EPOCH, receivers: Vec::new(), now: bench.now };
        let change = |it: &mut Journal| {
            update(&mut it.spec, (seen.application.as_ref().unwrap(), &seen.releases), &[], &setting)
        };
        let spec = JournalSpec { entries: (0..stored).map(entry).collect(), ..JournalSpec::default() };
        let mut whole = Journal::new("shop", spec);
        let (tail, mut patched) = (Tail::from(whole.clone()), json!(whole));
        assert_eq!(tail.journal.spec.entries.len(), stored.min(3));
        assert_eq!(led(&tail.journal.spec, "v2"), stored > 0);

        let patch: json_patch::Patch = serde_json::from_value(tail.patch(change).unwrap()).unwrap();
        json_patch::patch(&mut patched, &patch).unwrap();
        change(&mut whole);
        assert_eq!(patched["spec"], json!(whole.spec), "{stored}");
        assert_eq!(Tail::from(whole).patch(change), None, "{stored}");
    }
}
