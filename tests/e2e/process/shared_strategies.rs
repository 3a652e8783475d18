//! The Strategies that come with the chart.

use slipway_sandbox::workspace;

use super::*;

#[test]
fn the_chart_has_the_manual_s_recipes_and_an_application_needs_no_steps_of_its_own() -> Result<()> {
    shared("named-steps", async |s| {
        let chart = workspace().join("charts/slipway-mgmt").display().to_string();
        let only =
            ["template", &chart, "--set=image.repository=mgmt", "--show-only=templates/strategies.yaml"];
        let objects = s.fleet.sandbox.helm("management", &only).await?;
        s.fleet.sandbox.kubectl(&["apply", "-f-"], &objects).await?;
        let shipped = s.neighbour(SYSTEM_NAMESPACE, "").management::<SharedStrategy>();
        for (name, heading) in [
            ("blue-green", "Blue and green"),
            ("canary", "A canary that needs no metrics"),
            ("one-cluster-first", "One cluster first"),
            ("one-percent", "One request in a hundred"),
        ] {
            let mut recipe = recipes::example(include_str!("../../../docs/strategies.md"), heading, 0)?;
            assert_eq!(
                shipped.get(name).await?.spec,
                serde_json::from_value(recipe["strategy"].take())?,
                "{name}"
            );
        }

        let strategy_ref = serde_json::from_value(example("Shared strategies", 0)?["strategyRef"].take())?;
        let named = Environment { strategy: Strategy::default(), strategy_ref, ..s.template("v1") };
        let v1 = s.roll_out(&named, 0).await?;
        merge(&shipped, "canary", json!({"spec": {"progressDeadline": "1h"}})).await?;
        let complete = s.go_to(&v1, 1).await?;
        assert_eq!(complete.spec.environment.strategy.progress_deadline.as_deref(), Some("10m"));
        assert_eq!(s.all_releases().await?.len(), 1);

        let v2 = s.release(&recipes::apply("One cluster first", &s.template("v2"))?).await?;
        s.release_says(&v2, &["Complete True"]).await?;
        let unknown = Some(StrategyRef { name: "canery".into() });
        s.apply(&Environment { strategy_ref: unknown, ..named }).await?;
        s.application_says(&["Stalled True NoStrategy", "there is no Strategy \"canery\""]).await
    })
}
