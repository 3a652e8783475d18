//! Compares goals with evidence: what each Release still waits for, and in which cluster.

use slipway_api::condition::{kind, reason};
use slipway_api::{Conditions, Meta, Target};

use super::goals::{Rollout, Seat, Stage};
use crate::evidence::{Share, capacity_is_settled, runs_nothing, saw_the_same_pods, traffic_is_settled};
use crate::{Agent, Link, Refusal};

pub(super) const UNREACHABLE: &str = "TargetClusterClientError";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Phase {
    Installation,
    ContenderCapacity,
    ContenderTraffic,
    IncumbentTraffic,
    IncumbentCapacity,
}

impl Phase {
    pub const FORWARD: [Self; 5] = [
        Self::Installation,
        Self::ContenderCapacity,
        Self::ContenderTraffic,
        Self::IncumbentTraffic,
        Self::IncumbentCapacity,
    ];
    pub const BACKWARD: [Self; 5] = [
        Self::Installation,
        Self::IncumbentCapacity,
        Self::IncumbentTraffic,
        Self::ContenderTraffic,
        Self::ContenderCapacity,
    ];

    pub fn condition_type(self) -> &'static str {
        match self {
            Self::Installation => kind::CONTENDER_INSTALLATION,
            Self::ContenderCapacity => kind::CONTENDER_CAPACITY,
            Self::ContenderTraffic => kind::CONTENDER_TRAFFIC,
            Self::IncumbentTraffic => kind::INCUMBENT_TRAFFIC,
            Self::IncumbentCapacity => kind::INCUMBENT_CAPACITY,
        }
    }
}

/// One phase in one cluster.
pub(super) struct Check<'a> {
    pub cluster: &'a str,
    pub phase: Phase,
    pub wait: Option<Wait>,
    /// A failure that holds nothing up, because its Release gains nothing by the move.
    pub remark: Option<String>,
}

#[derive(Clone)]
pub(super) struct Wait {
    pub reason: &'static str,
    pub message: String,
    /// The target's reason, if only a person can end the wait.
    pub stalled: Option<String>,
}

impl Wait {
    fn on(message: impl Into<String>) -> Self {
        Self { reason: "NotReady", message: message.into(), stalled: None }
    }
}

impl Rollout<'_> {
    /// The checks of the member at `index`. The lead's also cover everyone who gives way to it.
    pub fn checks(&self, index: usize) -> Vec<Check<'_>> {
        self.checks_of(&Phase::FORWARD, index)
    }

    /// Whether capacity and traffic stand at the lead's step in every cluster.
    pub fn has_arrived(&self, lead: usize) -> bool {
        self.checks_of(&Phase::FORWARD[1..], lead).iter().all(|check| check.wait.is_none())
            && self.evidence_is_current().is_ok()
    }

    fn checks_of(&self, phases: &[Phase], index: usize) -> Vec<Check<'_>> {
        let is_lead = self.lead == Some(index);
        let mut checks = Vec::new();
        for stage in &self.stages {
            let concerns =
                |seat: &&Seat| if is_lead { self.concerns_lead(stage, seat) } else { seat.index == index };
            let (own, others): (Vec<_>, Vec<_>) =
                stage.seats.iter().filter(concerns).partition(|seat| seat.index == index);
            for &phase in phases {
                let seats = if matches!(phase, Phase::IncumbentCapacity | Phase::IncumbentTraffic) {
                    &others
                } else {
                    &own
                };
                if !seats.is_empty() {
                    checks.push(self.check(stage, phase, seats, index));
                }
            }
        }
        checks
    }

    /// A cluster that cannot be asked holds up a step only if the step has to change something there.
    fn concerns_lead(&self, stage: &Stage, seat: &Seat) -> bool {
        let has_role = !seat.leaving && [self.lead, self.incumbent].contains(&Some(seat.index));
        if stage.is_up() {
            return has_role || seat.targets.hold_something() || !is_idle(seat);
        }
        has_role && (stage.seat_of(self.lead).is_some() || (stage.site.is_some() && self.at_last_step()))
    }

    fn check<'s>(&self, stage: &'s Stage, phase: Phase, seats: &[&Seat], subject: usize) -> Check<'s> {
        let mut check = Check { cluster: stage.cluster, phase, wait: stage.obstacle(), remark: None };
        for seat in seats {
            if check.wait.is_some() {
                break;
            }
            let strict = Some(seat.index) == self.lead && !seat.leaving && !self.steps_back();
            let outcome = match phase {
                Phase::Installation => installation(self, seat),
                Phase::ContenderCapacity | Phase::IncumbentCapacity => self
                    .members_wait(stage, seat)
                    .map_or_else(|| capacity(seat, strict), |message| Err(Wait::on(message))),
                Phase::ContenderTraffic | Phase::IncumbentTraffic => traffic(seat, strict),
            };
            let named = |message: String| {
                if seat.index == subject {
                    message
                } else {
                    format!("Release {}: {message}", seat.member.name)
                }
            };
            match outcome {
                Ok(remark) => check.remark = remark.map(named).or(check.remark),
                Err(wait) => {
                    check.wait = Some(stage.explain(
                        self.lineage.application.ns(),
                        Wait { message: named(wait.message), ..wait },
                    ))
                }
            }
        }
        check
    }

    /// Whether the evidence is fit to declare a new step: seen after this plan's stamp, from a living agent.
    pub fn evidence_is_current(&self) -> Result<(), &str> {
        let concerned =
            |stage: &&Stage| stage.is_up() && stage.seats.iter().any(|seat| self.concerns_lead(stage, seat));
        let is_current = |stage: &Stage| {
            let is_final = |seat: &Seat| seat.fenced && (!seat.is_provisional() || is_idle(seat));
            stage.seats.iter().all(is_final)
                && stage.site.is_some_and(|site| site.link != Link::Up(Agent::Stopped))
        };
        self.stages
            .iter()
            .filter(concerned)
            .find(|stage| !is_current(stage))
            .map_or(Ok(()), |stage| Err(stage.cluster))
    }
}

