//! How one attempt to send a request can fail.

use super::{body::Payload, error::SendError};

pub enum Failure {
    /// The server provably did not act on it. The payload is there if it can be sent again.
    Unprocessed(SendError, Option<Payload>),
    Final(SendError),
}

impl Failure {
    pub fn into_error(self) -> SendError {
        let (Self::Unprocessed(error, _) | Self::Final(error)) = self;
        error
    }
}
