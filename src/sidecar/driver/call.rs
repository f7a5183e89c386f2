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
    engine::{Call, CallError, LinkId, News},
    memory::{Charge, Use},
    upstream::{BodyError, Link},
};

/// The connection that a call's reply arrives on, once it does.
pub type Carrier = Arc<OnceLock<Arc<Link>>>;

pub fn link_id(link: &Arc<Link>) -> LinkId {
    LinkId(Arc::as_ptr(link).addr())
}

/// `tell` gives the memory that the engine then keeps of the reply.
pub async fn make(
    client: &Client,
    call: &Call,
    beside: Option<Arc<Link>>,
    carrier: &Carrier,
    tell: impl Fn(News<'_>) -> usize,
) {
    let report = |news: News<'_>| _ = tell(news);
    let sent = match &call.body {
        Some(body) => client.post(&call.target, body.clone()).await,
        None => client.get(&call.target, call.accept, beside.as_ref()).await,
    };
    let (head, mut body) = match sent {
        _ if beside.is_some_and(|link| link.bypassed.is_cancelled()) => {
            return report(News::LinkClosing);
        }
        Ok(reply) => reply.into_parts(),
        Err(error) if !error.was_sent() => {
            return report(News::Failed(CallError::Unreachable(error.to_string())));
        }
        Err(error) => return report(News::Failed(CallError::Cut(error.to_string()))),
    };
    let link = body.link().map(|link| carrier.get_or_init(|| link.clone()));
    let id = link.map(link_id);
    if head.status == StatusCode::FORBIDDEN {
        client.learn_account(&mut body).await;
    }
    report(News::Head {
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
                report(News::LinkClosing);
                continue;
            }
        };
        match frame.map(|frame| frame.map(|frame| frame.into_data().unwrap_or_default())) {
            Some(Ok(data)) => {
                length += data.len();
                // Waiting for room would leave the watch behind while it still vouches.
                if !charge.cover(tell(News::Data(&data))) {
                    return report(News::Failed(CallError::Incomplete));
                }
            }
            Some(Err(BodyError::Silent)) => return report(News::Failed(CallError::Silent)),
            Some(Err(error)) => return report(News::Failed(CallError::Cut(error.to_string()))),
            None => {
                client.count_reply(&call.method(), &call.target, length);
                return report(News::End);
            }
        }
    }
}
