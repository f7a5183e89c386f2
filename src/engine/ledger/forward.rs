//! A request's way through the ledger: the verdict, and then what its reply has shown.

use std::time::Instant;

use bytes::Bytes;
use http::StatusCode;

use super::{
    conditions,
    diagnose::{self, Change},
    evidence::Evidence,
    object::Known,
    prove::{self, Baseline, Found, Ruling},
    store::{Answer, Content, Detail, LANDING_TIME, Proof, Repeat},
    ticket::{Attempt, Forward, Ticket},
    upkeep::{Ledger, Void},
    view::Source,
};
use crate::{
    api::{
        media::Encoding,
        object::{Difference, Form, Shape},
        reply::Reply,
        route::Verb,
    },
    engine::{
        key::{Kinds, ObjectKey, ResourceKey},
        need::{Flavor, Need},
        reason::Reason,
        request::{Access, Candidate, Request, Subject},
    },
};

/// Proofs expire up to this much early, so that they do not all expire together.
const JITTER: f64 = 0.1;

pub enum Verdict {
    Answer(Answer),
    Forward(Ticket),
}

#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    /// The apiserver provably did not process the request.
    NotSent,
    Unknown,
    /// The body was relayed unread, as `needs_reply` allowed.
    Unread(StatusCode),
    Replied(&'a Reply<'a>),
}

pub struct Finished {
    pub reason: Reason,
    pub change: Option<Change>,
    /// The watch that would let the request be answered.
    pub need: Option<Need>,
}

impl Ledger {
    /// The flag says that the watch that the request rests on needs a check.
    pub fn decide(&mut self, request: Request<'_>, now: Instant) -> (Verdict, bool) {
        let Request {
            subject,
            side_effect,
            candidate,
        } = request;
        let candidate = candidate
            .as_ref()
            .map_err(|reason| *reason)
            .and_then(conditions::same_caller);
        let (mut attempt, mut needs_check) = (None, false);
        let reason = match (&subject, candidate) {
            (_, Err(reason)) => reason,
            (None, Ok(_)) => Reason::NonResource,
            (Some(Subject { key, .. }), Ok(candidate)) => {
                self.check_deferred_lists(key);
                let found = self.objects.request(key, now).and_then(|entry| {
                    let watch = self.watches.get_mut(&entry.watch)?;
                    watch.last_request = now;
                    let found = conditions::check(
                        (key, &entry.known),
                        (watch, &self.holds),
                        candidate,
                        now,
                    );
                    needs_check = watch.needs(now).is_some();
                    found
                });
                match found {
                    Some(Ok(answer)) if !self.settings.observe_only => {
                        return (Verdict::Answer(answer), needs_check);
                    }
                    found => self.begin(key, candidate, found, &mut attempt, now),
                }
            }
        };
        let forward = Forward {
            reason,
            sent: now,
            subject,
            side_effect,
            attempt,
        };
        for reach in forward.writes() {
            self.holds.take(reach);
            self.observer.write_began(
                reach,
                forward.attempt.as_ref().and_then(|it| it.withheld.as_ref()),
            );
        }
        let (forward, abandoned) = (Some(forward.into()), self.abandoned.clone());
        (Verdict::Forward(Ticket { forward, abandoned }), needs_check)
    }

