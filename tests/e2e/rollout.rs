//! The main job: steps forward and back.

use crate::harness::*;

#[test]
fn a_first_install_waits_at_each_step() -> Result<()> {
    shared("first", async |s| {
        let template = s.template("v1");
        let v1 = s.release(&template).await?;
        assert_eq!(v1, format!("hello-{}-0", template.hash()));
        let staged = s.achieved(&v1).await?;
        assert_eq!(waits_for(&staged), ["WaitingForCommand"]);
        assert_eq!(staged.annotation(annotation::CLUSTERS), Some("eu-1,us-1"));
        assert!(!staged.is_complete());
        s.stands(&[(&v1, 1, 0)]).await?;
        s.application_says(&["RollingOut True", &v1]).await?;

        let complete = s.go_to(&v1, 2).await?;
        s.stands(&[(&v1, 4, 4)]).await?;
        assert!(waits_for(&complete).is_empty());
        for condition in [
            "Complete True",
            "Scheduled True",
            "ClustersChosen True",
            "StrategyExecuted True",
            "Stalled False",
            "Blocked False",
        ] {
            says(complete.conditions(), &[condition])?;
        }
        s.kubectl("management", "wait --for=condition=Ready application/hello", &Value::Null).await?;
        s.application_says(&["RollingOut False", &v1]).await?;

        let deployment = s.api::<Deployment>(EU).get(&v1).await?;
        for (key, value) in [
            (label::APP, "hello"),
            (label::RELEASE, &v1),
            (label::OWNED_BY, &v1),
            (label::RELEASE_HASH, &template.hash()),
        ] {
            assert_eq!(deployment.label(key), Some(value));
        }
        assert_eq!(deployment.metadata.owner_references, None);
        assert_eq!(s.api::<CapacityTarget>(EU).get(&v1).await?.metadata.managed_fields, None);
        let creators: Vec<_> = s
            .plane(EU)
            .calls()?
            .into_iter()
            .filter(|call| call.namespace == s.ns && call.verb == "create" && call.resource == "deployments")
            .map(|call| call.acting_as.clone())
            .collect();
        assert_eq!(creators, ["system:serviceaccount:first:slipway-deployer"]);
        let reasons = [
            "ApplicationConditionChanged",
            "ReleaseConditionChanged",
            "ClustersSelected",
            "ReleaseScheduled",
            "StrategyApplied",
            "ReleaseStateTransitioned",
        ];
        s.has_events(&s.management(), &reasons).await?;
        s.has_events(
            &s.api(EU),
            &[
                "InstallationTargetConditionChanged",
                "CapacityTargetConditionChanged",
                "TrafficTargetConditionChanged",
            ],
        )
        .await
    })
}

#[test]
fn a_canary_goes_forward_and_back_on_two_clusters() -> Result<()> {
    shared("canary", async |s| {
        let v1 = s.with_v1().await?;
        let v2 = s.release(&s.template("v2")).await?;
        let shares = [((4, 4), (1, 0)), ((2, 2), (2, 2)), ((0, 0), (4, 4))];
        for step in [0, 1, 0, 1, 2, 1, 2] {
            s.go_to(&v2, step).await?;
            let (old, new) = shares[usize::try_from(step)?];
            s.stands(&[(&v1, old.0, old.1), (&v2, new.0, new.1)]).await?;
            let superseded = s.releases.get(&v1).await?;
            assert_eq!(superseded.achieved_step(), Some(2));
            assert!(!waits_for(&superseded).contains(&"WaitingForCommand"));
        }
        let versions = s.versions_of(&v2).await?;
        for [_, claim] in
            versions.array_windows().filter(|[before, after]| before.achieved_step() != after.achieved_step())
        {
            let is_last = claim.achieved_step() == Some(2);
            assert_eq!(
                waits_for(claim),
                Vec::from_iter((!is_last).then_some("WaitingForCommand")),
                "the states came in another write"
            );
            assert!(!is_last || claim.conditions().holds("Complete"));
        }
        assert!(
            versions.iter().map(|version| version.conditions().holds("Complete")).is_sorted(),
            "Complete was cleared"
        );
        assert_eq!(s.applications.get("hello").await?.status.unwrap().history, [v1, v2]);
        Ok(())
    })
}

