//! Tells an idle connection from one that dawdles over its headers.
//!
//! hyper's own header timeout also closes idle connections, and a client that reuses one at that
//! moment sees its request fail.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use http_body::{Body, Frame, SizeHint};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{Limits, Severed};

#[derive(Default)]
pub struct Activity {
    begun: AtomicUsize,
    ended: AtomicUsize,
    /// Bytes have arrived that are not a request yet.
    unclaimed_bytes: AtomicBool,
    /// Cancelled when a reply's body fails with [`Severed`].
    pub severed: CancellationToken,
}

pub enum Stall {
    SlowHeaders,
    Idle,
}

/// Marks a request as open until it is dropped.
pub struct OpenRequest(Arc<Activity>);

impl Activity {
    pub fn begin(self: &Arc<Self>) -> OpenRequest {
        self.begun.fetch_add(1, Relaxed);
        OpenRequest(self.clone())
    }

    /// How many requests the connection has had.
    pub fn begun(&self) -> usize {
        self.begun.load(Relaxed)
    }

    pub fn is_idle(&self) -> bool {
        self.begun.load(Relaxed) == self.ended.load(Relaxed)
    }

    /// Resolves when the connection has outstayed a limit. HTTP/2 has chatter between requests,
    /// so there `bytes_start_a_request` is false.
    pub async fn stalled(&self, limits: Limits, bytes_start_a_request: bool) -> Stall {
        let tick = limits.header_timeout / 2;
        let (mut seen, mut idle, mut waiting) = (0, Duration::ZERO, Duration::ZERO);
        loop {
            tokio::time::sleep(tick).await;
            let begun = self.begun.load(Relaxed);
            if begun != seen || !self.is_idle() {
                (seen, idle, waiting) = (begun, Duration::ZERO, Duration::ZERO);
                continue;
            }
            idle += tick;
            if begun == 0 || bytes_start_a_request && self.unclaimed_bytes.load(Relaxed) {
                waiting += tick;
            }
            // A later request may have begun just before the first tick that saw it.
            let allowed = if begun == 0 { tick } else { 2 * tick };
            if waiting > allowed {
                return if begun == 0 && !bytes_start_a_request {
                    Stall::Idle
                } else {
                    Stall::SlowHeaders
                };
            }
            if idle >= limits.idle_timeout {
                return Stall::Idle;
            }
        }
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        self.0.ended.fetch_add(1, Relaxed);
        self.0.unclaimed_bytes.store(false, Relaxed);
    }
}

/// A reply's body, whose request stays open for as long as it does.
pub struct OpenBody<B> {
    pub body: B,
    pub request: OpenRequest,
}

impl<B: Body<Error: Into<BoxError>> + Unpin> Body for OpenBody<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        Pin::new(&mut self.body).poll_frame(cx).map_err(|error| {
            let error: BoxError = error.into();
            if error.is::<Severed>() {
                self.request.0.severed.cancel();
            }
            error
        })
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// A stream that reports arriving bytes.
pub struct Noticed<S> {
    pub stream: S,
    pub activity: Arc<Activity>,
}

impl<S: AsyncRead + Unpin> AsyncRead for Noticed<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let result = Pin::new(&mut self.stream).poll_read(cx, buf);
        if result.is_ready() {
            self.activity.unclaimed_bytes.store(true, Relaxed);
        }
        result
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Noticed<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
