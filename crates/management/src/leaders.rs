//! Finds the Applications that one comes after or before, and plans it again when they change.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use slipway_api::{Application, Meta, Release, annotation};
use slipway_plan::management::observe::leaders::{Leader, Leaders};
use slipway_runtime::cache::{Cache, Unusable};

use crate::context::Context;

/// By Application: those whose last plan has read it.
pub type Readers = Mutex<HashMap<String, BTreeSet<String>>>;

pub fn of(context: &Context, application: Option<&Application>) -> Leaders {
    let mut found = Leaders::new();
    let Some(follower) = application else { return found };
    let mut open = Vec::from_iter(follower.leaders().into_iter().map(String::from));
    while let Some(name) = open.pop() {
        let key = format!("{}/{name}", follower.ns());
        context.readers.lock().entry(key.clone()).or_default().insert(follower.qualified_name());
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

/// Their Releases, if one of these has a replaced cluster to empty. The search is too dear for every plan.
pub fn followers(
    context: &Context,
    application: Option<&Application>,
    releases: &[Arc<Release>],
) -> Vec<Arc<Release>> {
    let empties =
        |it: &Arc<Release>| it.annotation_list(annotation::RELOCATIONS).iter().any(|it| it.starts_with('='));
    let Some(leader) = application.filter(|_| releases.iter().any(empties)) else { return Vec::new() };
    let mut found = Vec::new();
    for follower in context.applications.all() {
        if follower.ns() == leader.ns() && follower.leaders().contains(&leader.name()) {
            let key = follower.qualified_name();
            context.readers.lock().entry(key.clone()).or_default().insert(leader.qualified_name());
            found.extend(context.releases.peek(&key));
        }
    }
    found
}

/// A write for the leader that has yet to come back brings the follower another pass.
fn latest<V: Send + Sync + 'static>(cache: &Cache<V>, key: &str) -> Result<Vec<Arc<V>>, String> {
    match cache.get(key) {
        Err(Unusable::Behind) => Ok(cache.peek(key)),
        read => read.map_err(|cause| cause.to_string()),
    }
}

pub fn note_change(context: &Context, key: &str) {
    let readers = context.readers.lock().remove(key);
    readers.iter().flatten().for_each(|reader| context.queues.releases.add(reader));
}
