//! What cannot be seen or read holds what depends on it, and nothing else.

use std::sync::Arc;

use slipway_api::{Cluster, ClusterSpec, Failover, Inventory, Meta, MetaMut, Record, annotation};

use super::placement::UP;
use super::{BOTH, EU, check};
use crate::management::history::lineage::Lineage;
use crate::management::history::version::Version;
use crate::management::observe::health::{Agent, Link};
use crate::management::observe::sight::Blindness;
use crate::management::rollout;
use crate::management::state::legacy;
use crate::management::targets::write::TargetWrite;
use crate::testing::fixtures::{Bench, Site, block, texts};

const BACK_IN_EU: &str = "eu v1 100%, eu v1 weight 100, eu v2 weight 0, eu v2 0%, eu v2 uninstall";

impl Bench {
    fn stop_agent(&mut self, cluster: &'static str) -> &mut Self {
        self.site(cluster).link = Link::Up(Agent::Stopped);
        self.silent.push(cluster);
        self
    }

    fn blind(&mut self, cluster: &str, cause: Blindness) -> &mut Self {
        self.site(cluster).blindness = Some(cause);
        self
    }

    fn damage(&mut self, image: &str, key: &str) -> &mut Self {
        self.release(image).annotate(key, "{");
        self
    }

    fn list(&mut self, image: &str, clusters: &str) -> &mut Self {
        self.release(image).annotate(annotation::CLUSTERS, clusters);
        self
    }

    fn freeze(&mut self) -> &mut Self {
        self.snapshot.blocks.push(block("retail", "freeze"));
        self
    }

    /// The members of `v1` have claims in `eu`.
    fn with_data() -> Self {
        let mut bench = Self::with_v1(EU);
        bench.give_claims("eu", "v1").run();
        bench
    }

    pub(super) fn give_claims(&mut self, cluster: &str, image: &str) -> &mut Self {
        let target = Arc::make_mut(self.targets(cluster, image).installation.as_mut().unwrap());
        target.status.as_mut().unwrap().inventory =
            Some(Inventory { stateful: true, ..Inventory::default() });
        self
    }
}

#[test]
fn each_hold_stops_a_step_and_lets_the_way_back_through() {
    check(&[
        (
            "a step beside a lagging watch",
            1,
            BOTH,
            |b| _ = b.step("v2", 2).blind("us", Blindness::Lagging),
            "",
        ),
        (
            "an abort beside one",
            1,
            BOTH,
            |b| _ = b.abort("v2", true).blind("us", Blindness::Lagging),
            BACK_IN_EU,
        ),
        (
            "an abort beside a new link",
            1,
            BOTH,
            |b| _ = b.abort("v2", true).blind("us", Blindness::Connecting),
            BACK_IN_EU,
        ),
        ("a step with a damaged record", 1, EU, |b| _ = b.step("v2", 2).damage("v2", annotation::STATE), ""),
        ("a step with damaged inputs", 1, EU, |b| _ = b.step("v2", 2).damage("v2", annotation::INPUTS), ""),
        (
            "an abort to a damaged record",
            1,
            EU,
            |b| _ = b.abort("v2", true).damage("v1", annotation::STATE),
            BACK_IN_EU,
        ),
        ("an edit under a block", 2, BOTH, |b| _ = b.freeze().list("v2", "eu"), ""),
        ("an abort under one", 1, EU, |b| _ = b.freeze().abort("v2", true), BACK_IN_EU),
    ]);
}

#[test]
fn a_finished_abort_lifts_no_block() {
    let mut bench = Bench::with_v2_at(1, BOTH);
    bench.abort("v2", true).run();
    assert_eq!(bench.freeze().list("v1", "eu").step("v1", 1).run(), "");
}

#[test]
fn a_drain_goes_on_beside_an_edit_that_a_block_holds() {
    let mut bench = Bench::with_v1(BOTH);
    let moves = bench.join("spare").freeze().list("v1", "eu").drain("eu").run();
    assert!(
        moves.contains("spare v1 100%") && moves.contains("eu v1 0%") && !moves.contains("us "),
        "{moves}"
    );
    assert_eq!(bench.release("v1").annotation(annotation::CLUSTERS), Some("spare"));
}

