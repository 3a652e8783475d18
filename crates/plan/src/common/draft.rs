//! The next version of an object. Most plans change nothing, so it is copied only once one does.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use kube::Resource;
use slipway_api::{FINALIZER, Meta, MetaMut, Write};

pub struct Draft<'a, K: Clone> {
    from: &'a Arc<K>,
    next: Cow<'a, K>,
}

impl<'a, K: Resource + Clone + PartialEq> Draft<'a, K> {
    pub fn of(from: &'a Arc<K>) -> Self {
        Self { from, next: Cow::Borrowed(from) }
    }

    pub fn edit(&mut self) -> &mut K {
        self.next.to_mut()
    }

    pub fn annotate(&mut self, key: &str, value: impl ToString) {
        let value = value.to_string();
        if self.annotation(key) != Some(&value) {
            self.edit().annotate(key, value);
        }
    }

    pub fn remove_annotation(&mut self, key: &str) {
        if self.annotation(key).is_some() {
            self.edit().meta_mut().annotations.iter_mut().for_each(|all| _ = all.remove(key));
        }
    }

    pub fn add_finalizer(&mut self) {
        if !self.has_finalizer(FINALIZER) {
            self.edit().add_finalizer();
        }
    }

    /// The update, unless it changes nothing.
    pub fn finish(self) -> Option<Write<K>> {
        match self.next {
            Cow::Owned(to) if to != **self.from => Some(Write::Update { from: self.from.clone(), to }),
            _ => None,
        }
    }
}

impl<K: Clone> Deref for Draft<'_, K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.next
    }
}
