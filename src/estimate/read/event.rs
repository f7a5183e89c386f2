//! The audit event that every format is parsed into.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::{Origin, Timestamp};

/// One record of an audit log. A string that the record lacks is empty.
#[derive(Debug, Default)]
pub struct Event<'a> {
    /// The audit id, which the records of all stages of one request share.
    pub id: Cow<'a, str>,
    pub stage: Stage,
    pub verb: Cow<'a, str>,
    pub uri: Cow<'a, str>,
    pub user: Cow<'a, str>,
    /// The name of the pod whose token made the request.
    pub pod: Cow<'a, str>,
    pub source_ip: Cow<'a, str>,
    pub user_agent: Cow<'a, str>,
    /// The name of the user that the request acted as. Empty if it acted as `user`.
    pub impersonated_user: Cow<'a, str>,
    /// The name of the object. The URI of a create does not contain it.
    pub object_name: Cow<'a, str>,
    /// The resourceVersion that an update was sent with.
    pub sent_version: Cow<'a, str>,
    /// The HTTP status code of the reply.
    pub code: Option<u16>,
    pub reason: StatusReason,
    /// The body of the request, as JSON.
    pub request: Option<Cow<'a, [u8]>>,
    /// The body of the reply, as JSON.
    pub response: Option<Cow<'a, [u8]>>,
    /// Whether the export may have changed the order of the keys in the bodies.
    pub is_reordered: bool,
    /// When the request arrived.
    pub received: Option<Timestamp>,
    /// When this record was written.
    pub logged: Option<Timestamp>,
    /// The size that the record gives for itself, as the rows of Azure's tables do.
    pub stated_bytes: Option<u64>,
    /// The size of the record: `stated_bytes`, or else its length as one line.
    pub bytes: u64,
    /// Whether the record costs nothing, because it is in GKE's Admin Activity log.
    pub is_free: bool,
    pub origin: Origin,
}

impl Event<'_> {
    /// Whether the event has an id and says who asked for what.
    pub(super) fn is_usable(&self) -> bool {
        [&self.id, &self.verb, &self.uri, &self.user]
            .iter()
            .all(|text| !text.is_empty())
    }
}

/// The stage of a request at which a record was written, from the first to the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Stage {
    RequestReceived,
    ResponseStarted,
    #[default]
    ResponseComplete,
}

impl Stage {
    /// The number of variants.
    pub const COUNT: usize = 3;

    /// Parses the `stage` field. Any other name, such as `Panic`, counts as the last stage.
    pub fn from_name(name: &str) -> Self {
        match name {
            "RequestReceived" => Self::RequestReceived,
            "ResponseStarted" => Self::ResponseStarted,
            _ => Self::ResponseComplete,
        }
    }
}

/// The `reason` in the `Status` of a failed request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StatusReason {
    /// The log's format has no field for the reason.
    #[default]
    NotLogged,
    /// The reply had a code and no `Status`, as for a path that is not served.
    NoStatus,
    NotFound,
    AlreadyExists,
    Other,
}