    fn begin(
        &mut self,
        key: &ObjectKey,
        candidate: &Candidate<'_>,
        found: Option<Result<Answer, Reason>>,
        attempt: &mut Option<Attempt>,
        now: Instant,
    ) -> Reason {
        let Some(meaning) = candidate.meaning() else {
            return Reason::Unexamined;
        };
        let record = self.repeats.peek(&meaning);
        let unrepeated = record.map_or(Reason::New, |_| Reason::Infrequent);
        let mut previous = record
            .filter(|last| now - last.sent <= self.settings.max_age)
            .cloned();
        if let Some(last) = previous
            .as_mut()
            .filter(|last| last.sent <= self.history_start)
        {
            (last.version, last.detail) = (None, None);
        }
        let tracking = match &previous {
            Some(last) if self.objects.get(key.as_str()).is_none() => last
                .obstacle
                .map_or_else(|| self.track(key, last, now), Err),
            _ => Ok(()),
        };
        let entry = self.objects.get(key.as_str()).ok_or(Reason::MemoryLimit);
        let watched = tracking.and(entry).and_then(|entry| {
            let watch = self.watches.get_mut(&entry.watch).ok_or(Reason::NoWatch)?;
            watch
                .ask_if_caught_up()
                .map(|()| (entry, watch.coverage.form))
        });
        let (reason, withheld) = match (found, &previous) {
            (Some(Ok(answer)), _) => (Reason::Observed, Some(self.observer.withhold(key, answer))),
            (Some(Err(reason)), _) => (reason, None),
            (None, None) => (unrepeated, None),
            (None, Some(last)) => (
                why_unproven(last, watched.map(|(entry, _)| &entry.known)),
                None,
            ),
        };
        *attempt = Some(Attempt {
            meaning,
            tolerance: candidate.tolerance(watched.ok().and_then(|(_, form)| form)),
            api_version: candidate.incoming.route.version.to_owned(),
            previous,
            baseline: watched
                .ok()
                .map(|(entry, _)| (entry.id, Baseline::of(&entry.known))),
            withheld,
        });
        reason
    }

    /// Starts keeping state for the object of a repeated request, if a watch has caught up on it.
    fn track(&mut self, key: &ObjectKey, last: &Repeat, now: Instant) -> Result<(), Reason> {
        let mut obstacle = Reason::NoWatch;
        let mut watches = self.watches_over(key);
        let found = watches.find_map(|(id, watch)| {
            watch.last_request = now;
            let is_ready = watch
                .ask_if_caught_up()
                .inspect_err(|reason| obstacle = *reason)
                .is_ok();
            let version = last
                .version
                .filter(|version| watch.shares_history(*version, last.sent));
            is_ready.then(|| (*id, watch.progress(), version))
        });
        drop(watches);
        let (id, progress, version) = found.ok_or(obstacle)?;
        let state = match last.detail.as_deref() {
            Some(Detail::Created(form, digests)) => Some((*form, *digests)),
            _ => None,
        };
        self.objects
            .insert(key, Known::new(progress, version, state), id, now);
        Ok(())
    }

    /// Whether the reply's body has to be read before it is relayed. Ask once its headers have
    /// arrived: an object that is tracked only later is proven by a later reply.
    pub fn needs_reply(&self, ticket: &Ticket) -> bool {
        let Some(Forward {
            subject: Some(subject),
            attempt,
            ..
        }) = ticket.forward.as_deref()
        else {
            return false;
        };
        match subject.access {
            _ if attempt.is_some() || subject.defines().is_some() => true,
            Access::Read | Access::DryRun => self.objects.get(subject.key.as_str()).is_some(),
            Access::Write | Access::Generate | Access::WriteAny => {
                self.objects.tracks(subject.key.resource())
            }
            Access::BlindWrite | Access::StatusCodeOnly => false,
        }
    }

    pub fn finish(
        &mut self,
        mut ticket: Ticket,
        outcome: Outcome<'_>,
        now: Instant,
    ) -> Option<Finished> {
        Some(self.end(*ticket.forward.take()?, outcome, now))
    }

    pub fn finish_abandoned(&mut self, now: Instant) {
        let abandoned = std::mem::take(&mut *self.abandoned.lock());
        abandoned
            .into_iter()
            .for_each(|forward| _ = self.end(forward, Outcome::Unknown, now));
    }

