//! What becomes of the operator's own read or write of one Lease.

use std::time::{Duration, Instant};

use bytes::Bytes;

use super::{
    forward::Purpose,
    record::{Record, ReplyForm},
    stretch::Stretch,
    tracked::{FailedChecks, TrackedLease},
};
use crate::{
    api::{
        lease::{Edit, Lease},
        rules_review::Attributes,
    },
    engine::{
        rules::{
            freshness::{self, Backing},
            lag::Wait,
            leases::{
                election, hand_back, request,
                stretch::{self, CoveredRenewal, RecordFacts, WriteFacts},
            },
        },
        store::Store,
        types::{Answer, Incoming, ObjectKey, Reason, RequestId},
    },
};

/// One request, and what it is judged by.
pub struct Context<'a> {
    pub key: &'a ObjectKey,
    pub incoming: &'a Incoming<'a>,
    pub store: &'a mut Store,
    /// `--stretch-leases`.
    pub flag: Duration,
    /// The proxy is not stopping, and has room for another stretch.
    pub may_stretch: bool,
    pub wait: Wait,
    pub now: Instant,
}

/// What to do with the request.
pub enum Handling {
    Answer(Answer),
    /// See [`CoveredRenewal::CheckHealth`].
    CheckHealth {
        watch: RequestId,
        limit: Duration,
    },
    Forward(Reason),
    /// Forward it with another body than the caller's.
    Edit(Reason, Bytes, Purpose),
}

const UNTOUCHED: Handling = Handling::Forward(Reason::AlwaysForwarded);

/// Decides, and notes the operator's activity.
pub fn handle(lease: &mut TrackedLease, cx: &mut Context<'_>) -> Handling {
    lease.activity.last_request = Some(cx.now);
    let is_write = cx.incoming.route.verb.is_write();
    if is_write {
        lease.activity.wrote(cx.now);
    }
    let handling = match request::written(cx.incoming) {
        Some(written) => write(lease, written, cx),
        None if is_write => UNTOUCHED,
        None => read(lease, cx),
    };
    // After a health check, the same request is judged again.
    if !matches!(handling, Handling::CheckHealth { .. }) {
        lease.activity.follows_write = false;
    }
    handling
}

fn read(lease: &mut TrackedLease, cx: &mut Context<'_>) -> Handling {
    let Some(record) = &lease.record else {
        return UNTOUCHED;
    };
    if !cx.store.settings.may_edit_requests() && record.lease.has_election_fields {
        return simulate(lease, cx);
    }
    if !stretch::may_answer_read(&record.lease, record.has_run_out(cx.now)) {
        return UNTOUCHED;
    }
    if let Err(reason) = check_record(lease, record, cx) {
        return Handling::Forward(reason);
    }
    if cx.store.shown.outdate(record.asked.sent, cx.key.id()) {
        return Handling::Forward(Reason::Outdated);
    }
    let answer = lease.without_stretch(record);
    Handling::Answer(answer.unwrap_or_else(|| record.answer()))
}

fn write(lease: &mut TrackedLease, written: Lease, cx: &mut Context<'_>) -> Handling {
    let Some(record) = &lease.record else {
        return UNTOUCHED;
    };
    let stored = &record.lease;
    if let Some(stretch) = &lease.stretch
        && stretch.may_conflict_with(&written)
        && stretch.renewals.were_handed_back_as(stored)
    {
        // The operator has only paused. Directly, its version would still be the current one.
        let edit = Edit {
            version: stored.version,
            ..Edit::default()
        };
        return edited(edit, &written, Purpose::Plain, cx);
    }
    if let Some(annotation) = stored.annotation
        && annotation.to == written.seconds
        && cx.store.settings.may_edit_requests()
    {
        // The writer has copied a stretched duration. It may count on all that it asks for, so that
        // is stored. The reply shows the original, which it then asks for, so the duration never grows.
        return edited(
            Edit::stretching(annotation),
            &written,
            Purpose::Inherit(annotation),
            cx,
        );
    }

    let own_stretch = lease.own_stretch(stored);
    let is_stretched_here = own_stretch.is_some();
    let facts = WriteFacts {
        stored,
        seconds_shown: own_stretch.map_or(stored.seconds, |own| own.renewals.last.seconds),
        is_same_form: record.asked.form == Some(ReplyForm::of(cx.incoming.headers)),
        has_newer: lease.has_newer_than(record),
    };
    if !stretch::is_renewal(&written, &facts) || !election::is_election(&written, cx.incoming) {
        lease.simulated_stretch = None;
        return UNTOUCHED;
    }
    let follows_write = lease.activity.follows_write;
    lease
        .library
        .saw_renewal(&written, follows_write, is_stretched_here);
    if !lease.library.obeys_duration(&written.holder) {
        return UNTOUCHED;
    }
    match answer_renewal(lease, &written, cx) {
        Some(handling) => handling,
        None => begin_stretch(lease, written, cx),
    }
}

