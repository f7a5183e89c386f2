//! Making one of the engine's requests, and reporting what comes of it.

use std::{
    future::pending,
    pin::pin,
    sync::{Arc, OnceLock},
};

use futures_util::FutureExt;
use http::StatusCode;
use http_body_util::BodyExt;

use super::client::Client;
use crate::{
    engine::{ConnectionId, OwnReply, OwnRequest, OwnRequestError},
    memory::{Charge, Use},
    upstream::{BodyError, H2Connection},
};

/// The connection that a call's reply arrives on, once it does.
pub type Carrier = Arc<OnceLock<Arc<H2Connection>>>;

pub fn link_id(link: &Arc<H2Connection>) -> ConnectionId {
    ConnectionId(Arc::as_ptr(link).addr())
}

/// `tell` gives the memory that the engine then keeps of the reply.
pub async fn make(
    client: &Client,
    call: &OwnRequest,
    beside: Option<Arc<H2Connection>>,
    carrier: &Carrier,
    tell: impl Fn(OwnReply<'_>) -> usize,
) {
    let report = |news: OwnReply<'_>| _ = tell(news);
    let sent = match &call.body {
        Some(body) => client.post(&call.target, body.clone()).await,
        None => client.get(&call.target, call.accept, beside.as_ref()).await,
    };
    let (head, mut body) = match sent {
        _ if beside.is_some_and(|link| link.bypassed.is_cancelled()) => {
            return report(OwnReply::ConnectionClosing);
        }
        Ok(reply) => reply.into_parts(),
        Err(error) if !error.was_sent() => {
            return report(OwnReply::Failed(OwnRequestError::Unreachable(
                error.to_string(),
            )));
        }
        Err(error) => return report(OwnReply::Failed(OwnRequestError::Cut(error.to_string()))),
    };
    let link = body.link().map(|link| carrier.get_or_init(|| link.clone()));
    let id = link.map(link_id);
    if head.status == StatusCode::FORBIDDEN {
        client.learn_account(&mut body).await;
    }
    report(OwnReply::Head {
        code: head.status,
        headers: &head.headers,
        link: id,
    });
    let closing = async {
        match link {
            Some(link) => link.bypassed.cancelled().await,
            None => pending().await,
        }
    };
    let (mut closing, mut length) = (pin!(closing.fuse()), 0);
    let mut charge = Charge::new(Use::OwnItem);
    loop {
        let frame = tokio::select! {
            biased;
            frame = body.frame() => frame,
            () = &mut closing => {
                report(OwnReply::ConnectionClosing);
                continue;
            }
        };
        match frame.map(|frame| frame.map(|frame| frame.into_data().unwrap_or_default())) {
            Some(Ok(data)) => {
                length += data.len();
                // Waiting for room would leave the watch behind while it still vouches.
                if !charge.cover(tell(OwnReply::Data(&data))) {
                    return report(OwnReply::Failed(OwnRequestError::Incomplete));
                }
            }
            Some(Err(BodyError::Silent)) => {
                return report(OwnReply::Failed(OwnRequestError::Silent));
            }
            Some(Err(error)) => {
                return report(OwnReply::Failed(OwnRequestError::Cut(error.to_string())));
            }
            None => {
                client.count_reply(&call.method(), &call.target, length);
                return report(OwnReply::End);
            }
        }
    }
}
