//! Limits a listener's connections. Idle ones give way, so that they cannot crowd out probes.

use std::{collections::VecDeque, sync::Arc};

use tokio::task::{AbortHandle, JoinSet};

use super::activity::Activity;
use crate::throttle::Throttle;

/// Runs the tasks of a listener's connections, up to a limit.
pub struct ConnectionLimit {
    limit: usize,
    tasks: JoinSet<()>,
    /// The connections, oldest first. Some may have ended since they were last pruned.
    by_age: VecDeque<ConnectionTask>,
    warnings: Throttle,
}

struct ConnectionTask {
    activity: Arc<Activity>,
    task: AbortHandle,
}

impl ConnectionLimit {
    /// Allows `limit` connections at once.
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            tasks: JoinSet::new(),
            by_age: VecDeque::new(),
            warnings: Throttle::default(),
        }
    }

    /// Spawns `connection`. At the limit, this first closes the oldest idle connection, or waits
    /// for a connection to end if every one has a request open.
    pub async fn spawn(
        &mut self,
        activity: Arc<Activity>,
        connection: impl Future<Output = ()> + Send + 'static,
    ) {
        // Collects the tasks that have finished, so that they no longer count.
        while self.tasks.try_join_next().is_some() {}
        let is_full = self.tasks.len() >= self.limit;
        let have_most_ended = self.by_age.len() > 2 * self.tasks.len();
        if is_full || have_most_ended {
            self.by_age
                .retain(|connection| !connection.task.is_finished());
        }
        if is_full {
            self.end_one().await;
        }
        let task = self.tasks.spawn(connection);
        self.by_age.push_back(ConnectionTask { activity, task });
    }

    /// Returns once every connection has ended.
    pub async fn wait_until_empty(mut self) {
        while self.tasks.join_next().await.is_some() {}
    }

    async fn end_one(&mut self) {
        if let Some(suppressed) = self.warnings.admit() {
            let limit = self.limit;
            tracing::warn!(limit, suppressed, "a listener has too many connections");
        }
        let oldest_idle = self
            .by_age
            .iter()
            .find(|connection| connection.activity.is_idle());
        if let Some(connection) = oldest_idle {
            connection.task.abort();
        }
        self.tasks.join_next().await;
    }
}
