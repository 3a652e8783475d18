//! Leader election. The deployed test has the takeover after a kill.

use k8s_openapi::api::admissionregistration::v1::ValidatingWebhookConfiguration;
use k8s_openapi::api::coordination::v1::Lease;
use slipway_sandbox::Program;

use crate::harness::*;

const LEASE: &str = "slipway-mgmt-leader";

async fn shows(program: &Program, line: &str) -> Result<String> {
    let has_it = || async {
        let page = program.page("/metrics").await?;
        ensure!(page.lines().any(|found| found == line), "it does not");
        Ok(page)
    };
    until(&format!("the metrics show {line}"), has_it).await
}

#[test]
fn only_the_holder_of_the_lease_writes_and_counts() -> Result<()> {
    alone("leaders", async |s| {
        let (first, system) = (&s.fleet.mgmt, s.neighbour(SYSTEM_NAMESPACE, ""));
        let leases = system.management::<Lease>();
        first.restart(&["--leader-elect"]).await?;
        let v1 = s.roll_out(&s.template("v1"), 0).await?;
        let second = s.fleet.another_mgmt("second-mgmt", &["--leader-elect", "--log-format=json"])?;
        second.until_ready().await?;
        assert!(shows(first, "shipper_leader 1").await?.contains("shipper_objects_applications"));
        assert!(!shows(&second, "shipper_leader 0").await?.contains("shipper_objects_"));

        // Cut off from its Lease, the leader cannot learn whether it has been replaced.
        let may_use = async |name: &str| {
            let patch = json!([{"op": "replace", "path": "/rules/3/resourceNames", "value": [name]}]);
            system
                .kubectl("management", "patch role slipway-mgmt --type=json --patch-file=/dev/stdin", &patch)
                .await
        };
        may_use("none").await?;
        let cut_off = async {
            ensure!(!shows(first, "shipper_leader 0").await?.contains("shipper_objects_"));
            let calls = || s.fleet.sandbox.planes().map(|plane| plane.calls()).collect::<Result<Vec<_>>>();
            let writes = || {
                anyhow::Ok(
                    calls()?.concat().iter().filter(|call| call.is_write() && call.namespace == s.ns).count(),
                )
            };
            let before = writes()?;
            s.set_step(&v1, 2).await?;
            let has_tried = || async {
                let log = std::fs::read_to_string(&first.process.log)?;
                let is_refusal = |line: &str| {
                    line.contains("does not hold the leader's Lease") && line.contains("leaders/hello")
                };
                log.lines().any(is_refusal).then_some(()).context("not yet")
            };
            until("the leader has wanted to write", has_tried).await?;
            ensure!(writes()? == before, "it wrote without its Lease");
            Ok(())
        };
        let outcome = cut_off.await;
        first.process.freeze()?;
        may_use(LEASE).await?;
        outcome?;
        shows(&second, "shipper_leader 1").await?;
        first.process.thaw()?;
        assert!(!first.process.ended().await?.success(), "a replaced leader ends, to start afresh");
        first.restart(&["--leader-elect"]).await?;
        s.achieved(&v1).await?;

        // With the standby frozen, what is left in the Lease is the leader's doing.
        first.process.freeze()?;
        assert!(second.process.terminate().await?.success());
        assert_eq!(leases.get(LEASE).await?.spec.unwrap().holder_identity, None);
        first.process.thaw()?;
        s.with_v1().await?;

        let log = std::fs::read_to_string(&second.process.log)?;
        let entries = log.lines().map(serde_json::from_str).collect::<Result<Vec<Value>, _>>()?;
        assert!(entries.iter().any(|entry| entry["level"] == "INFO" && entry["lease"] == LEASE), "{log}");
        sends_the_webhooks_callers_away_before_it_ends(s).await
    })
}

async fn sends_the_webhooks_callers_away_before_it_ends(s: &Scenario<'_>) -> Result<()> {
    let mgmt = &s.fleet.mgmt;
    mgmt.restart(&["--shutdown-delay=5m"]).await?;
    let registrations = Api::<ValidatingWebhookConfiguration>::all(s.fleet.sandbox.management.client.clone());
    let webhooks = registrations.get("shipper.booking.com").await?.webhooks;
    let webhook = webhooks.into_iter().flatten().next().context("there is no webhook")?.client_config;
    let roots = reqwest::Certificate::from_pem_bundle(&webhook.ca_bundle.unwrap_or_default().0)?;
    let client = reqwest::Client::builder().no_proxy().http1_only().tls_certs_only(roots).build()?;
    let url = webhook.url.context("it has no URL")?;
    let closes = || async {
        let answer = client.post(&url).send().await?;
        anyhow::Ok(answer.headers().get("connection").is_some_and(|it| it == "close"))
    };
    ensure!(!closes().await?, "it keeps no connection");
    let has_begun = || async { closes().await?.then_some(()).context("not yet") };
    let outcome = tokio::select! {
        end = mgmt.process.terminate() => Err(anyhow::anyhow!("it has ended with {end:?}")),
        outcome = until("its answers close their connections", has_begun) => outcome,
    };
    mgmt.restart(&[]).await.and(outcome)
}
