//! Opening a byte stream to one server: directly or through a forward proxy, with TLS or without.
//!
//! A forward proxy only carries bytes: TLS with the server runs inside its tunnel. No message holds
//! the user or the password from a forward proxy's URL.
//!
//! Start at [`Connector::connect`].

mod address;
mod error;
mod forward_proxy;
mod proxy_env;

use std::{fmt, io, sync::Arc, time::Duration};

use address::{connect_target, tls_server_name};
pub use address::{host, host_and_port, port};
pub use error::{ConnectError, ConnectorError};
use forward_proxy::{FirstHop, ForwardProxy};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;
use tower::ServiceExt;

use super::tls::HandshakeError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// A byte stream to the server, with TLS or in plain text.
pub type Stream = Either<TlsStream<FirstHop>, FirstHop>;

/// A version of HTTP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

/// Opens streams to one server. It displays as the server's address and that of any forward proxy.
#[derive(Clone)]
pub struct Connector {
    server: Uri,
    /// The name that the server's certificate must have. `None` for a server without TLS.
    server_name: Option<ServerName<'static>>,
    forward_proxy: Option<ForwardProxy>,
    tcp: HttpConnector,
}

impl Connector {
    /// A connector for the server at `url`. `server_name` defaults to the URL's host, and
    /// `proxy_url` to what the environment names.
    pub fn new(
        url: &Uri,
        server_name: Option<&str>,
        proxy_url: Option<&str>,
        link_timeout: Duration,
    ) -> Result<Self, ConnectorError> {
        let name = server_name.unwrap_or(host(url));
        let server = connect_target(url).map_err(|_| ConnectorError::ServerName(name.into()))?;
        let server_name = match url.scheme_str() {
            Some("http") => None,
            _ => Some(tls_server_name(name)?),
        };
        let proxy_url = proxy_url
            .map(String::from)
            .or_else(|| proxy_env::proxy_for(url));
        let forward_proxy = match proxy_url {
            Some(proxy_url) => Some(ForwardProxy::parse(&proxy_url)?),
            None => None,
        };
        Ok(Self {
            server,
            server_name,
            forward_proxy,
            tcp: tcp_connector(link_timeout),
        })
    }

    /// Connects, and returns the best protocol up to `highest` that the server has agreed to.
    ///
    /// `forward_proxy_tls` is for an `https` forward proxy. Go's clients verify such a proxy with
    /// the same CAs as the server.
    pub async fn connect(
        &self,
        server_tls: Arc<ClientConfig>,
        forward_proxy_tls: Arc<ClientConfig>,
        highest: Protocol,
    ) -> Result<(Stream, Protocol), ConnectError> {
        let first_hop = self.open_first_hop(forward_proxy_tls).await?;
        let Some(server_name) = self.server_name.clone() else {
            // Without TLS there is no ALPN, by which the two sides could agree on HTTP/2.
            return Ok((Either::Right(first_hop), Protocol::Http1));
        };
        let alpn = match highest {
            Protocol::Http2 => vec![b"h2".to_vec(), b"http/1.1".to_vec()],
            Protocol::Http1 => vec![b"http/1.1".to_vec()],
        };
        let tls = TlsConnector::from(server_tls);
        let handshake = tls.with_alpn(alpn).connect(server_name, first_hop);
        let stream = handshake.await.map_err(HandshakeError)?;
        let (_, session) = stream.get_ref();
        let protocol = match session.alpn_protocol() {
            Some(b"h2") => Protocol::Http2,
            _ => Protocol::Http1,
        };
        Ok((Either::Left(stream), protocol))
    }

    async fn open_first_hop(&self, forward_proxy_tls: Arc<ClientConfig>) -> io::Result<FirstHop> {
        let server = self.server.clone();
        let tcp = self.tcp.clone();
        if let Some(proxy) = &self.forward_proxy {
            return proxy.tunnel_to(server, tcp, forward_proxy_tls).await;
        }
        let stream = tcp.oneshot(server).await.map_err(io::Error::other)?;
        Ok(Either::Left(stream.into_inner()))
    }
}

impl fmt::Display for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&host_and_port(&self.server))?;
        if let Some(proxy) = &self.forward_proxy {
            write!(f, " through the proxy {}", proxy.address())?;
        }
        Ok(())
    }
}

fn tcp_connector(link_timeout: Duration) -> HttpConnector {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    // HTTP/1.1 has no ping, so only TCP keepalive finds that such a connection has gone silent. It
    // gives up after four steps: one of idleness, and three unanswered probes.
    let step = (link_timeout / 5).clamp(Duration::from_secs(1), Duration::from_secs(3600));
    connector.set_keepalive(Some(step));
    connector.set_keepalive_interval(Some(step));
    connector.set_keepalive_retries(Some(3));
    connector
}
