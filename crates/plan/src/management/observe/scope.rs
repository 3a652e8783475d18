//! What a check's variables stand for in one cluster.

use slipway_api::SetStatus;

use super::targets::Targets;

/// Kubernetes cuts a pod's name here, before it adds five random characters.
const POD_PREFIX: usize = 58;

#[derive(Default)]
pub struct Scope<'a> {
    pub application: &'a str,
    pub namespace: &'a str,
    pub cluster: &'a str,
    pub contender: Side<'a>,
    pub incumbent: Side<'a>,
}

#[derive(Clone, Default)]
pub struct Side<'a> {
    pub release: &'a str,
    /// A regular expression for the names of its pods. With none, it matches no name. Empty if they are unknown.
    pub pods: String,
}

impl Scope<'_> {
    /// `side` is the Release that is measured.
    pub(crate) fn variables<'s>(&'s self, side: &'s Side) -> [(&'static str, &'s str); 6] {
        [
            ("release", side.release),
            ("pods", &side.pods),
            ("incumbent", self.incumbent.release),
            ("app", self.application),
            ("namespace", self.namespace),
            ("cluster", self.cluster),
        ]
    }
}

impl<'a> Side<'a> {
    pub fn new(release: &'a str, deployments: &[String], sets: &[SetStatus]) -> Self {
        Self::with_members(release, deployments, sets.iter().flat_map(|set| set.updated_pods.clone()))
    }

    fn with_members(release: &'a str, deployments: &[String], members: impl Iterator<Item = String>) -> Self {
        let of_deployment = |name: &String| match name.len() {
            length if length < POD_PREFIX - 12 => format!("{name}-[a-z0-9]+-[a-z0-9]{{5}}"),
            // The hash may be cut. It must not match the longer name of a copy.
            ..POD_PREFIX => format!("{name}-[a-z0-9]*-?[a-z0-9]{{5}}"),
            _ => format!("{name:.POD_PREFIX$}[-a-z0-9]+"),
        };
        let names = Vec::from_iter(deployments.iter().map(of_deployment).chain(members));
        let names = if names.is_empty() { "-".into() } else { names.join("|").replace('.', "[.]") };
        Self { release, pods: format!("(?:{names})") }
    }

    /// Its pods in two: those of a Deployment by the last of their random characters, and members by turns.
    pub(crate) fn halves(&self) -> [Self; 2] {
        let names = self.pods.trim_start_matches("(?:").trim_end_matches(')').split('|');
        [(0, "[b-q]"), (1, "[^b-q]")].map(|(turn, last)| {
            let half = names.clone().enumerate().filter_map(|(place, name)| match name.strip_suffix("{5}") {
                Some(start) => Some(format!("{start}{{4}}{last}")),
                None if name.ends_with('+') => Some(format!("{name}{last}")),
                None => (place % 2 == turn).then(|| name.into()),
            });
            let half = Vec::from_iter(half).join("|");
            Self { pods: format!("(?:{})", if half.is_empty() { "-" } else { &half }), ..*self }
        })
    }

    /// `None` until the agent has said which its Deployments are.
    pub(crate) fn of_contender(release: &'a str, targets: &Targets) -> Option<Self> {
        let side = Self::new(release, deployments(targets)?, sets(targets));
        // A pass that fails lists no members.
        let has_members = targets.installation.iter().any(|it| it.spec.member_percent.is_some());
        Some(if has_members && sets(targets).is_empty() { Self::unknown(release) } else { side })
    }

    /// Only the contender's target lists the members, since that moves them.
    pub(crate) fn of_incumbent(release: &'a str, own: Option<&Targets>, contenders: &Targets) -> Self {
        let members = sets(contenders).iter().flat_map(|set| set.other_pods.clone());
        own.and_then(deployments)
            .map_or(Self::unknown(release), |it| Self::with_members(release, it, members))
    }

    fn unknown(release: &'a str) -> Self {
        Self { release, pods: String::new() }
    }
}

fn deployments(targets: &Targets) -> Option<&[String]> {
    Some(&targets.capacity.as_ref()?.status.as_ref()?.deployments)
}

fn sets(targets: &Targets) -> &[SetStatus] {
    targets.installation.as_ref().and_then(|it| it.status.as_ref()).map_or(&[], |it| &it.members)
}
