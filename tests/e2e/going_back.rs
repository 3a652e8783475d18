//! Aborts and rollbacks, which wait for nothing that they do not need.

use slipway_sandbox::charts;

use crate::harness::*;

impl Scenario<'_> {
    /// `shop` with two web pods. Its upgrade hook runs `migration`, and its rollback hook `undo`.
    fn shop(&self, image: &str, migration: &str, undo: &str) -> Result<Environment> {
        let hook = "{apiVersion: batch/v1, kind: Job, metadata: {name: undo, annotations: {helm.sh/hook: pre-rollback}}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: '{{ .Values.undo }}'}]}}}}";
        let mut files = charts::shop()?;
        files.remove("values.schema.json");
        files.insert("templates/undo.yaml".into(), hook.into());
        self.fleet.charts.publish(&self.ns, "1.0.0", &files)?;
        let mut template = self.template_in("eu", image);
        (template.chart.name, template.chart.version) = (self.ns.clone(), "1.0.0".into());
        let values = json!({"image": image, "migration": {"image": migration}, "undo": undo, "web": {"replicas": 2}, "worker": {"replicas": 0}});
        template.values = values.as_object().cloned();
        Ok(template)
    }

    /// The images of the upgrade hook and of the rollback hook, as they last ran.
    async fn jobs(&self) -> Result<String> {
        self.read("jobs {.items[*].spec.template.spec.containers[0].image}").await
    }
}

#[test]
fn an_abort_under_a_quota_trades_pods_and_ends() -> Result<()> {
    shared("quota", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        let mut template = s.template_in("eu", "v2");
        template.strategy.steps[1] = Step::new("most", (25, 75), (25, 75));
        let v2 = s.roll_out(&template, 1).await?;
        s.stands_in(EU, &[(&v1, 1, 1), (&v2, 3, 3)]).await?;
        s.set_quota(4).await?;
        s.mgmt("abort hello --yes", "").await?;
        s.status_says(&["exceeded quota: few"]).await?;
        let (_, moments) = s.recovers_in(EU, &[(&v1, 4, 4)]).await?;
        assert_eq!(moments.iter().map(|it| it.serving.values().sum::<usize>()).min(), Some(3));
        assert!(moments.iter().filter_map(|it| it.removal.as_ref()).all(|it| !it.was_serving));
        Ok(())
    })
}

#[test]
fn a_repository_that_drips_holds_up_no_abort_repair_or_correction() -> Result<()> {
    shared("drip", async |s| {
        let downloads = async |expected: &[bool]| {
            let are_so = || async {
                let found = s.fleet.charts.slow_downloads();
                ensure!(found == expected, "{found:?}");
                Ok(())
            };
            until("the downloads are as expected", are_so).await
        };
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        let v2 = s.roll_out(&s.template_in("eu", "v2"), 1).await?;
        s.stands_in(EU, &[(&v1, 2, 2), (&v2, 2, 2)]).await?;
        let mut slow = s.template_in("eu", "v3");
        (slow.chart.repo_url, slow.chart.version) = (s.fleet.charts.slow_url(), "0.x".into());
        s.apply(&slow).await?;
        downloads(&[true]).await?;

        merge(&s.releases, &v2, json!({"spec": {"aborted": true}})).await?;
        s.settles_in(EU, &[(&v1, 4, 4)]).await?;
        delete(&s.api::<Service>(EU), "hello").await?;
        s.recovers_in(EU, &[(&v1, 4, 4)]).await?;
        assert_eq!(s.fleet.charts.slow_downloads(), [true], "they have waited for the download to time out");

        slow.chart.version = "0.1.0".into();
        s.apply(&slow).await?;
        downloads(&[false, true]).await?;
        s.roll_out(&s.template_in("eu", "v3"), 0).await?;
        downloads(&[false, false]).await
    })
}

#[test]
fn a_rollback_runs_the_rollback_hooks_and_no_hook_holds_it_up() -> Result<()> {
    shared("undone", async |s| {
        s.roll_out(&s.shop("v1", "crash-on-a-newer-schema", "undo-1")?, 2).await?;
        s.roll_out(&s.shop("v2", "migrate-2", "crash-2")?, 2).await?;
        for (jobs, made) in [("migrate-2 undo-1", 2), ("migrate-2 crash-2", 3)] {
            s.mgmt("rollback hello --yes", "").await?;
            s.mgmt("wait hello", "").await?;
            s.stands_in(EU, &[(&s.current_release().await?, 2, 2)]).await?;
            assert_eq!((s.jobs().await?, s.jobs_made(EU)?), (jobs.into(), made));
        }
        s.status_says(&["Complete", "Note:", "pre-rollback hook Job \"undo\"", "does not wait for it"])
            .await?;

        s.kubectl("eu-1", "delete job undo", &Value::Null).await?;
        s.status_says(&["Complete", "is not started this late"]).await?;
        assert_eq!(s.jobs_made(EU)?, 3);
        Ok(())
    })
}

