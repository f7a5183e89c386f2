//! A stretch, from when its renewal is sent until the Lease is known to be rid of it.

use std::time::{Duration, Instant};

use http::{HeaderName, HeaderValue, header};

use crate::{
    api::{
        ResourceVersion,
        lease::{Lease, Mark},
    },
    engine::{
        answer::copies,
        key::ObjectKey,
        leases::hand_back::{HandBack, Stretched},
        request::Incoming,
    },
};

/// No Lease is stretched by more than this many times its duration.
const MOST_DURATIONS: u32 = 8;
/// Between two tries of a hand-back. An operator would retry as often.
const RETRY: Duration = Duration::from_secs(2);
/// With this many replies lost in a row, renewals are forwarded as they are.
const MOST_TIMES: usize = 8;

pub struct Stretch {
    pub renewals: Stretched,
    /// When the last stretched renewal was sent.
    pub sent: Instant,
    /// The version that the last to succeed has made, which the operator goes on naming.
    pub version: Option<ResourceVersion>,
    /// Renewals are answered before this time. `None` until the reply, and after any doubt.
    pub answers_until: Option<Instant>,
    /// After this long a silence it is handed back.
    pub patience: Duration,
    pub hand_back: HandBackState,
    path: String,
    headers: Vec<(HeaderName, HeaderValue)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HandBackState {
    NotTried,
    InFlight,
    RetryAt(Instant),
    Done,
}

/// The mark for a Lease of `seconds` under `--stretch-leases`, and how long that covers renewals.
pub fn plan(seconds: u32, flag: Duration) -> Option<(Mark, Duration)> {
    let length = flag.min(Duration::from_secs(seconds.into()) * MOST_DURATIONS);
    let to = whole_seconds(length).checked_add(seconds.into())?;
    let to = i32::try_from(to).ok()?.cast_unsigned();
    (seconds < to).then_some((Mark { from: seconds, to }, length))
}

/// Rounded up, since the record must cover all the time in which renewals are answered.
pub fn whole_seconds(length: Duration) -> u64 {
    length
        .as_secs()
        .saturating_add(u64::from(length.subsec_nanos() > 0))
}

/// How long the next renewal may take before the operator counts as gone, if this one took `gap`.
/// A successor then waits D, and needs the rest of twice D to notice both.
pub fn patience(lease: &Lease, gap: Duration) -> Duration {
    let duration = lease.duration();
    gap.saturating_mul(2).clamp(duration / 3, duration / 2)
}

impl Stretch {
    /// `None` if too many `earlier` ones may be stored to keep track of another.
    pub fn new(
        (last, mark): (Lease, Mark),
        earlier: Option<&Self>,
        patience: Duration,
        incoming: &Incoming<'_>,
        now: Instant,
    ) -> Option<Self> {
        let earlier = earlier.filter(|it| it.hand_back != HandBackState::Done);
        let mut times = earlier.map_or_else(Vec::new, |it| it.renewals.times.clone());
        if times.len() >= MOST_TIMES {
            return None;
        }
        times.push(last.renewed.clone());
        let mut headers = copies(incoming.headers, [header::CONTENT_TYPE, header::USER_AGENT]);
        if let Some(encoding) = incoming.headers.get(header::CONTENT_TYPE) {
            let accept = HeaderValue::from_bytes(encoding.as_bytes()).ok()?;
            headers.push((header::ACCEPT, accept));
        }
        Some(Self {
            renewals: Stretched {
                last,
                seconds: mark.to,
                times,
            },
            sent: now,
            version: earlier.and_then(|it| it.version),
            answers_until: None,
            patience,
            hand_back: HandBackState::NotTried,
            path: incoming.path.to_owned(),
            headers,
        })
    }

    /// Starts a try, unless one is under way or not due.
    pub fn try_hand_back(
        &mut self,
        key: &ObjectKey,
        failing_for: Option<Duration>,
        now: Instant,
    ) -> Option<HandBack> {
        match self.hand_back {
            HandBackState::NotTried => {}
            HandBackState::RetryAt(due) if due <= now => {}
            _ => return None,
        }
        // It can land at any time from now on, and a rival then waits only D.
        self.answers_until = None;
        self.hand_back = HandBackState::InFlight;
        Some(HandBack {
            path: self.path.clone(),
            headers: self.headers.clone(),
            key: key.clone(),
            stretched: self.renewals.clone(),
            has_run_out: failing_for >= Some(self.renewals.last.duration()),
        })
    }

    pub fn tried_hand_back(&mut self, is_done: bool, now: Instant) {
        if self.hand_back != HandBackState::InFlight {
            return;
        }
        let has_run_out = now - self.sent >= Duration::from_secs(self.renewals.seconds.into());
        self.hand_back = match is_done || has_run_out {
            true => HandBackState::Done,
            false => HandBackState::RetryAt(now + RETRY),
        };
    }

    /// Whether `write` is the holder's, and names the version that a hand-back may have replaced.
    pub fn may_conflict_with(&self, write: &Lease) -> bool {
        let is_holders = write.holder.is_empty() || write.holder == self.renewals.last.holder;
        is_holders
            && self.hand_back != HandBackState::NotTried
            && write.version.is_some()
            && write.version == self.version
    }

    /// Whether `stored` is what the operator was last shown, but for what a hand-back changes.
    pub fn was_handed_back_as(&self, stored: &Lease) -> bool {
        let last = &self.renewals.last;
        stored.has_same_rest(last)
            && (stored.seconds, &stored.renewed) == (last.seconds, &last.renewed)
            && (stored.holder == last.holder || stored.holder.is_empty())
    }

    pub fn bytes(&self) -> usize {
        let last = &self.renewals.last;
        self.path.len() + last.holder.len() + (MOST_TIMES + 1) * last.renewed.len()
    }
}
