//! How long the events of a looping object are held, and when the proxy lets go.
//!
//! A **hold** lasts from an object's first held event until all of them are sent. It slows only an
//! operator that waits for those events. One that writes on regardless would just have a stale cache.

use std::time::Duration;

/// An object that loops gets this many times fewer passes.
const SLOWDOWN: u32 = 40;
/// All calmed objects together get about one pass in this long.
const PASS_INTERVAL: Duration = Duration::from_millis(250);
const SHORTEST_HOLD: Duration = Duration::from_secs(1);
pub const LONGEST_HOLD: Duration = Duration::from_mins(10);
/// Up to this many writes, this soon after a hold began, may be the rest of the same pass.
const PASS_WRITES: u32 = 16;
const PASS_TIME: Duration = Duration::from_secs(1);
/// A pass that was already queued when a hold began may meet a conflict. This many in a row are no accident.
pub const MOST_CONFLICTS: u32 = 3;
const FIRST_REST: Duration = Duration::from_secs(10);
const LONGEST_REST: Duration = Duration::from_hours(1);

/// The length of a hold, for an object that wrote once in each `gap` before it was calmed.
///
/// `writes_a_pass` is how often it wrote after its last hold, and `calmed` how many objects are
/// calmed. `jitter`, from 0 to 1, keeps those from all waking together.
pub fn length(gap: Duration, writes_a_pass: u32, calmed: u32, jitter: f64) -> Duration {
    let for_object = gap * SLOWDOWN * writes_a_pass.clamp(1, PASS_WRITES);
    let for_all = PASS_INTERVAL * calmed;
    let length = for_object.max(for_all).max(SHORTEST_HOLD);
    length.mul_f64(1.0 + jitter / 2.0).min(LONGEST_HOLD)
}

/// The time within which such an object writes again, if nothing holds it up.
pub fn next_write_within(gap: Duration) -> Duration {
    PASS_TIME + 3 * gap
}

/// Whether a write, the last of `writes` in a hold that began `elapsed` ago, shows that the operator
/// does not wait for the held events. A much later one is only its resync.
pub fn is_ineffective(writes: u32, elapsed: Duration, gap: Duration) -> bool {
    writes > PASS_WRITES || (elapsed > PASS_TIME && elapsed < next_write_within(gap))
}

/// How long to hold nothing after a hold has been ineffective. `last` is the previous such time.
pub fn rest(last: Duration) -> Duration {
    (2 * last).clamp(FIRST_REST, LONGEST_REST)
}
