//! Forwarding one request, and telling the engine what came of it before the caller hears.

use std::time::Instant;

use http::{Response, StatusCode, request::Parts};
use hyper::upgrade::OnUpgrade;

use super::{
    Proxy,
    body::{Body, Relay},
    buffer::Held,
    coalesce,
    inspect::Inspector,
};
use crate::{
    api::{
        MAX_OBJECT,
        reply::Reply,
        route::{Route, Verb},
    },
    engine::{Incoming, Outcome, Ticket, savings::Exchange},
    memory,
    telemetry::UpstreamError,
    upstream::{self, Expected, Payload, ReplyBody, SendError, Sender},
};

/// A request on its way. Dropping it, as a caller's disconnect does, means "outcome unknown".
pub struct Forward<'a> {
    proxy: &'a Proxy,
    request: Incoming<'a>,
    ticket: Option<Ticket>,
    started: Instant,
}

impl<'a> Forward<'a> {
    pub fn new(proxy: &'a Proxy, request: Incoming<'a>, ticket: Ticket, started: Instant) -> Self {
        Self {
            proxy,
            request,
            ticket: Some(ticket),
            started,
        }
    }

    pub async fn run(mut self, head: &Parts, payload: Payload, sender: Sender) -> Response<Body> {
        let expected = expected(self.request);
        let relayed = match self
            .proxy
            .upstream
            .forward(head, payload, sender, expected)
            .await
        {
            Ok(reply) if self.needs_reply(&reply) => self.read(reply).await,
            Ok(reply) => Ok(self.stream(head, reply)),
            Err(error) => Err(error),
        };
        relayed.unwrap_or_else(|error| {
            let (outcome, kind) = match error {
                SendError::NotSent(_) => (Outcome::NotSent, UpstreamError::NotSent),
                SendError::Unknown(_) => (Outcome::Unknown, UpstreamError::OutcomeUnknown),
            };
            self.finish(outcome);
            self.proxy.telemetry.upstream_failed(kind, &error);
            self.proxy.outage.reply(head, error)
        })
    }

    fn needs_reply(&self, reply: &Response<ReplyBody>) -> bool {
        reply.status() != StatusCode::SWITCHING_PROTOCOLS
            && self.ticket.as_ref().is_some_and(|ticket| {
                self.proxy
                    .engine
                    .enter(|engine, _| engine.needs_reply(ticket))
            })
    }

    async fn read(&mut self, reply: Response<ReplyBody>) -> Result<Response<Body>, SendError> {
        let (head, body) = reply.into_parts();
        let held = Held::read(body, MAX_OBJECT).await;
        let Held { start, rest } = held.map_err(|error| SendError::Unknown(error.to_string()))?;
        self.finish(Outcome::Replied(&Reply::within(
            memory::room_for_a_step(),
            head.status,
            &head.headers,
            rest.is_none().then_some(&start),
        )));
        let body = match rest {
            Some(rest) => Relay::new(start, rest).into(),
            None => Body::Whole(start),
        };
        Ok(Response::from_parts(head, body))
    }

    fn stream(&mut self, head: &Parts, mut reply: Response<ReplyBody>) -> Response<Body> {
        self.finish(Outcome::Unread(reply.status()));
        let route = self.request.route;
        let mut inspector = Inspector::of(&self.proxy.engine, route, &reply);
        if let (StatusCode::SWITCHING_PROTOCOLS, Some(caller)) =
            (reply.status(), head.extensions.get::<OnUpgrade>())
        {
            let before_delivery = move || {
                inspector
                    .iter_mut()
                    .for_each(|inspector| inspector.inspect(&[]))
            };
            tokio::spawn(upstream::splice(
                caller.clone(),
                hyper::upgrade::on(&mut reply),
                before_delivery,
            ));
            return reply.map(|_| Body::Whole(Default::default()));
        }
        let thinning = coalesce::Thinning::of(
            &self.proxy.coalesce,
            &self.proxy.telemetry,
            route,
            &mut reply,
        );
        reply.map(|body| {
            let mut relay = Relay::new(Default::default(), body);
            relay.inspector = inspector;
            relay.stop =
                is_endless(route).then(|| Box::pin(self.proxy.shutdown.clone().cancelled_owned()));
            // Around the relay, so that the engine sees each event however long it is then held.
            match thinning {
                Some(thinning) => Body::Coalesced(Box::new(thinning.around(relay.into()))),
                None => relay.into(),
            }
        })
    }

    fn finish(&mut self, outcome: Outcome<'_>) {
        let Some(ticket) = self.ticket.take() else {
            return;
        };
        let (proxy, route) = (self.proxy, self.request.route);
        let Some(forwarded) = proxy
            .engine
            .enter(|engine, now| engine.reply(ticket, outcome, now))
        else {
            return;
        };
        let reply = match outcome {
            Outcome::NotSent => return,
            Outcome::Unknown => None,
            Outcome::Unread(code) => Some((code, 0)),
            Outcome::Replied(reply) => Some((reply.code, reply.body().map_or(0, <[u8]>::len))),
        };
        let code = reply.map(|(code, _)| code.as_u16());
        // Without the query, which holds the command of an exec.
        tracing::debug!(verb = route.verb.as_str(), path = ?self.request.path, code, reason = forwarded.reason.label(), "forwarded");
        let exchange = Exchange {
            request: self.request,
            reply,
            elapsed: self.started.elapsed(),
        };
        proxy.telemetry.forwarded(&exchange, forwarded);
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
        self.finish(Outcome::Unknown);
    }
}
