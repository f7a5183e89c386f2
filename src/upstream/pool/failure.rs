//! How one attempt to send a request can fail.

use super::payload::RequestBody;
use crate::upstream::error::SendError;

/// A failed attempt, and whether another may follow.
pub enum SendFailure {
    /// The server provably did not process the request.
    Unprocessed {
        error: SendError,
        /// The body for another attempt. `None` if part of a streamed body is gone.
        payload: Option<RequestBody>,
    },
    /// The server may have processed the request, so it must not be sent again.
    MaybeProcessed(SendError),
}

impl SendFailure {
    /// The error for the caller, if no further attempt is made.
    pub fn into_error(self) -> SendError {
        match self {
            Self::Unprocessed { error, .. } | Self::MaybeProcessed(error) => error,
        }
    }
}
