//! The commands for people. What `status` says of each fault is checked where that fault is made.

use crate::harness::*;

impl Scenario<'_> {
    async fn complaint(&self, words: &str, input: &str) -> Result<String> {
        self.mgmt(words, input).await.err().map(|error| error.to_string()).context("it succeeded")
    }

    fn file(&self, image: &str) -> Result<String> {
        let spec = ApplicationSpec { template: self.template(image), ..Default::default() };
        Ok(serde_saphyr::to_string(&Application::new("hello", spec))?)
    }

    async fn linked_as(&self, name: &str, words: &str, input: &str) -> Result<String> {
        let (folder, sandbox) = (tempfile::tempdir()?, &self.fleet.sandbox);
        std::os::unix::fs::symlink(&self.fleet.programs.mgmt, folder.path().join(name))?;
        sandbox.output(&folder.path().join(name), &Vec::from_iter(words.split(' ')), input).await
    }
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    let words = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(parts.iter().all(|part| words.contains(part)), "{parts:?} are not all in\n{text}");
}

#[test]
fn a_rollout_is_steered_and_awaited() -> Result<()> {
    shared("steered", async |s| {
        has(&s.complaint("status hello", "").await?, &["has no Application \"hello\""]);
        let v1 = s.release(&s.template_in("eu", "v1")).await?;
        s.mgmt("promote hello --full", "").await?;
        has(
            &s.mgmt("wait hello", "").await?,
            &["steered/hello Complete", "eu-1 full on 4/4 pods, 100% traffic"],
        );

        s.apply(&s.template_in("eu", "v2")).await?;
        assert_eq!(s.exit_code("wait hello --timeout 1s").await?, Some(4));
        has(
            &s.mgmt("wait hello --for step", "").await?,
            &["Waiting", "1/1 pods, 0% traffic 4/4 pods, 100% traffic", "Next: `promote`"],
        );
        let watch = s.fleet.in_background("status", "hello --watch -n steered")?;
        let has_shown = async |state: &str| {
            ensure!(std::fs::read_to_string(&watch.log)?.contains(state), "not yet");
            Ok(())
        };
        until("the watch shows the present", || has_shown("Waiting")).await?;
        s.mgmt("block freeze -m sale", "").await?;
        until("the watch shows the change", || has_shown("Blocked")).await?;
        drop(watch);
        s.status_says(&[
            "Blocked",
            "Why:   steered/freeze: rollouts are blocked by ",
            ": sale",
            "`unblock freeze -n steered`",
        ])
        .await?;
        has(&s.complaint("promote hello", "").await?, &["rollouts are blocked by steered/freeze"]);
        has(&s.complaint("abort hello", "").await?, &["pass --yes"]);
        s.mgmt("abort hello", "y\n").await?;
        assert_eq!(s.exit_code("wait hello").await?, Some(3));
        s.mgmt("unblock freeze --yes", "").await?;
        until("the webhook lets it pass", || s.mgmt("retry hello", "")).await?;
        s.mgmt("promote hello --to 2", "").await?;
        s.mgmt("wait hello", "").await?;

        s.mgmt("rollback hello --yes", "").await?;
        s.mgmt("wait hello", "").await?;
        let history: Value = serde_json::from_str(&s.mgmt("history hello -o json", "").await?)?;
        assert_eq!(
            (&history[0]["name"], &history[0]["role"]),
            (&json!(format!("{}1", v1.trim_end_matches('0'))), &json!("live"))
        );

        s.set_quota(4).await?;
        s.mgmt("restart hello", "").await?;
        s.status_says(&[
            "Stalled",
            "Why:   eu-1: ",
            "exceeded quota",
            "Next:  raise the namespace's ResourceQuota",
        ])
        .await?;
        assert_eq!(s.exit_code("wait hello --grace 0").await?, Some(3));
        has(
            &s.linked_as("kubectl-slipway", "-n steered status", "").await?,
            &["steered hello Stalled staging (step 1 of 3)"],
        );
        Ok(())
    })
}

#[test]
fn a_file_is_planned_rendered_and_compared_before_it_is_applied() -> Result<()> {
    shared("previewed", async |s| {
        let helm = format!("--helm={}", s.fleet.sandbox.tools().path("helm").display());
        let (plan, file) = (format!("plan -f - {helm}"), s.file("v1")?);
        let clean = s.mgmt(&plan, &file).await?;
        has(&clean, &["would get a new Release", "eu-1 chosen 4", "50/50 a person 50% pods, 50% traffic"]);
        let as_saved = format!("\u{feff}# shop\nkind: Namespace\n---\n{file}---\n").replace('\n', "\r\n");
        assert_eq!(s.mgmt(&plan, &as_saved).await?, clean);
        has(
            &s.complaint(&plan, &file.replace("0.1.0", "1.10").replace(['"', '\''], "")).await?,
            &["line ", "1.10"],
        );
        for (mistake, said) in [
            (("values:", "valuez:"), "valuez"),
            (("name: us", "name: moon"), "moon"),
            (("image: v1", "image: ''"), "set the value `image`"),
        ] {
            let words = ["plan", "-f", "-", &helm, "-n", &s.ns];
            let output = s
                .fleet
                .sandbox
                .run(&s.fleet.programs.mgmt, &words, &file.replace(mistake.0, mistake.1))
                .await?;
            assert_eq!(output.status.code(), Some(1));
            has(&String::from_utf8(output.stdout)?, &["would not roll out", said]);
        }
        assert!(s.applications.get_opt("hello").await?.is_none());

        let secret = "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: hunter2}}";
        let template = s.template_with("1.0.0", &[secret])?;
        s.achieved(&s.release(&template).await?).await?;
        let rendered = s.mgmt(&format!("render hello --cluster us-1 {helm}"), "").await?;
        assert!(
            rendered.contains("key: masked") && !rendered.contains("hunter2") && !rendered.contains("eu-1"),
            "{rendered}"
        );
        let next =
            s.file("v2")?.replace("0.1.0", "1.0.0").replacen("      name: hello", "      name: previewed", 1);
        let diff = s.mgmt(&format!("diff -f - {helm}"), &next).await?;
        let changed =
            Vec::from_iter(diff.lines().filter(|line| line.starts_with("+ ") || line.starts_with("- ")));
        assert_eq!(changed.len(), 6, "{diff}");
        has(&diff, &["a rollout would start", "--- template: hello-"]);
        has(&changed.join("\n"), &["image: v1 +", "image: v2"]);
        Ok(())
    })
}

