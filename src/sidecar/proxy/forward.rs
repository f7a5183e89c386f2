//! Forwards one request, and tells the engine the outcome before the caller hears of it.

use std::time::Instant;

use bytes::Bytes;
use http::{Response, StatusCode, header, request::Parts, response};
use hyper::upgrade::OnUpgrade;

use super::{
    Proxy, body::Body, buffer::Buffered, compression, failure, inspect::Inspector, relay::Relay,
    rewrite,
};
use crate::{
    api::{
        MAX_OBJECT,
        reply::Reply,
        route::{Route, Verb},
    },
    engine::{Change, ConnectionId, InFlight, Incoming, NewStream, Outcome, Reason},
    memory,
    report::{Exchange, Replied},
    sidecar::{driver::connection_id, telemetry::UpstreamError},
    upstream::{self, ReplyBody, ReplyKind, RequestBody, SendError, Sender},
};

/// A request on its way to the apiserver. If it is dropped early, as when the caller disconnects,
/// it tells the engine that the outcome is unknown.
pub struct Forward<'a> {
    proxy: &'a Proxy,
    request: Incoming<'a>,
    /// `None` once the engine has been told the outcome.
    in_flight: Option<InFlight>,
    /// When the engine decided to forward, by the engine's clock.
    sent: Instant,
    /// When the proxy began to work on the request, for the latency metrics.
    started: Instant,
    /// The memory budget had no room for the request's body, its local answer or its reply.
    is_over_budget: bool,
}

/// What the engine wants done with a reply.
#[derive(Default)]
struct Instructions {
    /// The body to send in place of the apiserver's.
    replacement_body: Option<Bytes>,
    /// Set if the reply is a watch that starts a stream.
    new_stream: Option<Box<NewStream>>,
}

impl<'a> Forward<'a> {
    /// Takes charge of a request that the engine has decided to forward.
    pub fn new(
        proxy: &'a Proxy,
        request: Incoming<'a>,
        in_flight: InFlight,
        started: Instant,
        is_over_budget: bool,
    ) -> Self {
        Self {
            proxy,
            request,
            sent: in_flight.sent(),
            in_flight: Some(in_flight),
            started,
            is_over_budget,
        }
    }

    /// Sends the request with the credentials of `sender`, and returns the reply for the caller.
    pub async fn run(
        mut self,
        head: &Parts,
        mut payload: RequestBody,
        sender: Sender,
    ) -> Response<Body> {
        let mut rewritten = self.rewrite(head, &mut payload);
        let expected = expected_reply(self.request);
        let mut inflating = None;
        if expected == ReplyKind::StreamingList
            && let Some(rewritten) = &mut rewritten
        {
            inflating = compression::keep(&head.headers, &mut rewritten.headers);
        }
        let upstream_head = rewritten.as_deref().unwrap_or(head);
        let upstream = &self.proxy.upstream;
        let reply = match upstream
            .forward(upstream_head, payload, sender, expected)
            .await
        {
            Ok(reply) => reply,
            Err(error) => return self.fail(head, error),
        };
        if reply.status() == StatusCode::SWITCHING_PROTOCOLS {
            return self.tunnel(head, reply);
        }
        let reply = compression::inflate(reply, inflating);
        match self.relay(reply).await {
            Ok(reply) => reply,
            Err(error) => self.fail(head, error),
        }
    }

    /// Puts the engine's body into `payload` if it has one. Returns the head, if that changes.
    fn rewrite(&self, head: &Parts, payload: &mut RequestBody) -> Option<Box<Parts>> {
        let in_flight = self.in_flight.as_ref()?;
        if let Some(body) = in_flight.body() {
            payload.start = body.clone();
        }
        rewrite::for_upstream(head, in_flight)
    }

    /// Passes on an ordinary reply, after reading its body if the engine needs that.
    async fn relay(&mut self, reply: Response<ReplyBody>) -> Result<Response<Body>, SendError> {
        let (mut head, body) = reply.into_parts();
        let (mut start, rest, instructions) = if self.engine_needs_body(head.status) {
            let body = Buffered::read(body, MAX_OBJECT)
                .await
                .map_err(|error| SendError::Unknown(error.to_string()))?;
            let instructions = self.finish_with_body(&head, &body);
            (body.start, body.rest, instructions)
        } else {
            let instructions = self.finish(Outcome::Unread(head.status), Some(&head));
            (Bytes::new(), Some(body), instructions)
        };
        if let Some(replacement) = instructions.replacement_body {
            head.headers.remove(header::CONTENT_LENGTH);
            start = replacement;
        }

        let new_stream = instructions.new_stream.as_deref();
        let connection = rest
            .as_ref()
            .and_then(ReplyBody::connection)
            .map(connection_id);
        let mut inspector = self.begin_inspection(&head, new_stream, connection);
        if let Some(inspector) = &mut inspector
            && !start.is_empty()
        {
            inspector.inspect(&start);
        }

        let Some(rest) = rest else {
            return Ok(Response::from_parts(head, Body::Whole(start)));
        };
        Ok(self.streamed_reply(head, Relay::new(start, rest, inspector), new_stream))
    }

    /// Makes the reply whose body is still arriving from the apiserver.
    fn streamed_reply(
        &self,
        mut head: response::Parts,
        mut relay: Relay,
        new_stream: Option<&NewStream>,
    ) -> Response<Body> {
        if let Some(stream) = relay.stream_id()
            && let Some(duration) = new_stream.and_then(NewStream::lasts)
        {
            // The caller's watch ends after `duration`, and the upstream one goes on.
            head.headers.remove(header::CONTENT_LENGTH);
            let reader = self.proxy.streams.begin(stream, relay, duration);
            return Response::from_parts(head, reader.into());
        }
        if is_endless(self.request.route) {
            relay.stop_on(self.proxy.shutdown.clone());
        }
        Response::from_parts(head, relay.into())
    }

