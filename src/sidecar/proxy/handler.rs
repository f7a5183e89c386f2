//! The path of every request, from top to bottom:
//!
//! 1. `handle` takes the request from the listener.
//! 2. `respond` parses its route and reads its body.
//! 3. `answer_or_forward` identifies the caller, asks the engine, and does what the engine says.
//! 4. For a watch, `watch` is around that. It lets events be held, and serves them over WebSocket.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response, StatusCode, request::Parts};
use http_body::Body as _;
use http_body_util::{BodyExt, combinators::MapErr};
use hyper::body::Incoming as IncomingBody;
use tower::BoxError;

use super::{
    Proxy, body::Body, buffer::Buffered, failure, forward::Forward, local, rewrite,
    thinning::Thinning, websocket,
};
use crate::{
    api::{
        body::MAX_BODY,
        route::{Query, Route, Verb, decode_path},
    },
    engine::{Decision, Engine, Hold, Incoming, Waited, is_conclusive_read},
    listener::{AcceptGate, Handler, Peer},
    report::{Exchange, Replied},
    upstream::{BodyError, RequestBody, is_upgrade},
};

impl Handler for Proxy {
    type Body = MapErr<Body, fn(BodyError) -> BoxError>;

    async fn handle(
        self: Arc<Self>,
        request: Request<IncomingBody>,
        _: Peer,
    ) -> Response<Self::Body> {
        let reply = self.respond(request).await;
        if failure::suggests_outage(&reply) {
            // The caller reconnects at once. If the apiserver is down, the proxy must already be
            // refusing connections by then.
            Box::pin(self.outage.investigate(&self.telemetry)).await;
        }
        reply.map(|body| body.map_err(failure::body_error as _))
    }

    fn accept_gate(&self) -> AcceptGate {
        self.outage.accept_gate()
    }
}

impl Proxy {
    async fn respond(&self, request: Request<IncomingBody>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let path = decode_path(head.uri.path());
        let route = Route::parse(&head.method, &path, head.uri.query().unwrap_or_default());
        if route.verb == Verb::Watch && self.shutdown.is_cancelled() {
            return failure::watch_at_shutdown();
        }

        let body = if may_be_full_duplex(&route, &head.headers, &body) {
            // Waiting for the end of such a body could take for ever.
            Buffered::unread(body)
        } else {
            match Buffered::read(body, MAX_BODY).await {
                Ok(body) => body,
                Err(error) => return local::failure(StatusCode::BAD_REQUEST, error),
            }
        };

        if route.verb == Verb::Watch {
            return Box::pin(self.watch(&head, &route, body)).await;
        }
        self.answer_or_forward(&head, &route, body).await
    }

    /// Asks the engine what to do, and does it. The engine may want something awaited first, and
    /// is then asked again.
    async fn answer_or_forward(
        &self,
        head: &Parts,
        route: &Route<'_>,
        body: Buffered<IncomingBody>,
    ) -> Response<Body> {
        let started = Instant::now();
        let Buffered {
            start,
            rest,
            mut is_over_budget,
        } = body;
        let mut body_for_engine = if rest.is_none() { Some(&start) } else { None };
        let mut progress = Progress::default();
        loop {
            // This is repeated after every wait, during which the proxy's identity may change.
            let identity = match self.identify(&head.headers, route.verb) {
                Ok(identity) => identity,
                Err(refusal) => return local::failure(StatusCode::FORBIDDEN, refusal),
            };
            let request = Incoming {
                method: &head.method,
                path: head.uri.path(),
                route,
                headers: &head.headers,
                body: body_for_engine,
                caller: identity.caller,
            };

            let step = self
                .engine
                .enter(|engine, now| progress.next_step(engine, request, now));
            let local_reply = match step {
                Step::Delay(delay) => {
                    self.shutdown
                        .run_until_cancelled(tokio::time::sleep(delay))
                        .await;
                    continue;
                }
                Step::AwaitHandBack => {
                    self.engine.wait_for_hand_back().await;
                    progress.has_awaited_hand_back = true;
                    // A hand-back writes the Lease, which outdates an earlier read.
                    progress.has_read_lease = false;
                    continue;
                }
                Step::ReadLease => {
                    let reply = self.read_lease(head).await;
                    if !is_conclusive_read(reply.status(), reply.headers()) {
                        // The write gets the read's failure, and its caller will try again.
                        return reply;
                    }
                    progress.has_read_lease = true;
                    continue;
                }
                Step::Decided(Decision::Hold(hold)) => {
                    let waited = self.engine.wait_for_hold(&hold).await;
                    progress.finished_hold = Some((hold, waited));
                    continue;
                }
                Step::Decided(Decision::Forward(in_flight)) => {
                    let forward = Forward::new(self, request, in_flight, started, is_over_budget);
                    let payload = RequestBody::new(start.clone(), rest);
                    // Boxed, so that a local answer does not pay for the size of this future.
                    return Box::pin(forward.run(head, payload, identity.sender)).await;
                }
                Step::Decided(Decision::Answer(answer)) => local::answer(&answer),
                Step::Decided(Decision::Join(join)) => self
                    .streams
                    .join(&join)
                    .map(|reader| local::reply(&join.missed_events, reader.into())),
            };
            if let Some(reply) = local_reply {
                self.record_saved(request, &reply, started);
                return reply;
            }

            // The budget has no room for the answer, or the stream has just ended. The engine
            // answers no request whose body it is not shown, so the next round forwards.
            body_for_engine = None;
            is_over_budget = true;
        }
    }

