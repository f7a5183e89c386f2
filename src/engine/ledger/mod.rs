//! Which requests are answered locally, and why that swallows no write.
//!
//! The argument is this page, [`conditions`], [`object`], [`view`], [`prove`] and [`continuity`].
//! The other files carry facts to those and keep their results. What a watch shows late is the
//! matter of `engine::lag`, and what it never shows of `engine::verify`.
//!
//! # Glossary
//!
//! - **Form**: an API version and an encoding. Only objects of one form can be compared.
//! - **State**: all that a form shows of an object but its version and its managers' times.
//! - **View**: what is known of an object in one form.
//! - **Baseline**: what was known of an object when a forward was sent.
//! - **Proof**: the record that a request left the state as it was, with the reply that it got.
//! - **Tolerance**: the most that may change under a proof: nothing, the version, or the status.
//! - **Own watch**: the proxy's watch of an object. It has no label selector and skips no version.
//! - **Survey**: a list of the versions of a watch's objects, made to check on that watch.
//! - **To vouch**: an own watch vouches while its silence means that nothing has changed.
//!
//! # Invariants
//!
//! 1. A proof comes only from a forward that was sent under a caught-up own watch, and that left
//!    the state as it found it ([`prove`]).
//! 2. A proof belongs to one view, and follows it to a later version only if that version was
//!    compared in the view's own form and is within the proof's tolerance ([`view`]).
//! 3. All that passes through about an object is taken in before the operator gets it. News can
//!    arrive late, twice and out of order, so versions only rise, and news without a version can
//!    only take proofs away ([`object`]).
//! 4. A watch vouches only on evidence that it has caught up, and on recent evidence that its
//!    apiserver has etcd and that it has not hung ([`continuity`]).
//! 5. A proof is about one definition of its kind, one identity and one history of etcd. A sign
//!    that any of them has changed voids the watches, and their objects with them ([`upkeep`]).
//! 6. Forgetting is always safe: a request on an object that is not tracked is forwarded.
//!
//! So a local answer is the reply that the apiserver gave to the same caller's same request, on a
//! state that nothing the operator has seen, and nothing a live watch has shown, contradicts.
//! Under `--max-stale` an object that may not be watched has no own watch, and its proofs last only
//! that long instead.
//!
//! # A repair that overtakes the own watch
//!
//! ```text
//! apply           forwarded; baseline 7, reply at 7         proven
//! apply           local
//!                 someone else edits the object: 8
//! relayed event   newest = 8, and then it is delivered      the view, at 7, is not current
//! apply           forwarded; baseline 8, reply at 9         the repair, and no proof
//! own watch       8, then 9                                 old news
//! ```
//!
//! # A repair that looks like a no-op
//!
//! Some no-ops raise the version. So does a repair of an edit that nobody has reported yet.
//!
//! ```text
//!                 someone else edits the object: 8
//! apply           forwarded; baseline 7, reply at 9 with the state of 7       pending
//! own watch       8, with another state                                       dropped
//! ```
//!
//! Had the own watch gone from 7 straight to 9, the proof would have been confirmed.

mod aliases;
mod conditions;
mod continuity;
mod definitions;
mod demand;
mod diagnose;
mod intake;
mod judge;
mod lists;
mod object;
mod proofs;
mod prove;
mod reply;
mod restores;
mod sightings;
mod store;
mod ticket;
mod upkeep;
mod verdict;
mod view;
mod watches;

pub use continuity::PAUSE;
pub use demand::Check;
pub use diagnose::{Change, Mismatch, suspects};
pub use reply::{Finished, Outcome};
pub use sightings::Sighting;
pub use store::Listing;
pub use ticket::InFlight;
pub use upkeep::{Ledger, Usage, Void};
pub use verdict::Decision;
pub use watches::Survey;
