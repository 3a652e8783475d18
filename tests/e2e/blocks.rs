//! Rollout blocks and the webhook.

use k8s_openapi::api::core::v1::Namespace;
use slipway_sandbox::example::Handle;

use crate::harness::*;

async fn block(s: &Scenario<'_>, name: &str) -> Result<()> {
    let spec = RolloutBlockSpec {
        message: "an outage".into(),
        author: BlockAuthor { kind: "user".into(), name: "on-call".into() },
        ..RolloutBlockSpec::default()
    };
    s.management().create(&PostParams::default(), &RolloutBlock::new(name, spec)).await?;
    Ok(())
}

fn overriding(blocks: &str) -> Value {
    json!({"metadata": {"annotations": {annotation::BLOCK_OVERRIDE: blocks}}})
}

async fn overrides_become(s: &Scenario<'_>, name: &str, application: &str, release: &str) -> Result<()> {
    let check = || async {
        let found = s.management::<RolloutBlock>().get(name).await?.status.context("no status")?.overrides;
        ensure!(found.application == application && found.release == release, "{found:?}");
        Ok(())
    };
    until("the block lists who overrides it", check).await
}

#[test]
fn a_block_denies_by_name_and_status_stays_live() -> Result<()> {
    shared("blocked", async |s| {
        let (v1, v2) = s.at_half().await?;
        block(s, "freeze").await?;
        refusal(s.set_step(&v2, 0).await).context("a new block holds at once")?;
        s.release_says(&v2, &["Blocked True RolloutsBlocked", "blocked/freeze"]).await?;
        s.application_says(&["Blocked True RolloutsBlocked", "blocked/freeze"]).await?;
        let other = Handle { name: "other".into(), ..Handle::clone(s) };
        for denial in [
            refusal(s.set_step(&v2, 2).await)?,
            refusal(s.apply(&s.template("v3")).await)?,
            refusal(other.apply(&s.template("v1")).await)?,
            refusal(delete(&s.releases, &v2).await)?,
            refusal(delete(&s.applications, "hello").await)?,
        ] {
            assert!(denial.contains("blocked by blocked/freeze"), "{denial}");
        }
        merge(&s.applications, "hello", json!({"metadata": {"labels": {"team": "a"}}})).await?;
        merge(&s.releases, &v2, overriding("")).await?;
        s.has_events(&s.management(), &["RolloutBlocked"]).await?;

        let seen = s.versions_of(&v2).await?.len();
        delete(&s.api::<Deployment>(EU), &v2).await?;
        let has_waited = || async {
            s.versions_of(&v2).await?[seen..]
                .iter()
                .any(|version| waits_for(version) == ["WaitingForCapacity"])
                .then_some(())
                .context("not yet")
        };
        until("the Release has shown the loss", has_waited).await?;
        s.achieved(&v2).await?;
        s.recovers_in(EU, &[(&v1, 2, 2), (&v2, 2, 2)]).await?;

        delete(&s.management::<RolloutBlock>(), "freeze").await?;
        s.go_to(&v2, 2).await?;
        s.stands(&[(&v2, 4, 4)]).await
    })
}

#[test]
fn an_override_passes_is_inherited_once_and_goes_with_its_block() -> Result<()> {
    shared("override", async |s| {
        let v1 = s.with_v1().await?;
        block(s, "a").await?;
        block(s, "b").await?;
        overrides_become(s, "a", "", "").await?;
        assert!(
            refusal(merge(&s.applications, "hello", overriding("override/a,override/typo")).await)?
                .contains("names override/typo")
        );
        merge(&s.applications, "hello", overriding("override/b")).await?;
        assert!(refusal(s.apply(&s.template("v2")).await)?.contains("blocked by override/a;"));
        merge(&s.applications, "hello", overriding("override/b,override/a,override/b")).await?;

        let v2 = s.roll_out(&s.template("v2"), 2).await?;
        s.stands(&[(&v2, 4, 4)]).await?;
        overrides_become(s, "a", "override/hello", &format!("override/{v2}")).await?;
        assert_eq!(
            s.applications.get("hello").await?.annotation(annotation::BLOCK_OVERRIDE),
            Some("override/a,override/b")
        );
        assert_eq!(s.releases.get(&v1).await?.annotation(annotation::BLOCK_OVERRIDE), None);
        s.has_events(&s.management(), &["RolloutBlockOverridden"]).await?;

        let mut second = Application::new(
            "another",
            ApplicationSpec { template: s.template_in("nowhere", "v1"), ..ApplicationSpec::default() },
        );
        second.annotate(annotation::BLOCK_OVERRIDE, "override/a,override/b");
        s.applications.create(&PostParams::default(), &second).await?;
        let other = s.neighbour(&s.ns, "another").current_release().await?;
        overrides_become(
            s,
            "a",
            "override/another,override/hello",
            &format!("override/{other},override/{v2}"),
        )
        .await?;
        delete(&s.applications, "another").await?;
        merge(&s.applications, "hello", overriding("")).await?;
        overrides_become(s, "a", "", &format!("override/{v2}")).await?;
        delete(&s.management::<RolloutBlock>(), "a").await?;
        let is_stripped = || async {
            (s.releases.get(&v2).await?.annotation(annotation::BLOCK_OVERRIDE) == Some("override/b"))
                .then_some(())
                .context("not yet")
        };
        until("the override is stripped", is_stripped).await
    })
}

