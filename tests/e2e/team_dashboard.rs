//! The dashboard as the chart runs it, with a real OpenID provider and a real browser.

use slipway_sandbox::openid::{CLIENT, OpenId};
use slipway_sandbox::{Browser, Port, Process};

use crate::harness::*;
use crate::monitoring::render;

/// With the chart's arguments, and then this machine's addresses and files. Its kubeconfig is an administrator's.
async fn start(s: &Scenario<'_>, openid: &OpenId, port: &Port) -> Result<Process> {
    let (issuer, sandbox) = (&openid.issuer, &s.fleet.sandbox);
    let values = format!(
        "enabled=true,host=slipway.example,oidc.issuer={issuer},oidc.clientId={CLIENT},oidc.secretName=oidc"
    );
    let values = Vec::from_iter(values.split(',').map(|it| format!("webDashboard.{it}"))).join(",");
    let mut objects =
        render(sandbox, "slipway-mgmt", &format!("{values},prometheusRule.enabled=true")).await?;
    let link = "https://slipway.example/applications/{{ $labels.namespace }}/{{ $labels.shipper_app }}";
    ensure!(json!(objects).to_string().contains(link), "no alert has a link");
    objects.retain(|it| it["metadata"]["name"] == "slipway-dashboard");
    let all = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    let made = sandbox.kubectl(&["create", "--dry-run=server", "--filename=-"], &all).await?;
    ensure!(made.lines().count() == 4, "{made}");
    let arguments = objects.iter().find_map(|it| it.pointer("/spec/template/spec/containers/0/args"));
    let arguments: Vec<String> =
        serde_json::from_value(arguments.context("there is no Deployment")?.clone())?;
    let flags = format!(
        "{} --url=http://{port} --listen={port} --master={} --oidc-ca={} --oidc-client-secret={}",
        arguments[1..].join(" "),
        openid.api_server,
        openid.authority.display(),
        openid.client_secret.display()
    );
    Ok(s.fleet.dashboard_with(&flags).await?.0)
}

async fn sign_in(browser: &Browser, address: &str, login: &str) -> Result<()> {
    browser.forget_cookies().await?;
    browser.open(address).await?;
    browser.type_into("[name=login]", login).await?;
    browser.type_into("[name=password]", "any\u{e007}").await?;
    browser.press("[value=consent] + button").await?;
    browser.until_it_shows("#person", &[&format!("{login}@example.com")]).await
}

#[test]
fn each_person_sees_and_does_only_what_kubernetes_lets_them() -> Result<()> {
    shared("team", async |s| {
        let (port, sandbox) = (Port::reserve()?, &s.fleet.sandbox);
        let openid = OpenId::start(sandbox, &format!("http://{port}/callback")).await?;
        let Some(openid) = openid.filter(|_| Browser::programs().is_some()) else {
            skip("the dashboard's sign-in: it needs chromium, chromedriver, node and npm");
            return Ok(());
        };
        let (_server, browser) = tokio::try_join!(start(s, &openid, &port), Browser::start(sandbox))?;
        for grant in [
            "create role read --verb=get,list,watch --resource=applications,releases,journals",
            "create role steer --verb=* --resource=applications,releases,journals",
            "create rolebinding read --role=read --user=rita@example.com",
            "create rolebinding steer --role=steer --user=ann@example.com",
        ] {
            s.kubectl("management", grant, &Value::Null).await?;
        }
        s.fleet.create_namespace("team-other").await?;
        let other = s.neighbour("team-other", "payroll");
        other.release(&s.template_in("eu", "v1")).await?;
        let mut gated = s.template_in("eu", "v1");
        gated.strategy.steps[2].approval = Some(serde_json::from_value(json!({"count": 1}))?);
        let release = s.roll_out(&gated, 0).await?;
        let (origin, page) = (format!("http://{port}"), format!("http://{port}/applications/team/hello"));

        // As from an alert: the link leads through the sign-in to its page.
        sign_in(&browser, &page, "rita").await?;
        browser.press("button.promote").await?;
        browser.until_it_shows("#refusal", &["rita@example.com", "cannot patch"]).await?;
        ensure!(s.releases.get(&release).await?.spec.target_step == 0);
        browser.open(&origin).await?;
        browser.until_it_shows("#applications", &["team/hello"]).await?;
        let barriers = browser.barriers().await?;
        ensure!(barriers.as_ref().is_some_and(Vec::is_empty), "{barriers:#?}");
        ensure!(browser.count("[href*=payroll]").await? == 0, "she sees another namespace");
        for path in ["/?namespace=team-other", "/applications/team-other/payroll"] {
            browser.open(&format!("{origin}{path}")).await?;
            browser.until_it_shows("#refusal", &["rita@example.com", "cannot list", "team-other"]).await?;
        }
        browser.open(&page).await?;
        until("her token is renewed", || async { openid.has_renewed_a_token() }).await?;
        browser.open(&page).await?;
        browser.until_it_shows("#title", &["team/hello"]).await?;
        s.kubectl("management", "delete rolebinding read", &Value::Null).await?;
        browser.until_it_shows("#offline", &["cannot list", "out of date"]).await?;

        sign_in(&browser, &origin, "ann").await?;
        browser.type_into("#namespace", "team\u{e007}").await?;
        browser.press("#applications a").await?;
        browser.press("button.approve").await?;
        browser.until_it_shows("#journal", &["ann@example.com", "approv"]).await?;
        s.status_says(&["APPROVED BY", "ann@example.com"]).await?;
        browser.press("#person button").await?;
        browser.until_it_shows("h1", &["signed out"]).await?;
        ensure!(browser.evaluate("fetch('/').then(it => it.status)").await.is_ok_and(|it| it == 401));
        browser.open(&format!("{origin}/callback?state=any&code=any")).await?;
        browser.until_it_shows("#refusal", &["this browser has not asked to"]).await?;
        tokio::try_join!(delete(&s.applications, "hello"), delete(&other.applications, "payroll"))?;
        browser.close().await
    })
}
