//! Helm itself is the oracle.

use slipway_sandbox::conform::{Trial, Version, intended_differences};

use super::*;

/// Returns what the trial has told.
async fn conforms(s: &Scenario<'_>, files: &Files, values: [Value; 2]) -> Result<String> {
    let archive = charts::package(&s.ns, "1.0.0", files)?;
    let versions = values
        .map(|it| Version { archive: archive.clone(), values: it.as_object().cloned().unwrap_or_default() });
    let told = parking_lot::Mutex::new(String::new());
    let tell = |line: &str| *told.lock() += line;
    Trial { fleet: s.fleet, name: &s.ns, versions, workloads: Vec::new(), tell: &tell }.run().await?;
    Ok(told.into_inner())
}

#[test]
fn a_controller_with_its_own_kinds_rights_and_hooks() -> Result<()> {
    shared("controller", async |s| {
        let told = conforms(s, &test_chart("controller")?, [json!({}), json!({"version": 2})]).await?;
        assert!(
            told.matches("Granted").count() == 1 && told.contains("escalate") && told.contains("bind"),
            "{told}"
        );
        assert!(told.contains("and 3 runs of hooks") && told.contains("and 4 runs of hooks"), "{told}");
        let description =
            "crd/widgets.controller.example.com {.spec.versions[0].schema.openAPIV3Schema.description}";
        assert_eq!(s.read(description).await?, "version 2");
        Ok(())
    })
}

#[test]
fn the_shop() -> Result<()> {
    shared("oracle", async |s| {
        let told =
            conforms(s, &shop(&[])?, [json!({}), json!({"greeting": "new", "cache": {"image": "new"}})])
                .await?;
        assert!(
            !told.contains("Granted") && told.contains("without what was added to it (third-party-install)"),
            "{told}"
        );
        Ok(())
    })
}

#[test]
fn the_manual_has_every_intended_difference_and_no_other() -> Result<()> {
    let manual = std::fs::read_to_string(workspace().join("docs/charts.md"))?;
    let rows = manual.lines().skip_while(|line| !line.starts_with("| Difference")).skip(2);
    let names = rows.map_while(|row| row.strip_prefix("| ")?.split(" |").next());
    assert_eq!(Vec::from_iter(names), intended_differences());
    Ok(())
}

#[test]
fn definitions_that_an_admin_has_applied_need_no_rights() -> Result<()> {
    shared("given-kinds", async |s| {
        let mut files = shop(&[])?;
        let definition = test_chart("controller")?["crds/gizmo.yaml"].replace("controller.", "given.");
        for (path, text) in
            [("crds/a.yaml", definition.clone()), ("templates/b.yaml", definition.replace("izmo", "adget"))]
        {
            s.fleet.sandbox.kubectl(&["--context=eu-1", "apply", "-f-"], &text).await?;
            files.insert(path.into(), text);
        }
        s.kubectl(
            "eu-1",
            "wait crd/gizmos.given.example.com crd/gadgets.given.example.com --for=condition=Established",
            &Value::Null,
        )
        .await?;
        s.roll_out(&s.chart("1.0.0", &files, json!({"web": {"replicas": 1}, "worker": {"replicas": 0}}))?, 0)
            .await?;
        s.status_says(&["Note:", "are not upgraded", "apply them: gadgets.given.example.com"]).await
    })
}

#[test]
fn what_cannot_be_merged_is_replaced_and_keeps_the_labels_of_others() -> Result<()> {
    shared("unmergeable", async |s| {
        let mut files = test_chart("unsplittable")?;
        files.retain(|path, _| !path.ends_with(".yaml"));
        let set = "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: node}, spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: '{{ .Values.image }}', env: [{name: A}, {name: A}]}]}}}}";
        files.insert("templates/set.yaml".into(), set.into());
        s.roll_out(&s.chart("1.0.0", &files, json!({"image": "v1"}))?, 2).await?;
        s.kubectl("eu-1", "label daemonset/node by=hand", &Value::Null).await?;
        s.roll_out(&s.chart("1.0.0", &files, json!({"image": "v2"}))?, 2).await?;
        assert_eq!(
            s.read("daemonset/node {.spec.template.spec.containers[0].image}{.metadata.labels.by}").await?,
            "v2hand"
        );
        Ok(())
    })
}

#[test]
fn a_definition_is_upgraded_after_the_hooks_and_from_its_own_namespace_only() -> Result<()> {
    shared("late-kinds", async |s| {
        let mut files = test_chart("controller")?;
        let kinds = files["templates/kinds.yaml"].replace("controller.", "late.");
        files.retain(|path, _| !path.ends_with(".yaml") || path.ends_with("hooks.yaml"));
        files.insert("templates/kinds.yaml".into(), kinds.split("---").take(1).collect());
        let version = |version: &str| s.chart("1.0.0", &files, json!({"version": version}));
        let description =
            "crd/widgets.late.example.com {.spec.versions[0].schema.openAPIV3Schema.description}";
        let v1 = s.release(&version("1")?).await?;
        s.grant_rights(&v1).await?;
        s.go_to(&v1, 2).await?;
        s.release(&version("crash")?).await?;
        s.status_says(&["pre-upgrade hook Job \"a-migrate\""]).await?;
        assert_eq!(s.read(description).await?, "version 1");

        s.fleet.create_namespace("late-kinds-too").await?;
        let namesake = s.neighbour("late-kinds-too", "hello");
        let binding = "create clusterrolebinding late-kinds --clusterrole=cluster-admin --serviceaccount=late-kinds-too:slipway-deployer";
        s.kubectl("eu-1", binding, &Value::Null).await?;
        namesake.roll_out(&version("0")?, 0).await?;
        assert_eq!(s.read(description).await?, "version 1");
        Ok(())
    })
}
