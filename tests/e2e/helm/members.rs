//! StatefulSets, with the manifests of `charts/examples/postgres` and no database in them.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::*;

/// By name.
type Members = BTreeMap<String, Pod>;

impl Scenario<'_> {
    async fn database(&self, claims: &[&str], fields: Value) -> Result<Environment> {
        self.make_volumes(claims).await?;
        let files = charts::read(&workspace().join("charts/examples/postgres"))?;
        let template = self.chart("0.1.0", &files, json!({"image": "v1"}))?;
        self.with(&self.with(&template, json!({"updateLast": {"matchLabels": {"role": "primary"}}}))?, fields)
    }

    async fn members(&self) -> Result<Members> {
        let pods = self.api::<Pod>(EU).list(&ListParams::default().labels("app=postgres")).await?;
        Ok(pods.into_iter().filter(|pod| !pod.is_terminating()).map(|pod| (pod.name().into(), pod)).collect())
    }

    async fn images(&self) -> Result<String> {
        Ok(column(&self.members().await?, "/spec/containers/0/image"))
    }

    async fn claims(&self) -> Result<Vec<(String, String)>> {
        let claims = self.api::<PersistentVolumeClaim>(EU).list(&ListParams::default()).await?;
        Ok(claims
            .iter()
            .filter(|it| !it.is_terminating())
            .map(|it| (it.name().into(), it.uid().into()))
            .collect())
    }

    /// Waits until three members are ready, and `name` is another pod than before.
    async fn returns(&self, name: &str, before: &Members) -> Result<Members> {
        let check = || async {
            let now = self.members().await?;
            let is_other = now.get(name).is_some_and(|pod| pod.uid() != before[name].uid());
            ensure!(
                is_other && column(&now, "/status/containerStatuses/0/ready") == "true true true",
                "{:?}",
                now.keys()
            );
            Ok(now)
        };
        until(&format!("{name} is back"), check).await
    }
}

fn column(members: &Members, pointer: &str) -> String {
    let field =
        |pod: &Pod| json!(pod).pointer(pointer).map(Value::to_string).unwrap_or_default().replace('"', "");
    Vec::from_iter(members.values().map(field)).join(" ")
}

fn zones(names: &[&str]) -> Value {
    let set = |zone: &&str| json!({"name": zone, "nodeSelector": {"topology.kubernetes.io/zone": zone}});
    json!({"nodeSets": Vec::from_iter(names.iter().map(set))})
}

fn image(name: &str) -> Value {
    json!({"values": {"image": name}})
}

#[test]
fn members_follow_the_steps_forward_and_back() -> Result<()> {
    shared("members", async |s| {
        let template = s.database(&["0", "1", "2"], json!({})).await?;
        let v1 = s.roll_out(&template, 0).await?;
        assert_eq!(s.images().await?, "v1 v1 v1");
        // It has not completed, and its members are stepped all the same.
        let first = s.roll_out(&s.with(&template, image("v0"))?, 0).await?;
        assert_eq!(
            (s.images().await?, s.releases.get(&v1).await?.is_terminating()),
            ("v1 v1 v1".into(), false)
        );
        s.abort(&first).await?;
        s.go_to(&v1, 2).await?;
        s.kubectl("eu-1", "label pod hello-2 role=primary", &Value::Null).await?;
        assert_eq!(
            s.read("service/hello-primary {.spec.selector}").await?,
            r#"{"app":"postgres","cluster-name":"hello","role":"primary"}"#
        );

        let v2 = s.roll_out(&s.with(&template, image("v2"))?, 0).await?;
        for (step, images) in [(0, "v1 v1 v1"), (1, "v1 v2 v1"), (0, "v1 v1 v1"), (1, "v1 v2 v1")] {
            s.go_to(&v2, step).await?;
            assert_eq!(s.images().await?, images);
        }
        let before = s.members().await?;
        delete(&s.api::<Pod>(EU), "hello-0").await?;
        assert_eq!(column(&s.returns("hello-0", &before).await?, "/spec/containers/0/image"), "v1 v2 v1");
        s.go_to(&v2, 2).await?;
        assert_eq!(s.images().await?, "v2 v2 v2");

        let bad = s.release(&s.with(&template, image("crash"))?).await?;
        s.set_step(&bad, 2).await?;
        s.release_says(&bad, &["member hello-2 is not ready", "CrashLoopBackOff"]).await?;
        assert_eq!(s.images().await?, "v2 v2 crash");
        s.abort(&bad).await?;
        assert_eq!(s.images().await?, "v2 v2 v2");

        let uids = column(&s.members().await?, "/metadata/uid");
        s.roll_out(&s.with(&template, json!({"values": {"image": "v2", "backup": {"keep": 3}}}))?, 2).await?;
        assert_eq!(column(&s.members().await?, "/metadata/uid"), uids);

        let mut files = charts::read(&workspace().join("charts/examples/postgres"))?;
        let scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: hello}, spec: {scaleTargetRef: {apiVersion: apps/v1, kind: StatefulSet, name: hello}, maxReplicas: 1}}";
        files.insert("templates/scaler.yaml".into(), scaler.into());
        let scaled = s.roll_out(&s.chart("0.2.0", &files, json!({"image": "v2"}))?, 0).await?;
        assert_eq!(s.read("hpa {.items}").await?, "[]");
        s.abort(&scaled).await?;

        let larger = s.release(&s.with(&template, json!({"values": {"storage": {"size": "20Gi"}}}))?).await?;
        s.release_says(&larger, &["Stalled True", "spec.volumeClaimTemplates of", "cannot be changed"])
            .await
            .map(drop)
    })
}

