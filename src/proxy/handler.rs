//! A request from top to bottom: ask the engine, answer or forward, record.

use std::time::Instant;

use http::{Request, Response, StatusCode};
use http_body::Body as _;

use super::{Proxy, body::Body, buffer::Held, forward::Forward, local};
use crate::{
    api::{
        body::MAX_BODY,
        route::{Route, decode_path},
    },
    engine::{Incoming, Verdict, savings::Exchange},
    upstream::Payload,
};

impl Proxy {
    pub(super) async fn respond(&self, request: Request<hyper::body::Incoming>) -> Response<Body> {
        let (head, body) = request.into_parts();
        let path = decode_path(head.uri.path());
        let route = Route::parse(&head.method, &path, head.uri.query().unwrap_or_default());
        let (sender, caller) = match self.identify(&head.headers) {
            Ok(identity) => identity,
            Err(refusal) => return local::failure(StatusCode::FORBIDDEN, refusal),
        };
        // What goes to a container or a service may be a conversation, and is not waited for.
        let limit = if route.is_stream() { 0 } else { MAX_BODY };
        let Held {
            start,
            rest,
            charge: _charge,
        } = match self.budget.hold(body, limit).await {
            Ok(held) => held,
            Err(error) => return local::failure(StatusCode::BAD_REQUEST, error),
        };
        let body = rest.is_none().then_some(&start);
        let incoming = Incoming {
            method: &head.method,
            path: head.uri.path(),
            route: &route,
            headers: &head.headers,
            body,
            caller,
        };
        let now = Instant::now();
        let verdict = self
            .engine
            .enter(|engine, now| engine.request(incoming, now));
        match verdict {
            Verdict::Answer(answer) => {
                let reply = local::answer(&answer);
                let sent = Some((reply.status(), reply.body().size_hint().lower() as usize));
                self.telemetry.saved(&Exchange {
                    request: incoming,
                    reply: sent,
                    elapsed: now.elapsed(),
                });
                reply
            }
            Verdict::Forward(ticket) => {
                let forward = Forward::new(self, incoming, ticket, now);
                Box::pin(forward.run(
                    &head,
                    Payload {
                        start: start.clone(),
                        rest,
                    },
                    sender,
                ))
                .await
            }
        }
    }
}
