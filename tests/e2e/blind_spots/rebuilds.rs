//! What a rebuilt or restored management cluster learns from the targets.

use super::*;

#[test]
fn a_failover_does_not_leave_a_remnant_incumbent_behind_unsaid() -> Result<()> {
    in_pool("remnant-failover", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        s.roll_out(&s.template_in("eu", "v2"), 0).await?;
        s.achieved(&s.rebuild().await?).await?;
        s.open_only(&[A, B]).await?;
        merge(&s.applications, "hello", json!({"spec": {"failover": {"after": "1s"}}})).await?;
        let _closed = s.cut_off(A).await?;
        s.application_says(&["Relocating False Waiting", &v1]).await
    })
}

#[test]
fn a_restore_does_not_undo_a_finished_drain() -> Result<()> {
    in_pool("restored-drain", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        let folder = tempfile::tempdir()?;
        let file = folder.path().join("backup.yaml").display().to_string();
        s.mgmt(&format!("backup prepare -f {file}"), "").await?;
        s.open_only(&[A, B]).await?;
        s.drain(A).await?;
        s.settles_in(B, &[(&v1, 4, 4)]).await?;
        s.gone(&s.api::<InstallationTarget>(A), &v1).await?;

        s.lose_the_application().await?;
        s.fleet.command(&["backup", "restore", "-f", &file, "--yes"], "").await?;
        assert_eq!(s.achieved(&v1).await?.annotation(annotation::CLUSTERS), Some("eu-2"));
        s.stands_in(A, &[]).await.map(drop)
    })
}

#[test]
fn a_drain_goes_on_after_a_rebuild() -> Result<()> {
    in_pool("rebuilt-drain", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        s.kubectl("eu-2", "create quota none --hard=pods=0", &Value::Null).await?;
        s.open_only(&[A, B]).await?;
        s.drain(A).await?;
        s.release_says(&v1, &["eu-2", "quota"]).await?;
        s.release_says(&s.rebuild().await?, &["Relocating True Filling"]).await?;
        s.kubectl("eu-2", "delete quota none", &Value::Null).await?;
        s.settles_in(B, &[(&v1, 4, 4)]).await?;
        s.settles_in(A, &[]).await.map(drop)
    })
}

#[test]
fn a_rebuild_keeps_the_charts_digest() -> Result<()> {
    in_pool("rebuilt-digest", async |s| {
        let mut template = s.template_with("1.0.0", &[])?;
        template.cluster_requirements.regions.truncate(1);
        let v1 = s.roll_out(&template, 2).await?;
        s.template_with("1.0.0", &["{apiVersion: v1, kind: ConfigMap, metadata: {name: added}}"])?;
        s.achieved(&s.rebuild().await?).await?;
        s.open_only(&[A, B]).await?;
        s.drain(A).await?;
        let digest_in = async |cluster| {
            let digest =
                || async { Ok(s.api::<InstallationTarget>(cluster).get(&v1).await?.spec.chart_digest) };
            until("it has an InstallationTarget", digest).await
        };
        assert_eq!(digest_in(B).await?, digest_in(A).await?);
        s.release_says(&v1, &["Stalled True", "eu-2"]).await?;
        s.stands_in(B, &[]).await?;
        s.stands_in(A, &[(&v1, 4, 4)]).await.map(drop)
    })
}

#[test]
fn a_failure_aborts_though_the_remnant_incumbent_is_cut_off() -> Result<()> {
    in_pool("remnant-abort", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        s.open_only(&[A, B]).await?;
        let mut template = s.everywhere("v2");
        (template.strategy.on_failure, template.strategy.progress_deadline) =
            (Some(OnFailure::Abort), Some("25s".into()));
        s.roll_out(&template, 1).await?;
        let v2 = s.rebuild().await?;
        s.achieved(&v2).await?;
        let (address, _closed) = s.cut_off(A).await?;
        s.release_says(&v2, &["Stalled True ProgressDeadlineExceeded"]).await?;
        s.set_address(A, &address).await?;
        s.release_says(&v2, &["Aborted True"]).await?;
        s.settles_in(A, &[(&v1, 4, 4)]).await.map(drop)
    })
}
