//! Observe mode: whether the answer that was withheld would have been right.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use http::StatusCode;

use super::blame::Diagnosis;
use crate::{
    api::{
        ResourceVersion, json,
        object::{Difference, Form, Object},
        reply::Reply,
    },
    engine::{
        key::{ObjectKey, Reach},
        ledger::{
            object::Known,
            prove::Baseline,
            store::{Answer, Objects, Span},
        },
        request::{Subject, Tolerance},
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
pub struct Exchange<'a> {
    pub subject: &'a Subject,
    pub baseline: Option<&'a Baseline>,
    pub form: Form,
    pub shown: Option<(&'a Object<'a>, ResourceVersion)>,
    pub reply: &'a Reply<'a>,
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
    pub fn write_began(&self, reach: Reach, own: Option<&Withheld>) {
        let reached = self
            .in_flight
            .iter()
            .filter(|(key, _)| Reach::over(key).any(|it| it == reach));
        for flag in reached.filter_map(|(_, flag)| flag.upgrade()) {
            flag.fetch_or(
                own.is_none_or(|own| !Arc::ptr_eq(&own.is_overlapped, &flag)),
                Relaxed,
            );
        }
    }

    /// A reply at a newer version may pass here and still be found out by the own watch.
    pub fn finds_wrong(
        &mut self,
        withheld: &Withheld,
        exchange: &Exchange<'_>,
        tolerance: &mut Tolerance,
        objects: &mut Objects,
    ) -> bool {
        let (answer, reply, key) = (&withheld.answer, exchange.reply, &exchange.subject.key);
        let (local, real) = (answer.head.code, reply.code);
        let is_refused = matches!(real, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let is_overloaded = real.is_server_error() || real == StatusCode::TOO_MANY_REQUESTS;
        let difference = match () {
            _ if is_overloaded || withheld.is_overlapped.load(Relaxed) && !is_refused => {
                return false;
            }
            _ if local != real => format!(
                "the status code was {}, not {}",
                real.as_u16(),
                local.as_u16()
            ),
            _ if !answer.head.matches(reply) => "the warnings or the content type".into(),
            _ => match compare(answer, exchange, tolerance.get()) {
                Ok(None) => return false,
                Ok(Some(span)) => {
                    objects.change(key.as_str(), |entry| {
                        entry.diagnosis.awaited = Some(Box::new((exchange.form, span)));
                        self.review(key.as_str(), &mut entry.diagnosis, &entry.known);
                    });
                    return false;
                }
                Err(difference) => describe(difference).into(),
            },
        };
        let object = key.clone();
        self.mismatches.push(Mismatch { object, difference });
        true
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
        // A change after the reply says nothing about the answer.
        let changes = view
            .filter(|view| view.held(span) == Some(false))
            .map(|view| view.changes());
        if let Some(changes) = changes.filter(|changes| !changes.exceed(span.tolerance, span.after))
        {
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
fn compare(
    answer: &Answer,
    exchange: &Exchange<'_>,
    tolerance: Difference,
) -> Result<Option<Span>, Difference> {
    let (withheld, body) = (answer.body(), exchange.reply.body().unwrap_or_default());
    // Metadata that was cut from a whole object can have its keys in another order.
    if withheld == body
        || json::canonical(body).is_ok_and(|body| json::canonical(&withheld) == Ok(body))
    {
        return Ok(None);
    }
    let (real, after) = exchange.shown.ok_or(Difference::Other)?;
    let compared = exchange
        .baseline
        .filter(|baseline| baseline.compared(exchange.form).is_some());
    if let Some(before) = compared
        .and_then(|baseline| baseline.version)
        .filter(|before| *before != after && tolerance > Difference::Nothing)
    {
        return Ok(Some(Span {
            before,
            after,
            tolerance,
        }));
    }
    // The watch has nothing to compare its events with, so the two replies must do.
    let headers = answer.head.headers.iter().cloned().collect();
    let withheld = Reply::new(answer.head.code, &headers, Some(&withheld));
    let shown = withheld.shown(&exchange.subject.origin).ok();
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
