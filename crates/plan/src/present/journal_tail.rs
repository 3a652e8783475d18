//! What `mgmt` keeps of a journal: enough to send its notices, and to add to it without reading it.

use serde_json::{Value, json};
use slipway_api::{Journal, JournalEntry};

use super::journal::{MAX_ENTRIES, begins_or_ends_a_rollout};

pub struct Tail {
    /// With the entries that are still to be sent, and a stub of each that [`super::journal::update`] looks at.
    pub journal: Journal,
    stored_entries: usize,
}

impl From<Journal> for Tail {
    fn from(mut journal: Journal) -> Self {
        let all = std::mem::take(&mut journal.spec.entries);
        let stored_entries = all.len();
        let needed = [all.iter().rposition(begins_or_ends_a_rollout), stored_entries.checked_sub(1)];
        let kept =
            |(index, entry): (usize, JournalEntry)| match entry {
                entry if !entry.unsent.is_empty() => Some(entry),
                JournalEntry { id, event, release, .. } => needed
                    .contains(&Some(index))
                    .then(|| JournalEntry { id, event, release, ..Default::default() }),
            };
        journal.spec.entries = all.into_iter().enumerate().filter_map(kept).collect();
        journal.spec.entries.shrink_to_fit();
        journal.metadata.managed_fields = None;
        Self { journal, stored_entries }
    }
}

impl Tail {
    /// The JSON patch for a change that adds entries, if it changes anything. It fails on any other version.
    pub fn patch(&self, change: impl FnOnce(&mut Journal)) -> Option<Value> {
        let (from, mut to) = (&self.journal, self.journal.clone());
        change(&mut to);
        if to == *from {
            return None;
        }
        let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
        let mut patch = vec![
            add("/metadata/resourceVersion", json!(from.metadata.resource_version)),
            add("/metadata/ownerReferences", json!(to.metadata.owner_references)),
            // Nobody else writes it, so the API server need not track who has set what.
            add("/metadata/managedFields", json!([{}])),
        ];
        let Some(last) = from.spec.entries.last() else {
            patch.push(add("/spec", json!(to.spec)));
            return Some(patch.into());
        };
        let news = Vec::from_iter(to.spec.entries.iter().rev().take_while(|it| *it != last));
        let excess = (self.stored_entries + news.len()).saturating_sub(MAX_ENTRIES);
        patch.push(add("/spec/seen", json!(to.spec.seen)));
        patch.extend(news.into_iter().rev().map(|entry| add("/spec/entries/-", json!(entry))));
        patch.extend((0..excess).map(|_| json!({"op": "remove", "path": "/spec/entries/0"})));
        Some(patch.into())
    }
}
