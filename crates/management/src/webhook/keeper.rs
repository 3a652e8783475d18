//! Keeps the certificate that is served and the one that the API server trusts in step. The leader
//! makes and registers it, and every replica serves it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use axum_server::tls_rustls::RustlsConfig;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::Api;
use kube::api::ObjectMeta;
use parking_lot::Mutex;
use prometheus::IntGauge;
use slipway_api::Write;
use slipway_runtime::cache::{Cache, Source};
use slipway_runtime::leadership::{elected, is_leading_the_fleet};
use slipway_runtime::now;
use slipway_runtime::process::Tasks;
use slipway_runtime::write::{WriteError, apply, post_params};
use tokio::sync::watch;

use super::certificate::Certificate;
use super::{Flags, SERVICE, registration};
use crate::context::Context;
use crate::policy;

/// How long API servers get to learn a new bundle before the new certificate is served.
const TRUST_DELAY: Duration = Duration::from_secs(5);
/// How often the expiry is looked at, and files are read again.
const CHECK_PERIOD: Duration = Duration::from_secs(60);

pub struct Keeper {
    context: Arc<Context>,
    flags: Flags,
    configuration: Arc<Cache<ValidatingWebhookConfiguration>>,
    mutating: Arc<Cache<MutatingWebhookConfiguration>>,
    served: watch::Sender<Option<(Certificate, RustlsConfig)>>,
    /// The next certificate, and since when the API server has had its bundle.
    next: Mutex<Option<(Certificate, Instant)>>,
    expiry: IntGauge,
}

impl Keeper {
    pub fn start(
        context: &Arc<Context>,
        flags: Flags,
        expiry: IntGauge,
        tasks: &mut Tasks,
    ) -> Result<Arc<Self>> {
        let configuration =
            Cache::whole(Source::of::<ValidatingWebhookConfiguration>().named(registration::NAME));
        let keeper = Arc::new(Self {
            context: context.clone(),
            flags,
            configuration,
            mutating: Cache::whole(Source::of::<MutatingWebhookConfiguration>().named(registration::NAME)),
            served: watch::Sender::new(None),
            next: Mutex::default(),
            expiry,
        });
        // A mistyped path should stop the program now.
        let registers = keeper.given()?.is_none() || keeper.flags.webhook_url.is_some();
        if registers {
            context
                .follow(tasks, &keeper.configuration, |context, _| context.queues.certificate.add(SERVICE));
            context.follow(tasks, &keeper.mutating, |context, _| context.queues.certificate.add(SERVICE));
        }
        let (queue, worker) = (context.queues.certificate.clone(), keeper.clone());
        tasks.spawn(async move {
            worker.context.synced().await;
            if registers {
                worker.configuration.synced().await;
                let _unless_it_lacks_the_right = worker.mutating.first_list().await;
            }
            queue.add(SERVICE);
            let on_election = async {
                elected().await;
                queue.add(SERVICE);
            };
            tokio::join!(queue.clone().run(1, |_, _| worker.clone().pass()), on_election);
        });
        Ok(keeper)
    }

    /// Waits for the first certificate. Later ones are swapped into the same configuration.
    pub async fn tls(&self) -> Result<RustlsConfig> {
        let mut served = self.served.subscribe();
        served
            .wait_for(Option::is_some)
            .await?
            .as_ref()
            .map(|(_, tls)| tls.clone())
            .context("no certificate is served")
    }

    async fn pass(self: Arc<Self>) -> Result<()> {
        let context = &self.context;
        context.queues.certificate.add_after(SERVICE, CHECK_PERIOD);
        let certificate = match self.given()? {
            Some(given) => Some(given),
            None if is_leading_the_fleet() => {
                Some(self.own().await.context("cannot keep the webhook's certificate in its Secret")?)
            }
            None => context.secrets.get(SERVICE)?.pop().and_then(|secret| Certificate::stored_in(&secret)),
        };
        // What a standby waits for is a write of the leader's, and the watches bring that.
        let Some(certificate) = certificate else { return Ok(()) };
        let live = self.configuration.get(registration::NAME)?.pop();
        if let Some(write) = registration::write(live, self.flags.webhook_url.as_ref(), &certificate.bundle) {
            if !is_leading_the_fleet() {
                return Ok(());
            }
            apply(&context.client, &self.configuration, &write)
                .await
                .context("cannot register the webhook")?;
        }
        // An installation whose rights are those of an earlier release works on, though nobody can approve.
        let stamping = if is_leading_the_fleet() { self.enable_stamps(&certificate).await } else { Ok(()) };
        self.serve(certificate).await.and(stamping)
    }