#[test]
fn nothing_shrinks_on_a_stopped_agents_last_word() {
    let mut bench = Bench::with_v1(EU);
    bench.edit("v2", &["us"]).application().spec.template.strategy.steps[1] =
        slipway_api::Step::new("both", (100, 100), (100, 100));
    bench.run();
    bench.step("v2", 1).run();
    assert_eq!(bench.stop_agent("us").step("v2", 2).run(), "");
}

#[test]
fn a_record_that_cannot_be_read_stalls_the_release_and_is_never_overwritten() {
    for (text, cause) in [("{", "put it back"), (r#"{"version": 2}"#, "upgrade mgmt")] {
        let mut bench = Bench::with_v2_at(1, EU);
        bench.release("v2").annotate(annotation::STATE, text);
        bench.run();
        let said = texts(bench.release("v2").conditions());
        assert!(said.contains("Stalled True Unreadable") && said.contains(cause), "{said}");
        bench.abort("v2", true).run();
        assert_eq!(bench.release("v2").annotation(annotation::STATE), Some(text));
    }
}

#[test]
fn what_an_earlier_release_wrote_is_converted_and_moves_nothing() {
    for keeps_a_stale_record in [false, true] {
        let mut bench = Bench::with_v2_at(0, BOTH);
        let stale = bench.release("v2").annotation(annotation::STATE).unwrap().to_owned();
        bench.step("v2", 2).run();
        let mirror =
            |bench: &mut Bench| legacy::KEYS.map(|key| bench.release("v2").annotation(key).map(String::from));
        let before = mirror(&mut bench);
        let annotations = bench.release("v2").metadata.annotations.get_or_insert_default();
        annotations.remove(annotation::STATE);
        annotations.extend(keeps_a_stale_record.then(|| (annotation::STATE.into(), stale)));
        assert_eq!((bench.run().as_str(), mirror(&mut bench)), ("", before));
        assert!(bench.release("v2").annotation(annotation::STATE).unwrap().contains(r#""complete":true"#));
    }
}

#[test]
fn no_path_leaves_data_behind_unasked() {
    let paths: [fn(&mut Bench) -> &mut Bench; 3] =
        [|b| b.list("v1", "us"), |b| b.edit("v2", &["us"]), |b| b.join("spare").drain("eu")];
    for path in paths {
        let mut bench = Bench::with_data();
        assert_eq!(path(&mut bench).run(), "");
        let said = Vec::from_iter(bench.snapshot.releases.iter().map(|it| texts(it.conditions()))).concat();
        assert!(said.contains("WouldLeaveData"), "{said}");
        bench.application().annotate(annotation::LEAVE_DATA, true);
        assert_ne!(bench.run(), "");
    }
}

#[test]
fn an_agent_is_told_of_each_eligible_cluster_that_has_yet_to_answer() {
    let mut bench = Bench::with_v1(EU);
    bench.join("spare").drain("eu").site("eu").link = Link::Down("no route".into());
    bench.site("us").link = Link::Down("no route".into());
    bench.forget(&["v1"]).run();
    assert_eq!(bench.targets("spare", "v1").installation.as_ref().unwrap().spec.data_may_be_in, ["eu"]);

    let record = bench.release("v1").annotation(annotation::STATE).unwrap().to_owned();
    for (name, text) in [("damaged", Some("{")), ("put back", Some(&record)), ("deleted", None)] {
        match text {
            Some(text) => bench.release("v1").annotate(annotation::STATE, text),
            None => bench.release("v1").remove_annotation(annotation::STATE),
        }
        bench.run();
        let target = bench.targets("spare", "v1").installation.as_ref().unwrap();
        assert_eq!(target.spec.data_may_be_in, ["eu"], "its record is {name}");
    }
}

#[test]
fn the_annotations_fit_at_500_clusters() {
    let mut bench = Bench::with_v1(EU);
    let names = Vec::from_iter((0..500).map(|number| format!("production-eu-west-{number:021}")));
    let values = serde_json::json!({"filler": "x".repeat(1000)}).as_object().cloned();
    let spec = ClusterSpec { region: "many".into(), values, ..ClusterSpec::default() };
    bench.snapshot.clusters = names.iter().map(|name| Arc::new(Cluster::new(name, spec.clone()))).collect();
    bench.sites.extend(
        names.iter().map(|name| (name.clone(), Site { link: Link::Down(String::new()), ..Site::default() })),
    );
    let template = &mut bench.edit("v2", &["many"]).application().spec.template;
    template.cluster_requirements.regions[0].all = true;
    template.strategy.steps[0].clusters = Some(Default::default());
    bench.forget(&["v1"]).sites.retain(|name, _| name.len() > 2);
    bench.run();
    let release = bench.release("v2");
    let size: usize =
        release.metadata.annotations.iter().flatten().map(|(key, value)| key.len() + value.len()).sum();
    assert!(release.placed_clusters().len() == 500 && size < 256 << 10, "{size}");
}

#[test]
fn an_abort_that_is_deleted_too_takes_no_held_edit_past_a_block() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.join("spare").silent.extend(["eu", "spare"]);
    bench.list("v1", "spare").run();
    bench.abort("v2", true).run();
    bench.delete("v2").run();
    bench.silent.clear();
    let moves = bench.freeze().run();
    assert!(!moves.contains("eu v1 weight 0"), "{moves}");
    bench.snapshot.blocks.clear();
    let moves = bench.run();
    assert!(moves.contains("eu v1 weight 0"), "{moves}");
}

#[test]
fn a_restored_release_takes_the_latest_list_of_clusters_that_a_target_has() {
    for behind in BOTH {
        let mut bench = Bench::with_v1(BOTH);
        for cluster in BOTH {
            let (clusters, epoch) = if cluster == behind { (*behind, 5) } else { ("eu,us", 6) };
            bench.rewrite_record(cluster, "v1", |it| Record {
                uid: "lost".into(),
                clusters: clusters.into(),
                epoch,
                ..it
            });
        }
        assert_eq!(bench.run(), "");
        assert_eq!(bench.release("v1").annotation(annotation::CLUSTERS), Some("eu,us"));
    }
}

#[test]
fn a_remnant_that_goes_out_of_sight_is_still_the_incumbent() {
    let mut bench = Bench::with_v1(EU);
    let v1 = bench.release("v1").name().to_owned();
    bench.edit("v2", &["us"]).run();
    bench.forget(&["v1"]).run();
    bench.cut_off("eu").abort("v2", true).run();
    let seen = bench.seen();
    let lineage = Lineage::of(&seen, seen.application.as_ref().unwrap());
    assert_eq!(lineage.lead().map(|lead| &lineage.versions[lead].name), Some(&v1));
}

#[test]
fn a_release_that_is_made_again_is_not_trimmed_while_it_may_serve_out_of_sight() {
    let mut bench = Bench::with_v1(EU);
    let mut remade = bench.release("v1").clone();
    remade.metadata.annotations = Some([(annotation::GENERATION.into(), "0".into())].into());
    (remade.metadata.uid, remade.status) = (Some("remade".into()), None);
    bench.edit("v2", &["nowhere"]).run();
    *bench.release("v1") = remade;
    bench.blind("eu", Blindness::Unreadable(String::new())).run();
    bench.site("eu").blindness = None;
    assert_eq!((bench.run(), bench.images()), (String::new(), vec!["v1", "v2"]));
}

#[test]
fn a_deleted_release_takes_its_place_in_the_history_only_from_targets_that_run() {
    for (runs, generation) in [(false, 1), (true, 7)] {
        let mut bench = Bench::with_v2_at(0, EU);
        bench.rewrite_record("eu", "v2", |it| Record { uid: "earlier".into(), generation: 7, ..it });
        let mut targets = bench.targets("eu", "v2").clone();
        if !runs {
            (targets.capacity, targets.traffic) = (None, None);
        }
        let release = Arc::new(bench.delete("v2").release("v2").clone());
        assert_eq!(Version::of(&release, [("eu", &targets)].into()).generation, generation);
    }
}

#[test]
fn an_edit_after_a_rebuild_does_not_downgrade_a_cluster_that_answers_late() {
    for templates in [&["v2", "v3"][..], &["v0", "v2", "v3"]] {
        let mut bench = Bench::with_v2_at(2, EU);
        let hidden = bench.site("eu").clone();
        bench.forget(&["v1", "v2"]).cut_off("eu");
        templates.iter().for_each(|image| _ = bench.edit(image, EU).run());
        *bench.site("eu") = hidden;
        let moves = bench.run().replace("eu v0 uninstall, ", "");
        assert_eq!(moves, "eu v3 10%, eu v3 weight 1, eu v2 weight 9, eu v2 90%", "{templates:?}");
    }
}

#[test]
fn nor_does_that_answer_empty_the_cluster_that_the_edit_has_moved_to() {
    let mut bench = Bench::with_v2_at(2, EU);
    bench.edit("v3", EU).run();
    bench.step("v3", 2).run();
    let hidden = bench.site("eu").clone();
    bench.forget(&["v1", "v2", "v3"]).cut_off("eu").run();
    bench.edit("v4", &["us"]).run();
    bench.step("v4", 2).run();
    *bench.site("eu") = hidden;
    bench.plan_releases_once();
    bench.cluster("us").spec.scheduler.get_or_insert_default().unschedulable = Some(true);
    assert_eq!(bench.run(), "");
    bench.says("v3", "the template has changed since");
    bench.cluster("us").spec.scheduler = None;
    assert!(bench.run().starts_with("us v4 10%"));
}

#[test]
fn a_release_that_is_rolled_back_does_not_learn_again_which_clusters_were_behind() {
    let mut bench = Bench::with_v2_at(2, BOTH);
    bench.roll_back("v1", true);
    for cluster in BOTH {
        bench.rewrite_record(cluster, "v2", |it| Record {
            uid: "lost".into(),
            behind: "us".into(),
            complete: false,
            revision: 0,
            ..it
        });
    }
    let name = bench.release("v2").name().to_owned();
    let writes = crate::management::rollout::plan(&bench.seen(), &Default::default(), bench.now).releases;
    let mut states = writes.iter().map(|it| it.object()).filter(|it| it.name() == name);
    assert!(!states.any(|it| it.annotation(annotation::STATE).unwrap().contains("skipped")));
}

#[test]
fn stray_targets_get_no_chart_while_the_values_for_their_cluster_cannot_be_noted() {
    let mut bench = Bench::with_v1(EU);
    let (name, mut stray) = (bench.release("v1").name().to_owned(), bench.targets("eu", "v1").clone());
    stray.installation = None;
    bench.site("us").targets.insert(name, stray);
    bench.damage("v1", annotation::STATE).run();
    assert!(bench.targets("us", "v1").installation.is_none());
}

#[test]
fn no_step_moves_while_the_list_asks_for_a_cluster_that_cannot_be_read() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.blind("us", Blindness::Unreadable("no such field".into())).list("v2", "eu,us");
    assert_eq!(bench.step("v2", 2).run(), "");
    assert_eq!(bench.abort("v2", true).run(), BACK_IN_EU);
}

#[test]
fn a_replacement_gets_no_targets_while_its_values_cannot_be_read() {
    let mut bench = Bench::with_v1(EU);
    bench.join("spare").drain("eu").plan_releases_once();
    assert_eq!(bench.clusters_of("v1"), "eu,spare");
    bench.damage("v1", annotation::INPUTS).run();
    assert!(bench.site("spare").targets.is_empty());
}

#[test]
fn a_damaged_record_does_not_hide_a_skip_by_hand_from_an_abort() {
    let mut bench = Bench::with_v1(EU);
    bench.never_ran_v1();
    bench.edit("v2", EU).run();
    bench.skip("eu", false).step("v2", 2).damage("v2", annotation::STATE).edit("v3", EU).run();
    let moves = bench.delete("v3").run();
    assert!(!moves.contains("eu v2 100%"), "{moves}");
}

#[test]
fn a_remnant_gets_no_installation_target_where_it_was_only_leaving() {
    let mut bench = Bench::with_v1(EU);
    let mut stray = bench.targets("eu", "v1").clone();
    let name = bench.release("v1").name().to_owned();
    (stray.installation, stray.traffic) = (None, None);
    let capacity = Arc::make_mut(stray.capacity.as_mut().unwrap());
    (capacity.spec.percent, capacity.status) = (0, None);
    bench.site("us").targets.insert(name, stray);
    let seen = bench.forget(&["v1"]).seen();
    let plan = rollout::plan(&seen, &Default::default(), bench.now);
    assert!(!plan.targets["us"].iter().any(|it| matches!(it, TargetWrite::Installation(_))));
}

#[test]
fn data_is_not_left_in_a_cluster_that_a_lost_release_had_skipped() {
    let mut bench = Bench::with_data();
    bench.cluster("eu").spec.suspended = true;
    bench.edit("v2", BOTH).run();
    let target = Arc::make_mut(bench.targets("us", "v2").installation.as_mut().unwrap());
    target.status.as_mut().unwrap().inventory = Some(Inventory { stateful: true, ..Inventory::default() });
    bench.step("v2", 2).run();
    assert!(bench.release("v2").is_complete());
    bench.forget(&["v1", "v2"]).edit("v3", &["us"]).run();
    bench.says("v3", "WouldLeaveData");
}

#[test]
fn a_superseded_release_does_not_start_away_from_the_data_when_its_agent_returns() {
    let mut bench = Bench::with_v1(EU);
    bench.never_ran_v1();
    bench.stop_agent("us").edit("v2", &["us"]).run();
    bench.edit("v3", EU).run();
    bench.give_claims("eu", "v3").run();
    assert_eq!(bench.targets("us", "v2").installation.as_ref().unwrap().spec.data_may_be_in, ["eu"]);
}

#[test]
fn a_damaged_record_and_an_emptied_list_do_not_undo_a_failover() {
    let mut bench = Bench::with_v1(EU);
    bench.application().spec.failover = Some(Failover { after: "1m".into() });
    bench.join("spare").link("us", UP).lose("eu");
    bench.wait(61).run();
    let record = bench.release("v1").annotation(annotation::STATE).unwrap().to_owned();
    bench.damage("v1", annotation::STATE).list("v1", "").give_claims("spare", "v1").run();
    bench.release("v1").annotate(annotation::STATE, record);
    bench.run();
    assert_eq!(bench.release("v1").annotation(annotation::RELOCATIONS), Some("=eu"));
}

#[test]
fn a_release_does_not_complete_while_an_edit_of_its_list_is_held() {
    let mut bench = Bench::with_data();
    bench.edit("v2", EU).run();
    bench.list("v2", "us").step("v2", 2).run();
    assert!(!bench.release("v2").is_complete());
    bench.list("v2", "eu").run();
    assert!(bench.release("v2").is_complete());
}

#[test]
fn a_cluster_that_answers_while_an_annotation_is_damaged_is_heard_afterwards() {
    let mut bench = Bench::with_v1(EU);
    let away = bench.lose("eu");
    bench.join("spare").drain("eu").forget(&["v1"]).run();
    assert_eq!(bench.release("v1").spec.target_step, 0);
    let record = bench.release("v1").annotation(annotation::STATE).unwrap().to_owned();
    *bench.damage("v1", annotation::STATE).site("eu") = away;
    bench.link("eu", UP).run();
    bench.release("v1").annotate(annotation::STATE, record);
    bench.run();
    assert_eq!(bench.release("v1").spec.target_step, 2);
}

#[test]
fn a_held_edit_of_the_list_uninstalls_nothing_while_the_record_cannot_be_read() {
    let mut bench = Bench::with_v2_at(2, BOTH);
    bench.freeze().list("v1", "eu").run();
    assert_eq!(bench.damage("v1", annotation::STATE).run(), "");
    assert_eq!(bench.release("v1").annotation(annotation::PLACED), Some("eu,us"));
}
