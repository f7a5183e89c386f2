//! The parts of a URL that say where to connect.

use http::{Uri, uri::InvalidUri};
use rustls::pki_types::ServerName;

use super::error::ConnectorError;

/// The URL's host. An IPv6 address keeps its brackets.
pub fn host(url: &Uri) -> &str {
    url.host().unwrap_or_default()
}

/// The URL's port, or else the usual port of its scheme.
pub fn port(url: &Uri) -> u16 {
    let usual = match url.scheme_str() {
        Some("http") => 80,
        Some("socks5" | "socks5h") => 1080,
        _ => 443,
    };
    url.port_u16().unwrap_or(usual)
}

/// The URL's `HOST:PORT`.
pub fn host_and_port(url: &Uri) -> String {
    format!("{}:{}", host(url), port(url))
}

/// A URL with only the host and the port of `url`, which is all that hyper-util's connectors read.
pub fn connect_target(url: &Uri) -> Result<Uri, InvalidUri> {
    format!("https://{}", host_and_port(url)).parse()
}

/// A host name or an IP address, as the name to look for in a server's certificate.
pub fn tls_server_name(name: &str) -> Result<ServerName<'static>, ConnectorError> {
    ServerName::try_from(name.trim_matches(['[', ']']).to_owned())
        .map_err(|_| ConnectorError::ServerName(name.to_owned()))
}
