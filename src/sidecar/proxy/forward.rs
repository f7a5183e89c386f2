//! Forwarding one request, and telling the engine what came of it before the caller hears.

use std::time::Instant;

use bytes::Bytes;
use http::{Response, StatusCode, header, request::Parts, response};
use hyper::upgrade::OnUpgrade;

use super::{
    Proxy,
    body::{Body, Relay},
    buffer::Held,
    coalesce,
    inspect::Inspector,
    rewrite,
};
use crate::{
    api::{
        MAX_OBJECT,
        reply::Reply,
        route::{Route, Verb},
    },
    engine::{Forwarded, InFlight, Incoming, NewStream, Outcome, Reason},
    memory,
    report::{Exchange, Replied},
    sidecar::{driver::link_id, telemetry::UpstreamError},
    upstream::{
        Expected, Payload, ReplyBody, SendError, Sender, {self},
    },
};

/// A request on its way. Dropping it, as a caller's disconnect does, means "outcome unknown".
pub struct Forward<'a> {
    proxy: &'a Proxy,
    request: Incoming<'a>,
    ticket: Option<InFlight>,
    /// By the engine's clock.
    sent: Instant,
    started: Instant,
    /// The budget had no room for its body, its answer or its reply.
    pub is_over_budget: bool,
}

impl<'a> Forward<'a> {
    pub fn new(
        proxy: &'a Proxy,
        request: Incoming<'a>,
        ticket: InFlight,
        started: Instant,
    ) -> Self {
        Self {
            proxy,
            request,
            sent: ticket.sent(),
            ticket: Some(ticket),
            started,
            is_over_budget: false,
        }
    }

    pub async fn run(
        mut self,
        head: &Parts,
        mut payload: Payload,
        sender: Sender,
    ) -> Response<Body> {
        let (proxy, expected) = (self.proxy, expected(self.request));
        let mut rewritten = None;
        if let Some(ticket) = &self.ticket {
            let is_thinned = coalesce::window(&proxy.coalesce, self.request.route).is_some();
            rewritten = rewrite::for_upstream(head, ticket, is_thinned);
            payload.start = ticket.body().cloned().unwrap_or(payload.start);
        }
        let relayed = match proxy
            .upstream
            .forward(
                rewritten.as_deref().unwrap_or(head),
                payload,
                sender,
                expected,
            )
            .await
        {
            Ok(reply) if reply.status() == StatusCode::SWITCHING_PROTOCOLS => {
                Ok(self.tunnel(head, reply))
            }
            Ok(reply) => self.relay(reply).await,
            Err(error) => Err(error),
        };
        relayed.unwrap_or_else(|error| {
            let (outcome, kind) = match error.was_sent() {
                false => (Outcome::NotSent, UpstreamError::NotSent),
                true => (Outcome::Unknown, UpstreamError::OutcomeUnknown),
            };
            self.finish(outcome, None);
            proxy.telemetry.upstream_failed(kind, &error);
            proxy.outage.reply(head, error)
        })
    }

    fn needs_reply(&self, code: StatusCode) -> bool {
        let needs = |ticket| {
            self.proxy
                .engine
                .enter(|engine, _| engine.needs_reply(ticket, code))
        };
        self.ticket.as_ref().is_some_and(needs)
    }

    async fn relay(&mut self, reply: Response<ReplyBody>) -> Result<Response<Body>, SendError> {
        let (mut head, body) = reply.into_parts();
        let (mut start, rest, forwarded) = if self.needs_reply(head.status) {
            let held = Held::read(body, MAX_OBJECT).await;
            let held = held.map_err(|error| SendError::Unknown(error.to_string()))?;
            self.is_over_budget |= held.is_over_budget;
            let whole = held.rest.is_none().then_some(&*held.start);
            let reply = Reply::within(memory::room_for_a_step(), head.status, &head.headers, whole);
            let forwarded = self.finish(Outcome::Replied(&reply), Some(&head));
            (held.start, held.rest, forwarded)
        } else {
            let forwarded = self.finish(Outcome::Unread(head.status), Some(&head));
            (Bytes::new(), Some(body), forwarded)
        };
        let (shown, opening) = forwarded.map_or((None, None), |it| (it.body, it.opening));
        if let Some(shown) = shown {
            head.headers.remove(header::CONTENT_LENGTH);
            start = shown;
        }
        let mut inspector = self.inspector(&head, opening.as_deref(), rest.as_ref());
        if let Some(inspector) = inspector.as_mut().filter(|_| !start.is_empty()) {
            inspector.inspect(&start);
        }
        let Some(rest) = rest else {
            return Ok(Response::from_parts(head, Body::Whole(start)));
        };
        let stream = inspector.as_ref().and_then(|it| it.inspection.stream());
        let mut relay = Relay::new(start, rest);
        relay.inspector = inspector;
        if let Some((stream, lasts)) = stream.zip(opening.and_then(|it| it.lasts())) {
            head.headers.remove(header::CONTENT_LENGTH);
            return Ok(Response::from_parts(
                head,
                self.proxy.streams.begin(stream, relay, lasts),
            ));
        }
        if is_endless(self.request.route) {
            relay.stop_at(self.proxy.shutdown.clone());
        }
        Ok(Response::from_parts(head, relay.into()))
    }

