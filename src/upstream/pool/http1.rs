//! HTTP/1.1 connections, for upgrades and for an upstream that offers nothing better.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http::{HeaderValue, Request, Response, Uri, header};
use hyper::client::conn::{
    TrySendError,
    http1::{Builder, SendRequest},
};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;

use super::{dial::Dialer, failure::SendFailure, payload::RequestBody, reply_body::ReplyBody};
use crate::{
    listener::MAX_HEADERS,
    memory::CappedIo,
    upstream::{error::SendError, transport::Stream},
};

/// How long an idle connection may be used again. It is well under a server's own idle timeout,
/// because a request that crosses the server's close has an unknown outcome.
const MAX_IDLE_TIME: Duration = Duration::from_secs(20);
const MAX_IDLE_CONNECTIONS: usize = 64;
const MAX_BUFFER_BYTES: usize = 128 * 1024;

/// An HTTP/1.1 connection that has no request on it.
pub struct Http1Connection {
    sender: SendRequest<RequestBody>,
    tls_generation: u64,
}

/// The connections that wait for another request. Clones share them.
#[derive(Clone, Default)]
pub struct IdleConnections(Arc<Mutex<Vec<IdleConnection>>>);

struct IdleConnection {
    connection: Http1Connection,
    since: Instant,
}

impl IdleConnections {
    /// Takes the connection that was used last, after closing all that are no longer usable.
    pub fn take(&self, tls_generation: u64) -> Option<Http1Connection> {
        let mut connections = self.0.lock();
        connections.retain(|idle| {
            idle.connection.tls_generation == tls_generation
                && idle.connection.sender.is_ready()
                && idle.since.elapsed() < MAX_IDLE_TIME
        });
        connections.pop().map(|idle| idle.connection)
    }

    /// Adds `connection` once its current reply has been read to the end.
    async fn add_when_ready(self, mut connection: Http1Connection) {
        if connection.sender.ready().await.is_err() {
            return;
        }
        let mut connections = self.0.lock();
        if connections.len() < MAX_IDLE_CONNECTIONS {
            let since = Instant::now();
            connections.push(IdleConnection { connection, since });
        }
    }
}

impl Http1Connection {
    /// Starts HTTP/1.1 on `stream`, and spawns the task that drives the connection.
    pub async fn open(
        stream: Stream,
        dialer: &Dialer,
        tls_generation: u64,
    ) -> Result<Self, SendError> {
        let handshake = Builder::new()
            .max_buf_size(MAX_BUFFER_BYTES)
            // Each of the apiserver's warnings is a header, so a reply may have many.
            .max_headers(MAX_HEADERS)
            .handshake(TokioIo::new(CappedIo(stream)));
        let (sender, connection) = handshake.await.map_err(SendError::not_sent)?;
        let lost_connections = dialer.lost_connections.clone();
        tokio::spawn(async move {
            // An idle connection that the server closes ends without an error.
            if connection.with_upgrades().await.is_err() {
                lost_connections.add();
            }
        });
        Ok(Self {
            sender,
            tls_generation,
        })
    }

    /// Sends one request. The connection goes to `idle` once the reply has been read to its end.
    pub async fn send(
        mut self,
        request: Request<()>,
        payload: RequestBody,
        idle: Option<&IdleConnections>,
    ) -> Result<Response<ReplyBody>, SendFailure> {
        let request = to_origin_form(request, payload);
        let reply = self
            .sender
            .try_send_request(request)
            .await
            .map_err(to_failure)?;
        if let Some(idle) = idle {
            tokio::spawn(idle.clone().add_when_ready(self));
        }
        Ok(reply.map(ReplyBody::Http1))
    }
}

/// Moves the host from the request's URI to its `Host` header, where HTTP/1.1 wants it.
fn to_origin_form(request: Request<()>, payload: RequestBody) -> Request<RequestBody> {
    let (mut head, ()) = request.into_parts();
    let uri = std::mem::take(&mut head.uri).into_parts();
    if let Some(authority) = uri.authority
        && let Ok(host) = HeaderValue::from_str(authority.as_str())
    {
        head.headers.insert(header::HOST, host);
    }
    head.uri = uri.path_and_query.map(Uri::from).unwrap_or_default();
    Request::from_parts(head, payload)
}

fn to_failure(mut error: TrySendError<Request<RequestBody>>) -> SendFailure {
    // hyper gives the request back only if it has written none of it.
    match error.take_message() {
        Some(request) => SendFailure::Unprocessed {
            error: SendError::not_sent(error.into_error()),
            payload: Some(request.into_body()),
        },
        None => SendFailure::MaybeProcessed(SendError::unknown(error.into_error())),
    }
}
