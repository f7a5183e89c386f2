//! Judging the requests on one Lease.

mod guard;
mod replies;
mod stretch;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
pub use guard::claim;
use http::{Method, header};
use replies::Purpose;
pub use replies::SentLease;
use stretch::{HandBackState, Stretch};

use super::{
    election,
    hand_back::HandBack,
    record::{Record, form_of, form_of_no_request},
};
use crate::{
    api::{
        ResourceVersion,
        id::Id,
        lease::{Edit, Lease},
        media::Media,
        route::Verb,
        rules_review::Attributes,
    },
    engine::{
        answer::Answer,
        key::ObjectKey,
        lag::{Hold, Wait},
        ledger::Ledger,
        offer::Offer,
        reads::ShownChanges,
        reason::Reason,
        request::Incoming,
        settings::Settings,
    },
};

/// A health check may take this part of the Lease's duration. A slower one may have waited for
/// etcd to come back from a restore.
const HEALTH_CHECK_SHARE: u32 = 20;
const LONGEST_HEALTH_CHECK: Duration = Duration::from_secs(5);
/// An own watch that has not delivered the stretched renewal itself after this long has hung.
const ECHO_TIME: Duration = Duration::from_secs(1);

pub struct Context<'a> {
    pub key: &'a ObjectKey,
    pub request: Attributes<'a>,
    pub settings: &'a Settings,
    pub may_stretch: bool,
    pub wait: Wait,
    pub now: Instant,
}

#[derive(Default)]
pub struct Tracked {
    record: Option<Record>,
    stretch: Option<Stretch>,
    /// The highest version that has been seen, and when.
    newest: Option<(ResourceVersion, Instant)>,
    /// Counts the writes that were sent, and the news without a version.
    disturbances: u64,
    /// Their count when the request was sent that showed `record`.
    record_disturbances: u64,
    /// Each write has a clone while it is in flight.
    writes: Arc<()>,
    /// So has each forward that may show the record.
    forwards: Arc<()>,
    /// The version that the last write of a holder through this proxy has made.
    written: Option<ResourceVersion>,
    /// That of the last which kept a stretched duration that it had read.
    inherited: Option<ResourceVersion>,
    /// When a caller last heard that a write had succeeded.
    last_success: Option<Instant>,
    /// When a write of the operator's was last forwarded, replied to, or answered with success.
    last_write: Option<Instant>,
    pub last_request: Option<Instant>,
    /// The last request was a write, and has succeeded.
    follows_write: bool,
    /// The holder that has renewed without reading first. client-go has done so since 1.30, and has
    /// waited for the duration in the Lease since 1.27. Its rivals run the same release.
    obedient_holder: Option<String>,
    /// Its holder has written the mark back, which client-go's election is never shown.
    is_no_election: bool,
    /// A caller has listed or watched Leases, which shows them as they are stored.
    pub is_listed: bool,
    /// The record before its holder's duration last fell, as at the end of a stretch, and when.
    shortened: Option<(Lease, Instant)>,
    /// When a caller may last have been shown the stored record of a stretch.
    shown_stretched: Option<Instant>,
    /// How many health checks in a row have failed, and until when nothing is stretched for that.
    failed_checks: Option<(u32, Instant)>,
    /// In observe mode, the end of the stretch that there would be.
    imagined: Option<Instant>,
}

enum Handling {
    Answer(Answer),
    Hold(Hold),
    Forward(Reason),
    /// With another body than the caller's.
    Edited(Reason, Bytes, Purpose),
}

const UNTOUCHED: Handling = Handling::Forward(Reason::AlwaysForwarded);

