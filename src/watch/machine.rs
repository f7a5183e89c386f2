//! One watch's life.

use std::{sync::Arc, time::Duration};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};

use super::{
    Registry,
    client::CallError,
    discovery,
    plan::{Flavor, Slot},
    stream::{Ending, Stream},
};
use crate::{
    api::route::Verb,
    ledger::{ResourceKey, Scope, WatchId},
    telemetry::{WatchEnding, WatchState},
    upstream::SendError,
};

/// A resumed watch first replays what it missed, or reports that it cannot.
const CATCH_UP: Duration = Duration::from_millis(200);
/// A stream that lasted this long was no failure.
const STEADY: Duration = Duration::from_secs(10);
/// An apiserver that is starting can refuse a watch that it allowed before.
const FORGIVEN_REFUSALS: u32 = 4;
/// Watches that broke together come back spread over this much for each of them, up to a limit.
const SPREAD: Duration = Duration::from_millis(30);
/// Shorter than any apiserver's restart, so that a resume cannot skip over one.
const MAX_RESUME_DELAY: Duration = Duration::from_secs(2);

enum State {
    /// Nothing is vouched for. Next: learn the kind's shape and version, and open a stream there.
    Starting,
    /// Events flow, and proofs can be made and used.
    Streaming(Box<Stream>),
    /// The stream has ended. Proofs are kept and not used, in the hope of going on without a gap.
    Resuming {
        ended: Box<Stream>,
        was_planned: bool,
    },
    /// Proofs are gone. Next: wait, then start over.
    Failed(Option<CallError>),
    Ended(End),
}

#[derive(Clone, Copy, Debug)]
pub enum End {
    Unneeded,
    Unwatchable,
    Forbidden(Verb),
}

pub struct Watch {
    pub registry: Arc<Registry>,
    pub id: WatchId,
    pub resource: ResourceKey,
    pub scope: Scope,
    pub flavor: Flavor,
    pub has_run: bool,
    needed: Arc<Notify>,
    /// Failures since the last steady stream.
    setbacks: Setbacks,
}

struct Setbacks {
    refusals: u32,
    resumes: u32,
    has_failed: bool,
    /// Attempts that never reach the apiserver cost it nothing, so they are paced apart.
    unreachable: ExponentialBackoff,
    failed: ExponentialBackoff,
}

impl Default for Setbacks {
    fn default() -> Self {
        let up_to = |seconds| {
            let builder = ExponentialBuilder::new().with_jitter().without_max_times();
            builder
                .with_min_delay(Duration::from_millis(250))
                .with_max_delay(Duration::from_secs(seconds))
                .build()
        };
        Self {
            refusals: 0,
            resumes: 0,
            has_failed: false,
            unreachable: up_to(15),
            failed: up_to(300),
        }
    }
}

impl Watch {
    pub fn new(registry: Arc<Registry>, resource: ResourceKey, slot: &Slot) -> Self {
        Self {
            registry,
            id: slot.id,
            resource,
            scope: slot.scope.clone(),
            flavor: slot.flavor.clone(),
            has_run: false,
            needed: slot.needed.clone(),
            setbacks: Setbacks::default(),
        }
    }

    pub async fn run(&mut self) -> End {
        let mut state = State::Starting;
        loop {
            state = match state {
                State::Starting => self
                    .start()
                    .await
                    .unwrap_or_else(|error| self.after_failure(error)),
                State::Streaming(mut stream) => {
                    self.set_running(Some(&stream));
                    let ending = self.follow(&mut stream).await;
                    self.after_ending(stream, ending)
                }
                State::Resuming { ended, was_planned } => self
                    .resume(*ended, was_planned)
                    .await
                    .unwrap_or_else(|error| {
                        self.give_up(&format!("it cannot resume: {error}"), Some(error))
                    }),
                State::Failed(error) => {
                    self.wait(error).await;
                    State::Starting
                }
                State::Ended(end) => return end,
            };
        }
    }

    async fn start(&mut self) -> Result<State, CallError> {
        let Registry { client, ledger, .. } = &*self.registry;
        let has_status =
            discovery::has_status(client, &self.base_path(), self.resource.resource().plural)
                .await?;
        let listed = self.current_version().await?;
        let from = ledger
            .lock()
            .starting_version(&self.coverage(has_status, self.flavor.encoding), listed);
        let stream = self.open(from, has_status).await?;
        let needed = self
            .registry
            .last_needed(&self.resource, self.id)
            .unwrap_or_else(std::time::Instant::now);
        let replaced = ledger.lock().watch_started(
            self.id,
            self.coverage(has_status, stream.encoding()),
            from,
            needed,
        );
        self.registry.supersede(self, &replaced);
        self.has_run = true;
        Ok(State::Streaming(stream.into()))
    }

    /// After a GOAWAY, health checks cannot reach the apiserver behind the stream, so it moves.
    async fn follow(&self, stream: &mut Stream) -> Ending {
        let Some(link) = stream.link() else {
            return stream.follow(self).await;
        };
        let moving = async {
            link.bypassed.cancelled().await;
            sleep(self.spread().mul_f64(fastrand::f64())).await;
        };
        tokio::select! {
            biased;
            ending = stream.follow(self) => ending,
            () = moving => Ending::Planned,
        }
    }

