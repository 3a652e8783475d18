//! Whose a Release is, and whether its deletion means anything.

use slipway_api::{Application, DeletionPolicy, Meta, Release};

use crate::management::observe::snapshot::Snapshot;

/// Names do not settle that: a restored Release names an owner that is gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    Ours,
    Nobody,
    /// The garbage collector is about to delete it.
    Foreign,
}

pub fn ownership(release: &Release, application: Option<&Application>) -> Ownership {
    match release.owner("Application") {
        None => Ownership::Nobody,
        Some(owner) if application.is_some_and(|it| it.uid() == owner.uid) => Ownership::Ours,
        Some(_) => Ownership::Foreign,
    }
}

/// Whether the Application is going and its workloads are to stay.
pub fn is_orphaning(snapshot: &Snapshot, application: &Application) -> bool {
    let by_policy = application.spec.deletion_policy == Some(DeletionPolicy::Orphan);
    // `kubectl delete --cascade=orphan` adds this finalizer, and then strips the owner references.
    let by_cascade = application.has_finalizer("orphan")
        || snapshot.releases.iter().any(|release| ownership(release, Some(application)) != Ownership::Ours);
    snapshot.api_removed || (application.is_terminating() && (by_policy || by_cascade))
}
