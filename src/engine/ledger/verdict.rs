//! The verdict on a request, and what a forward takes along.

use std::time::{Duration, Instant};

use super::{
    conditions::{
        Circumstances, {self},
    },
    object::Known,
    prove::Baseline,
    store::{Detail, Entry, Repeat},
    ticket::{Attempt, Expected, Forward, InFlight},
    upkeep::Ledger,
};
use crate::{
    api::{ResourceVersion, body::Target, route::Verb},
    engine::{
        answer::Answer,
        coverage::WatchId,
        effect::RequestId,
        key::ObjectKey,
        lag::Wait,
        reason::Reason,
        request::{Access, Candidate, Request, Subject},
        verify::{
            Cadence, WriteGroup, {self},
        },
    },
};

pub enum Decision {
    Answer(Proven),
    Forward(InFlight),
}

pub struct Proven {
    pub answer: Answer,
    /// How long to hold it.
    pub latency: Duration,
    /// The own watch that it rests on. There is none only under `--max-stale`.
    pub watch: Option<RequestId>,
}

/// What a request's proof is good for.
struct Checked {
    outcome: Result<Proven, Reason>,
    expected: Option<Expected>,
    cadence: Cadence,
}

impl Ledger {
    /// The flag says that the watch that the request rests on needs a check.
    pub fn decide(&mut self, request: Request<'_>, wait: Wait, now: Instant) -> (Decision, bool) {
        let candidate = request
            .candidate
            .and_then(|it| conditions::same_caller(&it).map(|()| it));
        let mut needs_check = false;
        let written = candidate.as_ref().ok().map(|it| (it.body, it.media));
        let (reason, attempt) = match (&request.subject, candidate) {
            (_, Err(reason)) => (reason, None),
            (None, Ok(_)) => (Reason::NonResource, None),
            (Some(subject), Ok(candidate)) => {
                match self.check(&subject.key, &candidate, wait, &mut needs_check, now) {
                    Some(Checked {
                        outcome: Ok(proven),
                        ..
                    }) if !self.settings.observe_only => {
                        return (Decision::Answer(proven), needs_check);
                    }
                    checked => self.attempt(&subject.key, &candidate, checked, now),
                }
            }
        };
        let (subject, side_effect) = (request.subject, request.side_effect);
        let is_followed = |it: &Subject| self.shown.follows(it.key.resource());
        let names_version = subject
            .as_ref()
            .is_some_and(|it| it.access == Access::Write && is_followed(it))
            && written.is_some_and(|(body, media)| {
                Target::read(body, media).is_ok_and(|it| it.names_version)
            });
        let forward = Forward {
            names_version,
            reason,
            sent: now,
            subject,
            side_effect,
            attempt,
        };
        let withheld = forward.attempt.as_ref().and_then(|it| it.withheld.as_ref());
        for reach in forward.writes() {
            self.holds.take(reach);
            self.observer.write_began(reach, withheld);
        }
        let (forward, abandoned) = (Some(forward.into()), self.abandoned.clone());
        (
            Decision::Forward(InFlight { forward, abandoned }),
            needs_check,
        )
    }

