//! A Lease as the apiserver last showed it.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{HeaderMap, StatusCode, header};

use crate::{
    api::{
        id::Id,
        lease::{Edit, Lease},
        media,
        reply::Reply,
    },
    engine::{
        rules::freshness::Checkpoint,
        types::{Answer, Head},
    },
};

/// A hash of the headers by which a request chooses the form of its reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ReplyForm(Id);

impl ReplyForm {
    /// The form that a request asks for.
    pub fn of(headers: &HeaderMap) -> Self {
        let accepted: Vec<_> = headers.get_all(header::ACCEPT).iter().collect();
        Self(Id::of((accepted, media::gets_indented_json(headers))))
    }
}

/// The request whose reply a record is made of.
#[derive(Clone, Copy)]
pub struct Asked {
    /// `None` if no saving may touch the request. Its record serves the guard, and answers nothing.
    pub form: Option<ReplyForm>,
    pub sent: Instant,
    /// Taken from the Lease's freshness when it was sent.
    pub checkpoint: Checkpoint,
}

/// One reply that has shown the Lease.
pub struct Record {
    pub lease: Lease,
    pub asked: Asked,
    pub received: Instant,
    /// Its `renewTime` may be that of a stretch, even if someone has since changed its duration.
    pub has_frozen_renew_time: bool,
    /// When a reply first showed this renewal of this holder.
    first_seen: Instant,
    answer: Answer,
}

impl Record {
    /// `None` unless the reply is an uncompressed Lease with a version.
    pub fn read(
        reply: &Reply<'_>,
        asked: Asked,
        earlier: Option<&Self>,
        now: Instant,
    ) -> Option<Self> {
        let body = reply.body()?;
        if Some(body) != reply.raw {
            return None;
        }
        let lease = Lease::read(body, reply.encoding()?).ok()?;
        lease.version?;
        let mut first_seen = now;
        // Also if the annotation is about another duration: an admin may have edited just that.
        let mut has_frozen_renew_time = lease.has_any_stretch_annotation;
        if let Some(earlier) = earlier
            && has_same_renew_time(&earlier.lease, &lease)
        {
            has_frozen_renew_time |= earlier.has_frozen_renew_time;
            if earlier.lease.holder == lease.holder && earlier.lease.seconds == lease.seconds {
                first_seen = earlier.first_seen;
            }
        }
        let head = Arc::new(Head::new(StatusCode::OK, reply.headers));
        let mut answer = Answer::new(head, Bytes::copy_from_slice(body));
        answer.indent = reply.is_indented();
        Some(Self {
            lease,
            asked,
            received: now,
            has_frozen_renew_time,
            first_seen,
            answer,
        })
    }

    /// The reply as it came.
    pub fn answer(&self) -> Answer {
        Answer::new(self.answer.head.clone(), self.answer.stored.clone())
    }

    /// The reply without the stretch's annotation, and with this duration and `renewTime`.
    pub fn answer_with(&self, seconds: u32, renewed: &[u8]) -> Option<Answer> {
        let edit = Edit {
            seconds: Some(seconds),
            renewed: (!renewed.is_empty()).then_some(renewed),
            ..Edit::default()
        };
        let stored = edit.apply(&self.answer.stored, self.lease.encoding).ok()?;
        Some(Answer {
            stored: stored.into(),
            ..self.answer.clone()
        })
    }

    /// Whether both show the same renewal of the same holder.
    pub fn is_same_renewal_as(&self, earlier: &Self) -> bool {
        self.first_seen == earlier.first_seen
    }

    /// How long ago this renewal was first seen. That is what client-go goes by, and needs no other
    /// machine's clock.
    pub fn unchanged_for(&self, now: Instant) -> Duration {
        now - self.first_seen
    }

    /// Whether that is its whole duration.
    pub fn has_run_out(&self, now: Instant) -> bool {
        self.unchanged_for(now) >= self.lease.duration()
    }

    /// The memory that it takes beyond its own size.
    pub fn bytes(&self) -> usize {
        self.answer.bytes()
    }
}

fn has_same_renew_time(old: &Lease, new: &Lease) -> bool {
    if old.encoding == new.encoding {
        return old.renewed == new.renewed;
    }
    old.renew_time() == new.renew_time()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{
        lease::RENEW_TIME,
        media::Encoding,
        protobuf::{Envelope, MAGIC, field, put, put_number},
    };

    fn in_json(version: &str, time: &str) -> Lease {
        let lease = serde_json::json!({
            "kind": "Lease",
            "metadata": {"resourceVersion": version},
            "spec": {"renewTime": time},
        });
        Lease::read(lease.to_string().as_bytes(), Encoding::Json).unwrap()
    }

    fn in_protobuf(version: &str, seconds: u64, nanos: u64) -> Lease {
        let [mut time, mut spec, mut metadata, mut message, mut kind] =
            [(); 5].map(|()| Vec::new());
        put_number(&mut time, field::SECONDS, seconds);
        put_number(&mut time, field::NANOS, nanos);
        put(&mut spec, RENEW_TIME, &time);
        put(&mut metadata, field::RESOURCE_VERSION, version.as_bytes());
        put(&mut message, field::METADATA, &metadata);
        put(&mut message, field::SPEC, &spec);
        put(&mut kind, 2, b"Lease");
        let mut body = MAGIC.to_vec();
        put(&mut body, Envelope::TYPE, &kind);
        put(&mut body, Envelope::MESSAGE, &message);
        Lease::read(&body, Encoding::Protobuf).unwrap()
    }

    #[test]
    fn a_renew_time_is_the_same_in_another_encoding_whatever_the_version() {
        let stored = in_protobuf("1", 86_400, 250_000_000);
        let edited = in_json("2", "1970-01-02T00:00:00.250000Z");
        assert!(has_same_renew_time(&stored, &edited));
        let restored = in_json("1", "1970-01-02T00:00:00.250001Z");
        assert!(!has_same_renew_time(&stored, &restored));
    }
}
