pub mod events;
pub mod forecast;
pub mod notices;
pub mod ranges;
pub mod steering;
pub mod stuck;
pub mod summary;
