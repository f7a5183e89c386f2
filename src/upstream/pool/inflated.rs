//! A gzipped reply that is inflated as it is read.

use std::{
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use http_body::{Body, Frame};

use super::reply_body::ReplyBody;
use crate::{api::gzip::Inflater, memory::Charge, upstream::error::BodyError};

/// It inflates only what its reader takes, so a slow reader still slows the sender.
pub struct InflatedBody {
    pub(super) gzipped: ReplyBody,
    inflater: Inflater,
    /// The rest of the last frame.
    input: Bytes,
    _charge: Charge,
}

impl InflatedBody {
    /// `charge` is for the memory of the inflater.
    pub(super) fn new(gzipped: ReplyBody, charge: Charge) -> Self {
        Self {
            gzipped,
            inflater: Inflater::default(),
            input: Bytes::new(),
            _charge: charge,
        }
    }

    pub(super) fn poll_frame(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        loop {
            let plain = self.inflater.pull(&mut self.input);
            let plain = plain.map_err(|_| BodyError::BrokenGzip)?;
            if !plain.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(Bytes::copy_from_slice(plain)))));
            }
            match ready!(Pin::new(&mut self.gzipped).poll_frame(cx)) {
                Some(Ok(frame)) if frame.is_data() => {
                    self.input = frame.into_data().unwrap_or_default();
                }
                end => return Poll::Ready(end),
            }
        }
    }
}
