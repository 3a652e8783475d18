mod conditions;
mod placements;
mod standing;
pub mod status;
