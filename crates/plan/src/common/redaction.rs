//! Keeps what Secrets hold out of the messages of others that we pass on.

use k8s_openapi::ByteString;
use serde_json::json;

const MASK: &str = "[secret]";
/// A shorter text is masked only in quotes, or it would be found in every word.
const MIN_BARE: usize = 4;

pub fn redact(text: &str, secrets: &[String]) -> String {
    let mut forms = Vec::new();
    for secret in secrets {
        let encoded = [json!(ByteString(secret.as_bytes().into())), json!(secret)].map(|it| it.to_string());
        let unquoted = encoded.iter().map(|it| &it[1..it.len() - 1]);
        for form in
            unquoted.chain([secret.as_str()]).chain(secret.lines().map(str::trim)).filter(|it| !it.is_empty())
        {
            forms.extend(if form.len() < MIN_BARE {
                vec![format!("\"{form}\""), format!("'{form}'")]
            } else {
                vec![form.into()]
            });
        }
    }
    forms.sort_by_key(|form| std::cmp::Reverse(form.len()));
    forms.iter().fold(text.to_owned(), |text, form| text.replace(form, "\0")).replace('\0', MASK)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_usual_form_of_a_secret_is_masked() {
        for (secret, text, expected) in [
            ("hunter2", "bad hunter2 or aHVudGVyMg==", "bad [secret] or [secret]"),
            ("a\"b\\c", r#"value "a\"b\\c""#, r#"value "[secret]""#),
            ("first\nsecond\n", "near second", "near [secret]"),
            ("a", "a value \"a\"", "a value [secret]"),
            ("secret", "a secret", "a [secret]"),
            ("", "as it was", "as it was"),
        ] {
            assert_eq!(super::redact(text, &[secret.into()]), expected);
        }
    }
}
