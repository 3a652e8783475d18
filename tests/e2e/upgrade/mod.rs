//! The two promises: the last release leaves Applications in every state, and today's programs take them over.

mod states;
mod surface;

use slipway_sandbox::{Programs, released};

use self::states::States;
use self::surface::Surface;
use crate::harness::*;

const CLUSTERS: [&str; 2] = ["eu-1", "eu-2"];

#[derive(Clone, Copy)]
enum Part {
    Management,
    Agents,
}

#[test]
fn with_mgmt_first() -> Result<()> {
    RUNTIME.block_on(upgrade("upgrade-mgmt-first", [Part::Management, Part::Agents]))
}

#[test]
fn with_the_agents_first() -> Result<()> {
    RUNTIME.block_on(upgrade("upgrade-agents-first", [Part::Agents, Part::Management]))
}

async fn last_release() -> Result<Option<Programs>> {
    let programs = released::programs(slipway_sandbox::Profile::Dev).await?;
    if programs.is_none() {
        skip(&format!("a test of upgrades: fetch the history that has the commit {}", released::COMMIT));
    }
    Ok(programs)
}

async fn upgrade(name: &str, order: [Part; 2]) -> Result<()> {
    let Some(released) = last_release().await? else { return Ok(()) };
    let today = Programs::build()?;
    // One Application names no drain time of its own, and so stays in its drain.
    let mut world = World::start(released, CLUSTERS, &["--drain=1h"], name).await?;
    let states = States::leave(&world).await?;
    let (before, offered) = (states.facts(&world).await?, Surface::of_fleet(&world).await?);

    for part in order {
        match part {
            Part::Management => world.fleet.upgrade_management(&today).await?,
            Part::Agents => world.fleet.upgrade_agents(&today).await?,
        }
        // It shows that this mix works, and gives every other Application the time to go wrong.
        states::roll_the_witness_out(&world).await?;
        let now = states.facts(&world).await?;
        let changed = Vec::from_iter(before.symmetric_difference(&now));
        ensure!(changed.is_empty(), "the upgrade has changed {changed:#?}");
    }
    until("nothing has gone", || async { Surface::of_fleet(&world).await?.keeps(&offered) }).await?;

    keeps_its_rights_and_moves_to_tokens_that_expire(&world).await?;

    for agent in &world.fleet.agents {
        agent.restart(&["--drain=300ms"]).await?;
    }
    states.go_on(&world).await
}

async fn keeps_its_rights_and_moves_to_tokens_that_expire(world: &World) -> Result<()> {
    let s = Scenario::new(world, "default", "");
    let secrets = s.diagnosis("management", "Secrets").await?;
    ensure!(secrets.contains("Warning mgmt may read every Secret"), "{secrets}");
    let (lasting, credential) = (s.token("eu-1").await?, s.diagnosis("eu-1", "credential").await?);
    ensure!(credential.contains("Warning it has no token that expires"), "{credential}");
    world.fleet.join_all().await?;
    ensure!(s.token("eu-1").await? == lasting, "a plain join has replaced the token");
    world.fleet.rejoin("eu-1", &[]).await?;
    until("the new token is shown", || async {
        s.diagnosis("eu-1", "credential").await?.contains("Good").then_some(()).context("not yet")
    })
    .await?;
    s.until_revoked("eu-1", &lasting).await
}

#[test]
fn no_field_command_flag_or_chart_value_has_gone() -> Result<()> {
    RUNTIME.block_on(async {
        let Some(released) = last_release().await? else { return Ok(()) };
        Surface::of_files(&Programs::build()?)?.keeps(&Surface::of_files(&released)?)
    })
}

#[test]
fn a_flag_that_has_gone_is_named() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let (today, folder) = (Programs::build()?, tempfile::tempdir()?);
    let without = Programs { mgmt: folder.path().join("mgmt"), ..today.clone() };
    // Written by another process, since a file that one of our children inherits open cannot be run.
    let script = format!("#!/bin/sh\n{:?} \"$@\" | grep -v -e --stepwise", today.mgmt);
    let write = ["-c", r#"echo "$0" >"$1""#, &script, &without.mgmt.to_string_lossy()];
    ensure!(std::process::Command::new("sh").args(write).status()?.success());
    std::fs::set_permissions(&without.mgmt, PermissionsExt::from_mode(0o755))?;
    let complaint = Surface::of_files(&without)?.keeps(&Surface::of_files(&today)?).err();
    assert_eq!(
        complaint.context("it passes")?.to_string(),
        "these have gone:\nflag mgmt rollback --stepwise"
    );
    Ok(())
}
