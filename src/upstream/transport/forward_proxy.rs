//! Tunnelling to a server through an HTTP, HTTPS or SOCKS5 forward proxy.

use std::{io, sync::Arc};

use futures_util::FutureExt;
use http::Uri;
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
use tower::{ServiceExt, service_fn};

use super::{
    address::{connect_target, host, host_and_port, tls_server_name},
    error::ConnectorError,
};
use crate::upstream::{headers::basic_authorization, tls::HandshakeError};

/// The connection to the server itself, or to the forward proxy that leads there. It has TLS of its
/// own only with an `https` forward proxy.
pub type FirstHop = Either<TcpStream, Box<TlsStream<TcpStream>>>;

/// A forward proxy, from a kubeconfig's `proxy-url` or from `HTTPS_PROXY`.
#[derive(Clone)]
pub struct ForwardProxy {
    /// Only the host and the port.
    url: Uri,
    scheme: ProxyScheme,
    login: Option<Login>,
}

#[derive(Clone)]
enum ProxyScheme {
    Http,
    /// With the name that the forward proxy's certificate must have.
    Https(ServerName<'static>),
    Socks5,
}

#[derive(Clone)]
struct Login {
    user: String,
    password: String,
}

impl ForwardProxy {
    /// Reads a forward proxy's URL. Without a scheme it means `http`.
    pub fn parse(text: &str) -> Result<Self, ConnectorError> {
        let mut url: Uri = text.trim().parse()?;
        if url.scheme().is_none() {
            url = format!("http://{url}").parse()?;
        }
        let scheme = match url.scheme_str().unwrap_or_default() {
            "http" => ProxyScheme::Http,
            "https" => ProxyScheme::Https(tls_server_name(host(&url))?),
            "socks5" | "socks5h" => ProxyScheme::Socks5,
            other => return Err(ConnectorError::ProxyScheme(other.to_owned())),
        };
        Ok(Self {
            url: connect_target(&url)?,
            scheme,
            login: Login::from_url(&url),
        })
    }

    /// The forward proxy's `HOST:PORT`.
    pub fn address(&self) -> String {
        host_and_port(&self.url)
    }

    /// Connects to the forward proxy, and has it connect to `server`.
    pub async fn tunnel_to(
        &self,
        server: Uri,
        tcp: HttpConnector,
        tls: Arc<ClientConfig>,
    ) -> io::Result<FirstHop> {
        match self.scheme {
            ProxyScheme::Http | ProxyScheme::Https(_) => self.http_tunnel(server, tcp, tls).await,
            ProxyScheme::Socks5 => self.socks_tunnel(server, tcp).await,
        }
    }

    async fn socks_tunnel(&self, server: Uri, tcp: HttpConnector) -> io::Result<FirstHop> {
        let mut socks = SocksV5::new(self.url.clone(), tcp);
        if let Some(login) = self.login.clone() {
            socks = socks.with_auth(login.user, login.password);
        }
        let stream = socks.oneshot(server).await.map_err(io::Error::other)?;
        Ok(Either::Left(stream.into_inner()))
    }

    /// Sends `CONNECT`.
    async fn http_tunnel(
        &self,
        server: Uri,
        tcp: HttpConnector,
        tls: Arc<ClientConfig>,
    ) -> io::Result<FirstHop> {
        let scheme = self.scheme.clone();
        let connector =
            service_fn(move |url| connect_to_proxy(url, scheme.clone(), tcp.clone(), tls.clone()));
        let mut tunnel = Tunnel::new(self.url.clone(), connector);
        if let Some(login) = &self.login {
            tunnel = tunnel.with_auth(basic_authorization(&login.user, &login.password));
        }
        let stream = tunnel
            .oneshot(server)
            .boxed()
            .await
            .map_err(io::Error::other)?;
        Ok(stream.into_inner())
    }
}

async fn connect_to_proxy(
    url: Uri,
    scheme: ProxyScheme,
    tcp: HttpConnector,
    tls: Arc<ClientConfig>,
) -> io::Result<TokioIo<FirstHop>> {
    let stream = tcp
        .oneshot(url)
        .await
        .map_err(io::Error::other)?
        .into_inner();
    let ProxyScheme::Https(name) = scheme else {
        return Ok(TokioIo::new(Either::Left(stream)));
    };
    match TlsConnector::from(tls).connect(name, stream).await {
        Ok(stream) => Ok(TokioIo::new(Either::Right(Box::new(stream)))),
        Err(error) => Err(io::Error::other(HandshakeError(error))),
    }
}

impl Login {
    /// The `USER:PASSWORD@` of a URL, if it has one.
    fn from_url(url: &Uri) -> Option<Self> {
        let (login, _address) = url.authority()?.as_str().rsplit_once('@')?;
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Some(Self {
            user: decode(user),
            password: decode(password),
        })
    }
}
