//! Drains and failovers.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;
use slipway_api::{Cluster, ClusterSpec, Failover, Meta, MetaMut, Total, annotation};

use crate::management::observe::health;
use crate::management::observe::health::Agent;
use crate::management::observe::health::Link;
use crate::management::observe::targets::Targets;
use crate::management::rollout;
use crate::testing::fixtures::Site;
use crate::testing::fixtures::{Act, Bench, block, texts};

pub(super) const UP: Link = Link::Up(Agent::Running);

impl Bench {
    /// `v2` is half way in `eu`, and the Application fails over after a minute. `spare` could replace `eu`.
    fn with_spare() -> Self {
        let mut bench = Self::with_v2_at(1, &["eu"]);
        bench.application().spec.failover = Some(Failover { after: "1m".into() });
        bench.join("spare").link("eu", UP).link("us", UP).run();
        bench
    }

    pub(super) fn join(&mut self, name: &str) -> &mut Self {
        let cluster =
            Arc::new(Cluster::new(name, ClusterSpec { region: "eu".into(), ..ClusterSpec::default() }));
        self.snapshot.clusters = self.snapshot.clusters.iter().cloned().chain([cluster]).collect();
        self.sites.insert(name.into(), Site::default());
        self.link(name, UP)
    }

    pub(super) fn cluster(&mut self, name: &str) -> &mut Cluster {
        let mut clusters = Arc::make_mut(&mut self.snapshot.clusters).iter_mut();
        Arc::make_mut(clusters.find(|cluster| cluster.name() == name).expect("a Cluster"))
    }

    pub(super) fn link(&mut self, name: &str, link: Link) -> &mut Self {
        let (health, now) = (health::Health { link: link.clone(), ..Default::default() }, self.now);
        let cluster = self.cluster(name);
        if let Some(write) = health::status(&Arc::new(cluster.clone()), &health, now) {
            *cluster = write.object().clone();
        }
        self.site(name).link = link;
        self
    }

    /// Returns what the cluster goes on holding.
    pub(super) fn lose(&mut self, name: &str) -> Site {
        let site = std::mem::take(self.site(name));
        self.link(name, Link::Down("no route".into()));
        site
    }

    pub(super) fn drain(&mut self, name: &str) -> &mut Self {
        self.cluster(name).spec.scheduler.get_or_insert_default().drain = Some(true);
        self
    }

    pub(super) fn clusters_of(&mut self, image: &str) -> String {
        self.release(image).annotation(annotation::CLUSTERS).unwrap_or_default().into()
    }
}

const FILLED: &str = "spare v1 50%, spare v1 weight 50, spare v2 50%, spare v2 weight 50";
const EMPTIED: &str = "eu v2 weight 0, eu v1 weight 0";

#[test]
fn a_drained_cluster_is_emptied_only_after_its_replacement_is_filled() {
    for is_blocked in [false, true] {
        let mut bench = Bench::with_spare();
        bench.snapshot.blocks.extend(is_blocked.then(|| block("retail", "freeze")));
        bench.unwell.push(("spare", "v2"));
        assert_eq!(bench.drain("eu").run(), FILLED);
        assert!(
            texts(bench.application().conditions()).contains("Relocating True Filling spare is being filled")
        );
        bench.unwell.clear();
        assert!(bench.run().starts_with(EMPTIED));
        assert_eq!([bench.clusters_of("v1"), bench.clusters_of("v2")], ["spare", "spare"]);
        assert!(bench.site("eu").targets.is_empty());
        assert!(!texts(bench.application().conditions()).contains("Relocating"));
    }
}

#[test]
fn the_contender_does_not_wait_for_an_incumbent_that_cannot_rise_without_it() {
    let mut bench = Bench::with_spare();
    bench.silent.push("spare");
    assert_eq!(bench.drain("eu").run(), "spare v1 50%, spare v1 weight 50");
    Arc::make_mut(bench.targets("spare", "v1").traffic.as_mut().unwrap()).spec.weight = 0;
    bench.silent.clear();
    assert!(bench.run().contains(EMPTIED));
}

