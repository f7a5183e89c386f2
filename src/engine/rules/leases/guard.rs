//! The **guard**: a takeover of a stretched Lease that comes too early gets a 409.
//!
//! client-go waits for the duration in the Lease, so its takeovers are never too early. This is for a rival
//! that runs another library than the holder, as during a rollout. The guard holds for every caller,
//! and in spite of `no-cache`: it is a safety check and no saving, and one takeover that slips by is enough.

use std::time::Duration;

use http::{HeaderMap, StatusCode, header};

use super::stretch;
use crate::{
    api::{
        lease::{Claim, Lease},
        media::BodyFormat,
    },
    engine::types::USUAL_STRETCH,
};

/// What this proxy knows of the Lease when a write comes.
pub struct Facts<'a> {
    /// The Lease as the last reply showed it.
    pub stored: &'a Lease,
    /// How long ago a reply first showed this renewal.
    pub unchanged_for: Duration,
    /// A newer version has been seen since.
    pub has_newer: bool,
    /// Its `renewTime` may be that of a stretch, even if someone has since changed its duration.
    pub has_frozen_renew_time: bool,
    /// The previous record, if the duration has been lowered since. It counts for one new duration.
    pub before_shortening: Option<&'a Lease>,
    /// Set if this very proxy has stretched it.
    pub own_stretch: Option<OwnStretch>,
    /// Its holder made this version through this proxy.
    pub was_written_here: bool,
    /// A caller of this proxy may have read a stretch's frozen `renewTime`.
    pub may_have_misled_a_caller: bool,
    /// `--stretch-leases`.
    pub flag: Duration,
}

/// What the holder of this proxy's own stretch believes.
#[derive(Clone, Copy)]
pub struct OwnStretch {
    /// The duration that it asked for has passed since it last heard of a success.
    pub has_run_out: bool,
}

/// What the guard makes of a write. Only the last is refused.
#[derive(PartialEq, Eq)]
pub enum Takeover {
    /// It keeps the holder, releases the Lease, or finds it free.
    None,
    NotStretched,
    HasRunOut,
    /// It is as good as the holder's own, as when a holder names its successor.
    ByHolder,
    TooEarly,
}

/// Judges a write that makes `claim`.
pub fn judge(claim: &Claim, facts: &Facts<'_>) -> Takeover {
    let stored = facts.stored;
    if stored.holder.is_empty() || claim.holder == stored.holder || claim.is_release() {
        return Takeover::None;
    }
    // Whichever version it names, it is judged. A newer one may be a further stretch that a hung watch
    // has not shown, and after a restore so may an older one.
    if !is_stretched(claim, facts) {
        return Takeover::NotStretched;
    }
    let has_run_out = match facts.own_stretch {
        Some(own) => own.has_run_out,
        // Some libraries wait for their own duration, whatever an admin has put into the Lease.
        None => {
            let rivals_duration = Duration::from_secs(claim.seconds.unwrap_or(0));
            facts.unchanged_for >= stored.duration().max(rivals_duration)
        }
    };
    if has_run_out {
        return Takeover::HasRunOut;
    }
    if is_from_holders_side(facts) {
        return Takeover::ByHolder;
    }
    Takeover::TooEarly
}

/// Whether the Lease has to be read before a write that makes `claim` can be judged. `facts` is
/// `None` if no reply has shown the Lease, as after a restart.
pub fn needs_read(claim: &Claim, facts: Option<&Facts<'_>>) -> bool {
    if claim.is_release() {
        return false;
    }
    let Some(facts) = facts else {
        return true;
    };
    let stored = facts.stored;
    // Someone may have renewed it unseen. One without a duration has always run out, and would cost
    // a read with each write.
    let may_be_renewed = stored.seconds > 0 && facts.unchanged_for >= stored.duration();
    let names_other_holder = claim.holder != stored.holder;
    if claim.version.is_none() {
        // The apiserver will not refuse it, whoever has come to hold the Lease.
        let is_takeover = names_other_holder && !is_from_holders_side(facts);
        let concerns_the_guard = !claim.holder.is_empty() || stored.annotation.is_some();
        return may_be_renewed || facts.has_newer || is_takeover && concerns_the_guard;
    }
    if claim.version != stored.version {
        return true;
    }
    // A restored etcd uses versions again, so no takeover passes on the word of an old record.
    (names_other_holder || may_be_renewed) && judge(claim, facts) != Takeover::TooEarly
}

/// Whether the write may be judged after that read. If not, it fails as the read did.
///
/// The apiserver's own 403 or 404 would only come again. Any other failure, or a gateway's error
/// page, may hide a stretch.
pub fn is_conclusive_read(code: StatusCode, headers: &HeaderMap) -> bool {
    if code.is_success() {
        return true;
    }
    let is_in_api_format =
        headers.contains_key(header::CONTENT_TYPE) && BodyFormat::of(headers).is_some();
    is_in_api_format && matches!(code, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND)
}

/// Whether the guard could refuse any write on `stored`. If not, writes need not be parsed.
pub fn may_apply_to(stored: &Lease, flag: Duration) -> bool {
    stored.annotation.is_some() || stored.duration() > flag.min(USUAL_STRETCH)
}

/// Whether the rival may have judged by a `renewTime` that a stretch has frozen.
fn is_stretched(claim: &Claim, facts: &Facts<'_>) -> bool {
    if facts.has_frozen_renew_time
        || is_stretched_without_annotation(facts.stored, claim, facts.flag)
    {
        return true;
    }
    // It may have judged by a stretch that has just ended. If it names that version, the apiserver
    // refuses it.
    match facts.before_shortening {
        Some(earlier) if claim.version.is_none() => {
            earlier.annotation.is_some()
                || is_stretched_without_annotation(earlier, claim, facts.flag)
        }
        _ => false,
    }
}

/// Older kube-hush releases stretch without the annotation, and for any library. During an upgrade, their
/// Leases are known by being just the flag, or their preset's value, longer than the rival's duration.
fn is_stretched_without_annotation(stored: &Lease, claim: &Claim, flag: Duration) -> bool {
    let Some(asked) = claim.seconds else {
        return false;
    };
    let Some(excess) = u64::from(stored.seconds).checked_sub(asked) else {
        return false;
    };
    excess == stretch::whole_seconds(flag) || excess == stretch::whole_seconds(USUAL_STRETCH)
}

/// A rival in the holder's own pod is shown each renewal, as it would be directly. So it needs no
/// guard, unless it has seen the stored record.
fn is_from_holders_side(facts: &Facts<'_>) -> bool {
    let is_stretched_here = facts.own_stretch.is_some();
    if facts.stored.annotation.is_none() && !is_stretched_here {
        return facts.was_written_here;
    }
    (facts.was_written_here || is_stretched_here) && !facts.may_have_misled_a_caller
}
