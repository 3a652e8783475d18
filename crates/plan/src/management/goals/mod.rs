pub mod roles;
pub mod shares;
pub mod split;
mod surge;
