//! The six conditions of a local answer, in the order of the promise.

use std::time::Instant;

use super::{
    continuity::Watch,
    object::Known,
    store::{Answer, Holds, Proof, Proofs},
};
use crate::engine::{
    key::ObjectKey,
    reason::Reason,
    request::{Caller, Candidate},
};

/// Comes first, since another caller's forwards must not make proofs either.
pub fn same_caller<'a, 'b>(candidate: &'a Candidate<'b>) -> Result<&'a Candidate<'b>, Reason> {
    require(
        candidate.incoming.caller == Caller::Own,
        Reason::OtherCaller,
    )
    .map(|()| candidate)
}

/// The other five. `None` when the request has no proof at all.
pub fn check(
    (key, known): (&ObjectKey, &Known),
    (watch, holds): (&mut Watch, &Holds),
    candidate: &Candidate<'_>,
    now: Instant,
) -> Option<Result<Answer, Reason>> {
    let (proof, proofs, is_current) = same_request(known, candidate)?;
    let answer = proven(proof)
        .and_then(|()| still_so(watch, now))
        .and_then(|()| nothing_newer(is_current, key, holds, now))
        .and_then(|()| young(proof, now))
        .and_then(|()| proofs.answer(proof, known.newest()).ok_or(Reason::Changed));
    Some(answer)
}

fn same_request<'a>(
    known: &'a Known,
    candidate: &Candidate<'_>,
) -> Option<(&'a Proof, &'a Proofs, bool)> {
    known
        .proofs()
        .find_map(|(proofs, is_current)| Some((proofs.find(candidate)?, proofs, is_current)))
}

fn proven(proof: &Proof) -> Result<(), Reason> {
    require(proof.pending.is_none(), Reason::Unproven)
}

/// A change that the watch shows has ended the proof already, so its silence is what is left.
fn still_so(watch: &mut Watch, now: Instant) -> Result<(), Reason> {
    watch.ask_to_vouch(now)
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
