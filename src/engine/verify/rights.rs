//! Whether the cluster would still let the proxy's identity make a request.
//!
//! A reply shows that for its own request. A rules review shows it for all in a namespace, and
//! costs one request. A right that no review shows, such as one from a cloud's authorizer, is
//! known only from replies, so those requests are forwarded once in each interval.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use http::StatusCode;

use super::lead;
use crate::{
    api::rules_review::{
        Attributes, Rules, {self},
    },
    engine::{
        deadlines::Deadlines,
        effect::{Effect, Outbox, OwnReply, RequestId},
        key::{Kinds, ScopeHash},
    },
};

const MOST_AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_REPLY: usize = 1 << 20;
/// However many signs of a change there are, a namespace is reviewed no more often.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// For a review that failed in a way that may pass.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

pub struct Rights {
    interval: Duration,
    room: usize,
    /// The empty name stands for cluster-wide rights.
    namespaces: HashMap<Box<str>, Namespace>,
    /// Most namespaces have the same rules.
    distinct_rules: HashSet<Arc<Rules>>,
    rules_bytes: usize,
    /// Replies and reviews that were sent before these times show nothing.
    doubts: Deadlines,
    calls: BTreeMap<RequestId, PendingRequest>,
    /// A review is due, and should not wait for the next tick.
    is_urgent: bool,
}

struct Namespace {
    review: Option<Review>,
    /// When the earliest evidence that a request has relied on is about to run out.
    due: Option<Instant>,
    last_needed: Instant,
    /// When the last review was sent.
    last_attempt: Option<Instant>,
    /// It failed in a way that may pass. A 401 is also a sign, which must not hurry the next.
    has_failed: bool,
}

struct Review {
    rules: Arc<Rules>,
    sent: Instant,
}

struct PendingRequest {
    namespace: Box<str>,
    sent: Instant,
    body: Vec<u8>,
}

impl Rights {
    /// With the longest name.
    const NAMESPACE_BYTES: usize = 2 * size_of::<(Box<str>, Namespace)>() + 63;

    pub fn new(interval: Duration, room: usize) -> Self {
        Self {
            interval,
            room,
            namespaces: HashMap::default(),
            distinct_rules: HashSet::default(),
            rules_bytes: 0,
            doubts: Deadlines::default(),
            calls: BTreeMap::new(),
            is_urgent: false,
        }
    }

    /// Whether the cluster is known to have allowed `request` within the interval. It did allow
    /// the one that was sent at `allowed`.
    pub fn hold(&mut self, request: &Attributes<'_>, allowed: Instant, now: Instant) -> bool {
        self.hold_until(request, allowed, now) > Some(now)
    }

    /// When that evidence runs out, or `None` if there is none. Asks for a review before then.
    pub fn hold_until(
        &mut self,
        request: &Attributes<'_>,
        allowed: Instant,
        now: Instant,
    ) -> Option<Instant> {
        let last_allowed = self.last_allowed(request, allowed);
        self.renew_in_time(request.namespace, last_allowed, now);
        Some(last_allowed? + self.interval)
    }

    fn last_allowed(&self, request: &Attributes<'_>, allowed: Instant) -> Option<Instant> {
        let last_allowed = match self.review_since(request.namespace, allowed) {
            Some(review) if review.rules.allow(request) => review.sent,
            Some(review) if !review.rules.incomplete => return None,
            // Another authorizer may be the one that allows it.
            Some(_) | None => allowed,
        };
        (!self.is_in_doubt(request.namespace, last_allowed)).then_some(last_allowed)
    }

