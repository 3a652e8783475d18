//! What is left to read, and what receivers hear, after a failure, a restart and a restore.

use std::sync::Arc;

use parking_lot::Mutex;
use slipway_sandbox::{Page, Port};

use super::*;

#[derive(Default)]
struct Receiver {
    is_open: bool,
    turned_away: usize,
    notices: Vec<Value>,
}

#[test]
fn the_journal_and_its_notices_outlast_a_restart_and_a_restore() -> Result<()> {
    alone("journal", async |s| {
        let v1 = s.roll_out(&s.template_in("eu", "v1"), 2).await?;
        logs(s, &["mgmt completed"]).await?;
        let receiver = Arc::<Mutex<Receiver>>::default();
        let shared = receiver.clone();
        let page = Page::with_headers(move |_, body| {
            let mut it = shared.lock();
            let reply = http::Response::builder().status(if it.is_open { 200 } else { 429 });
            match it.is_open {
                true => it.notices.extend(serde_json::from_str(&body)),
                false => it.turned_away += 1,
            }
            reply.header("retry-after", "3600").body(String::new()).expect("a reply")
        })
        .await?;
        let secret = format!("create secret generic slipway-notifications --from-literal=url={}", page.url);
        s.kubectl("management", &secret, &Value::Null).await?;

        let (ann, bob) = tokio::try_join!(s.person("ann", "dev"), s.person("bob", "dev"))?;
        let mut template = s.template_in("eu", "v2");
        let check =
            json!({"name": "errors", "query": "errors", "max": 1, "interval": "1s", "onNoData": "Fail"});
        template.strategy.steps[0].checks = vec![serde_json::from_value(check)?];
        template.strategy.steps[1].approval = Some(Approval::default());
        let v2 = ann.ship(&template).await?;
        s.release_says(&v2, &["Stalled True CheckFailed"]).await?;
        bob.mgmt("retry hello").await?;
        let story = ["ann edit", "mgmt checkFailed staging eu-1 the check \"errors\"", "bob retry"];
        logs(s, &story).await?;

        s.fleet.mgmt.process.kill();
        let release = format!("release/{v2}");
        is_refused(ann.patch(&release, json!({"spec": {"targetStep": 1}})).await, "failed calling webhook")?;
        is_refused(bob.mgmt("approve hello").await, "webhook")?;
        bob.mgmt("abort hello --yes -m enough").await?;
        assert_eq!(
            std::mem::replace(&mut *receiver.lock(), Receiver { is_open: true, ..Default::default() })
                .turned_away,
            1
        );
        s.fleet.mgmt.restart(&[]).await?;
        s.recovers_in(EU, &[(&v1, 4, 4)]).await?;
        let has_heard = || async {
            let notices = receiver.lock().notices.clone();
            ensure!(notices.last().is_some_and(|it| it["event"] == "aborted"), "{notices:?}");
            Ok(notices)
        };
        let first = until("the receiver has heard of the abort", has_heard).await?.remove(0);
        let fields = ["event", "release", "step", "cluster", "images"].map(|it| &first[it]);
        assert_eq!(json!(fields), json!(["started", v2, "staging", "eu-1", ["v2"]]));

        let folder = tempfile::tempdir()?;
        let file = folder.path().join("backup.yaml").display().to_string();
        merge(&s.applications, "hello", json!({"spec": {"deletionPolicy": "Orphan"}})).await?;
        s.mgmt(&format!("backup prepare -f {file}"), "").await?;
        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;
        s.gone(&s.management::<Journal>(), "hello").await?;
        s.mgmt(&format!("backup restore --yes -f {file}"), "").await?;
        s.application_says(&["Ready False Aborted"]).await?;
        logs(s, &story).await?;
        let table = bob.mgmt("log hello").await?;
        ensure!(
            table.lines().any(|it| it.contains(" ann ") && it.contains("changed the template's")),
            "{table}"
        );
        Ok(())
    })
}

/// Each is the start of an entry's user, event, step, cluster and message.
async fn logs(s: &Scenario<'_>, story: &[&str]) -> Result<()> {
    let check = || async {
        let entries: Vec<JournalEntry> = serde_json::from_str(&s.mgmt("log hello -o json", "").await?)?;
        let lines = Vec::from_iter(entries.iter().map(|it| {
            let user = if it.user.is_empty() { "mgmt" } else { &it.user };
            format!("{user} {} {} {} {}", it.event, it.step, it.cluster, it.message)
        }));
        let mut rest = lines.iter();
        ensure!(story.iter().all(|start| rest.any(|it| it.starts_with(start))), "{lines:#?}");
        Ok(())
    };
    until("the journal has it all, in order", check).await
}

#[test]
fn the_fleet_s_receiver_hears_once_that_a_cluster_is_down_and_that_it_is_back() -> Result<()> {
    alone("outages", async |s| {
        let (notices, closed) = (Arc::<Mutex<Vec<Value>>>::default(), Port::reserve()?);
        let heard = notices.clone();
        let page = Page::serve(move |body| {
            heard
                .lock()
                .extend(serde_json::from_str::<Value>(&body).ok().filter(|it| it["application"] == ""));
            String::new()
        });
        let (page, system) = (page.await?, s.neighbour(SYSTEM_NAMESPACE, ""));
        let has_heard = |events: Value| {
            let said = json!(Vec::from_iter(notices.lock().iter().map(|it| [&it["cluster"], &it["event"]])));
            async move { (said == events).then_some(()).with_context(|| said.to_string()) }
        };
        let secret = format!("create secret generic slipway-notifications --from-literal=url={}", page.url);
        system.kubectl("management", &secret, &Value::Null).await?;
        let clusters = Api::<Cluster>::all(s.fleet.sandbox.management.client.clone());
        let address = clusters.get("us-1").await?.spec.api_master;
        merge(&clusters, "us-1", json!({"spec": {"apiMaster": format!("https://{closed}")}})).await?;
        let outage = async {
            s.cluster_says("us-1", &["Reachable False"]).await?;
            // As if its minute were over.
            let place = clusters.get("us-1").await?.conditions().iter().position(|it| it.kind == "Reachable");
            let path =
                format!("/status/conditions/{}/lastTransitionTime", place.context("it has no status")?);
            let earlier = json!([{"op": "replace", "path": path, "value": "2020-01-01T00:00:00Z"}]);
            let backdate = "patch cluster us-1 --subresource=status --type=json --patch-file=/dev/stdin";
            s.kubectl("management", backdate, &earlier).await?;
            s.cluster_says("us-1", &["OutageNotified True"]).await?;
            s.fleet.mgmt.restart(&[]).await
        };
        let outcome = outage.await;
        merge(&clusters, "us-1", json!({"spec": {"apiMaster": address}})).await?;
        outcome?;
        let both = json!([["us-1", "clusterDown"], ["us-1", "clusterUp"]]);
        let outcome = until("the receiver has heard of both", || has_heard(both.clone())).await;
        system.kubectl("management", "delete secret slipway-notifications", &Value::Null).await?;
        outcome
    })
}
