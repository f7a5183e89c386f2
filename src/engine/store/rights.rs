//! The last rules review of each namespace, for each user that the operator acts as, and when to ask for the next.
//!
//! A reply shows that the cluster allows its own request. A rules review shows it for all requests
//! in a namespace, at the cost of one. Only what is relied on is reviewed, so an operator that
//! rests costs nothing.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashSet};
use http::StatusCode;

use super::deadlines::Deadlines;
use crate::{
    api::{
        impersonation::Impersonation,
        rules_review::{self, Attributes, Rules},
    },
    engine::{
        effect::{Outbox, OwnReply},
        rules::verification::{self, RulesReview},
        types::{RequestId, ScopeHash},
    },
};

const MOST_AT_ONCE: usize = 8;
const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_REPLY: usize = 1 << 20;
/// However many signs of a change there are, a namespace is reviewed no more often.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// The pause after a review that failed in a way that may pass.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

/// What is known of the operator's rights.
pub struct Rights {
    interval: Duration,
    budget: usize,
    namespaces: HashMap<ReviewKey, Namespace>,
    namespaces_bytes: usize,
    /// Most namespaces have the same rules, which they share.
    distinct_rules: HashSet<Arc<Rules>>,
    rules_bytes: usize,
    /// Replies and reviews that were sent before these times show nothing.
    doubts: Deadlines,
    in_flight: BTreeMap<RequestId, PendingReview>,
    /// A review is due, and should not wait for the next tick.
    is_urgent: bool,
}

/// What one review is about.
#[derive(Clone, PartialEq, Eq, Hash)]
struct ReviewKey {
    user: Impersonation,
    /// Empty for cluster-wide rights.
    namespace: Box<str>,
}

impl ReviewKey {
    /// The memory of its row.
    fn bytes(&self) -> usize {
        2 * size_of::<(Self, Namespace)>() + self.namespace.len() + self.user.bytes()
    }
}

struct Namespace {
    review: Option<RulesReview>,
    /// When the earliest evidence that a request has relied on is about to run out.
    due: Option<Instant>,
    last_needed: Instant,
    /// When the last review was sent.
    last_attempt: Option<Instant>,
    /// That review failed in a way that may pass. A 401 is also a sign, which must not hurry the next.
    has_failed: bool,
}

struct PendingReview {
    key: ReviewKey,
    sent: Instant,
    body: Vec<u8>,
}

impl Rights {
    pub(super) fn new(interval: Duration, budget: usize) -> Self {
        Self {
            interval,
            budget,
            namespaces: HashMap::default(),
            namespaces_bytes: 0,
            distinct_rules: HashSet::default(),
            rules_bytes: 0,
            doubts: Deadlines::default(),
            in_flight: BTreeMap::new(),
            is_urgent: false,
        }
    }

    /// Whether the cluster is known to have allowed `request` to `user` within the interval. It did
    /// allow the one that was sent at `allowed`. Asking schedules a review before that evidence runs out.
    pub fn allow(
        &mut self,
        user: Impersonation,
        request: &Attributes<'_>,
        allowed: Instant,
        now: Instant,
    ) -> bool {
        self.allow_until(user, request, allowed, now) > Some(now)
    }

    /// The same, as the time at which the evidence runs out. `None` if there is none.
    pub fn allow_until(
        &mut self,
        user: Impersonation,
        request: &Attributes<'_>,
        allowed: Instant,
        now: Instant,
    ) -> Option<Instant> {
        let refused = || [ScopeHash::of((&user, ScopeHash::of(request.resource)))];
        if self.doubts.is_ahead(refused, allowed) {
            return None;
        }
        let namespace = request.namespace;
        let key = ReviewKey {
            user,
            namespace: namespace.into(),
        };
        let review = self.review_since(&key, allowed);
        let evidence = verification::last_allowed(request, allowed, review)
            .filter(|sent| !is_in_doubt(&self.doubts, &key, *sent));
        self.schedule_review(&key, evidence, now);
        Some(evidence? + self.interval)
    }

