//! One request over HTTP/2.

use std::future::poll_fn;

use bytes::Bytes;
use h2::{Reason, SendStream};
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;

use super::{
    failure::SendFailure, h2_connection::StreamSlot, payload::RequestBody, reply_body::ReplyBody,
};
use crate::upstream::error::SendError;

/// How much more of a caller's body is read after its upload has failed.
const MAX_DISCARDED_BYTES: usize = 64 << 20;

/// Why a streamed body did not reach the apiserver whole.
#[derive(Debug, thiserror::Error)]
enum UploadError {
    #[error("the caller's body broke off")]
    Caller(#[from] hyper::Error),
    #[error("the stream failed")]
    Stream(#[from] h2::Error),
    #[error("the stream takes no more data")]
    StreamClosed,
}

/// Sends a request on the stream that `slot` has reserved, and waits for the head of its reply.
pub async fn send(
    mut slot: StreamSlot,
    request: Request<()>,
    payload: RequestBody,
) -> Result<Response<ReplyBody>, SendFailure> {
    let connection = slot.connection();
    let is_empty = payload.is_end_stream();
    let (reply, mut stream) = match connection.sender().send_request(request, is_empty) {
        Ok(started) => started,
        Err(error) => {
            connection.note_request_refused();
            return Err(SendFailure::Unprocessed {
                error: SendError::not_sent(error),
                payload: Some(payload),
            });
        }
    };
    let payload_for_retry = payload.try_clone();
    if payload.rest.is_some() {
        tokio::spawn(upload(payload, stream));
    } else if !is_empty {
        // A failure here shows in the reply.
        let _ = stream.send_data(payload.start, true);
    }
    match reply.await {
        Ok(mut reply) => {
            slot.opened(reply.body_mut());
            Ok(reply.map(|body| ReplyBody::Http2(body, slot)))
        }
        Err(error) if proves_unprocessed(&error) => {
            connection.note_request_refused();
            Err(SendFailure::Unprocessed {
                error: SendError::not_sent(error),
                payload: payload_for_retry,
            })
        }
        Err(error) => {
            let error = SendError::unknown(connection.explain(error));
            Err(SendFailure::MaybeProcessed(error))
        }
    }
}

/// Whether the server has said that it did not process the request.
fn proves_unprocessed(error: &h2::Error) -> bool {
    // h2 reports a GOAWAY only to the streams that come after the last one that the server accepts.
    error.is_remote() && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM))
}

/// Streams a body as fast as the apiserver takes it.
async fn upload(mut payload: RequestBody, mut stream: SendStream<Bytes>) {
    if send_body(&mut payload, &mut stream).await.is_ok() {
        return;
    }
    // A body that breaks off must not look whole.
    stream.send_reset(Reason::CANCEL);
    // A caller that is cut off while it is still writing may never read the apiserver's refusal.
    let mut discarded = 0;
    while discarded < MAX_DISCARDED_BYTES
        && let Some(Ok(frame)) = payload.frame().await
    {
        discarded += frame.data_ref().map_or(0, Bytes::len);
    }
}

async fn send_body(
    payload: &mut RequestBody,
    stream: &mut SendStream<Bytes>,
) -> Result<(), UploadError> {
    while let Some(frame) = payload.frame().await {
        let mut data = frame?.into_data().unwrap_or_default();
        while !data.is_empty() {
            let capacity = wait_for_capacity(stream, data.len()).await?;
            stream.send_data(data.split_to(capacity.min(data.len())), false)?;
        }
    }
    stream.send_data(Bytes::new(), true)?;
    Ok(())
}

/// Asks to send `wanted` bytes, and returns how many the server's window takes.
async fn wait_for_capacity(
    stream: &mut SendStream<Bytes>,
    wanted: usize,
) -> Result<usize, UploadError> {
    stream.reserve_capacity(wanted);
    let available = stream.capacity();
    if available > 0 {
        return Ok(available);
    }
    match poll_fn(|cx| stream.poll_capacity(cx)).await {
        Some(capacity) => Ok(capacity?),
        None => Err(UploadError::StreamClosed),
    }
}
