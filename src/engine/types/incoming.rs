//! A request as it arrived.

use bytes::Bytes;
use http::{HeaderMap, Method, header};

use crate::api::{impersonation::Impersonation, route::Route};

/// Whose request it is, as `rules/caller.rs` decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// The operator: it has the identity that the proxy's own watches run under. It may impersonate.
    Operator,
    /// Anyone else, who may have other rights.
    Other,
}

/// A request to the proxy.
#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub method: &'a Method,
    /// The path as it was sent, still escaped.
    pub path: &'a str,
    pub route: &'a Route<'a>,
    pub headers: &'a HeaderMap,
    /// `None` when the body was too large to hold.
    pub body: Option<&'a Bytes>,
    pub caller: Caller,
}

impl Incoming<'_> {
    /// Whom the request acts as.
    pub fn impersonation(&self) -> Impersonation {
        Impersonation::of(self.headers)
    }

    /// The field manager under which the apiserver records a write.
    pub fn field_manager(&self) -> String {
        if let Some(name) = self.route.query.get("fieldManager")
            && !name.is_empty()
        {
            return name.into();
        }
        // Without that parameter, the apiserver takes the user agent up to its first slash.
        let user_agent = self.headers.get(header::USER_AGENT);
        let user_agent = user_agent.and_then(|value| value.to_str().ok());
        let product = user_agent.and_then(|text| text.split('/').next());
        product.unwrap_or("unknown").into()
    }
}