#[test]
fn a_drain_waits_for_whoever_takes_over_what_the_step_gives_up() {
    let cases: [(Act, &str); 3] = [
        (|b| _ = b.drain("eu").step("v2", 2), "v2"),
        (|b| _ = b.drain("eu").step("v2", 0), "v1"),
        (|b| _ = b.drain("eu").delete("v2"), "v1"),
    ];
    for (act, unwell) in cases {
        let mut bench = Bench::with_spare();
        bench.unwell.push(("spare", unwell));
        act(&mut bench);
        bench.run();
        assert_eq!(bench.clusters_of("v1"), "eu,spare");
        assert!(bench.targets("eu", "v1").percent() >= 50);
        bench.unwell.clear();
        bench.run();
        assert!(bench.site("eu").targets.is_empty());
    }
}

#[test]
fn a_drain_keeps_the_incumbent_while_the_contender_fails_elsewhere() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.join("spare").unwell.extend([("us", "v2"), ("spare", "v1")]);
    bench.edit("v2", &["us"]).run();
    bench.step("v2", 2).run();
    assert_eq!(bench.drain("eu").run(), "spare v1 100%, spare v1 weight 100");
}

#[test]
fn a_drain_that_is_called_off_gives_its_replacement_up() {
    let mut bench = Bench::with_spare();
    bench.unwell.push(("spare", "v2"));
    bench.drain("eu").run();
    bench.cluster("eu").spec.scheduler = None;
    assert!(!bench.run().contains("eu "));
    assert_eq!([bench.clusters_of("v1"), bench.clusters_of("v2")], ["eu", "eu"]);
    assert!(bench.site("spare").targets.is_empty());
}

#[test]
fn a_replacement_whose_values_give_fewer_pods_empties_nothing() {
    let mut bench = Bench::with_spare();
    bench.silent.push("eu");
    let capacity = Arc::make_mut(bench.targets("eu", "v1").capacity.as_mut().unwrap());
    capacity.status.as_mut().unwrap().desired_replicas = Some(20);
    assert_eq!(bench.drain("eu").run(), FILLED);
    let said = texts(bench.release("v2").conditions());
    assert!(
        said.contains("ReplacementSmaller") && said.contains("5 pods in spare where it had 20"),
        "{said}"
    );
}

#[test]
fn the_incumbent_fails_over_to_where_the_contender_has_gone() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.join("spare").link("us", UP).lose("eu");
    bench.edit("v2", &["eu"]).run();
    bench.wait(60).run();
    assert_eq!([bench.clusters_of("v1"), bench.clusters_of("v2")], ["spare", "spare"]);
    assert_eq!(bench.targets("spare", "v1").percent(), 90);
}

#[test]
fn a_cluster_that_is_being_replaced_replaces_no_other() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.join("second").join("spare").link("eu", UP).link("us", UP);
    bench.release("v1").annotate(annotation::CLUSTERS, "eu,second");
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.run();
    bench.unwell.push(("spare", "v1"));
    let held = bench.lose("eu");
    bench.wait(60).run();
    *bench.site("eu") = held;
    assert_eq!(bench.link("eu", UP).drain("second").run(), "");
    assert_eq!(bench.clusters_of("v1"), "second,spare");
}

#[test]
fn nothing_moves_without_a_fit_replacement() {
    let cases: [(Act, &str); 5] = [
        (|b| _ = b.drain("eu").drain("spare"), "NoReplacement eu is drained"),
        (|b| _ = b.drain("eu").link("spare", Link::Up(Agent::Stopped)), "NoReplacement"),
        (
            |b| b.drain("eu").cluster("spare").spec.allowed_namespaces = vec!["other-*".into()],
            "NoReplacement",
        ),
        (|b| _ = (b.lose("eu"), b.drain("spare").wait(60)), "NoReplacement eu is unreachable"),
        (|b| _ = (b.lose("eu"), b.lose("us"), b.wait(600)), "FleetUnreachable"),
    ];
    for (act, said) in cases {
        let mut bench = Bench::with_spare();
        act(&mut bench);
        assert_eq!((bench.run(), bench.clusters_of("v2")), (String::new(), "eu".into()), "{said}");
        assert!(
            texts(bench.release("v2").conditions()).contains(&format!("Relocating False {said}")),
            "{said}"
        );
    }
}

