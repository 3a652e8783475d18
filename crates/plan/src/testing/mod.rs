mod absurd;
mod finds;
pub mod fixtures;
mod layout;
mod pacing;
mod rollout;
