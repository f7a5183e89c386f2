//! HTTP/1.1 requests whose URL or headers are too large for hyper.
//!
//! hyper answers those by itself, with an empty 414 or 431, and has no hook for that. So
//! [`Intercepted`] fails that one write, and the connection's owner takes the stream back. It can
//! then parse the request again with room for more headers, or [`refuse`] it with a `Status`.

use std::{
    io::{
        IoSlice, {self},
    },
    pin::Pin,
    sync::{Arc, LazyLock},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

use super::{
    activity::Activity,
    connection::{MAX_BUFFER, MAX_HEADERS},
};
use crate::{api::status, throttle::Throttle};

/// The most that `http::Uri` can hold, so a longer URL can be neither received nor sent on.
const MAX_URL: usize = 65_534;
/// The most that the apiserver takes before a request's body.
const MAX_DISCARDED: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Oversized {
    #[error(
        "the request's URL is longer than {MAX_URL} bytes, which is the most that the proxy can forward; shorten its selector"
    )]
    Url,
    #[error(
        "the request has more than {MAX_HEADERS} headers or {MAX_BUFFER} bytes of them, which is the most that the proxy forwards"
    )]
    Headers,
}

impl Oversized {
    pub(super) fn log(self) {
        static THROTTLE: LazyLock<Throttle> = LazyLock::new(Throttle::default);
        if let Some(suppressed) = THROTTLE.admit() {
            tracing::warn!(cause = %self, suppressed, "refused a request that is too large");
        }
    }
}

/// Whether the request line at the start of `head` is too long, even if its end has not arrived.
pub fn has_long_url(head: &[u8]) -> bool {
    let url = head.split(|byte| matches!(byte, b' ' | b'\n')).nth(1);
    url.is_some_and(|url| url.len() > MAX_URL)
}

/// Replies with a `Status`, and ends the connection.
pub async fn refuse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    cause: Oversized,
) -> io::Result<()> {
    cause.log();
    let code = match cause {
        Oversized::Url => StatusCode::URI_TOO_LONG,
        Oversized::Headers => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
    };
    let body = status::failure(code, &cause.to_string());
    let reply = format!(
        "HTTP/1.1 {code}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(reply.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with unread bytes resets the connection, and the client may then miss the reply.
    tokio::io::copy(&mut stream.take(MAX_DISCARDED), &mut tokio::io::sink()).await?;
    Ok(())
}

/// A stream that does not let hyper's own 414 or 431 through. One that a handler relays passes.
pub struct Intercepted<S> {
    pub stream: S,
    /// Read again before anything new from `stream`.
    pub unread: Bytes,
    /// hyper has tried to refuse a request for its size.
    pub is_oversized: bool,
    activity: Arc<Activity>,
    /// How many requests have had the last byte of their reply written.
    answered: usize,
    /// The connection has been upgraded, or is closing, so its bytes are not to be judged.
    has_left_http: bool,
}

impl<S> Intercepted<S> {
    pub fn new(stream: S, activity: Arc<Activity>) -> Self {
        Self {
            stream,
            unread: Bytes::new(),
            is_oversized: false,
            activity,
            answered: 0,
            has_left_http: false,
        }
    }

    fn check(&mut self, written: &[u8]) -> io::Result<()> {
        let is_from_handler = self.answered != self.activity.begun();
        if is_from_handler || self.has_left_http {
            return Ok(());
        }
        if written.starts_with(b"HTTP/1.1 414 ") || written.starts_with(b"HTTP/1.1 431 ") {
            self.is_oversized = true;
            return Err(io::ErrorKind::InvalidData.into());
        }
        self.has_left_http = true;
        Ok(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Intercepted<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            return Pin::new(&mut self.stream).poll_read(cx, buf);
        }
        let length = self.unread.len().min(buf.remaining());
        buf.put_slice(&self.unread.split_to(length));
        if self.unread.is_empty() {
            // Even an empty slice would keep the whole buffer alive.
            self.unread = Bytes::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Intercepted<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check(buf)?;
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let Some(first) = bufs.first() {
            self.check(first)?;
        }
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes only once it has written all that it holds.
        if self.activity.is_idle() {
            self.answered = self.activity.begun();
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
