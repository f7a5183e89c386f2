//! What is kept of an event. Of its bodies, that is digests alone.

use std::borrow::Cow;

use http::Method;
use serde::{Deserialize, Serialize};

use super::{
    bodies::{Bodies, Body, Stored, digest, lease},
    read::{Event, Refusal, Stage, Timestamp},
};
use crate::{
    api::{
        lease::Lease,
        media::Encoding,
        route::{Route, Verb, decode_path},
    },
    engine::is_client_go,
};

/// Of a user's name, an id or an object's name. Kubernetes allows a name 253 bytes.
const LONGEST_NAME: usize = 512;
const LONGEST_URI: usize = 8 << 10;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Request<'a> {
    pub id: &'a str,
    pub uri: &'a str,
    /// That of a created object.
    pub name: &'a str,
    pub facts: Facts,
}

/// In an order that makes the fullest of one request's records the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Facts {
    /// 0 to 2, in the order in which they are logged.
    pub stage: u8,
    pub shown: Option<Stored>,
    pub body: Option<Body>,
    pub received: Option<Timestamp>,
    pub logged: Option<Timestamp>,
    pub outcome: Outcome,
    /// 0 if there was no reply.
    pub code: u16,
    /// The version that an update names.
    pub sent_version: Option<u64>,
    method: u8,
    pub account: u32,
    /// Tells the account's pods apart.
    pub process: u32,
    pub is_impersonating: bool,
    /// For a Lease: whether it is client-go's election. `None` if the log does not say.
    pub is_election: Option<bool>,
    pub bytes: u32,
    pub is_free: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum Outcome {
    /// There was no reply, or a server's error.
    Unknown,
    Refused,
    Unserved,
    Absent,
    Exists,
    Success,
}

static METHODS: [Method; 6] = [
    Method::OPTIONS,
    Method::GET,
    Method::POST,
    Method::PUT,
    Method::PATCH,
    Method::DELETE,
];

fn is_election(event: &Event<'_>) -> Option<bool> {
    if !event.agent.is_empty() && !is_client_go(event.agent.as_bytes()) {
        return Some(false);
    }
    match event
        .request
        .as_deref()
        .map(|it| Lease::read(it, Encoding::Json))
    {
        Some(Ok(lease)) => Some(lease.counts_terms && !lease.has_labels_or_owners),
        // controller-runtime and Kubernetes' own controllers add this.
        _ => event.agent.ends_with("/leader-election").then_some(true),
    }
}

impl<'a> Request<'a> {
    pub fn of(event: &'a Event<'_>, account: u32, bodies: &mut Bodies) -> Self {
        let method = match &*event.verb {
            "get" | "list" | "watch" | "GET" => 1,
            "create" | "post" | "POST" => 2,
            "update" | "put" | "PUT" => 3,
            "patch" | "PATCH" => 4,
            "delete" | "deletecollection" | "DELETE" => 5,
            _ => 0,
        };
        let (uri, is_create) = (clip(&event.uri, LONGEST_URI), method == 2);
        let (outcome, path) = (
            outcome(event, is_create),
            uri.split('?').next().unwrap_or(uri),
        );
        let is_lease = path.starts_with("/apis/coordination.k8s.io/");
        let is_on_object =
            !is_lease && !matches!(&*event.verb, "list" | "watch") && is_of_objects(path);
        let response = event
            .response
            .as_deref()
            .filter(|_| is_on_object && outcome == Outcome::Success);
        let process = if event.pod.is_empty() {
            &event.address
        } else {
            &event.pod
        };
        let shown = response.and_then(|it| bodies.reply(it, method > 1, event.is_reordered));
        let mut body = event.request.as_deref().map(|it| match is_lease {
            true => lease(it),
            false => bodies.request(it, method == 4, event.is_reordered),
        });
        if matches!(method, 3 | 4)
            && let (Some(body), Some(request)) = (&mut body, event.request.as_deref())
            && let Some(reply) = response.zip(shown)
        {
            body.is_filled_in = bodies.is_filled_in((request, *body), reply);
        }
        let facts = Facts {
            stage: event.stage as u8,
            shown,
            body,
            received: event.received,
            logged: event.logged.or(event.received),
            outcome,
            code: event.code,
            sent_version: event.sent_version.parse().ok().filter(|_| method == 3),
            method,
            account,
            process: digest(process),
            is_election: is_lease.then(|| is_election(event)).flatten(),
            is_impersonating: event.is_impersonating,
            bytes: event.bytes.try_into().unwrap_or(u32::MAX),
            is_free: event.is_free,
        };
        Self {
            id: clip(&event.id, LONGEST_NAME),
            uri,
            name: if is_create {
                clip(&event.name, LONGEST_NAME)
            } else {
                ""
            },
            facts,
        }
    }

    pub fn method(&self) -> &'static Method {
        METHODS
            .get(usize::from(self.facts.method))
            .unwrap_or(&METHODS[0])
    }

    /// Decoded.
    pub fn path(&self) -> Cow<'a, str> {
        decode_path(self.uri.split('?').next().unwrap_or_default())
    }

    pub fn route<'p>(&self, path: &'p str) -> Route<'p>
    where
        'a: 'p,
    {
        let (_, query) = self.uri.split_once('?').unwrap_or_default();
        Route::parse(self.method(), path, query)
    }

    /// Empty for a collection, or where the apiserver picks the name.
    pub fn object<'p>(&self, route: &Route<'p>) -> &'p str
    where
        'a: 'p,
    {
        match route.verb {
            Verb::Create if route.name.is_empty() => self.name,
            _ => route.name,
        }
    }
}

impl Facts {
    pub fn is_complete(&self) -> bool {
        self.stage == Stage::Complete as u8
    }
}

pub fn clip(text: &str, longest: usize) -> &str {
    &text[..text.floor_char_boundary(longest)]
}

pub fn clipped_name(text: &str) -> &str {
    clip(text, LONGEST_NAME)
}

fn is_of_objects(path: &str) -> bool {
    path.starts_with("/api/") || path.starts_with("/apis/")
}

fn outcome(event: &Event<'_>, is_create: bool) -> Outcome {
    let is_of_collection = matches!(&*event.verb, "list" | "watch");
    match (event.code, event.refusal) {
        (101 | 200..=304, _) => Outcome::Success,
        (404, Refusal::Bare) => Outcome::Unserved,
        (404, _) if is_of_collection => Outcome::Unserved,
        (404, Refusal::NotFound | Refusal::Untold) if !is_create => Outcome::Absent,
        (409, Refusal::AlreadyExists | Refusal::Untold) if is_create => Outcome::Exists,
        (305..500, _) => Outcome::Refused,
        _ => Outcome::Unknown,
    }
}
