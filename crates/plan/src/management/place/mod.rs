pub(crate) mod change;
pub mod choose;
pub(crate) mod recover;
pub(crate) mod request;
pub(crate) mod upkeep;
pub(crate) mod waves;
