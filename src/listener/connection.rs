//! Serves one accepted connection, from its TLS handshake to its end.

use std::{
    io,
    pin::{Pin, pin},
    sync::Arc,
};

use http::{Request, Response};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::{Service, service_fn},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{error::Elapsed, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{
    activity::{Activity, Protocol, TimedOut},
    handler::{Handler, Peer},
    hangup::Hangup,
    intercept::InterceptedIo,
    limits::{Limits, MAX_BUFFER, MAX_HEADERS},
    oversized::{self, Oversized},
    tracked::{TrackedBody, TrackedIo},
};
use crate::memory::CappedIo;

/// The most concurrent requests on one HTTP/2 connection.
const MAX_STREAMS: u32 = 1000;
/// What one stalled request body can leave in memory. A smaller window would not help, since a
/// client may send this much before it hears of less.
const STREAM_WINDOW: u32 = 65_535;
/// Large enough that stalled bodies never hold up another. It is twice what all streams can fill,
/// since the window is given back only in large steps.
const CONNECTION_WINDOW: u32 = 2 * MAX_STREAMS * STREAM_WINDOW;

/// Why a connection did not end cleanly.
#[derive(Debug, thiserror::Error)]
pub enum ConnectionError {
    /// The socket or its TLS failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// hyper could not serve the connection.
    #[error(transparent)]
    Http(#[from] hyper::Error),
    /// The TLS handshake, or the refusal of an oversized request, took too long.
    #[error(transparent)]
    Timeout(#[from] Elapsed),
    #[error("the request's headers took too long")]
    SlowHeaders,
    /// A reply's body failed with [`super::AbortConnection`].
    #[error("a reply broke off")]
    Aborted,
}

impl ConnectionError {
    /// Whether the error is one of TLS itself, such as a rejected certificate.
    pub fn is_tls(&self) -> bool {
        let Self::Io(error) = self else {
            return false;
        };
        error
            .get_ref()
            .is_some_and(|cause| cause.is::<rustls::Error>())
    }
}

/// The state of one accepted connection.
pub struct Connection {
    limits: Limits,
    activity: Arc<Activity>,
    /// Cancelled to take no further request, by a shutdown or for this connection alone.
    closing: CancellationToken,
}

impl Connection {
    /// A connection that reports to `activity`, and closes gracefully once `closing` is cancelled.
    pub fn new(limits: Limits, activity: Arc<Activity>, closing: CancellationToken) -> Self {
        Self {
            limits,
            activity,
            closing,
        }
    }

    /// Serves `stream` until it ends. It speaks HTTP/2 only if the TLS handshake chooses that.
    pub async fn serve<H: Handler>(
        self,
        stream: TcpStream,
        tls: Option<Arc<rustls::ServerConfig>>,
        handler: Arc<H>,
    ) -> Result<(), ConnectionError> {
        stream.set_nodelay(true)?;
        // Without this, the kernel keeps megabytes of each unread reply, and counts them against
        // the container.
        #[cfg(target_os = "linux")]
        let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_BUFFER as u32);
        let peer = Peer {
            remote: stream.peer_addr()?,
            local: stream.local_addr()?,
        };
        let Some(tls) = tls else {
            return self
                .serve_http(stream, Protocol::Http1, peer, handler)
                .await;
        };
        let stream = timeout(
            self.limits.header_timeout,
            TlsAcceptor::from(tls).accept(stream),
        )
        .await??;
        let protocol = match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => Protocol::Http2,
            _ => Protocol::Http1,
        };
        self.serve_http(stream, protocol, peer, handler).await
    }

    async fn serve_http<H: Handler>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        protocol: Protocol,
        peer: Peer,
        handler: Arc<H>,
    ) -> Result<(), ConnectionError> {
        let stream = TrackedIo {
            stream,
            activity: self.activity.clone(),
        };
        let activity = self.activity.clone();
        // Each request clones this, and cloning the token itself would take a lock.
        let closing = Arc::new(self.closing.clone());
        let service = service_fn(move |request| {
            let open_request = activity.begin_request();
            let handler = handler.clone();
            let closing = closing.clone();
            async move {
                let reply = handler.handle(request, peer).await;
                if let Some(&hangup) = reply.extensions().get::<Hangup>() {
                    if hangup == Hangup::Reconnect {
                        closing.cancel();
                    }
                    return Err(hangup.into_error());
                }
                Ok(reply.map(|body| TrackedBody {
                    body,
                    request: open_request,
                }))
            }
        });
        match protocol {
            Protocol::Http1 => self.serve_http1(stream, service).await,
            Protocol::Http2 => self.serve_http2(stream, service).await,
        }
    }

    async fn serve_http2<S, B>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        service: S,
    ) -> Result<(), ConnectionError>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = h2::Error>,
        S::Future: Send + 'static,
        B: http_body::Body<Data: Send, Error = BoxError> + Send + 'static,
    {
        let connection = http2::Builder::new(TokioExecutor::new())
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_pending_accept_reset_streams(MAX_STREAMS as usize)
            .max_header_list_size(MAX_BUFFER as u32)
            .max_send_buf_size(MAX_BUFFER)
            .serve_connection(TokioIo::new(stream), service);
        let serving = self.run_to_end(connection, Protocol::Http2, |connection| {
            connection.graceful_shutdown()
        });
        tokio::select! {
            // An abort must win before hyper writes the stream's reset, which a client would take
            // differently from a lost connection.
            biased;
            () = self.activity.aborted() => Err(ConnectionError::Aborted),
            result = serving => result,
        }
    }

    /// Serves HTTP/1.1, at first with hyper's default limit on the number of headers. With a higher
    /// limit hyper allocates for each request, so a connection gets that only once it needs it.
    async fn serve_http1<S, B>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        mut service: S,
    ) -> Result<(), ConnectionError>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = h2::Error> + Unpin,
        B: http_body::Body<Error = BoxError> + 'static,
    {
        // `InterceptedIo` is outermost, since it goes by hyper's flushes and `CappedIo` adds others.
        let mut stream = InterceptedIo::new(CappedIo(stream), self.activity.clone());
        let mut builder = http1::Builder::new();
        builder.header_read_timeout(None).max_buf_size(MAX_BUFFER);
        let mut has_raised_header_limit = false;
        let cause = loop {
            let mut connection = builder
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades();
            let result = self
                .run_to_end(&mut connection, Protocol::Http1, |connection| {
                    Pin::new(&mut **connection.get_mut()).graceful_shutdown()
                })
                .await;
            let Some(parts) = connection.into_parts() else {
                // An upgrade has taken the socket away.
                return result;
            };
            stream = parts.io.into_inner();
            service = parts.service;
            if !stream.take_intercepted() {
                return result;
            }

            // hyper has found a request too large.
            if oversized::has_long_url(&parts.read_buf) {
                break Oversized::Url;
            }
            if has_raised_header_limit {
                break Oversized::Headers;
            }
            // The next round parses the same request again.
            has_raised_header_limit = true;
            builder.max_headers(MAX_HEADERS);
            stream.unread(parts.read_buf);
        };
        let refusal = oversized::refuse(stream.into_inner(), cause);
        Ok(timeout(self.limits.header_timeout, refusal).await??)
    }

    /// Runs hyper's `connection` until it ends. If it goes idle or has to close before that,
    /// calls `start_graceful_shutdown` and lets the open requests finish.
    async fn run_to_end<C: Future<Output = hyper::Result<()>>>(
        &self,
        connection: C,
        protocol: Protocol,
        start_graceful_shutdown: fn(Pin<&mut C>),
    ) -> Result<(), ConnectionError> {
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            result = &mut connection => return Ok(result?),
            () = self.closing.cancelled() => {}
            timed_out = self.activity.timed_out(self.limits, protocol) => match timed_out {
                TimedOut::Headers => return Err(ConnectionError::SlowHeaders),
                TimedOut::Idle => {}
            },
        }
        start_graceful_shutdown(connection.as_mut());
        // A request that crossed the GOAWAY is still served. A client that ignores the GOAWAY is
        // cut off as soon as it is idle.
        let closing_limits = Limits {
            idle_timeout: self.limits.header_timeout / 2,
            ..self.limits
        };
        tokio::select! {
            result = &mut connection => Ok(result?),
            _ = self.activity.timed_out(closing_limits, protocol) => Ok(()),
        }
    }
}
