//! People with different rights try a gate.

use super::*;

/// The webhook lets these writes through unseen, as if it were down and its policy were `Ignore`.
const PAST_THE_WEBHOOK: &str = "--as=system:serviceaccount:shipper-system:slipway-mgmt --as-group=system:masters --field-manager=slipway";

#[test]
fn only_two_others_of_the_group_open_a_gate() -> Result<()> {
    shared("gates", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        s.stands_in(EU, &[(&v1, 4, 4)]).await?;
        s.kubectl("management", "create -f-", &example("Shared strategies", 1)?).await?;
        let (ann, bob, cy, eve) = tokio::try_join!(
            s.person("ann", "sre"),
            s.person("bob", "sre"),
            s.person("cy", "sre"),
            s.person("eve", "dev")
        )?;
        let strategy_ref = Some(StrategyRef { name: "reviewed".into() });
        let v2 = ann
            .ship(&Environment { strategy: Strategy::default(), strategy_ref, ..s.template_in("eu", "v2") })
            .await?;
        s.release_says(&v2, &["AwaitingApproval True", "needs 2 approvals from sre"]).await?;

        is_refused(ann.mgmt("approve hello").await, "ann changed the template")?;
        is_refused(eve.mgmt("approve hello").await, "eve is not in the group sre")?;
        bob.mgmt("approve hello -m fine").await?;
        is_refused(bob.mgmt("approve hello").await, "bob has approved that step already")?;
        is_refused(bob.mgmt("promote hello --full").await, "needs 1 approval from sre besides bob")?;
        let (release, step) = (format!("release/{v2}"), json!({"spec": {"targetStep": 1}}));
        is_refused(ann.patch(&release, step.clone()).await, "needs 1 approval")?;
        let mut hand_made = s.releases.get(&v2).await?;
        let real = hand_made.annotation(annotation::APPROVALS).context("no approval is stored")?.to_owned();
        let stored = |text: &str| json!({"metadata": {"annotations": {annotation::APPROVALS: text}}});
        let mut forged: Value = serde_json::from_str(&real)?;
        forged["body"] = json!([forged["body"][0], {"step": 1, "user": "cy", "groups": ["sre"]}]);
        is_refused(
            ann.patch(&release, stored(&forged.to_string())).await,
            "only mgmt writes the annotation",
        )?;
        (hand_made.metadata.name, hand_made.metadata.resource_version) = (Some("mine".into()), None);
        hand_made.annotate(annotation::GENERATION, 9);
        hand_made.spec.target_step = 1;
        hand_made.spec.environment.strategy.steps[1].approval = None;
        is_refused(ann.kubectl("create -f-", &json!(hand_made)).await, "only mgmt makes its Releases")?;

        let sneak = format!("patch {release} --type=merge --patch-file=/dev/stdin {PAST_THE_WEBHOOK}");
        for patch in [step, stored(&forged.to_string())] {
            s.kubectl("management", &sneak, &patch).await?;
        }
        s.release_says(&v2, &["Ready False", "needs 2 approvals from sre"]).await?;
        s.kubectl("management", &format!("create -f- {PAST_THE_WEBHOOK}"), &json!(hand_made)).await?;
        // It never starts, and the template gets a Release with its own gates again.
        s.gone(&s.releases, "mine").await?;
        let again = s.current_release().await?;
        s.release_says(&again, &["AwaitingApproval True", "needs 2 approvals from sre"]).await?;
        let (_, moments) = s.recovers_in(EU, &[(&v1, 4, 4), (&again, 1, 1)]).await?;
        let beyond =
            moments.iter().find(|it| it.pods.iter().any(|(release, pods)| *release != v1 && *pods > 1));
        ensure!(beyond.is_none(), "{beyond:?}");

        for person in [&bob, &cy] {
            person.mgmt("approve hello").await?;
        }
        s.status_says(&["APPROVED BY", "bob,cy"]).await?;
        eve.mgmt("promote hello --full").await?;
        s.release_says(&again, &["Complete True"]).await.map(drop)
    })
}
