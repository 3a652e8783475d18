//! The life of a chart's objects: repair, sharing and removal.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use crate::harness::*;

const SETTINGS: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {version: '{{ .Chart.Version }}'}}";
const RANDOM: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: '{{ .Release.Name }}'}, data: {key: '{{ randAlpha 16 }}', kube: '{{ .Capabilities.KubeVersion }}'}}";
const CLAIM: &str = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";

async fn data_becomes(s: &Scenario<'_>, name: &str, expected: Value) -> Result<()> {
    let check = || async {
        let found = json!(s.api::<ConfigMap>(EU).get(name).await?.data);
        ensure!(found == expected, "{found}");
        Ok(())
    };
    until(&format!("the ConfigMap {name} holds {expected}"), check).await
}

#[test]
fn a_deleted_deployment_comes_back() -> Result<()> {
    shared("repair", async |s| {
        let v1 = s.with_v1().await?;
        let (seen, pods) = (s.versions_of(&v1).await?.len(), s.pod_uids().await?);
        delete(&s.api::<Deployment>(EU), &v1).await?;
        let has_waited = || async {
            ensure!(
                s.versions_of(&v1).await?[seen..]
                    .iter()
                    .any(|version| waits_for(version) == ["WaitingForCapacity"])
            );
            ensure!(s.pod_uids().await?.intersection(&pods).count() == 4, "the old pods are still there");
            Ok(())
        };
        until("the Release has shown the loss", has_waited).await?;
        s.recovers_in(EU, &[(&v1, 4, 4)]).await?;
        assert!(s.achieved(&v1).await?.conditions().holds("Complete"));
        s.stands_in(US, &[(&v1, 4, 4)]).await.map(drop)
    })
}

#[test]
fn other_objects_come_back_as_first_rendered_and_edits_survive() -> Result<()> {
    shared("render-once", async |s| {
        let v1 = s.roll_out(&s.template_with("1.0.0", &[RANDOM, SETTINGS])?, 2).await?;
        let maps = s.api::<ConfigMap>(EU);
        let rendered = json!(maps.get(&v1).await?.data);
        assert_eq!(rendered["kube"], s.plane(EU).client.apiserver_version().await?.git_version);
        merge(&maps, "settings", json!({"data": {"version": "edited"}})).await?;
        delete(&maps, &v1).await?;
        delete(&s.api::<Service>(EU), &s.ns).await?;
        data_becomes(s, &v1, rendered).await?;
        s.recovers_in(EU, &[(&v1, 4, 4)]).await?;
        data_becomes(s, "settings", json!({"version": "edited"})).await
    })
}

#[test]
fn shared_objects_follow_the_contender_and_return_on_an_abort() -> Result<()> {
    shared("sharing", async |s| {
        let v1 = s.roll_out(&s.template_with("1.0.0", &[SETTINGS])?, 2).await?;
        s.stands(&[(&v1, 4, 4)]).await?;
        let address =
            async || anyhow::Ok(s.api::<Service>(EU).get(&s.ns).await?.spec.and_then(|spec| spec.cluster_ip));
        let first_address = address().await?;
        let v2 = s
            .roll_out(&s.template_with("2.0.0", &[SETTINGS, &SETTINGS.replace("settings", "only-in-v2")])?, 1)
            .await?;
        data_becomes(s, "settings", json!({"version": "2.0.0"})).await?;
        s.stands(&[(&v1, 2, 2), (&v2, 2, 2)]).await?;

        delete(&s.releases, &v2).await?;
        s.gone(&s.releases, &v2).await?;
        data_becomes(s, "settings", json!({"version": "1.0.0"})).await?;
        assert_eq!(s.names::<ConfigMap>(EU).await?, ["settings"]);
        assert_eq!(address().await?, first_address);
        s.stands(&[(&v1, 4, 4)]).await
    })
}

#[test]
fn a_deleted_application_leaves_nothing_but_its_data() -> Result<()> {
    shared("teardown", async |s| {
        s.roll_out(&s.template_with("1.0.0", &[SETTINGS, CLAIM])?, 2).await?;
        s.roll_out(&s.template_with("2.0.0", &[SETTINGS, CLAIM])?, 1).await?;
        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;
        assert_eq!(s.all_releases().await?, []);
        s.stands(&[]).await?;
        for (cluster, context) in CLUSTERS.into_iter().enumerate() {
            let is_empty = || async {
                let left = s
                    .kubectl(
                        context,
                        "get all,it,ct,tt,configmaps,secrets,endpointslices -l shipper-app -o name",
                        &Value::Null,
                    )
                    .await?;
                ensure!(left.is_empty(), "{left}");
                Ok(())
            };
            until("nothing is left", is_empty).await?;
            assert!(!s.api::<PersistentVolumeClaim>(cluster).get("data").await?.is_terminating());
        }
        Ok(())
    })
}

#[test]
fn an_orphaned_workload_runs_on_and_is_taken_over_again() -> Result<()> {
    shared("orphan", async |s| {
        let v1 = s.with_v1().await?;
        let pods = s.pod_uids().await?;
        merge(&s.applications, "hello", json!({"spec": {"deletionPolicy": "Orphan"}})).await?;
        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;
        s.gone(&s.releases, &v1).await?;
        assert_eq!(s.release(&s.template("v1")).await?, v1);
        s.application_says(&["Ready True"]).await?;
        assert_eq!(s.pod_uids().await?, pods);
        s.stands(&[(&v1, 4, 4)]).await
    })
}

#[test]
fn an_orphaning_application_keeps_its_workload_when_its_namespace_goes() -> Result<()> {
    shared("orphan-namespace", async |s| {
        let v1 = s.with_v1().await?;
        merge(&s.applications, "hello", json!({"spec": {"deletionPolicy": "Orphan"}})).await?;
        s.kubectl("management", "delete namespace orphan-namespace --wait=false", &Value::Null).await?;
        s.gone(&s.applications, "hello").await?;
        s.gone(&s.releases, &v1).await?;
        assert_eq!(s.api::<TrafficTarget>(EU).get(&v1).await?.spec.weight, 100);
        s.stands(&[(&v1, 4, 4)]).await
    })
}

#[test]
fn a_helm_2_chart_with_a_long_name_and_a_release_selector_renders() -> Result<()> {
    shared("helm-two", async |s| {
        let mut files = slipway_sandbox::charts::hello();
        files.insert("Chart.yaml".into(), "apiVersion: v1\nname: helm-two\nversion: 1.0.0\n".into());
        let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}], selector: {release: '{{ .Release.Name }}'}}}";
        files.insert("templates/service.yaml".into(), service.into());
        s.fleet.charts.publish("helm-two", "1.0.0", &files)?;
        let s = s.neighbour(&s.ns, "long-name-that-leaves-helm-no-room-for-the-hash");
        let mut template = s.template("v1");
        (template.chart.name, template.chart.version) = ("helm-two".into(), "1.0.0".into());
        let refused = s.release(&template).await?;
        s.release_says(&refused, &["Stalled True ChartError", label::HELM_WORKAROUND]).await?;

        merge(&s.applications, &s.name, json!({"metadata": {"labels": {label::HELM_WORKAROUND: "true"}}}))
            .await?;
        template.values = None;
        let release = s.roll_out(&template, 2).await?;
        assert!(release.len() > 53);
        s.stands(&[(&release, 4, 4)]).await
    })
}
