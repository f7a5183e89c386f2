//! The rules, for one Lease.

use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Method, StatusCode, header};

use super::record::{Record, Renewal, form_of};
use crate::{
    api::{
        ResourceVersion,
        lease::{Edit, Lease},
        media::Media,
        reply::Reply,
        route::Verb,
    },
    engine::{
        effect::{Effect, Outbox},
        key::{ObjectKey, Reach},
        ledger::Ledger,
        offer::Offer,
        reason::Reason,
        request::Incoming,
        settings::Settings,
    },
};

pub struct Context<'a> {
    pub key: &'a ObjectKey,
    pub settings: &'a Settings,
    pub may_stretch: bool,
    pub now: Instant,
}

/// The record is this proxy's own stretched renewal.
struct Stretch {
    last: Renewal,
    /// Renewals are answered before this time. `None` once another write has been sent.
    until: Option<Instant>,
}

#[derive(Default)]
pub struct Tracked {
    record: Option<Record>,
    /// Always about `record`.
    stretch: Option<Stretch>,
    /// The highest version that has been seen, and when.
    newest: Option<(ResourceVersion, Instant)>,
    /// Counts the writes that were sent, and the news without a version.
    disturbances: u64,
    /// Their count when the request was sent that showed `record`.
    record_disturbances: u64,
    last_write: Option<Instant>,
    pub last_request: Option<Instant>,
    /// The last D + S. An operator that copies it from its own watch must not be stretched further.
    stretched_to: Option<u32>,
    /// In observe mode, the end of the stretch that there would be.
    imagined: Option<Instant>,
}

