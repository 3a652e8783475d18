//! Start at [`serving::plan`], for replica counts, pod labels and the Service's selector.

pub mod install;
pub mod members;
pub mod pacing;
pub mod serving;
