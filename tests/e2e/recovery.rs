//! Harmless: whatever happens to the management cluster or to the targets, no pod is lost.

use futures::future::try_join_all;
use kube::Resource;

use crate::harness::*;

/// As a backup tool restores it: no status, and a new UID.
fn restored<K: Resource>(mut object: K) -> K {
    let meta = object.meta_mut();
    (meta.uid, meta.resource_version, meta.generation, meta.managed_fields) = (None, None, None, None);
    object
}

/// Waits for the two Releases of [`Scenario::at_half`], and finishes their rollout.
async fn carries_on(
    s: &Scenario<'_>,
    (v1, v2): &(String, String),
    pods: &std::collections::BTreeSet<String>,
) -> Result<()> {
    let resumed = || async {
        let release = s.releases.get(v2).await?;
        let is_owned = release.owner("Application").map(|owner| &owner.uid)
            == s.applications.get("hello").await?.metadata.uid.as_ref();
        ensure!(
            is_owned && release.achieved_step() == Some(1) && release.conditions().holds("Ready"),
            "{release:?}"
        );
        Ok(())
    };
    until("the rollout stands where it stood", resumed).await?;
    s.stands(&[(v1, 2, 2), (v2, 2, 2)]).await?;
    assert_eq!(&s.pod_uids().await?, pods);
    s.go_to(v2, 2).await?;
    s.stands(&[(v2, 4, 4)]).await
}

#[test]
fn a_rebuilt_management_cluster_loses_no_pod() -> Result<()> {
    whole_world(async |world| {
        let names = ["never-restored", "from-backup", "from-git", "from-git-changed"];
        let roll_halfway = async |namespace| {
            let s = world.scenario(namespace).await?;
            let releases = s.at_half().await?;
            anyhow::Ok((
                releases,
                s.pod_uids().await?,
                s.applications.get("hello").await?,
                s.all_releases().await?,
            ))
        };
        let abort = async {
            let s = world.scenario("from-git-aborted").await?;
            let (v1, v2) = s.at_half().await?;
            s.mgmt("abort hello --yes", "").await?;
            s.gone(&s.api::<CapacityTarget>(EU), &v2).await?;
            s.gone(&s.api::<CapacityTarget>(US), &v2).await?;
            anyhow::Ok((v1, s.pod_uids().await?))
        };
        let (before, (survivor, its_pods)) = tokio::try_join!(try_join_all(names.map(roll_halfway)), abort)?;
        world.rebuild_management().await?;
        let [forgotten, backup, git, changed] =
            names.map(|namespace| Scenario::new(world, namespace, "hello"));
        let aborted = Scenario::new(world, "from-git-aborted", "hello");
        for namespace in names.into_iter().chain([&*aborted.ns]) {
            world.fleet.sandbox.management.create_namespace(namespace).await?;
        }
        for (s, ((v1, v2), ..)) in [&forgotten, &backup, &git, &changed].into_iter().zip(&before) {
            s.stands(&[(v1, 2, 2), (v2, 2, 2)]).await?;
        }
        backup.applications.create(&PostParams::default(), &restored(before[1].2.clone())).await?;
        for release in &before[1].3 {
            backup.releases.create(&PostParams::default(), &restored(release.clone())).await?;
        }
        world.fleet.mgmt.restart(&[]).await?;
        world.fleet.join_all().await?;
        world.fleet.until_in_service().await?;
        git.apply(&git.template("v2")).await?;

        for (s, (releases, pods, ..)) in [(&backup, &before[1]), (&git, &before[2])] {
            carries_on(s, releases, pods).await?;
        }
        let (v1, _) = &before[3].0;
        let v3 = changed.roll_out(&changed.template("v3"), 0).await?;
        changed.stands(&[(v1, 4, 4), (&v3, 1, 0)]).await?;
        aborted.release_says(&aborted.release(&aborted.template("v2")).await?, &["Aborted True"]).await?;
        aborted.recovers_in(EU, &[(&survivor, 4, 4)]).await?;
        assert_eq!(aborted.pod_uids().await?, its_pods);
        assert_eq!(forgotten.pod_uids().await?, before[0].1);
        Ok(())
    })
}

#[test]
fn deleted_targets_come_back_at_their_values() -> Result<()> {
    shared("lost-targets", async |s| {
        let (v1, v2) = s.at_half().await?;
        let pods = s.pod_uids().await?;
        for lost in [format!("it/{v2}"), format!("ct/{v1}"), format!("tt/{v2}"), "it,ct,tt --all".into()] {
            s.kubectl("eu-1", &format!("delete --wait=false {lost}"), &Value::Null).await?;
            let are_back = || async {
                for release in [&v1, &v2] {
                    let (capacity, traffic) = (
                        s.api::<CapacityTarget>(EU).get(release).await?,
                        s.api::<TrafficTarget>(EU).get(release).await?,
                    );
                    ensure!(
                        capacity.is_ready()
                            && traffic.is_ready()
                            && !capacity.spec.provisional
                            && !traffic.spec.provisional
                    );
                    ensure!(s.api::<InstallationTarget>(EU).get(release).await?.is_ready());
                }
                Ok(())
            };
            until("the targets are back", are_back).await?;
            s.stands(&[(&v1, 2, 2), (&v2, 2, 2)]).await?;
            assert_eq!(s.pod_uids().await?, pods);
        }
        Ok(())
    })
}

#[test]
fn uninstalling_the_crds_removes_no_workload() -> Result<()> {
    whole_world(async |world| {
        let s = world.scenario("uninstalled").await?;
        let (v1, v2) = s.at_half().await?;
        let pods = s.pod_uids().await?;
        let sandbox = &s.fleet.sandbox;
        sandbox
            .kubectl(
                &["delete", "--timeout=120s", "-f", "-"],
                &sandbox.output(&s.fleet.programs.mgmt, &["crds"], "").await?,
            )
            .await?;
        s.stands(&[(&v1, 2, 2), (&v2, 2, 2)]).await?;
        assert_eq!(s.api::<CapacityTarget>(EU).get(&v2).await?.spec.percent, 50);
        assert_eq!(s.pod_uids().await?, pods);
        world.rebuild_management().await?;
        world.fleet.join_all().await
    })
}
