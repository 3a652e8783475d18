//! Which cluster runs a `once` hook.

use std::sync::Arc;

use slipway_api::{Hooks, ONCE_FEATURE, OnceState, OnceStatus};

use super::*;

const RUN: &str = "pre/migrate";

impl Bench {
    fn with_once_hook(agents_that_know_it: &[&str]) -> Self {
        let mut bench = Self::with_v1(BOTH);
        for name in agents_that_know_it {
            bench.cluster(name).status.get_or_insert_default().agent_features = vec![ONCE_FEATURE.into()];
        }
        bench.edit("v2", BOTH).application().spec.template.hooks =
            Some(Hooks { once: vec!["migrate".into()] });
        bench.run();
        bench
    }

    fn report_hook(&mut self, cluster: &str, is_done: bool) -> &mut Self {
        let target = Arc::make_mut(self.targets(cluster, "v2").installation.as_mut().unwrap());
        let once = OnceStatus {
            reached: (!is_done).then(|| RUN.into()),
            done: Vec::from_iter(is_done.then(|| RUN.into())),
        };
        target.status.as_mut().unwrap().once = Some(once);
        self.run();
        self
    }

    fn told(&mut self, cluster: &str) -> String {
        let once = self.targets(cluster, "v2").installation.as_ref().unwrap().spec.once.clone().unwrap();
        once.runs.iter().map(|it| format!("{:?} {}", it.state, it.cluster)).collect()
    }
}

#[test]
fn the_first_cluster_to_reach_it_runs_it_whatever_befalls_mgmt() {
    for is_rebuilt in [false, true] {
        let mut bench = Bench::with_once_hook(BOTH);
        bench.report_hook("us", false).forget(if is_rebuilt { &["v1", "v2"] } else { &[] }).run();
        bench.report_hook("eu", false);
        assert_eq!([bench.told("eu"), bench.told("us")], ["Elsewhere us", "Here us"]);
        assert_eq!(bench.report_hook("us", true).told("eu"), "Done us");
    }
}

#[test]
fn after_a_rebuild_it_waits_for_each_cluster_that_may_have_run_it() {
    let mut bench = Bench::with_once_hook(BOTH);
    let mut hidden = bench.report_hook("us", true).site("us").clone();
    bench.site("eu").targets.retain(|_, it| it.percent() > 10);
    bench.cut_off("us").forget(&["v1", "v2"]).run();
    assert_eq!(bench.report_hook("eu", false).told("eu"), "");
    std::mem::swap(bench.site("us"), &mut hidden);
    bench.run();
    assert_eq!(bench.told("eu"), "Done us");
}

#[test]
fn an_agent_that_would_run_it_anyway_gets_nothing() {
    let mut bench = Bench::with_once_hook(EU);
    assert_eq!(bench.site("us").targets.len(), 1);
    bench.says("v2", "the agent there does not know hooks.once");
}

#[test]
fn a_lost_rollback_that_never_got_past_its_hook_is_no_incumbent() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.roll_back("v1", false).unwell.push(("eu", "v1"));
    bench.run();
    let mut targets = bench.site("eu").targets.values_mut();
    let rollback = targets.find(|it| it.record().is_some_and(|it| it.won)).unwrap();
    Arc::make_mut(rollback.installation.as_mut().unwrap()).status.as_mut().unwrap().once =
        Some(OnceStatus { reached: Some(RUN.into()), done: Vec::new() });
    bench.snapshot.releases.clear();
    let moves = bench.edit("v3", EU).run();
    assert!(moves.contains("eu v3 weight 1, eu v2 weight 9"), "{moves}");
}

#[test]
fn a_success_outlasts_the_loss_of_the_release_and_of_every_installation_target() {
    let mut bench = Bench::with_once_hook(BOTH);
    bench.report_hook("us", true);
    for cluster in BOTH {
        bench.targets(cluster, "v2").installation = None;
    }
    bench.forget(&["v1", "v2"]).run();
    assert!(BOTH.iter().all(|cluster| bench.told(cluster).starts_with("Done")));
}

#[test]
fn a_cluster_counts_as_heard_only_with_what_it_says_of_the_hook() {
    let mut bench = Bench::with_once_hook(BOTH);
    let mut hidden = bench.report_hook("us", true).site("us").clone();
    bench.site("eu").targets.retain(|_, it| it.percent() > 10);
    bench.cut_off("us").forget(&["v1", "v2"]).run();
    std::mem::swap(bench.site("us"), &mut hidden);
    bench.plan_releases_once();
    bench.cut_off("us").run();
    assert_eq!(bench.report_hook("eu", false).told("eu"), "Done us");
}

#[test]
fn a_target_that_is_made_again_lets_it_start_only_in_a_second_write() {
    let mut bench = Bench::with_once_hook(BOTH);
    bench.report_hook("us", false).targets("us", "v2").installation = None;
    let plan = crate::management::rollout::plan(&bench.seen(), &Default::default(), bench.now);
    let told = plan.targets["us"].iter().filter_map(|write| match write {
        TargetWrite::Installation(write) => Some(write.object().spec.once.as_ref()?.runs[0].state),
        _ => None,
    });
    assert_eq!(Vec::from_iter(told), [OnceState::Elsewhere]);
    bench.run();
    assert_eq!(bench.told("us"), "Here us");
}

#[test]
fn a_cluster_that_the_release_leaves_is_not_told_to_run_it() {
    let mut bench = Bench::with_once_hook(BOTH);
    bench.silent.push("us");
    bench.release("v2").annotate(annotation::CLUSTERS, "eu");
    bench.run();
    bench.report_hook("us", false).report_hook("eu", false);
    assert_eq!(bench.told("eu"), "Here eu");
}

#[test]
fn idle_targets_that_alone_know_of_its_success_stay_until_their_release_is_back() {
    let mut bench = Bench::with_once_hook(BOTH);
    bench.report_hook("us", true).skip("us", false).run();
    let targets = bench.targets("us", "v2");
    targets.capacity.iter_mut().for_each(|it| Arc::make_mut(it).spec.percent = 0);
    targets.traffic.iter_mut().for_each(|it| Arc::make_mut(it).spec.weight = 0);
    bench.forget(&["v1", "v2"]).snapshot.blocks.push(block("retail", "freeze"));
    let moves = bench.run();
    assert!(!moves.contains("us v2 uninstall"), "{moves}");
}

#[test]
fn a_rebuild_before_the_first_pod_brings_back_the_release_that_has_begun_it() {
    for (is_done, told) in [(false, "Here us"), (true, "Done us")] {
        let mut bench = Bench::with_once_hook(BOTH);
        let name = bench.report_hook("us", is_done).release("v2").metadata.name.clone();
        for cluster in BOTH {
            let targets = bench.targets(cluster, "v2");
            targets.capacity.iter_mut().for_each(|it| Arc::make_mut(it).spec.percent = 0);
            targets.traffic.iter_mut().for_each(|it| Arc::make_mut(it).spec.weight = 0);
        }
        bench.forget(&["v1", "v2"]).run();
        assert_eq!((bench.release("v2").metadata.name.clone(), bench.told("us")), (name, told.into()));
    }
}