    /// Whether a review has allowed all of `requests` since they were `refused`. Asks for one
    /// within the interval.
    pub fn are_granted(
        &mut self,
        requests: [Attributes<'_>; 2],
        refused: Instant,
        now: Instant,
    ) -> bool {
        let namespace = requests[0].namespace;
        let review = self.review_since(namespace, refused);
        if review.is_some_and(|review| requests.iter().all(|it| review.rules.allow(it))) {
            return true;
        }
        let last_refused = review.map_or(refused, |review| review.sent);
        let evidence = (!self.is_in_doubt(namespace, last_refused)).then_some(last_refused);
        self.renew_in_time(namespace, evidence, now);
        false
    }

    /// Rights may have changed in a namespace, or with `None` anywhere.
    pub fn doubt(&mut self, namespace: Option<&str>, sent_before: Instant) {
        let reach = namespace.map_or(Kinds::All.reach(), ScopeHash::namespace);
        self.doubts.extend(reach, sent_before);
    }

    fn is_in_doubt(&self, namespace: &str, sent: Instant) -> bool {
        is_in_doubt(&self.doubts, namespace, sent)
    }

    fn review_since(&self, namespace: &str, since: Instant) -> Option<&Review> {
        let review = self.namespaces.get(namespace)?.review.as_ref()?;
        (review.sent > since).then_some(review)
    }

    /// Only what is relied on is reviewed, so an operator that rests costs nothing.
    fn renew_in_time(&mut self, name: &str, evidence: Option<Instant>, now: Instant) {
        let period = self.period();
        let due = evidence.map_or(now, |sent| sent + period);
        if !self.namespaces.contains_key(name) {
            if self.bytes() + Self::NAMESPACE_BYTES > self.room {
                return;
            }
            let namespace = Namespace {
                review: None,
                due: None,
                last_needed: now,
                last_attempt: None,
                has_failed: false,
            };
            self.namespaces.insert(name.into(), namespace);
        }
        if let Some(namespace) = self.namespaces.get_mut(name) {
            let is_earlier = namespace.due.is_none_or(|own| due < own);
            if is_earlier {
                namespace.due = Some(due);
                self.is_urgent |= due <= now;
            }
            namespace.last_needed = now;
        }
    }

    fn period(&self) -> Duration {
        self.interval - lead(self.interval)
    }

    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// Starts the reviews that are due.
    pub fn tick(&mut self, outbox: &mut Outbox, now: Instant) {
        self.is_urgent = false;
        let overdue = self.calls.iter().filter(|(_, it)| now - it.sent > TIMEOUT);
        for call in overdue.map(|(call, _)| *call).collect::<Vec<_>>() {
            self.fail(call, outbox);
        }
        let period = self.period();
        for (name, namespace) in &mut self.namespaces {
            if self.calls.len() >= MOST_AT_ONCE {
                break;
            }
            let is_due = namespace.due.is_some_and(|due| due <= now);
            if !is_due || self.calls.values().any(|call| call.namespace == *name) {
                continue;
            }
            let may_ask = namespace.last_attempt.is_none_or(|sent| {
                let pause = if namespace.has_failed {
                    RETRY_PAUSE.min(period)
                } else if is_in_doubt(&self.doubts, name, sent) {
                    SHORTEST_PAUSE
                } else {
                    period
                };
                now - sent >= pause
            });
            // The authorizer may not have heard of a change yet.
            let is_too_early = is_in_doubt(&self.doubts, name, now);
            if !may_ask || is_too_early {
                continue;
            }
            namespace.due = None;
            namespace.last_attempt = Some(now);
            namespace.has_failed = false;
            let call = PendingRequest {
                namespace: name.clone(),
                sent: now,
                body: Vec::new(),
            };
            let id = outbox.post(rules_review::PATH.into(), rules_review::request(name));
            self.calls.insert(id, call);
        }
    }

    pub fn has_made(&self, call: RequestId) -> bool {
        self.calls.contains_key(&call)
    }

    pub fn bytes_buffered_for(&self, call: RequestId) -> usize {
        self.calls.get(&call).map_or(0, |call| call.body.capacity())
    }

    pub fn take(&mut self, id: RequestId, news: OwnReply<'_>, outbox: &mut Outbox) {
        let Some(call) = self.calls.get_mut(&id) else {
            return;
        };
        match news {
            OwnReply::Head { code, .. } if code.is_success() => {}
            // The cluster has no reviews for this identity, and asking sooner would not help.
            OwnReply::Head {
                code: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND,
                ..
            } => drop(self.end(id, outbox)),
            OwnReply::Data(chunk) if call.body.len() + chunk.len() <= LONGEST_REPLY => {
                call.body.extend_from_slice(chunk)
            }
            OwnReply::Data(_) => drop(self.end(id, outbox)),
            OwnReply::End => {
                if let Some(call) = self.end(id, outbox) {
                    self.keep(&call);
                }
            }
            OwnReply::Head { .. } | OwnReply::Failed(_) => self.fail(id, outbox),
            OwnReply::ConnectionClosing => {}
        }
    }

    fn end(&mut self, id: RequestId, outbox: &mut Outbox) -> Option<PendingRequest> {
        outbox.effects.push(Effect::Cancel(id));
        // Others may be waiting for its place.
        self.is_urgent |= self.calls.len() >= MOST_AT_ONCE;
        self.calls.remove(&id)
    }

    fn fail(&mut self, id: RequestId, outbox: &mut Outbox) {
        if let Some(call) = self.end(id, outbox)
            && let Some(namespace) = self.namespaces.get_mut(&call.namespace)
        {
            namespace.has_failed = true;
        }
    }

    fn keep(&mut self, call: &PendingRequest) {
        let Some(namespace) = self.namespaces.get_mut(&call.namespace) else {
            return;
        };
        namespace.review = None;
        self.drop_unused_rules();
        let Some(rules) = Rules::read(&call.body).ok().and_then(|it| self.share(it)) else {
            return;
        };
        if let Some(namespace) = self.namespaces.get_mut(&call.namespace) {
            let sent = call.sent;
            namespace.review = Some(Review { rules, sent });
            // What was relied on while it was under way is renewed by it too.
            namespace.due = None;
        }
    }

    /// `None` if there is no room for them.
    fn share(&mut self, rules: Rules) -> Option<Arc<Rules>> {
        if let Some(shared) = self.distinct_rules.get(&rules) {
            return Some(shared.clone());
        }
        if self.bytes() + rules.bytes() > self.room {
            return None;
        }
        self.rules_bytes += rules.bytes();
        let shared = Arc::new(rules);
        self.distinct_rules.insert(shared.clone());
        Some(shared)
    }

    fn drop_unused_rules(&mut self) {
        let unused = self
            .distinct_rules
            .extract_if(|rules| Arc::strong_count(rules) == 1);
        self.rules_bytes -= unused.map(|rules| rules.bytes()).sum::<usize>();
    }

    pub(super) fn expire(&mut self, oldest_in_use: Instant) {
        self.doubts.expire(oldest_in_use);
        self.namespaces
            .retain(|_, namespace| namespace.last_needed >= oldest_in_use);
        self.drop_unused_rules();
    }

    pub(super) fn bytes(&self) -> usize {
        self.namespaces.len() * Self::NAMESPACE_BYTES + self.rules_bytes
    }
}

fn is_in_doubt(doubts: &Deadlines, namespace: &str, sent: Instant) -> bool {
    doubts.is_ahead(
        || [Kinds::All.reach(), ScopeHash::namespace(namespace)],
        sent,
    )
}
