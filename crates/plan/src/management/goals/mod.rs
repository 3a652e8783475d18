pub mod roles;
pub mod shares;
mod split;
mod surge;