    /// Whether a review has allowed both `requests` to the operator itself since they were
    /// `refused`. If not, one is scheduled within the interval.
    pub fn are_granted(
        &mut self,
        requests: [Attributes<'_>; 2],
        refused: Instant,
        now: Instant,
    ) -> bool {
        let namespace = requests[0].namespace;
        let key = ReviewKey {
            user: Impersonation::default(),
            namespace: namespace.into(),
        };
        let mut last_refused = refused;
        if let Some(review) = self.review_since(&key, refused) {
            if requests.iter().all(|request| review.rules.allow(request)) {
                return true;
            }
            last_refused = review.sent;
        }
        if is_in_doubt(&self.doubts, &key, last_refused) {
            self.schedule_review(&key, None, now);
        } else {
            self.schedule_review(&key, Some(last_refused), now);
        }
        false
    }

    /// Rights may have changed in a namespace, or with `None` anywhere.
    pub fn doubt(&mut self, namespace: Option<&str>, sent_before: Instant) {
        let scope = namespace.map_or(ScopeHash::EVERYTHING, ScopeHash::namespace);
        self.doubts.extend(scope, sent_before);
    }

    /// Whether [`Self::refused`] can be called. A full table would leave only a doubt about
    /// everything, which a review ends.
    pub fn has_room_for_refusal(&self) -> bool {
        self.doubts.has_room_for(2)
    }

    /// An impersonated user has had a 403 on `resource`. Its other rights need a new review, and on
    /// that resource only a forward will do. Other users keep their evidence.
    pub fn refused(&mut self, user: &Impersonation, resource: ScopeHash, now: Instant) {
        self.doubts.extend(ScopeHash::of(user), now);
        self.doubts.extend(ScopeHash::of((user, resource)), now);
    }

    fn review_since(&self, key: &ReviewKey, since: Instant) -> Option<&RulesReview> {
        let review = self.namespaces.get(key)?.review.as_ref()?;
        (review.sent > since).then_some(review)
    }

    /// `evidence` is the time of what a request relies on. Without any, the review is due now.
    fn schedule_review(&mut self, key: &ReviewKey, evidence: Option<Instant>, now: Instant) {
        let due = match evidence {
            Some(sent) => sent + verification::refresh_period(self.interval),
            None => now,
        };
        if !self.namespaces.contains_key(key) && self.bytes() + key.bytes() <= self.budget {
            let namespace = Namespace {
                review: None,
                due: None,
                last_needed: now,
                last_attempt: None,
                has_failed: false,
            };
            self.namespaces_bytes += key.bytes();
            self.namespaces.insert(key.clone(), namespace);
        }
        // Without room for a review, each request is forwarded once in each interval.
        let Some(namespace) = self.namespaces.get_mut(key) else {
            return;
        };
        namespace.last_needed = now;
        if namespace.due.is_none_or(|scheduled| due < scheduled) {
            namespace.due = Some(due);
            self.is_urgent |= due <= now;
        }
    }

    /// Whether [`Self::tick`] should be called now, rather than at the next tick.
    pub fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    /// Starts the reviews that are due.
    pub fn tick(&mut self, outbox: &mut Outbox, now: Instant) {
        self.is_urgent = false;
        self.fail_overdue(outbox, now);
        let period = verification::refresh_period(self.interval);
        for (key, namespace) in &mut self.namespaces {
            if self.in_flight.len() >= MOST_AT_ONCE {
                break;
            }
            if !namespace.is_ready_for_review(key, &self.doubts, period, now) {
                continue;
            }
            if self.in_flight.values().any(|other| other.key == *key) {
                continue;
            }
            namespace.due = None;
            namespace.last_attempt = Some(now);
            namespace.has_failed = false;
            let body = rules_review::request(&key.namespace);
            let id = outbox.post(rules_review::PATH.into(), body, key.user.clone());
            let review = PendingReview {
                key: key.clone(),
                sent: now,
                body: Vec::new(),
            };
            self.in_flight.insert(id, review);
        }
    }

    fn fail_overdue(&mut self, outbox: &mut Outbox, now: Instant) {
        let overdue = self.in_flight.iter();
        let overdue = overdue.filter(|(_, review)| now - review.sent > TIMEOUT);
        let overdue: Vec<_> = overdue.map(|(id, _)| *id).collect();
        for id in overdue {
            self.fail(id, outbox);
        }
    }

    /// Whether the request is a review.
    pub fn has_sent(&self, id: RequestId) -> bool {
        self.in_flight.contains_key(&id)
    }

    /// The memory of a review's reply so far.
    pub fn bytes_buffered_for(&self, id: RequestId) -> usize {
        let review = self.in_flight.get(&id);
        review.map_or(0, |review| review.body.capacity())
    }

    /// Takes in the next part of a review's reply.
    pub fn take_reply(&mut self, id: RequestId, reply: OwnReply<'_>, outbox: &mut Outbox) {
        let Some(review) = self.in_flight.get_mut(&id) else {
            return;
        };
        match reply {
            OwnReply::Head { code, .. } if code.is_success() => {}
            OwnReply::Data(chunk) if review.body.len() + chunk.len() <= LONGEST_REPLY => {
                review.body.extend_from_slice(chunk);
            }
            // This identity gets no reviews, or none that fits. Asking sooner would not help.
            OwnReply::Head {
                code: StatusCode::FORBIDDEN | StatusCode::NOT_FOUND,
                ..
            }
            | OwnReply::Data(_) => {
                self.end(id, outbox);
            }
            OwnReply::End => {
                if let Some(review) = self.end(id, outbox) {
                    self.keep(&review);
                }
            }
            OwnReply::Head { .. } | OwnReply::Failed(_) => self.fail(id, outbox),
            OwnReply::ConnectionClosing => {}
        }
    }

    fn end(&mut self, id: RequestId, outbox: &mut Outbox) -> Option<PendingReview> {
        outbox.cancel(id);
        // Others may be waiting for its place.
        self.is_urgent |= self.in_flight.len() >= MOST_AT_ONCE;
        self.in_flight.remove(&id)
    }

    fn fail(&mut self, id: RequestId, outbox: &mut Outbox) {
        if let Some(review) = self.end(id, outbox)
            && let Some(namespace) = self.namespaces.get_mut(&review.key)
        {
            namespace.has_failed = true;
        }
    }

    fn keep(&mut self, review: &PendingReview) {
        let Some(namespace) = self.namespaces.get_mut(&review.key) else {
            return;
        };
        // The old rules go first, to make room for the new.
        namespace.review = None;
        self.drop_unused_rules();
        let Ok(rules) = Rules::read(&review.body) else {
            return;
        };
        let Some(rules) = self.share(rules) else {
            return;
        };
        if let Some(namespace) = self.namespaces.get_mut(&review.key) {
            let sent = review.sent;
            namespace.review = Some(RulesReview { rules, sent });
            // What was relied on while the review was under way is renewed by it too.
            namespace.due = None;
        }
    }

    /// `None` if there is no room for the rules.
    fn share(&mut self, rules: Rules) -> Option<Arc<Rules>> {
        if let Some(shared) = self.distinct_rules.get(&rules) {
            return Some(shared.clone());
        }
        if self.bytes() + rules.bytes() > self.budget {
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
        let unused = self
            .namespaces
            .extract_if(|_, namespace| namespace.last_needed < oldest_in_use);
        self.namespaces_bytes -= unused.map(|(key, _)| key.bytes()).sum::<usize>();
        self.drop_unused_rules();
    }

    pub(super) fn bytes(&self) -> usize {
        self.namespaces_bytes + self.rules_bytes
    }
}

impl Namespace {
    fn is_ready_for_review(
        &self,
        key: &ReviewKey,
        doubts: &Deadlines,
        period: Duration,
        now: Instant,
    ) -> bool {
        if self.due.is_none_or(|due| now < due) {
            return false;
        }
        // The authorizer may not have heard of a change yet.
        if is_in_doubt(doubts, key, now) {
            return false;
        }
        let Some(last_attempt) = self.last_attempt else {
            return true;
        };
        let pause = if self.has_failed {
            RETRY_PAUSE.min(period)
        } else if is_in_doubt(doubts, key, last_attempt) {
            SHORTEST_PAUSE
        } else {
            period
        };
        now - last_attempt >= pause
    }
}

fn is_in_doubt(doubts: &Deadlines, key: &ReviewKey, sent: Instant) -> bool {
    let scopes = || {
        [
            ScopeHash::EVERYTHING,
            ScopeHash::namespace(&key.namespace),
            ScopeHash::of(&key.user),
        ]
    };
    doubts.is_ahead(scopes, sent)
}
