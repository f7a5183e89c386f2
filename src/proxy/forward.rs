//! Forwarding one request, and telling the ledger what came of it before the caller hears.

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
    api::{MAX_OBJECT, reply::Reply, route::Verb},
    ledger::{Incoming, Outcome, Reason, Ticket},
    telemetry::{Exchange, UpstreamError},
    upstream::{self, Payload, ReplyBody, SendError, Sender},
};

/// A request on its way. Dropping it, as a caller's disconnect does, means "outcome unknown".
pub struct Forward<'a> {
    proxy: &'a Proxy,
    request: Incoming<'a>,
    reason: Reason,
    ticket: Option<Ticket>,
    started: Instant,
}

impl<'a> Forward<'a> {
    pub fn new(
        proxy: &'a Proxy,
        request: Incoming<'a>,
        reason: Reason,
        ticket: Ticket,
        started: Instant,
    ) -> Self {
        Self {
            proxy,
            request,
            reason,
            ticket: Some(ticket),
            started,
        }
    }

    pub async fn run(mut self, head: &Parts, payload: Payload, sender: Sender) -> Response<Body> {
        let relayed = match self.proxy.upstream.forward(head, payload, sender).await {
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
            && self
                .ticket
                .as_ref()
                .is_some_and(|ticket| self.proxy.ledger.lock().needs_reply(ticket))
    }

    async fn read(&mut self, reply: Response<ReplyBody>) -> Result<Response<Body>, SendError> {
        let (head, body) = reply.into_parts();
        let held = self.proxy.budget.hold(body, MAX_OBJECT).await;
        let Held { start, rest, .. } =
            held.map_err(|error| SendError::Unknown(error.to_string()))?;
        self.finish(Outcome::Replied(&Reply::new(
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
        let mut inspector =
            Inspector::of(&self.proxy.ledger, route, reply.status(), reply.headers());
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
        let is_endless =
            route.verb == Verb::Watch || route.subresource == "log" && route.query.is_set("follow");
        let relayed = reply.map(|body| {
            let mut relay = Relay::new(Default::default(), body);
            relay.inspector = inspector;
            relay.stop =
                is_endless.then(|| Box::pin(self.proxy.shutdown.clone().cancelled_owned()));
            relay.into()
        });
        coalesce::apply(self.proxy, route, relayed)
    }

    fn finish(&mut self, outcome: Outcome<'_>) {
        let Some(ticket) = self.ticket.take() else {
            return;
        };
        let (proxy, route, now) = (self.proxy, self.request.route, Instant::now());
        let lesson = proxy.ledger.lock().finish(ticket, outcome, now);
        if let Some(wish) = lesson.wish {
            let obstacle = proxy.watches.grant(route, wish);
            if self.reason == Reason::NoWatch {
                self.reason = obstacle;
            }
        }
        let reply = match outcome {
            Outcome::NotSent => return,
            Outcome::Unknown => None,
            Outcome::Unread(code) => Some((code, 0)),
            Outcome::Replied(reply) => Some((reply.code, reply.body().map_or(0, <[u8]>::len))),
        };
        let code = reply.map(|(code, _)| code.as_u16());
        // Without the query, which holds the command of an exec.
        tracing::debug!(verb = route.verb.as_str(), path = ?self.request.path, code, reason = self.reason.label(), "forwarded");
        let exchange = Exchange {
            request: self.request,
            reply,
            elapsed: now - self.started,
        };
        proxy
            .telemetry
            .forwarded(&exchange, self.reason, lesson.change);
    }
}

impl Drop for Forward<'_> {
    fn drop(&mut self) {
        self.finish(Outcome::Unknown);
    }
}
