//! Finds the Applications that one comes after, and plans it again when they change.

use std::collections::{BTreeSet, HashMap};

use parking_lot::Mutex;
use slipway_api::{Application, Meta};
use slipway_plan::management::observe::leaders::{Leader, Leaders};
use slipway_runtime::cache::{Cache, Unusable};

use crate::context::Context;

/// By Application: those whose last plan has read it.
pub type Followers = Mutex<HashMap<String, BTreeSet<String>>>;

pub fn of(context: &Context, application: Option<&Application>) -> Leaders {
    let mut found = Leaders::new();
    let Some(follower) = application else { return found };
    let mut open = Vec::from_iter(follower.leaders().into_iter().map(String::from));
    while let Some(name) = open.pop() {
        let key = format!("{}/{name}", follower.ns());
        context.followers.lock().entry(key.clone()).or_default().insert(follower.qualified_name());
        let read = || {
            let releases = latest(&context.releases, &key)?;
            Ok(latest(&context.applications, &key)?.pop().map(|application| Leader { application, releases }))
        };
        let Some(leader) = read().transpose().filter(|_| !found.contains_key(&name)) else { continue };
        open.extend(leader.iter().flat_map(|it| it.application.leaders()).map(String::from));
        found.insert(name, leader);
    }
    found
}

/// A write for the leader that has yet to come back brings the follower another pass.
fn latest<V: Send + Sync + 'static>(cache: &Cache<V>, key: &str) -> Result<Vec<std::sync::Arc<V>>, String> {
    match cache.get(key) {
        Err(Unusable::Behind) => Ok(cache.peek(key)),
        read => read.map_err(|cause| cause.to_string()),
    }
}

pub fn note_change(context: &Context, key: &str) {
    let followers = context.followers.lock().remove(key);
    followers.iter().flatten().for_each(|follower| context.queues.releases.add(follower));
}
