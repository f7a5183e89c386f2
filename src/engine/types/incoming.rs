//! A request as it arrived.

use bytes::Bytes;
use http::{HeaderMap, Method};

use crate::api::route::Route;

/// Whose request it is, as `rules/caller.rs` decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// The operator: it has the identity that the proxy's own watches run under.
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
