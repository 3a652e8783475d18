//! Canaries and aborts.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;

use super::*;

#[test]
fn the_output_of_helm_create_goes_through_a_canary_and_an_abort() -> Result<()> {
    shared("starter", async |s| {
        let files = s.starter().await?;
        let version = |tag| s.chart("0.1.0", &files, json!({"replicaCount": 4, "image": {"tag": tag}}));
        let v1 = s.roll_out(&version("v1")?, 2).await?;
        s.stands_in(EU, &[(&v1, 4, 4)]).await?;
        let service = s.read("services {.items[*].metadata['name','uid']}").await?;
        assert!(service.starts_with("hello-starter "), "{service}");
        let v2 = s.roll_out(&version("v2")?, 0).await?;
        s.stands_in(EU, &[(&v1, 4, 4), (&v2, 1, 0)]).await?;
        s.go_to(&v2, 1).await?;
        s.stands_in(EU, &[(&v1, 2, 2), (&v2, 2, 2)]).await?;
        s.abort(&v2).await?;
        s.stands_in(EU, &[(&v1, 4, 4)]).await?;
        assert_eq!(s.read("services {.items[*].metadata['name','uid']}").await?, service);
        Ok(())
    })
}

const BUDGET: &str = "{kind: List, apiVersion: v1, items: [{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: hello-web}}}}]}";
const DROPPED: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: dropped}}";
const KEPT: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}";

#[test]
fn the_shop_rolls_back_with_its_configuration_and_keeps_its_password() -> Result<()> {
    shared("shop", async |s| {
        let values = |name: &str| json!({"greeting": name, "cache": {"image": name}});
        let settings_of_pods = async |release: &str| {
            let pods = s
                .api::<Pod>(EU)
                .list(&ListParams::default().labels(&format!("{}={release}", label::RELEASE)))
                .await?;
            let sources = |pod: &Pod| json!(pod)["spec"]["containers"][0]["envFrom"].clone();
            let first = sources(pods.items.first().context("there is no pod")?);
            ensure!(pods.iter().all(|pod| sources(pod) == first));
            let name = |index: usize, kind: &str| first[index][kind]["name"].as_str().unwrap_or_default();
            let greeting =
                s.read(&format!("configmap/{} {{.data.GREETING}}", name(0, "configMapRef"))).await?;
            let secret = json!(s.api::<Secret>(EU).get(name(1, "secretRef")).await?.data);
            anyhow::Ok((greeting, secret["PASSWORD"].clone(), secret["SESSION_KEY"].clone()))
        };
        let cache = "deployment/hello-cache {.spec.template.spec.containers[0].image}";
        let v1 = s.roll_out(&s.chart("1.0.0", &shop(&[BUDGET, DROPPED, KEPT])?, values("one"))?, 2).await?;
        s.stands_in(EU, &[(&v1, 6, 4)]).await?;
        let first = settings_of_pods(&v1).await?;
        assert_eq!((first.0.as_str(), s.read("jobs {.items}").await?.as_str()), ("one", "[]"));

        let v2 = s.roll_out(&s.chart("2.0.0", &shop(&[BUDGET])?, values("two"))?, 1).await?;
        s.stands_in(EU, &[(&v1, 3, 2), (&v2, 3, 2)]).await?;
        let second = settings_of_pods(&v2).await?;
        assert!(second.0 == "two" && second.1 == first.1 && second.2 != first.2, "{first:?} {second:?}");
        assert_eq!(settings_of_pods(&v1).await?, first);
        assert_eq!(s.read("job/hello-migrate {.status.succeeded}").await?, "1");
        assert_eq!([s.read(cache).await?, s.read("configmap/hello {.data.GREETING}").await?], ["one", "two"]);
        assert_eq!(s.names::<PodDisruptionBudget>(EU).await?.len(), 2);

        s.abort(&v2).await?;
        s.stands_in(EU, &[(&v1, 6, 4)]).await?;
        assert_eq!(settings_of_pods(&v1).await?, first);
        assert_eq!(s.names::<ConfigMap>(EU).await?, ["dropped", "hello", &v1, "kept"]);
        assert_eq!(s.read("configmap/hello {.data.GREETING}").await?, "one");

        let v3 = s.roll_out(&s.chart("2.0.0", &shop(&[BUDGET])?, values("three"))?, 2).await?;
        s.stands_in(EU, &[(&v3, 6, 4)]).await?;
        assert_eq!(settings_of_pods(&v3).await?.1, first.1);
        assert_eq!(s.read(cache).await?, "three");
        s.gone(&s.api::<ConfigMap>(EU), "dropped").await?;

        s.go_to(&v3, 1).await?;
        s.becomes(cache, "one").await?;
        s.becomes("configmap/dropped {.metadata.name}", "dropped").await?;
        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;
        s.becomes("all,configmaps,secrets,pdb {.items[*].metadata.name}", "kept kube-root-ca.crt").await
    })
}

#[test]
fn a_worker_rolls_by_capacity_and_its_drift_is_repaired_on_request() -> Result<()> {
    shared("worker", async |s| {
        let mut files = shop(&[])?;
        files.retain(|path, _| {
            !["charts/", "templates/service", "templates/migration"].iter().any(|it| path.starts_with(it))
        });
        let version = |image| s.chart("1.0.0", &files, json!({"image": image, "web": {"replicas": 0}}));
        let v1 = s.roll_out(&version("v1")?, 2).await?;
        let v2 = s.roll_out(&version("v2")?, 1).await?;
        s.stands_in(EU, &[(&v1, 1, 0), (&v2, 1, 0)]).await?;

        let edit = json!({"metadata": {"annotations": {"by": "hand"}}, "data": {"GREETING": "edited"}});
        merge(&s.api::<ConfigMap>(EU), &v2, edit.clone()).await?;
        let greeting = format!("configmap/{v2} {{.data.GREETING}}{{.metadata.annotations.by}}");
        s.go_to(&v2, 2).await?;
        assert_eq!(s.read(&greeting).await?, "editedhand");
        merge(&s.applications, "hello", json!({"spec": {"drift": "Repair"}})).await?;
        s.becomes(&greeting, "hellohand").await?;
        let worker = format!("deployment/{}", copy("hello-worker", &v2));
        s.kubectl("eu-1", &format!("set image {worker} worker=other"), &Value::Null).await?;
        s.becomes(&format!("{worker} {{.spec.template.spec.containers[0].image}}"), "v2").await?;
        assert_eq!(s.current_release().await?, v2);
        s.recovers_in(EU, &[(&v2, 2, 0)]).await.map(drop)
    })
}
