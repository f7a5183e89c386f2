//! Saving writes, and GETs of one object, by proofs. One request's life:
//!
//! 1. It is new. It is forwarded, and leaves only a small record.
//! 2. It repeats. It is forwarded, and an own watch is started in the background.
//! 3. It repeats once that watch has caught up. Its object is now tracked, and this forward can
//!    make a proof.
//! 4. From then on it is answered, until something ends the proof.
//!
//! [`lookup`] looks for a proof, [`forward`] prepares a forward, [`reply`] takes in its outcome, and
//! [`proving`] keeps the proof. They gather facts for `rules/`, which decides.

mod forward;
mod lookup;
mod proving;
mod reply;

pub use forward::{AbandonedForwards, ObjectForward, begin_forward};
pub use lookup::{Hit, look_up};
pub use reply::{Outcome, finish, finish_abandoned, needs_body};