#[test]
fn a_broken_image_leaves_the_incumbent_whole_and_is_named() -> Result<()> {
    shared("broken", async |s| {
        let v1 = s.with_v1().await?;
        let v2 = s.release(&s.template("missing:v2")).await?;
        s.set_step(&v2, 2).await?;
        let parts = [
            "ContenderAchievedCapacity False ClustersNotReady",
            "us-1: 4/4",
            "missing:v2",
            "ImagePullBackOff",
        ];
        s.release_says(&v2, &parts).await?;
        s.status_says(&[
            "Why:   eu-1",
            "ImagePullBackOff",
            &format!("see the pod {v2}-"),
            "Next:  correct the image",
        ])
        .await?;
        // The first pod that fails is named at once, while other pods and clusters may still be on their way.
        let stuck = s.release_says(&v2, &["ContenderAchievedInstallation True"]).await?;
        assert_eq!((stuck.achieved_step(), waits_for(&stuck)), (None, vec!["WaitingForCapacity"]));
        s.settles(&[(&v1, 4, 4), (&v2, 4, 0)]).await?;
        let status = s.api::<CapacityTarget>(US).get(&v2).await?.status.unwrap();
        says(&status.conditions, &["Ready False PodsNotReady"])?;
        assert_eq!(status.sad_pods.len(), 4);
        Ok(())
    })
}

#[test]
fn a_shrinking_deployment_loses_only_drained_pods() -> Result<()> {
    shared("drained", async |s| {
        let template = |image| {
            let mut template = s.template_in("eu", image);
            template.values.get_or_insert_default().insert("replicaCount".into(), 10.into());
            template.strategy.steps =
                [(70, 30), (30, 70), (0, 100)].map(|split| Step::new("step", split, split)).into();
            template
        };
        let v1 = s.roll_out(&template("v1"), 2).await?;
        s.stands_in(EU, &[(&v1, 10, 10)]).await?;
        let v2 = s.release(&template("v2")).await?;
        for (step, old, new, removed) in [(0, 7, 3, 3), (1, 3, 7, 4), (0, 7, 3, 4), (2, 0, 10, 7)] {
            s.go_to(&v2, step).await?;
            let moments = s.stands_in(EU, &[(&v1, old, old), (&v2, new, new)]).await?;
            assert_eq!(moments.iter().filter(|moment| moment.removal.is_some()).count(), removed);
        }
        Ok(())
    })
}

#[test]
fn replicas_are_rounded_up_and_may_be_zero() -> Result<()> {
    shared("rounding", async |s| {
        let with_replicas = |count: u8| Environment {
            values: json!({"replicaCount": count}).as_object().cloned(),
            ..s.template("")
        };
        let three = s.roll_out(&with_replicas(3), 1).await?;
        s.stands(&[(&three, 2, 2)]).await?;
        s.go_to(&three, 2).await?;
        let none = s.roll_out(&with_replicas(0), 2).await?;
        s.stands(&[]).await?;
        s.release_says(&none, &["Complete True"]).await.map(drop)
    })
}

#[test]
fn two_applications_share_a_namespace() -> Result<()> {
    shared("neighbours", async |s| {
        s.with_v1().await?;
        let other = s.neighbour(&s.ns, "other");
        let template = s.template_with("1.0.0", &[])?;
        let release = other.roll_out(&template, 2).await?;
        other.stands(&[(&release, 4, 4)]).await?;
        let selector = s.api::<Service>(EU).get("neighbours").await?.spec.unwrap().selector.unwrap();
        assert_eq!(selector[label::APP], "other");
        Ok(())
    })
}
