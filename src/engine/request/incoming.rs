//! A request as it arrived.

use bytes::Bytes;
use http::{HeaderMap, Method};

use crate::api::route::Route;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Has the identity that the proxy's watches run under.
    Own,
    Other,
}

#[derive(Clone, Copy)]
pub struct Incoming<'a> {
    pub method: &'a Method,
    /// Still escaped.
    pub path: &'a str,
    pub route: &'a Route<'a>,
    pub headers: &'a HeaderMap,
    /// `None` when it was too large to hold.
    pub body: Option<&'a Bytes>,
    pub caller: Caller,
}
