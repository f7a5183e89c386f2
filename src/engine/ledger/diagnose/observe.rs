//! Observe mode: whether the answer that was withheld would have been right.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::blame::Diagnosis;
use crate::{
    api::{
        ResourceVersion, json,
        object::{Difference, Object},
        reply::Reply,
    },
    engine::{
        answer::Answer,
        key::{ObjectKey, ScopeHash},
        ledger::{object::Known, proofs::Span},
        request::Subject,
    },
};

#[derive(Debug)]
pub struct Mismatch {
    pub object: ObjectKey,
    /// What differed, in words that hold none of the object's content.
    pub difference: String,
}

pub struct Withheld {
    answer: Answer,
    /// Another write began before the reply came. Had that come second, the answer was right.
    is_overlapped: Arc<AtomicBool>,
}

/// The forward that an answer was withheld for.
pub struct Observed<'a> {
    pub subject: &'a Subject,
    /// The baseline's version, if the own watch's events can be compared with it.
    pub before: Option<ResourceVersion>,
    pub tolerance: Difference,
    pub shown: Option<(&'a Object<'a>, ResourceVersion)>,
    pub reply: &'a Reply<'a>,
    /// It succeeded, with a body that could not be read or relied on.
    pub is_obscure: bool,
}

#[derive(Default)]
pub struct Observer {
    in_flight: Vec<(ObjectKey, Weak<AtomicBool>)>,
    pub mismatches: Vec<Mismatch>,
}

impl Observer {
    pub fn withhold(&mut self, key: &ObjectKey, answer: Answer) -> Withheld {
        let is_overlapped = Arc::default();
        self.in_flight.retain(|(_, flag)| flag.strong_count() > 0);
        self.in_flight
            .push((key.clone(), Arc::downgrade(&is_overlapped)));
        Withheld {
            answer,
            is_overlapped,
        }
    }

    /// `own` is what was withheld for this write itself.
    pub fn write_began(&self, reach: ScopeHash, own: Option<&Withheld>) {
        let reached = self
            .in_flight
            .iter()
            .filter(|(key, _)| ScopeHash::over(key).any(|it| it == reach));
        for flag in reached.filter_map(|(_, flag)| flag.upgrade()) {
            flag.fetch_or(
                own.is_none_or(|own| !Arc::ptr_eq(&own.is_overlapped, &flag)),
                Relaxed,
            );
        }
    }

    /// An error is a mismatch. A span is what the own watch has yet to confirm.
    pub fn compare(
        &mut self,
        withheld: &Withheld,
        observed: &Observed<'_>,
    ) -> Result<Option<Span>, ()> {
        let (answer, reply) = (&withheld.answer, observed.reply);
        let (local, real) = (answer.head.code.as_u16(), reply.code.as_u16());
        let is_overlapped = withheld.is_overlapped.load(Relaxed);
        let difference = match real {
            429 | 500.. => return Ok(None),
            _ if is_overlapped && !matches!(real, 401 | 403) => return Ok(None),
            _ if local != real => format!("the status code was {real}, not {local}"),
            _ if !answer.head.matches(reply) => "the warnings or the content type".into(),
            _ if observed.is_obscure => return Ok(None),
            _ => match compare_bodies(answer, observed) {
                Ok(span) => return Ok(span),
                Err(difference) => describe(difference).into(),
            },
        };
        let object = observed.subject.key.clone();
        self.mismatches.push(Mismatch { object, difference });
        Err(())
    }

    /// Rules on the answer that waits for the own watch, once that has shown enough.
    pub fn review(&mut self, key: &str, diagnosis: &mut Diagnosis, known: &Known) {
        let Some(&(form, span)) = diagnosis.awaited.as_deref() else {
            return;
        };
        let view = known.view(form);
        diagnosis
            .awaited
            .take_if(|_| view.is_none_or(|view| view.held(span).is_some()));
        let changes = view.map(|view| view.changes()).unwrap_or_default();
        let last = changes.last(span.tolerance);
        // A change after the reply says nothing about the answer. One at the reply's own version
        // may be no more than a version that could not be compared.
        let differed = |(at, difference)| at == span.after && difference > span.tolerance;
        let is_in_time = last < Some(span.after) || diagnosis.compared.is_some_and(differed);
        if last > Some(span.before) && is_in_time {
            let is_other = changes.exceed(Difference::Status, span.before);
            let difference = describe(if is_other {
                Difference::Other
            } else {
                Difference::Status
            })
            .into();
            self.mismatches.push(Mismatch {
                object: key.into(),
                difference,
            });
        }
    }
}

/// Right, right if the span held, or wrong by this much.
fn compare_bodies(answer: &Answer, observed: &Observed<'_>) -> Result<Option<Span>, Difference> {
    let (withheld, body) = (answer.body(), observed.reply.body().unwrap_or_default());
    let tolerance = observed.tolerance;
    // Metadata that was cut from a whole object can have its keys in another order.
    if withheld == body
        || json::canonical(body).is_ok_and(|body| json::canonical(&withheld) == Ok(body))
    {
        return Ok(None);
    }
    let (real, after) = observed.shown.ok_or(Difference::Other)?;
    let before = observed.before.filter(|before| *before != after);
    if let Some(before) = before.filter(|_| tolerance > Difference::Nothing) {
        return Ok(Some(Span {
            before,
            after,
            tolerance,
        }));
    }
    // The watch has nothing to compare its events with, so the two replies must do.
    let headers = answer.head.headers.iter().cloned().collect();
    let withheld = Reply::new(answer.head.code, &headers, Some(&withheld));
    let shown = withheld.shown(&observed.subject.origin).ok();
    let digests = shown
        .and_then(|shown| shown.objects().first()?.digests().ok())
        .zip(real.digests().ok());
    match digests.map_or(Difference::Other, |(withheld, real)| {
        withheld.difference(real)
    }) {
        difference if difference <= tolerance => Ok(None),
        difference => Err(difference),
    }
}

fn describe(difference: Difference) -> &'static str {
    match difference {
        Difference::Nothing | Difference::Version => "the object's resourceVersion",
        Difference::Status => "the object's status",
        Difference::Other => "the object's content outside its status",
    }
}