#[test]
fn a_rollback_brings_back_a_label_that_the_selector_has_dropped() -> Result<()> {
    shared("relabelled", async |s| {
        let objects = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}], selector: {{ toJson .Values.labels }} }}\n---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {{ toJson .Values.labels }} }, spec: {containers: [{name: web, image: web}]}}}}";
        let mut files = charts::shop()?;
        files.retain(|name, _| name == "Chart.yaml");
        files.insert("templates/all.yaml".into(), objects.into());
        s.fleet.charts.publish(&s.ns, "1.0.0", &files)?;
        for labels in [json!({"app": "web", "tier": "front"}), json!({"app": "web"})] {
            let mut template = s.template_in("eu", "");
            (template.chart.name, template.chart.version) = (s.ns.clone(), "1.0.0".into());
            template.values = json!({"labels": labels}).as_object().cloned();
            s.roll_out(&template, 2).await?;
        }
        s.mgmt("rollback hello --yes", "").await?;
        s.mgmt("wait hello", "").await?;
        let form = r"service/web {.metadata.annotations.shipper\.booking\.com/traffic\.selector}";
        s.becomes(form, r#"{"app":"web","tier":"front"}"#).await
    })
}

#[test]
fn a_rollback_needs_neither_its_client_nor_the_repository() -> Result<()> {
    alone("atomic", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        s.roll_out(&s.template_in("eu", "v2"), 2).await?;
        // The client has gone before any controller hears of it.
        s.fleet.mgmt.restart(&["--disable=application,release"]).await?;
        let client = s.fleet.in_background("rollback", "hello --yes -n atomic")?;
        let is_written = || async {
            let template = s.applications.get("hello").await?.spec.template;
            ensure!(template.same_as(&s.releases.get(&v1).await?.spec.environment));
            Ok(())
        };
        until("the template is back", is_written).await?;
        client.kill();
        s.fleet.charts.set_failing(true);
        for program in [&s.fleet.mgmt, &s.fleet.agents[EU]] {
            program.process.kill();
            std::fs::remove_dir_all(&program.cache)?;
            program.restart(&[]).await?;
        }
        let back = s.current_release().await?;
        s.release_says(&back, &["Complete True"]).await?;
        s.stands_in(EU, &[(&back, 4, 4)]).await.map(drop)
    })
}

#[test]
fn a_held_rollback_outlasts_the_file_in_git() -> Result<()> {
    shared("held", async |s| {
        let v1 = s.roll_out(&s.shop("v1", "migrate-1", "undo-1")?, 2).await?;
        let in_git = s.shop("v2", "migrate-2", "undo-2")?;
        let v2 = s.roll_out(&in_git, 2).await?;
        s.stands_in(EU, &[(&v2, 2, 2)]).await?;
        let before = s.applications.get("hello").await?.metadata.generation;
        s.mgmt("rollback hello --hold --yes", "").await?;
        assert_eq!(s.apply(&in_git).await?.metadata.generation, before);
        s.settles_in(EU, &[(&v1, 2, 2)]).await?;
        s.application_says(&["Stalled True RolledBack", &v1]).await?;
        s.status_says(&["Aborted", &v1, "`retry`"]).await?;
        assert_eq!(s.jobs().await?, "migrate-2 undo-1");
        assert_eq!((s.all_releases().await?.len(), s.exit_code("wait hello --grace 0").await?), (2, Some(3)));

        s.mgmt("retry hello", "").await?;
        let is_new = || async { Some(s.current_release().await?).filter(|it| *it != v2).context("not yet") };
        let again = until("the template has a new Release", is_new).await?;
        s.go_to(&again, 2).await?;
        s.stands_in(EU, &[(&again, 2, 2)]).await?;

        s.mgmt("rollback hello --hold --yes", "").await?;
        s.settles_in(EU, &[(&v1, 2, 2)]).await?;
        let fix = s.roll_out(&s.shop("v3", "migrate-3", "undo-3")?, 2).await?;
        s.stands_in(EU, &[(&fix, 2, 2)]).await.map(drop)
    })
}

#[test]
fn a_revert_after_an_abort_restarts_nothing_and_can_be_rolled_back_from() -> Result<()> {
    shared("reverted", async |s| {
        let version = |image| s.shop(image, "migrate", "undo");
        s.roll_out(&version("v1")?, 2).await?;
        let v2 = s.roll_out(&version("v2")?, 2).await?;
        let v3 = s.roll_out(&version("v3")?, 0).await?;
        s.mgmt("abort hello --yes", "").await?;
        s.gone(&s.api::<InstallationTarget>(EU), &v3).await?;
        let pods = "pods {.items[?(@.status.phase=='Running')].metadata.uid}";
        let before = (s.read(pods).await?, s.jobs_made(EU)?);
        assert_eq!(s.roll_out(&version("v2")?, 2).await?, v2);
        s.mgmt("wait hello", "").await?;
        assert_eq!((s.read(pods).await?, s.jobs_made(EU)?), before);

        s.mgmt("rollback hello --yes", "").await?;
        s.mgmt("wait hello", "").await?;
        assert!(s.applications.get("hello").await?.spec.template.same_as(&version("v1")?));
        Ok(())
    })
}
