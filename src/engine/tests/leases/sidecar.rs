//! A driver of one engine. It checks that every local answer rests on a watch.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde_json::{Value, json};

use super::server::{COLLECTION, Request, Response, Server, version};
use crate::{
    api::{
        reply::Reply,
        route::{Route, Verb},
        rules_review,
    },
    engine::{
        ConnectionId, Decision, Effect, Engine, HandBack, InFlight, Incoming, Outcome, OwnReply,
        OwnRequest, OwnRequestError, Policy, Reason, RequestId, Settings, Waited, tests::review,
    },
};

pub struct Sidecar {
    engine: Engine,
    clock: Instant,
    identity: u64,
    pub may_watch: bool,
    /// The engine's own requests that wait for a reply.
    calls: Vec<OwnRequest>,
    /// Its open watches, and the version that each has reached.
    watches: Vec<(RequestId, u64)>,
    /// The highest version that one of them has delivered.
    pub heard: u64,
    pub hand_backs: Vec<HandBack>,
    /// Whether a health check would pass now, and the watch deliver all before its reply.
    pub is_healthy: bool,
    pub health_checks: usize,
    pub last_reason: Option<Reason>,
}

/// The request as it goes upstream.
pub struct Forward(pub InFlight, pub Request);

pub fn stretching(length: Duration) -> Settings {
    Settings {
        stretch_leases: Some(length),
        ..Settings::for_tests()
    }
}

impl Sidecar {
    pub fn new(settings: Settings, now: Instant) -> Self {
        Self {
            engine: Engine::new(settings, Policy::default(), now),
            clock: now,
            identity: 0,
            may_watch: true,
            calls: Vec::new(),
            watches: Vec::new(),
            heard: 0,
            hand_backs: Vec::new(),
            is_healthy: true,
            health_checks: 0,
            last_reason: None,
        }
    }

    pub fn enter<T>(&mut self, now: Instant, input: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        self.clock = now.max(self.clock + Duration::from_nanos(1));
        let result = input(&mut self.engine, self.clock);
        for effect in self.engine.effects() {
            match effect {
                Effect::Send(call) => self.calls.push(call),
                Effect::Cancel(id) => {
                    self.calls.retain(|call| call.id != id);
                    self.watches.retain(|(call, _)| *call != id);
                }
                Effect::HandBack(hand_back) => self.hand_backs.push(*hand_back),
                Effect::Tell(_) => {}
            }
        }
        result
    }

    pub fn change_identity(&mut self, now: Instant) {
        self.identity += 1;
        let identity = self.identity;
        self.enter(now, |engine, now| engine.identity(identity, now));
    }

    /// The write that a try at a hand-back makes of what it has read.
    pub fn write_back(hand_back: &HandBack, stored: &Value) -> Option<Request> {
        let body = hand_back.edit(stored.to_string().as_bytes())?;
        Some(Request::new(Method::PUT, parse(&body)))
    }

    pub fn tried(&mut self, hand_back: &HandBack, is_done: bool, now: Instant) {
        self.enter(now, |engine, now| {
            engine.tried_hand_back(hand_back, is_done, now)
        });
    }

    pub fn needs_lease_read(&self, request: &Request, now: Instant) -> bool {
        arrive(request, |incoming| {
            self.engine.needs_lease_read(&incoming, now)
        })
    }

    pub fn request(&mut self, request: &Request, now: Instant) -> Result<Response, Box<Forward>> {
        let mut verdict = arrive(request, |incoming| {
            self.enter(now, |engine, now| engine.request(incoming, now))
        });
        if let Decision::Hold(hold) = verdict {
            self.health_checks += 1;
            let waited = if self.is_healthy {
                Waited::Drained
            } else {
                Waited::Lagging
            };
            verdict = arrive(request, |incoming| {
                self.enter(now, |engine, now| {
                    engine.release(hold, incoming, waited, now)
                })
            });
        }
        match verdict {
            Decision::Answer(answer) => {
                let response = Response {
                    code: answer.head.code.as_u16(),
                    body: parse(&answer.body()),
                    is_local: true,
                };
                if response.is_success() {
                    assert!(!self.watches.is_empty(), "an answer without a watch");
                    assert!(version(&response.body) >= self.heard, "a stale answer");
                }
                Ok(response)
            }
            Decision::Forward(ticket) => {
                let mut request = request.clone();
                request.body = ticket.body().map_or(request.body, |body| parse(body));
                Err(Forward(ticket, request).into())
            }
            Decision::Join(_) => unreachable!("it is no watch"),
            Decision::Hold(_) => unreachable!("it is held only once"),
        }
    }

