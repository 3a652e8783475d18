//! Killed programs, frozen clusters, a failing repository and bad objects.

use slipway_sandbox::Program;

use crate::harness::*;

fn programs<'a>(s: &Scenario<'a>) -> impl Iterator<Item = &'a Program> {
    [&s.fleet.mgmt].into_iter().chain(&s.fleet.agents)
}

async fn replace_a_pod(s: &Scenario<'_>, release: &str) -> Result<()> {
    let pods = s.names::<Pod>(EU).await?;
    Ok(delete(&s.api::<Pod>(EU), pods.iter().find(|name| name.starts_with(release)).context("no pod")?)
        .await?)
}

#[test]
fn each_program_carries_on_when_killed_mid_rollout() -> Result<()> {
    alone("killed", async |s| {
        let v1 = s.with_v1().await?;
        let v2 = s.roll_out(&s.template("v2"), 0).await?;
        s.stands(&[(&v1, 4, 4), (&v2, 1, 0)]).await?;
        for (victim, step, shares) in [
            (&s.fleet.mgmt, 1, [(&*v1, 2, 2), (&v2, 2, 2)]),
            (&s.fleet.agents[EU], 2, [(&v1, 0, 0), (&v2, 4, 4)]),
        ] {
            s.set_step(&v2, step).await?;
            // Killed once while the contender grows, and once while the traffic moves.
            let [percent, weight] = if step == 1 { [50, 50] } else { [100, 0] };
            let grows = || async {
                (s.api::<CapacityTarget>(EU).get(&v2).await?.spec.percent == percent)
                    .then_some(())
                    .context("not yet")
            };
            until("the contender grows", grows).await?;
            victim.restart(&[]).await?;
            let shifts = || async {
                (s.api::<TrafficTarget>(EU).get(&v1).await?.spec.weight == weight)
                    .then_some(())
                    .context("not yet")
            };
            until("the traffic moves", shifts).await?;
            victim.restart(&[]).await?;
            s.achieved(&v2).await?;
            s.stands(&shares).await?;
        }
        assert_eq!(s.all_releases().await?.len(), 2);
        Ok(())
    })
}

#[test]
fn there_are_no_writes_at_rest_nor_after_a_restart() -> Result<()> {
    alone("quiet", async |s| {
        s.at_half().await?;
        let mut writes = s.fleet.writes_at_rest().await?;
        // Other tests leave Applications behind that keep trying what is refused.
        writes.retain(|call| [&s.ns, "", SYSTEM_NAMESPACE].contains(&call.namespace.as_str()));
        assert!(writes.is_empty(), "{writes:#?}");
        Ok(())
    })
}

#[test]
fn stepping_back_from_an_unreached_step_grows_the_incumbent_first() -> Result<()> {
    alone("unreached", async |s| {
        // The overlap would otherwise be as long as the drain.
        let traffic: Option<_> = serde_json::from_value(serde_json::json!({"overlap": "300ms"}))?;
        let template = |version| slipway_api::Environment { traffic: traffic.clone(), ..s.template(version) };
        let v1 = s.roll_out(&template("v1"), 2).await?;
        s.stands(&[(&v1, 4, 4)]).await?;
        let v2 = s.roll_out(&template("v2"), 0).await?;
        // This drain outlasts the test, so the step is met in one cluster only.
        s.fleet.agents[US].restart(&["--drain=1h"]).await?;
        s.set_step(&v2, 2).await?;
        s.settles_in(EU, &[(&v2, 4, 4)]).await?;
        s.settles_in(US, &[(&v1, 4, 0), (&v2, 4, 4)]).await?;
        let waiting = s.release_says(&v2, &["IncumbentAchievedCapacity False", "us-1", "draining"]).await?;
        assert_eq!(waiting.achieved_step(), Some(0));

        s.set_step(&v2, 0).await?;
        let moments = s.settles_in(EU, &[(&v1, 4, 4), (&v2, 1, 0)]).await?;
        assert_eq!(moments.iter().find(|moment| moment.removal.is_some()).unwrap().serving[&v1], 4);
        s.settles_in(US, &[(&v1, 4, 4), (&v2, 4, 0)]).await?;
        s.fleet.agents[US].restart(&[]).await?;
        s.achieved(&v2).await?;
        s.stands(&[(&v1, 4, 4), (&v2, 1, 0)]).await
    })
}

#[test]
fn a_frozen_cluster_holds_up_only_itself() -> Result<()> {
    alone("frozen", async |s| {
        let (v1, v2) = s.at_half().await?;
        let elsewhere = s.neighbour("not-frozen", "hello");
        s.fleet.create_namespace(&elsewhere.ns).await?;
        // With no deadline, a call to the frozen cluster never ends. Nothing else may wait for it.
        s.fleet.mgmt.restart(&["--rest-timeout=0", "--workers=1"]).await?;
        s.neighbour(&elsewhere.ns, "proves-both-links").roll_out(&s.template_with("1.0.0", &[])?, 0).await?;
        s.plane(US).api_server.freeze()?;
        s.set_step(&v2, 2).await?;
        s.release_says(&v2, &["ContenderAchievedCapacity False", "us-1"]).await?;
        let other = elsewhere.roll_out(&s.template_in("eu", "v1"), 2).await?;
        elsewhere.stands_in(EU, &[(&other, 4, 4)]).await?;

        s.fleet.mgmt.restart(&["--rest-timeout=3s"]).await?;
        s.release_says(&v2, &["StrategyExecuted False", "us-1: the cluster is unreachable"]).await?;
        s.status_says(&["Why:   us-1: the cluster is unreachable", "Next:  bring the cluster back"]).await?;
        s.settles_in(EU, &[(&v1, 2, 2), (&v2, 4, 4)]).await?;
        delete(&s.releases, &v2).await?;
        s.settles_in(EU, &[(&v1, 4, 4)]).await?;
        s.gone(&s.api::<Deployment>(EU), &v2).await?;
        s.release_says(&v2, &["Ready False Terminating", "us-1"]).await?;

        s.plane(US).api_server.thaw()?;
        s.gone(&s.releases, &v2).await?;
        s.achieved(&v1).await?;
        s.stands(&[(&v1, 4, 4)]).await
    })
}