#[test]
fn a_failed_cluster_is_replaced_on_time_at_its_size_and_cleaned_up_when_it_returns() {
    let mut bench = Bench::with_spare();
    let ran = vec![Total { component: "web".into(), replicas: 16 }];
    let held = bench.lose("eu");
    bench.release("v1").status.as_mut().unwrap().placements[0].autoscaled.clone_from(&ran);
    assert_eq!(bench.wait(59).run(), "");
    bench.unwell.push(("spare", "v2"));
    assert_eq!(bench.wait(1).run(), FILLED);
    assert_eq!(bench.targets("spare", "v1").capacity.as_ref().unwrap().spec.inherited, ran);

    *bench.site("eu") = held;
    assert_eq!(bench.link("eu", UP).run(), "");
    bench.unwell.clear();
    assert!(bench.run().starts_with(EMPTIED));
    assert!(bench.site("eu").targets.is_empty());
}

#[test]
fn the_failover_clock_starts_again_after_a_fault_of_ours() {
    let recoveries: [Act; 2] = [|b| _ = b.link("us", UP), |b| b.snapshot.probing_since = Some(b.now)];
    for (recover, also_lost) in recoveries.into_iter().zip([Some("us"), None]) {
        let mut bench = Bench::with_spare();
        ["eu"].into_iter().chain(also_lost).for_each(|name| _ = bench.lose(name));
        recover(bench.wait(600));
        assert_eq!(bench.wait(59).run(), "");
        assert_eq!(bench.wait(1).run(), FILLED);
    }
}

#[test]
fn data_is_not_left_behind_unasked() {
    let cases: [(Act, &str, &str); 3] = [
        (|b| _ = b.drain("eu"), "v2", "spare"),
        (|b| _ = (b.lose("eu"), b.wait(60)), "v2", "spare"),
        (|b| _ = b.edit("v3", &["us"]), "v3", "us"),
    ];
    for (act, image, destination) in cases {
        let mut bench = Bench::with_spare();
        ["v1", "v2"].into_iter().for_each(|image| bench.release(image).annotate(annotation::STATEFUL, true));
        act(&mut bench);
        assert_eq!(bench.run(), "");
        assert!(texts(bench.release(image).conditions()).contains("False WouldLeaveData"));
        bench.application().annotate(annotation::LEAVE_DATA, true);
        bench.run();
        assert_eq!(bench.clusters_of(image), destination);
    }
}

#[test]
fn a_stateful_application_stays_where_its_data_is() {
    let mut bench = Bench::with_spare();
    bench.release("v1").annotate(annotation::STATEFUL, true);
    bench.cluster("eu").spec.scheduler.get_or_insert_default().unschedulable = Some(true);
    bench.edit("v3", &["eu"]).run();
    assert_eq!(bench.clusters_of("v3"), "eu");
}

#[test]
fn a_cluster_that_serves_until_the_contender_does_replaces_no_other() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.join("second").link("eu", UP).link("us", UP);
    bench.release("v1").annotate(annotation::CLUSTERS, "eu,second");
    bench.run();
    bench.edit("v2", &["us"]).run();
    bench.release("v1").annotate(annotation::CLUSTERS, "eu");
    assert_eq!(bench.run(), "");
    assert_eq!(bench.drain("eu").run(), "");
    assert!(texts(bench.release("v2").conditions()).contains("NoReplacement"));
}

