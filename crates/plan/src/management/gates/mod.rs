pub mod filling;
pub mod growth;
pub mod members;
pub mod phases;
pub mod progress;
pub mod queues;
pub mod returning;
pub mod waits;
