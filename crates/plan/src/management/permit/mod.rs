pub mod admission;
pub mod blocks;
pub(crate) mod data;
pub(crate) mod holds;
pub(crate) mod in_force;
pub(crate) mod queueing;
pub mod soundness;