    /// Returns what the caller gets.
    pub fn reply(&mut self, ticket: InFlight, mut response: Response, now: Instant) -> Response {
        let (headers, body) = (HeaderMap::new(), response.body.to_string());
        let code = StatusCode::from_u16(response.code).unwrap();
        let reply = Reply::new(code, &headers, Some(body.as_bytes()));
        let outcome = match self.engine.needs_reply(&ticket, code) {
            true => Outcome::Replied(&reply),
            false => Outcome::Unread(code),
        };
        let forwarded = self.enter(now, |engine, now| engine.reply(ticket, outcome, now));
        let forwarded = forwarded.unwrap();
        self.last_reason = Some(forwarded.reason);
        response.body = forwarded.body.map_or(response.body, |body| parse(&body));
        response
    }

    /// Lets the replies to its own requests arrive, and every event.
    pub fn catch_up(&mut self, server: &Server, now: Instant) {
        while let Some(call) = self.calls.pop() {
            self.answer(&call, server, now);
        }
        let latest = server.version();
        while let Some((call, reached)) = self.watches.iter_mut().find(|it| it.1 < latest) {
            let (call, (kind, lease)) = (*call, server.event_after(*reached).unwrap());
            *reached += 1;
            self.heard = self.heard.max(*reached);
            let event = format!("{}\n", json!({"type": kind, "object": metadata(lease)}));
            self.tell(call, OwnReply::Data(event.as_bytes()), now);
        }
    }

    pub fn cut_watches(&mut self, now: Instant) {
        for (call, _) in std::mem::take(&mut self.watches) {
            self.tell(
                call,
                OwnReply::Failed(OwnRequestError::Cut("cut".into())),
                now,
            );
        }
    }

    fn answer(
        &mut self,
        OwnRequest {
            id: call, target, ..
        }: &OwnRequest,
        server: &Server,
        now: Instant,
    ) {
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let route = Route::parse(&Method::GET, path, query);
        let code = match path {
            COLLECTION if !self.may_watch => StatusCode::FORBIDDEN,
            _ => StatusCode::OK,
        };
        if route.verb == Verb::Watch {
            let from = route.query.get("resourceVersion").unwrap();
            self.watches.push((*call, from.parse().unwrap()));
        }
        let head = OwnReply::Head {
            code,
            headers: &HeaderMap::new(),
            connection: Some(ConnectionId(0)),
        };
        self.tell(*call, head, now);
        let body = match route.verb {
            Verb::Watch => return,
            Verb::List => json!({
                "kind": "PartialObjectMetadataList",
                "metadata": {"resourceVersion": server.version().to_string()},
                "items": Vec::from_iter(server.lease.iter().map(metadata)),
            }),
            _ if path == rules_review::PATH => {
                review::allowing(&review::operator_verbs(self.may_watch))
            }
            _ => json!({"resources": [{"name": "leases", "verbs": ["watch"]}]}),
        };
        self.tell(*call, OwnReply::Data(body.to_string().as_bytes()), now);
        self.tell(*call, OwnReply::End, now);
    }

    fn tell(&mut self, call: RequestId, news: OwnReply<'_>, now: Instant) {
        self.enter(now, |engine, now| engine.own_reply(call, news, now));
    }
}

fn arrive<T>(request: &Request, take: impl FnOnce(Incoming<'_>) -> T) -> T {
    let (path, mut headers) = (request.path(), HeaderMap::new());
    headers.insert("user-agent", HeaderValue::from_static(request.agent));
    if request.method == Method::PATCH {
        headers.insert(
            "content-type",
            HeaderValue::from_static("application/merge-patch+json"),
        );
    }
    if let Some((name, value)) = request.header {
        headers.insert(name, HeaderValue::from_static(value));
    }
    let body = match &request.body {
        Value::Null => Bytes::new(),
        body => body.to_string().into(),
    };
    take(Incoming {
        method: &request.method,
        path: &path,
        route: &Route::parse(&request.method, &path, request.query),
        headers: &headers,
        body: Some(&body),
        caller: request.caller,
    })
}

fn metadata(lease: &Value) -> Value {
    json!({
        "kind": "PartialObjectMetadata",
        "apiVersion": "meta.k8s.io/v1",
        "metadata": lease["metadata"],
    })
}

fn parse(body: &[u8]) -> Value {
    serde_json::from_slice(body).unwrap()
}
