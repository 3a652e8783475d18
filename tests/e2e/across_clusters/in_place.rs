//! Waves protect the workloads that keep their names.

use slipway_sandbox::charts;

use super::pace::THREE;
use super::*;

impl Stack {
    /// Waits until each cluster's pods of a workload, or its CronJob, have these images.
    async fn run(&self, workload: &str, expected: [&str; 3]) -> Result<()> {
        let query = match workload {
            "cron" => "get cronjobs -o jsonpath={..image}".into(),
            _ => format!("get pods -l app={workload} -o jsonpath={{.items[*].spec.containers[0].image}}"),
        };
        let check = || async {
            for (cluster, expected) in THREE.into_iter().zip(expected) {
                let found = self.kubectl(cluster, &query).await?;
                let mut images = Vec::from_iter(found.split(' '));
                images.sort_unstable();
                ensure!(images.join(" ") == expected, "{cluster}: {images:?}");
            }
            Ok(())
        };
        until(&format!("{workload} runs {expected:?}"), check).await
    }
}

pub async fn breaks_only_the_first_wave(s: &Stack) -> Result<()> {
    s.fleet.charts.publish(
        "in-place",
        "0.1.0",
        &charts::read(&workspace().join("tests/charts/in-place"))?,
    )?;
    let tools = s.handle("tools");
    let version = |values: Value| {
        let mut template = s.in_three("");
        let first = Some(Wave { count: Some(1), ..Wave::default() });
        template.strategy.steps = vec![
            Step { clusters: first.clone(), ..Step::new("canary", (50, 50), (50, 50)) },
            Step { clusters: first, ..Step::new("first wave", (0, 100), (0, 100)) },
            Step::new("the rest", (0, 100), (0, 100)),
        ];
        (template.chart.name, template.values) = ("in-place".into(), values.as_object().cloned());
        template
    };
    let wait = async || {
        let words = ["wait", "tools", "--for=step", "--timeout=1s"];
        anyhow::Ok(s.fleet.sandbox.run(&s.fleet.programs.mgmt, &words, "").await?.status.code())
    };
    tools.go_to(&tools.release(&version(json!({}))).await?, 2).await?;
    s.prints("status tools", &["in place, ready"]).await?;

    let spec = ApplicationSpec { template: version(json!({"daemon": "v2"})), ..Default::default() };
    let helm = format!("--helm={}", s.fleet.sandbox.tools().path("helm").display());
    let plan = s
        .fleet
        .command(&["plan", "-f", "-", &helm], &json!(Application::new("tools", spec)).to_string())
        .await?;
    for part in ["percentage of their nodes", "gets 100% traffic: cron", "gets 100% traffic: recreate"] {
        ensure!(plan.contains(part), "{plan}");
    }

    for (workload, step, whole, broken, cause) in [
        ("daemon", 0, "v1 v1 v1", "crash v1 v1", "on 2 of 3 nodes, and 0 are ready"),
        ("recreate", 1, "v1", "crash", "Deployment \"recreate\" has 1 updated and 0 ready"),
        ("cron", 1, "v1", "crash", "CronJob \"cron\" has failed in its Job"),
    ] {
        let release = tools.release(&version(json!({workload: "crash"}))).await?;
        tools.set_step(&release, step).await?;
        if workload == "cron" {
            tools.achieved(&release).await?;
            s.kubectl("eu-1", "create job run --from=cronjob/cron").await?;
        }
        s.prints("status tools", &["Why:   eu-1: ", cause]).await?;
        s.run(workload, [broken, whole, whole]).await?;
        assert_eq!(wait().await?, Some(4));
        s.prints("abort tools --yes", &["is aborted"]).await?;
        s.run(workload, [whole; 3]).await?;
    }

    let release = tools.release(&version(json!({"daemon": "v2"}))).await?;
    let canary = (0, "v1 v2 v2", "v1 v1 v1");
    for (step, first, others) in [canary, (1, "v2 v2 v2", "v1 v1 v1"), canary, (2, "v2 v2 v2", "v2 v2 v2")] {
        tools.go_to(&release, step).await?;
        s.run("daemon", [first, others, others]).await?;
    }
    let left = s.kubectl("eu-1", "get daemonset daemon -o json").await?;
    ensure!(!left.contains("OnDelete") && !left.contains(annotation::NODES_MOVING), "{left}");
    s.remove("tools").await
}
