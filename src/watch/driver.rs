//! The way to the engine: every call gets the time and the identity, and has its effects carried out.

use std::{
    sync::{Arc, OnceLock},
    time::Instant,
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    call::{self, Carrier},
    client::Client,
    clock::Clock,
    hand_back,
    notices::Notices,
};
use crate::{
    engine::{Call, CallId, Effect, Engine, Hold, News, TICK, Waited},
    upstream::Link,
};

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
    calls: Mutex<HashMap<CallId, (Running, Carrier)>>,
    puts: TaskTracker,
    notices: Notices,
}

impl Driver {
    pub fn start(engine: Arc<Mutex<Engine>>, client: Client) -> Arc<Self> {
        let (calls, puts, notices) = Default::default();
        let driver = Arc::new(Self {
            engine,
            client,
            clock: Clock::start(),
            calls,
            puts,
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
                Effect::Call(call) => self.spawn(call),
                Effect::Cancel(call) => match self.calls.lock().remove(&call) {
                    Some((Running::Own(task), _)) => task.abort(),
                    Some((Running::Stream(stop), _)) => stop.cancel(),
                    None => {}
                },
                Effect::Put(put) => _ = self.puts.spawn(hand_back::send(self.client.clone(), put)),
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
    pub fn adopt(&self, stream: CallId, stop: CancellationToken, link: Option<Arc<Link>>) {
        let carrier = link.map_or_else(OnceLock::new, OnceLock::from);
        self.calls
            .lock()
            .insert(stream, (Running::Stream(stop), carrier.into()));
    }

    /// Tells the engine of the exit at once. Returns once `serving` is over, and its writes are sent.
    pub async fn stop(self: &Arc<Self>, serving: impl Future) {
        self.enter(Engine::stop);
        serving.await;
        self.enter(Engine::stop);
        self.puts.close();
        self.puts.wait().await;
    }

    fn spawn(self: &Arc<Self>, call: Call) {
        let mut calls = self.calls.lock();
        let beside = call
            .beside
            .and_then(|other| calls.get(&other)?.1.get().cloned());
        let (id, driver, carrier) = (call.id, self.clone(), Carrier::default());
        let shared = carrier.clone();
        let task = tokio::spawn(async move {
            let report = |news: News<'_>| {
                driver.enter(|engine, now| {
                    engine.news(id, news, now);
                    engine.held_by(id)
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
