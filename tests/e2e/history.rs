//! Aborts, roll backs, trimming, and Releases that overtake each other.

use crate::harness::*;

async fn history_becomes(s: &Scenario<'_>, expected: &[&str]) -> Result<()> {
    let check = || async {
        let history = s.applications.get("hello").await?.status.unwrap_or_default().history;
        ensure!(history == expected, "{history:?}");
        Ok(())
    };
    until(&format!("the history is {expected:?}"), check).await
}

#[test]
fn deleting_the_contender_grows_the_incumbent_back_first() -> Result<()> {
    shared("abort", async |s| {
        let (v1, v2) = s.at_half().await?;
        let seen = s.versions_of(&v1).await?.len();
        delete(&s.releases, &v2).await?;
        for cluster in [EU, US] {
            let moments = s.settles_in(cluster, &[(&v1, 4, 4)]).await?;
            let first_loss = moments.iter().find(|moment| moment.removal.is_some()).unwrap();
            assert_eq!(first_loss.serving[&v1], 4);
        }
        history_becomes(s, &[&v1]).await?;
        assert!(waits_for(&s.achieved(&v1).await?).is_empty());
        assert!(
            s.versions_of(&v1).await?[seen..]
                .iter()
                .any(|version| waits_for(version) == ["WaitingForCapacity"])
        );
        assert!(s.applications.get("hello").await?.spec.template.same_as(&s.template("v1")));
        s.application_says(&["Aborting False"]).await
    })
}

#[test]
fn deleting_the_only_release_installs_it_afresh() -> Result<()> {
    shared("afresh", async |s| {
        let v1 = s.with_v1().await?;
        let (uid, pods) = (s.releases.get(&v1).await?.uid().to_owned(), s.pod_uids().await?);
        delete(&s.releases, &v1).await?;
        until("it is made again", || async {
            s.releases.get(&v1).await.ok().filter(|again| again.uid() != uid).context("not yet")
        })
        .await?;
        assert_eq!(s.achieved(&v1).await?.achieved_step(), Some(0));
        assert!(s.pod_uids().await?.is_disjoint(&pods));
        s.stands(&[(&v1, 1, 0)]).await
    })
}

#[test]
fn a_third_release_takes_over_from_a_half_done_one() -> Result<()> {
    shared("third", async |s| {
        let (v1, v2) = s.at_half().await?;
        let v3 = s.roll_out(&s.template("v3"), 0).await?;
        s.stands(&[(&v1, 4, 4), (&v3, 1, 0)]).await?;
        history_becomes(s, &[&v1, &v3]).await?;
        s.gone(&s.api::<Deployment>(EU), &v2).await?;
        s.go_to(&v3, 2).await?;
        s.stands(&[(&v3, 4, 4)]).await
    })
}

#[test]
fn a_fix_rolls_out_over_a_crash_looping_incumbent() -> Result<()> {
    shared("fix", async |s| {
        let v1 = s.roll_out(&s.template("goes-bad"), 2).await?;
        for cluster in [EU, US] {
            s.plane(cluster).kubelet.set_crashing("goes-bad", true);
            s.recovers_in(cluster, &[(&v1, 4, 0)]).await?;
        }
        s.release_says(&v1, &["Ready False", "CrashLoopBackOff"]).await?;
        let v2 = s.roll_out(&s.template("v2"), 0).await?;
        s.release_says(&v2, &["IncumbentAchievedCapacity True Unwell", "CrashLoopBackOff"]).await?;
        s.go_to(&v2, 1).await?;
        s.stands(&[(&v1, 2, 0), (&v2, 2, 2)]).await?;
        s.go_to(&v2, 2).await?;
        s.stands(&[(&v2, 4, 4)]).await
    })
}

#[test]
fn a_contender_elsewhere_leaves_its_incumbent_whole_until_the_last_step() -> Result<()> {
    shared("elsewhere", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        s.stands_in(EU, &[(&v1, 4, 4)]).await?;
        let v2 = s.roll_out(&s.template_in("us", "v2"), 1).await?;
        s.stands_in(EU, &[(&v1, 4, 4)]).await?;
        s.stands_in(US, &[(&v2, 2, 2)]).await?;
        s.go_to(&v2, 2).await?;
        let (old, new) = (s.stands_in(EU, &[]).await?, s.stands_in(US, &[(&v2, 4, 4)]).await?);
        let grown = new.iter().find(|moment| moment.serving[&v2] == 4).unwrap();
        let shrunk = old.iter().find(|moment| moment.serving.get(&v1) != Some(&4)).unwrap();
        assert!(grown.revision < shrunk.revision);
        Ok(())
    })
}

#[test]
fn an_edited_cluster_list_is_obeyed() -> Result<()> {
    shared("moved", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        s.stands_in(EU, &[(&v1, 4, 4)]).await?;
        merge(&s.releases, &v1, json!({"metadata": {"annotations": {annotation::CLUSTERS: "us-1"}}})).await?;
        let (new, old) = (s.settles_in(US, &[(&v1, 4, 4)]).await?, s.settles_in(EU, &[]).await?);
        let grown = new.iter().find(|moment| moment.serving.get(&v1) == Some(&4)).unwrap();
        assert!(
            old.iter().all(|moment| moment.revision > grown.revision || moment.serving.get(&v1) == Some(&4))
        );
        s.gone(&s.api::<InstallationTarget>(EU), &v1).await?;
        assert!(s.names::<Service>(EU).await?.is_empty());
        Ok(())
    })
}

#[test]
fn a_roll_back_is_a_new_release_and_history_is_trimmed() -> Result<()> {
    shared("roll-back", async |s| {
        let v1 = s.with_v1().await?;
        merge(&s.applications, "hello", json!({"spec": {"revisionHistoryLimit": 0}})).await?;
        let v2 = s.roll_out(&s.template("v2"), 2).await?;
        s.stands(&[(&v2, 4, 4)]).await?;
        s.set_step(&v1, 0).await?;
        s.release_says(&v1, &["StrategyExecuted False", "superseded"]).await?;

        let again = s.roll_out(&s.template("v1"), 2).await?;
        assert_eq!(again, format!("{}1", v1.strip_suffix('0').unwrap()));
        history_becomes(s, &[&v2, &again]).await?;
        assert_eq!(s.names::<Secret>(EU).await?.len(), 2);
        s.stands(&[(&again, 4, 4)]).await
    })
}

#[test]
fn a_version_range_is_resolved_once() -> Result<()> {
    shared("ranges", async |s| {
        for version in ["1.0.0", "1.4.0", "1.5.0-rc.1", "2.0.0"] {
            s.template_with(version, &[])?;
        }
        let mut template = s.template_with("0.1.0", &[])?;
        template.chart.version = ">=1.0, <2".into();
        let release = s.release(&template).await?;
        s.template_with("1.6.0", &[])?;
        assert_eq!(s.achieved(&release).await?.spec.environment.chart.version, "1.4.0");
        let application = s.applications.get("hello").await?;
        assert_eq!(application.spec.template.chart.version, "1.4.0");
        let notes =
            [annotation::CHART_NAME, annotation::CHART_VERSION_RAW, annotation::CHART_VERSION_RESOLVED]
                .map(|key| application.annotation(key));
        assert_eq!(notes, ["ranges", ">=1.0, <2", "1.4.0"].map(Some));
        Ok(())
    })
}
