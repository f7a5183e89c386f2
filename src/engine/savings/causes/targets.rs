//! The objects whose requests are still forwarded, in a fixed amount of memory.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;
use http::header;

use super::{
    lines::{self, Causes},
    target::{Bodies, Cause, Target},
    text::clipped,
};
use crate::{
    api::media::Media,
    engine::{
        cache::Cache,
        ledger::Change,
        reason::Reason,
        request::{Caller, Incoming},
    },
};

const TARGET_BUDGET: usize = 384 << 10;
const BODY_BUDGET: usize = 640 << 10;
pub(super) const LARGEST_BODY: usize = 64 << 10;

pub struct Targets {
    cache_reads: bool,
    pub(super) targets: Cache<u64, Target>,
    pub(super) bodies: Cache<u64, Bodies>,
}

impl Targets {
    pub fn new(cache_reads: bool) -> Self {
        Self {
            cache_reads,
            targets: Cache::new(TARGET_BUDGET),
            bodies: Cache::new(BODY_BUDGET),
        }
    }

    pub fn record(
        &mut self,
        request: &Incoming<'_>,
        reason: Reason,
        change: Option<Change>,
        audit_bytes: u64,
    ) {
        let Some(cause) = self.cause(request, reason, change) else {
            return;
        };
        // Two managers' writes to one object are no versions of each other.
        let manager = request.route.query.get("fieldManager");
        let key = FixedState::default().hash_one((request.route.verb, request.path, manager));
        if self.targets.touch(&key).is_none() {
            self.targets.put(key, Target::of(request));
        }
        let is_new = cause == Cause::Forwarded(Reason::New);
        let counted = self
            .targets
            .change(&key, |target| target.count(cause, audit_bytes));
        // Most objects are created once and never compared.
        if is_new && counted.is_some_and(|(count, _)| count > 1) && !request.route.name.is_empty() {
            self.keep_body(key, request);
        }
    }

    pub fn causes(&self) -> Causes {
        let targets = self.targets.iter();
        let with_bodies = targets.map(|(key, target)| (target, self.bodies.peek(key)));
        Causes {
            still_forwarded: lines::top_lines(with_bodies),
            sampled: self.targets.losses() > 0,
        }
    }

    fn cause(
        &self,
        request: &Incoming<'_>,
        reason: Reason,
        change: Option<Change>,
    ) -> Option<Cause> {
        let route = request.route;
        Some(match (reason, change) {
            (
                Reason::NonResource
                | Reason::List
                | Reason::Watch
                | Reason::Observed
                | Reason::Stretched,
                _,
            ) => {
                return None;
            }
            (Reason::Read, _) => {
                let is_plain = matches!(route.subresource, "" | "status" | "scale");
                let flag_would_help =
                    is_plain && !self.cache_reads && request.caller == Caller::Own;
                return flag_would_help.then_some(Cause::RepeatedRead);
            }
            _ if !route.verb.is_write() && reason != Reason::WatchForbidden => return None,
            (_, Some(Change::Rewritten)) => Cause::Rewritten,
            (_, Some(Change::Undone(managers))) => {
                let own = own_manager(request);
                let rival = managers.iter().find(|manager| **manager != own);
                Cause::Undone(rival.map(|rival| clipped(rival)))
            }
            (_, None) => Cause::Forwarded(reason),
        })
    }

    fn keep_body(&mut self, key: u64, request: &Incoming<'_>) {
        let body = request.body.filter(|body| body.len() <= LARGEST_BODY);
        let Some((body, media)) = body.zip(Media::of(request.headers)) else {
            return drop(self.bodies.remove(&key));
        };
        if self.bodies.touch(&key).is_some() {
            self.bodies.change(&key, |bodies| bodies.push(media, body));
        } else {
            // Copied, because `Bytes` may pin a connection's whole buffer.
            let (earlier, later) = (None, body[..].into());
            self.bodies.put(
                key,
                Bodies {
                    media,
                    earlier,
                    later,
                },
            );
        }
    }
}

/// The apiserver falls back on the user agent's product.
fn own_manager(request: &Incoming<'_>) -> String {
    let agent = || {
        let agent = request.headers.get(header::USER_AGENT)?.to_str().ok()?;
        agent.split('/').next().map(Into::into)
    };
    let named = request.route.query.get("fieldManager");
    let manager = named.filter(|name| !name.is_empty()).or_else(agent);
    manager.map_or_else(|| "unknown".into(), Into::into)
}
