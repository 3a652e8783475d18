//! When hooks run, and what a failed one stops.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use parking_lot::Mutex;
use slipway_sandbox::observer::follow;

use super::*;

fn job(name: &str, annotations: &str, image: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}, annotations: {{{annotations}}}}}, spec: {{backoffLimit: 0, ttlSecondsAfterFinished: 0, template: {{spec: {{restartPolicy: Never, containers: [{{name: job, image: '{image}'}}]}}}}}}}}"
    )
}

#[test]
fn hooks_run_once_at_their_time_and_a_failed_one_stops_the_rollout() -> Result<()> {
    shared("hooks", async |s| {
        // Each Job as it is made, and as it succeeds.
        let (story, namespace) = (Arc::new(Mutex::new(Vec::<(String, String)>::new())), s.ns.clone());
        let journal = story.clone();
        let watch = follow(&s.plane(EU).client, label::APP, move |job: &Job, _| {
            let has_ended = job.status.as_ref().is_some_and(|status| status.completion_time.is_some());
            let entry = (job.uid().to_owned(), format!("{}{}", job.name(), if has_ended { "." } else { "" }));
            if job.ns() == namespace && job.name() != "plain" && !journal.lock().contains(&entry) {
                journal.lock().push(entry);
            }
        });
        let watch = tokio::spawn(watch.await?);
        let tells = async |expected: &str| {
            let told = || Vec::from_iter(story.lock().iter().map(|(_, entry)| entry.clone())).join(" ");
            until("the Jobs have run", || async { (told() == expected).then_some(()).with_context(told) })
                .await
        };
        let files = shop(&[
            &job("a", "helm.sh/hook: pre-install, helm.sh/hook-weight: '10'", "a"),
            &job(
                "b",
                "helm.sh/hook: pre-install, helm.sh/hook-weight: '9', helm.sh/hook-delete-policy: hook-succeeded",
                "b",
            ),
            &job("after", "helm.sh/hook: 'post-install,post-upgrade'", "after"),
            &job("farewell", "helm.sh/hook: pre-delete", "farewell"),
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: sweeper, annotations: {helm.sh/hook: 'pre-install,pre-upgrade'}}}",
            &job("sweep", "helm.sh/hook: post-delete", "sweep")
                .replace("restartPolicy", "serviceAccountName: sweeper, restartPolicy"),
            &job("never", "helm.sh/hook: 'test,pre-rollback'", "never"),
            &job("plain", "", "{{ .Values.image }}"),
        ])?;
        let version = |image, migration| {
            s.chart("1.0.0", &files, json!({"image": image, "migration": {"image": migration}, "web": {"replicas": 1}, "worker": {"replicas": 0}}))
        };
        let v1 = s.roll_out(&version("v1", "fine")?, 1).await?;
        tells("b b. a a.").await?;
        assert_eq!(s.names::<Job>(EU).await?, ["a", "plain"]);
        s.go_to(&v1, 2).await?;
        assert_eq!(s.read("job/after {.status.succeeded}").await?, "1");

        let failed = s.release(&version("v2", "crash")?).await?;
        s.release_says(
            &failed,
            &[
                "Stalled True",
                "pre-upgrade hook Job \"hello-migrate\"",
                "BackoffLimitExceeded",
                "Error: simulated",
            ],
        )
        .await?;
        assert!(!s.names::<Deployment>(EU).await?.contains(&copy("hello-web", &failed)));
        let v3 = s.roll_out(&version("v3", "fine")?, 2).await?;
        s.stands_in(EU, &[(&v3, 1, 1)]).await?;
        assert_eq!(s.read("job/plain {.spec.template.spec.containers[0].image}").await?, "v3");

        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;
        let told = tells("b b. a a. after after. hello-migrate hello-migrate hello-migrate. after after. farewell farewell. sweep sweep.").await;
        watch.abort();
        told.and(s.becomes("jobs {.items}", "[]").await)
    })
}

#[test]
fn a_hook_that_is_a_crd_is_never_deleted_or_written_again() -> Result<()> {
    shared("crd-hook", async |s| {
        let hook = json!({"helm.sh/hook": "pre-install,pre-upgrade", "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded"});
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object", "description": "{{ .Values.image }}"}}});
        let spec = json!({"group": "hooks.example.com", "scope": "Namespaced", "names": {"kind": "Gadget", "plural": "gadgets"}, "versions": [version]});
        let metadata = json!({"name": "gadgets.hooks.example.com", "annotations": hook});
        let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec});
        for grant in [
            "create clusterrole crd-hook --verb=* --resource=customresourcedefinitions",
            "create clusterrolebinding crd-hook --clusterrole=crd-hook --serviceaccount=crd-hook:slipway-deployer",
        ] {
            s.kubectl("eu-1", grant, &Value::Null).await?;
        }
        let files = shop(&[&crd.to_string()])?;
        for image in ["v1", "v2"] {
            s.roll_out(&s.chart("1.0.0", &files, json!({"image": image}))?, 2).await?;
            let description =
                "crd/gadgets.hooks.example.com {.spec.versions[0].schema.openAPIV3Schema.description}";
            assert_eq!(s.read(description).await?, "v1");
        }
        Ok(())
    })
}
