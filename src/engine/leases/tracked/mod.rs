//! The rules, for one Lease. The sixth is in `guard`.

mod guard;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{Method, StatusCode, header};

use super::record::{Record, Renewal, form_of, form_of_no_request};
use crate::{
    api::{
        ResourceVersion,
        id::Id,
        lease::{Edit, Lease},
        media::Media,
        reply::Reply,
        route::Verb,
        rules_review::Attributes,
    },
    engine::{
        answer::Answer,
        effect::{Effect, Outbox},
        key::ObjectKey,
        ledger::Ledger,
        offer::Offer,
        reason::Reason,
        request::Incoming,
        settings::Settings,
    },
};

pub struct Context<'a> {
    pub key: &'a ObjectKey,
    pub request: Attributes<'a>,
    pub settings: &'a Settings,
    pub may_stretch: bool,
    pub now: Instant,
}

/// The record is this proxy's own stretched renewal.
struct Stretch {
    last: Renewal,
    /// Renewals are answered before this time. `None` once another write has been sent.
    until: Option<Instant>,
    /// After this long a silence it is handed back.
    patience: Duration,
}

/// The last renewal that was sent stretched. It can turn up under a version that no stretch is
/// about: when its reply was lost, or someone has labelled the Lease.
struct Lengthened {
    /// D + S. An operator that copies it from its own watch must not be stretched further.
    seconds: u32,
    renewed: Vec<u8>,
    /// The last renewal that it stands for.
    last: Lease,
}

#[derive(Default)]
pub struct Tracked {
    record: Option<Record>,
    /// Always about `record`.
    stretch: Option<Stretch>,
    lengthened: Option<Lengthened>,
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
    /// When the operator last heard that a write had succeeded.
    last_success: Option<Instant>,
    /// When a write of its was last forwarded, replied to, or answered with success.
    last_write: Option<Instant>,
    pub last_request: Option<Instant>,
    /// In observe mode, the end of the stretch that there would be.
    imagined: Option<Instant>,
}

pub struct SentLease {
    pub key: ObjectKey,
    /// It replaces the caller's.
    pub body: Option<Bytes>,
    pub is_repeat: bool,
    stretch: Option<Stretch>,
    /// Its reply goes to the caller as it is, and is no sign that the leader lives.
    is_overheard: bool,
    /// `None` if the reply can be a sign of another writer, and no more.
    form: Option<Id>,
    write: Option<Arc<()>>,
    _in_flight: Option<Arc<()>>,
    sent: Instant,
    disturbances: u64,
}

impl Tracked {
    pub fn offer(
        &mut self,
        incoming: &Incoming<'_>,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Offer<SentLease> {
        let (route, form) = (incoming.route, form_of(incoming.headers));
        let is_repeat = self.last_request.replace(cx.now).is_some();
        let outcome = if route.verb.is_write() {
            written(incoming).map_or(Offer::None, |lease| {
                self.write(Renewal::new(lease, incoming), form, ledger, cx)
            })
        } else if shows_what_is_stored(incoming) {
            self.read(form, ledger, cx)
        } else {
            return self.overhear(incoming, cx);
        };
        let (reason, stretched) = match outcome {
            Offer::Answer(answer) => return Offer::Answer(answer),
            Offer::Forward(reason, stretched) => (reason, stretched),
            Offer::None => (Reason::AlwaysForwarded, None),
        };
        let write = route.verb.is_write().then(|| self.writes.clone());
        if write.is_some() {
            self.last_write = Some(cx.now);
            self.disturb();
        }
        let (body, stretch) = stretched.unzip();
        let forward = SentLease {
            key: cx.key.clone(),
            body,
            is_repeat,
            stretch,
            is_overheard: false,
            form: shows_what_is_stored(incoming).then_some(form),
            write,
            _in_flight: Some(self.forwards.clone()),
            sent: cx.now,
            disturbances: self.disturbances,
        };
        Offer::Forward(reason, Some(forward))
    }

    /// For a request that no saving may touch. Only rule 6 keeps it or its reply from passing as it is.
    pub fn overhear(&mut self, incoming: &Incoming<'_>, cx: &Context<'_>) -> Offer<SentLease> {
        if let Some(refusal) =
            written(incoming).and_then(|lease| self.refuse(&lease, cx.settings, cx.now))
        {
            return Offer::Answer(refusal);
        }
        let write = incoming.route.verb.is_write().then(|| self.writes.clone());
        if write.is_some() {
            self.disturb();
        }
        let forward = SentLease {
            key: cx.key.clone(),
            body: None,
            is_repeat: false,
            stretch: None,
            is_overheard: true,
            form: shows_what_is_stored(incoming).then(form_of_no_request),
            write,
            _in_flight: Some(self.forwards.clone()),
            sent: cx.now,
            disturbances: self.disturbances,
        };
        Offer::Forward(Reason::AlwaysForwarded, Some(forward))
    }

