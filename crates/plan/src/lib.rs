//! Every decision of both programs. Each is a pure function from a snapshot and the time to the
//! writes that are due: no I/O, no async and no clock.
//!
//! | Program | Function | Decides |
//! |---|---|---|
//! | `mgmt` | [`history::plan`] | which Releases an Application has |
//! | `mgmt` | [`rollout::plan`] | every target's spec and every Release's status |
//! | `mgmt` | [`checks`], [`notices`] | what a measurement means, and what people are told |
//! | `mgmt` | [`blocks`], [`admission`] | what a rollout block stops |
//! | `mgmt` | [`soundness`] | which strategies cannot be meant |
//! | `mgmt` | [`placement`] | where a template could run, and where a Release does |
//! | `mgmt` | [`summary`], [`steering`] | what people are shown, and what their commands write |
//! | both | [`inputs`] | each cluster's values |
//! | `mgmt` | [`fleet`] | a Cluster's status |
//! | both | [`pacing`] | which reports can wait, and which work cannot |
//! | both | [`election`] | which replica leads |
//! | `app` | [`serving::plan`] | replica counts, pod labels and the Service's selector |
//! | `app` | [`members`] | which member of a StatefulSet is replaced next |
//! | `app` | [`install`] | which objects are written and removed |
//!
//! Snapshots come from caches, so any part of one may be out of date. A plan stays safe all the same,
//! because every write carries the `resourceVersion` that it was decided on.

pub mod admission;
pub mod blocks;
pub mod checks;
mod clock;
mod draft;
pub mod election;
pub mod events;
mod evidence;
pub mod fleet;
pub mod forecast;
pub mod history;
pub mod inputs;
pub mod install;
mod lineage;
pub mod members;
pub mod notices;
pub mod pacing;
pub mod placement;
pub mod redaction;
mod relocations;
pub mod rollback;
pub mod rollout;
pub mod serving;
mod snapshot;
pub mod soundness;
pub mod steering;
pub mod stuck;
pub mod summary;
mod waves;

pub use k8s_openapi::jiff::Timestamp;
pub use snapshot::*;

#[cfg(test)]
mod absurd;
#[cfg(test)]
mod finds;
#[cfg(test)]
mod fixtures;