#[test]
fn without_mgmt_the_agent_repairs_and_labels() -> Result<()> {
    alone("no-mgmt", async |s| {
        let (v1, v2) = s.at_half().await?;
        s.fleet.mgmt.process.kill();
        let pods = s.pod_uids().await?;
        replace_a_pod(s, &v1).await?;
        delete(&s.api::<Deployment>(EU), &v2).await?;
        until("three pods have gone", || async {
            (pods.difference(&s.pod_uids().await?).count() == 3).then_some(()).context("not yet")
        })
        .await?;
        s.recovers_in(EU, &[(&v1, 2, 2), (&v2, 2, 2)]).await?;
        s.stands_in(US, &[(&v1, 2, 2), (&v2, 2, 2)]).await.map(drop)
    })
}

#[test]
fn without_the_agent_a_replacement_pod_serves() -> Result<()> {
    alone("no-agent", async |s| {
        s.with_v1().await?;
        let v2 = s.roll_out(&s.template("v2"), 2).await?;
        s.fleet.agents[EU].process.kill();
        let pods = s.pod_uids().await?;
        replace_a_pod(s, &v2).await?;
        s.recovers_in(EU, &[(&v2, 4, 4)]).await?;
        assert_eq!(s.pod_uids().await?.difference(&pods).count(), 1);

        let lease = json!({"spec": {"leaseDurationSeconds": 1}});
        s.neighbour(SYSTEM_NAMESPACE, "")
            .kubectl("eu-1", "patch lease slipway-app --type=merge --patch-file=/dev/stdin", &lease)
            .await?;
        let clusters = Api::<Cluster>::all(s.fleet.sandbox.management.client.clone());
        until("the agent is missed", || async {
            says(clusters.get("eu-1").await?.conditions(), &["AgentReady False LeaseExpired"])
        })
        .await?;
        s.set_step(&v2, 1).await?;
        s.status_says(&["Why:   eu-1: ", "the agent is not running there", "Next:  start slipway-app"]).await
    })
}

#[test]
fn repair_and_abort_need_no_repository() -> Result<()> {
    alone("no-repository", async |s| {
        let (v1, v2) = s.at_half().await?;
        s.fleet.charts.set_failing(true);
        for program in programs(s) {
            program.process.kill();
            std::fs::remove_dir_all(&program.cache)?;
        }
        delete(&s.api::<Service>(EU), "hello").await?;
        s.api::<Deployment>(EU).delete(&v1, &DeleteParams::foreground()).await?;
        s.recovers_in(EU, &[(&v2, 2, 0)]).await?;
        for program in programs(s) {
            program.restart(&[]).await?;
        }
        s.settles(&[(&v1, 2, 2), (&v2, 2, 2)]).await?;
        delete(&s.releases, &v2).await?;
        s.gone(&s.releases, &v2).await?;
        s.achieved(&v1).await?;
        s.stands(&[(&v1, 4, 4)]).await
    })
}

#[test]
fn an_object_that_cannot_be_read_stops_no_other() -> Result<()> {
    alone("undecodable", async |s| {
        let deep = (0..200).fold(json!(1), |inner, _| json!({"a": inner}));
        let mut template = json!(s.template("v1"));
        template["values"] = deep.clone();
        let labels = json!({label::APP: "bad", label::RELEASE: "bad"});
        let object = |kind: &str, spec: Value| json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": "bad", "labels": labels}, "spec": spec});
        let application = object("Application", json!({"template": template}));
        let denial = s.kubectl("management", "create -f -", &application).await.unwrap_err().to_string();
        assert!(denial.contains("nested deeper than the limit"), "{denial}");

        s.fleet.mgmt.process.kill();
        s.kubectl("management", "delete validatingwebhookconfiguration shipper.booking.com", &Value::Null)
            .await?;
        until("the webhook is off", || s.kubectl("management", "create -f -", &application)).await?;
        s.kubectl(
            "management",
            "create -f -",
            &object("Release", json!({"targetStep": 0, "environment": template})),
        )
        .await?;
        s.kubectl(
            "eu-1",
            "create -f -",
            &object(
                "InstallationTarget",
                json!({"chart": template["chart"], "values": deep, "canOverride": true}),
            ),
        )
        .await?;
        let mut absurd = object("CapacityTarget", json!({"percent": 100, "totalReplicaCount": i32::MAX}));
        absurd["metadata"]["annotations"] = json!({annotation::TARGET_RECORD: "{\"version\": 1e99"});
        s.kubectl("eu-1", "create -f -", &absurd).await?;
        s.kubectl("eu-1", "create -f -", &object("TrafficTarget", json!({"weight": i32::MAX}))).await?;
        for program in programs(s) {
            program.restart(&[]).await?;
        }
        s.at_half().await?;
        s.kubectl("management", "delete application/bad release/bad", &Value::Null).await?;
        s.kubectl("eu-1", "delete it/bad ct/bad tt/bad", &Value::Null).await.map(drop)
    })
}
