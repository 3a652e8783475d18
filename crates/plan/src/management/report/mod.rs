mod conditions;
pub mod pace;
mod placements;
mod standing;
pub mod status;
