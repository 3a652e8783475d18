//! Takes one safeguard at a time out of a copy of the planner, to show that the tests would notice.

use std::path::Path;

use anyhow::{Result, ensure};
use slipway_sandbox::{cargo, run, workspace};

/// What is broken, the file under `crates/plan/src`, and the text with what takes its place.
const BREAKS: &[(&str, &str, &str, &str)] = &[
    (
        "shrinks before the other side has grown",
        "management/gates/growth.rs",
        "if has_to_trade(cluster, instance) {",
        "if true {",
    ),
    (
        "shrinks past a cluster that gives no evidence",
        "management/gates/growth.rs",
        "false => cluster.staying(cluster.lead).is_none() &&",
        "false =>",
    ),
    (
        "takes a seal on trust",
        "management/observe/seal.rs",
        "verify_slice(&hex::decode(sealed.seal).ok()?).ok()?",
        "finalize()",
    ),
    ("lets the author approve", "management/permit/stamps.rs", "clearance.author() == Some(user)", "false"),
    (
        "starts a follower at once",
        "management/permit/order.rs",
        "Some(Ok(leader)) => hold_by(leader, follower),",
        "Some(Ok(_)) => None,",
    ),
    (
        "empties a leader before its follower has moved",
        "management/gates/growth.rs",
        "cluster.follower.is_none()",
        "true",
    ),
    (
        "runs a hook that an unheard cluster may have run",
        "management/advance/once.rs",
        "doubt(rollout, version).is_none() &&",
        "",
    ),
    (
        "pays a comparison's gain before its neighbours' losses",
        "management/advance/checks/evidence.rs",
        "if state.streak >= 2 { before.gain } else { 0.0 }",
        "now.gain",
    ),
    (
        "passes a cluster in which nothing was compared",
        "management/advance/checks/evidence.rs",
        "state.intervals >= LEAST_INTERVALS",
        "state.intervals + 9 >= LEAST_INTERVALS",
    ),
    (
        "ignores fences",
        "management/goals/split.rs",
        "!needs_fence || targets.carry_plan(&cluster.plan_id)",
        "true",
    ),
    (
        "makes a lost TrafficTarget final",
        "management/targets/writer.rs",
        "weight: estimate.weight,\n                    provisional: true,",
        "weight: 0,\n                    provisional: false,",
    ),
    (
        "empties a cluster before its replacement is full",
        "management/relocate/mod.rs",
        "is_needed && is_filled(rollout, new, &in_use)",
        "is_needed",
    ),
    (
        "leaves one side alone in a drained cluster",
        "management/relocate/mod.rs",
        "self.movers.iter().any(stays)",
        "false",
    ),
    (
        "takes a replacement that has no targets for full",
        "management/gates/filling.rs",
        "!movers.iter().any(is_left_out)",
        "true",
    ),
    (
        "believes a stopped agent",
        "management/observe/sight.rs",
        "Link::Up(Agent::Running) => Sight",
        "Link::Up(_) => Sight",
    ),
    (
        "ignores blocks",
        "management/permit/holds.rs",
        "Self::Blocked(_) => &[Return,",
        "Self::Blocked(_) => &[Action::Step, Return,",
    ),
    (
        "holds an abort under a block",
        "management/permit/holds.rs",
        "Self::Blocked(_) => &[Return,",
        "Self::Blocked(_) => &[",
    ),
    (
        "lets any abort lift a block",
        "management/goals/shares.rs",
        "cluster.staying(cluster.lead).is_some_and(is_short) &&",
        "",
    ),
    (
        "takes a step that cannot be meant",
        "management/permit/in_force.rs",
        "flaw_ahead(lead).map(Hold::UnsoundStep)",
        "None",
    ),
    (
        "steps on with an unreadable record",
        "management/permit/in_force.rs",
        "needed.filter_map(Version::unreadable)",
        "needed.filter_map(Version::unreadable).take(0)",
    ),
    (
        "steps on with a deleted Release",
        "management/permit/in_force.rs",
        "lead.filter(|it| it.is_terminating())",
        "lead.filter(|_| false)",
    ),
    ("leaves data behind", "management/place/change.rs", ".chain(&data)", ""),
    (
        "starts members beside an unrecovered cluster",
        "management/place/recover.rs",
        "Known::Present(cluster) => request.fits(cluster) || version.is_chosen(name),",
        "Known::Present(_) => false,",
    ),
    (
        "takes the oldest list of clusters after a rebuild",
        "management/place/recover.rs",
        "max_by_key(|record| record.epoch)",
        "min_by_key(|record| record.epoch)",
    ),
    (
        "forgets a remnant that is out of sight",
        "management/place/upkeep.rs",
        "remnants::to_remember(&lineage.versions[..index])",
        "Default::default()",
    ),
    (
        "removes every remnant",
        "management/goals/split.rs",
        "rollout.lineage.is_surplus(index, lead)",
        "index != lead",
    ),
    ("forgets who has won a cluster", "management/history/lineage.rs", " || it.has_won(cluster)", ""),
    (
        "counts pods that are about to be removed",
        "agent/serving/workloads.rs",
        "saturating_sub(self.lasting().len())",
        "saturating_sub(self.pods.len())",
    ),
    (
        "trims what a silent cluster may run",
        "management/application/trim.rs",
        "(version.state.may_have_run || !is_succeeded) &&",
        "false &&",
    ),
    (
        "takes back a win that it cannot see",
        "management/history/version.rs",
        "it.unseen.contains(name)",
        "it.unseen.is_empty() && false",
    ),
    (
        "waits for a lost rollback's hook",
        "management/history/remnants.rs",
        " && !targets.await_a_once_hook()",
        "",
    ),
    (
        "trims what a skipped cluster runs",
        "management/history/lineage.rs",
        "&& !self.is_left_running(index)",
        "",
    ),
    (
        "gives a returning cluster no canary",
        "management/advance/catching_up.rs",
        "&& !lead.is_rollback()\n    };",
        "&& false\n    };",
    ),
    (
        "moves out of turn",
        "management/permit/queueing.rs",
        "step) < Some(Stage::Moving)",
        "step) < Some(Stage::Waiting)",
    ),
    (
        "skips more than atMost",
        "management/advance/skipping.rs",
        "as_ref().map_or(1, |it|",
        "as_ref().map_or(9, |it| 9 +",
    ),
    (
        "doubles every percentage",
        "agent/serving/counts.rs",
        "percent.clamp(0, 100), 100)",
        "percent.clamp(0, 100), 50)",
    ),
];