pub struct SentLease {
    pub key: ObjectKey,
    /// It replaces the caller's.
    pub body: Option<Bytes>,
    pub is_repeat: bool,
    stretch: Option<Stretch>,
    form: Reach,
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
        let mut stretch = None;
        let reason = if route.verb.is_write() {
            let gap = self.last_write.replace(cx.now).map(|last| cx.now - last);
            let outcome = match written(incoming) {
                Some(lease) => self.write(Renewal::new(lease, incoming), form, gap, ledger, cx),
                None => Offer::None,
            };
            let reason = match outcome {
                Offer::Answer(answer) => return Offer::Answer(answer),
                Offer::Forward(reason, stretched) => {
                    stretch = stretched;
                    reason
                }
                Offer::None => Reason::AlwaysForwarded,
            };
            self.disturb();
            reason
        } else if incoming.method != Method::GET || route.query.get("resourceVersion").is_some() {
            return Offer::None;
        } else if cx.settings.observe_only {
            self.imagine(ledger, cx).unwrap_or(Reason::AlwaysForwarded)
        } else {
            match self
                .current(form, ledger, cx)
                .and_then(|it| it.show(self.last_renewal()))
            {
                Some(answer) if is_plain(incoming) => return Offer::Answer(answer),
                _ => Reason::AlwaysForwarded,
            }
        };
        let (body, stretch) = stretch.unzip();
        let forward = SentLease {
            key: cx.key.clone(),
            body,
            is_repeat,
            stretch,
            form,
            sent: cx.now,
            disturbances: self.disturbances,
        };
        // A dry run's reply shows what was never stored.
        Offer::Forward(reason, is_plain(incoming).then_some(forward))
    }

    /// `gap` is the time since the operator's write before this one.
    fn write(
        &mut self,
        renewal: Renewal,
        form: Reach,
        gap: Option<Duration>,
        ledger: &mut Ledger,
        cx: &Context<'_>,
    ) -> Offer<(Bytes, Stretch)> {
        let (Some(record), lease) = (&self.record, &renewal.lease) else {
            return Offer::None;
        };
        // Whoever follows the operator behind this proxy has been shown its last renewal and D.
        if self.stretch.is_none()
            && !cx.settings.observe_only
            && let Some(refusal) = record.refuse(lease, cx.now)
        {
            return Offer::Answer(refusal);
        }
        let shown = self
            .last_renewal()
            .map_or(&record.lease, |last| &last.lease);
        let is_renewal = lease.renews(&record.lease)
            && lease.seconds == shown.seconds
            && !lease.is_coordinated
            && record.form == form
            && !self.has_newer_than(record);
        if !is_renewal {
            self.imagined = None;
            return Offer::None;
        }
        let is_covered = self
            .stretch
            .as_ref()
            .is_some_and(|it| it.until > Some(cx.now));
        if is_covered
            && let Some(answer) = self
                .current(form, ledger, cx)
                .and_then(|it| it.show(Some(&renewal)))
            && let Some(stretch) = &mut self.stretch
        {
            stretch.last = renewal;
            return Offer::Answer(answer);
        }
        // A slow renewer would be handed back after each renewal, and a repeated time extends nothing.
        let is_worth_it = gap.is_some_and(|gap| gap < renewal.patience())
            && lease.renewed != record.lease.renewed
            && Some(lease.seconds) != self.stretched_to;
        match () {
            () if !is_worth_it || !cx.may_stretch => Offer::None,
            () if cx.settings.observe_only => Offer::Forward(
                self.imagine(ledger, cx).unwrap_or(Reason::AlwaysForwarded),
                None,
            ),
            () => match ledger.vouches_since(cx.key, cx.now, cx.now) {
                Ok(()) => Offer::Forward(Reason::Stretched, self.stretch(renewal, cx)),
                Err(reason) => Offer::Forward(reason, None),
            },
        }
    }

    fn stretch(&mut self, renewal: Renewal, cx: &Context<'_>) -> Option<(Bytes, Stretch)> {
        let length = cx.settings.stretch_leases?;
        // Rounded up, since the record must cover all the time in which renewals are answered.
        let more = length.as_secs() + u64::from(length.subsec_nanos() > 0);
        let seconds = i32::try_from(more + u64::from(renewal.lease.seconds)).ok()?;
        self.stretched_to = Some(seconds.cast_unsigned());
        let body = renewal.edited(Edit {
            seconds: self.stretched_to,
            ..Edit::default()
        })?;
        let (last, until) = (renewal, Some(cx.now + length));
        Some((body, Stretch { last, until }))
    }

    /// `Observed` for all but one request in each stretch that there would be.
    fn imagine(&mut self, ledger: &mut Ledger, cx: &Context<'_>) -> Option<Reason> {
        ledger.vouches_since(cx.key, cx.now, cx.now).ok()?;
        if self.imagined > Some(cx.now) {
            return Some(Reason::Observed);
        }
        self.imagined = Some(cx.now + cx.settings.stretch_leases?);
        None
    }

    /// The record, if rule 5 lets it stand for what is stored.
    fn current(&self, form: Reach, ledger: &mut Ledger, cx: &Context<'_>) -> Option<&Record> {
        self.record.as_ref().filter(|record| {
            record.form == form
                && self.record_disturbances == self.disturbances
                && !self.has_newer_than(record)
                && cx.now - record.sent < cx.settings.max_age
                && ledger.vouches_since(cx.key, record.sent, cx.now).is_ok()
        })
    }

    /// Returns the body to show in place of the reply's.
    pub fn replied(
        &mut self,
        forward: SentLease,
        reply: &Reply<'_>,
        now: Instant,
    ) -> Option<Bytes> {
        let SentLease {
            form,
            sent,
            disturbances,
            ..
        } = forward;
        if reply.code == StatusCode::NOT_FOUND {
            self.disturb();
        }
        let earlier = self.record.as_ref();
        let record = reply
            .code
            .is_success()
            .then(|| Record::read(reply, form, earlier, sent, now))??;
        let (version, known) = (record.lease.version, self.version());
        let stretch = forward.stretch.filter(|it| {
            let (stored, written) = (&record.lease, &it.last.lease);
            (&stored.holder, Some(stored.seconds)) == (&written.holder, self.stretched_to)
                && stored.version != written.version
        });
        let last = stretch
            .as_ref()
            .or(self.stretch.as_ref().filter(|_| version == known));
        let shown = last.and_then(|it| record.show(Some(&it.last)));
        // A lower version in reply to a later request is from a restored etcd.
        let is_late = version < known && earlier.is_some_and(|it| it.received >= sent);
        let is_in_other_form = version == known && earlier.is_some_and(|it| it.form != form);
        if !is_late && (stretch.is_some() || !is_in_other_form) {
            self.newest.take_if(|(_, at)| *at < sent);
            if stretch.is_some() || version != known {
                self.stretch = stretch;
            }
            if disturbances != self.disturbances {
                self.stretch.iter_mut().for_each(|it| it.until = None);
            }
            (self.record, self.record_disturbances) = (Some(record), disturbances);
        }
        shown.map(|answer| answer.body())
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

    pub fn has_lapsed(&self, now: Instant) -> bool {
        let last = self.last_renewal().zip(self.last_write);
        last.is_some_and(|(renewal, last_write)| now - last_write >= renewal.patience())
    }

    pub fn hand_back(&mut self, outbox: &mut Outbox) {
        let Some((stretch, record)) = self.stretch.take().zip(self.record.as_ref()) else {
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

    pub fn version(&self) -> Option<ResourceVersion> {
        self.record.as_ref()?.lease.version
    }

    pub fn bytes(&self) -> usize {
        let record = self.record.as_ref().map_or(0, Record::bytes);
        size_of::<Self>() + record + self.last_renewal().map_or(0, Renewal::bytes)
    }

    fn last_renewal(&self) -> Option<&Renewal> {
        self.stretch.as_ref().map(|stretch| &stretch.last)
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

fn is_plain(incoming: &Incoming<'_>) -> bool {
    let route = incoming.route;
    (route.version, route.subresource) == ("v1", "")
        && route.query.get("dryRun").is_none()
        && !incoming.headers.contains_key(header::CONTENT_ENCODING)
}