#[test]
fn a_target_that_was_lost_does_not_say_that_the_replaced_cluster_is_empty() {
    let losses: [fn(&mut Targets); 2] = [|it| it.capacity = None, |it| it.traffic = None];
    for lose in losses {
        let mut bench = Bench::with_v1(&["eu"]);
        bench.application().spec.failover = Some(Failover { after: "1m".into() });
        bench.join("spare").link("eu", UP).link("us", UP).run();
        lose(bench.targets("eu", "v1"));
        let held = bench.lose("eu");
        bench.unwell.push(("spare", "v1"));
        bench.wait(60).run();
        *bench.site("eu") = held;
        bench.silent.push("eu");
        assert_eq!(bench.link("eu", UP).run(), "");
        assert_eq!(bench.release("v1").annotation(annotation::RELOCATIONS), Some("spare=eu"));
    }
}

#[test]
fn a_replacement_that_is_called_off_is_given_up_before_it_replaces_another() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.join("second").link("eu", UP).link("us", UP);
    bench.release("v1").annotate(annotation::CLUSTERS, "eu,second");
    bench.run();
    bench.join("spare").unwell.push(("spare", "v1"));
    bench.drain("eu").run();
    bench.drain("second").cluster("eu").spec.scheduler = None;
    let writes = rollout::plan(&bench.seen(), &Default::default(), bench.now).releases;
    assert_eq!(writes[0].object().annotation(annotation::RELOCATIONS), Some("=spare"));
    bench.run();
    assert_eq!(bench.release("v1").annotation(annotation::RELOCATIONS), Some("spare=second"));
}

#[test]
fn a_release_that_is_deleted_during_a_drain_does_not_record_both_its_ends() {
    let mut bench = Bench::with_spare();
    bench.unwell.push(("spare", "v2"));
    bench.drain("eu").run();
    bench.silent.push("eu");
    bench.application().metadata.deletion_timestamp = Some(Time(bench.now));
    bench.run();
    assert!(bench.site("spare").targets.is_empty());
    assert_eq!(bench.targets("eu", "v1").record().unwrap().clusters, "eu");
}

#[test]
fn a_cluster_that_is_skipped_during_its_drain_is_emptied_only_once_it_has_caught_up() {
    let mut bench = Bench::with_v2_at(1, &["eu", "us"]);
    bench.join("spare").link("eu", UP).link("us", UP).unwell.push(("spare", "v1"));
    bench.drain("eu").run();
    bench.skip("eu", false).run();
    bench.unwell.clear();
    let moves = bench.run();
    assert!(moves.contains("spare v2 weight 50") && !moves.contains("eu "), "{moves}");
    bench.says("v2", "eu is drained once it has caught up");
    assert!(bench.skip("eu", true).run().contains("eu v1 weight 0"));
}

#[test]
fn records_with_no_epoch_bring_back_no_replaced_cluster_that_the_release_has_left() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.join("spare").link("eu", UP).link("us", UP).unwell.push(("spare", "v1"));
    let held = bench.lose("eu");
    bench.wait(61).run();
    *bench.site("eu") = held;
    let left = bench.link("eu", UP).targets("eu", "v1");
    (left.capacity, left.traffic) = (None, None);
    Arc::make_mut(left.installation.as_mut().unwrap()).spec.uninstall = true;
    Arc::make_mut(left.installation.as_mut().unwrap()).remove_annotation(annotation::TARGET_RECORD);
    bench.rewrite_record("spare", "v1", |it| slipway_api::Record { epoch: 0, ..it });
    bench.forget(&["v1"]).run();
    assert_eq!(bench.release("v1").annotation(annotation::PLACED), Some("spare"));
}

#[test]
fn a_shard_times_a_failover_from_when_it_lost_the_cluster_itself() {
    let mut bench = Bench::with_spare();
    bench.lose("eu");
    bench.wait(600);
    for (seconds_ago, fails_over) in [(59, false), (60, true)] {
        let mut seen = bench.seen();
        seen.views.get_mut("eu").unwrap().last_well =
            Some(bench.now - std::time::Duration::from_secs(seconds_ago));
        let writes = rollout::plan(&seen, &Default::default(), bench.now).releases;
        assert_eq!(writes.iter().any(|it| it.object().chosen_clusters().contains("spare")), fails_over);
    }
}

