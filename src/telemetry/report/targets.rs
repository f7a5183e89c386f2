//! The objects whose requests are still forwarded, in a fixed amount of memory.
//!
//! An operator visits its objects in a cycle, which would push each out of a plain LRU just
//! before its next visit. So when there is no room, only an occasional newcomer makes some.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use http::header;

use super::{
    Causes, causes,
    shelf::{Shelf, Weighed},
};
use crate::{
    api::{media::Media, route::Verb},
    ledger::{Caller, Change, Incoming, Reason},
    telemetry::tally::Volume,
};

const TARGET_BUDGET: usize = 384 << 10;
const BODY_BUDGET: usize = 640 << 10;
const LARGEST_BODY: usize = 64 << 10;
/// The longest valid name.
const LONGEST_TEXT: usize = 253;
const CAUSES_A_TARGET: usize = 6;
const ONE_NEWCOMER_IN: u32 = 16;

#[derive(Debug, PartialEq, Eq)]
pub enum Cause {
    Forwarded(Reason),
    RepeatedRead,
    Rewritten,
    /// By this field manager, if another one than the request's own is known.
    Undone(Option<Box<str>>),
}

pub struct Target {
    pub verb: Verb,
    pub group: Box<str>,
    pub plural: Box<str>,
    pub subresource: Box<str>,
    pub namespace: Box<str>,
    pub name: Box<str>,
    pub causes: Vec<(Cause, Volume)>,
}

/// The last two differing bodies that were sent to a target.
pub struct Bodies {
    pub media: Media,
    pub earlier: Option<Box<[u8]>>,
    pub later: Box<[u8]>,
}

pub struct Targets {
    cache_reads: bool,
    hasher: RandomState,
    chance: fastrand::Rng,
    targets: Shelf<Target>,
    bodies: Shelf<Bodies>,
}

impl Targets {
    pub fn new(cache_reads: bool, seed: u64) -> Self {
        Self {
            cache_reads,
            hasher: RandomState::default(),
            chance: fastrand::Rng::with_seed(seed),
            targets: Shelf::new(TARGET_BUDGET),
            bodies: Shelf::new(BODY_BUDGET),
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
        let key = self
            .hasher
            .hash_one((request.route.verb, request.path, manager));
        let is_lucky = self.chance.u32(..ONE_NEWCOMER_IN) == 0;
        if self.targets.peek(key).is_none() {
            if !self
                .targets
                .admits(size_of::<Target>() + request.path.len(), is_lucky)
            {
                return;
            }
            self.targets.put(key, Target::of(request));
        }
        let is_new = cause == Cause::Forwarded(Reason::New);
        let count = self
            .targets
            .change(key, |target| target.count(cause, audit_bytes));
        // Most objects are created once and never compared.
        if is_new && count > Some(1) && !request.route.name.is_empty() {
            self.keep_body(key, request, is_lucky);
        }
    }

    pub fn causes(&self) -> Causes {
        let targets = self.targets.iter();
        let with_bodies = targets.map(|(key, target)| (target, self.bodies.peek(key)));
        Causes {
            still_forwarded: causes::top_lines(with_bodies),
            sampled: self.targets.has_overflowed(),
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
            (Reason::NonResource | Reason::List | Reason::Watch | Reason::Observed, _) => {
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

    fn keep_body(&mut self, key: u64, request: &Incoming<'_>, is_lucky: bool) {
        let body = request.body.filter(|body| body.len() <= LARGEST_BODY);
        let Some((body, media)) = body.zip(Media::of(request.headers)) else {
            return self.bodies.remove(key);
        };
        if self.bodies.peek(key).is_some() {
            self.bodies.change(key, |bodies| bodies.push(media, body));
        } else if self.bodies.admits(2 * body.len(), is_lucky) {
            // Copied, because `Bytes` may pin a connection's whole buffer.
            self.bodies.put(
                key,
                Bodies {
                    media,
                    earlier: None,
                    later: body[..].into(),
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

pub fn clipped(text: &str) -> Box<str> {
    text[..text.floor_char_boundary(LONGEST_TEXT)].into()
}

impl Target {
    fn of(request: &Incoming<'_>) -> Self {
        let route = request.route;
        Self {
            verb: route.verb,
            group: clipped(route.resource.group),
            plural: clipped(route.resource.plural),
            subresource: clipped(route.subresource),
            namespace: clipped(route.namespace),
            name: clipped(route.name),
            causes: Vec::new(),
        }
    }

    /// Returns how often the cause has occurred now. The rarest cause makes room for a new one.
    fn count(&mut self, cause: Cause, audit_bytes: u64) -> u64 {
        let at = self.causes.iter().position(|(own, _)| *own == cause);
        let at = at.unwrap_or_else(|| {
            self.causes
                .sort_by_key(|(_, volume)| std::cmp::Reverse(volume.requests));
            self.causes.truncate(CAUSES_A_TARGET - 1);
            self.causes.reserve_exact(1);
            self.causes.push((cause, Volume::default()));
            self.causes.len() - 1
        });
        self.causes[at].1.add_request(audit_bytes);
        self.causes[at].1.requests
    }
}

impl Weighed for Target {
    fn weight(&self) -> usize {
        let names = [
            &self.group,
            &self.plural,
            &self.subresource,
            &self.namespace,
            &self.name,
        ];
        let causes = self.causes.iter().map(|entry| match &entry.0 {
            Cause::Undone(Some(rival)) => size_of_val(entry) + rival.len(),
            _ => size_of_val(entry),
        });
        let names = names.into_iter().map(|name| name.len());
        size_of::<Self>() + names.chain(causes).sum::<usize>()
    }
}

impl Bodies {
    fn push(&mut self, media: Media, body: &[u8]) {
        let earlier = std::mem::replace(&mut self.later, body.into());
        self.earlier = (self.media == media).then_some(earlier);
        self.media = media;
    }
}

impl Weighed for Bodies {
    /// A single body holds room for its successor, which then pushes nothing out.
    fn weight(&self) -> usize {
        self.later.len() + self.earlier.as_ref().unwrap_or(&self.later).len()
    }
}

#[cfg(test)]
mod tests;