impl Tracked {
    pub fn offer(
        &mut self,
        incoming: &Incoming<'_>,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Offer<SentLease> {
        let is_write = incoming.route.verb.is_write();
        if !is_write && !shows_what_is_stored(incoming) {
            return self.overhear(incoming, cx);
        }
        if let Some(refusal) = self.refuse(incoming, cx.settings, cx.now) {
            return Offer::Answer(refusal);
        }
        self.last_request = Some(cx.now);
        let (form, follows_write) = (form_of(incoming.headers), self.follows_write);
        self.follows_write = false;
        let decision = match written(incoming) {
            Some(lease) => self.write(lease, follows_write, incoming, ledger, cx),
            None if is_write => UNTOUCHED,
            None => self.read(form, ledger, cx),
        };
        let (reason, body, purpose) = match decision {
            Handling::Answer(answer) => return Offer::Answer(answer),
            Handling::Hold(hold) => {
                self.last_write = Some(cx.now);
                self.follows_write = follows_write;
                return Offer::Hold(hold);
            }
            Handling::Forward(reason) => (reason, None, Purpose::Plain),
            Handling::Edited(reason, body, purpose) => (reason, Some(body), purpose),
        };
        if is_write {
            self.last_write = Some(cx.now);
        }
        let forward = SentLease {
            body,
            wants_watch: reason == Reason::NoWatch,
            ..self.forward(incoming, purpose, form, cx)
        };
        Offer::Forward(reason, Some(forward))
    }

    /// For a request that no saving may touch. Only the guard keeps it from passing as it is.
    pub fn overhear(&mut self, incoming: &Incoming<'_>, cx: &Context<'_>) -> Offer<SentLease> {
        if let Some(refusal) = self.refuse(incoming, cx.settings, cx.now) {
            return Offer::Answer(refusal);
        }
        (self.last_request, self.follows_write) = (Some(cx.now), false);
        let forward = self.forward(incoming, Purpose::Overheard, form_of_no_request(), cx);
        Offer::Forward(Reason::AlwaysForwarded, Some(forward))
    }

    fn forward(
        &mut self,
        incoming: &Incoming<'_>,
        purpose: Purpose,
        form: Id,
        cx: &Context<'_>,
    ) -> SentLease {
        let write = incoming.route.verb.is_write().then(|| self.writes.clone());
        if write.is_some() {
            self.disturb();
        }
        SentLease {
            key: cx.key.clone(),
            body: None,
            wants_watch: false,
            purpose,
            claimed: claim(incoming).map(|claim| claim.holder),
            form: shows_what_is_stored(incoming).then_some(form),
            write,
            _in_flight: self.forwards.clone(),
            sent: cx.now,
            disturbances: self.disturbances,
        }
    }

    /// A retry says nothing about the operator's pace, so only successes count.
    fn since_success(&self, now: Instant) -> Duration {
        self.last_success.map_or(Duration::MAX, |at| now - at)
    }

    /// Only a stretched Lease is read locally. Any other may be a heartbeat or a lock.
    fn read(&mut self, form: Id, ledger: &mut Ledger, cx: &Context<'_>) -> Handling {
        let Some(record) = &self.record else {
            return UNTOUCHED;
        };
        if cx.settings.observe_only && record.lease.counts_terms {
            return self.imagine(ledger, cx);
        }
        // One that has run out here may have been renewed behind a watch that hangs, and the guard
        // would let a takeover pass on its word.
        if record.lease.mark.is_none() || !record.is_valid(cx.now) {
            return UNTOUCHED;
        }
        if let Err(reason) = self.stands(record, form, ledger, cx) {
            return Handling::Forward(reason);
        }
        if ledger
            .shown
            .outdate(record.sent, Some(ShownChanges::id_of(cx.key)))
        {
            return Handling::Forward(Reason::Outdated);
        }
        Handling::Answer(self.disguise(record).unwrap_or_else(|| record.answer()))
    }

