//! An Application's Releases in order, together with those of which only targets are left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use slipway_api::condition::reason;
use slipway_api::meta::join;
use slipway_api::{
    Application, DeletionPolicy, InstallationTarget, Meta, Record, Release, Target, annotation,
};

use crate::evidence::may_hold_something;
use crate::relocations::Relocations;
use crate::rollback::Rollback;
use crate::waves::Waves;
use crate::{Snapshot, Targets};

/// A Release, or a *remnant*: targets whose Release was lost with an earlier management cluster.
#[derive(Debug, Default)]
pub struct Member<'a> {
    pub name: &'a str,
    /// `None` for a remnant.
    pub release: Option<&'a Arc<Release>>,
    /// -1 if nothing says.
    pub generation: i64,
    /// False again once a hold has withdrawn it.
    pub complete: bool,
    /// It was deleted, and the deletion counts.
    pub deleted: bool,
    /// Its targets, by reachable cluster.
    pub targets: BTreeMap<&'a str, &'a Targets>,
    /// For a remnant: the newest record on its targets.
    pub record: Option<Record>,
    /// The clusters that it should run in.
    pub chosen: BTreeSet<&'a str>,
    /// The clusters that may hold its targets.
    pub placed: BTreeSet<&'a str>,
    pub relocations: Relocations<'a>,
    pub waves: Waves<'a>,
    /// It is aborted, and there is an incumbent to go back to.
    pub withdrawn: bool,
    /// The held rollback that goes back past it. That counts as an abort.
    pub hold: Option<Rollback>,
}

/// Oldest first.
pub struct Lineage<'a> {
    pub application: &'a Arc<Application>,
    pub members: Vec<Member<'a>>,
}

/// Whose a Release is. Names do not settle that: a restored Release names an owner that is gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Ownership {
    Ours,
    Nobody,
    /// The garbage collector is about to delete it.
    Foreign,
}

pub fn ownership(release: &Release, application: Option<&Application>) -> Ownership {
    match release.owner("Application") {
        None => Ownership::Nobody,
        Some(owner) if application.is_some_and(|application| application.uid() == owner.uid) => {
            Ownership::Ours
        }
        Some(_) => Ownership::Foreign,
    }
}

/// Whether the Application is going and its workloads are to stay.
pub fn is_orphaning(snapshot: &Snapshot, application: &Application) -> bool {
    let by_policy = application.spec.deletion_policy == Some(DeletionPolicy::Orphan);
    // `kubectl delete --cascade=orphan` adds this finalizer, and then strips the owner references.
    let by_cascade = application.has_finalizer("orphan")
        || snapshot.releases.iter().any(|release| ownership(release, Some(application)) != Ownership::Ours);
    snapshot.api_removed || (application.is_terminating() && (by_policy || by_cascade))
}

impl<'a> Lineage<'a> {
    pub fn of(snapshot: &'a Snapshot, application: &'a Arc<Application>) -> Self {
        let mut found: BTreeMap<&str, BTreeMap<&str, &Targets>> = BTreeMap::new();
        for (cluster, site) in &snapshot.sites {
            for (name, targets) in &site.targets {
                found.entry(name).or_default().insert(cluster, targets);
            }
        }
        let accepted = application.annotation_list(annotation::ACCEPTED_DELETIONS);
        let counts = |uid: &str| application.is_terminating() || accepted.contains(uid);

        let mut members = Vec::new();
        for release in &snapshot.releases {
            let targets = found.remove(release.name()).unwrap_or_default();
            let (chosen, placed) = (release.chosen_clusters(), release.placed_clusters());
            let recorded = || newest_record(&targets).map(|record| record.generation.into());
            members.push(Member {
                name: release.name(),
                release: Some(release),
                generation: release.generation().or_else(recorded).unwrap_or(-1),
                complete: release.is_complete(),
                deleted: release.is_terminating() && counts(release.uid()),
                record: None,
                relocations: Relocations::of(release),
                waves: Waves::default(),
                withdrawn: false,
                hold: None,
                // Until a new choice is made and placed, which a block can delay, it stays where it is.
                chosen: if chosen.is_empty() || !chosen.is_subset(&placed) { placed.clone() } else { chosen },
                placed,
                targets,
            });
        }
        for (name, targets) in found {
            let mut remnant = Member::remnant(name, targets);
            remnant.deleted = counts(remnant.record.as_ref().map_or("", |record| &record.uid));
            members.push(remnant);
        }
        // Two racing creations can share a generation. The one that the template asks for is the newer.
        let asked_for = |member: &Member| {
            member.release.is_some_and(|r| r.spec.environment.same_as(&application.spec.template))
        };
        members.sort_by(|a, b| {
            let rank = |member: &Member| (member.generation, member.release.is_some());
            rank(a).cmp(&rank(b)).then_with(|| asked_for(a).cmp(&asked_for(b))).then(a.name.cmp(b.name))
        });
        apply_holds(&mut members);
        let mut has_incumbent = false;
        for member in &mut members {
            member.waves = Waves::of(member, snapshot);
            member.withdrawn = has_incumbent && member.is_aborted();
            has_incumbent |= member.complete && !member.deleted;
        }
        Self { application, members }
    }

