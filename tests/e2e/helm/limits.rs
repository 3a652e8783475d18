//! One tenant's odd input costs no other anything.

use super::*;

fn nested(depth: usize) -> Value {
    (0..depth).fold(json!(1), |inner, _| json!({"a": inner}))
}

#[test]
fn values_that_are_too_deep_are_refused_and_stored_ones_fail_no_other_application() -> Result<()> {
    alone("deep", async |s| {
        let with_depth = |name: &str, depth| {
            let template =
                Environment { values: nested(depth).as_object().cloned(), ..s.template_in("nowhere", "") };
            json!(Application::new(name, ApplicationSpec { template, ..Default::default() }))
        };
        s.kubectl("management", "create -f-", &with_depth("within", 100)).await?;
        for depth in [101, 118, 300] {
            let refusal = s.kubectl("management", "create -f-", &with_depth("past", depth)).await.err();
            assert!(refusal.context("it is let in")?.to_string().contains("deeper than the limit of 100"));
        }
        // As while the webhook is down.
        let as_mgmt = "create -f- --as=system:serviceaccount:shipper-system:slipway-mgmt --as-group=system:masters --field-manager=slipway";
        s.kubectl("management", as_mgmt, &with_depth("stored", 118)).await?;
        let folder = tempfile::tempdir()?;
        let backup = format!("-f {}", folder.path().join("backup.yaml").display());
        assert!(s.mgmt(&format!("backup prepare {backup}"), "").await?.starts_with("2 Applications"));
        assert!(s.mgmt(&format!("backup restore --yes {backup}"), "").await?.contains("deep/stored exists"));

        s.kubectl("management", as_mgmt, &with_depth("unreadable", 300)).await?;
        let all = s.fleet.command(&["status", "-A"], "").await;
        let saved = s.mgmt(&format!("backup prepare {backup}"), "").await.err();
        s.kubectl("management", "delete applications.shipper.booking.com --all", &Value::Null).await?;
        assert!(all?.contains("stored"));
        assert!(
            saved
                .context("it passes")?
                .to_string()
                .contains("missing from it: the Application deep/unreadable")
        );
        Ok(())
    })
}

#[test]
fn a_render_that_no_secret_can_hold_is_refused() -> Result<()> {
    shared("noise", async |s| {
        let noise = "{{ range until 2 }}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: n{{ . }}}, data: {a: '{{ randBytes 600000 }}'}}\n{{ end }}";
        s.release(&s.chart("1.0.0", &shop(&[noise])?, json!({}))?).await?;
        s.status_says(&["limit of 1 MiB when gzipped"]).await
    })
}
