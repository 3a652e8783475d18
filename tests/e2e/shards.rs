//! Several leaders of `mgmt`, each for its own namespaces.

use std::collections::BTreeSet;

use slipway_sandbox::Program;

use crate::harness::*;

/// In the order of the two shards that own them.
const NAMESPACES: [&str; 2] = ["shard-a", "shard-c"];

fn log(program: &Program) -> Result<String> {
    Ok(std::fs::read_to_string(&program.process.log)?)
}

/// Those of the two for which it has sent a write to any cluster.
fn written(program: &Program) -> Result<BTreeSet<&'static str>> {
    let log = log(program)?;
    Ok(NAMESPACES.into_iter().filter(|it| log.contains(&format!("/namespaces/{it}/"))).collect())
}

#[test]
fn no_application_is_planned_twice_while_a_shard_is_killed_or_their_number_changes() -> Result<()> {
    whole_world(async |world| {
        let (one, other) = (world.scenario(NAMESPACES[0]).await?, world.scenario(NAMESPACES[1]).await?);
        let fleet = &world.fleet;
        let [first, second, standby] = fleet.two_shards_and_a_standby().await?;
        let ((_, v2), (_, other_v2)) = tokio::try_join!(one.at_half(), other.at_half())?;
        assert!(written(&standby)?.is_empty());
        assert!(first.page("/metrics").await?.contains("shipper_objects_applications"));
        assert!(!second.page("/metrics").await?.contains("shipper_objects_"));

        other.set_step(&other_v2, 2).await?;
        second.process.kill();
        tokio::try_join!(one.go_to(&v2, 2), other.achieved(&other_v2))?;
        for (program, shard) in [(&first, 0), (&second, 1), (&standby, 1)] {
            assert_eq!(written(program)?, [NAMESPACES[shard]].into(), "{}", program.process.log.display());
        }

        // The second shard is left running, as in the middle of an upgrade.
        first.process.terminate().await?;
        let only = fleet.another_mgmt("only-shard", &["--leader-elect", "-v=4"])?;
        assert!(!standby.process.ended().await?.success());
        assert!(log(&standby)?.contains("changed the number of shards"));
        let both = [&one, &other].map(async |s| s.roll_out(&s.template("v3"), 0).await);
        futures::future::try_join_all(both).await?;
        let log = log(&only)?;
        let [waits, leads] = ["get time to end", "this replica leads"].map(|it| log.find(it));
        assert!(waits.is_some() && waits < leads, "{log}");
        assert_eq!(written(&only)?, NAMESPACES.into());
        only.process.terminate().await?;
        fleet.grant_mgmt("shards=1").await
    })
}