    /// Passes on a 101, as for an exec or a WebSocket, and then copies bytes both ways in a task.
    fn tunnel(&mut self, request: &Parts, mut reply: Response<ReplyBody>) -> Response<Body> {
        let server = hyper::upgrade::on(&mut reply);
        let (head, _) = reply.into_parts();
        let instructions = self.finish(Outcome::Unread(head.status), Some(&head));
        let mut inspector = self.begin_inspection(&head, instructions.new_stream.as_deref(), None);
        if let Some(caller) = request.extensions.get::<OnUpgrade>() {
            let inspect = move |chunk: &[u8]| {
                if let Some(inspector) = &mut inspector {
                    inspector.inspect(chunk);
                }
            };
            tokio::spawn(upstream::splice(caller.clone(), server, inspect));
        }
        Response::from_parts(head, Body::Whole(Bytes::new()))
    }

    /// Ends a forward that got no complete reply.
    fn fail(&mut self, request: &Parts, error: SendError) -> Response<Body> {
        let (outcome, kind) = if error.was_sent() {
            (Outcome::Unknown, UpstreamError::OutcomeUnknown)
        } else {
            (Outcome::NotSent, UpstreamError::NotSent)
        };
        self.finish(outcome, None);
        self.proxy.telemetry.upstream_failed(kind, &error);
        failure::send_failed(request, error)
    }

    fn engine_needs_body(&self, code: StatusCode) -> bool {
        let Some(in_flight) = &self.in_flight else {
            return false;
        };
        self.proxy
            .engine
            .enter(|engine, _| engine.needs_reply(in_flight, code))
    }

    /// Returns an inspector if the reply is a list or a watch that the engine wants to see.
    fn begin_inspection(
        &self,
        reply: &response::Parts,
        new_stream: Option<&NewStream>,
        connection: Option<ConnectionId>,
    ) -> Option<Inspector> {
        if !matches!(self.request.route.verb, Verb::List | Verb::Watch) {
            return None;
        }
        let mut inspector = Inspector::begin(&self.proxy.engine, &self.request, self.sent, reply)?;
        if let Some(new_stream) = new_stream {
            inspector.open_stream(new_stream, &reply.headers, connection);
        }
        Some(inspector)
    }

    /// Calls [`Self::finish`] with a reply whose body has been read, if that fitted in memory.
    fn finish_with_body(
        &mut self,
        head: &response::Parts,
        body: &Buffered<ReplyBody>,
    ) -> Instructions {
        self.is_over_budget |= body.is_over_budget;
        let whole = body.rest.is_none().then_some(&*body.start);
        let reply = Reply::within(memory::scratch_limit(), head.status, &head.headers, whole);
        self.finish(Outcome::Replied(&reply), Some(head))
    }

    /// Tells the engine the outcome, and records the forward. Only the first call has an effect.
    fn finish(&mut self, outcome: Outcome<'_>, head: Option<&response::Parts>) -> Instructions {
        let Some(in_flight) = self.in_flight.take() else {
            return Instructions::default();
        };
        let forwarded = self
            .proxy
            .engine
            .enter(|engine, now| engine.reply(in_flight, outcome, now));
        let Some(forwarded) = forwarded else {
            return Instructions::default();
        };
        let body = match outcome {
            // The apiserver never saw the request, so it does not count as forwarded.
            Outcome::NotSent => return Instructions::default(),
            Outcome::Unknown | Outcome::Unread(_) => None,
            Outcome::Replied(reply) => reply.body(),
        };
        let reply = head.map(|head| Replied {
            code: head.status,
            headers: &head.headers,
            body,
        });
        self.record(reply, forwarded.reason, forwarded.change);
        Instructions {
            replacement_body: forwarded.body,
            new_stream: forwarded.opening,
        }
    }

    /// Logs the forward, and counts it for the metrics and the report.
    fn record(&self, reply: Option<Replied<'_>>, reason: Reason, change: Option<Change>) {
        let reason = match reason {
            // These can result from a body that the engine was not shown, and it can't know why.
            Reason::Unexamined | Reason::Failing | Reason::Unproven if self.is_over_budget => {
                Reason::OverBudget
            }
            reason => reason,
        };
        // The query is left out, since it holds the command of an exec.
        tracing::debug!(
            verb = self.request.route.verb.as_str(),
            path = ?self.request.path,
            code = reply.map(|reply| reply.code.as_u16()),
            reason = reason.label(),
            "forwarded"
        );
        let exchange = Exchange {
            request: self.request,
            reply,
            elapsed: self.started.elapsed(),
        };
        self.proxy.telemetry.forwarded(&exchange, reason, change);
    }
}

impl Drop for Forward<'_> {
    fn drop(&mut self) {
        self.finish(Outcome::Unknown, None);
    }
}

/// The likely size of the reply, by which the upstream connection is chosen.
fn expected_reply(request: Incoming<'_>) -> ReplyKind {
    let route = request.route;
    if route.verb == Verb::Watch && route.query.has_initial_events() {
        return ReplyKind::StreamingList;
    }
    if is_endless(route) {
        return ReplyKind::Watch;
    }
    let is_collection = matches!(route.verb, Verb::List | Verb::DeleteCollection);
    if is_collection || route.is_stream() || request.path.starts_with("/openapi/") {
        return ReplyKind::Bulk;
    }
    ReplyKind::Object
}

/// Whether the reply may never end by itself: a watch, or a log that is followed.
fn is_endless(route: &Route<'_>) -> bool {
    route.verb == Verb::Watch || (route.subresource == "log" && route.query.is_set("follow"))
}
