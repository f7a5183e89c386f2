//! One HTTP/2 connection. It is driven through h2 itself, since hyper's client hides the stream
//! limit and whether a failed request was processed.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::Bytes;
use h2::{Ping, PingPong, Reason, SendStream, client::SendRequest};
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{BodyError, Payload, ReplyBody, SendError, dial::Stream, pool::Failure};

/// What one stalled reader can leave in memory.
const STREAM_WINDOW: u32 = 512 * 1024;
/// More than all streams can fill, so that stalled ones never hold up the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
const MAX_STREAMS: usize = 1000;
const MAX_DISCARDED: usize = 64 << 20;
const MAX_FRAME: u32 = 128 * 1024;

pub struct Link {
    sender: SendRequest<Bytes>,
    streams: AtomicUsize,
    /// Shared with the task that drives the connection, which must not keep it open.
    state: Arc<State>,
    pub(super) generation: u64,
    /// Cancelled when a request that was meant for this very link had to take another.
    pub bypassed: CancellationToken,
}

#[derive(Default)]
struct State {
    is_closing: AtomicBool,
    is_silent: AtomicBool,
}

/// One stream's place on a link.
pub struct Place(Arc<Link>);

impl Link {
    pub(super) async fn open(
        stream: Stream,
        link_timeout: Duration,
        generation: u64,
    ) -> Result<Arc<Self>, SendError> {
        let (sender, mut connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_frame_size(MAX_FRAME)
            .max_concurrent_reset_streams(MAX_STREAMS)
            .max_local_error_reset_streams(None)
            .enable_push(false)
            .handshake(stream)
            .await
            .map_err(SendError::not_sent)?;
        let failed = |cause: &str| SendError::NotSent(format!("the HTTP/2 handshake {cause}"));
        let mut pings = connection.ping_pong().ok_or_else(|| failed("failed"))?;
        // The server's settings, with its stream limit, arrive before the first pong.
        tokio::select! {
            ended = &mut connection => return Err(ended.err().map_or_else(|| failed("was cut off"), SendError::not_sent)),
            pong = timeout(link_timeout, pings.ping(Ping::opaque())) => {
                pong.map_err(|_| failed("timed out"))?.map_err(SendError::not_sent)?;
            }
        }
        let state = Arc::new(State::default());
        let link = Arc::new(Self {
            sender,
            streams: AtomicUsize::new(0),
            state: state.clone(),
            generation,
            bypassed: CancellationToken::new(),
        });
        tokio::spawn(async move {
            tokio::select! {
                biased;
                _ = &mut connection => {}
                () = silence(pings, link_timeout) => {
                    tracing::warn!("closing a connection to the apiserver that has gone silent");
                    state.is_silent.store(true, Relaxed);
                }
            }
            state.is_closing.store(true, Relaxed);
        });
        Ok(link)
    }

    pub(super) fn is_closing(&self) -> bool {
        self.state.is_closing.load(Relaxed)
    }

    /// A place, if that leaves `spare` others free.
    pub(super) fn reserve(self: &Arc<Self>, spare: usize) -> Option<Place> {
        let limit = self
            .sender
            .current_max_send_streams()
            .min(MAX_STREAMS)
            .saturating_sub(spare)
            .max(1);
        (self.streams.load(Relaxed) < limit).then(|| self.place())
    }

    pub(super) fn place(self: &Arc<Self>) -> Place {
        self.streams.fetch_add(1, Relaxed);
        Place(self.clone())
    }

    pub(super) fn explain(&self, error: h2::Error) -> BodyError {
        if self.state.is_silent.load(Relaxed) {
            BodyError::Silent
        } else {
            BodyError::Http2(error)
        }
    }
}

/// Resolves within `link_timeout` of the link's last sign of life.
async fn silence(mut pings: PingPong, link_timeout: Duration) {
    loop {
        sleep(link_timeout / 2).await;
        if timeout(link_timeout * 2 / 5, pings.ping(Ping::opaque()))
            .await
            .is_err()
        {
            return;
        }
    }
}

impl Place {
    pub(super) fn link(&self) -> &Arc<Link> {
        &self.0
    }

    pub(super) async fn send(
        self,
        request: Request<()>,
        payload: Payload,
    ) -> Result<Response<ReplyBody>, Failure> {
        let link = &self.0;
        let (reply, mut stream) = match link
            .sender
            .clone()
            .send_request(request, payload.is_end_stream())
        {
            Ok(sent) => sent,
            Err(error) => {
                link.state.is_closing.store(true, Relaxed);
                return Err(Failure::Unprocessed(
                    SendError::not_sent(error),
                    Some(payload),
                ));
            }
        };
        let copy = payload.copy();
        if copy.is_none() {
            tokio::spawn(upload(payload, stream));
        } else if !payload.is_end_stream() {
            // A failure here shows in the reply.
            let _ = stream.send_data(payload.start, true);
        }
        match reply.await {
            Ok(reply) => Ok(reply.map(|body| ReplyBody::Http2(body, self))),
            // h2 reports a GOAWAY only to the streams that come after the last one it accepts.
            Err(error)
                if error.is_remote()
                    && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)) =>
            {
                link.state.is_closing.store(true, Relaxed);
                Err(Failure::Unprocessed(SendError::not_sent(error), copy))
            }
            Err(error) => Err(Failure::Final(SendError::unknown(link.explain(error)))),
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.0.streams.fetch_sub(1, Relaxed);
    }
}

/// Streams a body as fast as the apiserver takes it. A body that breaks off must not look whole.
async fn upload(mut payload: Payload, mut stream: SendStream<Bytes>) {
    let sent = async {
        while let Some(frame) = payload.frame().await {
            let mut data = frame.ok()?.into_data().unwrap_or_default();
            while !data.is_empty() {
                stream.reserve_capacity(data.len());
                let room = match stream.capacity() {
                    0 => poll_fn(|cx| stream.poll_capacity(cx)).await?.ok()?,
                    room => room,
                };
                stream
                    .send_data(data.split_to(room.min(data.len())), false)
                    .ok()?;
            }
        }
        stream.send_data(Bytes::new(), true).ok()
    };
    if sent.await.is_none() {
        stream.send_reset(Reason::CANCEL);
        // A caller that is cut off while it is still writing may never read the apiserver's refusal.
        let mut discarded = 0;
        while discarded < MAX_DISCARDED
            && let Some(Ok(frame)) = payload.frame().await
        {
            discarded += frame.data_ref().map_or(0, Bytes::len);
        }
    }
}
