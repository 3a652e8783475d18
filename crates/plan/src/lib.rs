//! Every decision of both programs. Each is a pure function from a snapshot and the time to the
//! writes that are due: no I/O, no async and no clock.
//!
//! Snapshots come from caches, so any part of one may be out of date. A plan stays safe all the same,
//! because every write carries the `resourceVersion` that it was decided on.
//!
//! A module imports only those that are declared before it, here and in [`management`].

// What both programs use.
pub mod common;
// What `app` decides.
pub mod agent;
// What `mgmt` decides.
pub mod management;
// What people are shown, and what their commands write.
pub mod present;
// Tests of whole plans.
#[cfg(test)]
mod testing;

pub use k8s_openapi::jiff::Timestamp;