    /// Passes a GET of the Lease that `write` is about through the engine, as the same caller.
    /// The future is boxed because the call is recursive.
    fn read_lease<'a>(&'a self, write: &'a Parts) -> BoxFuture<'a, Response<Body>> {
        Box::pin(async {
            let head = rewrite::read_before(write);
            let path = decode_path(head.uri.path());
            let route = Route::parse(&head.method, &path, "");
            self.answer_or_forward(&head, &route, Buffered::empty())
                .await
        })
    }

    /// Counts a request that the apiserver was spared. [`Forward`] counts the others.
    fn record_saved(&self, request: Incoming<'_>, reply: &Response<Body>, started: Instant) {
        let replied = Replied {
            code: reply.status(),
            headers: reply.headers(),
            body: Some(reply.body().whole().unwrap_or_default()),
        };
        self.telemetry.saved(&Exchange {
            request,
            reply: Some(replied),
            elapsed: started.elapsed(),
        });
    }

    /// Serves a watch with some of its events held, if a flag says so, and over WebSocket if asked.
    async fn watch(
        &self,
        request: &Parts,
        route: &Route<'_>,
        body: Buffered<IncomingBody>,
    ) -> Response<Body> {
        let (head, body) = match Thinning::begin(self, request, route) {
            None => self
                .answer_or_forward(request, route, body)
                .await
                .into_parts(),
            Some(thinning) => {
                let resumed = thinning.request(request);
                let route = Route {
                    query: Query(resumed.uri.query().unwrap_or_default()),
                    ..*route
                };
                let reply = self.answer_or_forward(&resumed, &route, body).await;
                let (mut head, body) = reply.into_parts();
                let body = thinning.wrap(&mut head, body);
                (head, body)
            }
        };
        match body {
            // These went upstream without the caller's WebSocket handshake, if it made one.
            Body::Stream(_) | Body::Thinned(_) => {
                websocket::upgrade_if_asked(request, Response::from_parts(head, body))
            }
            Body::Whole(_) | Body::Relayed(_) => Response::from_parts(head, body),
        }
    }
}

/// What to do next with a request.
enum Step {
    /// Wait, since the request is part of a retry storm.
    Delay(Duration),
    /// Wait for the hand-back that is in flight for the request's Lease.
    AwaitHandBack,
    /// Read the Lease, which the engine has to see before it can judge a write of it.
    ReadLease,
    /// Carry out the engine's decision.
    Decided(Decision),
}

/// What a request has already waited for.
#[derive(Default)]
struct Progress {
    has_had_delay: bool,
    has_awaited_hand_back: bool,
    has_read_lease: bool,
    /// The hold that has just ended, and how it ended.
    finished_hold: Option<(Hold, Waited)>,
}

impl Progress {
    fn next_step(&mut self, engine: &mut Engine, request: Incoming<'_>, now: Instant) -> Step {
        if !self.has_had_delay {
            self.has_had_delay = true;
            let delay = engine.floods().delay(&request, now);
            if !delay.is_zero() {
                return Step::Delay(delay);
            }
        }
        // Taken first: a hand-back may have begun during the hold, which then counts for nothing.
        let finished_hold = self.finished_hold.take();
        if !self.has_awaited_hand_back && engine.awaits_hand_back(&request) {
            return Step::AwaitHandBack;
        }
        if !self.has_read_lease && engine.needs_lease_read(&request, now) {
            return Step::ReadLease;
        }
        Step::Decided(match finished_hold {
            Some((hold, waited)) => engine.release(hold, request, waited, now),
            None => engine.request(request, now),
        })
    }
}

/// Whether the caller may wait for the server's reply before it sends the rest of its body.
fn may_be_full_duplex(route: &Route<'_>, headers: &HeaderMap, body: &IncomingBody) -> bool {
    if route.is_stream() {
        return true;
    }
    let has_known_length = body.size_hint().exact().is_some();
    if has_known_length {
        return false;
    }
    // Only for a plain resource is the server known to read the whole body before it replies. An
    // aggregated API can serve anything under another subresource.
    let is_plain_resource = route.is_resource() && route.is_on_object_status_or_scale();
    !is_plain_resource || is_upgrade(headers)
}
