//! A Lease as the apiserver last showed it.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};

use crate::{
    api::{
        id::Id,
        lease::{Edit, Lease},
        media,
        reply::Reply,
    },
    engine::answer::{Answer, Head},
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

    /// The record without its mark, and with this duration and `renewTime`.
    pub fn show_as(&self, seconds: u32, renewed: &[u8]) -> Option<Answer> {
        let edit = Edit {
            seconds: Some(seconds),
            renewed: Some(renewed).filter(|it| !it.is_empty()),
            ..Edit::default()
        };
        let stored = edit.apply(&self.answer.stored, self.lease.encoding).ok()?;
        Some(Answer {
            stored: stored.into(),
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

    pub fn bytes(&self) -> usize {
        self.answer.bytes()
    }
}

/// No request asks for it, so a record in this form serves the guard and answers nothing.
pub fn form_of_no_request() -> Id {
    Id::of("no request")
}

pub fn form_of(headers: &HeaderMap) -> Id {
    let accepted: Vec<_> = headers.get_all(header::ACCEPT).iter().collect();
    Id::of((accepted, media::gets_indented_json(headers)))
}
