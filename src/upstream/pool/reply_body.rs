//! The body of a reply from the apiserver.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use h2::RecvStream;
use http_body::{Body, Frame};
use hyper::body::Incoming;

use super::{
    h2_connection::{H2Connection, StreamSlot},
    inflated::InflatedBody,
};
use crate::{memory::Charge, upstream::error::BodyError};

/// A reply's body, which is read from the connection as it is polled.
pub enum ReplyBody {
    Http1(Incoming),
    /// Dropping the body resets the stream, and frees its slot on the connection.
    Http2(RecvStream, StreamSlot),
    Inflated(Box<InflatedBody>),
}

impl ReplyBody {
    /// The HTTP/2 connection that the body arrives on. `None` with HTTP/1.1.
    pub fn connection(&self) -> Option<&Arc<H2Connection>> {
        match self {
            Self::Http1(_) => None,
            Self::Http2(_, slot) => Some(slot.connection()),
            Self::Inflated(body) => body.gzipped.connection(),
        }
    }

    /// This gzipped body as plain bytes. `charge` is for the memory of the inflater.
    pub fn inflated(self, charge: Charge) -> Self {
        Self::Inflated(Box::new(InflatedBody::new(self, charge)))
    }
}

impl Body for ReplyBody {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        match self.get_mut() {
            Self::Http1(body) => Pin::new(body).poll_frame(cx).map_err(BodyError::from),
            Self::Http2(stream, slot) => {
                let connection = slot.connection();
                poll_h2_frame(stream, connection, cx).map_err(|error| connection.explain(error))
            }
            Self::Inflated(body) => body.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Http1(body) => body.is_end_stream(),
            Self::Http2(stream, _) => stream.is_end_stream(),
            Self::Inflated(_) => false,
        }
    }
}

fn poll_h2_frame(
    stream: &mut RecvStream,
    connection: &H2Connection,
    cx: &mut Context<'_>,
) -> Poll<Option<Result<Frame<Bytes>, h2::Error>>> {
    if let Some(data) = ready!(stream.poll_data(cx)) {
        let data = data?;
        // The window reopens only by what has been read, so a slow reader slows its sender.
        let _ = stream.flow_control().release_capacity(data.len());
        connection.count_received(data.len());
        return Poll::Ready(Some(Ok(Frame::data(data))));
    }
    match ready!(stream.poll_trailers(cx))? {
        Some(trailers) => Poll::Ready(Some(Ok(Frame::trailers(trailers)))),
        None => Poll::Ready(None),
    }
}
