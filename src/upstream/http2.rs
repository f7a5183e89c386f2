//! One request over HTTP/2.

use std::future::poll_fn;

use bytes::Bytes;
use h2::{Reason, SendStream};
use http::{Request, Response};
use http_body::Body;
use http_body_util::BodyExt;

use super::{Payload, ReplyBody, SendError, failure::Failure, link::Place};

const MAX_DISCARDED: usize = 64 << 20;

pub async fn send(
    place: Place,
    request: Request<()>,
    payload: Payload,
) -> Result<Response<ReplyBody>, Failure> {
    let link = place.link();
    let (reply, mut stream) = match link.sender().send_request(request, payload.is_end_stream()) {
        Ok(sent) => sent,
        Err(error) => {
            link.take_no_more();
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
        Ok(reply) => Ok(reply.map(|body| ReplyBody::Http2(body, place))),
        // h2 reports a GOAWAY only to the streams that come after the last one it accepts.
        Err(error)
            if error.is_remote()
                && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)) =>
        {
            link.take_no_more();
            Err(Failure::Unprocessed(SendError::not_sent(error), copy))
        }
        Err(error) => Err(Failure::Final(SendError::unknown(link.explain(error)))),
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
