//! Each mistake gives a condition that names it, and the rollout goes on by itself once it is mended.

use crate::harness::*;

#[test]
fn an_unknown_chart_and_then_an_unknown_version() -> Result<()> {
    shared("unpublished", async |s| {
        let mut template = s.template("v1");
        (template.chart.name, template.chart.version) = (s.ns.clone(), "2.0.0".into());
        s.apply(&template).await?;
        s.application_says(&["RollingOut False ChartVersionResolutionFailed", "no chart \"unpublished\""])
            .await?;
        s.template_with("1.0.0", &[])?;
        s.application_says(&["Stalled True", "matches \"2.0.0\"", "it has 1.0.0"]).await?;
        s.template_with("2.0.0", &[])?;
        s.achieved(&s.current_release().await?).await?;
        s.application_says(&["Stalled False"]).await
    })
}

#[test]
fn an_unknown_region() -> Result<()> {
    alone("nowhere", async |s| {
        let release = s.release(&s.template_in("moon", "v1")).await?;
        s.release_says(&release, &["ClustersChosen False NotEnoughClustersInRegion", "\"moon\""]).await?;
        s.release_says(&release, &["Scheduled False NotEnoughClustersInRegion"]).await?;
        let clusters = Api::<Cluster>::all(s.fleet.sandbox.management.client.clone());
        merge(&clusters, "us-1", json!({"spec": {"region": "moon"}})).await?;
        let placed = s.achieved(&release).await;
        merge(&clusters, "us-1", json!({"spec": {"region": "us"}})).await?;
        assert_eq!(placed?.annotation(annotation::CLUSTERS), Some("us-1"));
        Ok(())
    })
}

#[test]
fn a_template_error() -> Result<()> {
    shared("template-error", async |s| {
        let broken = s.release(&s.template("")).await?;
        let release =
            s.release_says(&broken, &["Stalled True ChartError", "eu-1", "set the value `image`"]).await?;
        assert_eq!(waits_for(&release), ["WaitingForInstallation"]);
        says(
            s.api::<InstallationTarget>(EU).get(&broken).await?.conditions(),
            &["Operational False ChartError"],
        )?;
        s.with_v1().await?;
        s.gone(&s.releases, &broken).await
    })
}

#[test]
fn a_missing_namespace() -> Result<()> {
    shared("has-a-namespace", async |s| {
        let s = s.neighbour("lacks-a-namespace", "hello");
        s.fleet.sandbox.management.create_namespace(&s.ns).await?;
        s.plane(EU).create_namespace(&s.ns).await?;
        let release = s.release(&s.template("v1")).await?;
        s.release_says(
            &release,
            &["Scheduled False", "us-1", "namespace \"lacks-a-namespace\" does not exist"],
        )
        .await?;
        s.plane(US).create_namespace(&s.ns).await?;
        says(s.achieved(&release).await?.conditions(), &["Scheduled True"])
    })
}

#[test]
fn an_object_beyond_the_deployers_rights() -> Result<()> {
    shared("confined", async |s| {
        s.fleet.create_namespace("confined-neighbour").await?;
        let stray =
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: stray, namespace: confined-neighbour}}";
        let template = Environment {
            cluster_requirements: s.template_in("eu", "").cluster_requirements,
            ..s.template_with("1.0.0", &[stray])?
        };
        let release = s.release(&template).await?;
        s.release_says(&release, &["Stalled True", "ConfigMap \"stray\"", "forbidden", "grant"]).await?;
        let neighbour = s.neighbour("confined-neighbour", "hello");
        assert!(neighbour.names::<ConfigMap>(EU).await?.is_empty());

        neighbour
            .kubectl(
                "eu-1",
                "create rolebinding granted --clusterrole=edit --serviceaccount=confined:slipway-deployer",
                &Value::Null,
            )
            .await?;
        s.achieved(&release).await?;
        assert_eq!(neighbour.names::<ConfigMap>(EU).await?, ["stray"]);
        delete(&s.applications, "hello").await?;
        s.gone(&neighbour.api::<ConfigMap>(EU), "stray").await
    })
}

#[test]
fn an_object_that_is_someone_elses() -> Result<()> {
    shared("occupied", async |s| {
        s.kubectl("eu-1", "create service clusterip hello --tcp=80", &Value::Null).await?;
        let release = s.release(&s.template("v1")).await?;
        s.release_says(
            &release,
            &["Stalled True", "eu-1", "Service \"hello\" exists and belongs to no Application"],
        )
        .await?;
        delete(&s.api::<Service>(EU), "hello").await?;
        s.achieved(&release).await.map(drop)
    })
}

#[test]
fn a_system_namespace() -> Result<()> {
    shared("not-the-system", async |s| {
        let s = s.neighbour("kube-system", "hello");
        let release = s.release(&s.template("v1")).await?;
        s.release_says(&release, &["Stalled True", "system namespace \"kube-system\""]).await?;
        assert!(s.names::<Deployment>(EU).await?.is_empty());
        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await
    })
}

#[test]
fn a_step_that_does_not_exist() -> Result<()> {
    shared("no-such-step", async |s| {
        let v1 = s.with_v1().await?;
        s.set_step(&v1, 7).await?;
        s.release_says(&v1, &["StrategyExecuted False StrategyExecutionFailed", "the last step is 2"])
            .await?;
        says(s.go_to(&v1, 2).await?.conditions(), &["StrategyExecuted True"])?;
        s.stands(&[(&v1, 4, 4)]).await
    })
}
