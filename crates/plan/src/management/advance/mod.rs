mod catching_up;
pub mod checks;
mod probes;
pub(crate) mod skipping;
pub(crate) mod steps;
mod timers;
pub(crate) mod turns;
pub(crate) mod wins;
