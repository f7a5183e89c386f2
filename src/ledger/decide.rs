//! The verdict on a request.

use std::time::Instant;

use super::{
    Answer, Ledger, Reason, Request, Ticket,
    entry::{Entry, Presence},
    fingerprint::Claim,
    key::Key,
    sightings::{Detail, Sighting},
    ticket::{Attempt, Trial},
};

pub enum Verdict {
    Answer(Answer),
    Forward(Reason, Ticket),
}

impl Ledger {
    pub fn decide(&mut self, request: &Request<'_>, now: Instant) -> Verdict {
        let (reason, trial) = match (&request.subject, &request.claim) {
            (_, Err(reason)) => (*reason, None),
            (None, Ok(_)) => (Reason::NonResource, None),
            (Some(subject), Ok(claim)) => match self.answer(&subject.key, claim, now) {
                Some(Ok(answer)) if !self.settings.observe_only => return Verdict::Answer(answer),
                found => self.begin_trial(&subject.key, claim, found, now),
            },
        };
        for subject in request.subject.iter().chain(&request.side_effect) {
            self.holds.take(subject);
        }
        let (subject, side_effect) = (request.subject.clone(), request.side_effect.clone());
        Verdict::Forward(
            reason,
            Ticket {
                subject,
                side_effect,
                trial,
            },
        )
    }

    /// `None` when there is no proof, and an error when there is one that cannot be used.
    fn answer(
        &mut self,
        key: &Key,
        claim: &Claim<'_>,
        now: Instant,
    ) -> Option<Result<Answer, Reason>> {
        let entry = self.objects.request(key, now)?;
        let watch = self.watches.get_mut(entry.watch)?;
        watch.last_request = now;
        let proof = entry.proofs.find(claim)?;
        let conditions = [
            (proof.pending.is_none(), Reason::Unproven),
            (watch.is_running, Reason::NoWatch),
            (entry.is_settled(), Reason::Changed),
            (now < proof.expires, Reason::Expired),
        ];
        Some(match conditions.into_iter().find(|(holds, _)| !holds) {
            Some((_, reason)) => Err(reason),
            None => self
                .holds
                .check(key, now)
                .and_then(|()| entry.proofs.answer(proof, entry.known)),
        })
    }

    fn begin_trial(
        &mut self,
        key: &Key,
        claim: &Claim<'_>,
        found: Option<Result<Answer, Reason>>,
        now: Instant,
    ) -> (Reason, Option<Box<Trial>>) {
        let Some(meaning) = claim.meaning() else {
            return (Reason::Unexamined, None);
        };
        let max_age = self.settings.max_age;
        let is_stale = |at| now.saturating_duration_since(at) > max_age;
        self.objects.expire(is_stale);
        let sighting = self.sightings.get(&meaning);
        let was_seen = sighting.is_some();
        let previous = sighting.filter(|sighting| !is_stale(sighting.at));
        if let Some(previous) = previous
            .as_ref()
            .filter(|previous| previous.obstacle.is_none())
        {
            self.track(key, previous, now);
        }
        let entry = self.objects.get(key);
        let entry = entry.filter(|entry| {
            self.watches
                .get_mut(entry.watch)
                .is_some_and(|watch| watch.is_running)
        });
        let (reason, withheld) = match (found, &previous) {
            (Some(Ok(answer)), _) => (Reason::Observed, Some(answer)),
            (Some(Err(reason)), _) => (reason, None),
            (None, None) if was_seen => (Reason::Infrequent, None),
            (None, None) => (Reason::New, None),
            (None, Some(_)) if !self.is_healthy => (Reason::Unhealthy, None),
            (None, Some(previous)) => (why_unproven(previous, entry), None),
        };
        let attempt = entry.map(Attempt::new);
        let terms = claim.terms(entry.and_then(|entry| entry.status_form));
        let era = self.sightings.era();
        (
            reason,
            Some(Box::new(Trial {
                meaning,
                terms,
                previous,
                era,
                attempt,
                withheld,
            })),
        )
    }

    /// Starts keeping state for the object of a repeated request, if a watch can vouch for it.
    fn track(&mut self, key: &Key, previous: &Sighting, now: Instant) {
        if !self.is_healthy || self.objects.get(key).is_some() {
            return;
        }
        let Some((id, watch)) = self.watches.running_for(key).min_by_key(|(id, _)| *id) else {
            return;
        };
        self.objects.insert(key, |entry_id| {
            let mut entry = Entry::new(entry_id, id, watch.coverage.form, watch.progress, now);
            match previous.detail.as_deref() {
                _ if previous.version == 0 => {}
                Some(Detail::Created(form, digests)) => {
                    entry.seed(previous.version, Some((*form, *digests)))
                }
                _ => entry.seed(previous.version, None),
            }
            entry
        });
        if let Some(watch) = self.watches.get_mut(id) {
            watch.last_request = now;
        }
    }
}

fn why_unproven(previous: &Sighting, entry: Option<&Entry>) -> Reason {
    let has_changed = |entry: &Entry| match entry.presence {
        Presence::Present => entry.newest != previous.version,
        Presence::Absent | Presence::Unknown => previous.version != 0,
    };
    previous.obstacle.unwrap_or(match entry {
        None => Reason::NoWatch,
        Some(entry) if has_changed(entry) => Reason::Changed,
        Some(_) => Reason::Unproven,
    })
}