    /// The Releases, oldest first.
    pub fn releases(&self) -> impl DoubleEndedIterator<Item = (&Member<'a>, &'a Arc<Release>)> + Clone {
        self.members.iter().filter_map(|member| Some((member, member.release?)))
    }

    /// The newest remnant that runs and is newer than `generation`. Until a Release takes it over or
    /// succeeds it, the older Releases know less than the clusters do.
    pub fn remnant_ahead_of(&self, generation: Option<i64>) -> Option<&Member<'a>> {
        self.members.iter().rev().find(|member| {
            member.release.is_none()
                && !member.deleted
                && Some(member.generation) > generation
                && member.targets.values().any(|targets| may_hold_something(targets))
        })
    }

    /// The newest complete member that is older than the one at `index`.
    pub fn incumbent_of(&self, index: usize) -> Option<usize> {
        self.members[..index].iter().rposition(|member| member.complete && !member.deleted)
    }

    /// Whether history has no room for the member at `index`, given the contender's place.
    pub fn is_surplus(&self, index: usize, contender: usize) -> bool {
        let newer = self.members.get(index + 1..contender).unwrap_or_default();
        let kept_before_it = newer.iter().filter(|member| member.complete && !member.deleted).count();
        index != contender
            && (!self.members[index].complete || kept_before_it >= self.application.history_limit())
            && !self.may_have_members(index, contender)
    }

    /// Until a stateful Release completes, members may still run what a superseded one gave them.
    pub fn may_have_members(&self, index: usize, contender: usize) -> bool {
        let is_stateful = |member: &Member| member.is_stateful() && !member.deleted && !member.withdrawn;
        index < contender
            && is_stateful(&self.members[index])
            && !self.members[contender].complete
            && !self.members[..contender].iter().any(|member| member.complete && is_stateful(member))
    }
}

/// A hold takes its Release, and all back to the one that it names. If that has gone, it returns to the incumbent.
fn apply_holds(members: &mut [Member]) {
    for index in 0..members.len() {
        let Some(hold) = members[index].release.and_then(|it| Rollback::holding(it)) else { continue };
        let usable = || (0..index).rev().filter(|it| members[*it].complete && !members[*it].deleted);
        let Some(to) = usable().find(|it| members[*it].name == hold.to).or(usable().next()) else { continue };
        let hold = Rollback { to: members[to].name.into(), ..hold };
        for member in members[to + 1..=index].iter_mut().filter(|it| it.release.is_some()) {
            (member.complete, member.hold) = (false, Some(hold.clone()));
        }
    }
}

/// A drain or a failover makes no new revision. Where records of one differ, the clusters of all of them count.
fn newest_record(targets: &BTreeMap<&str, &Targets>) -> Option<Record> {
    let records = Vec::from_iter(targets.values().filter_map(|targets| targets.record()));
    let newest = Record::newest(records.iter().cloned())?;
    let all = |list: fn(&Record) -> &str| {
        let peers = records.iter().filter(|it| (&it.uid, it.revision) == (&newest.uid, newest.revision));
        join(peers.flat_map(|it| list(it).split(',')).filter(|entry| !entry.is_empty()))
    };
    Some(Record { clusters: all(|it| &it.clusters), waves: all(|it| &it.waves), ..newest })
}

impl<'a> Member<'a> {
    fn remnant(name: &'a str, targets: BTreeMap<&'a str, &'a Targets>) -> Self {
        let record = newest_record(&targets);
        // A late write can leave a target where nothing was ever rendered, and so nothing can run.
        let cannot_run = |target: &InstallationTarget| {
            target.spec.chart.name.is_empty()
                && target.complaint().is_some_and(|condition| condition.reason == reason::CHART_ERROR)
        };
        let staying = |targets: &Targets| {
            !targets.installation.as_ref().is_some_and(|target| target.spec.uninstall || cannot_run(target))
        };
        Self {
            name,
            release: None,
            relocations: Relocations::default(),
            waves: Waves::default(),
            withdrawn: false,
            hold: None,
            generation: record.as_ref().map_or(-1, |record| record.generation.into()),
            complete: record.as_ref().is_some_and(|record| record.complete),
            deleted: false,
            chosen: targets
                .iter()
                .filter(|(_, targets)| staying(targets))
                .map(|(cluster, _)| *cluster)
                .collect(),
            placed: targets.keys().copied().collect(),
            targets,
            record,
        }
    }

    pub fn is_aborted(&self) -> bool {
        self.hold.is_some() || (!self.complete && self.release.is_some_and(|release| release.spec.aborted))
    }

    /// Whether its own step has brought it to this one of its clusters.
    pub fn has_reached(&self, cluster: &str) -> bool {
        !self.withdrawn
            && self.release.is_none_or(|it| self.waves.step_in(cluster, it.spec.target_step).is_some())
    }

    /// The annotation says so while the clusters cannot.
    pub fn is_stateful(&self) -> bool {
        self.release.is_some_and(|release| release.annotation(annotation::STATEFUL).is_some())
            || self.targets.values().any(|targets| targets.is_stateful())
    }

    pub fn holds_something(&self) -> bool {
        self.targets.values().any(|targets| targets.hold_something())
    }

    pub fn hash(&self) -> Option<&'a str> {
        match self.release {
            Some(release) => release.label(slipway_api::label::RELEASE_HASH),
            None => self.targets.values().find_map(|targets| targets.hash()),
        }
    }
}
