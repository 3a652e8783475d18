pub mod answers;
pub mod health;
pub mod known;
pub mod sight;
pub mod snapshot;
pub mod targets;
pub mod turns;
