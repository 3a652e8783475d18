//! `cargo xtask demo`

use std::time::Instant;

use anyhow::{Result, ensure};
use slipway_api::{Application, ApplicationSpec, Environment, Unreachable};
use slipway_sandbox::example::template;
use slipway_sandbox::{Fleet, Programs, recipes, until};

/// `wait`'s exit code for a Release that has failed.
const FAILED: i32 = 3;

pub async fn run() -> Result<()> {
    let programs = Programs::build()?;
    let started = Instant::now();
    println!("Starting a management cluster and the application clusters eu-1 and us-1.");
    println!("Their control planes are real. Their kubelets are simulated, so no container runs.");
    let demo = Demo(Fleet::start(programs, &["eu-1", "us-1"], &[], &crate::logs("demo")).await?);
    let version = |image| template(&demo.0.charts.url, &["eu", "us"], image);
    demo.tell(&["clusters list"], "").await?;

    println!("\n# The first version goes straight to its last step.");
    demo.apply(version("nginx:1.27")).await?;
    demo.tell(&["wait hello --for step", "promote hello --full", "wait hello"], "").await?;

    println!("\n# The second is looked at first, and then stepped by hand.");
    demo.tell(&["plan -f -", "diff -f -"], &file(version("nginx:1.28"))?).await?;
    demo.apply(version("nginx:1.28")).await?;
    demo.tell(
        &["wait hello --for step", "promote hello", "wait hello --for step", "promote hello", "wait hello"],
        "",
    )
    .await?;

    println!("\n# The third rolls out by itself, with a deadline of 8s for each step. Its pods crash.");
    let mut bad = recipes::apply("A canary that needs no metrics", &version("nginx:crash"))?;
    bad.strategy.progress_deadline = Some("8s".into());
    demo.apply(bad).await?;
    ensure!(demo.show("wait hello", "").await? == Some(FAILED), "the bad version was not caught");
    let has_ended =
        ["wait", "applications.shipper.booking.com/hello", "--for=condition=Aborting=false", "--timeout=2m"];
    let has_begun = [
        "wait",
        "applications.shipper.booking.com/hello",
        "--for=condition=RollingOut=false",
        "--timeout=2m",
    ];
    for condition in [has_begun, has_ended] {
        demo.0.sandbox.kubectl(&condition, "").await?;
    }
    demo.tell(&["status hello", "history hello"], "").await?;
    demo.ship_past_an_outage(version("nginx:1.29")).await?;
    drop(demo);
    println!(
        "\nThe clusters are gone again, after {:.0?}. `cargo xtask up` starts some that stay.",
        started.elapsed()
    );
    Ok(())
}

fn file(template: Environment) -> Result<String> {
    Ok(serde_saphyr::to_string(&Application::new(
        "hello",
        ApplicationSpec { template, ..Default::default() },
    ))?)
}

struct Demo(Fleet);

impl Demo {
    async fn apply(&self, template: Environment) -> Result<()> {
        println!("\n$ kubectl apply -f -");
        print!("{}", self.0.sandbox.kubectl(&["apply", "-f", "-"], &file(template)?).await?);
        Ok(())
    }

    async fn ship_past_an_outage(&self, mut template: Environment) -> Result<()> {
        println!("\n# us-1 goes down. The fourth version waits 2s for it, and goes on without it.");
        let (sandbox, away) = (&self.0.sandbox, &self.0.sandbox.clusters[1].api_server);
        template.strategy.unreachable = Some(Unreachable { skip_after: "2s".into(), at_most: None });
        template.strategy.steps[1].advance_after = Some("5s".into());
        template.strategy.steps.remove(0);
        away.kill();
        self.apply(template).await?;
        self.tell(&["wait hello"], "").await?;

        println!("\n# us-1 returns, and catches up through a canary of its own.");
        away.start()?;
        for is_done in [false, true] {
            let shows_it = || async {
                let status = self.0.command(&["status", "hello"], "").await?;
                ensure!(
                    if is_done { !status.contains("Note:") } else { status.contains("50/50 (catching up)") },
                    "{status}"
                );
                Ok(status)
            };
            print!("\n$ mgmt status hello\n{}", until("us-1 has moved", shows_it).await?);
        }
        sandbox.until_in_service(&["us-1"]).await
    }

    /// Returns the exit code.
    async fn show(&self, command: &str, input: &str) -> Result<Option<i32>> {
        println!("\n$ mgmt {command}");
        let helm = format!("--helm={}", self.0.sandbox.tools().path("helm").display());
        let words = Vec::from_iter(command.split(' ').chain((!input.is_empty()).then_some(&*helm)));
        let output = self.0.sandbox.run(&self.0.programs.mgmt, &words, input).await?;
        print!("{}{}", String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
        Ok(output.status.code())
    }

    async fn tell(&self, commands: &[&str], input: &str) -> Result<()> {
        for command in commands {
            ensure!(self.show(command, input).await? == Some(0), "`mgmt {command}` failed");
        }
        Ok(())
    }
}
