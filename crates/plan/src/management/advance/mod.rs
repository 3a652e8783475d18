mod catching_up;
pub mod checks;
pub(crate) mod once;
mod probes;
pub(crate) mod skipping;
pub(crate) mod steps;
mod timers;
pub(crate) mod turns;
pub(crate) mod wins;
