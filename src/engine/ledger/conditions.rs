//! The conditions of a local answer, in the order of the promise.

use std::time::Instant;

use super::{
    continuity::Watch,
    object::Known,
    proofs::{Proof, Proofs},
    store::Holds,
    ticket::Expected,
};
use crate::{
    api::rules_review::Attributes,
    engine::{
        answer::Answer,
        key::ObjectKey,
        lag::Wait,
        reads::ShownChanges,
        reason::Reason,
        request::{Access, Caller, Candidate},
        settings::Settings,
        verify::Verifier,
    },
};

/// Comes first, since another caller's forwards must not make proofs either.
pub fn same_caller(candidate: &Candidate<'_>) -> Result<(), Reason> {
    let caller = candidate.incoming.caller;
    require(caller == Caller::Own, Reason::OtherCaller)
}

/// A request, and the proof that the same request has left.
pub struct Match<'a> {
    pub proof: &'a Proof,
    candidate: &'a Candidate<'a>,
    key: &'a ObjectKey,
    known: &'a Known,
    proofs: &'a Proofs,
    /// The proof is about the newest version that has been seen.
    is_current: bool,
}

/// What the other conditions are judged by.
pub struct Circumstances<'a> {
    /// There is none only for an object under `--max-stale`.
    pub watch: Option<&'a Watch>,
    pub holds: &'a Holds,
    pub verifier: &'a mut Verifier,
    pub shown: &'a ShownChanges,
    pub settings: &'a Settings,
    pub wait: Wait,
    pub now: Instant,
}

/// `None` when the request has no proof at all.
pub fn same_request<'a>(
    candidate: &'a Candidate<'a>,
    key: &'a ObjectKey,
    known: &'a Known,
) -> Option<Match<'a>> {
    known.proofs().find_map(|(proofs, is_current)| {
        Some(Match {
            proof: proofs.find(candidate)?,
            candidate,
            key,
            known,
            proofs,
            is_current,
        })
    })
}

impl Match<'_> {
    pub fn check(&self, cx: &mut Circumstances<'_>) -> Result<Answer, Reason> {
        self.proven()?;
        self.still_so(cx)?;
        self.nothing_newer(cx)?;
        self.not_outdated(cx)?;
        self.not_invalidated(cx)?;
        self.young(cx)?;
        self.verified(cx)?;
        self.at_its_usual_pace(cx)?;
        self.not_lagging(cx)?;
        let answer = self.proofs.answer(self.proof, self.known.newest());
        answer.ok_or(Reason::Changed)
    }

    /// What a forward should get, if the proxy knows of nothing that contradicts the proof.
    pub fn expected(&self, cx: &Circumstances<'_>) -> Option<Expected> {
        self.proven().ok()?;
        self.nothing_newer(cx).ok()?;
        self.not_invalidated(cx).ok()?;
        Some(Expected {
            head: self.proof.head.clone(),
            raised_version: self.proof.raised_version,
        })
    }

    fn proven(&self) -> Result<(), Reason> {
        require(self.proof.pending.is_none(), Reason::Unproven)
    }

    /// A change that the watch shows has ended the proof already, so its silence is what is left.
    fn still_so(&self, cx: &Circumstances<'_>) -> Result<(), Reason> {
        cx.watch.map_or(Ok(()), |watch| watch.vouches(cx.now))
    }

    fn nothing_newer(&self, cx: &Circumstances<'_>) -> Result<(), Reason> {
        require(self.is_current, Reason::Changed)?;
        let may_land = cx.holds.has_unknown_outcome(self.key, cx.now);
        require(!may_land, Reason::OutcomeUnknown)?;
        require(!cx.holds.has_write_in_flight(self.key), Reason::InFlight)
    }

    fn not_outdated(&self, cx: &Circumstances<'_>) -> Result<(), Reason> {
        if self.candidate.access != Access::Read {
            return Ok(());
        }
        let own = ShownChanges::id_of(self.key);
        let is_outdated = cx.shown.outdate(self.proof.sent, Some(own));
        require(!is_outdated, Reason::Outdated)
    }

    fn not_invalidated(&self, cx: &Circumstances<'_>) -> Result<(), Reason> {
        let route = self.candidate.incoming.route;
        let invalidations = &cx.verifier.invalidations;
        let is_invalid = invalidations.cover(route.resource, route.namespace, self.proof.sent);
        require(!is_invalid, Reason::Invalidated)
    }

    /// Admission can pick out one object, which no spot check finds, so every proof expires.
    fn young(&self, cx: &Circumstances<'_>) -> Result<(), Reason> {
        require(cx.now < self.proof.expires, Reason::Expired)
    }

    /// Rights, admission and storage change with no event.
    fn verified(&self, cx: &mut Circumstances<'_>) -> Result<(), Reason> {
        let (proof, incoming) = (self.proof, &self.candidate.incoming);
        let request = Attributes::of(incoming.route, incoming.path);
        let is_allowed = cx.verifier.rights.hold(&request, proof.sent, cx.now);
        require(is_allowed, Reason::Verifying)?;
        if cx.now - proof.sent < cx.settings.verify_interval {
            return Ok(());
        }
        require(!proof.is_short_lived, Reason::Verifying)?;
        let Some(group) = proof.group else {
            return Ok(());
        };
        // Someone has written it since, perhaps through an apiserver that still had an old key.
        let is_as_proven = proof.version.is_none() || proof.version == self.known.newest();
        require(is_as_proven, Reason::Verifying)?;
        let spot_checks = &cx.verifier.spot_checks;
        let is_checked = spot_checks.speak_for(group, self.known.newest(), cx.now);
        require(is_checked, Reason::Verifying)
    }

    fn at_its_usual_pace(&self, cx: &Circumstances<'_>) -> Result<(), Reason> {
        let is_write = self.candidate.incoming.route.verb.is_write();
        let is_unusual = is_write && self.proof.cadence.get().is_unusual(cx.now);
        require(!is_unusual, Reason::UnusualPause)
    }

    /// Before the wait, this only spares a request a wait that can't succeed.
    fn not_lagging(&self, cx: &Circumstances<'_>) -> Result<(), Reason> {
        let Some(watch) = cx.watch else {
            return Ok(());
        };
        let may_be_drained = cx.wait == Wait::NotYet || cx.wait == Wait::Drained(watch.stream);
        require(
            may_be_drained && !watch.backlog.may_remain(cx.now),
            Reason::Lagging,
        )
    }
}

fn require(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    holds.then_some(()).ok_or(otherwise)
}