pub async fn try_all(filter: &str) -> Result<()> {
    let copy = workspace().join("target/breaks");
    std::fs::create_dir_all(&copy)?;
    let parts = ["Cargo.toml", "Cargo.lock", "bins", "charts", "crates", "examples", "tests"];
    // An earlier copy may have files that have gone since. Its build folder stays.
    run(tokio::process::Command::new("rm").arg("-rf").args(parts).current_dir(&copy)).await?;
    run(tokio::process::Command::new("cp").arg("-R").args(parts).arg(&copy).current_dir(workspace())).await?;
    ensure!(catcher(&copy).await?.is_none(), "the tests fail with nothing broken");

    let mut missed = 0;
    for (name, file, whole, broken) in BREAKS.iter().filter(|it| it.0.contains(filter)) {
        let path = copy.join("crates/plan/src").join(file);
        let source = std::fs::read_to_string(&path)?;
        ensure!(
            source.contains(whole),
            "{file} no longer has the text of the break {name:?}; point it at today's"
        );
        std::fs::write(&path, source.replacen(whole, broken, 1))?;
        let caught = catcher(&copy).await?;
        std::fs::write(&path, source)?;
        println!(
            "A planner that {name} is {}",
            caught.map_or("NOT CAUGHT".into(), |it| format!("caught by {it}"))
        );
        missed += usize::from(caught.is_none());
    }
    ensure!(missed == 0, "{missed} breaks were not caught; add a test for each");
    Ok(())
}

/// The first suite that fails. Code that does not compile proves nothing, and is an error.
async fn catcher(copy: &Path) -> Result<Option<&'static str>> {
    // The tables spend their time compiling, and the simulation running.
    for (suite, target, level) in [("the tables", "--lib", 0), ("the simulation", "--test=histories", 2)] {
        let test = |more: &[&str]| {
            let mut command = tokio::process::Command::from(cargo());
            command
                .args(["test", "--package=slipway-plan", "--package=slipway-simulation", target])
                .args(more);
            command.args(
                ["plan", "simulation"]
                    .map(|it| format!("--config=profile.dev.package.slipway-{it}.opt-level={level}")),
            );
            command.current_dir(copy).env("CARGO_TARGET_DIR", copy.join("target")).kill_on_drop(true).output()
        };
        let built = test(&["--no-run"]).await?;
        ensure!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        if !test(&[]).await?.status.success() {
            return Ok(Some(suite));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_break_names_one_place_in_the_planner() -> Result<()> {
        for (name, file, whole, _) in BREAKS {
            let source = std::fs::read_to_string(workspace().join("crates/plan/src").join(file))?;
            assert_eq!(source.matches(whole).count(), 1, "{name}");
        }
        Ok(())
    }
}
