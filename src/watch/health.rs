//! Checking that the apiserver behind the watches is still in touch with etcd. One that is not
//! keeps its watches open and answers pings.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::future::join_all;
use tokio::sync::Notify;

use super::{Registry, client::CallError};
use crate::upstream::Link;

#[derive(Default)]
pub struct Health {
    has_answered: AtomicBool,
    answered: Notify,
}

impl Registry {
    /// Checks are made only while requests are answered locally.
    pub fn note_local_answer(&self) {
        if !self.health.has_answered.swap(true, Relaxed) {
            self.health.answered.notify_one();
        }
    }

    pub(super) async fn check_health(self: Arc<Self>) {
        let mut was_healthy = true;
        loop {
            tokio::time::sleep(self.settings.health_interval).await;
            while was_healthy && !self.health.has_answered.swap(false, Relaxed) {
                self.health.answered.notified().await;
            }
            let links = self.links();
            let checks = join_all(links.iter().map(|link| self.check(link.as_ref()))).await;
            let failure = checks.into_iter().find_map(Result::err);
            match &failure {
                Some(error) if was_healthy => {
                    tracing::warn!(%error, "forwarding every request: the apiserver fails its health check")
                }
                None if !was_healthy => tracing::info!("the apiserver is healthy again"),
                _ => {}
            }
            was_healthy = failure.is_none();
            self.ledger.lock().set_healthy(was_healthy);
        }
    }

    async fn check(&self, link: Option<&Arc<Link>>) -> Result<(), CallError> {
        // Unlike /readyz, EKS keeps this one out of the audit log.
        match self.client.open("/healthz", "*/*", link).await {
            // A gateway or a strict role may hide it, which says nothing about etcd.
            Err(error) if !matches!(error.code(), Some(403 | 404)) => Err(error),
            _ => Ok(()),
        }
    }
}
