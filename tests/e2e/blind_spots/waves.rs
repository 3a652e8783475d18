//! Each cluster has its own incumbent, and its own values.

use super::*;

impl Scenario<'_> {
    /// All of `eu-1`, then all of `eu-2`, and then the last step.
    fn in_waves(&self, image: &str) -> Result<Environment> {
        let mut template = self.everywhere(image);
        template.strategy.steps =
            ["staging", "production", "done"].map(|name| Step::new(name, (0, 100), (0, 100))).into();
        for (step, cluster) in template.strategy.steps.iter_mut().zip(NAMES) {
            step.clusters = serde_json::from_value(json!({"names": [cluster]}))?;
        }
        Ok(template)
    }
}

#[test]
fn shipping_to_staging_does_not_downgrade_production() -> Result<()> {
    in_pool("hotfix", async |s| {
        s.open_only(&[A, B]).await?;
        let v4 = s.roll_out(&s.in_waves("v4")?, 2).await?;
        let v5 = s.roll_out(&s.in_waves("v5")?, 0).await?;
        let mut next =
            Application::new("hello", ApplicationSpec { template: s.in_waves("v6")?, ..Default::default() });
        next.metadata.namespace = Some(s.ns.clone());
        let helm = s.fleet.sandbox.tools().path("helm");
        let preview = async |command| {
            s.mgmt(&format!("{command} -f - --helm {}", helm.display()), &json!(next).to_string()).await
        };
        let (diff, plan) = (preview("diff").await?, preview("plan").await?);
        assert!(
            diff.contains(&format!("--- eu-1: {v5}")) && diff.contains(&format!("--- eu-2: {v4}")),
            "{diff}"
        );
        assert!(plan.lines().any(|line| line.split_whitespace().eq(["(replaces)", &v5, &v4])), "{plan}");

        s.go_to(&v5, 1).await?;
        let v6 = s.roll_out(&next.spec.template, 0).await?;
        s.stands_in(A, &[(&v6, 4, 4)]).await?;
        s.stands_in(B, &[(&v5, 4, 4)]).await?;
        s.status_says(&[&format!("{v5} (incumbent)")]).await?;
        s.mgmt("abort hello --yes", "").await?;
        s.settles(&[(&v5, 4, 4)]).await
    })
}

#[test]
fn no_cluster_gets_values_that_cannot_be_read() -> Result<()> {
    in_pool("unreadable-inputs", async |s| {
        s.open_only(&[A, B]).await?;
        let mut template = s.in_waves("v1")?;
        template.overrides =
            serde_json::from_value(json!([{"clusters": {"names": ["eu-2"]}, "values": {"image": "own"}}]))?;
        let v1 = s.roll_out(&template, 0).await?;
        let whole =
            s.releases.get(&v1).await?.annotation(annotation::INPUTS).context("it has no inputs")?.to_owned();
        let set_inputs = async |text: &str| {
            merge(&s.releases, &v1, json!({"metadata": {"annotations": {annotation::INPUTS: text}}})).await
        };
        set_inputs(&whole[..whole.len() - 1]).await?;
        s.set_step(&v1, 1).await?;
        s.release_says(&v1, &["Stalled True Unreadable", annotation::INPUTS]).await?;

        set_inputs(&whole).await?;
        s.achieved(&v1).await?;
        let images = s.kubectl("eu-2", "get deployments -o jsonpath={..image}", &Value::Null).await?;
        assert_eq!(images, "own");
        Ok(())
    })
}