impl Stage<'_> {
    /// Why the cluster gives no evidence at all.
    pub fn obstacle(&self) -> Option<Wait> {
        let message = match self.site.map(|site| &site.link) {
            Some(Link::Up(_)) => return None,
            Some(Link::Down(cause)) => format!("the cluster is unreachable: {cause}"),
            Some(Link::Connecting) => "connecting to the cluster".into(),
            None => {
                "no Cluster of this name is joined; join it, or edit the annotation release.clusters".into()
            }
        };
        Some(Wait { reason: UNREACHABLE, ..Wait::on(message) })
    }

    pub fn refusal(&self, namespace: &str) -> Option<String> {
        if self.seats.iter().any(|seat| self.refuses(seat) && seat.goal != Share::default()) {
            return Some(format!(
                "the Cluster's allowedNamespaces leave out {namespace:?}; edit the annotation release.clusters"
            ));
        }
        self.site?.refusal.as_ref().map(|refusal| match refusal {
            Refusal::NoNamespace => {
                format!("the namespace {namespace:?} does not exist there; create it, or run the agent with --create-namespaces")
            }
            Refusal::Other(message) => format!("a target could not be written: {message}"),
        })
    }

    pub fn agent_is_missing(&self) -> bool {
        self.site.is_some_and(|site| matches!(site.link, Link::Up(Agent::Stopped | Agent::Unseen)))
    }

    /// A cause that concerns the whole cluster says more than the target that it holds up.
    fn explain(&self, namespace: &str, mut wait: Wait) -> Wait {
        if let Some(refusal) = self.refusal(namespace) {
            return Wait { stalled: Some("TargetRefused".into()), ..Wait::on(refusal) };
        }
        if self.agent_is_missing() {
            wait.message.push_str(" (the agent is not running there)");
        }
        wait
    }
}

/// Whether it has nothing, gets nothing, and the agent has nothing left to do for it.
fn is_idle(seat: &Seat) -> bool {
    let is_gone = seat.leaving
        && seat.targets.installation.as_ref().is_none_or(|target| target.spec.uninstall)
        && !seat.is_provisional();
    let is_absent = seat.targets.capacity.is_none() && seat.targets.traffic.is_none();
    seat.goal == Share::default()
        && ((is_gone && is_absent)
            || (seat.leaving && seat.targets.is_uninstalled())
            || (capacity(seat, false).is_ok() && traffic(seat, false).is_ok()))
}

/// `Ok` holds a remark, if there is one.
type Outcome = Result<Option<String>, Wait>;

fn installation(rollout: &Rollout, seat: &Seat) -> Outcome {
    if seat.leaving {
        return Ok(None);
    }
    let target = seat
        .targets
        .installation
        .as_deref()
        .ok_or_else(|| Wait::on("the InstallationTarget is being created"))?;
    if rollout.lead == Some(seat.index)
        && target.inventory().is_some()
        && target.spec.phase != rollout.due_phase(seat)
    {
        return Err(Wait::on("hooks and the objects that keep their names have yet to follow the step"));
    }
    let hooks = target.conditions().find(kind::ROLLBACK_HOOKS_DONE).filter(|it| !it.is_true());
    Ok(judge(target, target.is_ready())?.or(hooks.map(|it| it.message.clone())))
}

fn capacity(seat: &Seat, strict: bool) -> Outcome {
    let Some(target) = seat.targets.capacity.as_deref() else { return missing(seat, "CapacityTarget") };
    if target.spec.percent != seat.goal.percent {
        return Err(Wait::on(format!(
            "capacity is at {}% and has yet to move to {}%",
            target.spec.percent, seat.goal.percent
        )));
    }
    if target.spec.provisional && seat.goal.percent == 0 && !runs_nothing(target) {
        return Err(Wait::on("pods that were found running have yet to go"));
    }
    judge(target, if strict { target.is_ready() } else { capacity_is_settled(target) })
}

fn traffic(seat: &Seat, strict: bool) -> Outcome {
    let Some(target) = seat.targets.traffic.as_deref() else { return missing(seat, "TrafficTarget") };
    if target.spec.weight != seat.goal.weight {
        return Err(Wait::on(format!(
            "the weight is {} and has yet to move to {}",
            target.spec.weight, seat.goal.weight
        )));
    }
    let is_current = seat
        .targets
        .capacity
        .as_ref()
        .is_some_and(|capacity| !capacity.is_ready() || saw_the_same_pods(capacity, target));
    judge(target, is_current && if strict { target.is_ready() } else { traffic_is_settled(target) })
}

fn missing(seat: &Seat, kind: &str) -> Outcome {
    if seat.leaving && seat.targets.is_uninstalled() {
        Ok(None)
    } else {
        Err(Wait::on(format!("the {kind} is being created")))
    }
}

fn judge<T: Target>(target: &T, is_met: bool) -> Outcome {
    let complaint = target.complaint();
    if is_met {
        return Ok(complaint
            .filter(|condition| condition.reason != reason::IN_PROGRESS)
            .map(|condition| condition.message.clone()));
    }
    Err(match complaint {
        Some(condition) => {
            let needs_a_person =
                [reason::CHART_ERROR, reason::DEPLOYMENT_STUCK].contains(&condition.reason.as_str());
            Wait { stalled: needs_a_person.then(|| condition.reason.clone()), ..Wait::on(&condition.message) }
        }
        None => Wait::on(format!("the agent has yet to report on the {}", T::kind(&()))),
    })
}