    fn tunnel(&mut self, request: &Parts, mut reply: Response<ReplyBody>) -> Response<Body> {
        let server = hyper::upgrade::on(&mut reply);
        let (head, _) = reply.into_parts();
        let opening = self
            .finish(Outcome::Unread(head.status), Some(&head))
            .and_then(|it| it.opening);
        let mut inspector = self.inspector(&head, opening.as_deref(), None);
        if let Some(caller) = request.extensions.get::<OnUpgrade>() {
            let inspect = move |piece: &[u8]| inspector.iter_mut().for_each(|it| it.inspect(piece));
            tokio::spawn(upstream::splice(caller.clone(), server, inspect));
        }
        Response::from_parts(head, Body::Whole(Bytes::new()))
    }

    fn inspector(
        &self,
        reply: &response::Parts,
        opening: Option<&NewStream>,
        body: Option<&ReplyBody>,
    ) -> Option<Inspector> {
        if !matches!(self.request.route.verb, Verb::List | Verb::Watch) {
            return None;
        }
        let mut inspector = Inspector::of(&self.proxy.engine, &self.request, self.sent, reply)?;
        if let Some(opening) = opening {
            let link = body.and_then(ReplyBody::link).map(link_id);
            self.proxy.engine.enter(|engine, now| {
                engine.open_stream(
                    opening,
                    &mut inspector.inspection,
                    &reply.headers,
                    link,
                    now,
                )
            });
        }
        Some(inspector)
    }

    fn finish(
        &mut self,
        outcome: Outcome<'_>,
        head: Option<&response::Parts>,
    ) -> Option<Forwarded> {
        let (proxy, route, ticket) = (self.proxy, self.request.route, self.ticket.take()?);
        let mut forwarded = proxy
            .engine
            .enter(|engine, now| engine.reply(ticket, outcome, now))?;
        let body = match outcome {
            Outcome::NotSent => return None,
            Outcome::Unknown | Outcome::Unread(_) => None,
            Outcome::Replied(reply) => reply.body(),
        };
        let reply = head.map(|head| Replied {
            code: head.status,
            headers: &head.headers,
            body,
        });
        let is_unread = matches!(
            forwarded.reason,
            Reason::Unexamined | Reason::Failing | Reason::Unproven
        );
        if self.is_over_budget && is_unread {
            forwarded.reason = Reason::OverBudget;
        }
        let code = reply.map(|reply| reply.code.as_u16());
        // Without the query, which holds the command of an exec.
        tracing::debug!(verb = route.verb.as_str(), path = ?self.request.path, code, reason = forwarded.reason.label(), "forwarded");
        let exchange = Exchange {
            request: self.request,
            reply,
            elapsed: self.started.elapsed(),
        };
        proxy
            .telemetry
            .forwarded(&exchange, forwarded.reason, forwarded.change.take());
        Some(forwarded)
    }
}

fn expected(Incoming { route, path, .. }: Incoming<'_>) -> Expected {
    match route.verb {
        _ if is_endless(route) => Expected::Watch,
        Verb::List | Verb::DeleteCollection => Expected::Bulk,
        _ if route.is_stream() || path.starts_with("/openapi/") => Expected::Bulk,
        _ => Expected::Object,
    }
}

fn is_endless(route: &Route<'_>) -> bool {
    route.verb == Verb::Watch || route.subresource == "log" && route.query.is_set("follow")
}

impl Drop for Forward<'_> {
    fn drop(&mut self) {
        self.finish(Outcome::Unknown, None);
    }
}
