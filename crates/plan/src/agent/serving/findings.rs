//! What the plan for a lane is told of its routes, and what it finds of its pods.

use super::workloads::Group;

/// What the routes mean for one lane.
#[derive(Clone, Default)]
pub(super) struct Gate {
    /// Absent while only the overlap holds pods.
    pub wait: Option<String>,
    pub is_split: bool,
    pub holds_newcomers: bool,
    pub keeps_pods: bool,
}

/// How one Deployment's pods stand in their Services.
pub(super) struct Reading<'a> {
    pub group: &'a Group<'a>,
    pub has_service: bool,
    pub wait: Option<String>,
    pub selected: usize,
    pub substitutes: usize,
    /// The pods that should serve, and how many of them are ready and are listed.
    pub chosen: usize,
    pub ready: usize,
    pub listed: usize,
    pub serving: usize,
}
