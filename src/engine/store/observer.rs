//! Observe mode: whether an answer that was withheld would have been right.

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use http::StatusCode;

use super::blame::Diagnosis;
use crate::{
    api::{
        ResourceVersion, json,
        object::{Difference, Digests, Object},
        reply::Reply,
    },
    engine::{
        effect::Mismatch,
        rules::{
            object::ObjectState, proof::Span, request::Subject, verification, view::SpanCheck,
        },
        types::{Answer, ObjectKey, ScopeHash},
    },
};

/// An answer that an enforcing proxy would have given.
pub struct Withheld {
    answer: Answer,
    /// Another write began before the reply came. Had that come second, the answer was right.
    is_overlapped: Arc<AtomicBool>,
}

/// The forward that an answer was withheld for.
pub struct ObservedForward<'a> {
    pub subject: &'a Subject,
    /// The version before the forward, if the own watch's events can be compared with it.
    pub before: Option<ResourceVersion>,
    pub tolerance: Difference,
    /// The object in the reply, and its version.
    pub stored: Option<(&'a Object<'a>, ResourceVersion)>,
    pub reply: &'a Reply<'a>,
    /// It succeeded, with a body that could not be read or relied on.
    pub is_unreadable: bool,
}

/// How a withheld answer compares with the real reply.
pub enum Agreement {
    /// It was right, as far as can be told.
    Right,
    /// It was right if the own watch confirms this span.
    RightIf(Span),
    Wrong,
}

/// The withheld answers whose forwards are in flight, and the mismatches that have been found.
#[derive(Default)]
pub struct Observer {
    in_flight: Vec<(ObjectKey, Weak<AtomicBool>)>,
    mismatches: Vec<Mismatch>,
    compared: u64,
}

impl Observer {
    /// Notes that `answer` is withheld while its request is forwarded.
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

    /// A write to `scope` is being forwarded. `own` is what was withheld for that write itself.
    pub fn write_began(&self, scope: ScopeHash, own: Option<&Withheld>) {
        for (key, flag) in &self.in_flight {
            let Some(flag) = flag.upgrade() else {
                continue;
            };
            let is_own = own.is_some_and(|own| Arc::ptr_eq(&own.is_overlapped, &flag));
            if !is_own && ScopeHash::covering_object(key).any(|covering| covering == scope) {
                flag.store(true, Relaxed);
            }
        }
    }

    /// Compares a withheld answer with the real reply, and records a mismatch.
    pub fn compare(&mut self, withheld: &Withheld, forward: &ObservedForward<'_>) -> Agreement {
        let answer = &withheld.answer;
        let real = forward.reply.code;
        // No other write explains a refusal of the caller.
        let is_refusal = matches!(real, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN);
        let is_overtaken = withheld.is_overlapped.load(Relaxed) && !is_refusal;
        if is_overtaken || !verification::is_conclusive(real) {
            return Agreement::Right;
        }
        let difference = if answer.head.code != real {
            let local = answer.head.code.as_u16();
            format!("the status code was {}, not {local}", real.as_u16())
        } else if !answer.head.matches(forward.reply) {
            "the warnings or the content type".into()
        } else if forward.is_unreadable {
            return Agreement::Right;
        } else {
            match compare_bodies(answer, forward) {
                Bodies::Alike => {
                    self.note_compared(real);
                    return Agreement::Right;
                }
                Bodies::AlikeIf(span) => {
                    self.note_compared(real);
                    return Agreement::RightIf(span);
                }
                Bodies::DifferBy(difference) => describe(difference).into(),
            }
        };
        self.note_compared(real);
        self.mismatched(forward.subject.key.clone(), difference);
        Agreement::Wrong
    }

    /// Rules on the object's answer that waits for the own watch, once that has shown enough.
    pub fn review(&mut self, key: &str, diagnosis: &mut Diagnosis, state: &ObjectState) {
        let Some(&(form, span)) = diagnosis.awaited.as_deref() else {
            return;
        };
        let Some(view) = state.view(form) else {
            diagnosis.awaited = None;
            return;
        };
        if view.check(span) != SpanCheck::Open {
            diagnosis.awaited = None;
        }
        let changes = view.last_changes();
        let last_change = changes.last_beyond(span.tolerance);
        if last_change <= Some(span.before) {
            return;
        }
        // A change after the reply says nothing about the answer. One at the reply's own version may
        // be no more than a version that could not be compared.
        let reply_differed = diagnosis
            .last_compared
            .is_some_and(|(at, difference)| at == span.after && difference > span.tolerance);
        if last_change >= Some(span.after) && !reply_differed {
            return;
        }
        let difference = if changes.exceed(Difference::Status, span.before) {
            Difference::Other
        } else {
            Difference::Status
        };
        self.mismatched(key.into(), describe(difference).into());
    }

    /// Counts an answer that was compared with a reply of status `real`. A reply such as a 429
    /// shows nothing, and does not count.
    pub fn note_compared(&mut self, real: StatusCode) {
        if verification::is_conclusive(real) {
            self.compared += 1;
        }
    }

    /// How many answers have been compared, whether they were right or wrong.
    pub fn compared(&self) -> u64 {
        self.compared
    }

    /// Records a mismatch. `difference` must hold none of the object's content.
    pub fn mismatched(&mut self, object: ObjectKey, difference: String) {
        self.mismatches.push(Mismatch { object, difference });
    }

    /// The mismatches since the last call.
    pub fn take_mismatches(&mut self) -> Vec<Mismatch> {
        std::mem::take(&mut self.mismatches)
    }
}

enum Bodies {
    Alike,
    AlikeIf(Span),
    DifferBy(Difference),
}

fn compare_bodies(answer: &Answer, forward: &ObservedForward<'_>) -> Bodies {
    let withheld = answer.body();
    let body = forward.reply.body().unwrap_or_default();
    // Metadata that was cut from a whole object can have its keys in another order.
    if withheld == body
        || json::canonical(body).is_ok_and(|body| json::canonical(&withheld) == Ok(body))
    {
        return Bodies::Alike;
    }
    let Some((real, after)) = forward.stored else {
        return Bodies::DifferBy(Difference::Other);
    };
    let tolerance = forward.tolerance;
    if let Some(before) = forward.before
        && before != after
        && tolerance > Difference::Nothing
    {
        return Bodies::AlikeIf(Span {
            before,
            after,
            tolerance,
        });
    }
    // The watch has nothing to compare its events with, so the two replies must do.
    let difference = match (digests_of(answer, forward.subject), real.digests()) {
        (Some(withheld), Ok(real)) => withheld.difference(real),
        _ => Difference::Other,
    };
    if difference <= tolerance {
        Bodies::Alike
    } else {
        Bodies::DifferBy(difference)
    }
}

fn digests_of(answer: &Answer, subject: &Subject) -> Option<Digests> {
    let headers = answer.head.headers.iter().cloned().collect();
    let body = answer.body();
    let reply = Reply::new(answer.head.code, &headers, Some(&body));
    let shown = reply.shown(&subject.expected_form).ok()?;
    shown.objects().first()?.digests().ok()
}

fn describe(difference: Difference) -> &'static str {
    match difference {
        Difference::Nothing | Difference::Version => "the object's resourceVersion",
        Difference::Status => "the object's status",
        Difference::Other => "the object's content outside its status",
    }
}
