//! The way to the engine: each call gets the time, and has its effects carried out.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::AbortHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    client::Client,
    clock::Clock,
    hand_back,
    notices::NoticeLog,
    own_request::{self, ReplyConnection},
};
use crate::{
    engine::{Effect, Engine, HandBack, Hold, OwnReply, OwnRequest, RequestId, TICK, Waited},
    throttle::Throttle,
    upstream::H2Connection,
};

/// The longest that a request waits for a hand-back, which is a time that an election can spare.
const HAND_BACK_WAIT: Duration = Duration::from_millis(500);

/// An own request or a stream, which runs until the engine cancels it.
struct Running {
    canceller: Canceller,
    connection: ReplyConnection,
}

/// How to end a [`Running`] request.
enum Canceller {
    /// An own request's task is aborted.
    OwnRequest(AbortHandle),
    /// A stream is asked to stop, since it may have a reader that must get whole events.
    Stream(CancellationToken),
}

/// Runs the engine: supplies its inputs, and carries out its effects.
pub struct Driver {
    engine: Arc<Mutex<Engine>>,
    client: Client,
    clock: Clock,
    running: Mutex<HashMap<RequestId, Running>>,
    /// Notified each time that a try at a hand-back ends, whether or not it succeeded.
    hand_back_ended: Notify,
    hand_back_warnings: Throttle,
    notices: NoticeLog,
}

impl Driver {
    /// Starts to drive `engine`, with a task that ticks it for as long as the runtime lives.
    pub fn start(engine: Arc<Mutex<Engine>>, client: Client) -> Arc<Self> {
        let driver = Arc::new(Self {
            engine,
            client,
            clock: Clock::start(),
            running: Mutex::default(),
            hand_back_ended: Notify::new(),
            hand_back_warnings: Throttle::default(),
            notices: NoticeLog::default(),
        });
        tokio::spawn(driver.clone().tick_forever());
        driver
    }

    /// Calls `input` with the engine and the time, and then carries out the engine's effects.
    /// `input` runs under the engine's lock, so it must not call this again.
    pub fn enter<T>(self: &Arc<Self>, input: impl FnOnce(&mut Engine, Instant) -> T) -> T {
        let mut engine = self.engine.lock();
        let now = self.clock.now();
        // These come first, so that no input is judged by proofs which they end.
        engine.identity(self.client.upstream.credentials().identity(), now);
        engine.lost_connections(self.client.upstream.lost_connections(), now);
        let result = input(&mut engine, now);
        let effects = engine.effects();
        drop(engine);

        for effect in effects {
            match effect {
                Effect::Send(request) => self.spawn_own_request(request),
                Effect::Cancel(id) => self.cancel(id),
                Effect::HandBack(hand_back) => self.spawn_hand_back(hand_back),
                Effect::Tell(notice) => self.notices.log(notice, &self.client.telemetry),
            }
        }
        result
    }

    /// Waits until the own watch behind a held answer has had the time to show a change.
    pub async fn wait_for_hold(&self, hold: &Hold) -> Waited {
        let connection = match self.running.lock().get(&hold.watch) {
            Some(watch) => watch.connection.get().cloned(),
            // The watch has ended, so it will show nothing.
            None => return Waited::Lagging,
        };
        let Some(limit) = hold.health_check else {
            return wait_for_watch(connection.as_ref(), hold.latency).await;
        };
        // The limit covers the ping too, since the check's result ages meanwhile.
        let check_and_wait = async {
            if !self.client.is_healthy(connection.as_ref()).await {
                return Waited::Lagging;
            }
            wait_for_watch(connection.as_ref(), hold.latency).await
        };
        timeout(limit, check_and_wait)
            .await
            .unwrap_or(Waited::Lagging)
    }

    /// Returns when a try at a hand-back has ended, or after [`HAND_BACK_WAIT`].
    pub async fn wait_for_hand_back(&self) {
        let _ = timeout(HAND_BACK_WAIT, self.hand_back_ended.notified()).await;
    }

    /// Lets the engine end a stream through `stop`, and send health checks over its connection.
    pub fn register_stream(
        &self,
        id: RequestId,
        stop: CancellationToken,
        connection: Option<Arc<H2Connection>>,
    ) {
        let stream = Running {
            canceller: Canceller::Stream(stop),
            connection: Arc::new(connection.map_or_else(OnceLock::new, OnceLock::from)),
        };
        self.running.lock().insert(id, stream);
    }

    /// Tells the engine that the proxy is exiting. Returns once `serving` has finished and no Lease
    /// is stretched.
    pub async fn stop(self: &Arc<Self>, serving: impl Future) {
        self.enter(Engine::stop);
        serving.await;
        // The engine has to be told again after its last request.
        self.enter(Engine::stop);
        while self.enter(|engine, _| engine.has_stretched_leases()) {
            let _ = timeout(TICK, self.hand_back_ended.notified()).await;
        }
    }

    fn spawn_own_request(self: &Arc<Self>, request: OwnRequest) {
        let id = request.id;
        let mut running = self.running.lock();
        let beside = request.beside.and_then(|other| running.get(&other));
        let required_connection = beside.and_then(|other| other.connection.get().cloned());
        let connection = ReplyConnection::default();

        let driver = self.clone();
        let reply_connection = connection.clone();
        let task = tokio::spawn(async move {
            let report = |reply: OwnReply<'_>| {
                driver.enter(|engine, now| {
                    engine.own_reply(id, reply, now);
                    engine.bytes_buffered_for(id)
                })
            };
            own_request::run(
                &driver.client,
                &request,
                required_connection,
                &reply_connection,
                report,
            )
            .await;
        });
        let canceller = Canceller::OwnRequest(task.abort_handle());
        running.insert(
            id,
            Running {
                canceller,
                connection,
            },
        );
    }

    fn cancel(&self, id: RequestId) {
        let Some(request) = self.running.lock().remove(&id) else {
            return;
        };
        match request.canceller {
            Canceller::OwnRequest(task) => task.abort(),
            Canceller::Stream(stop) => stop.cancel(),
        }
    }

    fn spawn_hand_back(self: &Arc<Self>, hand_back: Box<HandBack>) {
        let driver = self.clone();
        tokio::spawn(async move {
            let is_done =
                hand_back::try_once(&driver.client, &hand_back, &driver.hand_back_warnings).await;
            driver.enter(|engine, now| engine.tried_hand_back(&hand_back, is_done, now));
            driver.hand_back_ended.notify_waiters();
        });
    }

    async fn tick_forever(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            let usage = self.enter(|engine, now| {
                engine.tick(now);
                engine.usage()
            });
            self.notices.log_evictions(usage);
            self.client.telemetry.tick();
        }
    }
}

/// Waits for about `latency`, and on HTTP/2 for a ping on the watch's connection.
async fn wait_for_watch(connection: Option<&Arc<H2Connection>>, latency: Duration) -> Waited {
    let Some(connection) = connection else {
        // HTTP/1.1 has no pings, but there a watch has its connection to itself.
        sleep(latency).await;
        return Waited::Drained;
    };
    if connection.pings.drain(latency).await {
        Waited::Drained
    } else {
        Waited::Lagging
    }
}
