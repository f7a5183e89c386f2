//! Credentials that last for a while.

use std::time::{Duration, SystemTime};

use http::HeaderValue;

use crate::upstream::tls::Pair;

/// How long before its expiry a grant is replaced, so that no request meets that on its way.
const MARGIN: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Grant {
    pub authorization: Option<HeaderValue>,
    pub pair: Option<Pair>,
    pub renew_at: Option<SystemTime>,
}

impl Grant {
    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= SystemTime::now())
    }
}

/// At most half of what is left is given up: a plugin may hand out its cached token to the last.
pub fn renewal_time(expires: SystemTime) -> SystemTime {
    let left = expires
        .duration_since(SystemTime::now())
        .unwrap_or_default();
    expires - MARGIN.min(left / 2)
}

/// `None` for an empty token, or one that no header can hold.
pub fn bearer(token: &str) -> Option<HeaderValue> {
    let token = Some(token.trim()).filter(|token| !token.is_empty())?;
    let mut header = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
    header.set_sensitive(true);
    Some(header)
}
