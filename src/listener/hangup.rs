//! How a handler fails a request as a broken network would, with no reply or with half of one.

use h2::Reason;
use tower::BoxError;

/// In a reply's extensions, it withholds that reply. HTTP/1.1 closes the connection in each case.
/// HTTP/2 resets the stream, and lets the connection's other requests finish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hangup {
    /// The client may send the request again, and must connect anew for it.
    Redial,
    /// The client may send the request again.
    Retry,
    /// The request may have taken effect.
    Abort,
}

impl Hangup {
    /// hyper resets a stream with the reason that it finds in a service's error.
    pub(super) fn into_error(self) -> h2::Error {
        match self {
            Self::Redial | Self::Retry => Reason::REFUSED_STREAM.into(),
            Self::Abort => Reason::INTERNAL_ERROR.into(),
        }
    }
}

/// As the error of a reply's body, it breaks the whole connection instead of one stream.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Severed(pub BoxError);
