//! Watches that go silent for good on a connection that stays healthy.

use std::future::pending;
use std::sync::Arc;

use futures_util::stream;
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio::sync::watch;

use super::relay::Relay;
use super::server::Body;

/// Where in its stream a watch goes silent.
#[derive(Clone, Copy, Debug)]
pub enum Hang {
    BetweenEvents,
    /// After the first half of the next bytes.
    WithinEvent,
}

/// Takes the place of any other interceptor of its relay.
pub struct HangingWatches(Arc<watch::Sender<Hang>>);

impl HangingWatches {
    /// Only watches that are opened after this can hang.
    pub fn on(relay: &Relay) -> Self {
        Self::of("", relay)
    }

    /// Only those whose path ends in `resource`.
    pub fn of(resource: &'static str, relay: &Relay) -> Self {
        let orders = Arc::new(watch::Sender::new(Hang::BetweenEvents));
        let shared = orders.clone();
        relay.intercept(move |call, upstream| {
            let orders = shared.subscribe();
            async move {
                let is_watch = call.is_watch() && call.path().ends_with(resource);
                let response = upstream.forward(call).await?;
                if is_watch {
                    Ok(response.map(|body| hang_on_order(body, orders)))
                } else {
                    Ok(response)
                }
            }
        });
        Self(orders)
    }

    /// Every open watch, the operator's too, gets no further event and no end. New ones work.
    pub fn hang(&self, hang: Hang) {
        self.0.send_replace(hang);
    }
}

fn hang_on_order(body: Body, orders: watch::Receiver<Hang>) -> Body {
    let frames = stream::unfold(Some((body, orders)), |flowing| async move {
        let Some((mut body, orders)) = flowing else {
            return pending().await;
        };
        let frame = body.frame().await;
        if !orders.has_changed().ok()? {
            return Some((frame?, Some((body, orders))));
        }
        let hang = *orders.borrow();
        match (hang, frame) {
            (Hang::WithinEvent, Some(Ok(frame))) => {
                let data = frame.into_data().unwrap_or_default();
                Some((Ok(Frame::data(data.slice(..data.len() / 2))), None))
            }
            _ => pending().await,
        }
    });
    StreamBody::new(frames).boxed_unsync()
}
