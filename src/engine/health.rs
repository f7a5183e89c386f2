//! The health checks that are under way, for own watches and for streams alike.
//!
//! An apiserver that has lost etcd keeps its watches open and answers pings. So `/healthz` is asked
//! on the very connection that a watch is on. Those who rely on a watch say when.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    effect::{HEALTH_PATH, Outbox, OwnReply, OwnRequestError},
    rules::sync,
    types::{ConnectionId, RequestId},
};
use crate::api::route::Verb;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Whose connection is checked. The two never share one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CheckFor {
    OwnWatches,
    Streams,
}

/// One health check.
pub struct HealthCheck {
    pub owner: CheckFor,
    /// `None` stands for all HTTP/1.1 connections.
    pub connection: Option<ConnectionId>,
    /// The watch requests that were on the connection when it was sent. There is at least one.
    pub watches: Vec<RequestId>,
    pub sent: Instant,
}

/// How a health check has ended.
pub enum Health {
    Passed,
    Failed(OwnRequestError),
    /// The connection takes no more requests, so it can't be checked.
    ConnectionClosing,
}

/// The checks that have no outcome yet.
#[derive(Default)]
pub struct HealthChecks(BTreeMap<RequestId, HealthCheck>);

impl HealthChecks {
    /// Sends a check on the connection of the watch request `beside`.
    pub fn start(&mut self, check: HealthCheck, beside: RequestId, outbox: &mut Outbox) {
        let id = outbox.get(HEALTH_PATH.into(), "*/*", Some(beside));
        self.0.insert(id, check);
    }

    /// The connections of `owner` that are being checked.
    pub fn under_way(&self, owner: CheckFor) -> impl Iterator<Item = Option<ConnectionId>> {
        let checks = self.0.values().filter(move |check| check.owner == owner);
        checks.map(|check| check.connection)
    }

    /// Ends a check at the first part of its reply. `None` if `id` is no health check.
    pub fn take_reply(
        &mut self,
        id: RequestId,
        reply: &OwnReply<'_>,
        outbox: &mut Outbox,
    ) -> Option<(HealthCheck, Health)> {
        let check = self.0.remove(&id)?;
        outbox.cancel(id);
        let health = match reply {
            OwnReply::Head { code, .. } if sync::passes_health_check(*code) => Health::Passed,
            OwnReply::Head { code, .. } => Health::Failed(OwnRequestError::Refused {
                verb: Verb::Get,
                code: *code,
                retry_after: None,
            }),
            OwnReply::Failed(error) => Health::Failed(error.clone()),
            OwnReply::Data(_) | OwnReply::End => Health::Failed(OwnRequestError::Incomplete),
            OwnReply::ConnectionClosing => Health::ConnectionClosing,
        };
        Some((check, health))
    }

    /// The checks that have taken too long.
    pub fn overdue(&self, now: Instant) -> Vec<RequestId> {
        let overdue = self
            .0
            .iter()
            .filter(|(_, check)| now - check.sent >= TIMEOUT);
        overdue.map(|(id, _)| *id).collect()
    }
}