#[test]
fn a_backup_is_restored_over_what_runs_and_orphans_are_pruned() -> Result<()> {
    shared("saved", async |s| {
        let (v1, v2) = s.at_half().await?;
        let (folder, pods) = (tempfile::tempdir()?, s.pod_uids().await?);
        let file = folder.path().join("backup.yaml").display().to_string();
        let shipperctl = async |words: &str| {
            s.linked_as("shipperctl", &format!("{words} --management-cluster-context management"), "y\n")
                .await
        };
        has(&shipperctl("list contender --clusters eu-1,us-1").await?, &[&format!("saved {v2} eu-1,us-1")]);
        assert_eq!(shipperctl("count release --decommissionedClusters moon").await?.trim(), "0");
        let helm = s.fleet.sandbox.tools().path("helm");
        let rendered =
            shipperctl(&format!("chart render release {v1} -n saved --helm={}", helm.display())).await?;
        has(&rendered, &["kind: Deployment", "image: v1"]);
        let script = s.linked_as("kubectl-slipway", "completion bash", "").await?;
        let typed = "COMP_WORDS=(kubectl-slipway promote --f) COMP_CWORD=2; _kubectl-slipway kubectl-slipway --f promote; echo $COMPREPLY";
        assert_eq!(s.fleet.sandbox.output("bash".as_ref(), &[], &(script + typed)).await?, "--full\n");
        assert!(!shipperctl("list release --clusters eu-1").await?.contains("saved "));
        has(&s.fleet.command(&["clusters", "list"], "").await?, &["us-1 us in service v1."]);
        let refusal = s.fleet.command(&["clusters", "leave", "us-1", "--yes"], "").await.unwrap_err();
        has(&refusal.to_string(), &["still runs", "`clusters drain` it first"]);
        let dry = shipperctl("clean decommissioned-clusters --decommissionedClusters eu-1 --dryrun").await?;
        has(&dry, &[&format!("saved/{v1} keeps [us-1]")]);

        merge(&s.applications, "hello", json!({"spec": {"deletionPolicy": "Orphan"}})).await?;
        shipperctl(&format!("backup prepare -f {file} -n saved")).await?;
        let lose = async || {
            delete(&s.applications, "hello").await?;
            s.gone(&s.applications, "hello").await
        };
        lose().await?;
        has(&shipperctl(&format!("backup restore -f {file}")).await?, &["1 Applications are restored"]);
        s.mgmt("wait hello --for step", "").await?;
        assert_eq!(
            (s.current_release().await?, s.all_releases().await?.len(), s.pod_uids().await?),
            (v2, 2, pods)
        );
        has(&shipperctl("clusters prune --only saved").await?, &["0 workloads"]);

        lose().await?;
        has(
            &shipperctl("clusters prune --only saved").await?,
            &["hello is removed from eu-1", "hello is removed from us-1"],
        );
        assert!(
            s.names::<Deployment>(US).await?.is_empty() && s.names::<CapacityTarget>(EU).await?.is_empty()
        );
        Ok(())
    })
}

#[test]
fn a_backup_with_an_override_is_restored_under_its_block_by_a_second_run() -> Result<()> {
    shared("saved-blocked", async |s| {
        s.with_v1().await?;
        s.mgmt("block freeze -m why", "").await?;
        let metadata = json!({"annotations": {annotation::BLOCK_OVERRIDE: "saved-blocked/freeze"}});
        merge(&s.applications, "hello", json!({"metadata": metadata, "spec": {"deletionPolicy": "Orphan"}}))
            .await?;
        let v2 = s.roll_out(&s.template("v2"), 0).await?;
        let (folder, pods) = (tempfile::tempdir()?, s.pod_uids().await?);
        let file = folder.path().join("backup.yaml").display().to_string();
        s.mgmt(&format!("backup prepare -f {file}"), "").await?;
        s.mgmt("unblock freeze --yes", "").await?;
        delete(&s.applications, "hello").await?;
        s.gone(&s.applications, "hello").await?;

        let restore = format!("backup restore -f {file} --yes");
        has(&s.mgmt(&restore, "").await.unwrap_err().to_string(), &["no such rollout block"]);
        s.mgmt("block freeze -m why", "").await?;
        has(&s.mgmt(&restore, "").await?, &["1 Applications are restored"]);
        s.mgmt("wait hello --for step", "").await?;
        assert_eq!((s.current_release().await?, s.pod_uids().await?), (v2, pods));
        Ok(())
    })
}
