//! The headers for a kubeconfig's `as` fields.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use kube::config::AuthInfo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::error::CredentialsError;

/// The characters that are escaped in the key of an extra. The key is part of a header's name, from
/// which the apiserver decodes it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// The `Impersonate-` headers that `user` asks for. Empty if it impersonates nobody.
pub fn headers(user: &AuthInfo) -> Result<HeaderMap, CredentialsError> {
    let mut headers = HeaderMap::new();
    if let Some(name) = &user.impersonate {
        append(&mut headers, "user", name)?;
    }
    if let Some(uid) = &user.impersonate_uid {
        append(&mut headers, "uid", uid)?;
    }
    for group in user.impersonate_groups.iter().flatten() {
        append(&mut headers, "group", group)?;
    }
    let sorted_extras: BTreeMap<_, _> = user.impersonate_user_extra.iter().flatten().collect();
    for (key, values) in sorted_extras {
        let field = format!("extra-{}", utf8_percent_encode(key, ESCAPED));
        for value in values {
            append(&mut headers, &field, value)?;
        }
    }
    Ok(headers)
}

/// Adds the header `Impersonate-FIELD`, unless `value` is empty.
fn append(headers: &mut HeaderMap, field: &str, value: &str) -> Result<(), CredentialsError> {
    if value.is_empty() {
        return Ok(());
    }
    let unusable = || CredentialsError::Impersonation(field.to_owned());
    let name = HeaderName::try_from(format!("impersonate-{field}")).map_err(|_| unusable())?;
    let value = HeaderValue::try_from(value).map_err(|_| unusable())?;
    headers.append(name, value);
    Ok(())
}
