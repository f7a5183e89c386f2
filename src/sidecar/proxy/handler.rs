//! A request from top to bottom: ask the engine, answer or forward, record.

use std::time::Instant;

use futures_util::future::BoxFuture;
use http::{HeaderMap, Request, Response, StatusCode, request::Parts};
use http_body::Body as _;

use super::{
    Proxy, body::Body, buffer::Held, coalesce, forward::Forward, local, rewrite, websocket,
};
use crate::{
    api::{
        body::MAX_BODY,
        route::{Route, Verb, decode_path},
    },
    engine::{Decision, Incoming},
    listener::Hangup,
    report::{Exchange, Replied},
    upstream::{Payload, is_upgrade},
};

/// What has to happen before the engine can judge the write of a Lease.
enum First {
    HandBack,
    Read,
}

impl Proxy {
    pub(super) async fn respond(&self, request: Request<hyper::body::Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let path = decode_path(head.uri.path());
        let route = Route::parse(&head.method, &path, head.uri.query().unwrap_or_default());
        if route.verb == Verb::Watch && self.shutdown.is_cancelled() {
            return refuse_watch_at_shutdown();
        }
        let held = match may_converse(&route, &head.headers, &body) {
            true => Ok(Held::nothing_of(body)),
            false => Held::read(body, MAX_BODY).await,
        };
        let reply = match held {
            Ok(held) => self.serve(&head, &route, held).await,
            Err(error) => return local::failure(StatusCode::BAD_REQUEST, error),
        };
        match route.verb {
            Verb::Watch => self.deliver_watch(&head, &route, reply),
            _ => reply,
        }
    }

    async fn serve(
        &self,
        head: &Parts,
        route: &Route<'_>,
        held: Held<hyper::body::Incoming>,
    ) -> Response<Body> {
        let (start, rest, mut is_over_budget) = (held.start, held.rest, held.is_over_budget);
        let (mut body, mut has_read) = (rest.is_none().then_some(&start), false);
        let started = Instant::now();
        let (mut held_answer, mut has_waited) = (None, false);
        loop {
            // After every wait, so that the identity can't change before the engine is asked.
            let (sender, caller) = match self.identify(&head.headers, route.verb) {
                Ok(identity) => identity,
                Err(refusal) => return local::failure(StatusCode::FORBIDDEN, refusal),
            };
            let request = Incoming {
                method: &head.method,
                path: head.uri.path(),
                route,
                headers: &head.headers,
                body,
                caller,
            };
            let verdict = self.engine.enter(|engine, now| {
                // A hand-back may have begun during the hold, which then counts for nothing.
                let held = held_answer.take();
                if !has_waited && engine.awaits_hand_back(&request) {
                    return Err(First::HandBack);
                }
                if !has_read && engine.needs_lease_read(&request, now) {
                    return Err(First::Read);
                }
                Ok(match held {
                    Some((hold, waited)) => engine.release(hold, request, waited, now),
                    None => engine.request(request, now),
                })
            });
            let local = match verdict {
                Ok(Decision::Answer(answer)) => local::answer(&answer),
                Ok(Decision::Hold(hold)) => {
                    let waited = self.engine.wait(&hold).await;
                    held_answer = Some((hold, waited));
                    continue;
                }
                Ok(Decision::Join(join)) => self.streams.join(&join),
                Ok(Decision::Forward(ticket)) => {
                    let mut forward = Forward::new(self, request, ticket, started);
                    forward.is_over_budget = is_over_budget;
                    let payload = Payload::new(start.clone(), rest);
                    return Box::pin(forward.run(head, payload, sender)).await;
                }
                Err(First::HandBack) => {
                    self.engine.wait_for_hand_back().await;
                    (has_waited, has_read) = (true, false);
                    continue;
                }
                Err(First::Read) => {
                    if let Some(failure) = self.read_before(head).await {
                        return failure;
                    }
                    has_read = true;
                    continue;
                }
            };
            if let Some(reply) = local {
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
                return reply;
            }
            // The engine answers no request whose body it is not shown, so this ends.
            (body, is_over_budget) = (None, true);
        }
    }

    /// Returns a failure that may pass, which the write then gets in its stead.
    fn read_before<'a>(&'a self, write: &'a Parts) -> BoxFuture<'a, Option<Response<Body>>> {
        Box::pin(async {
            let head = rewrite::read_before(write);
            let path = decode_path(head.uri.path());
            let (start, rest, is_over_budget) = Default::default();
            let route = Route::parse(&head.method, &path, "");
            let reply = self
                .serve(
                    &head,
                    &route,
                    Held {
                        start,
                        rest,
                        is_over_budget,
                    },
                )
                .await;
            let code = reply.status();
            let may_pass = [StatusCode::UNAUTHORIZED, StatusCode::TOO_MANY_REQUESTS];
            (code.is_server_error() || may_pass.contains(&code)).then_some(reply)
        })
    }

    /// Thinning goes around the relay, so that the engine sees each event however long it is held.
    fn deliver_watch(
        &self,
        request: &Parts,
        route: &Route<'_>,
        reply: Response<Body>,
    ) -> Response<Body> {
        let (mut head, mut body) = reply.into_parts();
        let window = coalesce::window(&self.coalesce, route);
        if let Some(thin) =
            window.and_then(|it| coalesce::thin(&mut head, it, &self.telemetry, route))
        {
            body = Body::Coalesced(Box::new(thin(body)));
        }
        match body {
            Body::Renewable(_) | Body::Coalesced(_) => {
                websocket::upgrade(request, Response::from_parts(head, body))
            }
            Body::Whole(_) | Body::Relayed(_) => Response::from_parts(head, body),
        }
    }
}

/// A client whose watch the shutdown has ended may renew it before it reads the GOAWAY. That watch
/// would end at once, and client-go lists everything again after one that lasts under a second.
/// A refused stream makes it dial again, and resume when the proxy is back.
fn refuse_watch_at_shutdown() -> Response<Body> {
    let mut reply = local::failure(StatusCode::SERVICE_UNAVAILABLE, "the proxy is stopping");
    reply.extensions_mut().insert(Hangup::Retry);
    reply
}

/// Whether the caller may wait for the server's reply before it sends the rest of its body.
fn may_converse(route: &Route<'_>, headers: &HeaderMap, body: &hyper::body::Incoming) -> bool {
    // Only of these is it known that the server reads all before it speaks. An aggregated API can
    // serve anything under another subresource.
    let is_plain = route.is_resource() && route.is_plain();
    route.is_stream() || body.size_hint().exact().is_none() && (!is_plain || is_upgrade(headers))
}
