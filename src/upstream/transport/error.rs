//! What can go wrong in describing the way to a server, or in taking it.

use std::io;

use crate::upstream::tls::HandshakeError;

/// Why the settings for reaching a server are not usable.
#[derive(Debug, thiserror::Error)]
pub enum ConnectorError {
    /// The URL is not quoted, since it may hold a password.
    #[error("proxy-url or HTTPS_PROXY is not a URL, such as http://HOST:3128")]
    ProxyUrl(#[from] http::uri::InvalidUri),
    #[error(
        "the upstream's proxy URL has the scheme {0:?}; only http, https and socks5 are supported"
    )]
    ProxyScheme(String),
    #[error(
        "{0:?} is not a valid TLS server name; set tls-server-name to a host name or an address"
    )]
    ServerName(String),
}

/// Why no stream to the server could be opened.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    /// The TCP connection or the forward proxy's tunnel failed.
    #[error(transparent)]
    FirstHop(#[from] io::Error),
    /// The TLS handshake with the server failed.
    #[error(transparent)]
    Handshake(#[from] HandshakeError),
}