    /// `None` when the request has no proof.
    fn check<'a>(
        &mut self,
        key: &ObjectKey,
        candidate: &'a Candidate<'a>,
        wait: Wait,
        needs_check: &mut bool,
        now: Instant,
    ) -> Option<Checked> {
        self.check_deferred_lists(key);
        // Where a watch is allowed, the watch decides.
        let is_unwatched = |entry: &Entry| entry.watch == WatchId::NONE;
        if self.settings.max_stale.is_some()
            && self.objects.get(key.as_str()).is_some_and(is_unwatched)
            && self.is_watched(key)
        {
            self.objects.remove(key);
        }
        let entry = self.objects.request(key, now)?;
        let mut watch = None;
        if entry.watch != WatchId::NONE {
            watch = Some(self.watches.get_mut(&entry.watch)?);
        }
        let found = conditions::same_request(candidate, key, &entry.known);
        if let Some(watch) = &mut watch {
            watch.relied_on(found.is_some(), now);
            *needs_check = watch.needs(now).is_some();
        }
        let (found, watch) = (found?, watch.as_deref());
        let mut circumstances = Circumstances {
            watch,
            holds: &self.holds,
            verifier: &mut self.verifier,
            shown: &self.shown,
            settings: &self.settings,
            wait,
            now,
        };
        let outcome = found.check(&mut circumstances).map(|answer| Proven {
            latency: watch.map_or(Duration::ZERO, |watch| {
                watch.hold_time.of(found.proof.latency, answer.bytes())
            }),
            answer,
            watch: watch.map(|watch| watch.stream),
        });
        let expected = match outcome {
            Ok(_) => None,
            Err(_) => found.expected(&circumstances),
        };
        if outcome.is_ok()
            && entry.known.is_present()
            && let Some(version) = entry.known.newest()
        {
            self.shown.answer(key, version, now);
        }
        found.proof.cadence.update(|it| it.with_request(now));
        Some(Checked {
            outcome,
            expected,
            cadence: found.proof.cadence.get(),
        })
    }

    fn attempt(
        &mut self,
        key: &ObjectKey,
        candidate: &Candidate<'_>,
        checked: Option<Checked>,
        now: Instant,
    ) -> (Reason, Option<Attempt>) {
        let route = candidate.incoming.route;
        let Some(meaning) = candidate.meaning() else {
            return (Reason::Unexamined, None);
        };
        let record = self.repeats.peek(&meaning);
        let unrepeated = record.map_or(Reason::New, |_| Reason::Infrequent);
        let cadence = match (&checked, record) {
            (Some(checked), _) => checked.cadence,
            (None, Some(last)) => last.cadence.with_request(now),
            (None, None) => Cadence::new(now),
        };
        if verify::is_rewrite(route, candidate.body, candidate.media) {
            // With no baseline it makes no proof, and with no past it starts no watch.
            let attempt = Attempt {
                meaning,
                tolerance: candidate.tolerance(None),
                api_version: route.version.to_owned(),
                previous: None,
                baseline: None,
                withheld: None,
                group: None,
                cadence,
                written: None,
                expected: None,
            };
            let reason = record.map_or(Reason::New, |_| Reason::Rewrite);
            return (reason, Some(attempt));
        }
        let recent = record.filter(|last| now - last.sent <= self.settings.max_age);
        let previous = recent.map(|last| last.trusted_since(self.history_start));
        let needs_watch = candidate.access == Access::Read && !self.settings.stale_reads;
        let tracking = previous
            .as_ref()
            .map_or(Ok(()), |last| self.track(key, last, needs_watch, now));
        let watched = tracking.and_then(|()| {
            let entry = self.objects.get(key.as_str()).ok_or(Reason::MemoryLimit)?;
            if entry.watch == WatchId::NONE {
                if needs_watch {
                    return Err(Reason::NoWatch);
                }
                // That write may land after this forward, and no watch would show it.
                let may_land = self.holds.has_unknown_outcome(key, now);
                return (!may_land)
                    .then_some((entry, None))
                    .ok_or(Reason::OutcomeUnknown);
            }
            let watch = self.watches.get(&entry.watch).ok_or(Reason::NoWatch)?;
            watch.caught_up().map(|()| (entry, watch.coverage.form))
        });
        let (entry, status_form) = watched.ok().unzip();
        let (outcome, expected) = checked.map(|it| (it.outcome, it.expected)).unzip();
        let (reason, withheld) = match (outcome, &previous) {
            (Some(Ok(proven)), _) => (
                Reason::Observed,
                Some(self.observer.withhold(key, proven.answer)),
            ),
            (Some(Err(reason)), _) => (reason, None),
            (None, None) => (unrepeated, None),
            (None, Some(last)) => (why_unproven(last, watched.map(|it| &it.0.known)), None),
        };
        // The 404 for a delete comes before admission.
        let meets_admission = candidate.access == Access::Write;
        let is_update = meets_admission && route.verb != Verb::Create;
        let attempt = Attempt {
            meaning,
            tolerance: candidate.tolerance(status_form.flatten()),
            api_version: route.version.to_owned(),
            previous,
            baseline: entry.map(|entry| (entry.id, Baseline::of(&entry.known))),
            withheld,
            group: meets_admission.then(|| WriteGroup::of(route)),
            cadence,
            written: is_update.then(|| (candidate.body.clone(), candidate.media)),
            expected: expected.flatten(),
        };
        (reason, Some(attempt))
    }

    /// Starts keeping state for the object of a repeated request, if a watch has caught up on it.
    fn track(
        &mut self,
        key: &ObjectKey,
        last: &Repeat,
        needs_watch: bool,
        now: Instant,
    ) -> Result<(), Reason> {
        if self.objects.get(key.as_str()).is_some() {
            return Ok(());
        }
        last.obstacle.map_or(Ok(()), Err)?;
        if !needs_watch && self.may_go_unwatched(key, last, now) {
            let known = Known::new(ResourceVersion::FIRST, last.version, None);
            self.objects.insert(key, known, WatchId::NONE, now);
            return Ok(());
        }
        let watches = self.watches_over(key);
        let best = watches.min_by_key(|(_, watch)| watch.caught_up().is_err());
        let (&id, watch) = best.ok_or(Reason::NoWatch)?;
        watch.relied_on(false, now);
        watch.caught_up()?;
        // A version that the watch has passed can't hide any that it will deliver.
        let is_safe =
            |version: &_| watch.predates(last.version_asked) || *version <= watch.progress();
        let version = last.version.filter(is_safe);
        let state = match last.detail.as_deref() {
            Some(Detail::Created(form, digests)) => Some((*form, *digests)),
            _ => None,
        };
        let known = Known::new(watch.progress(), version, state);
        self.objects.insert(key, known, id, now);
        Ok(())
    }

    fn may_go_unwatched(&mut self, key: &ObjectKey, last: &Repeat, now: Instant) -> bool {
        last.is_unwatched
            && self.settings.max_stale.is_some()
            && !self.is_being_redefined(key.resource(), now)
            && !self.is_watched(key)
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
