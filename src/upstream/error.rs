//! What can go wrong with a request to the apiserver, or with its reply.

use std::error::Error;

/// Why a request got no reply.
///
/// The cause is kept as text so that the error can be cloned: one failed dial answers every request
/// that was waiting for it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SendError {
    /// The apiserver provably did not process the request.
    #[error("cannot reach the apiserver: {0}")]
    NotSent(String),
    /// The request was not sent, because the proxy could not renew its credentials. The apiserver
    /// may be well, so this is no outage.
    #[error("cannot reach the apiserver: {0}")]
    NoCredentials(String),
    /// The request was sent, and the apiserver may have processed it.
    #[error(
        "lost the apiserver before its reply, so the request may or may not have taken effect: {0}"
    )]
    Unknown(String),
}

impl SendError {
    /// Whether the apiserver may have got the request.
    pub fn was_sent(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    pub(super) fn not_sent(error: impl Error) -> Self {
        Self::NotSent(with_sources(&error))
    }

    pub(super) fn unknown(error: impl Error) -> Self {
        Self::Unknown(with_sources(&error))
    }
}

/// Why a reply's body broke off.
#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the apiserver's gzip stream is broken")]
    BrokenGzip,
    /// The proxy closed the connection, because a ping got no answer.
    #[error("the connection went silent")]
    Silent,
    #[error("the watch stalled in the middle of an event")]
    Stalled,
    #[error(transparent)]
    Http1(#[from] hyper::Error),
    #[error("{0}")]
    Http2(h2::Error),
}

/// The message of `error`, followed by those of its sources that it does not quote already. The
/// innermost source is usually the one to act on.
pub(super) fn with_sources(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let mut next = error.source();
    while let Some(source) = next {
        let message = source.to_string();
        if !text.contains(&message) {
            text = format!("{text}: {message}");
        }
        next = source.source();
    }
    text
}