    fn after_ending(&mut self, stream: Box<Stream>, ending: Ending) -> State {
        self.set_running(None);
        self.registry.client.telemetry.watch_ended(match ending {
            Ending::Planned => WatchEnding::Planned,
            Ending::Early => WatchEnding::Early,
            Ending::Broken(_) => WatchEnding::Broken,
        });
        if stream.opened.elapsed() >= STEADY {
            self.setbacks = Setbacks::default();
        }
        let cause = match ending {
            Ending::Planned => {
                return State::Resuming {
                    ended: stream,
                    was_planned: true,
                };
            }
            // A custom resource's watch also ends when its CRD changes, and with it what is a no-op.
            Ending::Early
                if self.resource.resource().is_built_in() && self.setbacks.resumes < 3 =>
            {
                self.setbacks.resumes += 1;
                return State::Resuming {
                    ended: stream,
                    was_planned: false,
                };
            }
            Ending::Early => "it ended early",
            Ending::Broken(cause) => cause,
        };
        self.give_up(cause, None)
    }

    /// Tries once. An apiserver that is unreachable even briefly may come back on an older etcd.
    async fn resume(&mut self, ended: Stream, was_planned: bool) -> Result<State, CallError> {
        let (version, has_status, encoding) = (ended.version, ended.has_status, ended.encoding());
        drop(ended);
        if !was_planned {
            sleep(self.spread().min(MAX_RESUME_DELAY).mul_f64(fastrand::f64())).await;
            // A watch from a version that does not exist yet is accepted, and stays silent.
            if self.current_version().await? < version {
                return Ok(self.give_up("the apiserver's versions have gone back", None));
            }
        }
        let mut stream = Box::new(self.open(version, has_status).await?);
        if stream.encoding() != encoding {
            return Ok(self.give_up("its encoding has changed", None));
        }
        Ok(match timeout(CATCH_UP, stream.follow(self)).await {
            Ok(ending) => self.after_ending(stream, ending),
            Err(_) => State::Streaming(stream),
        })
    }

    fn give_up(&self, cause: &str, error: Option<CallError>) -> State {
        self.registry.notices.broken(&self.resource, cause);
        self.registry.last_needed(&self.resource, self.id);
        self.registry.ledger.lock().watch_lost(self.id);
        State::Failed(error)
    }

    fn after_failure(&mut self, error: CallError) -> State {
        let is_gone = matches!(error, CallError::Unserved) || error.code() == Some(404);
        let is_unwatchable = matches!(error, CallError::Unwatchable)
            || matches!(error.code(), Some(400 | 405 | 406 | 422 | 501));
        self.setbacks.refusals += u32::from(error.code() == Some(403));
        match error {
            // Its CRD was deleted. A repeat on a new one starts a new watch.
            _ if is_gone && self.has_run => State::Ended(End::Unneeded),
            _ if is_gone || is_unwatchable => {
                self.registry.notices.unwatchable(&self.resource, &error);
                State::Ended(End::Unwatchable)
            }
            CallError::Refused { verb, .. }
                if error.code() == Some(403)
                    && (!self.has_run || self.setbacks.refusals > FORGIVEN_REFUSALS) =>
            {
                State::Ended(End::Forbidden(verb))
            }
            error => {
                // One failure is usual: a new CRD's first watch gets a 429.
                if std::mem::replace(&mut self.setbacks.has_failed, true) {
                    self.registry.notices.failing(&self.resource, &error);
                }
                State::Failed(Some(error))
            }
        }
    }

    async fn wait(&mut self, error: Option<CallError>) {
        let started = Instant::now();
        let spread = self.spread().mul_f64(fastrand::f64());
        if let Some(error) = &error {
            tracing::debug!(resource = ?self.resource.resource().to_string(), %error, "cannot watch");
        }
        match error {
            Some(CallError::Send(SendError::NotSent(_))) => {
                // A forward that succeeds shows that the apiserver is back.
                let _ = timeout(
                    self.setbacks.unreachable.next().unwrap_or_default(),
                    self.needed.notified(),
                )
                .await;
                tokio::time::sleep_until(started + Duration::from_millis(250)).await;
            }
            Some(CallError::Refused {
                retry_after: Some(asked),
                ..
            }) => {
                let own = self.setbacks.failed.next().unwrap_or_default();
                sleep(own.max(asked.mul_f64(1.0 + fastrand::f64() / 4.0))).await;
            }
            _ => sleep(self.setbacks.failed.next().unwrap_or_default()).await,
        }
        sleep(spread).await;
    }

    fn spread(&self) -> Duration {
        SPREAD.saturating_mul(self.registry.len().try_into().unwrap_or(u32::MAX))
    }

    fn set_running(&self, stream: Option<&Stream>) {
        self.registry
            .ledger
            .lock()
            .set_watch_running(self.id, stream.is_some());
        let state = if stream.is_some() {
            WatchState::Running
        } else {
            WatchState::Down
        };
        self.registry
            .set_state(self, state, stream.and_then(Stream::link));
    }
}
