//! A request from top to bottom: ask the engine, answer or forward, record.

use std::time::Instant;

use http::{HeaderMap, Request, Response, StatusCode};
use http_body::Body as _;

use super::{Proxy, body::Body, buffer::Held, forward::Forward, local};
use crate::{
    api::{
        body::MAX_BODY,
        route::{Route, decode_path},
    },
    engine::{Incoming, Verdict, savings::Exchange},
    upstream::{Payload, is_upgrade},
};

impl Proxy {
    pub(super) async fn respond(&self, request: Request<hyper::body::Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let path = decode_path(head.uri.path());
        let route = Route::parse(&head.method, &path, head.uri.query().unwrap_or_default());
        let held = match may_converse(&route, &head.headers, &body) {
            true => Ok(Held::nothing_of(body)),
            false => Held::read(body, MAX_BODY).await,
        };
        let Held { start, rest } = match held {
            Ok(held) => held,
            Err(error) => return local::failure(StatusCode::BAD_REQUEST, error),
        };
        // After the wait for the body, so that the identity can't change before the engine is asked.
        let (sender, caller) = match self.identify(&head.headers) {
            Ok(identity) => identity,
            Err(refusal) => return local::failure(StatusCode::FORBIDDEN, refusal),
        };
        let body = rest.is_none().then_some(&start);
        let mut incoming = Incoming {
            method: &head.method,
            path: head.uri.path(),
            route: &route,
            headers: &head.headers,
            body,
            caller,
        };
        let now = Instant::now();
        let ticket = loop {
            match self
                .engine
                .enter(|engine, now| engine.request(incoming, now))
            {
                Verdict::Forward(ticket) => break ticket,
                Verdict::Answer(answer) => {
                    if let Some(reply) = local::answer(&answer) {
                        let sent =
                            Some((reply.status(), reply.body().size_hint().lower() as usize));
                        self.telemetry.saved(&Exchange {
                            request: incoming,
                            reply: sent,
                            elapsed: now.elapsed(),
                        });
                        return reply;
                    }
                    // The engine answers no request whose body it is not shown, so this ends.
                    incoming.body = None;
                }
            }
        };
        let forward = Forward::new(self, incoming, ticket, now);
        Box::pin(forward.run(&head, Payload::new(start.clone(), rest), sender)).await
    }
}

/// Whether the caller may wait for the server's reply before it sends the rest of its body.
fn may_converse(route: &Route<'_>, headers: &HeaderMap, body: &hyper::body::Incoming) -> bool {
    // Only of these is it known that the server reads all before it speaks. An aggregated API can
    // serve anything under another subresource.
    let is_plain = route.is_resource() && matches!(route.subresource, "" | "status" | "scale");
    route.is_stream() || body.size_hint().exact().is_none() && (!is_plain || is_upgrade(headers))
}
