//! A database does not start again empty, whatever is out of sight.

use k8s_openapi::api::apps::v1::StatefulSet;
use slipway_sandbox::charts;

use super::*;

const DATABASE: &str = "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: hello}, spec: {replicas: 2, serviceName: hello, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: '{{ .Values.image }}'}]}}, volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}";

impl Scenario<'_> {
    /// Returns its template and its Release.
    async fn with_a_database_in_a(&self) -> Result<(Environment, String)> {
        let mut files = charts::hello();
        files.retain(|name, _| name == "Chart.yaml");
        files.insert("templates/database.yaml".into(), DATABASE.into());
        self.fleet.charts.publish(&self.ns, "1.0.0", &files)?;
        self.make_volumes(&["0", "1"]).await?;
        let mut template = self.template_in("eu", "v1");
        (template.chart.name, template.chart.version) = (self.ns.clone(), "1.0.0".into());
        let release = self.roll_out(&template, 2).await?;
        Ok((template, release))
    }

    async fn has_its_members_only_in_a(&self) -> Result<()> {
        assert_eq!(self.names::<StatefulSet>(B).await?, [""; 0]);
        assert_eq!(self.read("statefulset/hello {.status.readyReplicas}").await?, "2");
        Ok(())
    }
}

#[test]
fn a_rebuild_starts_no_second_database_while_the_first_is_cut_off() -> Result<()> {
    in_pool("second-database", async |s| {
        s.with_a_database_in_a().await?;
        s.open_only(&[B]).await?;
        let (address, _closed) = s.cut_off(A).await?;
        let again = s.rebuild().await?;
        s.release_says(&again, &["Stalled True", "would start empty", "eu-1", annotation::LEAVE_DATA])
            .await?;
        s.set_address(A, &address).await?;
        s.application_says(&["Ready True"]).await?;
        assert_eq!(s.releases.get(&again).await?.annotation(annotation::CLUSTERS), Some("eu-1"));
        s.has_its_members_only_in_a().await
    })
}

#[test]
fn an_edit_of_the_clusters_leaves_no_data_behind_unasked() -> Result<()> {
    in_pool("edited-database", async |s| {
        let (_, release) = s.with_a_database_in_a().await?;
        merge(&s.releases, &release, json!({"metadata": {"annotations": {annotation::CLUSTERS: "eu-2"}}}))
            .await?;
        s.release_says(&release, &["Stalled True WouldLeaveData", "eu-1"]).await?;
        s.has_its_members_only_in_a().await?;

        merge(
            &s.applications,
            "hello",
            json!({"metadata": {"annotations": {annotation::LEAVE_DATA: "true"}}}),
        )
        .await?;
        until("it moves", || async { Ok(s.api::<StatefulSet>(B).get("hello").await?) }).await.map(drop)
    })
}

#[test]
fn a_cluster_that_cannot_be_read_is_not_taken_for_deleted() -> Result<()> {
    in_pool("unreadable-cluster", async |s| {
        let (mut template, _) = s.with_a_database_in_a().await?;
        let other = s.neighbour(&s.ns, "other");
        other.roll_out(&s.template_in("eu", "v1"), 2).await?;
        let set_values = async |values: Value| {
            let patch = json!({"spec": {"values": values}});
            s.kubectl("management", "patch cluster eu-1 --type=merge --patch-file=/dev/stdin", &patch).await
        };
        s.open_only(&[A, B]).await?;
        set_values((0..200).fold(json!(1), |inner, _| json!({"a": inner}))).await?;
        other.release_says(&other.current_release().await?, &["Ready False", "cannot be read"]).await?;

        template.values = json!({"image": "v2"}).as_object().cloned();
        let v2 = s.release(&template).await?;
        delete(&s.applications, "other").await?;
        s.release_says(&v2, &["Stalled True Unreadable", "eu-1"]).await?;
        other.release_says(other.all_releases().await?[0].name(), &["Terminating", "cannot be read"]).await?;
        s.has_its_members_only_in_a().await?;

        set_values(Value::Null).await?;
        s.gone(&s.applications, "other").await?;
        assert_eq!(other.names::<Deployment>(A).await?, [""; 0]);
        assert_eq!(s.achieved(&v2).await?.annotation(annotation::CLUSTERS), Some("eu-1"));
        Ok(())
    })
}
