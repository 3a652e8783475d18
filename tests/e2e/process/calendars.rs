//! Blocks that keep to a time or to some clusters.

use super::*;

#[test]
fn a_calendar_is_read_as_people_write_it_or_refused_with_an_example() -> Result<()> {
    shared("calendar", async |s| {
        let block = example("Calendars", 0)?;
        s.kubectl("management", "create -f-", &block).await?;
        let is_read = || async {
            let status =
                s.management::<RolloutBlock>().get("quiet-times").await?.status.context("no status")?;
            ensure!(
                status.active.is_some() && status.next_change.is_some() && status.message.is_empty(),
                "{status:?}"
            );
            Ok(())
        };
        until("it says when it changes", is_read).await?;
        for (from, to, zone, refusal) in [
            ("Friday 16:00", "mon 8:00", "UTC", None),
            ("fri 16:00", "Mon", "America/New_York", None),
            ("2027-12-23", "2027-12-23", "UTC", None),
            ("Fry 16:00", "Mon 08:00", "UTC", Some("Fri 16:00")),
            ("Fri 25:00", "Mon 08:00", "UTC", Some("Fri 16:00")),
            ("Fri 16:00", "2027-12-23", "UTC", Some("write both ends alike")),
            ("2028-01-02", "2027-12-23", "UTC", Some("it ends before it begins")),
            ("Fri", "Mon", "Europe/Amsterdan", Some("Europe/Amsterdam")),
        ] {
            let mut block = block.clone();
            block["metadata"]["name"] = "other".into();
            (block["spec"]["during"], block["spec"]["timeZone"]) =
                (json!([{"from": from, "to": to}]), zone.into());
            let outcome = s.kubectl("management", "create --dry-run=server -f-", &block).await;
            match refusal {
                Some(part) => is_refused(outcome, part)?,
                None => drop(outcome?),
            }
        }
        Ok(())
    })
}

#[test]
fn a_block_holds_its_clusters_ends_by_itself_and_lets_a_rollback_pass_on_request() -> Result<()> {
    shared("until", async |s| {
        let v1 = s.with_v1().await?;
        let mut block = example("Calendars", 0)?;
        block["spec"]["during"].take();
        block["spec"]["clusters"] = json!({"regions": ["us"]});
        s.kubectl("management", "create -f-", &block).await?;
        let v2 = s.release(&s.template("v2")).await?;
        s.release_says(&v2, &["us-1", "platform says \"Nobody is at work\""]).await?;
        s.recovers_in(EU, &[(&v1, 4, 4), (&v2, 1, 0)]).await?;
        s.stands_in(US, &[(&v1, 4, 4)]).await?;
        let end = (slipway_runtime::now() + std::time::Duration::from_secs(3)).strftime("%F %T").to_string();
        let ending = json!({"spec": {"timeZone": "UTC", "during": [{"to": end}]}});
        merge(&s.management::<RolloutBlock>(), "quiet-times", ending).await?;
        s.go_to(&v2, 2).await?;

        ensure!(s.mgmt("block failover -m outage --until 2h", "").await?.contains(" until "));
        s.application_says(&["Blocked True"]).await?;
        is_refused(s.mgmt("rollback hello --yes", "").await, "says \"outage\", until ")?;
        s.mgmt("rollback hello --yes --override-block -m broken", "").await?;
        s.release_says(&s.current_release().await?, &["Complete True"]).await?;
        is_refused(s.mgmt("restart hello", "").await, "rollouts are blocked")
    })
}