/// `None` if no stretch covers the renewal.
fn answer_renewal(
    lease: &mut TrackedLease,
    renewal: &Lease,
    cx: &mut Context<'_>,
) -> Option<Handling> {
    let record = lease.record.as_ref()?;
    let own = lease.own_stretch(&record.lease)?;
    let is_covered = stretch::covers(own.answers_until, cx.now)
        && own.version == record.lease.version
        && check_record(lease, record, cx).is_ok();
    if !is_covered {
        return None;
    }
    let must_have_reached =
        stretch::version_to_have_reached(&record.lease, cx.now - record.received);
    let watches = &cx.store.watches;
    let watch = watches.current_watch(cx.key, must_have_reached, cx.now);
    match stretch::covered_renewal(renewal, watch, cx.wait) {
        CoveredRenewal::CheckHealth { watch, limit } => {
            Some(Handling::CheckHealth { watch, limit })
        }
        CoveredRenewal::Forward => {
            note_failed_check(lease, renewal, cx);
            Some(Handling::Forward(Reason::Unhealthy))
        }
        CoveredRenewal::Answer => {
            let answer = record.answer_with(renewal.seconds, &renewal.renewed)?;
            let own = lease.stretch.as_mut()?;
            own.patience = hand_back::patience(renewal, lease.activity.since_success(cx.now));
            own.renewals.last = renewal.clone();
            lease.activity.succeeded(cx.now);
            lease.failed_checks = None;
            Some(Handling::Answer(answer))
        }
    }
}

/// The pause before the next stretch grows with each failure in a row, from none at the first.
fn note_failed_check(lease: &mut TrackedLease, renewal: &Lease, cx: &Context<'_>) {
    let earlier = lease.failed_checks.map_or(0, |failed| failed.in_a_row);
    let durations = 2u32.saturating_pow(earlier) - 1;
    let pause = renewal.duration().saturating_mul(durations);
    lease.failed_checks = Some(FailedChecks {
        in_a_row: earlier.saturating_add(1),
        no_stretch_until: cx.now + pause.min(cx.store.settings.max_age),
    });
}

fn begin_stretch(lease: &mut TrackedLease, renewal: Lease, cx: &mut Context<'_>) -> Handling {
    if !cx.may_stretch {
        return UNTOUCHED;
    }
    let gap = lease.activity.since_success(cx.now);
    let patience = hand_back::patience(&renewal, gap);
    // A slow renewer would be handed back between two renewals.
    if gap >= patience - patience / 5 {
        return UNTOUCHED;
    }
    let Some(record) = &lease.record else {
        return UNTOUCHED;
    };
    if !stretch::can_begin(&renewal, &record.lease, lease.is_being_handed_back()) {
        return UNTOUCHED;
    }
    let Some(plan) = stretch::plan(renewal.seconds, cx.flag) else {
        return UNTOUCHED;
    };
    if let Some(failed) = lease.failed_checks
        && cx.now < failed.no_stretch_until
    {
        return Handling::Forward(Reason::Unhealthy);
    }
    // Without a watch no renewal could be answered, and the stretch would only cost.
    if let Err(reason) = cx.store.watches.synced_since(cx.key, None, cx.now, cx.now) {
        return Handling::Forward(reason);
    }
    if !cx.store.settings.may_edit_requests() {
        return simulate(lease, cx);
    }
    let Some(body) = edit_body(Edit::stretching(plan.annotation), &renewal, cx) else {
        return UNTOUCHED;
    };
    let earlier = lease.stretch.as_ref();
    let Some(new) = Stretch::new(
        renewal,
        plan.annotation.to,
        earlier,
        patience,
        cx.incoming,
        cx.now,
    ) else {
        return UNTOUCHED;
    };
    lease.stretch = Some(new);
    Handling::Edit(Reason::Stretched, body, Purpose::Stretch(plan.length))
}

/// Observe mode: counts as saved all but one request in each stretch that there would be.
fn simulate(lease: &mut TrackedLease, cx: &mut Context<'_>) -> Handling {
    if let Err(reason) = cx.store.watches.synced_since(cx.key, None, cx.now, cx.now) {
        return Handling::Forward(reason);
    }
    if stretch::covers(lease.simulated_stretch, cx.now) {
        return Handling::Forward(Reason::Observed);
    }
    let seconds = lease
        .record
        .as_ref()
        .map_or(0, |record| record.lease.seconds);
    let plan = stretch::plan(seconds, cx.flag);
    lease.simulated_stretch = plan.and_then(|plan| cx.now.checked_add(plan.length));
    UNTOUCHED
}

/// Whether the record may stand for what is stored.
fn check_record(lease: &TrackedLease, record: &Record, cx: &mut Context<'_>) -> Result<(), Reason> {
    let asked = record.asked;
    let incoming = cx.incoming;
    let facts = RecordFacts {
        synced: cx
            .store
            .watches
            .synced_since(cx.key, None, asked.sent, cx.now),
        is_same_form: asked.form == Some(ReplyForm::of(incoming.headers)),
        is_disturbed: lease.freshness.is_doubted_since(asked.checkpoint),
        has_newer: lease.has_newer_than(record),
        age: cx.now - asked.sent,
        lifetime: freshness::lifetime(Backing::OwnWatch, &cx.store.settings),
    };
    stretch::check_record(&facts, || {
        let request = Attributes::of(incoming.route, incoming.path);
        cx.store
            .rights
            .allow(incoming.impersonation(), &request, asked.sent, cx.now)
    })
}

fn edited(edit: Edit<'_>, written: &Lease, purpose: Purpose, cx: &Context<'_>) -> Handling {
    match edit_body(edit, written, cx) {
        Some(body) => Handling::Edit(Reason::AlwaysForwarded, body, purpose),
        None => UNTOUCHED,
    }
}

fn edit_body(edit: Edit<'_>, written: &Lease, cx: &Context<'_>) -> Option<Bytes> {
    let body = edit.apply(cx.incoming.body?, written.encoding).ok()?;
    Some(body.into())
}
