//! The body of a reply to the caller.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

use super::{
    relay::{PolledFrame, Relay},
    thinning::ThinnedBody,
    watch_reuse::StreamReader,
};
use crate::upstream::BodyError;

/// The body of any reply that the proxy sends.
pub enum Body {
    /// All in memory.
    Whole(Bytes),
    /// Passed on as it arrives from the apiserver.
    Relayed(Box<Relay>),
    /// A watch that is served from a stream, which outlasts it.
    Stream(Box<StreamReader>),
    /// A watch whose events may be held.
    Thinned(Box<ThinnedBody>),
}

impl Body {
    /// The bytes, if they are all in memory.
    pub fn whole(&self) -> Option<&[u8]> {
        match self {
            Self::Whole(bytes) => Some(bytes),
            _ => None,
        }
    }
}

impl From<Relay> for Body {
    fn from(relay: Relay) -> Self {
        Self::Relayed(Box::new(relay))
    }
}

impl From<StreamReader> for Body {
    fn from(reader: StreamReader) -> Self {
        Self::Stream(Box::new(reader))
    }
}

impl From<ThinnedBody> for Body {
    fn from(watch: ThinnedBody) -> Self {
        Self::Thinned(Box::new(watch))
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> PolledFrame {
        match self.get_mut() {
            Self::Whole(bytes) if bytes.is_empty() => Poll::Ready(None),
            Self::Whole(bytes) => Poll::Ready(Some(Ok(Frame::data(std::mem::take(bytes))))),
            Self::Relayed(relay) => relay.poll_frame(cx),
            Self::Stream(reader) => reader.poll_frame(cx),
            Self::Thinned(watch) => watch.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_empty(),
            Self::Relayed(relay) => relay.is_end_stream(),
            Self::Stream(_) | Self::Thinned(_) => false,
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            _ => SizeHint::default(),
        }
    }
}
