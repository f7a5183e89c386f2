//! Stops hyper from refusing an oversized HTTP/1.1 request by itself.
//!
//! hyper answers such a request with an empty 414 or 431, and has no hook for that. So
//! [`InterceptedIo`] fails that one write, and `connection.rs` takes the socket back. It can then
//! parse the request again with room for more headers, or refuse it with a `Status`.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::activity::Activity;

/// A socket on which hyper's own 414 or 431 fails to be written. A handler's 414 or 431 passes.
pub struct InterceptedIo<S> {
    stream: S,
    /// Bytes that are read again before anything new from `stream`.
    unread: Bytes,
    /// hyper has tried to refuse a request for its size.
    has_intercepted: bool,
    activity: Arc<Activity>,
    /// How many requests have had the last byte of their reply written.
    answered: usize,
    /// The connection has been upgraded, or is closing, so its writes are no longer checked.
    has_left_http: bool,
}

impl<S> InterceptedIo<S> {
    /// Wraps `stream`. `activity` tells the handler's replies from hyper's own.
    pub fn new(stream: S, activity: Arc<Activity>) -> Self {
        Self {
            stream,
            unread: Bytes::new(),
            has_intercepted: false,
            activity,
            answered: 0,
            has_left_http: false,
        }
    }

    /// Whether a refusal has been intercepted since the last call.
    pub fn take_intercepted(&mut self) -> bool {
        std::mem::take(&mut self.has_intercepted)
    }

    /// Puts `bytes` back, to be read before anything new.
    pub fn unread(&mut self, bytes: Bytes) {
        self.unread = bytes;
    }

    /// Returns the socket.
    pub fn into_inner(self) -> S {
        self.stream
    }

    /// Fails if `written` is the start of hyper's own 414 or 431.
    fn check(&mut self, written: &[u8]) -> io::Result<()> {
        let is_from_handler = self.answered != self.activity.begun();
        if is_from_handler || self.has_left_http {
            return Ok(());
        }
        if written.starts_with(b"HTTP/1.1 414 ") || written.starts_with(b"HTTP/1.1 431 ") {
            self.has_intercepted = true;
            return Err(io::ErrorKind::InvalidData.into());
        }
        // Any other write outside a reply belongs to an upgrade, or is hyper's last before it closes.
        self.has_left_http = true;
        Ok(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for InterceptedIo<S> {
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

impl<S: AsyncWrite + Unpin> AsyncWrite for InterceptedIo<S> {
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
