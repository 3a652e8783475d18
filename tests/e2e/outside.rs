//! What other software expects: proxies, kstatus, Mimir and Slack.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use slipway_sandbox::Page;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::harness::*;

/// Counts its tunnels, which lead to loopback only.
async fn proxy(listener: TcpListener, tunnels: Arc<AtomicUsize>) -> Result<()> {
    loop {
        let (mut client, mut head) = (BufReader::new(listener.accept().await?.0), String::new());
        while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
        let port = head
            .strip_prefix("CONNECT 127.0.0.1:")
            .and_then(|it| it.split(' ').next())
            .context("no tunnel")?;
        let mut server = TcpStream::connect(("127.0.0.1", port.parse()?)).await?;
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        tunnels.fetch_add(1, Ordering::Relaxed);
        tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
    }
}

#[test]
fn a_cluster_is_reached_through_the_proxy_unless_it_is_exempt() -> Result<()> {
    shared("proxied", async |s| {
        let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(AtomicUsize::new(0)));
        let url = format!("http://{}", listener.local_addr()?);
        let proxy = tokio::spawn(proxy(listener, tunnels.clone()));
        for (exempt, is_used) in [("127.0.0.1", false), ("other.example", true)] {
            let mut mgmt = tokio::process::Command::new(&s.fleet.programs.mgmt);
            mgmt.args(["clusters", "list"]).env_clear().env("KUBECONFIG", &s.fleet.sandbox.kubeconfig);
            slipway_sandbox::run(mgmt.envs([("HTTPS_PROXY", &*url), ("NO_PROXY", exempt)])).await?;
            assert_eq!(tunnels.load(Ordering::Relaxed) > 0, is_used);
        }
        proxy.abort();
        Ok(())
    })
}

#[test]
fn a_new_application_is_unobserved_and_not_without_a_status() -> Result<()> {
    shared("kstatus", async |s| {
        let made = s.apply(&s.template_in("nowhere", "v1")).await?;
        assert_eq!(made.status.and_then(|it| it.observed_generation), Some(-1));
        Ok(delete(&s.applications, "hello").await?)
    })
}

#[test]
fn a_query_has_its_tenant_header_and_a_notice_outlasts_a_receivers_limit() -> Result<()> {
    alone("tenant-header", async |s| {
        // It stands in for Mimir, which no package has.
        let metrics = Page::with_headers(|headers, _| {
            let answer = json!({"data": {"resultType": "scalar", "result": [0, "0"]}}).to_string();
            http::Response::new(if headers.contains_key("x-scope-orgid") {
                answer
            } else {
                "no org id".into()
            })
        });
        let tries = Arc::new(AtomicUsize::new(0));
        let counted = tries.clone();
        let receiver = Page::with_headers(move |_, body| {
            let is_limited = body.contains("started") && counted.fetch_add(1, Ordering::Relaxed) < 3;
            let head = http::Response::builder()
                .status(if is_limited { 429 } else { 200 })
                .header("retry-after", "1");
            head.body(String::new()).expect("a response")
        });
        let (metrics, receiver) = tokio::try_join!(metrics, receiver)?;
        let system = s.neighbour(SYSTEM_NAMESPACE, "");
        let settings =
            format!("create secret generic slipway-notifications --from-literal=url={}", receiver.url);
        system.kubectl("management", &settings, &Value::Null).await?;
        let clusters = Api::<Cluster>::all(s.fleet.sandbox.management.client.clone());
        let set =
            async |access: Value| merge(&clusters, "eu-1", json!({"spec": {"prometheus": access}})).await;
        set(json!({"url": metrics.url})).await?;

        let mut template = s.template_in("eu", "v1");
        template.strategy.steps[0].checks =
            serde_json::from_value(json!([{"name": "errors", "query": "0", "max": 1, "interval": "1s"}]))?;
        template.strategy.steps[0].advance_after = Some("1h".into());
        let story = async {
            s.release(&template).await?;
            s.status_says(&["no org id"]).await?;
            set(json!({"headers": {"X-Scope-OrgID": "shop"}})).await?;
            s.status_says(&["Pass"]).await?;
            until("the fourth try is made", || async {
                (tries.load(Ordering::Relaxed) == 4).then_some(()).context("not yet")
            })
            .await
        };
        let outcome = story.await;
        delete(&s.applications, "hello").await?;
        set(Value::Null).await?;
        system.kubectl("management", "delete secret slipway-notifications", &Value::Null).await?;
        outcome
    })
}
