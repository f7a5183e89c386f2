//! A Lease as the apiserver last showed it, and the renewals that it stands for.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, StatusCode, header};

use crate::{
    api::{
        id::Id,
        lease::{Edit, Lease},
        media::{self, JSON},
        reply::Reply,
        status,
    },
    engine::{
        answer::{Answer, Head, copies},
        effect::Put,
        request::Incoming,
        settings::Settings,
    },
};

pub struct Record {
    pub lease: Lease,
    answer: Answer,
    /// Stands for the form of reply that was asked for.
    pub form: Id,
    /// When the request was sent that showed it.
    pub sent: Instant,
    /// When the reply to that came.
    pub received: Instant,
    /// When a reply first showed this holder's this renewal.
    first_seen: Instant,
}

/// One of the operator's renewals, as it wrote it.
pub struct Renewal {
    pub lease: Lease,
    put: Put,
}

impl Record {
    pub fn read(
        reply: &Reply<'_>,
        form: Id,
        earlier: Option<&Self>,
        sent: Instant,
        now: Instant,
    ) -> Option<Self> {
        let body = reply.body().filter(|body| Some(*body) == reply.raw)?;
        let lease = Lease::read(body, reply.encoding()?).ok()?;
        let is_same = |earlier: &&Self| {
            let (old, new) = (&earlier.lease, &lease);
            // Two encodings spell one time differently.
            let is_respelled = old.encoding != new.encoding && old.version == new.version;
            (&old.holder, old.seconds) == (&new.holder, new.seconds)
                && (old.renewed == new.renewed || is_respelled)
        };
        let first_seen = earlier.filter(is_same).map_or(now, |it| it.first_seen);
        let head = Arc::new(Head::new(StatusCode::OK, reply.headers));
        let mut answer = Answer::new(head, Bytes::copy_from_slice(body));
        answer.indent = reply.is_indented();
        lease.version.map(|_| Self {
            lease,
            answer,
            form,
            sent,
            received: now,
            first_seen,
        })
    }

    pub fn answer(&self) -> Answer {
        Answer::new(self.answer.head.clone(), self.answer.stored.clone())
    }

    /// The record as it would be had `renewal` been stored. D goes only with that renewal's time,
    /// or the Lease would look expired, so there is none in another encoding.
    pub fn show(&self, renewal: &Lease) -> Option<Answer> {
        if renewal.encoding != self.lease.encoding {
            return None;
        }
        let edit = Edit {
            seconds: Some(renewal.seconds),
            renewed: Some(&renewal.renewed),
            ..Edit::default()
        };
        let stored = edit
            .apply(&self.answer.stored, self.lease.encoding)
            .ok()?
            .into();
        Some(Answer {
            stored,
            ..self.answer.clone()
        })
    }

    /// Whether both show one holder's one renewal.
    pub fn repeats(&self, earlier: &Self) -> bool {
        self.first_seen == earlier.first_seen
    }

    /// Whether it may still be valid by its own duration.
    pub fn is_valid(&self, now: Instant) -> bool {
        now - self.first_seen < self.lease.duration()
    }

    /// Whether a proxy with these settings could have stretched it.
    pub fn may_be_stretched(&self, settings: &Settings) -> bool {
        let length = settings.stretch_leases;
        length.is_some_and(|length| self.lease.duration() > length)
    }

    /// Rule 6, for a Lease that is valid: the refusal of a takeover that may have ignored that.
    pub fn refuse(&self, written: &Lease, settings: &Settings) -> Option<Answer> {
        let stored = &self.lease;
        // A taker that edits what it has read writes the stored duration, however long it waited.
        let may_be_copied = written.seconds == stored.seconds && self.may_be_stretched(settings);
        let is_early = written.version == stored.version
            && written.holder != stored.holder
            && !written.holder.is_empty()
            && !stored.holder.is_empty()
            && (written.seconds < stored.seconds || may_be_copied);
        is_early.then(|| {
            let json = (header::CONTENT_TYPE, HeaderValue::from_static(JSON));
            let head = Head::new(StatusCode::CONFLICT, &HeaderMap::from_iter([json]));
            let cause = "the Lease is still valid by its own leaseDurationSeconds";
            Answer::new(head.into(), status::failure(StatusCode::CONFLICT, cause))
        })
    }

    pub fn bytes(&self) -> usize {
        self.answer.bytes()
    }
}

impl Renewal {
    pub fn new(lease: Lease, incoming: &Incoming<'_>) -> Self {
        // The user agent names the field manager.
        let names = [header::ACCEPT, header::CONTENT_TYPE, header::USER_AGENT];
        let put = Put {
            target: match incoming.route.query.0 {
                "" => incoming.path.to_owned(),
                query => format!("{}?{query}", incoming.path),
            },
            headers: copies(incoming.headers, names),
            body: incoming
                .body
                .map_or_else(Bytes::new, |body| Bytes::copy_from_slice(body)),
        };
        Self { lease, put }
    }

    pub fn edited(&self, edit: Edit<'_>) -> Option<Bytes> {
        Some(edit.apply(&self.put.body, self.lease.encoding).ok()?.into())
    }

    /// Rule 4: the same write, over the version that the stretch has made. It names the uid too,
    /// since a PUT without one creates a deleted Lease anew, whatever version it names.
    pub fn into_put(self, over: &Lease) -> Option<Put> {
        let version = over.version;
        let uid = (self.lease.uid != over.uid).then_some(over.uid.as_str());
        let body = match self.lease.version == version && uid.is_none() {
            true => self.put.body.clone(),
            false => self.edited(Edit {
                version,
                uid,
                ..Edit::default()
            })?,
        };
        Some(Put { body, ..self.put })
    }

    /// How long the next may take before the operator counts as gone, if this one took `gap`.
    /// A successor then waits D, and needs the rest of twice D to notice both.
    pub fn patience(&self, gap: Duration) -> Duration {
        let duration = self.lease.duration();
        gap.saturating_mul(2).clamp(duration / 3, duration / 2)
    }

    pub fn bytes(&self) -> usize {
        self.put.target.len() + self.put.body.len()
    }
}

/// No request asks for it, so a record in this form serves rule 6 and answers nothing.
pub fn form_of_no_request() -> Id {
    Id::of("no request")
}

pub fn form_of(headers: &HeaderMap) -> Id {
    let accepted: Vec<_> = headers.get_all(header::ACCEPT).iter().collect();
    Id::of((accepted, media::gets_indented_json(headers)))
}