#[test]
fn a_lost_member_returns_as_it_was_and_no_data_is_left_unasked() -> Result<()> {
    shared("lost-members", async |s| {
        let template = s.database(&["a-0", "b-0", "c-0"], zones(&["a", "b", "c"])).await?;
        s.roll_out(&template, 2).await?;
        let (claims, mut members) = (s.claims().await?, s.members().await?);
        for round in 0..20 {
            let set = format!("hello-{}", ["a", "b", "c"][round % 3]);
            match round % 2 {
                0 => delete(&s.api::<Pod>(EU), &format!("{set}-0")).await?,
                _ => delete(&s.api::<StatefulSet>(EU), &set).await?,
            }
            members = s.returns(&format!("{set}-0"), &members).await?;
            assert_eq!(column(&members, "/metadata/name"), "hello-a-0 hello-b-0 hello-c-0");
            assert_eq!(column(&members, "/spec/nodeName"), "simulated-a simulated-b simulated-c");
            assert_eq!(
                column(&members, "/spec/volumes/0/persistentVolumeClaim/claimName"),
                "data-hello-a-0 data-hello-b-0 data-hello-c-0"
            );
            assert_eq!(s.claims().await?, claims);
        }
        s.roll_out(&s.with(&template, zones(&["c", "a", "b"]))?, 2).await?;
        assert_eq!(column(&s.members().await?, "/metadata/uid"), column(&members, "/metadata/uid"));

        s.kubectl("eu-1", "label pod hello-c-0 role=primary", &Value::Null).await?;
        let fewer = s.release(&s.with(&template, zones(&["a", "b"]))?).await?;
        s.release_says(&fewer, &["Stalled True", "hello-c", annotation::LEAVE_DATA]).await?;
        merge(
            &s.applications,
            "hello",
            json!({"metadata": {"annotations": {annotation::LEAVE_DATA: "true"}}}),
        )
        .await?;
        s.go_to(&fewer, 2).await?;
        let is_held = || async {
            let targets = s.api::<InstallationTarget>(EU).list(&ListParams::default()).await?;
            says(targets.iter().flat_map(|it| it.conditions()), &["hello-c-0 matches updateLast"])
        };
        until("the primary's set is held", is_held).await?;
        assert_eq!(s.members().await?.len(), 3);
        s.kubectl("eu-1", "label pod hello-c-0 role-", &Value::Null).await?;
        s.gone(&s.api::<StatefulSet>(EU), "hello-c").await?;
        // No Release waits for the members of a set that has gone.
        for old in s.releases.list(&ListParams::default()).await?.iter().filter(|it| it.name() != fewer) {
            delete(&s.releases, old.name()).await?;
            s.gone(&s.releases, old.name()).await?;
        }

        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;
        s.gone(&s.api::<Pod>(EU), "hello-a-0").await?;
        assert_eq!(s.claims().await?, claims);
        Ok(())
    })
}
