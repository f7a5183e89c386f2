//! How far a Lease is stretched, and when a renewal or a read is answered meanwhile.

use std::time::{Duration, Instant};

use crate::{
    api::{
        ResourceVersion,
        lease::{Lease, StretchAnnotation},
    },
    engine::{
        rules::lag::Wait,
        types::{Reason, RequestId},
    },
};

/// No Lease is stretched by more than this many times its duration.
const MOST_DURATIONS: u32 = 8;
/// A health check may take this part of the Lease's duration. A slower one may have waited for
/// etcd to come back from a restore.
const HEALTH_CHECK_SHARE: u32 = 20;
const LONGEST_HEALTH_CHECK: Duration = Duration::from_secs(5);
/// An own watch that has not delivered the stretched renewal itself after this long has hung.
const ECHO_TIME: Duration = Duration::from_secs(1);

/// How one renewal is stretched.
#[derive(Clone, Copy)]
pub struct Plan {
    /// The original duration, and the one to store.
    pub annotation: StretchAnnotation,
    /// For how long after its sending it stands for further renewals.
    pub length: Duration,
}

/// The stretch of a Lease of `seconds` under `--stretch-leases`. `None` if it would add nothing, or
/// not fit the field.
pub fn plan(seconds: u32, flag: Duration) -> Option<Plan> {
    let length = flag.min(Duration::from_secs(seconds.into()) * MOST_DURATIONS);
    let stretched = whole_seconds(length).checked_add(seconds.into())?;
    let stretched = i32::try_from(stretched).ok()?.cast_unsigned();
    if stretched <= seconds {
        return None;
    }
    let annotation = StretchAnnotation {
        from: seconds,
        to: stretched,
    };
    Some(Plan { annotation, length })
}

/// Rounded up, since the stored duration must cover all the time in which renewals are answered.
pub fn whole_seconds(length: Duration) -> u64 {
    length
        .as_secs()
        .saturating_add(u64::from(length.subsec_nanos() > 0))
}

/// What is known when a PUT on a Lease comes.
pub struct WriteFacts<'a> {
    /// The Lease as the last reply showed it.
    pub stored: &'a Lease,
    /// The duration that the operator was shown in that reply.
    pub seconds_shown: u32,
    /// The PUT asks for its reply in the same form.
    pub is_same_form: bool,
    /// A newer version has been seen since.
    pub has_newer: bool,
}

/// Whether a PUT is a renewal: it names the current version, and changes nothing but `renewTime`.
/// No other write is stretched or answered.
pub fn is_renewal(written: &Lease, facts: &WriteFacts<'_>) -> bool {
    written.renews(facts.stored)
        && written.seconds == facts.seconds_shown
        && facts.is_same_form
        && !facts.has_newer
}

/// Whether a renewal can begin a stretch.
pub fn can_begin(renewal: &Lease, stored: &Lease, is_being_handed_back: bool) -> bool {
    // A retry has the `renewTime` of its first try, so that hand-back could undo this stretch.
    if is_being_handed_back {
        return false;
    }
    // One that repeats the stored time may be a no-op, and rivals would not begin their wait anew.
    renewal.renewed != stored.renewed
}

/// Whether a GET may be answered with `stored`, if [`check_record`] allows that too.
///
/// Only a stretched Lease may: any other can be a heartbeat or a lock. One that has run out here may
/// have been renewed behind a watch that hangs, and the guard would let a takeover pass on its word.
pub fn may_answer_read(stored: &Lease, has_run_out: bool) -> bool {
    stored.annotation.is_some() && !has_run_out
}

/// The version that the own watch must have reached for a renewal to be answered. `age` is that of
/// the reply which showed `stored`.
pub fn version_to_have_reached(stored: &Lease, age: Duration) -> Option<ResourceVersion> {
    if age > ECHO_TIME {
        stored.version
    } else {
        None
    }
}

/// Whether the reply to a stretched renewal allows local answers.
///
/// `is_undisturbed` says that no other write, and no sign of one, came while it was in flight.
pub fn allows_answers(stored: &Lease, is_undisturbed: bool) -> bool {
    // Admission may have removed the annotation. Without it, no rival's sidecar would guard the Lease.
    is_undisturbed && stored.annotation.is_some()
}

/// What is known of the last reply that showed the Lease.
pub struct RecordFacts {
    /// Whether an own watch of the Lease has been synced since that request was sent.
    pub synced: Result<(), Reason>,
    /// The request at hand asks for the reply in the same form.
    pub is_same_form: bool,
    /// A write has been sent since, or there has been a sign of one.
    pub is_disturbed: bool,
    /// A newer version has been seen.
    pub has_newer: bool,
    pub age: Duration,
    pub lifetime: Duration,
}

/// Step 4 in `mod.rs`: `Ok` if that reply may stand for what is stored. `is_allowed` is asked last, since asking
/// schedules a rules review.
pub fn check_record(facts: &RecordFacts, is_allowed: impl FnOnce() -> bool) -> Result<(), Reason> {
    facts.synced?;
    if !facts.is_same_form || facts.is_disturbed || facts.has_newer {
        return Err(Reason::Changed);
    }
    if facts.age >= facts.lifetime {
        return Err(Reason::Expired);
    }
    if !is_allowed() {
        return Err(Reason::Verifying);
    }
    Ok(())
}

/// Step 2 in `mod.rs`: whether a stretch still stands for a renewal that comes `now`.
pub fn covers(answers_until: Option<Instant>, now: Instant) -> bool {
    answers_until.is_some_and(|until| now < until)
}

/// What to do with a renewal that a stretch covers.
pub enum CoveredRenewal {
    /// Ask `/healthz` on this watch's connection, for at most this long, and then judge again.
    CheckHealth {
        watch: RequestId,
        limit: Duration,
    },
    Answer,
    Forward,
}

/// Step 3 in `mod.rs`. `watch` is an own watch of the Lease that is synced and has no backlog.
///
/// Without the proxy, a success shows the leader that it could reach etcd after it sent the renewal. So must
/// a local one, or a leader that is cut off would outlast a Lease that an admin deletes.
pub fn covered_renewal(renewal: &Lease, watch: Option<RequestId>, wait: Wait) -> CoveredRenewal {
    let Some(watch) = watch else {
        return CoveredRenewal::Forward;
    };
    match wait {
        Wait::NotYet => CoveredRenewal::CheckHealth {
            watch,
            limit: (renewal.duration() / HEALTH_CHECK_SHARE).min(LONGEST_HEALTH_CHECK),
        },
        Wait::Drained(checked) if checked == watch => CoveredRenewal::Answer,
        Wait::Drained(_) | Wait::Failed => CoveredRenewal::Forward,
    }
}

/// Whether the status of that health check allows the answer. Unlike for a watch, a path that a
/// gateway hides does not: here nothing else would show that the leader can reach etcd.
pub fn allows_local_renewal(health: http::StatusCode) -> bool {
    health == http::StatusCode::OK
}