#[test]
fn the_incumbent_leaves_no_cluster_that_the_contender_cannot_leave() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.edit("v2", &["eu"]).application().spec.template.cluster_requirements.capabilities =
        Some(vec!["gpu".into()]);
    bench.cluster("eu").spec.capabilities = Some(vec!["gpu".into()]);
    bench.run();
    let moves = bench.join("spare").link("eu", UP).link("us", UP).drain("eu").run();
    assert!(moves.contains("spare v1") && !moves.contains("eu v1"), "{moves}");
    bench.says("v2", "NoReplacement");
    bench.cluster("spare").spec.capabilities = Some(vec!["gpu".into()]);
    bench.run();
    assert!(bench.site("eu").targets.is_empty());
}

#[test]
fn a_step_back_to_before_its_wave_empties_a_drained_cluster_only_once_the_incumbent_serves() {
    let mut bench = Bench::with_v1(&["eu", "us"]);
    let steps = [json!({"clusters": {"names": ["us"]}}), json!({}), json!({})];
    bench.edit("v2", &["eu", "us"]).extend_strategy(steps, json!({}));
    bench.run();
    bench.step("v2", 2).run();
    bench.join("spare").link("eu", UP).link("us", UP).drain("eu");
    bench.plan_releases_once();
    bench.unwell.extend([("eu", "v1"), ("spare", "v1")]);
    let moves = bench.step("v2", 0).run();
    assert!(!moves.contains("eu v2"), "{moves}");
    bench.unwell.clear();
    bench.run();
    assert!(bench.site("eu").targets.is_empty() && bench.targets("spare", "v1").percent() == 100);
}

#[test]
fn pods_that_a_remade_target_has_found_make_no_replacement_too_small() {
    let mut bench = Bench::with_spare();
    bench.unwell.push(("spare", "v2"));
    bench.drain("eu").run();
    bench.silent.push("eu");
    // The block keeps the target provisional.
    bench.snapshot.blocks.push(block("retail", "freeze"));
    let capacity = Arc::make_mut(bench.targets("eu", "v2").capacity.as_mut().unwrap());
    capacity.spec.provisional = true;
    capacity.status.as_mut().unwrap().desired_replicas = Some(10);
    bench.unwell.clear();
    bench.run();
    assert_eq!(bench.clusters_of("v2"), "spare");
}

#[test]
fn a_dead_replacement_holds_up_no_step_while_the_drained_cluster_waits_for_the_other_side() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.edit("v2", &["eu"]).application().spec.template.cluster_requirements.capabilities =
        Some(vec!["gpu".into()]);
    bench.cluster("eu").spec.capabilities = Some(vec!["gpu".into()]);
    bench.join("spare").link("eu", UP).link("us", UP).run();
    bench.drain("eu").run();
    let held = bench.join("third").lose("spare");
    bench.wait(61).run();
    *bench.site("spare") = held;
    bench.link("spare", UP).step("v2", 2).run();
    assert!(bench.release("v2").is_complete() && bench.site("spare").targets.is_empty());
}

#[test]
fn a_drain_is_not_called_off_before_the_cluster_that_stays_has_served() {
    let mut bench = Bench::with_v1(&["eu"]);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.silent.push("spare");
    let held = bench.join("spare").link("us", UP).lose("eu");
    bench.wait(60).run();
    *bench.site("eu") = held;
    bench.silent.push("eu");
    bench.link("eu", UP).drain("spare").plan_releases_once();
    bench.cluster("spare").spec.scheduler = None;
    bench.silent.retain(|it| *it != "eu");
    let moves = bench.drain("eu").run();
    assert!(!moves.contains("eu v1 weight 0"), "{moves}");
    bench.silent.clear();
    bench.run();
    assert_eq!(bench.clusters_of("v1"), "spare");
}
