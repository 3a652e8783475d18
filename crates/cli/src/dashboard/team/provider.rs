//! The OpenID provider: the authorization code flow with PKCE, and the renewal of a token.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use futures::future::BoxFuture;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreErrorResponseType, CoreProviderMetadata, CoreTokenResponse,
};
use openidconnect::{
    AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, NonceVerifier, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, Scope, StandardErrorResponse,
    TokenResponse,
};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(10);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;
type TokenError =
    openidconnect::RequestTokenError<reqwest::Error, StandardErrorResponse<CoreErrorResponseType>>;

#[derive(Args)]
#[group(id = "provider")]
pub struct Flags {
    /// The OpenID provider, as the API server's --oidc-issuer-url names it
    #[arg(long, value_name = "URL", requires = "url")]
    oidc_issuer: Option<String>,
    /// A client whose ID tokens the API server accepts
    #[arg(long, value_name = "ID", requires = "url")]
    oidc_client_id: Option<String>,
    /// The file with that client's secret [default: it has none]
    #[arg(long, value_name = "FILE", requires = "url")]
    oidc_client_secret: Option<PathBuf>,
    /// The scopes to ask for besides openid
    #[arg(long, value_delimiter = ',', default_value = "email,profile", value_name = "SCOPE,…")]
    oidc_scopes: Vec<String>,
    /// A PEM file with more authorities to trust for the provider
    #[arg(long, value_name = "FILE", requires = "url")]
    oidc_ca: Option<PathBuf>,
}

pub struct Provider {
    flags: Flags,
    callback: RedirectUrl,
    http: reqwest::Client,
}

/// What the browser keeps while its person is at the provider.
pub struct Attempt {
    pub state: String,
    pub nonce: String,
    pub verifier: String,
}

#[derive(Clone)]
pub struct Tokens {
    pub id: String,
    pub refresh: Option<RefreshToken>,
    pub renew_at: Instant,
    pub expires: Instant,
}

impl Provider {
    pub fn new(flags: Flags, callback: Url) -> Result<Self> {
        let mut http =
            reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).timeout(PATIENCE);
        if let Some(path) = &flags.oidc_ca {
            let pem =
                std::fs::read(path).with_context(|| format!("cannot read --oidc-ca {}", path.display()))?;
            http = http.tls_certs_merge(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        Ok(Self { flags, callback: RedirectUrl::from_url(callback), http: http.build()? })
    }

    /// Anew each time, since the provider's keys and the client's secret are rotated.
    async fn client(&self) -> Result<Client> {
        let Flags { oidc_issuer, oidc_client_id, oidc_client_secret, .. } = &self.flags;
        let issuer =
            IssuerUrl::new(oidc_issuer.clone().unwrap_or_default()).context("--oidc-issuer is no URL")?;
        let metadata = CoreProviderMetadata::discover_async(issuer.clone(), self).await;
        let metadata = metadata.with_context(|| {
            format!("cannot ask the OpenID provider {}; check --oidc-issuer and --oidc-ca", issuer.as_str())
        })?;
        let secret = oidc_client_secret.as_ref().map(std::fs::read_to_string).transpose();
        let secret =
            secret.context("cannot read --oidc-client-secret")?.map(|it| ClientSecret::new(it.trim().into()));
        let id = ClientId::new(oidc_client_id.clone().unwrap_or_default());
        Ok(CoreClient::from_provider_metadata(metadata, id, secret).set_redirect_uri(self.callback.clone()))
    }

    /// Where to send the browser.
    pub async fn begin(&self) -> Result<(Url, Attempt)> {
        let (client, (challenge, verifier)) = (self.client().await?, PkceCodeChallenge::new_random_sha256());
        let (address, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                CsrfToken::new_random,
                Nonce::new_random,
            )
            .add_scopes(self.flags.oidc_scopes.iter().filter(|it| *it != "openid").cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, nonce, verifier) = (state.into_secret(), nonce.secret().clone(), verifier.into_secret());
        Ok((address, Attempt { state, nonce, verifier }))
    }

    pub async fn finish(&self, attempt: Attempt, code: &str) -> Result<Tokens> {
        let client = self.client().await?;
        let request = client.exchange_code(AuthorizationCode::new(code.into()))?;
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(attempt.verifier));
        verified(&client, request.request_async(self).await, &Nonce::new(attempt.nonce))
    }

    pub async fn renew(&self, refresh: RefreshToken) -> Result<Tokens> {
        let client = self.client().await?;
        let answer = client.exchange_refresh_token(&refresh)?.request_async(self).await;
        // No browser takes part, so there is no nonce to compare.
        let tokens = verified(&client, answer, |_: Option<&Nonce>| Ok(()))?;
        Ok(Tokens { refresh: tokens.refresh.or(Some(refresh)), ..tokens })
    }
}

/// The crate's own adapter would bring a second version of reqwest.
impl<'c> AsyncHttpClient<'c> for Provider {
    type Error = reqwest::Error;
    type Future = BoxFuture<'c, reqwest::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async {
            let answer = self.http.execute(request.try_into()?).await?;
            let mut response = HttpResponse::default();
            (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
            *response.body_mut() = answer.bytes().await?.into();
            Ok(response)
        })
    }
}

fn verified(
    client: &Client,
    answer: Result<CoreTokenResponse, TokenError>,
    nonce: impl NonceVerifier,
) -> Result<Tokens> {
    let answer = answer.context("the OpenID provider gives no token; check the client's ID and secret")?;
    let token = answer.id_token().context("the OpenID provider has sent no ID token")?;
    // A provider may add the API server's own client as a second audience.
    let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
    let claims = token.claims(&verifier, nonce).context("the ID token does not hold")?;
    let (life, now) = ((claims.expiration() - claims.issue_time()).to_std()?, Instant::now());
    let refresh = answer.refresh_token().cloned();
    Ok(Tokens { id: token.to_string(), refresh, renew_at: now + life / 2, expires: now + life })
}
