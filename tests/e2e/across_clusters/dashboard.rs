//! Someone who follows the waves in a browser. The pictures go to `target/sandbox/placement`.

use slipway_sandbox::{Browser, Process};

use super::*;

/// `None` without Chromium.
pub struct Watcher(Option<(Browser, Process)>);

async fn photograph(browser: &Browser, name: &str, height: u32) -> Result<()> {
    browser.photograph(&workspace().join("target/sandbox/placement"), name, (1180, height)).await
}

impl Watcher {
    pub async fn start(fleet: &Fleet) -> Result<Self> {
        if Browser::programs().is_none() {
            skip("the test of the dashboard: it needs chromium and chromedriver");
            return Ok(Self(None));
        }
        let ((dashboard, address), browser) =
            tokio::try_join!(fleet.dashboard(), Browser::start(&fleet.sandbox))?;
        let without_token = address.split('?').next().unwrap_or_default();
        ensure!(
            slipway_sandbox::get(without_token).await.is_err_and(|error| error.to_string().contains("403"))
        );
        browser.open(&address).await?;
        browser.until_it_shows("#clusters", &["eu-3", "in service"]).await?;
        browser.until_it_shows("#applications", &["default/hello", "us-1", "4/4 pods"]).await?;
        photograph(&browser, "fleet", 620).await?;
        browser.press("#applications a").await?;
        Ok(Self(Some((browser, dashboard))))
    }

    /// The page is not loaded again.
    pub async fn sees_wave(&self, wave: usize, cluster: &str) -> Result<()> {
        let Some((browser, _)) = &self.0 else { return Ok(()) };
        browser.until_it_shows("#steps [aria-current]", &[["one cluster", "one region"][wave]]).await?;
        browser.until_it_shows("#causes", &[cluster, "has yet to pass"]).await?;
        if wave > 0 {
            browser.until_it_shows("#checks", &["Pass", "No data"]).await?;
            photograph(browser, "rollout", 900).await?;
        }
        Ok(())
    }

    pub async fn sees_the_abort(&self, cluster: &str) -> Result<()> {
        let Some((browser, _)) = &self.0 else { return Ok(()) };
        browser.until_it_shows("#title", &["Aborted", "Retry"]).await?;
        browser.until_it_shows("#causes", &[cluster, "above the maximum"]).await?;
        photograph(browser, "aborted", 900).await
    }

    pub async fn promotes(&self, hello: &Handle, release: &str) -> Result<()> {
        let Some((browser, _)) = &self.0 else { return Ok(hello.set_step(release, 1).await.map(drop)?) };
        browser.until_it_shows("#title", &["Waiting", "Promote to 50/50"]).await?;
        browser.press("button.promote").await?;
        browser.until_it_shows("#title", &["Promote to full on"]).await?;
        browser.until_it_shows("#clusters tbody", &["2/2 pods, 50% traffic"]).await
    }

    pub async fn aborts_and_leaves(self) -> Result<()> {
        let Some((browser, _dashboard)) = self.0 else { return Ok(()) };
        browser.press("button.abort").await?;
        browser.post("/alert/accept", json!({})).await?;
        browser.until_it_shows("#title", &["Aborted"]).await?;
        browser.close().await
    }
}
