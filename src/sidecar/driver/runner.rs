//! The way to the engine: every call gets the time and the identity, and has its effects carried out.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{sync::Notify, task::AbortHandle, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    call::{
        Carrier, {self},
    },
    client::Client,
    clock::Clock,
    hand_back,
    notices::Notices,
};
use crate::{
    engine::{Effect, Engine, HandBack, Hold, OwnReply, OwnRequest, RequestId, TICK, Waited},
    throttle::Throttle,
    upstream::H2Connection,
};

const HAND_BACK_WAIT: Duration = Duration::from_millis(500);

/// How to end a call.
enum Running {
    Own(AbortHandle),
    /// It may have a reader, who must get whole events.
    Stream(CancellationToken),
}

pub struct Driver {
    engine: Arc<Mutex<Engine>>,
    client: Client,
    clock: Clock,
    calls: Mutex<HashMap<RequestId, (Running, Carrier)>>,
    /// Wakes those who wait for a try at a hand-back to end.
    handed_back: Notify,
    hand_back_warnings: Throttle,
    notices: Notices,
}

impl Driver {
    pub fn start(engine: Arc<Mutex<Engine>>, client: Client) -> Arc<Self> {
        let (calls, handed_back, hand_back_warnings, notices) = Default::default();
        let driver = Arc::new(Self {
            engine,
            client,
            clock: Clock::start(),
            calls,
            handed_back,
            hand_back_warnings,
            notices,
        });
        tokio::spawn(driver.clone().keep_time());
        driver
    }

    pub fn enter<T>(self: &Arc<Self>, input: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        let (mut engine, now) = (self.engine.lock(), self.clock.now());
        engine.identity(self.client.upstream.credentials().identity(), now);
        engine.lost_connections(self.client.upstream.lost_connections(), now);
        let (result, effects) = (input(&mut engine, now), engine.effects());
        drop(engine);
        for effect in effects {
            match effect {
                Effect::Send(call) => self.spawn(call),
                Effect::Cancel(call) => match self.calls.lock().remove(&call) {
                    Some((Running::Own(task), _)) => task.abort(),
                    Some((Running::Stream(stop), _)) => stop.cancel(),
                    None => {}
                },
                Effect::HandBack(hand_back) => self.hand_back(hand_back),
                Effect::Tell(notice) => self.notices.tell(notice, &self.client.telemetry),
            }
        }
        result
    }

    /// Waits until a held answer's watch has had the time to show a change.
    pub async fn wait(&self, hold: &Hold) -> Waited {
        let link = match self.calls.lock().get(&hold.watch) {
            Some((_, carrier)) => carrier.get().cloned(),
            None => return Waited::Lagging,
        };
        if let Some(limit) = hold.health_check
            && timeout(limit, self.client.is_healthy(link.as_ref())).await != Ok(true)
        {
            return Waited::Lagging;
        }
        let Some(link) = link else {
            // HTTP/1.1 has no pings, but there a watch has its connection to itself.
            tokio::time::sleep(hold.latency).await;
            return Waited::Drained;
        };
        if link.pings.drain(hold.latency).await {
            Waited::Drained
        } else {
            Waited::Lagging
        }
    }

    /// Lets the engine end a stream, and check on its connection.
    pub fn adopt(
        &self,
        stream: RequestId,
        stop: CancellationToken,
        link: Option<Arc<H2Connection>>,
    ) {
        let carrier = link.map_or_else(OnceLock::new, OnceLock::from);
        self.calls
            .lock()
            .insert(stream, (Running::Stream(stop), carrier.into()));
    }

    /// Tells the engine of the exit at once. Returns once `serving` is over, and no Lease is stretched.
    pub async fn stop(self: &Arc<Self>, serving: impl Future) {
        self.enter(Engine::stop);
        serving.await;
        self.enter(Engine::stop);
        while self.enter(|engine, _| engine.has_stretched_leases()) {
            _ = timeout(TICK, self.handed_back.notified()).await;
        }
    }

    /// Returns when a try at a hand-back has ended, or after a time that an election can spare.
    pub async fn wait_for_hand_back(&self) {
        _ = timeout(HAND_BACK_WAIT, self.handed_back.notified()).await;
    }

    fn hand_back(self: &Arc<Self>, hand_back: Box<HandBack>) {
        let driver = self.clone();
        tokio::spawn(async move {
            let is_done =
                hand_back::try_once(&driver.client, &hand_back, &driver.hand_back_warnings).await;
            driver.enter(|engine, now| engine.tried_hand_back(&hand_back, is_done, now));
            driver.handed_back.notify_waiters();
        });
    }

    fn spawn(self: &Arc<Self>, call: OwnRequest) {
        let mut calls = self.calls.lock();
        let beside = call
            .beside
            .and_then(|other| calls.get(&other)?.1.get().cloned());
        let (id, driver, carrier) = (call.id, self.clone(), Carrier::default());
        let shared = carrier.clone();
        let task = tokio::spawn(async move {
            let report = |news: OwnReply<'_>| {
                driver.enter(|engine, now| {
                    engine.own_reply(id, news, now);
                    engine.bytes_buffered_for(id)
                })
            };
            call::make(&driver.client, &call, beside, &shared, report).await;
        });
        calls.insert(id, (Running::Own(task.abort_handle()), carrier));
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            let usage = self.enter(|engine, now| {
                engine.tick(now);
                engine.usage()
            });
            self.notices.tell_of_losses(usage);
            self.client.telemetry.tick();
        }
    }
}
