//! The compact form in which an audit event is kept and sorted. It has only digests of the bodies.

use std::borrow::Cow;

use http::Method;
use serde::{Deserialize, Serialize};

use super::{
    accounts::AccountId,
    bodies::{BodyCache, LeaseBody, LoggedBody, ReplyObject, RequestBody},
    hash::digest,
    read::{Event, Stage, StatusReason, Timestamp},
    truncate::{truncate_name, truncate_uri},
};
use crate::{
    api::{
        lease::Lease,
        media::Encoding,
        route::{Route, Verb, decode_path},
    },
    engine::is_client_go,
};

/// One request, as one record describes it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Request<'a> {
    /// The audit id.
    pub id: &'a str,
    pub uri: &'a str,
    /// The name of the object if the request is a create, and otherwise empty.
    pub created_name: &'a str,
    pub facts: RequestFacts,
}

/// The fields of a [`Request`] that have a fixed size.
///
/// The order of the fields matters: of one request's records, the one that says most must compare
/// as the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct RequestFacts {
    pub stage: Stage,
    /// The object in a successful reply, if the log has it.
    pub reply: Option<ReplyObject>,
    /// The request's body, if the log has it and it is not a Lease.
    pub body: Option<RequestBody>,
    /// The request's body, if the log has it and it is a Lease.
    pub lease: Option<LeaseBody>,
    /// When the request arrived.
    pub received: Option<Timestamp>,
    /// When the record was written.
    pub logged: Option<Timestamp>,
    pub outcome: RequestOutcome,
    /// The HTTP status code, or `None` if there was no reply.
    pub code: Option<u16>,
    /// The resourceVersion that an update was sent with.
    pub sent_version: Option<u64>,
    method: LoggedMethod,
    pub account: AccountId,
    /// Tells the account's processes apart: a digest of the pod's name, or else of the source IP.
    pub process: u32,
    /// A digest of the name of the user that the request acted as.
    pub impersonated_user: Option<u32>,
    /// For a Lease: whether it is used for client-go's leader election. `None` if that is unknown.
    pub is_election: Option<bool>,
    /// The size of the record.
    pub bytes: u32,
    /// Whether the record is in GKE's free log.
    pub is_free: bool,
}

/// What the reply says about a request and its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum RequestOutcome {
    /// There was no reply, or it was a server error.
    Unknown,
    /// Any client error but those below.
    Refused,
    /// The apiserver does not serve the path.
    NotServed,
    /// The object does not exist.
    NotFound,
    /// A create failed because the object exists.
    AlreadyExists,
    Success,
}

impl RequestOutcome {
    fn of(event: &Event<'_>, method: LoggedMethod) -> Self {
        use StatusReason::{AlreadyExists, NoStatus, NotFound, NotLogged};

        let Some(code) = event.code else {
            return Self::Unknown;
        };
        let is_create = method == LoggedMethod::Post;
        match (code, event.reason) {
            (101 | 200..=304, _) => Self::Success,
            (404, NoStatus) => Self::NotServed,
            // A collection that is served exists even when it is empty.
            (404, _) if is_list_or_watch(event) => Self::NotServed,
            // A 404 for a create is not about the object that it would create.
            (404, NotFound | NotLogged) if !is_create => Self::NotFound,
            (409, AlreadyExists | NotLogged) if is_create => Self::AlreadyExists,
            (305..500, _) => Self::Refused,
            _ => Self::Unknown,
        }
    }
}

/// An HTTP method in a form that can be stored and compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
enum LoggedMethod {
    Other,
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

impl LoggedMethod {
    /// A log has either a Kubernetes verb or an HTTP method.
    fn from_verb(verb: &str) -> Self {
        match verb {
            "get" | "list" | "watch" | "GET" => Self::Get,
            "create" | "post" | "POST" => Self::Post,
            "update" | "put" | "PUT" => Self::Put,
            "patch" | "PATCH" => Self::Patch,
            "delete" | "deletecollection" | "DELETE" => Self::Delete,
            _ => Self::Other,
        }
    }

