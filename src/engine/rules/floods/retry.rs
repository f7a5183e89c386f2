//! When the tries of a failing request are a retry storm, and how far they are spaced out.
//!
//! A delay blocks one of the operator's workers. So it is not a fixed time for each try, but a least
//! time between two tries of the same request. A worker that goes round 30 failing objects waits
//! for the first, and then finds the other 29 due.

use std::time::Duration;

use http::StatusCode;

use super::run::Gaps;
use crate::api::route::Verb;

/// A client that backs off as client-go does has a longer gap before it has failed this often.
const STORM_RETRIES: u32 = 10;
const QUICK_RETRY: Duration = Duration::from_secs(1);
/// Tries are spaced this many times wider than they came. The spacing follows their own pace, since
/// one request may be tried for many objects in turn.
pub const SLOWDOWN: u32 = 20;
/// No try waits longer, so that one which would now succeed does so within 2 s.
pub const LONGEST_DELAY: Duration = Duration::from_millis(1750);
/// A storm is over after this long without a failure.
pub const STORM_PAUSE: Duration = Duration::from_secs(5);

/// Whether a reply with `code` is a failure that may be slowed.
pub fn is_failure(verb: Verb, code: StatusCode) -> bool {
    match (code, verb) {
        // These are ordinary answers, as to an operator that waits for an object.
        (StatusCode::NOT_FOUND, Verb::Get | Verb::Delete)
        | (StatusCode::CONFLICT, Verb::Create) => false,
        _ => code.as_u16() >= 400,
    }
}

/// Counts the failures in a row of one request.
#[derive(Clone, Copy)]
pub struct Retries {
    pub code: StatusCode,
    /// No more are added once they are a storm, since the delays would then count.
    gaps: Gaps,
}

impl Retries {
    /// After the first failure.
    pub fn new(code: StatusCode) -> Self {
        Self {
            code,
            gaps: Gaps::default(),
        }
    }

    /// Counts a failure that came `gap` after the last.
    pub fn add(&mut self, code: StatusCode, gap: Duration) {
        let is_storm = self.spacing().is_some();
        let longest_gap = if is_storm { STORM_PAUSE } else { QUICK_RETRY };
        if code != self.code || gap > longest_gap {
            *self = Self::new(code);
        } else if !is_storm {
            self.gaps.add(gap);
        }
    }

    /// The least time between two tries. `None` unless they are a storm.
    pub fn spacing(&self) -> Option<Duration> {
        let spacing = (self.gaps.mean() * SLOWDOWN).min(LONGEST_DELAY);
        (self.gaps.count >= STORM_RETRIES).then_some(spacing)
    }
}
