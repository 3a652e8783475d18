//! The commands for people. They are part of `mgmt`, and know nothing of its controllers.

pub mod clusters;
