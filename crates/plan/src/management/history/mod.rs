mod behind;
pub mod clearance;
pub mod lineage;
pub mod ownership;
pub mod remnants;
pub mod version;