    fn end(&mut self, forward: Forward, outcome: Outcome<'_>, now: Instant) -> Finished {
        let mut finished = Finished {
            reason: forward.reason,
            change: None,
            need: None,
        };
        forward.writes().for_each(|reach| self.holds.release(reach));
        let (code, reply) = match outcome {
            Outcome::NotSent => return finished,
            Outcome::Unknown => (StatusCode::BAD_GATEWAY, None),
            Outcome::Unread(code) => (code, None),
            Outcome::Replied(reply) => (reply.code, Some(reply)),
        };
        if code.is_server_error() {
            forward
                .writes()
                .for_each(|reach| self.holds.unknown.extend(reach, now + LANDING_TIME));
        }
        // A 404 is about the object that was named, and then nothing else was written.
        if let Some(other) = forward
            .side_effect
            .filter(|_| code != StatusCode::NOT_FOUND)
        {
            self.take_in(
                &other,
                &Evidence::of(&other, code, None),
                Source::Elsewhere,
                now,
            );
        }
        let Some(subject) = &forward.subject else {
            return finished;
        };
        let mut evidence = Evidence::of(subject, code, reply);
        let watch = self
            .objects
            .get(subject.key.as_str())
            .and_then(|entry| self.watches.get(&entry.watch));
        if let (Evidence::Object(_, revision), Some(watch)) = (&evidence, watch)
            && !watch.shares_history(revision.version, forward.sent)
        {
            evidence = Evidence::Doubt;
        }
        if let Some(kinds) = subject.defines() {
            self.heard_of_definition(kinds, subject, &evidence, code.is_server_error(), now);
        }
        let Some((mut attempt, reply)) = forward.attempt.zip(reply) else {
            self.take_in(subject, &evidence, Source::Elsewhere, now);
            return finished;
        };
        let (record, losses) = (
            record(subject, &attempt, &evidence, reply, forward.sent),
            self.objects.cache().losses(),
        );
        finished.change = self.judge(subject, &mut attempt, (&evidence, reply), &record, now);
        if losses != self.objects.cache().losses()
            && self.objects.get(subject.key.as_str()).is_none()
        {
            finished.reason = Reason::MemoryLimit;
        }
        let meaning = attempt.meaning;
        if attempt.previous.is_some() && record.obstacle.is_none() {
            finished.need = self.need(subject, attempt, &evidence, reply);
        }
        self.repeats.put(meaning, record);
        self.keep_within_budget();
        finished
    }

    /// Takes in the reply to an attempt, and makes, renews or drops the request's proof.
    fn judge(
        &mut self,
        subject: &Subject,
        attempt: &mut Attempt,
        (evidence, reply): (&Evidence<'_>, &Reply<'_>),
        record: &Repeat,
        now: Instant,
    ) -> Option<Change> {
        let key = subject.key.as_str();
        self.check_deferred_lists(&subject.key);
        let standing = attempt.baseline.take().zip(self.objects.get(key));
        let standing = standing
            .filter(|((id, baseline), entry)| *id == entry.id && baseline.stands(&entry.known));
        let (baseline, watch) = standing
            .map(|((_, baseline), entry)| (baseline, entry.watch))
            .unzip();
        if let (Some(baseline), Evidence::Object(_, revision)) = (&baseline, evidence)
            && Some(revision.version) < baseline.version
        {
            // Versions go backwards only when etcd has been restored.
            self.void(
                Kinds::One(ResourceKey::new(subject.key.resource())),
                Void::Restored,
                now,
            );
            return None;
        }
        let source = baseline
            .as_ref()
            .map_or(Source::Elsewhere, |_| Source::Forward);
        self.take_in(subject, evidence, source, now);
        let watch_form = watch.and_then(|id| self.watches.get(&id)?.coverage.form);
        let (form, shown) = (
            home(subject, evidence, reply, watch_form),
            evidence.stored_object(subject),
        );
        let tolerance = &mut attempt.tolerance;
        let is_wrong = attempt.withheld.as_ref().is_some_and(|withheld| {
            let exchange = diagnose::Exchange {
                subject,
                baseline: baseline.as_ref(),
                form,
                shown,
                reply,
            };
            self.observer
                .finds_wrong(withheld, &exchange, tolerance, &mut self.objects)
        });
        if is_wrong || record.obstacle.is_some() {
            self.objects.change(key, |entry| {
                entry
                    .known
                    .retain_proofs(|proof| proof.meaning != attempt.meaning)
            });
            return None;
        }
        // An enforcing proxy would not have had this forward to renew its proof with.
        let baseline = baseline.filter(|_| attempt.withheld.is_none())?;
        let last = attempt.previous.as_ref();
        let found = match evidence {
            Evidence::Absent { .. } => Found::Absent,
            Evidence::Exists => Found::Exists,
            _ if subject.access == Access::DryRun && last?.detail != record.detail => return None,
            _ => Found::At(record.version?),
        };
        let known = &self.objects.get(key)?.known;
        let pending = match prove::rule(&baseline, found, (known, form), || tolerance.get()) {
            Ruling::Proven if reply.code != StatusCode::CREATED => None,
            Ruling::Pending(span) if reply.code != StatusCode::CREATED => Some(span),
            _ => {
                let versions = (last?.version?, shown?.1);
                return self.objects.change(key, |entry| {
                    entry
                        .diagnosis
                        .blame(subject, &baseline, form, versions, tolerance)
                })?;
            }
        };
        let proof = Proof {
            meaning: attempt.meaning,
            literal: Default::default(),
            tolerance: tolerance.get(),
            expires: record.sent
                + self
                    .settings
                    .max_age
                    .mul_f64(1.0 - JITTER * self.jitter.f64()),
            pending,
            head: self.heads.of(reply),
            content: match shown {
                Some((object, _)) => Content::Current {
                    form: object.form,
                    indent: reply.is_indented(),
                },
                None => Content::Fixed(Bytes::copy_from_slice(reply.body()?)),
            },
        };
        self.objects.change(key, |entry| {
            if let Found::Absent = found {
                entry.known.found_absent()?.add(proof, now);
            } else {
                let view = entry.known.found_present(form, baseline.version)?;
                view.proofs.add(proof, now);
                shown.inspect(|(object, version)| view.proofs.offer(object, *version));
                view.settle();
            }
            None
        })?
    }

