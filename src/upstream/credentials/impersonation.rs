//! The headers for a kubeconfig's `as` fields.

use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::upstream::{ConfigError, kubeconfig::User};

/// The apiserver decodes the key of an extra from the header's name.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

pub fn headers(user: &User) -> Result<HeaderMap, ConfigError> {
    let mut fields = vec![
        ("user".to_owned(), &user.as_user),
        ("uid".into(), &user.as_uid),
    ];
    fields.extend(
        user.as_groups
            .iter()
            .flatten()
            .map(|group| ("group".into(), group)),
    );
    for (key, values) in user.as_user_extra.iter().flatten() {
        let name = format!("extra-{}", utf8_percent_encode(key, ESCAPED));
        fields.extend(values.iter().flatten().map(|value| (name.clone(), value)));
    }
    let mut headers = HeaderMap::new();
    for (field, value) in fields {
        let Some(value) = value.get() else { continue };
        let name = HeaderName::try_from(format!("impersonate-{field}")).ok();
        let (name, value) = name.zip(HeaderValue::try_from(value).ok()).ok_or_else(|| {
            ConfigError::Credentials(format!(
                "the {field} to impersonate holds a control character"
            ))
        })?;
        headers.append(name, value);
    }
    Ok(headers)
}
