mod absurd;
mod finds;
pub mod fixtures;
mod layout;
mod pacing;
mod people;
mod rollout;
