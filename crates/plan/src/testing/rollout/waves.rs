//! Steps that cover some clusters, and `aborted`.

use serde_json::{Value, json};

use super::*;

impl Bench {
    /// `v1` is complete in `eu` and `us`, and the template has `v2` with these fields in its strategy.
    pub(super) fn with_strategy(steps: [Value; 3], fields: Value) -> Self {
        let mut bench = Self::with_v1(BOTH);
        bench.edit("v2", BOTH).extend_strategy(steps, fields);
        bench
    }

    pub(super) fn extend_strategy(&mut self, steps: [Value; 3], mut fields: Value) {
        let strategy = &mut self.application().spec.template.strategy;
        fields["steps"] = json!(strategy.steps);
        for (index, step) in steps.iter().enumerate() {
            step.as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| fields["steps"][index][key] = value.clone());
        }
        *strategy = serde_json::from_value(fields).expect("a strategy");
    }

    pub(super) fn says(&mut self, image: &str, text: &str) {
        let said = texts(self.release(image).conditions());
        assert!(said.contains(text), "{said}");
    }

    fn in_waves(first: Value, second: Value) -> Self {
        Self::with_strategy([json!({"clusters": first}), json!({"clusters": second}), json!({})], json!({}))
    }
}

#[test]
fn a_cluster_stands_at_the_latest_step_that_matches_it_and_has_nothing_before_that() {
    let mut bench = Bench::in_waves(json!({"count": 1}), json!({"regions": ["us"]}));
    assert_eq!(bench.run(), "eu v2 10%, eu v2 weight 1, eu v1 weight 9, eu v1 90%");
    assert_eq!(bench.site("us").targets.len(), 1);
    assert_eq!(bench.step("v2", 1).run(), "us v2 50%, us v2 weight 50, us v1 weight 50, us v1 50%");
    let steps = |bench: &mut Bench| {
        Vec::from_iter(bench.release("v2").status.iter().flat_map(|it| &it.placements).map(|it| it.step))
    };
    assert_eq!(steps(&mut bench), [Some(0), Some(1)]);
    assert_eq!(
        bench.step("v2", 0).run(),
        "us v1 100%, us v1 weight 100, us v2 weight 0, us v2 0%, us v2 uninstall"
    );
    assert_eq!((steps(&mut bench), bench.site("us").targets.len()), (vec![Some(0), None], 1));
    bench.step("v2", 2).run();
    bench.says("v2", "Complete True");
}

#[test]
fn a_complete_release_with_no_incumbent_stays_installed_before_its_first_wave() {
    let mut bench = Bench::in_waves(json!({"names": ["eu"]}), json!({"names": ["us"]}));
    bench.never_ran_v1();
    bench.run();
    bench.step("v2", 2).run();
    let moves = bench.step("v2", 0).run();
    assert!(moves.contains("us v2 0%") && !moves.contains("uninstall"), "{moves}");
    bench.says("v2", "Ready True");
    assert!(bench.step("v2", 1).run().contains("us v2 50%"));
}

#[test]
fn a_dead_cluster_of_a_later_wave_holds_up_no_earlier_one() {
    let mut bench = Bench::in_waves(json!({"names": ["eu"]}), json!({"names": ["eu"]}));
    bench.run();
    bench.cut_off("us").step("v2", 1).run();
    assert_eq!(bench.release("v2").achieved_step(), Some(1));
}

#[test]
fn a_wave_is_passed_if_it_has_only_other_applications_clusters_and_holds_if_it_has_none() {
    let empty = json!({"clusters": {"names": ["zeta"]}, "advanceAfter": "1h", "checks": [{"name": "a", "query": "up", "max": 1}]});
    let mut bench = Bench::with_strategy([empty, json!({}), json!({})], json!({}));
    bench.run();
    bench.wait(7200).run();
    assert_eq!(bench.release("v2").spec.target_step, 0);
    bench.says("v2", "Stalled True WaveMatchesNoCluster the wave \"canary\" matches no Cluster");

    bench.join("zeta").run();
    assert_eq!(bench.release("v2").achieved_step(), Some(1));
    bench.says(
        "v2",
        "WavesMatch False WaveMatchesNoCluster none of the Release's clusters matches \"canary\"",
    );
}

#[test]
fn a_replacement_takes_the_wave_of_the_cluster_that_it_replaces_and_keeps_it() {
    for wave in [json!({"count": 1}), json!({"names": ["eu"]})] {
        let mut bench = Bench::in_waves(wave, json!({}));
        bench.run();
        let moves = bench.join("zeta").drain("eu").run();
        assert!(
            moves.starts_with("zeta v1 90%, zeta v1 weight 9, zeta v2 10%, zeta v2 weight 1, eu"),
            "{moves}"
        );
        bench.snapshot.clusters = bench.snapshot.clusters[1..].into();
        assert_eq!(bench.run(), "");
        assert_eq!(bench.forget(&["v1", "v2"]).run(), "", "also through a rebuild");
        assert_eq!((bench.site("us").targets.len(), bench.targets("zeta", "v2").percent()), (1, 10));
    }
}

#[test]
fn an_abort_needs_nothing_of_the_contender_passes_a_block_and_can_be_cleared() {
    let hindrances: [Act; 3] =
        [|_| {}, |b| b.unwell.push(("eu", "v2")), |b| b.snapshot.blocks.push(block("retail", "freeze"))];
    for hinder in hindrances {
        let mut bench = Bench::with_v2_at(1, EU);
        hinder(&mut bench);
        let template = bench.application().spec.template.clone();
        assert_eq!(
            bench.abort("v2", true).run(),
            "eu v1 100%, eu v1 weight 100, eu v2 weight 0, eu v2 0%, eu v2 uninstall"
        );
        assert_eq!((bench.application().spec.template.clone(), bench.images()), (template, vec!["v1", "v2"]));
        bench.says("v2", "Aborted True Requested");
        assert!(texts(bench.application().conditions()).contains("Ready False Aborted"));
        (bench.unwell, bench.snapshot.blocks) = Default::default();
        assert_eq!(bench.abort("v2", false).run(), "eu v2 10%, eu v2 weight 1, eu v1 weight 9, eu v1 90%");
    }
}

#[test]
fn the_next_fix_rolls_out_against_the_old_incumbent() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.abort("v2", true).run();
    assert_eq!(
        bench.edit("v3", EU).run(),
        "eu v3 10%, eu v2 uninstall, eu v3 weight 1, eu v1 weight 9, eu v1 90%"
    );
    assert_eq!(bench.images(), ["v1", "v3"]);
}

#[test]
fn a_fix_that_cannot_start_does_not_hold_up_the_abort() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.unwell.push(("eu", "v3"));
    bench.abort("v2", true).edit("v3", EU);
    assert!(bench.run().starts_with("eu v1 100%, eu v1 weight 100, eu v2 weight 0"));
}

#[test]
fn with_no_incumbent_an_abort_removes_nothing() {
    let mut bench = Bench::with_v2_at(1, EU);
    bench.delete("v1").run();
    assert_eq!(bench.abort("v2", true).step("v2", 0).run(), "");
    bench.says("v2", "with no incumbent to go back to");
}

#[test]
fn nor_does_it_install_what_has_yet_to_begin() {
    let mut bench = Bench::with_v1(EU);
    bench.never_ran_v1();
    bench.edit("v2", &["later"]).run();
    bench.abort("v2", true).cluster("us").spec.region = "later".into();
    bench.run();
    assert!(bench.site("us").targets.is_empty());
    assert!(bench.retry().run().starts_with("us v2 10%"));
}
