//! One record of an audit log, whichever form it came in.

use std::borrow::Cow;

use super::Timestamp;

/// What the record does not say is empty.
#[derive(Debug, Default)]
pub struct Event<'a> {
    pub id: Cow<'a, str>,
    pub stage: Stage,
    pub verb: Cow<'a, str>,
    pub uri: Cow<'a, str>,
    pub user: Cow<'a, str>,
    pub pod: Cow<'a, str>,
    pub address: Cow<'a, str>,
    pub agent: Cow<'a, str>,
    pub is_impersonating: bool,
    /// A create names its object only here.
    pub name: Cow<'a, str>,
    /// The version that an update names.
    pub sent_version: Cow<'a, str>,
    pub code: u16,
    pub refusal: Refusal,
    /// As JSON.
    pub request: Option<Cow<'a, [u8]>>,
    pub response: Option<Cow<'a, [u8]>>,
    /// The bodies' keys may be in any order.
    pub is_reordered: bool,
    /// When the request arrived.
    pub received: Option<Timestamp>,
    /// When this record was written.
    pub logged: Option<Timestamp>,
    pub bytes: u64,
    pub is_free: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Received,
    Started,
    #[default]
    Complete,
}

/// What the record says of a failure, beyond its code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Refusal {
    /// Its form has no place for that.
    #[default]
    Untold,
    NotFound,
    AlreadyExists,
    /// There was no `Status`, as for a path that is not served.
    Bare,
    Other,
}

impl Stage {
    pub fn named(name: &str) -> Self {
        match name {
            "RequestReceived" => Self::Received,
            "ResponseStarted" => Self::Started,
            _ => Self::Complete,
        }
    }
}

impl Event<'_> {
    pub(super) fn is_usable(&self) -> bool {
        [&self.id, &self.verb, &self.uri, &self.user]
            .iter()
            .all(|text| !text.is_empty())
    }
}
