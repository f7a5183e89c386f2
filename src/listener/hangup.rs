//! How a handler fails a request as a broken network would, with no reply or with half of one.

use h2::Reason;
use tower::BoxError;

/// Put in a reply's extensions, this makes the listener fail the request instead of replying.
///
/// HTTP/1.1 closes the connection in each case. HTTP/2 resets the stream, and lets the connection's
/// other requests finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hangup {
    /// The client may send the request again, and must connect anew for it.
    Reconnect,
    /// The client may send the request again.
    Retry,
    /// The request may have taken effect.
    Abort,
}

impl Hangup {
    /// The error for the service to return. hyper resets the stream with the reason in that error.
    pub(super) fn into_error(self) -> h2::Error {
        match self {
            Self::Reconnect | Self::Retry => Reason::REFUSED_STREAM.into(),
            Self::Abort => Reason::INTERNAL_ERROR.into(),
        }
    }
}

/// An error for a reply's body that closes the whole connection, instead of resetting one stream.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct AbortConnection(pub BoxError);
