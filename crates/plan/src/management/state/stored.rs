//! Reads a Release's state from its annotations, and writes it back.

use slipway_api::{Meta, Release, annotation};
use xxhash_rust::xxh64::Xxh64;

use super::legacy;
use super::record::State;
use crate::common::draft::Draft;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Source {
    #[default]
    Record,
    /// There is no record, or an earlier release has written since.
    Legacy,
    /// Says why. The record stays as it is, and the state is what the legacy annotations say.
    Unreadable(String),
}

pub fn read(release: &Release) -> (State, Source) {
    // A restore brings the status back without this.
    let has_worked_here = release.status.as_ref().is_some_and(|status| status.observed_generation.is_some());
    let uid = if has_worked_here { release.uid() } else { "" };
    let convert = || legacy::convert(release, State { uid: uid.into(), ..State::default() });
    let (cause, remedy) = match release.annotation(annotation::STATE).map(serde_json::from_str::<State>) {
        None => return (convert(), Source::Legacy),
        Some(Ok(state)) if state.version != VERSION => {
            (format!("its version is {}", state.version), "upgrade mgmt, or delete the annotation")
        }
        Some(Ok(state)) if state.legacy == hash_of_legacy(release) => return (state, Source::Record),
        Some(Ok(state)) => return (legacy::convert(release, state), Source::Legacy),
        Some(Err(error)) => (error.to_string(), "put it back as it was, or delete it"),
    };
    let (key, name) = (annotation::STATE, release.name());
    let message = format!("the annotation {key} of Release {name} cannot be read ({cause}); {remedy}");
    (State { uid: release.uid().into(), ..convert() }, Source::Unreadable(message))
}

pub fn write(release: &mut Draft<Release>, mut state: State, source: &Source) {
    let is_unreadable = matches!(source, Source::Unreadable(_));
    // Without the record, an edit of the list looks as if it had been granted. So nothing that follows from
    // that is written: only what has changed since it was read, and no waves.
    let as_read = is_unreadable.then(|| legacy::texts(&read(release).0));
    for (index, (key, text)) in legacy::KEYS.into_iter().zip(legacy::texts(&state)).enumerate() {
        let is_kept = as_read.as_ref().is_some_and(|it| it[index] == text || key == annotation::WAVES);
        if !is_kept && (!text.is_empty() || release.annotation(key).is_some()) {
            release.annotate(key, text);
        }
    }
    if !is_unreadable {
        (state.version, state.legacy) = (VERSION, hash_of_legacy(release));
        release.annotate(annotation::STATE, serde_json::json!(state));
    }
}

fn hash_of_legacy(release: &Release) -> String {
    let mut hash = Xxh64::new(0);
    for key in legacy::KEYS {
        hash.update(release.annotation(key).unwrap_or_default().as_bytes());
        hash.update(b"\n");
    }
    format!("{:x}", hash.digest())
}
