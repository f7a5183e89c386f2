//! The bounds on a listener's connections and requests.

use std::time::Duration;

/// The most bytes of a request's headers, and the most that is buffered for a slow reader.
pub const MAX_BUFFER: usize = 128 * 1024;
/// The most headers of an HTTP/1.1 message. hyper's default is 100, and the apiserver has no limit.
/// HTTP/2 counts 32 bytes for each header, so there [`MAX_BUFFER`] allows about as many.
pub const MAX_HEADERS: usize = 4000;

/// The bounds that differ from one listener to another.
#[derive(Clone, Copy)]
pub struct Limits {
    /// The time allowed for the TLS handshake, and then for a request's headers.
    pub header_timeout: Duration,
    /// How long a connection that has served requests may have none open.
    pub idle_timeout: Duration,
    /// The most connections. A further one replaces the oldest that is idle, or else waits.
    pub connections: usize,
}