    fn write(
        &mut self,
        lease: Lease,
        follows_write: bool,
        incoming: &Incoming<'_>,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Handling {
        let Some(record) = &self.record else {
            return UNTOUCHED;
        };
        let edited = |edit: Edit<'_>, purpose| match edit_body(edit, &lease, incoming) {
            Some(body) => Handling::Edited(Reason::AlwaysForwarded, body, purpose),
            None => UNTOUCHED,
        };
        let (stored, stretch) = (&record.lease, self.stretch.as_ref());
        if stretch.is_some_and(|it| it.may_conflict_with(&lease) && it.was_handed_back_as(stored)) {
            // The operator has only paused. Directly, its version would still be the current one.
            let version = stored.version;
            return edited(
                Edit {
                    version,
                    ..Edit::default()
                },
                Purpose::Plain,
            );
        }
        if let Some(mark) = stored
            .mark
            .filter(|it| it.to == lease.seconds && !cx.settings.observe_only)
        {
            // The writer may count on all that it asks for, so that is stored. The reply shows the
            // original, which one that copies the duration then asks for.
            return edited(Edit::stretching(mark), Purpose::Inherit(mark));
        }
        let own_stretch = self.own_stretch(stored);
        let shown_seconds = own_stretch.map_or(stored.seconds, |it| it.renewals.last.seconds);
        let is_renewal = lease.renews(stored)
            && lease.seconds == shown_seconds
            && record.form == form_of(incoming.headers)
            && !self.has_newer_than(record);
        if !is_renewal || !election::is_election(&lease, incoming) {
            self.imagined = None;
            return UNTOUCHED;
        }
        // client-go writes what its last reply showed. This one has read the stored record from a
        // watch, so it is some other protocol, whose readers may not obey the duration.
        if lease.has_mark_annotation && own_stretch.is_some() {
            self.is_no_election = true;
        }
        if self.is_no_election {
            return UNTOUCHED;
        }
        if follows_write {
            self.obedient_holder = Some(lease.holder.clone());
        }
        if self.obedient_holder.as_ref() != Some(&lease.holder) {
            return UNTOUCHED;
        }
        match self.answer_renewal(&lease, ledger, cx) {
            Some(decision) => decision,
            None => self.begin_stretch(lease, incoming, ledger, cx),
        }
    }

    /// `None` if no stretch covers the renewal.
    fn answer_renewal(
        &mut self,
        lease: &Lease,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Option<Handling> {
        let record = self.record.as_ref()?;
        let stretch = self.own_stretch(&record.lease)?;
        let gap = self.since_success(cx.now);
        let is_covered = stretch.answers_until > Some(cx.now)
            && stretch.version == record.lease.version
            && self.stands(record, record.form, ledger, cx).is_ok();
        if !is_covered {
            return None;
        }
        let is_echo_due = cx.now - record.received > ECHO_TIME;
        let must_have_reached = if is_echo_due {
            record.lease.version
        } else {
            None
        };
        let watch = ledger.stream_past(cx.key, must_have_reached, cx.now);
        // Directly, a success shows the leader that it could reach etcd after it sent the renewal.
        // So must this one, or a leader that is cut off would outlast a Lease that an admin deletes.
        match (watch, cx.wait) {
            (Some(watch), Wait::NotYet) => {
                let limit = (lease.duration() / HEALTH_CHECK_SHARE).min(LONGEST_HEALTH_CHECK);
                return Some(Handling::Hold(Hold::for_health_check(watch, limit)));
            }
            (Some(watch), Wait::Drained(checked)) if watch == checked => {}
            _ => {
                self.note_failed_check(lease, cx);
                return Some(Handling::Forward(Reason::Unhealthy));
            }
        }
        let answer = record.show_as(lease.seconds, &lease.renewed)?;
        let stretch = self.stretch.as_mut()?;
        stretch.patience = stretch::patience(lease, gap);
        stretch.renewals.last = lease.clone();
        (self.last_success, self.last_write) = (Some(cx.now), Some(cx.now));
        self.failed_checks = None;
        Some(Handling::Answer(answer))
    }

    /// Where checks never pass, as when a gateway hides `/healthz`, a stretch would only cost.
    fn note_failed_check(&mut self, lease: &Lease, cx: &Context<'_>) {
        let earlier = self.failed_checks.map_or(0, |(count, _)| count);
        let rest = lease
            .duration()
            .saturating_mul(2u32.saturating_pow(earlier) - 1);
        let until = cx.now + rest.min(cx.settings.max_age);
        self.failed_checks = Some((earlier.saturating_add(1), until));
    }

    fn begin_stretch(
        &mut self,
        lease: Lease,
        incoming: &Incoming<'_>,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Handling {
        // A retry has the `renewTime` of its first try, so that hand-back could undo this stretch.
        if self.is_being_handed_back() {
            return UNTOUCHED;
        }
        let gap = self.since_success(cx.now);
        let patience = stretch::patience(&lease, gap);
        // A slow renewer would be handed back between renewals, and a repeated time extends nothing.
        let is_worth_it = gap < patience - patience / 5
            && self
                .record
                .as_ref()
                .is_some_and(|it| it.lease.renewed != lease.renewed);
        if !is_worth_it || !cx.may_stretch {
            return UNTOUCHED;
        }
        let flag = cx.settings.stretch_leases.unwrap_or_default();
        let Some((mark, length)) = stretch::plan(lease.seconds, flag) else {
            return UNTOUCHED;
        };
        if self.failed_checks.is_some_and(|(_, until)| cx.now < until) {
            return Handling::Forward(Reason::Unhealthy);
        }
        if let Err(reason) = ledger.vouches_since(cx.key, cx.now, cx.now) {
            return Handling::Forward(reason);
        }
        if cx.settings.observe_only {
            return self.imagine(ledger, cx);
        }
        let body = edit_body(Edit::stretching(mark), &lease, incoming);
        let stretch = Stretch::new(
            (lease, mark),
            self.stretch.as_ref(),
            patience,
            incoming,
            cx.now,
        );
        let Some((body, stretch)) = body.zip(stretch) else {
            return UNTOUCHED;
        };
        self.stretch = Some(stretch);
        Handling::Edited(Reason::Stretched, body, Purpose::Stretch(length))
    }

    /// `Observed` for all but one request in each stretch that there would be.
    fn imagine(&mut self, ledger: &mut Ledger, cx: &Context<'_>) -> Handling {
        if let Err(reason) = ledger.vouches_since(cx.key, cx.now, cx.now) {
            return Handling::Forward(reason);
        }
        if self.imagined > Some(cx.now) {
            return Handling::Forward(Reason::Observed);
        }
        let seconds = self.record.as_ref().map_or(0, |it| it.lease.seconds);
        let plan = stretch::plan(seconds, cx.settings.stretch_leases.unwrap_or_default());
        self.imagined = plan.and_then(|(_, length)| cx.now.checked_add(length));
        UNTOUCHED
    }

    /// Whether the record may stand for what is stored.
    fn stands(
        &self,
        record: &Record,
        form: Id,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Result<(), Reason> {
        ledger.vouches_since(cx.key, record.sent, cx.now)?;
        let is_current = record.form == form
            && self.record_disturbances == self.disturbances
            && !self.has_newer_than(record);
        if !is_current {
            return Err(Reason::Changed);
        }
        if cx.now - record.sent >= cx.settings.max_age {
            return Err(Reason::Expired);
        }
        if !ledger
            .verifier
            .rights
            .hold(&cx.request, record.sent, cx.now)
        {
            return Err(Reason::Verifying);
        }
        Ok(())
    }

    pub fn saw(&mut self, version: ResourceVersion, now: Instant) {
        let highest = self.newest.map_or(version, |(own, _)| own.max(version));
        self.newest = Some((highest, now));
    }

    /// Something may have happened to the Lease, so nothing is answered until a reply shows it.
    pub fn disturb(&mut self) {
        self.disturbances += 1;
        if let Some(stretch) = &mut self.stretch {
            stretch.answers_until = None;
        }
    }

    /// A try at a hand-back, if one is due.
    pub fn hand_back(
        &mut self,
        key: &ObjectKey,
        is_stopping: bool,
        now: Instant,
    ) -> Option<HandBack> {
        // One that is only paused has not tried, and will go on leading when it wakes.
        let failing_for = self.has_unanswered_write().then(|| self.since_success(now));
        let stretch = self.stretch.as_mut()?;
        let has_lapsed = self
            .last_write
            .is_none_or(|at| now - at >= stretch.patience);
        // A write in flight names the same version, and could lose.
        let is_written = Arc::strong_count(&self.writes) > 1;
        if is_written || !(has_lapsed || is_stopping) {
            return None;
        }
        let hand_back = stretch.try_hand_back(key, failing_for, now)?;
        self.disturb();
        Some(hand_back)
    }

    /// Whether the holder of a stretch is due to renew, and has not been seen to fail yet.
    pub fn expects_renewal(&self) -> bool {
        let stretch = self.stretch.as_ref();
        stretch.is_some_and(|it| it.hand_back == HandBackState::NotTried)
            && !self.has_unanswered_write()
    }

    /// Whether the operator has begun a write since it last heard of a success.
    fn has_unanswered_write(&self) -> bool {
        self.last_write > self.last_success
    }

    pub fn tried_hand_back(&mut self, is_done: bool, now: Instant) {
        if let Some(stretch) = &mut self.stretch {
            stretch.tried_hand_back(is_done, now);
        }
        // The try may have outlived its stretch, and written over a later one.
        self.disturb();
    }

    pub fn is_being_handed_back(&self) -> bool {
        let stretch = self.stretch.as_ref();
        stretch.is_some_and(|it| it.hand_back == HandBackState::InFlight)
    }

    /// Whether a hand-back may have replaced the version that the request names.
    pub fn may_conflict_with_hand_back(&self, incoming: &Incoming<'_>) -> bool {
        let stretch = self
            .stretch
            .as_ref()
            .filter(|it| it.hand_back != HandBackState::NotTried);
        stretch
            .is_some_and(|it| written(incoming).is_some_and(|lease| it.may_conflict_with(&lease)))
    }

    pub fn bytes(&self) -> usize {
        let record = self.record.as_ref().map_or(0, Record::bytes);
        let holder = self.obedient_holder.as_ref().map_or(0, String::len);
        size_of::<Self>() + record + holder + self.stretch.as_ref().map_or(0, Stretch::bytes)
    }

    /// This proxy's stretch, if `stored` is one of the renewals that it has sent stretched.
    fn own_stretch(&self, stored: &Lease) -> Option<&Stretch> {
        self.stretch
            .as_ref()
            .filter(|it| it.renewals.includes(stored))
    }

    fn has_newer_than(&self, record: &Record) -> bool {
        self.newest.map(|(version, _)| version) > record.lease.version
    }
}

fn edit_body(edit: Edit<'_>, lease: &Lease, incoming: &Incoming<'_>) -> Option<Bytes> {
    Some(edit.apply(incoming.body?, lease.encoding).ok()?.into())
}

/// The Lease that a PUT would store.
pub fn written(incoming: &Incoming<'_>) -> Option<Lease> {
    let Some(Media::Document(encoding)) = Media::of(incoming.headers) else {
        return None;
    };
    let body = incoming
        .body
        .filter(|_| incoming.route.verb == Verb::Update && is_plain(incoming))?;
    Lease::read(body, encoding).ok()
}

/// A read that names a version may be stale, and a dry run's reply shows what was never stored.
fn shows_what_is_stored(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    let is_fresh = incoming.method == Method::GET && route.query.get("resourceVersion").is_none();
    is_plain(incoming) && (is_fresh || route.verb.is_write())
}

fn is_plain(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    (route.version, route.subresource) == ("v1", "")
        && route.query.get("dryRun").is_none()
        && (incoming.headers.get_all(header::CONTENT_ENCODING).iter()).all(|it| it == "identity")
}
