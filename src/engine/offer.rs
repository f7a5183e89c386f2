//! What a saving makes of a request.

use super::{answer::Answer, lag::Hold, reason::Reason};

pub enum Offer<T> {
    /// It has nothing to do with the request.
    None,
    Answer(Answer),
    Hold(Hold),
    /// With what the saving needs in order to learn from the reply.
    Forward(Reason, Option<T>),
}
