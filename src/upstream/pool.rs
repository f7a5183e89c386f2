//! The connections of one identity. It dials again instead of waiting at the stream limit.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use http::{Request, Response};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{
    Payload, ReplyBody, SendError,
    dial::{Dialer, Identity, Protocol},
    failure::Failure,
    http1, http2,
    lane::{Expected, Lane},
    link::{H2Connection, Place},
};

/// A server that keeps sending requests away must not keep the caller waiting for ever.
const MAX_SENDS: usize = 16;
/// Far longer than a handshake, and far shorter than the time that a leader has to renew its lease.
const SLOW_DIAL: Duration = Duration::from_secs(2);

enum Carrier {
    Http1(http1::Connection),
    Http2(Place),
}

pub struct Pool {
    dialer: Arc<Dialer>,
    identity: Identity,
    spare_streams: usize,
    links: Mutex<Vec<Arc<H2Connection>>>,
    idle: http1::Idle,
    /// HTTP/1.1 needs a connection for each request, so those are dialled side by side.
    speaks_http1: AtomicBool,
    /// Held while dialling. It keeps the last failure, which then answers all who were waiting.
    dialling: tokio::sync::Mutex<Option<(Instant, SendError)>>,
}

impl Pool {
    pub fn new(dialer: Arc<Dialer>, identity: Identity, spare_streams: usize) -> Self {
        Self {
            dialer,
            identity,
            spare_streams,
            links: Mutex::default(),
            idle: http1::Idle::default(),
            speaks_http1: AtomicBool::new(false),
            dialling: tokio::sync::Mutex::default(),
        }
    }

    fn speaks_http1(&self) -> bool {
        self.speaks_http1.load(Relaxed)
    }

    pub async fn send(
        &self,
        request: impl Fn() -> Request<()>,
        mut payload: Payload,
        expected: Expected,
    ) -> Result<Response<ReplyBody>, SendError> {
        let mut sends = 0;
        loop {
            sends += 1;
            let (lane, mut charge) = Lane::choose(expected, &payload);
            let carrier = match self.free_carrier(|other| other == lane) {
                Some(carrier) => carrier,
                None => Box::pin(self.new_or_other_carrier(lane)).await?,
            };
            let sent = match carrier {
                Carrier::Http1(connection) => {
                    drop(charge);
                    Box::pin(connection.send(request(), payload, Some(&self.idle))).await
                }
                Carrier::Http2(mut place) => {
                    if place.link().lane != lane {
                        charge.record(place.link().lane.window as usize);
                    }
                    place.charge = Some(charge);
                    http2::send(place, request(), payload).await
                }
            };
            match sent {
                Err(Failure::Unprocessed(_, Some(again))) if sends < MAX_SENDS => payload = again,
                sent => return sent.map_err(Failure::into_error),
            }
        }
    }

    /// Uses the link's spare stream, or any other connection once that link is closing.
    pub async fn send_over(
        &self,
        link: &Arc<H2Connection>,
        request: impl Fn() -> Request<()>,
    ) -> Result<Response<ReplyBody>, SendError> {
        if self.dialer.credentials.speaks_for_us(link.generation) {
            match http2::send(link.place(), request(), Payload::default()).await {
                Err(Failure::Unprocessed(..)) => {}
                sent => return sent.map_err(Failure::into_error),
            }
        }
        link.bypassed.cancel();
        self.send(request, Payload::default(), Expected::Own).await
    }

    /// An upgrade needs HTTP/1.1, and keeps its connection.
    pub async fn upgrade(
        &self,
        request: Request<()>,
        payload: Payload,
    ) -> Result<Response<ReplyBody>, SendError> {
        let open = |generation| async move {
            let (stream, _) = self.dialer.dial(self.identity, Protocol::Http1).await?;
            http1::Connection::open(stream, generation, &self.dialer.losses).await
        };
        let connection = self.as_ourselves(open).await?;
        connection
            .send(request, payload, None)
            .await
            .map_err(Failure::into_error)
    }

    fn free_carrier(&self, suits: impl Fn(Lane) -> bool) -> Option<Carrier> {
        let generation = self.dialer.credentials.generation();
        let mut links = self.links.lock();
        links.retain(|link| !link.is_closing() && link.generation == generation);
        let place = links
            .iter()
            .filter(|link| suits(link.lane))
            .find_map(|link| link.reserve(self.spare_streams));
        place
            .map(Carrier::Http2)
            .or_else(|| self.idle.take(generation).map(Carrier::Http1))
    }

    /// A server may keep its connections and take no more, as while it drains. Directly, the
    /// request would have gone on one that is open.
    async fn new_or_other_carrier(&self, lane: Lane) -> Result<Carrier, SendError> {
        let mut dialling = pin!(self.new_carrier(lane));
        let is_alike = |other: Lane| other.has_large_bodies == lane.has_large_bodies;
        let dialled = match timeout(SLOW_DIAL, &mut dialling).await {
            Ok(dialled) => dialled,
            Err(_) => match self.free_carrier(is_alike) {
                Some(carrier) => Ok(carrier),
                None => dialling.await,
            },
        };
        dialled.or_else(|error| self.free_carrier(|_| true).ok_or(error))
    }

    async fn new_carrier(&self, lane: Lane) -> Result<Carrier, SendError> {
        if !self.speaks_http1() {
            let asked = Instant::now();
            let mut last_failure = self.dialling.lock().await;
            if let Some(carrier) = self.free_carrier(|other| other == lane) {
                return Ok(carrier);
            }
            if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at >= asked) {
                return Err(error.clone());
            }
            if !self.speaks_http1() {
                return self
                    .dial(lane)
                    .await
                    .inspect_err(|error| *last_failure = Some((Instant::now(), error.clone())));
            }
        }
        self.dial(lane).await
    }

    /// Opens again if the client certificate became another identity's in the meantime.
    async fn as_ourselves<T, F: Future<Output = Result<T, SendError>>>(
        &self,
        open: impl Fn(u64) -> F,
    ) -> Result<T, SendError> {
        loop {
            let generation = self.dialer.credentials.generation();
            let opened = open(generation).await?;
            if self.dialer.credentials.speaks_for_us(generation) {
                return Ok(opened);
            }
        }
    }

    async fn dial(&self, lane: Lane) -> Result<Carrier, SendError> {
        self.as_ourselves(|generation| self.open(generation, lane))
            .await
    }

    async fn open(&self, generation: u64, lane: Lane) -> Result<Carrier, SendError> {
        let (stream, protocol) = self.dialer.dial(self.identity, Protocol::Http2).await?;
        self.speaks_http1
            .store(protocol == Protocol::Http1, Relaxed);
        if protocol == Protocol::Http1 {
            return http1::Connection::open(stream, generation, &self.dialer.losses)
                .await
                .map(Carrier::Http1);
        }
        let link = H2Connection::open(stream, &self.dialer, generation, lane).await?;
        self.links.lock().push(link.clone());
        Ok(Carrier::Http2(link.place()))
    }
}
