//! One accepted connection, from its handshake to its end.

use std::{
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
    time::timeout,
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{
    Handler, Hangup, Limits, Peer,
    activity::{Activity, Noticed, OpenBody, Stall},
    oversized::{
        Intercepted, Oversized, {self},
    },
};
use crate::memory::CappedIo;

/// Bounds a request's headers, and what is buffered for a slow reader.
pub(super) const MAX_BUFFER: usize = 128 * 1024;
/// For HTTP/1.1, where hyper's default is 100 and the apiserver has no limit. HTTP/2 counts 32 bytes
/// for each header, so there [`MAX_BUFFER`] allows about as many.
pub const MAX_HEADERS: usize = 4000;
const MAX_STREAMS: u32 = 1000;
/// What one stalled body can leave in memory. A client may send this much before it hears of less.
const STREAM_WINDOW: u32 = 65_535;
/// Stalled bodies never hold up another. It is twice what all can fill, since the window is given
/// back only in large steps.
const CONNECTION_WINDOW: u32 = 2 * MAX_STREAMS * STREAM_WINDOW;

pub async fn serve<H: Handler>(
    stream: TcpStream,
    tls: Option<Arc<rustls::ServerConfig>>,
    limits: Limits,
    activity: Arc<Activity>,
    goodbye: CancellationToken,
    handler: Arc<H>,
) -> Result<(), BoxError> {
    stream.set_nodelay(true)?;
    // Else the kernel keeps megabytes of each unread reply, and counts them against the container.
    #[cfg(target_os = "linux")]
    let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_BUFFER as u32);
    let peer = Peer {
        remote: stream.peer_addr()?,
        local: stream.local_addr()?,
    };
    let connection = Connection {
        limits,
        goodbye,
        activity,
    };
    let Some(tls) = tls else {
        return connection.speak(stream, false, peer, handler).await;
    };
    let stream = timeout(limits.header_timeout, TlsAcceptor::from(tls).accept(stream)).await??;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    connection.speak(stream, is_http2, peer, handler).await
}

struct Connection {
    limits: Limits,
    /// Cancelled to take no further request, by a shutdown or for this connection alone.
    goodbye: CancellationToken,
    activity: Arc<Activity>,
}

impl Connection {
    async fn speak<H: Handler>(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        is_http2: bool,
        peer: Peer,
        handler: Arc<H>,
    ) -> Result<(), BoxError> {
        let activity = self.activity.clone();
        let io = Noticed {
            stream,
            activity: activity.clone(),
        };
        let goodbye = Arc::new(self.goodbye.clone());
        let service = service_fn(move |request| {
            let (open, handler, goodbye) = (activity.begin(), handler.clone(), goodbye.clone());
            async move {
                let reply = handler.handle(request, peer).await;
                if let Some(&hangup) = reply.extensions().get::<Hangup>() {
                    if hangup == Hangup::Redial {
                        goodbye.cancel();
                    }
                    return Err(hangup.into_error());
                }
                Ok(reply.map(|body| OpenBody {
                    body,
                    request: open,
                }))
            }
        });
        if is_http2 {
            let connection = http2::Builder::new(TokioExecutor::new())
                .max_concurrent_streams(MAX_STREAMS)
                .initial_stream_window_size(STREAM_WINDOW)
                .initial_connection_window_size(CONNECTION_WINDOW)
                .max_pending_accept_reset_streams(MAX_STREAMS as usize)
                .max_header_list_size(MAX_BUFFER as u32)
                .max_send_buf_size(MAX_BUFFER)
                .serve_connection(TokioIo::new(io), service);
            let driven = self.drive(connection, false, |connection| {
                connection.graceful_shutdown()
            });
            tokio::select! {
                // Before the stream's reset can be written, which a client would take differently.
                biased;
                () = self.activity.severed.cancelled() => Err("a reply broke off".into()),
                ended = driven => ended,
            }
        } else {
            self.speak_http1(io, service).await
        }
    }

    async fn speak_http1<S, B>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        mut service: S,
    ) -> Result<(), BoxError>
    where
        S: Service<Request<Incoming>, Response = Response<B>, Error = h2::Error> + Unpin,
        B: http_body::Body<Error = BoxError> + 'static,
    {
        // In this order, since `Intercepted` goes by hyper's flushes and `CappedIo` adds its own.
        let mut stream = Intercepted::new(CappedIo(stream), self.activity.clone());
        let mut builder = http1::Builder::new();
        builder.header_read_timeout(None).max_buf_size(MAX_BUFFER);
        // With room for more headers hyper allocates it anew for each request, so a connection
        // gets that only once it has needed it.
        let mut has_more_room = false;
        let cause = loop {
            let mut connection = builder
                .serve_connection(TokioIo::new(stream), service)
                .with_upgrades();
            let ended = self
                .drive(&mut connection, true, |connection| {
                    Pin::new(&mut **connection.get_mut()).graceful_shutdown()
                })
                .await;
            // An upgrade has taken the stream away.
            let Some(parts) = connection.into_parts() else {
                return ended;
            };
            stream = parts.io.into_inner();
            service = parts.service;
            if !std::mem::take(&mut stream.is_oversized) {
                return ended;
            }
            if oversized::has_long_url(&parts.read_buf) {
                break Oversized::Url;
            }
            if has_more_room {
                break Oversized::Headers;
            }
            has_more_room = true;
            builder.max_headers(MAX_HEADERS);
            stream.unread = parts.read_buf;
        };
        let refused = oversized::refuse(stream.stream, cause);
        Ok(timeout(self.limits.header_timeout, refused).await??)
    }

    async fn drive<C: Future<Output = hyper::Result<()>>>(
        &self,
        connection: C,
        is_http1: bool,
        close: fn(Pin<&mut C>),
    ) -> Result<(), BoxError> {
        let mut connection = pin!(connection);
        tokio::select! {
            biased;
            ended = &mut connection => return Ok(ended?),
            () = self.goodbye.cancelled() => {}
            stall = self.activity.stalled(self.limits, is_http1) => {
                if let Stall::SlowHeaders = stall {
                    return Err("the request's headers took too long".into());
                }
            }
        }
        close(connection.as_mut());
        // A request that crossed the goodbye is still served; a client that ignores it is cut off.
        let last_call = Limits {
            idle_timeout: self.limits.header_timeout / 2,
            ..self.limits
        };
        tokio::select! {
            ended = &mut connection => Ok(ended?),
            _ = self.activity.stalled(last_call, is_http1) => Ok(()),
        }
    }
}
