//! What the engine asks its driver to do, and what the driver reports back.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, StatusCode};

use super::{
    rules::leases::hand_back::HandBack,
    types::{ConnectionId, ObjectKey, RequestId, ResourceKey},
};
use crate::api::{impersonation::Impersonation, media, route::Verb};

/// The path of the health check. Unlike `/readyz`, EKS keeps it out of the audit log.
pub const HEALTH_PATH: &str = "/healthz";

/// Something for the driver to do.
#[derive(Debug)]
pub enum Effect {
    /// Send this with the proxy's credentials, and report each [`OwnReply`] in order.
    Send(OwnRequest),
    /// No more of this request's reply is wanted. Each own request ends this way, and so does each
    /// stream that watches can join.
    Cancel(RequestId),
    /// Try it once, with the proxy's credentials, and tell [`super::Engine::tried_hand_back`].
    HandBack(Box<HandBack>),
    /// Log or count this.
    Tell(Notice),
}

/// A request that the proxy makes for itself: a watch, a list, discovery, a check or a review.
#[derive(Debug)]
pub struct OwnRequest {
    pub id: RequestId,
    /// The path and the query.
    pub target: String,
    pub accept: &'static str,
    /// JSON to POST. Without it, the request is a GET.
    pub body: Option<Bytes>,
    /// Whom a POST acts as.
    pub impersonation: Impersonation,
    /// It is about the connection that this other request is on, and has to use that.
    pub beside: Option<RequestId>,
}

impl OwnRequest {
    /// GET or POST.
    pub fn method(&self) -> Method {
        match self.body {
            Some(_) => Method::POST,
            None => Method::GET,
        }
    }
}

/// The effects that wait for the driver.
#[derive(Default)]
pub struct Outbox {
    effects: Vec<Effect>,
    last_id: u64,
}

impl Outbox {
    /// An id that no other request or stream has.
    pub fn new_id(&mut self) -> RequestId {
        self.last_id += 1;
        RequestId(self.last_id)
    }

    /// Asks for a GET. See [`OwnRequest`] for the parameters.
    pub fn get(
        &mut self,
        target: String,
        accept: &'static str,
        beside: Option<RequestId>,
    ) -> RequestId {
        let id = self.new_id();
        self.effects.push(Effect::Send(OwnRequest {
            id,
            target,
            accept,
            body: None,
            impersonation: Impersonation::default(),
            beside,
        }));
        id
    }

    /// Asks for a POST of JSON.
    pub fn post(
        &mut self,
        target: String,
        body: String,
        impersonation: Impersonation,
    ) -> RequestId {
        let id = self.new_id();
        self.effects.push(Effect::Send(OwnRequest {
            id,
            target,
            accept: media::JSON,
            body: Some(body.into()),
            impersonation,
            beside: None,
        }));
        id
    }

    /// Ends a request or a stream.
    pub fn cancel(&mut self, id: RequestId) {
        self.effects.push(Effect::Cancel(id));
    }

    /// Asks for a try at a hand-back.
    pub fn hand_back(&mut self, hand_back: HandBack) {
        self.effects.push(Effect::HandBack(hand_back.into()));
    }

    /// Asks for a line in the log, or a count.
    pub fn tell(&mut self, notice: Notice) {
        self.effects.push(Effect::Tell(notice));
    }

    /// All that has been asked for since the last call.
    pub fn take(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }
}

/// The next part of the reply to an own request.
pub enum OwnReply<'a> {
    Head {
        code: StatusCode,
        headers: &'a HeaderMap,
        /// The connection that it came on. `None` on HTTP/1.1.
        connection: Option<ConnectionId>,
    },
    Data(&'a [u8]),
    End,
    Failed(OwnRequestError),
    /// The connection that the request is on, or was meant for, takes no more requests.
    ConnectionClosing,
}

/// Why an own request has failed.
#[derive(Clone, Debug, thiserror::Error)]
pub enum OwnRequestError {
    /// The apiserver did not get it.
    #[error("{0}")]
    Unreachable(String),
    /// Its connection broke.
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
    /// The status, if the apiserver has refused the request.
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
    /// The request of an own watch has ended.
    StreamEnded(WatchEnding),
    /// An own watch has to start over, and the proofs that rested on it are gone.
    ProofsDropped {
        resource: ResourceKey,
        cause: String,
    },
    /// An own watch keeps failing to start, and is tried again.
    CannotWatch {
        resource: ResourceKey,
        error: OwnRequestError,
    },
    /// The resource has no watch that the proxy could use.
    Unwatchable {
        resource: ResourceKey,
        error: OwnRequestError,
    },
    /// RBAC refuses an own watch.
    Forbidden {
        resource: ResourceKey,
        namespace: String,
        verb: Verb,
    },
    /// An own watch has brought more events than it saved requests, and has been stopped.
    CostlyWatch {
        resource: ResourceKey,
    },
    /// `--max-watches` has been reached.
    NoRoomToWatch {
        resource: ResourceKey,
    },
    /// A health check has failed, after one that passed.
    Unhealthy(OwnRequestError),
    HealthyAgain,
    /// The process did not run for this long.
    Paused(Duration),
}

/// In observe mode, an answer that would have been wrong.
#[derive(Debug)]
pub struct Mismatch {
    pub object: ObjectKey,
    /// What differed, in words that hold none of the object's content.
    pub difference: String,
}

/// How the request of an own watch has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchEnding {
    /// Another watch has taken over, before this one's timeout.
    Planned,
    /// The apiserver has closed it.
    Early,
    /// Events may have been missed.
    Broken,
}

/// The state of an own watch, as the metrics count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchState {
    Starting,
    Running,
    Down,
    Forbidden,
}
