//! The release process as users meet it: both webhooks, gates, shared Strategies and blocks.

use std::sync::Arc;

use slipway_api::{
    Application, Approval, ClusterMatch, Meta, MetaMut, OnceState, Release, RolloutBlock, SharedStrategy,
    Span, Write, annotation,
};
use slipway_plan::management::observe::snapshot::Snapshot;
use slipway_plan::management::permit::admission::{Guarded, Request, review, review_release};
use slipway_plan::management::permit::stamps::Actor;
use slipway_plan::present::steering;
use slipway_plan::present::summary::Subject;

use crate::event::{APPLICATION, Event, FAILOVER, Move};
use crate::judge::Verdict;
use crate::template::{HOOK, Template, clusters_in};
use crate::world::World;

/// The first makes every change.
const PEOPLE: [&str; 3] = ["author", "reviewer", "second reviewer"];

impl World {
    fn passes_blocks<K: Guarded>(&self, write: &Write<K>) -> Option<()> {
        let request = match write {
            Write::Create(object) => Request::Create(object),
            Write::Update { from, to } | Write::Status { from, to } => {
                Request::Update { old: &**from, new: to }
            }
            Write::Delete(object) => Request::Delete(&**object),
        };
        review(&request, &self.management.blocks.all(), self.now).ok()
    }

    /// The author's write, if the webhooks let it through.
    pub fn submit_application(&self, mut write: Write<Application>) -> Option<()> {
        let rules = self.management.rules.borrow();
        let actor = Actor { user: PEOPLE[0], groups: &[], key: rules.key.as_ref()?, now: self.now };
        match &mut write {
            Write::Create(new) => actor.stamp_application(None, new),
            Write::Update { from, to } => actor.stamp_application(Some(from), to),
            _ => {}
        }
        self.passes_blocks(&write)?;
        self.management.applications.apply(write);
        Some(())
    }

    pub fn submit(&self, write: Write<Release>) -> Option<()> {
        self.submit_as(PEOPLE[0], write)
    }

    fn submit_as(&self, user: &str, mut write: Write<Release>) -> Option<()> {
        let (management, application) = (&self.management, self.management.application());
        let policy = management.rules.borrow().policy(application.as_deref());
        let with = |release: &Release| Snapshot {
            application: application.clone(),
            releases: vec![Arc::new(release.clone())],
            clusters: management.clusters.all()[..].into(),
            policy: policy.clone(),
            ..Snapshot::default()
        };
        if let Write::Update { from, to } = &mut write {
            let actor = Actor { user, groups: &[], key: policy.key.as_ref()?, now: self.now };
            actor.stamp_release(&with(from), to).ok()?;
            review_release(&with(to), Some(from)).ok()?;
        }
        self.passes_blocks(&write)?;
        management.releases.apply(write);
        Some(())
    }

    pub fn approve(&mut self, number: u8) -> Option<&'static str> {
        let (person, owned) = (usize::from(number % 3), self.management.owned());
        let release =
            owned.iter().rfind(|it| !it.is_terminating() && it.gates().iter().any(|it| it.missing > 0))?;
        let subject = Subject::new(self.management.application()?, owned.clone(), Vec::new());
        let (_, step) = steering::next_gate(&subject, Some(release.name())).ok()?;
        self.submit_as(PEOPLE[person], steering::approve(&subject, release.name(), step, self.now).ok()?)?;
        self.judge.process.approved.extend((person > 0).then(|| release.spec.environment.hash()));
        Some("move: approve")
    }

    pub fn bypass_webhook(&self) -> Option<&'static str> {
        let contender =
            self.management.contender().filter(|it| it.gates().iter().any(|it| it.missing > 0))?;
        let last = contender.spec.environment.strategy.last_index();
        self.management.releases.apply(Write::update(&contender, |it| it.spec.target_step = last)?);
        Some("move: pass a gate while the webhook is down")
    }

    pub fn guard(&mut self, bits: u8) -> &'static str {
        for cluster in self.management.clusters.all().iter() {
            let approval = clusters_in(bits).any(|name| name == cluster.name()).then(Approval::default);
            self.management.clusters.edit(cluster, |it| it.spec.approval = approval);
        }
        self.wake(0);
        "move: give Clusters a gate"
    }

    pub fn share_strategy(&self, template: Template) {
        let (name, mut rules) = (template.strategy_name(), self.management.rules.borrow_mut());
        let shared = || Arc::new(SharedStrategy::new(&name, template.strategy()));
        rules.strategies.entry(name.clone()).or_insert_with(shared);
    }

    pub fn rename_steps(&mut self) -> &'static str {
        for shared in self.management.rules.borrow_mut().strategies.values_mut() {
            Arc::make_mut(shared).spec.steps.iter_mut().for_each(|step| step.name.push('x'));
        }
        self.wake(0);
        "move: edit the shared Strategies"
    }

    pub fn block(&self, is_timed: bool, cluster: Option<&str>) -> Option<()> {
        let mut block = RolloutBlock::new("block", Default::default());
        block.metadata.namespace = Some(APPLICATION.into());
        let minute = |ahead: u32| (self.now + FAILOVER * ahead).strftime("%F %R").to_string();
        block.spec.during.extend(is_timed.then(|| Span { from: Some(minute(1)), to: minute(3) }));
        block.spec.time_zone = Some("UTC".into());
        block.spec.clusters =
            cluster.map(|it| ClusterMatch { names: vec![it.into()], ..ClusterMatch::default() });
        self.management
            .blocks
            .all()
            .is_empty()
            .then(|| _ = self.management.blocks.apply(Write::Create(block)))
    }

    /// Does what the statuses ask people for, and lets the programs go on.
    pub fn do_what_is_asked(&mut self) -> Verdict {
        loop {
            self.play(Event::Settle { seed: 0 })?;
            let has_approved = [1, 2].into_iter().any(|person| self.approve(person).is_some());
            if !has_approved && self.skip_lost_hook().is_none() {
                return Ok(());
            }
            self.log.tell(|| "a person does what is asked".into());
            self.judge.after_move(Move::Approve(0), &self.management, &self.clusters);
        }
    }

    /// The cluster that was to run it has lost the Release since.
    fn skip_lost_hook(&self) -> Option<()> {
        let installed = |name: &str, cluster: &str| {
            let cluster = self.clusters.iter().find(|it| it.name == cluster)?;
            cluster.installations.find(|it| it.name() == name && !it.spec.uninstall)
        };
        let is_stuck = |release: &Release| {
            let targets = self.clusters.iter().filter_map(|it| installed(release.name(), it.name));
            let mut runs = targets.flat_map(|it| it.spec.once.clone()).flat_map(|it| it.runs);
            runs.any(|it| {
                it.state == OnceState::Elsewhere && installed(release.name(), &it.cluster).is_none()
            })
        };
        let stuck = self.management.releases.find(is_stuck)?;
        self.submit(Write::update(&stuck, |it| it.annotate(annotation::HOOK_SKIP, HOOK))?)
    }
}
