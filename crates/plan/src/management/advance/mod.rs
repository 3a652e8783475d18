pub mod checks;
mod probes;
pub(crate) mod steps;
pub(crate) mod wins;
