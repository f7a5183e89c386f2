//! The six conditions of a local answer, in the order of the promise.

use std::time::Instant;

use super::{
    continuity::Watch,
    object::Known,
    proofs::{Proof, Proofs},
    store::Holds,
};
use crate::engine::{
    answer::Answer,
    key::ObjectKey,
    reason::Reason,
    request::{Caller, Candidate},
};

/// Comes first, since another caller's forwards must not make proofs either.
pub fn same_caller(candidate: &Candidate<'_>) -> Result<(), Reason> {
    let caller = candidate.incoming.caller;
    require(caller == Caller::Own, Reason::OtherCaller)
}

/// The other five. `None` when the request has no proof at all. There is no `watch` only for an
/// object under `--max-stale`.
pub fn check(
    candidate: &Candidate<'_>,
    key: &ObjectKey,
    known: &Known,
    watch: Option<&Watch>,
    holds: &Holds,
    now: Instant,
) -> Option<Result<Answer, Reason>> {
    let (proofs, is_current, proof) = same_request(candidate, known)?;
    let answer = proven(proof)
        .and_then(|()| still_so(watch, now))
        .and_then(|()| nothing_newer(is_current, key, holds, now))
        .and_then(|()| young(proof, now))
        .and_then(|()| proofs.answer(proof, known.newest()).ok_or(Reason::Changed));
    Some(answer)
}

fn same_request<'a>(asked: &Candidate, known: &'a Known) -> Option<(&'a Proofs, bool, &'a Proof)> {
    let mut sets = known.proofs();
    sets.find_map(|(proofs, is_current)| Some((proofs, is_current, proofs.find(asked)?)))
}

fn proven(proof: &Proof) -> Result<(), Reason> {
    require(proof.pending.is_none(), Reason::Unproven)
}

/// A change that the watch shows has ended the proof already, so its silence is what is left.
fn still_so(watch: Option<&Watch>, now: Instant) -> Result<(), Reason> {
    watch.map_or(Ok(()), |watch| watch.vouches(now))
}

fn nothing_newer(
    is_current: bool,
    key: &ObjectKey,
    holds: &Holds,
    now: Instant,
) -> Result<(), Reason> {
    require(is_current, Reason::Changed)?;
    require(!holds.has_unknown_outcome(key, now), Reason::OutcomeUnknown)?;
    require(!holds.has_write_in_flight(key), Reason::InFlight)
}

/// Admission and RBAC change without a sign, so every proof is made again in time.
fn young(proof: &Proof, now: Instant) -> Result<(), Reason> {
    require(now < proof.expires, Reason::Expired)
}

fn require(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    holds.then_some(()).ok_or(otherwise)
}
