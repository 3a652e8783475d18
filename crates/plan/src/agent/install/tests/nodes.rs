//! A DaemonSet on four nodes, with a controller that makes each missing pod from its template at once.

use serde_json::{Value, json};
use slipway_api::rendered::Rendered;

use crate::agent::install::{health, nodes};

fn daemon_set(image: &str, most: Value) -> Value {
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": most}});
    let template = json!({"metadata": {}, "spec": {"containers": [{"image": image}]}});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "logs", "annotations": {}}, "spec": {"updateStrategy": strategy, "template": template}})
}

fn image(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap()
}

struct Nodes {
    live: Value,
    pods: Vec<Value>,
    made: usize,
    most_at_once: usize,
}

impl Nodes {
    fn new() -> Self {
        let mut nodes =
            Self { live: daemon_set("old", json!(1)), pods: Vec::new(), made: 0, most_at_once: 0 };
        nodes.fill(4);
        nodes
    }

    fn fill(&mut self, count: usize) {
        while self.pods.len() < count {
            let mut pod = self.live.pod().clone();
            let ready = if image(&pod) == "crash" { "False" } else { "True" };
            (pod["metadata"]["name"], pod["status"]) =
                (self.made.to_string().into(), json!({"conditions": [{"type": "Ready", "status": ready}]}));
            self.pods.push(pod);
            self.made += 1;
        }
        let ready = self.pods.iter().filter(|it| image(it) != "crash").count();
        self.live["status"] = json!({"desiredNumberScheduled": count, "numberAvailable": ready});
    }

    /// Returns the nodes' images, and what it waits for.
    fn go_to(&mut self, rendered: &Value, percent: i32) -> (String, Option<String>) {
        loop {
            let (pods, count) = (self.pods.clone(), self.pods.len());
            let plan = nodes::plan([&daemon_set("old", json!(1)), rendered], &self.live, &pods, percent);
            if plan.write.is_none() && plan.replaced.is_empty() {
                let mut images = Vec::from_iter(pods.iter().map(image));
                images.sort_unstable();
                return (images.join(" "), plan.wait);
            }
            self.live = plan.write.unwrap_or(self.live.take());
            self.pods.retain(|it| !plan.replaced.contains(&it));
            self.most_at_once = self.most_at_once.max(plan.replaced.len());
            self.fill(count);
        }
    }
}

#[test]
fn nodes_follow_the_percentage_both_ways_and_one_that_joins_gets_the_incumbent() {
    let (mut nodes, new) = (Nodes::new(), daemon_set("new", json!(1)));
    for (percent, images) in [(1, "new old old old"), (75, "new new new old"), (50, "new new old old")] {
        assert_eq!(nodes.go_to(&new, percent), (images.into(), None));
    }
    nodes.fill(5);
    assert_eq!((image(&nodes.pods[4]), nodes.most_at_once, nodes.made), ("old", 1, 9));
}

#[test]
fn a_broken_template_reaches_no_more_nodes_than_may_be_unavailable_and_the_next_release_takes_them() {
    for (most, images) in [(json!(1), "crash old old old"), (json!("50%"), "crash crash old old")] {
        let mut nodes = Nodes::new();
        let wait = "DaemonSet \"logs\" is to have new pods on 3 of 4 nodes, and 0 are ready";
        assert_eq!(nodes.go_to(&daemon_set("crash", most), 75), (images.into(), Some(wait.into())));
        assert_eq!(image(nodes.live.pod()), "old");
        assert_eq!(nodes.go_to(&daemon_set("fix", json!(1)), 25), ("fix old old old".into(), None));
    }
}

#[test]
fn only_the_latest_run_of_a_cron_jobs_present_template_counts_against_it() {
    let template = |image| json!({"template": {"metadata": {"labels": {"version": image}}, "spec": {}}});
    let cron_job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"uid": "own"}, "spec": {"jobTemplate": {"spec": template("new")}}});
    for (runs, has_failed) in [
        (vec![("own", "new", "Complete"), ("own", "new", "Failed"), ("own", "new", "Suspended")], true),
        (vec![("own", "new", "Failed"), ("own", "new", "Complete")], false),
        (vec![("own", "old", "Failed")], false),
        (vec![("other", "new", "Failed")], false),
    ] {
        let jobs = Vec::from_iter(runs.iter().enumerate().map(|(time, (owner, image, end))| {
            let metadata = json!({"creationTimestamp": time.to_string(), "ownerReferences": [{"uid": owner}]});
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": template(*image), "status": {"conditions": [{"type": end, "status": "True"}]}})
        }));
        assert_eq!(health::failed_run(&cron_job, &jobs).is_some(), has_failed, "{runs:?}");
    }
}

#[test]
fn nodes_move_early_only_to_new_pods_whose_configuration_stays() {
    let chart = |image, used: &str, unused: &str| {
        let mut set = daemon_set(image, json!(1));
        set["spec"]["template"]["spec"]["volumes"] = json!([{"configMap": {"name": "used"}}]);
        let map = |name, text| {
            let metadata = json!({"name": name, "annotations": {slipway_api::annotation::ROLE: "in-place"}});
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": text}})
        };
        [set, map("used", used), map("unused", unused)]
    };
    for (own, expected) in
        [(chart("new", "1", "2"), true), (chart("new", "2", "1"), false), (chart("old", "1", "1"), false)]
    {
        assert_eq!(nodes::has_canary(&own[0], &own, &chart("old", "1", "1")), expected, "{own:?}");
    }
}
