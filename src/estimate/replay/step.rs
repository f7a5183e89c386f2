//! One request of the log, in the form in which it is replayed.

use std::borrow::Cow;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};

use crate::{
    api::route::Route,
    engine::{Caller, Class, Incoming},
    estimate::{history::Transition, request::Request, scenario::Bound},
};

/// A request, and what it did to its object at one bound.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub request: &'a Request<'a>,
    /// The request's path, percent-decoded.
    pub path: &'a str,
    pub route: &'a Route<'a>,
    pub class: Class,
    /// What to assume where the log does not say.
    pub bound: Bound,
    pub transition: Transition,
}

impl<'a> Step<'a> {
    /// Returns the request as the engine takes it.
    pub(super) fn incoming(&self, headers: &'a HeaderMap, body: &'a Bytes) -> Incoming<'a> {
        Incoming {
            method: self.request.method(),
            path: self.path,
            route: self.route,
            headers,
            body: Some(body),
            caller: Caller::Operator,
        }
    }

    /// Returns `headers`, with the user that the request acted as.
    pub(super) fn headers<'h>(&self, headers: &'h HeaderMap) -> Cow<'h, HeaderMap> {
        let mut headers = Cow::Borrowed(headers);
        if let Some(user) = self.request.facts.impersonated_user {
            headers.to_mut().insert("impersonate-user", user.into());
        }
        headers
    }

    /// Returns the code of the reply. No reply is given as a 502, whose outcome is unknown too.
    pub(super) fn code(&self) -> StatusCode {
        let logged = self.request.facts.code;
        logged
            .and_then(|code| StatusCode::from_u16(code).ok())
            .unwrap_or(StatusCode::BAD_GATEWAY)
    }
}
