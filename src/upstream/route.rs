//! The way to one server: directly or through a forward proxy, with TLS or without.

use std::{fmt, io, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::FutureExt;
use http::{HeaderValue, Uri};
use hyper_util::{
    client::legacy::connect::{
        HttpConnector,
        proxy::{SocksV5, Tunnel},
    },
    rt::TokioIo,
};
use percent_encoding::percent_decode_str;
use rustls::{ClientConfig, pki_types::ServerName};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;
use tower::{BoxError, ServiceExt, service_fn};

use super::{
    error::{ConfigError, causes},
    proxy_env, tls,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// To the server, or to the forward proxy that leads there.
type FirstHop = Either<TcpStream, Box<TlsStream<TcpStream>>>;
pub type Stream = Either<TlsStream<FirstHop>, FirstHop>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Protocol {
    Http1,
    Http2,
}

pub struct Route {
    server: Uri,
    /// `None` for plain text.
    server_name: Option<ServerName<'static>>,
    gateway: Option<Gateway>,
    tcp: HttpConnector,
}

struct Gateway {
    /// Without any user and password.
    url: Uri,
    user: Option<(String, String)>,
    kind: Kind,
}

enum Kind {
    Http,
    Https(ServerName<'static>),
    Socks,
}

/// The host, an IPv6 address in its brackets, and the port.
pub fn address(url: &Uri) -> (&str, u16) {
    let usual = match url.scheme_str() {
        Some("http") => 80,
        Some("socks5" | "socks5h") => 1080,
        _ => 443,
    };
    (
        url.host().unwrap_or_default(),
        url.port_u16().unwrap_or(usual),
    )
}

impl Route {
    /// Without a `proxy_url`, the environment may name one.
    pub fn new(
        url: &Uri,
        server_name: Option<&str>,
        proxy_url: Option<&str>,
        link_timeout: Duration,
    ) -> Result<Self, ConfigError> {
        let proxy_url = proxy_url
            .map(Into::into)
            .or_else(|| proxy_env::proxy_for(url));
        let is_tls = url.scheme_str() != Some("http");
        let name = server_name.unwrap_or(address(url).0);
        Ok(Self {
            server: dialable(url).ok_or_else(|| ConfigError::ServerName(name.into()))?,
            server_name: is_tls.then(|| tls_name(name)).transpose()?,
            gateway: proxy_url.as_deref().map(Gateway::new).transpose()?,
            tcp: tcp(link_timeout),
        })
    }

    /// Connects with the best protocol up to `highest`, and says which it is. An `https` forward
    /// proxy is verified as the server is, which is what Go's clients do.
    pub async fn connect(
        &self,
        tls: Arc<ClientConfig>,
        tls_for_gateway: Arc<ClientConfig>,
        highest: Protocol,
    ) -> Result<(Stream, Protocol), String> {
        let (server, tcp) = (self.server.clone(), self.tcp.clone());
        let hop = match &self.gateway {
            Some(gateway) => gateway.reach(server, tcp, tls_for_gateway).await,
            None => open(tcp, server).await.map(Either::Left),
        };
        let hop = hop.map_err(|error| causes(&*error))?;
        let Some(name) = self.server_name.clone() else {
            return Ok((Either::Right(hop), Protocol::Http1));
        };
        let offered = match highest {
            Protocol::Http2 => vec![b"h2".to_vec(), b"http/1.1".to_vec()],
            Protocol::Http1 => vec![b"http/1.1".to_vec()],
        };
        let connector = TlsConnector::from(tls);
        let connecting = connector.with_alpn(offered).connect(name, hop);
        let stream = connecting.await.map_err(|error| explain(&error))?;
        let protocol = match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => Protocol::Http2,
            _ => Protocol::Http1,
        };
        Ok((Either::Left(stream), protocol))
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = address(&self.server);
        write!(f, "{host}:{port}")?;
        match self.gateway.as_ref().map(|gateway| address(&gateway.url)) {
            Some((host, port)) => write!(f, " through the proxy {host}:{port}"),
            None => Ok(()),
        }
    }
}

impl Gateway {
    fn new(text: &str) -> Result<Self, ConfigError> {
        let url: Uri = text.trim().parse().map_err(|_| ConfigError::ProxyUrl)?;
        let url = match url.scheme() {
            Some(_) => url,
            None => format!("http://{url}")
                .parse()
                .map_err(|_| ConfigError::ProxyUrl)?,
        };
        let user = url.authority().and_then(|it| it.as_str().rsplit_once('@'));
        let user = user.map(|(user, _)| user.split_once(':').unwrap_or((user, "")));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Self {
            kind: match url.scheme_str().unwrap_or_default() {
                "http" => Kind::Http,
                "https" => Kind::Https(tls_name(address(&url).0)?),
                "socks5" | "socks5h" => Kind::Socks,
                other => return Err(ConfigError::ProxyScheme(other.to_owned())),
            },
            user: user.map(|(name, password)| (decode(name), decode(password))),
            url: dialable(&url).ok_or(ConfigError::ProxyUrl)?,
        })
    }

    async fn reach(
        &self,
        server: Uri,
        tcp: HttpConnector,
        tls: Arc<ClientConfig>,
    ) -> Result<FirstHop, BoxError> {
        let name = match &self.kind {
            Kind::Http => None,
            Kind::Https(name) => Some(name.clone()),
            Kind::Socks => {
                let mut socks = SocksV5::new(self.url.clone(), tcp);
                if let Some((name, password)) = self.user.clone() {
                    socks = socks.with_auth(name, password);
                }
                return Ok(Either::Left(socks.oneshot(server).await?.into_inner()));
            }
        };
        let first_hop = service_fn(move |url| {
            let (tcp, tls, name) = (tcp.clone(), TlsConnector::from(tls.clone()), name.clone());
            async move {
                let stream = open(tcp, url).await.map_err(io::Error::other)?;
                Ok::<_, io::Error>(TokioIo::new(match name {
                    Some(name) => {
                        let stream = tls.connect(name, stream).await;
                        let explained = |error| io::Error::other(explain(&error));
                        Either::Right(Box::new(stream.map_err(explained)?))
                    }
                    None => Either::Left(stream),
                }))
            }
        });
        let mut tunnel = Tunnel::new(self.url.clone(), first_hop);
        if let Some((name, password)) = &self.user {
            tunnel = tunnel.with_auth(basic_authorization(name, password));
        }
        Ok(tunnel.oneshot(server).boxed().await?.into_inner())
    }
}

pub fn basic_authorization(name: &str, password: &str) -> HeaderValue {
    let encoded = STANDARD.encode(format!("{name}:{password}"));
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).expect("Base64 is ASCII");
    value.set_sensitive(true);
    value
}

async fn open(tcp: HttpConnector, url: Uri) -> Result<TcpStream, BoxError> {
    Ok(tcp.oneshot(url).await?.into_inner())
}

/// Only the host and the port, which is all that a connector reads.
fn dialable(url: &Uri) -> Option<Uri> {
    let (host, port) = address(url);
    format!("https://{host}:{port}").parse().ok()
}

fn tls_name(name: &str) -> Result<ServerName<'static>, ConfigError> {
    ServerName::try_from(name.trim_matches(['[', ']']).to_owned())
        .map_err(|_| ConfigError::ServerName(name.to_owned()))
}

fn explain(error: &io::Error) -> String {
    let failure = error.get_ref().and_then(|inner| inner.downcast_ref());
    match failure.and_then(tls::remedy) {
        Some(remedy) => format!("{}; {remedy}", causes(error)),
        None => causes(error),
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
