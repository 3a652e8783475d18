//! A drain or a failover meets a Release that never completed, and that a later one has superseded.

use std::sync::Arc;

use slipway_api::{Failover, Meta, MetaMut, annotation};

use super::placement::UP;
use crate::management::observe::sight::Blindness;
use crate::management::rollout;
use crate::testing::fixtures::Bench;

impl Bench {
    /// `v1` has not completed, and is half way in `eu`.
    fn unfinished_with_spare() -> Self {
        let mut bench = Self::with_v1(&["eu"]);
        bench.delete("v1").run();
        bench.step("v1", 1).run();
        bench.join("spare").link("eu", UP).link("us", UP).run();
        bench
    }

    /// So that `eu` stays the first choice.
    fn close_spare(&mut self, is_closed: bool) -> &mut Self {
        self.cluster("spare").spec.scheduler.get_or_insert_default().unschedulable = Some(is_closed);
        self
    }
}

#[test]
fn a_release_that_was_superseded_before_it_ran_gets_no_pods_in_a_replacement() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.silent.push("eu");
    bench.join("spare").edit("v2", &["eu"]).run();
    bench.release("v2").annotate(annotation::CLUSTERS, "eu,spare");
    bench.release("v2").annotate(annotation::PLACED, "eu,spare");
    bench.release("v2").annotate(annotation::RELOCATIONS, "spare=eu");
    bench.site("eu").targets.retain(|_, targets| targets.percent() == 100);
    assert!(!bench.edit("v3", &["eu"]).run().contains("v2 100%"));
}

#[test]
fn a_drain_waits_for_what_may_stand_in_while_the_cluster_cannot_be_seen() {
    let mut bench = Bench::unfinished_with_spare();
    bench.close_spare(true).edit("v2", &["eu"]).run();
    bench.silent.push("eu");
    bench.site("eu").blindness = Some(Blindness::Unreachable("its watch fails".into()));
    bench.close_spare(false).drain("eu");
    let plan = rollout::plan(&bench.seen(), &Default::default(), bench.now);
    assert!(plan.releases.iter().all(|it| !it.object().chosen_clusters().contains("spare")));
}

#[test]
fn a_superseded_release_is_not_filled_further_when_its_target_is_lost() {
    let mut bench = Bench::unfinished_with_spare();
    bench.unwell.push(("spare", "v1"));
    bench.drain("eu").run();
    Arc::make_mut(bench.targets("spare", "v1").traffic.as_mut().unwrap()).spec.weight = 1;
    bench.silent.push("spare");
    bench.edit("v2", &["eu"]).run();
    Arc::make_mut(bench.targets("eu", "v1").capacity.as_mut().unwrap()).spec.percent = 100;
    bench.targets("spare", "v1").capacity = None;
    bench.run();
    assert!(bench.targets("spare", "v1").percent() <= 50);
}

#[test]
fn a_superseded_release_leaves_a_failed_replacement_though_it_still_serves_where_it_came_from() {
    let mut bench = Bench::unfinished_with_spare();
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.unwell.extend([("spare", "v1"), ("third", "v1")]);
    bench.drain("eu").run();
    let held = bench.join("third").lose("spare");
    bench.wait(60).run();
    assert_eq!(bench.release("v1").annotation(annotation::RELOCATIONS), Some("third=eu,third=spare"));
    *bench.site("spare") = held;
    bench.link("spare", UP).edit("v2", &["eu"]).run();
    bench.says("v2", "Ready True");
}

#[test]
fn it_starts_in_no_replacement_and_serves_on_until_its_successor_takes_over() {
    let mut bench = Bench::unfinished_with_spare();
    bench.silent.push("spare");
    bench.drain("eu").run();
    bench.site("spare").targets.clear();
    bench.edit("v2", &["eu"]).cut_off("spare").run();
    bench.silent.clear();
    let moves = bench.link("spare", UP).run();
    assert!(moves.contains("spare v2 10%") && !moves.contains("spare v1"), "{moves}");
    assert!(bench.targets("eu", "v1").weight() > 0);
    bench.step("v2", 2).run();
    assert!(bench.site("eu").targets.is_empty());
}

#[test]
fn an_edit_of_its_list_waits_until_it_leads_again() {
    let mut bench = Bench::unfinished_with_spare();
    bench.close_spare(true).edit("v2", &["eu"]).run();
    bench.release("v1").annotate(annotation::CLUSTERS, "eu,us");
    bench.run();
    assert!(bench.site("us").targets.is_empty());
    bench.says("v1", "Scheduled False Superseded");
    assert!(bench.delete("v2").run().contains("us v1 50%"));
}
