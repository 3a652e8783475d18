pub mod roles;
pub mod shares;
