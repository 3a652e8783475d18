//! Whatever a strategy, a chart or a dying contender does, what serves goes on serving.

use slipway_sandbox::charts;

use crate::harness::*;

impl Scenario<'_> {
    async fn with_v1_in_eu(&self) -> Result<String> {
        let v1 = self.roll_out(&self.template_in("eu", "v1"), 2).await?;
        self.stands_in(EU, &[(&v1, 4, 4)]).await?;
        Ok(v1)
    }

    /// `plan` fails and the webhook warns. Returns the Release that is made all the same.
    async fn apply_against_advice(&self, template: Environment, advice: &str) -> Result<String> {
        let file =
            json!(Application::new("hello", ApplicationSpec { template, ..Default::default() })).to_string();
        let (sandbox, tools) = (&self.fleet.sandbox, self.fleet.sandbox.tools());
        let helm = format!("--helm={}", tools.path("helm").display());
        let planned = sandbox
            .run(&self.fleet.programs.mgmt, &["plan", "-f", "-", &helm, "-n", &self.ns], &file)
            .await?;
        let said = String::from_utf8(planned.stdout)?;
        ensure!(planned.status.code() == Some(1) && said.contains(advice), "{said}");
        let apply = ["apply", "--server-side", "--field-manager=user", "-f-", "-n", &self.ns];
        let warned = String::from_utf8(sandbox.run(&tools.path("kubectl"), &apply, &file).await?.stderr)?;
        ensure!(warned.starts_with("Warning: ") && warned.contains(advice), "{warned}");
        self.current_release().await
    }
}

#[test]
fn a_contender_that_dies_in_the_last_drain_gives_the_traffic_back_without_mgmt() -> Result<()> {
    alone("last-drain", async |s| {
        let (v1, mut template) = (s.with_v1_in_eu().await?, s.template_in("eu", "dies"));
        template.traffic = Some(serde_json::from_value(json!({"drain": "10s"}))?);
        let v2 = s.release(&template).await?;
        s.set_step(&v2, 2).await?;
        s.becomes(&format!("ct/{v1} {{.spec.percent}}"), "0").await?;
        s.recovers_in(EU, &[(&v1, 4, 0), (&v2, 4, 4)]).await?;
        s.fleet.mgmt.process.kill();
        s.plane(EU).kubelet.set_crashing("dies", true);
        s.recovers_in(EU, &[(&v1, 4, 4), (&v2, 4, 0)]).await?;

        s.fleet.mgmt.restart(&[]).await?;
        s.status_says(&["CrashLoopBackOff"]).await?;
        s.stands_in(EU, &[(&v1, 4, 4), (&v2, 4, 0)]).await?;
        assert!(!s.releases.get(&v2).await?.is_complete());
        s.mgmt("abort hello --yes", "").await?;
        s.settles_in(EU, &[(&v1, 4, 4)]).await.map(drop)
    })
}

#[test]
fn a_step_that_leads_to_no_pods_is_not_taken() -> Result<()> {
    shared("no-pods", async |s| {
        let v1 = s.with_v1_in_eu().await?;
        for (index, step, advice) in [
            (
                0,
                Step::new("nowhere", (100, 0), (0, 100)),
                "sends traffic to the contender, and gives it no pods",
            ),
            (2, Step::new("swapped", (100, 0), (100, 0)), "leaves the contender no pods"),
        ] {
            let mut template = s.template_in("eu", &step.name);
            template.strategy.steps[usize::try_from(index)?] = step;
            let unsound = s.apply_against_advice(template, advice).await?;
            s.set_step(&unsound, index).await?;
            s.release_says(&unsound, &["Stalled True UnsoundStrategy", advice]).await?;
            s.status_says(&[advice]).await?;
            assert_eq!(s.exit_code("wait hello --for step --grace 0").await?, Some(3));
            s.mgmt("abort hello --yes", "").await?;
            s.settles_in(EU, &[(&v1, 4, 4)]).await?;
        }
        Ok(())
    })
}

#[test]
fn a_misspelt_wave_holds_the_rollout_until_a_person_promotes() -> Result<()> {
    shared("misspelt", async |s| {
        let (v1, mut template) = (s.with_v1_in_eu().await?, s.template_in("eu", "v2"));
        for (step, region) in template.strategy.steps.iter_mut().zip(["stagign", "us"]) {
            step.clusters = serde_json::from_value(json!({"regions": [region]}))?;
            step.advance_after = Some("0s".into());
        }
        let v2 = s.apply_against_advice(template, "matches no Cluster (the regions are [eu,us])").await?;
        let held = s.release_says(&v2, &["Stalled True WaveMatchesNoCluster", "\"staging\""]).await?;
        assert_eq!(held.spec.target_step, 0);
        s.stands_in(EU, &[(&v1, 4, 4)]).await?;

        // The second wave has Clusters, but none of this Application's.
        s.mgmt("promote hello", "").await?;
        s.release_says(&v2, &["Complete True"]).await?;
        s.status_says(&["Note:", "\"50/50\""]).await
    })
}

#[test]
fn a_service_keeps_the_ports_of_whatever_has_traffic() -> Result<()> {
    shared("ports", async |s| {
        let v1 = s.with_v1_in_eu().await?;
        let ports = "service/hello {.spec.ports[*]['port','targetPort']}";
        let version = |number: &str, image, changes: &[(&str, &str)]| {
            let mut files = charts::hello();
            for (old, new) in changes {
                files.values_mut().for_each(|text| *text = text.replace(old, new));
            }
            s.fleet.charts.publish("hello", number, &files)?;
            let mut template = s.template_in("eu", image);
            template.chart.version = number.into();
            anyhow::Ok(template)
        };
        for (number, changes, expected) in [
            ("0.0.1", &[(" port: 80", " port: 81")][..], "80 81 http http"),
            ("0.0.2", &[("name: http", "name: web"), ("ort: http", "ort: web")], "80 80"),
            ("0.0.3", &[("Port: 80", "Port: 8080"), ("targetPort: http", "targetPort: 8080")], "80 http"),
        ] {
            let v2 = s.release(&version(number, "crash", changes)?).await?;
            s.recovers_in(EU, &[(&v1, 4, 4), (&v2, 1, 0)]).await?;
            assert_eq!(s.read(ports).await?, expected, "{changes:?}");
            s.mgmt("abort hello --yes", "").await?;
            s.settles_in(EU, &[(&v1, 4, 4)]).await?;
            s.becomes(ports, "80 http").await?;
        }
        s.roll_out(&version("0.0.1", "v2", &[(" port: 80", " port: 81")])?, 2).await?;
        s.becomes(ports, "81 http").await
    })
}

#[test]
fn a_deployment_that_lost_its_labels_gets_them_back() -> Result<()> {
    shared("unlabelled", async |s| {
        let strip = async |release: &str| {
            merge(&s.api::<Deployment>(EU), release, json!({"metadata": {"labels": null}})).await
        };
        strip(&s.with_v1_in_eu().await?).await?;
        let v2 = s.roll_out(&s.template_in("eu", "v2"), 2).await?;
        s.stands_in(EU, &[(&v2, 4, 4)]).await?;
        strip(&v2).await?;
        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;
        s.becomes("deployments {.items}", "[]").await
    })
}
