//! What the charts render besides the programs, and the alert rules under `promtool`.

use slipway_sandbox::tools::Tools;
use slipway_sandbox::{Sandbox, run, workspace};
use tokio::process::Command;

use crate::harness::*;

pub async fn render(sandbox: &Sandbox, chart: &str, values: &str) -> Result<Vec<Value>> {
    let (folder, values) =
        (workspace().join("charts").join(chart), format!("--set=image.repository=any,{values}"));
    let yaml = sandbox.helm("management", &["template", &folder.to_string_lossy(), &values]).await?;
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

/// The groups of rules of both charts.
pub async fn alert_rules(sandbox: &Sandbox, values: [&str; 2]) -> Result<Vec<Value>> {
    let mut groups = Vec::new();
    for (chart, values) in ["slipway-mgmt", "slipway-app"].into_iter().zip(values) {
        let objects = render(sandbox, chart, &format!("prometheusRule.enabled=true,{values}")).await?;
        let rules = objects.iter().find(|object| object["kind"] == "PrometheusRule").context("no rules")?;
        groups.push(rules["spec"]["groups"][0].clone());
    }
    Ok(groups)
}

/// Every query of the Grafana dashboard.
pub async fn dashboard_queries(sandbox: &Sandbox) -> Result<Vec<String>> {
    let objects = render(sandbox, "slipway-mgmt", "dashboard.enabled=true").await?;
    let text = objects.iter().find_map(|object| object["data"]["slipway.json"].as_str());
    let dashboard: Value = serde_json::from_str(text.context("no dashboard")?)?;
    let panels = dashboard["panels"].as_array().context("no panels")?;
    let targets = panels.iter().flat_map(|panel| panel["targets"].as_array().into_iter().flatten());
    let queries = targets.map(|target| Some(target["expr"].as_str()?.replace("$__rate_interval", "1m")));
    queries
        .collect::<Option<Vec<_>>>()
        .filter(|queries| queries.len() >= panels.len())
        .context("a panel has no query")
}

#[test]
fn each_alert_fires_when_it_should_and_not_before() -> Result<()> {
    let Some(promtool) = Tools::installed("promtool") else {
        skip("the alert rules are tested with promtool, which is not on the PATH");
        return Ok(());
    };
    shared("alerts", async |s| {
        let (folder, groups) = (tempfile::tempdir()?, alert_rules(&s.fleet.sandbox, ["shards=2", ""]).await?);
        let cases = std::fs::read_to_string(workspace().join("tests/alerts.yaml"))?;
        for rule in groups.iter().flat_map(|group| group["rules"].as_array().into_iter().flatten()) {
            assert!(cases.contains(rule["alert"].as_str().unwrap()), "no case has {}", rule["alert"]);
        }
        std::fs::write(folder.path().join("rules.yaml"), json!({"groups": groups}).to_string())?;
        std::fs::write(folder.path().join("cases.yaml"), cases)?;
        run(Command::new(promtool).args(["test", "rules", "cases.yaml"]).current_dir(&folder)).await
    })
}

#[test]
fn the_optional_objects_are_valid_and_a_mistyped_value_is_refused() -> Result<()> {
    shared("chart-options", async |s| {
        let sandbox = &s.fleet.sandbox;
        for (chart, ports) in [("slipway-mgmt", 2), ("slipway-app", 1)] {
            let values = "networkPolicy.enabled=true,networkPolicy.metricsFrom[0].ipBlock.cidr=10.0.0.0/8,serviceMonitor.enabled=true";
            let objects = render(sandbox, chart, values).await?;
            let [policy, monitor, service] = ["NetworkPolicy", "ServiceMonitor", "Service"].map(|kind| {
                objects
                    .iter()
                    .find(|object| object["kind"] == kind && object["metadata"]["name"] == chart)
                    .unwrap()
            });
            sandbox.kubectl(&["create", "--dry-run=server", "--filename=-"], &policy.to_string()).await?;
            assert_eq!(policy["spec"]["ingress"].as_array().unwrap().len(), ports);
            assert_eq!(policy["spec"]["ingress"][0]["from"][0]["ipBlock"]["cidr"], "10.0.0.0/8");
            let name = "app.kubernetes.io/name";
            assert_eq!(monitor["spec"]["selector"]["matchLabels"][name], service["metadata"]["labels"][name]);
            assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);

            for (values, cause) in [
                ("replcas=2", "replcas"),
                ("log.format=xml", "format"),
                ("image.repository=", "where you pushed"),
            ] {
                let error = render(sandbox, chart, values).await.unwrap_err().to_string();
                assert!(error.split_once("failed: ").unwrap().1.contains(cause), "{error}");
            }
        }
        for (values, cause) in
            [("shards=3", "needs a replica"), ("shards=2,tunnel.enabled=true", "a tunnel ends")]
        {
            let error = render(sandbox, "slipway-mgmt", values).await.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        Ok(())
    })
}
