//! Opening a connection to the apiserver, directly or through a proxy.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::{
    HttpConnector,
    proxy::{SocksV5, Tunnel},
};
use percent_encoding::percent_decode_str;
use rustls::pki_types::ServerName;
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;
use tower::ServiceExt;

use super::{Cluster, ConfigError, Credentials, SendError, error::causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub type Stream = Either<TlsStream<TcpStream>, TcpStream>;

/// Whether a connection presents the proxy's client certificate.
#[derive(Clone, Copy)]
pub enum Identity {
    Own,
    None,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

enum Path {
    Direct(HttpConnector),
    Connect(Tunnel<HttpConnector>),
    Socks(SocksV5<HttpConnector>),
}

pub struct Dialer {
    server: Uri,
    /// `None` for a plain-text upstream.
    server_name: Option<ServerName<'static>>,
    path: Path,
    /// The server and any forward proxy, for messages.
    description: String,
    pub credentials: Arc<Credentials>,
    pub link_timeout: Duration,
}

impl Dialer {
    pub fn new(
        cluster: &Cluster,
        credentials: Arc<Credentials>,
        link_timeout: Duration,
    ) -> Result<Self, ConfigError> {
        let config = &cluster.config;
        let name = config
            .tls_server_name
            .as_deref()
            .unwrap_or(cluster.host())
            .to_owned();
        let bad_server = || ConfigError::Server(cluster.address());
        let server_name = match config.cluster_url.scheme_str() {
            Some("https") => Some(
                ServerName::try_from(name.clone()).map_err(|_| ConfigError::ServerName(name))?,
            ),
            Some("http") => None,
            _ => return Err(bad_server()),
        };
        let server = format!("https://{}", cluster.address())
            .parse()
            .map_err(|_| bad_server())?;
        let path = Path::new(config.proxy_url.as_ref(), tcp(link_timeout))?;
        let through = config.proxy_url.as_ref().and_then(Uri::authority);
        // What comes before an `@` is a user and a password.
        let description = match through.and_then(|proxy| proxy.as_str().rsplit('@').next()) {
            Some(proxy) => format!("{} through the proxy {proxy}", cluster.address()),
            None => cluster.address(),
        };
        Ok(Self {
            description,
            server,
            server_name,
            path,
            credentials,
            link_timeout,
        })
    }

    /// Connects with the best protocol up to `highest`, and says which it is.
    pub async fn dial(
        &self,
        identity: Identity,
        highest: Protocol,
    ) -> Result<(Stream, Protocol), SendError> {
        let dialled =
            tokio::time::timeout(self.link_timeout, self.connect(identity, highest)).await;
        let dialled = dialled.unwrap_or_else(|_| Err("the handshake timed out".into()));
        dialled.map_err(|cause| SendError::NotSent(format!("{}: {cause}", self.description)))
    }

    async fn connect(
        &self,
        identity: Identity,
        highest: Protocol,
    ) -> Result<(Stream, Protocol), String> {
        let server = self.server.clone();
        let tcp = match &self.path {
            Path::Direct(connector) => connector
                .clone()
                .oneshot(server)
                .await
                .map_err(|error| causes(&error)),
            Path::Connect(tunnel) => tunnel
                .clone()
                .oneshot(server)
                .await
                .map_err(|error| causes(&error)),
            Path::Socks(socks) => socks
                .clone()
                .oneshot(server)
                .await
                .map_err(|error| causes(&error)),
        };
        let tcp = tcp?.into_inner();
        let Some(name) = self.server_name.clone() else {
            return Ok((Either::Right(tcp), Protocol::Http1));
        };
        let offered = match highest {
            Protocol::Http2 => vec![b"h2".to_vec(), b"http/1.1".to_vec()],
            Protocol::Http1 => vec![b"http/1.1".to_vec()],
        };
        let connector = TlsConnector::from(self.credentials.tls(identity));
        let tls = connector
            .with_alpn(offered)
            .connect(name, tcp)
            .await
            .map_err(|error| causes(&error))?;
        let is_http2 = tls.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((
            Either::Left(tls),
            if is_http2 {
                Protocol::Http2
            } else {
                Protocol::Http1
            },
        ))
    }
}

/// HTTP/1.1 has no ping, so there only TCP keepalive finds a silent link.
fn tcp(link_timeout: Duration) -> HttpConnector {
    let step = (link_timeout / 5).clamp(Duration::from_secs(1), Duration::from_secs(3600));
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_keepalive(Some(step));
    connector.set_keepalive_interval(Some(step));
    connector.set_keepalive_retries(Some(3));
    connector
}

impl Path {
    fn new(proxy: Option<&Uri>, tcp: HttpConnector) -> Result<Self, ConfigError> {
        let Some(proxy) = proxy else {
            return Ok(Self::Direct(tcp));
        };
        let user = proxy
            .authority()
            .and_then(|authority| authority.as_str().rsplit_once('@'));
        let user = user.map(|(user, _)| user.split_once(':').unwrap_or((user, "")));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = user.map(|(name, password)| (decode(name), decode(password)));
        let scheme = proxy.scheme_str().unwrap_or("http");
        let unsupported = || ConfigError::ProxyScheme(scheme.to_owned());
        let port = proxy
            .port_u16()
            .unwrap_or(if scheme == "http" { 80 } else { 1080 });
        let address = format!("http://{}:{port}", proxy.host().unwrap_or_default());
        let address: Uri = address.parse().map_err(|_| unsupported())?;
        Ok(match (scheme, user) {
            ("http", None) => Self::Connect(Tunnel::new(address, tcp)),
            ("http", Some((name, password))) => {
                let basic = format!("Basic {}", STANDARD.encode(format!("{name}:{password}")));
                let basic = HeaderValue::try_from(basic).map_err(|_| unsupported())?;
                Self::Connect(Tunnel::new(address, tcp).with_auth(basic))
            }
            ("socks5" | "socks5h", None) => Self::Socks(SocksV5::new(address, tcp)),
            ("socks5" | "socks5h", Some((name, password))) => {
                Self::Socks(SocksV5::new(address, tcp).with_auth(name, password))
            }
            _ => return Err(unsupported()),
        })
    }
}
