//! The way to the engine: every call gets the time and the identity, and has its effects carried out.

use std::{sync::Arc, time::Instant};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::task::AbortHandle;

use super::{
    call::{self, Carrier},
    client::Client,
    clock::Clock,
    notices::Notices,
};
use crate::engine::{CallId, Effect, Engine, Get, News, TICK};

pub struct Driver {
    engine: Arc<Mutex<Engine>>,
    client: Client,
    clock: Clock,
    calls: Mutex<HashMap<CallId, (AbortHandle, Carrier)>>,
    notices: Notices,
}

impl Driver {
    pub fn start(engine: Arc<Mutex<Engine>>, client: Client) -> Arc<Self> {
        let (calls, notices) = Default::default();
        let driver = Arc::new(Self {
            engine,
            client,
            clock: Clock::start(),
            calls,
            notices,
        });
        tokio::spawn(driver.clone().keep_time());
        driver
    }

    pub fn enter<T>(self: &Arc<Self>, input: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        let (mut engine, now) = (self.engine.lock(), self.clock.now());
        engine.identity(self.client.upstream.credentials().identity(), now);
        let (result, effects) = (input(&mut engine, now), engine.effects());
        drop(engine);
        for effect in effects {
            match effect {
                Effect::Get(get) => self.spawn(get),
                Effect::Cancel(call) => {
                    _ = self
                        .calls
                        .lock()
                        .remove(&call)
                        .map(|(task, _)| task.abort())
                }
                Effect::Tell(notice) => self.notices.tell(notice, &self.client.telemetry),
            }
        }
        result
    }

    fn spawn(self: &Arc<Self>, get: Get) {
        let mut calls = self.calls.lock();
        let beside = get
            .beside
            .and_then(|other| calls.get(&other)?.1.get().cloned());
        let (id, driver, carrier) = (get.call, self.clone(), Carrier::default());
        let shared = carrier.clone();
        let task = tokio::spawn(async move {
            let report = |news: News<'_>| {
                driver.enter(|engine, now| {
                    engine.news(id, news, now);
                    engine.held_by(id)
                })
            };
            call::make(&driver.client, &get, beside, &shared, report).await;
        });
        calls.insert(id, (task.abort_handle(), carrier));
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            let usage = self.enter(|engine, now| {
                engine.tick(now);
                engine.usage()
            });
            self.notices.tell_of_losses(usage);
        }
    }
}