    fn is_write(self) -> bool {
        !matches!(self, Self::Other | Self::Get)
    }
}

impl<'a> Request<'a> {
    /// Keeps what the estimate needs of an event.
    pub fn from_event(event: &'a Event<'_>, account: AccountId, bodies: &mut BodyCache) -> Self {
        let method = LoggedMethod::from_verb(&event.verb);
        let uri = truncate_uri(&event.uri);
        let process = if event.pod.is_empty() {
            &event.source_ip
        } else {
            &event.pod
        };
        let mut facts = RequestFacts {
            stage: event.stage,
            reply: None,
            body: None,
            lease: None,
            received: event.received,
            logged: event.logged.or(event.received),
            outcome: RequestOutcome::of(event, method),
            code: event.code,
            sent_version: match method {
                LoggedMethod::Put => event.sent_version.parse().ok(),
                _ => None,
            },
            method,
            account,
            process: digest(process),
            impersonated_user: (!event.impersonated_user.is_empty())
                .then(|| digest(&event.impersonated_user)),
            is_election: None,
            bytes: event.bytes.try_into().unwrap_or(u32::MAX),
            is_free: event.is_free,
        };
        if uri.starts_with("/apis/coordination.k8s.io/") {
            facts.lease = event.request.as_deref().map(LeaseBody::read);
            facts.is_election = is_election(event);
        } else {
            facts.read_bodies(event, bodies);
        }
        Self {
            id: truncate_name(&event.id),
            uri,
            created_name: match method {
                LoggedMethod::Post => truncate_name(&event.object_name),
                _ => "",
            },
            facts,
        }
    }

    /// Returns the HTTP method. An unknown verb is given as OPTIONS, which is never saved.
    pub fn method(&self) -> &'static Method {
        match self.facts.method {
            LoggedMethod::Other => &Method::OPTIONS,
            LoggedMethod::Get => &Method::GET,
            LoggedMethod::Post => &Method::POST,
            LoggedMethod::Put => &Method::PUT,
            LoggedMethod::Patch => &Method::PATCH,
            LoggedMethod::Delete => &Method::DELETE,
        }
    }

    /// Returns the path of the URI, percent-decoded.
    pub fn path(&self) -> Cow<'a, str> {
        decode_path(self.uri.split('?').next().unwrap_or_default())
    }

    /// Parses the route. `path` is the result of [`Self::path`], which the route borrows from.
    pub fn route<'p>(&self, path: &'p str) -> Route<'p>
    where
        'a: 'p,
    {
        let (_, query) = self.uri.split_once('?').unwrap_or_default();
        Route::parse(self.method(), path, query)
    }

    /// Returns the object's name. It is empty for a collection, or if the apiserver picks the name.
    pub fn object_name<'p>(&self, route: &Route<'p>) -> &'p str
    where
        'a: 'p,
    {
        match route.verb {
            Verb::Create if route.name.is_empty() => self.created_name,
            _ => route.name,
        }
    }
}

impl RequestFacts {
    /// Sets `reply` and `body` from whichever bodies the event has.
    fn read_bodies(&mut self, event: &Event<'_>, bodies: &mut BodyCache) {
        let logged = |json| LoggedBody {
            json,
            is_reordered: event.is_reordered,
        };
        let is_api_path = event.uri.starts_with("/api/") || event.uri.starts_with("/apis/");
        let replies_with_object =
            is_api_path && !is_list_or_watch(event) && self.outcome == RequestOutcome::Success;
        let reply_json = event.response.as_deref();
        if replies_with_object && let Some(json) = reply_json {
            self.reply = bodies.reply(logged(json), self.method.is_write());
        }

        let Some(request_json) = event.request.as_deref() else {
            return;
        };
        let mut body = bodies.request(logged(request_json), self.method == LoggedMethod::Patch);
        if matches!(self.method, LoggedMethod::Put | LoggedMethod::Patch)
            && let Some(reply) = self.reply
            && let Some(reply_json) = reply_json
        {
            body.has_dropped_value =
                bodies.has_dropped_value(request_json, body, reply_json, reply);
        }
        self.body = Some(body);
    }
}

/// Whether a request on a Lease is part of client-go's leader election, if the event shows that.
fn is_election(event: &Event<'_>) -> Option<bool> {
    if !event.user_agent.is_empty() && !is_client_go(event.user_agent.as_bytes()) {
        return Some(false);
    }
    if let Some(body) = &event.request
        && let Ok(lease) = Lease::read(body, Encoding::Json)
    {
        return Some(lease.has_election_fields && !lease.has_labels_or_owners);
    }
    // controller-runtime and Kubernetes' own controllers add this suffix.
    if event.user_agent.ends_with("/leader-election") {
        return Some(true);
    }
    None
}

fn is_list_or_watch(event: &Event<'_>) -> bool {
    matches!(&*event.verb, "list" | "watch")
}
