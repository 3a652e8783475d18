pub(crate) mod moves;
pub(crate) mod takeover;
pub mod write;
mod writer;
