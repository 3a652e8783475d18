//! What a canary cannot split, and the guess of a chart's style.

use super::*;

impl Scenario<'_> {
    async fn has_endpoints(&self, service: &str, count: usize) -> Result<()> {
        self.becomes(
            &format!("endpoints/{service} {{.subsets[*].addresses[*].targetRef.kind}}"),
            &vec!["Pod"; count].join(" "),
        )
        .await
    }

    /// By their UIDs.
    async fn pods_of(&self, app: &str) -> Result<String> {
        self.read(&format!("pods {{.items[?(@.metadata.labels.app==\"{app}\")].metadata.uid}}")).await
    }

    async fn trusts(&self, authorities: usize) -> Result<()> {
        let check = || async {
            let bundle = self
                .read(&format!(
                    "validatingwebhookconfiguration/{} {{.webhooks[0].clientConfig.caBundle}}",
                    self.ns
                ))
                .await?;
            let pem = String::from_utf8(serde_json::from_value::<k8s_openapi::ByteString>(bundle.into())?.0)?;
            ensure!(pem.matches("BEGIN CERTIFICATE").count() == authorities, "{pem}");
            Ok(())
        };
        until("the webhook trusts so many", check).await
    }
}

#[test]
fn a_canary_leaves_whole_what_it_cannot_split() -> Result<()> {
    shared("unsplit", async |s| {
        let files = test_chart("unsplittable")?;
        let version = |number: u8| s.chart("1.0.0", &files, json!({"version": number}));
        let v1 = s.release(&version(1)?).await?;
        s.grant_rights(&v1).await?;
        s.achieved(&v1).await?;
        s.has_endpoints("web", 1).await?;
        s.go_to(&v1, 2).await?;
        let (cache, edge) = (s.pods_of("cache").await?, s.pods_of("edge").await?);

        let file =
            json!(Application::new("hello", ApplicationSpec { template: version(2)?, ..Default::default() }));
        let helm = s.fleet.sandbox.tools().path("helm");
        let plan = s.mgmt(&format!("plan -f - --helm={}", helm.display()), &file.to_string()).await?;
        for part in ["gets 100% traffic: cache,edge", "anew; if so", "validatingwebhookconfigurations"] {
            assert!(plan.contains(part), "{plan}");
        }
        let v2 = s.roll_out(&version(2)?, 0).await?;
        s.status_says(&["fixed ones: tls/ca", "\"by-name\" has no canary"]).await?;
        s.has_endpoints("peers", 5).await?;
        s.has_endpoints("web", 4).await?;
        s.trusts(2).await?;
        s.becomes(&format!("pdb/{} {{.status.disruptionsAllowed}}", copy("web", &v2)), "1").await?;
        let settings =
            format!("configmap/by-name configmap/{} configmap/{}", copy("hooked", &v1), copy("hooked", &v2));
        let versions = s
            .kubectl("eu-1", &format!("get {settings} -o jsonpath={{.items[*].data.version}}"), &Value::Null)
            .await?;
        assert_eq!((versions.as_str(), s.pods_of("edge").await?), ("1 1 2", edge));

        // What the incumbent needs stays while its InstallationTarget is lost, and while its render cannot be read.
        let (secrets, render) = (s.api::<Secret>(EU), format!("slipway.render.{v1}"));
        delete(&secrets, &render).await?;
        s.kubectl(
            "eu-1",
            &format!("create secret generic {render} --from-literal=manifest=damaged"),
            &Value::Null,
        )
        .await?;
        delete(&s.api::<InstallationTarget>(EU), &v1).await?;
        s.release_says(&v1, &["cannot be used"]).await?;
        s.trusts(2).await?;
        delete(&secrets, &render).await?;

        s.go_to(&v2, 2).await?;
        s.trusts(1).await?;
        s.becomes(&format!("pdb/{} {{.spec.minAvailable}}", copy("web", &v2)), "3").await?;
        assert_eq!(
            s.read("deployment/edge {.status.updatedReplicas}{.spec.template.spec.containers[0].image}")
                .await?,
            "32"
        );
        assert_eq!(s.pods_of("cache").await?, cache);

        // One that does not work in place; then both ways at once, and a Release that finds them so.
        let swapped = json!([
            {"kind": "Deployment", "name": "cache", "rollout": "Stepped"},
            {"kind": "Deployment", "name": "web", "rollout": "InPlace"},
        ]);
        let workloads: Vec<Workload> = serde_json::from_value(swapped)?;
        let broken = s.chart("1.0.0", &files, json!({"version": "crash"}))?;
        let broken = s.release(&Environment { workloads: workloads[1..].into(), ..broken }).await?;
        s.status_says(&["Deployment \"web\" has 4 updated and 0 ready", "CrashLoopBackOff"]).await?;
        s.becomes(&format!("it/{broken} {{.status.conditions[?(@.type==\"Ready\")].status}}"), "False")
            .await?;
        s.abort(&broken).await?;
        s.gone(&s.api::<Deployment>(EU), "web").await?;
        for number in [3, 4] {
            let release =
                s.roll_out(&Environment { workloads: workloads.clone(), ..version(number)? }, 1).await?;
            s.go_to(&release, 2).await?;
            s.has_endpoints("web", 4).await?;
            s.has_endpoints("cache", 1).await?;
            assert_eq!(s.read("deployment/web {.status.readyReplicas}").await?, "4");
            s.gone(&s.api::<Deployment>(EU), "cache").await?;
        }
        assert_eq!(s.read("service/cache {.metadata.labels.shipper-lb}").await?, "production");
        Ok(delete(&s.applications, "hello").await?)
    })
}

#[test]
fn a_sign_of_helm_changes_the_guess_unless_shipper_style_runs() -> Result<()> {
    shared("guessed", async |s| {
        let sees = "{{ .Capabilities.APIVersions.Has \"policy/v1beta1\" }}";
        let with = |more: &str| {
            let mut files = charts::hello();
            let map = format!(
                "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: seen}}, data: {{removed: '{sees}{more}'}}}}"
            );
            files.insert("templates/seen.yaml".into(), map);
            files
        };
        let looks_up =
            with("{{ (lookup \"v1\" \"ConfigMap\" .Release.Namespace \"kube-root-ca.crt\").kind }}");
        let one = json!({"replicaCount": 1});
        s.roll_out(&s.chart("1.0.0", &with(""), one.clone())?, 2).await?;
        let v2 = s.roll_out(&s.chart("2.0.0", &looks_up, one.clone())?, 0).await?;
        assert_eq!(s.read("configmap/seen {.data.removed}").await?, "false");
        assert_eq!(s.read(&format!("it/{v2} {{.status.inventory}}")).await?, "");

        s.fleet.create_namespace("guessed-anew").await?;
        let anew = s.neighbour("guessed-anew", "hello");
        anew.roll_out(&s.chart("2.0.0", &looks_up, one)?, 0).await?;
        assert_eq!(anew.read("configmap/seen {.data.removed}").await?, "falseConfigMap");
        Ok(())
    })
}