    /// Since the last success, as a retry says nothing about the operator's pace.
    fn gap(&self, now: Instant) -> Duration {
        self.last_success.map_or(Duration::MAX, |at| now - at)
    }

    fn read<T>(&mut self, form: Id, ledger: &mut Ledger, cx: &Context<'_>) -> Offer<T> {
        if cx.settings.observe_only {
            return self.imagine(ledger, cx);
        }
        let Some(record) = self.current(form, ledger, cx) else {
            return Offer::None;
        };
        Offer::Answer(self.disguise(record).unwrap_or_else(|| record.answer()))
    }

    fn write(
        &mut self,
        renewal: Renewal,
        form: Id,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Offer<(Bytes, Stretch)> {
        let (Some(record), lease) = (&self.record, &renewal.lease) else {
            return Offer::None;
        };
        if let Some(refusal) = self.refuse(lease, cx.settings, cx.now) {
            return Offer::Answer(refusal);
        }
        let gap = self.gap(cx.now);
        let shown = self
            .stretch
            .as_ref()
            .map_or(&record.lease, |it| &it.last.lease);
        let is_renewal = lease.renews(&record.lease)
            && lease.seconds == shown.seconds
            && !lease.is_coordinated
            && record.form == form
            && !self.has_newer_than(record);
        if !is_renewal {
            self.imagined = None;
            return Offer::None;
        }
        let patience = renewal.patience(gap);
        let is_covered = self
            .stretch
            .as_ref()
            .is_some_and(|it| it.until > Some(cx.now));
        if is_covered
            && let Some(answer) = self.current(form, ledger, cx).and_then(|it| it.show(lease))
            && let Some((stretch, lengthened)) = self.stretch.as_mut().zip(self.lengthened.as_mut())
        {
            lengthened.last = lease.clone();
            (stretch.last, stretch.patience) = (renewal, patience);
            (self.last_success, self.last_write) = (Some(cx.now), Some(cx.now));
            return Offer::Answer(answer);
        }
        // A slow renewer would be handed back between renewals, and a repeated time extends nothing.
        let is_worth_it = gap < patience - patience / 5
            && lease.renewed != record.lease.renewed
            && Some(lease.seconds) != self.stretched_to();
        if !is_worth_it || !cx.may_stretch {
            return Offer::None;
        }
        match ledger.vouches_since(cx.key, cx.now, cx.now) {
            Err(reason) => Offer::Forward(reason, None),
            Ok(()) if cx.settings.observe_only => self.imagine(ledger, cx),
            Ok(()) => Offer::Forward(Reason::Stretched, self.stretch(renewal, patience, cx)),
        }
    }

    fn stretch(
        &mut self,
        last: Renewal,
        patience: Duration,
        cx: &Context<'_>,
    ) -> Option<(Bytes, Stretch)> {
        let length = cx.settings.stretch_leases?;
        // Rounded up, since the record must cover all the time in which renewals are answered.
        let more = u32::try_from(length.as_nanos().div_ceil(1_000_000_000)).ok()?;
        let seconds = more.checked_add(last.lease.seconds);
        let seconds = seconds.filter(|sum| i32::try_from(*sum).is_ok())?;
        let body = last.edited(Edit {
            seconds: Some(seconds),
            ..Edit::default()
        })?;
        self.lengthened = Some(Lengthened {
            seconds,
            renewed: last.lease.renewed.clone(),
            last: last.lease.clone(),
        });
        let stretch = Stretch {
            last,
            until: Some(cx.now + length),
            patience,
        };
        Some((body, stretch))
    }

    /// `Observed` for all but one request in each stretch that there would be.
    fn imagine<T>(&mut self, ledger: &mut Ledger, cx: &Context<'_>) -> Offer<T> {
        if ledger.vouches_since(cx.key, cx.now, cx.now).is_err() {
            return Offer::None;
        }
        if self.imagined > Some(cx.now) {
            return Offer::Forward(Reason::Observed, None);
        }
        let length = cx.settings.stretch_leases;
        self.imagined = length.and_then(|length| cx.now.checked_add(length));
        Offer::None
    }

    /// The record, if rule 5 lets it stand for what is stored.
    fn current(&self, form: Id, ledger: &mut Ledger, cx: &Context<'_>) -> Option<&Record> {
        self.record.as_ref().filter(|record| {
            record.form == form
                && self.record_disturbances == self.disturbances
                && !self.has_newer_than(record)
                && cx.now - record.sent < cx.settings.max_age
                && ledger.vouches_since(cx.key, record.sent, cx.now).is_ok()
                && ledger
                    .verifier
                    .rights
                    .hold(&cx.request, record.sent, cx.now)
        })
    }

    /// What the operator is shown of a record that this proxy has stretched.
    fn disguise(&self, record: &Record) -> Option<Answer> {
        let stored = &record.lease;
        let last = match (&self.stretch, &self.lengthened) {
            (Some(stretch), _) if stored.version == self.version() => &stretch.last.lease,
            (_, Some(own)) if (own.seconds, &own.renewed) == (stored.seconds, &stored.renewed) => {
                &own.last
            }
            _ => return None,
        };
        record.show(last).filter(|_| last.holder == stored.holder)
    }

    /// Returns the body to show in place of the reply's.
    pub fn replied(
        &mut self,
        forward: SentLease,
        reply: &Reply<'_>,
        now: Instant,
    ) -> Option<Bytes> {
        let (sent, disturbances, is_success) =
            (forward.sent, forward.disturbances, reply.code.is_success());
        if forward.write.is_some() && !forward.is_overheard {
            self.last_write = Some(now);
            self.last_success = self.last_success.max(is_success.then_some(now));
        }
        let earlier = self.record.as_ref();
        let form = forward.form.filter(|_| is_success);
        let Some(record) = form.and_then(|form| Record::read(reply, form, earlier, sent, now))
        else {
            self.overheard(reply, now);
            return None;
        };
        let (version, known) = (record.lease.version, self.version());
        // Admission may have changed the write.
        let stretch = forward.stretch.filter(|it| {
            let (stored, written) = (&record.lease, &it.last.lease);
            (&stored.holder, Some(stored.seconds)) == (&written.holder, self.stretched_to())
                && stored.version != written.version
        });
        let shown = match &stretch {
            Some(stretch) => record.show(&stretch.last.lease),
            None if forward.is_overheard => None,
            None => self.disguise(&record),
        };
        // A lower version in reply to a later request is from a restored etcd.
        let is_late = version < known && earlier.is_some_and(|it| it.received >= sent);
        // So is another renewal under the same version.
        let is_known = version == known && earlier.is_some_and(|it| record.repeats(it));
        let is_in_other_form = is_known
            && earlier.is_some_and(|it| ![record.form, form_of_no_request()].contains(&it.form));
        if !is_late && (stretch.is_some() || !is_in_other_form) {
            self.newest.take_if(|(_, at)| *at < sent);
            if stretch.is_some() || !is_known {
                self.stretch = stretch;
            }
            if disturbances != self.disturbances {
                self.stretch.iter_mut().for_each(|it| it.until = None);
            }
            (self.record, self.record_disturbances) = (Some(record), disturbances);
        }
        shown.map(|answer| answer.body())
    }

    /// No later answer may be older than what this reply has shown.
    fn overheard(&mut self, reply: &Reply<'_>, now: Instant) {
        let body = reply.body().zip(reply.encoding());
        let lease = body.and_then(|(body, encoding)| Lease::read(body, encoding).ok());
        match (lease.and_then(|lease| lease.version), reply.code) {
            (Some(version), _) => self.saw(version, now),
            (None, StatusCode::NOT_FOUND | StatusCode::CONFLICT) => self.disturb(),
            (None, code) if code.is_success() => self.disturb(),
            (None, _) => {}
        }
    }

    pub fn saw(&mut self, version: ResourceVersion, now: Instant) {
        let highest = self.newest.map_or(version, |(own, _)| own.max(version));
        self.newest = Some((highest, now));
    }

    /// Something may have happened to the Lease, so nothing is answered until a reply shows it.
    pub fn disturb(&mut self) {
        self.disturbances += 1;
        self.stretch.iter_mut().for_each(|it| it.until = None);
    }

    /// The writes were another identity's, so they are not handed back. The record stays for rule 6.
    pub fn disown(&mut self) {
        (self.stretch, self.lengthened, self.imagined) = (None, None, None);
        self.disturb();
    }

    pub fn has_lapsed(&self, now: Instant) -> bool {
        let last = self.stretch.as_ref().zip(self.last_write);
        last.is_some_and(|(stretch, last_write)| now - last_write >= stretch.patience)
    }

    /// Waits for a write in flight: both name one version, so the operator's could lose.
    pub fn hand_back(&mut self, outbox: &mut Outbox) {
        let stretch = self
            .stretch
            .take_if(|_| Arc::strong_count(&self.writes) == 1);
        let Some((stretch, record)) = stretch.zip(self.record.as_ref()) else {
            return;
        };
        if !self.has_newer_than(record) {
            let put = stretch.last.into_put(&record.lease);
            outbox
                .effects
                .extend(put.map(|put| Effect::Put(put.into())));
        }
        self.disturb();
    }

    pub fn is_stretched(&self) -> bool {
        self.stretch.is_some()
    }

    fn version(&self) -> Option<ResourceVersion> {
        self.record.as_ref()?.lease.version
    }

    pub fn bytes(&self) -> usize {
        let record = self.record.as_ref().map_or(0, Record::bytes);
        size_of::<Self>() + record + self.stretch.as_ref().map_or(0, |it| it.last.bytes())
    }

    fn stretched_to(&self) -> Option<u32> {
        self.lengthened.as_ref().map(|own| own.seconds)
    }

    fn has_newer_than(&self, record: &Record) -> bool {
        self.newest.map(|(version, _)| version) > record.lease.version
    }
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
