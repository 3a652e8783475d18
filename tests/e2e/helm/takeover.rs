//! Slipway starts over what `helm install` made. The test on real nodes does so under requests.

use std::sync::Arc;

use k8s_openapi::api::discovery::v1::EndpointSlice;
use parking_lot::Mutex;
use slipway_sandbox::observer::follow;

use super::*;

#[test]
fn helms_release_becomes_the_incumbent_with_no_restart_and_no_gap() -> Result<()> {
    shared("takeover", async |s| {
        let chart = workspace().join("charts/examples/shop").display().to_string();
        s.fleet.sandbox.helm_in("eu-1", &s.ns, &["install", "hello", &chart, "--wait"]).await?;
        let (pods, password) = (s.pod_uids().await?, s.read("secret/hello {.data.PASSWORD}").await?);
        let slice = "endpointslices {.items[?(@.ports[0].port==80)].endpoints[*].conditions.ready}";
        s.becomes(slice, "true true true true").await?;
        let (counts, namespace) = (Arc::new(Mutex::new(Vec::new())), s.ns.clone());
        let (journal, service) = (counts.clone(), "kubernetes.io/service-name");
        let watch = follow(&s.plane(EU).client, service, move |slice: &EndpointSlice, _| {
            if slice.ns() == namespace && slice.label(service) == Some("hello") {
                let ready = slice
                    .endpoints
                    .iter()
                    .filter(|it| it.conditions.as_ref().is_some_and(|it| it.ready == Some(true)));
                journal.lock().push(ready.count());
            }
        });
        let watch = tokio::spawn(watch.await?);

        let v1 = s.roll_out(&s.chart("1.0.0", &shop(&[])?, json!({"greeting": "new"}))?, 0).await?;
        s.recovers_in(EU, &[("hello-helm", 6, 4), (&v1, 2, 0)]).await?;
        assert!(s.pod_uids().await?.is_superset(&pods), "a pod of Helm's was replaced");
        assert_eq!(s.read("configmap/hello {.data.GREETING}").await?, "hello");
        assert_eq!(s.read("job/hello-migrate {.status.succeeded}").await?, "1");
        s.go_to(&v1, 1).await?;
        s.stands_in(EU, &[("hello-helm", 3, 2), (&v1, 3, 2)]).await?;
        s.go_to(&v1, 0).await?;
        s.stands_in(EU, &[("hello-helm", 6, 4), (&v1, 2, 0)]).await?;
        s.go_to(&v1, 2).await?;
        s.stands_in(EU, &[(&v1, 6, 4)]).await?;
        watch.abort();
        assert_eq!(counts.lock().iter().min(), Some(&4));
        assert_eq!(s.pod_uids().await?.intersection(&pods).count(), 1, "the cache has not changed");
        assert_eq!(s.read(&format!("secret/{v1} {{.data.PASSWORD}}")).await?, password);
        assert_eq!(s.read("configmap/hello {.data.GREETING}").await?, "new");
        Ok(())
    })
}

#[test]
fn members_go_on_running_and_what_only_helms_chart_had_goes() -> Result<()> {
    shared("takeover-members", async |s| {
        let folder = workspace().join("charts/examples/postgres");
        let (mut files, chart) = (charts::read(&folder)?, tempfile::NamedTempFile::with_suffix(".tgz")?);
        let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: keys}, data: {'{{ .Values.key }}': a}}";
        files.insert("templates/keys.yaml".into(), map.into());
        let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: 'set-up-{{ .Values.key }}'}, spec: {ttlSecondsAfterFinished: 0, template: {spec: {restartPolicy: Never, containers: [{name: job, image: v1}]}}}}";
        files.insert("templates/job.yaml".into(), job.into());
        std::fs::write(&chart, charts::package(&s.ns, "1.0.0", &files)?)?;
        s.make_volumes(&["0", "1", "2"]).await?;
        let install =
            ["install", "hello", &chart.path().display().to_string(), "--set=key=helms"].map(String::from);
        s.fleet.sandbox.helm_in("eu-1", &s.ns, &install.each_ref().map(|it| &**it)).await?;
        s.becomes("statefulset/hello {.status.readyReplicas}", "3").await?;
        s.becomes("jobs {.items}", "[]").await?;
        s.becomes("pods {.items[*].metadata.name}", "hello-0 hello-1 hello-2").await?;
        let members = s.pod_uids().await?;
        // A Release that rendered it would make it, as `helm upgrade` does.
        files.remove("templates/job.yaml");

        let failed = json!({"name": "sh.helm.release.v1.hello.v2", "labels": {"owner": "helm", "name": "hello", "version": "2", "status": "failed"}});
        s.kubectl(
            "eu-1",
            "create --filename=-",
            &json!({"apiVersion": "v1", "kind": "Secret", "metadata": failed}),
        )
        .await?;
        let first = s.release(&s.chart("1.0.0", &files, json!({"key": "first"}))?).await?;
        s.release_says(&first, &["Stalled True", "`helm upgrade` of hello has failed"]).await?;
        s.kubectl("eu-1", "delete secret sh.helm.release.v1.hello.v2", &Value::Null).await?;
        s.go_to(&first, 1).await?;
        assert_eq!(s.read("jobs {.items}").await?, "[]");
        assert!(s.mgmt("abort hello --yes", "").await?.contains("returns to hello-helm"));
        for key in ["second", "third"] {
            s.roll_out(&s.chart("1.0.0", &files, json!({"key": key}))?, 2).await?;
            assert_eq!(s.read("configmap/keys {.data}").await?, json!({key: "a"}).to_string());
            assert_eq!(s.pod_uids().await?, members);
        }
        Ok(())
    })
}
