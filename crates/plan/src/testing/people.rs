//! For the tables: people, whose changes go through both webhooks.

use std::sync::Arc;

use slipway_api::{Application, Meta, Release, Write};

use super::fixtures::Bench;
use crate::management::observe::seal::Key;
use crate::management::observe::snapshot::Snapshot;
use crate::management::permit::admission::review_release;
use crate::management::permit::stamps::Actor;
use crate::present::steering;
use crate::present::summary::Subject;

impl Bench {
    fn key(&mut self) -> Key {
        self.snapshot.policy.key.get_or_insert_with(|| Key::new(&[7; 32]).unwrap()).clone()
    }

    pub fn change_as(&mut self, user: &str, change: impl FnOnce(&mut Self)) -> &mut Self {
        let (old, key, now): (Application, _, _) = (self.application().clone(), self.key(), self.now);
        change(self);
        Actor { user, groups: &[], key: &key, now }.stamp_application(Some(&old), self.application());
        self
    }

    /// `person` is a name and then its groups, such as `ann sre`.
    pub fn steer_as(
        &mut self,
        person: &str,
        command: impl FnOnce(&Subject) -> Result<Write<Release>, String>,
    ) -> Result<(), String> {
        let Write::Update { from, mut to } = command(&self.subject())? else { panic!("no update") };
        let (words, key) = (Vec::from_iter(person.split(' ').map(String::from)), self.key());
        let with = |it: &Release| Snapshot { releases: vec![Arc::new(it.clone())], ..self.snapshot.clone() };
        Actor { user: &words[0], groups: &words[1..], key: &key, now: self.now }
            .stamp_release(&with(&from), &mut to)?;
        review_release(&with(&to), Some(&from))?;
        self.write_release(Write::Update { from, to });
        Ok(())
    }

    pub fn approve_as(&mut self, person: &str) -> Result<(), String> {
        let now = self.now;
        self.steer_as(person, |subject| {
            let (release, step) = steering::next_gate(subject, None)?;
            steering::approve(subject, release.name(), step, now)
        })
    }
}
