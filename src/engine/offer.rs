//! What a saving makes of a request.

use super::{answer::Answer, reason::Reason};

pub enum Offer<T> {
    /// It has nothing to do with the request.
    None,
    Answer(Answer),
    /// With what the saving needs in order to learn from the reply.
    Forward(Reason, Option<T>),
}

impl<T> Offer<T> {
    /// An enforcing proxy would have had no reply to learn from.
    pub fn answer(answer: Answer, observe_only: bool) -> Self {
        match observe_only {
            true => Self::Forward(Reason::Observed, None),
            false => Self::Answer(answer),
        }
    }
}
