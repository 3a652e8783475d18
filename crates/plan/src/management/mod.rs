//! In the order in which data flows. Start at [`rollout::plan`], which calls the stages before it.

// What is known.
pub mod observe;
// What is remembered.
pub mod state;
// Which versions there are, and which is the incumbent where.
pub(crate) mod history;
// What may happen now.
pub mod permit;
// Which clusters a Release is in.
pub mod place;
// What each version should hold in each cluster.
pub(crate) mod goals;
// How far the clusters have come, and who may shrink.
pub(crate) mod gates;
// Drains, failovers and joins.
mod relocate;
// Timers, checks, turns, and clusters that are won or left behind.
pub mod advance;
// Each cluster's writes.
pub mod targets;
// Each Release's status.
pub(crate) mod report;
// The release controller's plan.
pub mod rollout;
// The application controller's plan.
pub mod application;
