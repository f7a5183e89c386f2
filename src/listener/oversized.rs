//! Refuses a request whose URL or headers are too large, with a `Status` that says why.

use std::{io, sync::LazyLock};

use http::StatusCode;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::limits::{MAX_BUFFER, MAX_HEADERS};
use crate::{api::status, throttle::Throttle};

/// The most that `http::Uri` can hold, so a longer URL can be neither received nor sent on.
const MAX_URL: usize = 65_534;
/// How much of a refused request is read and discarded. It is the most that the apiserver takes
/// before a request's body.
const MAX_DISCARDED: u64 = 1 << 20;

/// Which part of a request is too large.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Oversized {
    #[error(
        "the request's URL is longer than {MAX_URL} bytes, which is the most that the proxy can forward; shorten its selector"
    )]
    Url,
    #[error(
        "the request has more than {MAX_HEADERS} headers or {MAX_BUFFER} bytes of them, which is the most that the proxy forwards"
    )]
    Headers,
}

impl Oversized {
    /// Warns of the refusal, unless another was logged recently.
    pub(super) fn log(self) {
        static THROTTLE: LazyLock<Throttle> = LazyLock::new(Throttle::default);
        if let Some(suppressed) = THROTTLE.admit() {
            tracing::warn!(cause = %self, suppressed, "refused a request that is too large");
        }
    }
}

/// Whether the request line at the start of `head` is too long, even if its end has not arrived.
pub fn has_long_url(head: &[u8]) -> bool {
    let url = head.split(|byte| matches!(byte, b' ' | b'\n')).nth(1);
    url.is_some_and(|url| url.len() > MAX_URL)
}

/// Writes an HTTP/1.1 reply with a `Status`, and ends the connection.
pub async fn refuse(
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    cause: Oversized,
) -> io::Result<()> {
    cause.log();
    let code = match cause {
        Oversized::Url => StatusCode::URI_TOO_LONG,
        Oversized::Headers => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
    };
    let body = status::failure(code, &cause.to_string());
    let reply = format!(
        "HTTP/1.1 {code}\r\nconnection: close\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(reply.as_bytes()).await?;
    stream.shutdown().await?;
    // Closing with unread bytes resets the connection, and the client may then miss the reply.
    tokio::io::copy(&mut stream.take(MAX_DISCARDED), &mut tokio::io::sink()).await?;
    Ok(())
}
