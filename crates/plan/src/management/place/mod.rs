pub(crate) mod change;
pub mod choose;
mod recover;
pub(crate) mod request;
pub(crate) mod upkeep;
pub(crate) mod waves;
