//! What the engine asks its driver to do, and what the driver reports back.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};

use super::{key::ResourceKey, leases::HandBack, ledger::Mismatch};
use crate::api::{media, route::Verb};

/// One of the proxy's own requests, or a stream that watches can join.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RequestId(pub u64);

/// A connection that streams share. Only equality matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ConnectionId(pub usize);

#[derive(Debug)]
pub enum Effect {
    /// Send this with the proxy's credentials, and report its [`OwnReply`] in order.
    Send(OwnRequest),
    /// No more news of this call is wanted. Each call ends this way, and so does each stream
    /// that watches can join.
    Cancel(RequestId),
    /// Try it once, with the proxy's credentials, and tell [`super::Engine::tried_hand_back`].
    HandBack(Box<HandBack>),
    Tell(Notice),
}

#[derive(Debug)]
pub struct OwnRequest {
    pub id: RequestId,
    pub target: String,
    pub accept: &'static str,
    /// JSON to POST. Without it, the call is a GET.
    pub body: Option<Bytes>,
    /// It is about the connection that this other call is on, and has to use it.
    pub beside: Option<RequestId>,
}

/// The effects that wait for the driver.
#[derive(Default)]
pub struct Outbox {
    pub effects: Vec<Effect>,
    calls: u64,
}

impl Outbox {
    pub fn next_call(&mut self) -> RequestId {
        self.calls += 1;
        RequestId(self.calls)
    }

    pub fn get(
        &mut self,
        target: String,
        accept: &'static str,
        beside: Option<RequestId>,
    ) -> RequestId {
        let id = self.next_call();
        self.effects.push(Effect::Send(OwnRequest {
            id,
            target,
            accept,
            body: None,
            beside,
        }));
        id
    }

    pub fn post(&mut self, target: String, body: String) -> RequestId {
        let id = self.next_call();
        self.effects.push(Effect::Send(OwnRequest {
            id,
            target,
            accept: media::JSON,
            body: Some(body.into()),
            beside: None,
        }));
        id
    }
}

impl OwnRequest {
    pub fn method(&self) -> Method {
        match self.body {
            Some(_) => Method::POST,
            None => Method::GET,
        }
    }
}

/// Unlike /readyz, EKS keeps this one out of the audit log.
pub const HEALTH_PATH: &str = "/healthz";

/// A gateway or a strict role may hide the health check, which says nothing about etcd.
pub fn hides_health(code: u16) -> bool {
    matches!(code, 403 | 404)
}

pub enum OwnReply<'a> {
    /// `link` is `None` on HTTP/1.1.
    Head {
        code: StatusCode,
        headers: &'a HeaderMap,
        link: Option<ConnectionId>,
    },
    Data(&'a [u8]),
    End,
    Failed(OwnRequestError),
    /// The connection that the call is on, or was meant for, takes no more requests.
    ConnectionClosing,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum OwnRequestError {
    /// The apiserver did not get it.
    #[error("{0}")]
    Unreachable(String),
    #[error("{0}")]
    Cut(String),
    #[error("its connection went silent")]
    Silent,
    #[error("the apiserver answered a {} with {code}", verb.as_str())]
    Refused {
        verb: Verb,
        code: StatusCode,
        retry_after: Option<Duration>,
    },
    #[error("the apiserver's reply was late, cut off or unreadable")]
    Incomplete,
    #[error("the apiserver ended it with an error, such as 410 Gone")]
    Ended,
    #[error("the resource has no watch with ordered versions")]
    Unwatchable,
    #[error("the cluster does not serve the resource")]
    Unserved,
}

impl OwnRequestError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(code.as_u16()),
            _ => None,
        }
    }
}

/// Something for the log or the metrics.
#[derive(Debug)]
pub enum Notice {
    Mismatch(Mismatch),
    StreamEnded(WatchEnding),
    ProofsDropped {
        resource: ResourceKey,
        cause: String,
    },
    CannotWatch {
        resource: ResourceKey,
        error: OwnRequestError,
    },
    Unwatchable {
        resource: ResourceKey,
        error: OwnRequestError,
    },
    Forbidden {
        resource: ResourceKey,
        namespace: String,
        verb: Verb,
    },
    NoRoomToWatch {
        resource: ResourceKey,
    },
    Unhealthy(OwnRequestError),
    HealthyAgain,
    Paused(Duration),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchEnding {
    /// Another stream has taken over, before this one's timeout.
    Planned,
    Early,
    /// Events may have been missed.
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchState {
    Starting,
    Running,
    Down,
    Forbidden,
}