#[test]
fn a_releases_environment_cannot_change() -> Result<()> {
    shared("immutable", async |s| {
        let v1 = s.release(&s.template("v1")).await?;
        let denial = refusal(
            merge(&s.releases, &v1, json!({"spec": {"environment": {"values": {"image": "v2"}}}})).await,
        )?;
        assert!(denial.contains("edit spec.template of the Application \"hello\""), "{denial}");
        Ok(())
    })
}

#[test]
fn a_global_block_covers_all_and_holds_up_no_collection() -> Result<()> {
    alone("collected", async |s| {
        let v1 = s.with_v1().await?;
        let management = &s.fleet.sandbox.management;
        management.create_namespace(GLOBAL_BLOCKS_NAMESPACE).await?;
        let (global, namespaces) =
            (s.neighbour(GLOBAL_BLOCKS_NAMESPACE, ""), Api::<Namespace>::all(management.client.clone()));
        // A Release that an owner of another kind takes along.
        let owner = s
            .management::<ConfigMap>()
            .create(&PostParams::default(), &serde_json::from_value(json!({"metadata": {"name": "owner"}}))?)
            .await?;
        let mut stray = Release::new(
            "stray",
            ReleaseSpec { target_step: 0, environment: s.template("v1"), aborted: false },
        );
        stray.metadata.owner_references = Some(Vec::from_iter(kube::Resource::owner_ref(&owner, &())));
        s.releases.create(&PostParams::default(), &stray).await?;

        block(&global, "all").await?;
        let under_the_block = async {
            s.release_says(&v1, &["Blocked True", "rollout-blocks-global/all"]).await?;
            ensure!(refusal(delete(&s.releases, "stray").await)?.contains("rollout-blocks-global/all"));
            delete(&s.management::<ConfigMap>(), "owner").await?;
            s.gone(&s.releases, "stray").await?;
            delete(&namespaces, &s.ns).await?;
            s.gone(&s.applications, "hello").await?;
            s.stands(&[]).await
        };
        let outcome = under_the_block.await;
        delete(&global.management::<RolloutBlock>(), "all").await?;
        outcome
    })
}

#[test]
fn the_webhook_replaces_a_lost_certificate_without_a_failed_call() -> Result<()> {
    alone("certificate", async |s| {
        let v1 = s.release(&s.template("v1")).await?;
        let secrets = s.neighbour(SYSTEM_NAMESPACE, "").management::<Secret>();
        let name = "shipper-validating-webhook";
        let expiry = async || {
            anyhow::Ok(
                s.fleet
                    .mgmt
                    .page("/metrics")
                    .await?
                    .lines()
                    .find(|line| line.starts_with("shipper_webhook_health_expire"))
                    .map(String::from),
            )
        };
        let (old, old_expiry) = (secrets.get(name).await?.data, expiry().await?);
        delete(&secrets, name).await?;
        let edit = || {
            merge(
                &s.releases,
                &v1,
                json!({"metadata": {"annotations": {"at": slipway_runtime::now().to_string()}}}),
            )
        };
        let is_replaced = || async {
            edit().await.expect("the webhook answers throughout");
            ensure!(expiry().await? != old_expiry, "the old one is still served");
            Ok(())
        };
        until("a new certificate is served", is_replaced).await?;
        assert_ne!(secrets.get(name).await?.data, old);
        // The API server keeps its connection, so only a restart shows that it trusts the new one.
        s.fleet.mgmt.restart(&[]).await?;
        Ok(edit().await.map(drop)?)
    })
}
