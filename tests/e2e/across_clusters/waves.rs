//! A rollout that goes over three clusters by itself, and one that a real Prometheus turns back.
//! No container runs, so a page stands in for the pods' metrics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use slipway_sandbox::example::template;
use slipway_sandbox::{Page, Prometheus, recipes};

use super::dashboard::Watcher;
use super::*;

/// By cluster and pod: how many of its 100 requests a second fail.
type Errors = Arc<Mutex<BTreeMap<(String, String), u32>>>;

struct Waves<'a> {
    stack: &'a Stack,
    hello: Handle,
    errors: Errors,
    /// In the order of the waves.
    clusters: Vec<String>,
}

pub async fn go_by_themselves_and_turn_back(stack: &Stack) -> Result<()> {
    let (errors, notices) = (Errors::default(), Arc::<Mutex<Vec<String>>>::default());
    let (shown, heard, started) = (errors.clone(), notices.clone(), Instant::now());
    let metrics = Page::serve(move |_| page(&shown, started.elapsed().as_secs_f64())).await?;
    let receiver = Page::serve(move |body| heard.lock().push_mut(body).clone()).await?;
    let prometheus = Prometheus::start(&stack.fleet.sandbox, &[("pods", &metrics.url)]).await?;
    for (name, _) in ZONES {
        merge(&stack.clusters, name, json!({"spec": {"prometheus": {"url": prometheus.url()}}})).await?;
    }
    let settings =
        format!("-n {SYSTEM_NAMESPACE} create secret generic slipway-notifications --from-literal=url=");
    stack.kubectl("management", &format!("{settings}{}", receiver.url)).await?;

    let mut w = Waves { stack, hello: stack.handle("hello"), errors, clusters: Vec::new() };
    let v1 = w.hello.release(&w.template("v1")).await?;
    w.hello.achieved(&v1).await?;
    w.clusters = w.hello.go_to(&v1, 2).await?.chosen_clusters().into_iter().map(Into::into).collect();
    let (v2, watcher) = tokio::try_join!(w.goes_wave_by_wave(&v1), Watcher::start(&stack.fleet))?;
    w.turns_back(&v2, &watcher).await?;
    let told = || async {
        let events: Result<Vec<_>> = notices
            .lock()
            .iter()
            .map(|it| Ok(serde_json::from_str::<Value>(it)?["event"].to_string()))
            .collect();
        let events = events?.join(" ").replace('"', "");
        ensure!(events == "started waiting completed started completed started aborted", "{events}");
        Ok(())
    };
    until("the receiver has heard of it all", told).await?;

    // This receiver takes connections, and never answers.
    let dead = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    stack
        .kubectl("management", &format!("-n {SYSTEM_NAMESPACE} delete secret slipway-notifications"))
        .await?;
    stack.kubectl("management", &format!("{settings}http://{}", dead.local_addr()?)).await?;
    let fix = w.hello.release(&w.template("v4")).await?;
    w.hello.achieved(&fix).await?;
    watcher.promotes(&w.hello, &fix).await?;
    w.hello.achieved(&fix).await?;
    for cluster in &w.clusters {
        stack.serves("hello", cluster, &[(&v2, 2), (&fix, 2)]).await?;
    }
    watcher.aborts_and_leaves().await?;
    stack
        .kubectl("management", &format!("-n {SYSTEM_NAMESPACE} delete secret slipway-notifications"))
        .await?;
    delete(&w.hello.applications, "hello").await?;
    // A later Application has a Service of the same name.
    let is_gone = || async {
        ensure!(w.hello.applications.get_opt("hello").await?.is_none());
        Ok(())
    };
    until("the Application has left every cluster", is_gone).await
}

fn page(errors: &Errors, seconds: f64) -> String {
    let mut page = String::new();
    for ((cluster, pod), failing) in errors.lock().iter() {
        for (code, rate) in [(200, 100 - failing), (500, *failing)] {
            let count = f64::from(rate) * seconds;
            page +=
                &format!("http_requests_total{{cluster={cluster:?},pod={pod:?},code=\"{code}\"}} {count}\n");
        }
    }
    page
}