    async fn enable_stamps(&self, certificate: &Certificate) -> Result<()> {
        policy::make_key(&self.context).await.context("cannot make the key for seals")?;
        let live = self.mutating.get(registration::NAME)?.pop();
        if let Some(write) = registration::write(live, self.flags.webhook_url.as_ref(), &certificate.bundle) {
            apply(&self.context.client, &self.mutating, &write)
                .await
                .context("cannot register the mutating webhook")?;
        }
        Ok(())
    }

    fn given(&self) -> Result<Option<Certificate>> {
        let Some((chain, key)) = self.flags.webhook_cert.as_ref().zip(self.flags.webhook_key.as_ref()) else {
            return Ok(None);
        };
        let [chain, key] = [chain, key]
            .map(|path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display())));
        let chain = chain?;
        let certificate = Certificate { bundle: chain.clone(), chain, key: key? };
        certificate.expiry().context("--webhook-cert holds no certificate")?;
        Ok(Some(certificate))
    }

    async fn own(&self) -> Result<Certificate> {
        let Context { client, secrets, flags, .. } = &*self.context;
        let mut hosts = vec![format!("{SERVICE}.{}.svc", flags.namespace)];
        hosts.extend(
            self.flags
                .webhook_url
                .as_ref()
                .and_then(|url| url.host_str())
                .map(|host| host.trim_matches(['[', ']']).to_owned()),
        );
        let live = secrets.get(SERVICE)?.pop();
        if let Some(kept) = live.as_ref().and_then(|secret| Certificate::kept_in(secret, &hosts, now())) {
            return Ok(kept);
        }
        // Another replica may be serving the stored one before this one serves any.
        let previous = self.served.borrow().as_ref().map(|(served, _)| served.clone());
        let previous = previous.or_else(|| Certificate::stored_in(live.as_ref()?));
        let certificate = Certificate::issue(&hosts, previous.as_ref(), now())?;
        let metadata = ObjectMeta {
            name: Some(SERVICE.into()),
            namespace: Some(flags.namespace.clone()),
            ..ObjectMeta::default()
        };
        let mut secret = live.as_deref().cloned().unwrap_or(Secret {
            metadata,
            type_: Some("kubernetes.io/tls".into()),
            ..Secret::default()
        });
        certificate.clone().store(&hosts, &mut secret);
        let write = match live {
            Some(from) => Write::Update { from, to: secret },
            None => Write::Create(secret),
        };
        let mut outcome = apply(client, secrets, &write).await;
        if matches!(outcome, Err(WriteError::NoNamespace)) {
            // `mgmt` may be started before the first `join`, which is what makes the namespace.
            let metadata = ObjectMeta { name: Some(flags.namespace.clone()), ..ObjectMeta::default() };
            Api::all(client.clone())
                .create(&post_params(), &Namespace { metadata, ..Namespace::default() })
                .await?;
            outcome = apply(client, secrets, &write).await;
        }
        outcome?;
        Ok(certificate)
    }

    async fn serve(&self, certificate: Certificate) -> Result<()> {
        let (chain, key) = (certificate.chain.clone(), certificate.key.clone());
        let served = self.served.borrow().clone();
        let tls = match served {
            None => RustlsConfig::from_pem(chain, key).await,
            Some((old, _)) if old == certificate => return Ok(()),
            Some((old, tls)) => {
                let is_old_trusted = certificate.bundle.ends_with(&old.chain);
                if let Some(wait) = self.remaining_delay(&certificate).filter(|_| is_old_trusted) {
                    self.context.queues.certificate.add_after(SERVICE, wait);
                    return Ok(());
                }
                tls.reload_from_pem(chain, key).await.map(|()| tls)
            }
        };
        let tls = tls.context("the webhook's certificate and key cannot be used")?;
        self.expiry.set(certificate.expiry()?.as_second());
        self.served.send_replace(Some((certificate, tls)));
        Ok(())
    }

    fn remaining_delay(&self, certificate: &Certificate) -> Option<Duration> {
        let mut next = self.next.lock();
        next.take_if(|(known, _)| known != certificate);
        let (_, since) = next.get_or_insert_with(|| (certificate.clone(), Instant::now()));
        TRUST_DELAY.checked_sub(since.elapsed())
    }
}
