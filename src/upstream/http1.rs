//! HTTP/1.1 connections, for upgrades and for an upstream that offers nothing better.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderValue, Request, Response, Uri, header};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::{Payload, ReplyBody, SendError, dial::Stream, failure::Failure, losses::Losses};
use crate::{listener::MAX_HEADERS, memory::CappedIo};

/// Well under a server's own idle timeout: a request that crosses its close has an unknown outcome.
const MAX_IDLE_TIME: Duration = Duration::from_secs(20);
const MAX_IDLE: usize = 64;
const MAX_BUFFER: usize = 128 * 1024;

pub struct Connection {
    sender: SendRequest<Payload>,
    generation: u64,
}

#[derive(Clone, Default)]
pub struct Idle(Arc<Mutex<Vec<(Connection, Instant)>>>);

impl Idle {
    pub fn take(&self, generation: u64) -> Option<Connection> {
        let mut idle = self.0.lock();
        idle.retain(|(connection, since)| {
            connection.generation == generation
                && connection.sender.is_ready()
                && since.elapsed() < MAX_IDLE_TIME
        });
        idle.pop().map(|(connection, _)| connection)
    }

    async fn put_when_ready(self, mut connection: Connection) {
        if connection.sender.ready().await.is_ok() {
            let mut idle = self.0.lock();
            if idle.len() < MAX_IDLE {
                idle.push((connection, Instant::now()));
            }
        }
    }
}

impl Connection {
    pub async fn open(
        stream: Stream,
        generation: u64,
        losses: &Arc<Losses>,
    ) -> Result<Self, SendError> {
        let handshake = Builder::new()
            .max_buf_size(MAX_BUFFER)
            // Each warning is a header.
            .max_headers(MAX_HEADERS)
            .handshake(TokioIo::new(CappedIo(stream)));
        let (sender, connection) = handshake.await.map_err(SendError::not_sent)?;
        let losses = losses.clone();
        tokio::spawn(async move {
            // An idle one that the server closes ends without an error.
            if connection.with_upgrades().await.is_err() {
                losses.add();
            }
        });
        Ok(Self { sender, generation })
    }

    /// The connection goes to `idle` once the reply has been read to its end.
    pub async fn send(
        mut self,
        request: Request<()>,
        payload: Payload,
        idle: Option<&Idle>,
    ) -> Result<Response<ReplyBody>, Failure> {
        let (mut head, ()) = request.into_parts();
        let target = std::mem::take(&mut head.uri).into_parts();
        if let Some(host) = target
            .authority
            .and_then(|host| HeaderValue::from_str(host.as_str()).ok())
        {
            head.headers.insert(header::HOST, host);
        }
        head.uri = target.path_and_query.map(Uri::from).unwrap_or_default();
        let reply = self
            .sender
            .try_send_request(Request::from_parts(head, payload))
            .await;
        let reply = reply.map_err(|mut error| match error.take_message() {
            Some(request) => Failure::Unprocessed(
                SendError::not_sent(error.into_error()),
                Some(request.into_body()),
            ),
            None => Failure::Final(SendError::unknown(error.into_error())),
        })?;
        if let Some(idle) = idle {
            tokio::spawn(idle.clone().put_when_ready(self));
        }
        Ok(reply.map(ReplyBody::Http1))
    }
}
