//! One person who has signed in. Every call bears their ID token, so nothing that they see is shared.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::Client;
use parking_lot::Mutex;
use slipway_runtime::client::bearing;

use super::provider::{Provider, Tokens};
use crate::dashboard::view::View;
use crate::hub::Hub;

const LONGEST: Duration = Duration::from_secs(12 * 3600);
/// An open page asks every second.
const UNWATCHED: Duration = Duration::from_secs(120);
const RENEW_AGAIN: Duration = Duration::from_secs(15);
const MOST_VIEWS: usize = 8;

/// By namespace, or `None` for all. Each has when it was last used.
type Views = HashMap<Option<String>, (Arc<View>, Instant)>;

pub struct Session {
    /// As the API server knows them.
    pub name: String,
    /// The last that they have opened, if they may not see all.
    pub namespace: Mutex<Option<String>>,
    client: Client,
    tokens: Arc<Mutex<Tokens>>,
    renewing: Arc<tokio::sync::Mutex<()>>,
    views: tokio::sync::Mutex<Views>,
    began: Instant,
}

impl Session {
    /// `anonymous` has no credential of its own.
    pub async fn start(anonymous: &Client, tokens: Tokens) -> Result<Self> {
        let tokens = Arc::new(Mutex::new(tokens));
        let current = tokens.clone();
        let client = bearing(anonymous, move || Some(current.lock().id.clone()));
        let user = Hub { client: client.clone(), namespace: None }.user().await.context(
            "the API server does not accept your ID token; it must trust this provider and this client",
        )?;
        Ok(Self {
            name: user,
            namespace: Mutex::default(),
            client,
            tokens,
            renewing: Arc::default(),
            views: Default::default(),
            began: Instant::now(),
        })
    }

    pub fn is_over(&self) -> bool {
        self.began.elapsed() > LONGEST
    }

    /// Whether the token is good, after a renewal if one is due.
    pub async fn keep_current(&self, provider: &Arc<Provider>) -> bool {
        let (tokens, renewing, provider) = (self.tokens.clone(), self.renewing.clone(), provider.clone());
        let is_good = || self.tokens.lock().expires > Instant::now();
        // Apart from the request, which may be dropped: a refresh token may be good only once.
        let renewal = tokio::spawn(async move {
            let _alone = renewing.lock().await;
            let old = tokens.lock().clone();
            let Some(refresh) = old.refresh.clone().filter(|_| old.renew_at <= Instant::now()) else {
                return;
            };
            let new = provider.renew(refresh).await;
            *tokens.lock() = new.unwrap_or(Tokens { renew_at: Instant::now() + RENEW_AGAIN, ..old });
        });
        !self.is_over() && (is_good() || (renewal.await.is_ok() && is_good()))
    }

    /// Of all namespaces if they may see that, and else of this one.
    pub async fn view(&self, namespace: Option<String>) -> Result<Arc<View>> {
        let mut views = self.views.lock().await;
        views.retain(|_, (view, _)| !view.is_refused());
        if !views.contains_key(&None) && !views.contains_key(&namespace) {
            let start = |namespace| {
                View::start(Hub { client: self.client.clone(), namespace }, Some(self.name.clone()))
            };
            let view = match start(None).await {
                Err(_) if namespace.is_some() => start(namespace.clone()).await?,
                whole => whole?,
            };
            if views.len() >= MOST_VIEWS {
                views.clear();
            }
            views.insert(view.hub.namespace.clone(), (view, Instant::now()));
        }
        let key = namespace.filter(|_| !views.contains_key(&None));
        self.namespace.lock().clone_from(&key);
        let (view, used) = views.get_mut(&key).context("there is no such view")?;
        *used = Instant::now();
        Ok(view.clone())
    }

    pub fn stop_idle_watches(&self) {
        if let Ok(mut views) = self.views.try_lock() {
            views.retain(|_, (_, used)| used.elapsed() < UNWATCHED);
        }
    }
}
