//! Annotations that only `mgmt` can write. Users may edit every other, also while the webhook is down.

use hmac::{Hmac, KeyInit, Mac};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;

const VERSION: u32 = 1;

#[derive(Clone)]
pub struct Key(Hmac<Sha256>);

#[derive(Serialize, Deserialize)]
struct Sealed {
    version: u32,
    body: Value,
    seal: String,
}

impl Key {
    /// `None` if it is too short to be secret.
    pub fn new(bytes: &[u8]) -> Option<Self> {
        Hmac::new_from_slice(bytes).ok().filter(|_| bytes.len() >= 16).map(Self)
    }

    fn over(&self, subject: &[&str], body: &Value) -> Hmac<Sha256> {
        self.0.clone().chain_update(json!([subject, body]).to_string())
    }

    /// `subject` says what the text is about, so that it is worth nothing anywhere else.
    pub(crate) fn seal(&self, subject: &[&str], body: &impl Serialize) -> String {
        let body = json!(body);
        let seal = hex::encode(self.over(subject, &body).finalize().into_bytes());
        json!(Sealed { version: VERSION, body, seal }).to_string()
    }

    pub(crate) fn open<T: DeserializeOwned>(&self, subject: &[&str], text: &str) -> Option<T> {
        let sealed = serde_json::from_str::<Sealed>(text).ok().filter(|it| it.version == VERSION)?;
        self.over(subject, &sealed.body).verify_slice(&hex::decode(sealed.seal).ok()?).ok()?;
        serde_json::from_value(sealed.body).ok()
    }
}

impl std::fmt::Debug for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Key")
    }
}