impl Waves<'_> {
    fn template(&self, image: &str) -> Environment {
        let mut template = template(&self.stack.fleet.charts.url, &["eu", "us"], image);
        template.cluster_requirements.regions[0].replicas = Some(2);
        template
    }

    fn automatic(&self, image: &str) -> Result<Environment> {
        recipes::apply("Waves over a fleet", &self.template(image))
    }

    async fn expose(&self, cluster: &str, release: &str, failing: u32) -> Result<()> {
        let pods = self
            .stack
            .kubectl(
                cluster,
                &format!("get pods -l shipper-release={release} -o jsonpath={{.items[*].metadata.name}}"),
            )
            .await?;
        self.errors.lock().extend(pods.split(' ').map(|pod| ((cluster.into(), pod.into()), failing)));
        Ok(())
    }

    async fn says(&self, release: &str, parts: &[&str]) -> Result<()> {
        until("the Release says why", || async {
            says(self.hello.releases.get(release).await?.conditions(), parts)
        })
        .await
    }

    /// It cannot go on while the wave's cluster has no metrics.
    async fn stands_at(&self, release: &str, wave: usize) -> Result<()> {
        self.says(
            release,
            &[
                "Advancing True Checking",
                &format!(
                    "in {} has yet to pass: the query finds no series; it was sent as ",
                    self.clusters[wave]
                ),
            ],
        )
        .await?;
        self.stack.serves("hello", &self.clusters[wave], &[(release, 4)]).await?;
        for later in &self.clusters[wave + 1..] {
            ensure!(
                self.stack
                    .kubectl(later, &format!("get it,ct,tt,all -l shipper-release={release} -o name"))
                    .await?
                    .is_empty()
            );
        }
        Ok(())
    }

    async fn goes_wave_by_wave(&self, v1: &str) -> Result<String> {
        // The incumbent's errors are not held against the contender.
        self.expose(&self.clusters[0], v1, 50).await?;
        let v2 = self.hello.release(&self.automatic("v2")?).await?;
        for (wave, cluster) in self.clusters.iter().enumerate() {
            self.stands_at(&v2, wave).await?;
            ensure!(!self.hello.releases.get(&v2).await?.is_complete());
            self.expose(cluster, &v2, 0).await?;
        }
        self.says(&v2, &["Complete True"]).await?;
        Ok(v2)
    }

    async fn turns_back(&self, v2: &str, watcher: &Watcher) -> Result<()> {
        let template = self.automatic("v3")?;
        let (v3, applied) =
            (self.hello.release(&template).await?, self.hello.applications.get("hello").await?);
        for (wave, failing) in [(0, 0), (1, 25)] {
            self.stands_at(&v3, wave).await?;
            watcher.sees_wave(wave, &self.clusters[wave]).await?;
            self.expose(&self.clusters[wave], &v3, failing).await?;
        }
        let cause = format!("the check \"errors\" in {} failed: 0.2", self.clusters[1]);
        self.says(&v3, &["Aborted True CheckFailed", "\"one region\"", &cause]).await?;
        let status = self.stack.fleet.command(&["status", "hello"], "").await?;
        ensure!(
            status.contains(&format!("Why:   {}: at the step \"one region\", {cause}", self.clusters[1])),
            "{status}"
        );
        self.stack.says("hello", &["RollingOut False Aborted"]).await?;
        self.stack.says("hello", &["Aborting False"]).await?;
        watcher.sees_the_abort(&self.clusters[1]).await?;
        for (observer, (name, _)) in
            self.stack.observers.iter().zip(ZONES).filter(|it| self.clusters.contains(&it.1.0.into()))
        {
            self.stack.serves("hello", name, &[(v2, 4)]).await?;
            let history = observer.history(NAMESPACE, "hello").await?;
            let mut since_whole = history.iter().skip_while(|it| it.serving.values().sum::<usize>() < 4);
            let gap = since_whole.find(|it| {
                it.serving.values().sum::<usize>() < 4 || it.removal.as_ref().is_some_and(|it| it.was_serving)
            });
            ensure!(gap.is_none(), "{name}: {gap:?}");
            ensure!(history.iter().any(|it| it.pods.contains_key(&v3)) == (name != self.clusters[2]));
        }
        let again = self.hello.apply(&template).await?;
        ensure!((again.metadata.generation, again.spec) == (applied.metadata.generation, applied.spec));
        ensure!(self.hello.current_release().await? == v3);
        Ok(())
    }
}