    fn need(
        &mut self,
        subject: &Subject,
        mut attempt: Attempt,
        evidence: &Evidence<'_>,
        reply: &Reply<'_>,
    ) -> Option<Need> {
        let forms: Vec<_> = self
            .watches_over(&subject.key)
            .map(|(_, watch)| watch.coverage.form)
            .collect();
        // A busy status is answered with the watch's objects, so they must be in the right form.
        let lacks_form = matches!(evidence, Evidence::Object(object, _) if object.form.shape == Shape::Full
            && forms.iter().all(|form| form.is_some_and(|form| form != object.form)));
        let is_needed =
            forms.is_empty() || lacks_form && attempt.tolerance.get() == Difference::Status;
        is_needed.then(|| Need {
            key: subject.key.clone(),
            flavor: Flavor {
                version: attempt.api_version,
                encoding: encoding(reply),
            },
            is_picky: !forms.is_empty(),
        })
    }
}

fn why_unproven(last: &Repeat, known: Result<&Known, Reason>) -> Reason {
    last.obstacle.unwrap_or(match known {
        Err(reason) => reason,
        Ok(known) if known.newest().filter(|_| known.is_present()) != last.version => {
            Reason::Changed
        }
        Ok(_) => Reason::Unproven,
    })
}

/// The form of the view that a proof belongs to: always one at the request's own API version.
fn home(
    subject: &Subject,
    evidence: &Evidence<'_>,
    reply: &Reply<'_>,
    watch_form: Option<Form>,
) -> Form {
    let own = subject.origin.form(encoding(reply), Shape::Full);
    let is_failure = !matches!(evidence, Evidence::Object(..));
    watch_form
        .filter(|form| is_failure && subject.origin.is_whole(*form))
        .unwrap_or(own)
}

fn encoding(reply: &Reply<'_>) -> Encoding {
    reply
        .encoding()
        .filter(|encoding| *encoding == Encoding::Protobuf)
        .unwrap_or(Encoding::Json)
}

fn record(
    subject: &Subject,
    attempt: &Attempt,
    evidence: &Evidence<'_>,
    reply: &Reply<'_>,
    sent: Instant,
) -> Repeat {
    let (version, detail) = match (evidence, &attempt.previous) {
        (Evidence::Object(object, revision), _) => {
            let detail = match subject.access {
                Access::DryRun => reply.body().map(blake3::hash).map(Detail::DryRun),
                _ if subject.verb != Verb::Create || object.form.shape != Shape::Full => None,
                _ => object
                    .digests()
                    .ok()
                    .map(|digests| Detail::Created(object.form, digests)),
            };
            (Some(revision.version), detail.map(Box::new))
        }
        (Evidence::Exists, Some(last)) => (last.version, last.detail.clone()),
        _ => (None, None),
    };
    Repeat {
        sent,
        obstacle: evidence.obstacle(subject.verb),
        version,
        detail,
    }
}
