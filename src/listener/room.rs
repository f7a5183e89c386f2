//! The bound on a listener's connections. Idle ones give way, so that they cannot crowd out probes.

use std::{collections::VecDeque, sync::Arc};

use tokio::task::{AbortHandle, JoinSet};

use super::activity::Activity;
use crate::throttle::Throttle;

pub struct Room {
    limit: usize,
    tasks: JoinSet<()>,
    /// Oldest first. It may still list some that have ended.
    guests: VecDeque<(Arc<Activity>, AbortHandle)>,
    full: Throttle,
}

impl Room {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            tasks: JoinSet::new(),
            guests: VecDeque::new(),
            full: Throttle::default(),
        }
    }

    /// Runs `connection`. It waits only while every other one has a request open.
    pub async fn admit(
        &mut self,
        activity: Arc<Activity>,
        connection: impl Future<Output = ()> + Send + 'static,
    ) {
        while self.tasks.try_join_next().is_some() {}
        let is_full = self.tasks.len() >= self.limit;
        if is_full || self.guests.len() > 2 * self.tasks.len() {
            self.guests.retain(|(_, task)| !task.is_finished());
        }
        if is_full {
            self.make_way().await;
        }
        let task = self.tasks.spawn(connection);
        self.guests.push_back((activity, task));
    }

    async fn make_way(&mut self) {
        if let Some(suppressed) = self.full.admit() {
            let limit = self.limit;
            tracing::warn!(limit, suppressed, "a listener has too many connections");
        }
        if let Some((_, task)) = self.guests.iter().find(|(guest, _)| guest.is_idle()) {
            task.abort();
        }
        self.tasks.join_next().await;
    }

    pub async fn wait_until_empty(mut self) {
        while self.tasks.join_next().await.is_some() {}
    }
}
