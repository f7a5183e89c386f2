//! An HTTP client that sends exactly what it is given, once.

use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::call::{Call, Reply};
use super::identity::Kubeconfig;
use super::wait::within;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

impl Protocol {
    pub fn alpn(self) -> Vec<u8> {
        match self {
            Self::Http1 => b"http/1.1".into(),
            Self::Http2 => b"h2".into(),
        }
    }
}

pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// Clones share connections, which belong to the runtime that opened them.
#[derive(Clone)]
pub struct Client {
    base: Uri,
    roots: Arc<rustls::RootCertStore>,
    protocol: Protocol,
    token: Option<String>,
    reads_slowly: bool,
    pool: Arc<Pool>,
}

#[derive(Default)]
struct Pool {
    http1: Mutex<Vec<http1::SendRequest<Full<Bytes>>>>,
    http2: tokio::sync::Mutex<Option<http2::SendRequest<Full<Bytes>>>>,
}

impl Client {
    /// An anonymous HTTP/1.1 client. `ca` is PEM, and may be empty for an `http://` URL.
    pub fn new(url: &str, ca: &str) -> Self {
        let mut roots = rustls::RootCertStore::empty();
        for cert in CertificateDer::pem_slice_iter(ca.as_bytes()) {
            roots.add(cert.unwrap()).unwrap();
        }
        Self {
            base: url.parse().unwrap(),
            roots: Arc::new(roots),
            protocol: Protocol::Http1,
            token: None,
            reads_slowly: false,
            pool: Arc::default(),
        }
    }

    pub fn from_kubeconfig(config: &Kubeconfig) -> Self {
        Self::new(config.server(), &config.ca()).with_token(config.token())
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self {
            token: Some(token.into()),
            ..self.clone()
        }
    }

    pub fn anonymous(&self) -> Self {
        Self {
            token: None,
            ..self.clone()
        }
    }

    /// The same client on connections of its own.
    pub fn with_protocol(&self, protocol: Protocol) -> Self {
        Self {
            protocol,
            pool: Arc::default(),
            ..self.clone()
        }
    }

    /// Over HTTP/2 it takes little of a reply that is not read, and none holds up another.
    pub fn reading_slowly(&self) -> Self {
        Self {
            reads_slowly: true,
            ..self.with_protocol(self.protocol)
        }
    }

    pub async fn send(&self, call: &Call) -> Reply {
        let what = format!("{} {}", call.method, call.target);
        let reply = within(&what, self.try_send(call)).await;
        reply.unwrap_or_else(|error| panic!("{what}: {error:#}"))
    }

    pub async fn try_send(&self, call: &Call) -> Result<Reply> {
        let (head, body) = self.request(call).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        Ok(Reply {
            status: head.status,
            headers: head.headers,
            body,
        })
    }

    /// The JSON at `target`, which must exist.
    pub async fn get(&self, target: &str) -> Value {
        self.send(&Call::get(target)).await.ok()
    }

    /// Returns as soon as the reply's head has arrived.
    pub async fn stream(&self, call: &Call) -> Stream {
        let what = format!("the head of {} {}", call.method, call.target);
        let response = within(&what, self.request(call)).await;
        let (head, body) = response
            .unwrap_or_else(|error| panic!("{what}: {error:#}"))
            .into_parts();
        Stream {
            status: head.status,
            headers: head.headers,
            body,
            buffer: BytesMut::new(),
        }
    }

    /// Watches a collection from its present state on.
    pub async fn watch(&self, collection: &str) -> Stream {
        let list = self.send(&Call::get(collection).query("limit=1")).await;
        self.watch_from(collection, &list.resource_version()).await
    }

    pub async fn watch_from(&self, collection: &str, version: &str) -> Stream {
        let call = Call::get(collection).query(&format!("watch=true&resourceVersion={version}"));
        let stream = self.stream(&call).await;
        assert_eq!(stream.status, 200, "watch of {collection}");
        stream
    }

    /// The unread response, which `hyper::upgrade::on` accepts too.
    pub async fn request(&self, call: &Call) -> Result<Response<Incoming>> {
        let authority = self.base.authority().unwrap().as_str();
        let mut request = Request::new(Full::new(call.body.clone()));
        *request.method_mut() = call.method.clone();
        *request.headers_mut() = call.headers.clone();
        if let Some(token) = &self.token {
            let value = format!("Bearer {token}").parse()?;
            request
                .headers_mut()
                .entry("authorization")
                .or_insert(value);
        }
        match self.protocol {
            Protocol::Http1 => {
                *request.uri_mut() = call.target.parse()?;
                request
                    .headers_mut()
                    .entry("host")
                    .or_insert(authority.parse()?);
                let mut sender = self.http1_sender().await?;
                let response = sender.send_request(request).await?;
                self.pool.http1.lock().push(sender);
                Ok(response)
            }
            Protocol::Http2 => {
                *request.uri_mut() = format!("https://{authority}{}", call.target).parse()?;
                Ok(self.http2_sender().await?.send_request(request).await?)
            }
        }
    }

    /// A new connection, past the TLS handshake, for tests that write bytes themselves.
    pub async fn connect(&self) -> Result<Box<dyn Socket>> {
        let host = self.base.host().unwrap().trim_matches(['[', ']']);
        let port = self.base.port_u16().context("the URL has no port")?;
        let tcp = TcpStream::connect((host, port)).await?;
        tcp.set_nodelay(true)?;
        if self.base.scheme_str() == Some("http") {
            return Ok(Box::new(tcp));
        }
        let mut config = rustls::ClientConfig::builder_with_provider(super::identity::crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots.clone())
            .with_no_client_auth();
        config.alpn_protocols = vec![self.protocol.alpn()];
        let name = ServerName::try_from(host.to_owned())?;
        Ok(Box::new(
            TlsConnector::from(Arc::new(config))
                .connect(name, tcp)
                .await?,
        ))
    }

    async fn http1_sender(&self) -> Result<http1::SendRequest<Full<Bytes>>> {
        // Lets connections notice that their reply has ended or that their peer has gone.
        tokio::task::yield_now().await;
        {
            let mut pool = self.pool.http1.lock();
            pool.retain(|sender| !sender.is_closed());
            if let Some(idle) = pool.iter().position(http1::SendRequest::is_ready) {
                return Ok(pool.swap_remove(idle));
            }
        }
        let socket = TokioIo::new(self.connect().await?);
        let (sender, connection) = http1::Builder::new()
            .max_headers(1000)
            .handshake(socket)
            .await?;
        tokio::spawn(connection.with_upgrades());
        Ok(sender)
    }

    async fn http2_sender(&self) -> Result<http2::SendRequest<Full<Bytes>>> {
        let mut slot = self.pool.http2.lock().await;
        if let Some(sender) = slot.as_ref().filter(|sender| !sender.is_closed()) {
            return Ok(sender.clone());
        }
        let socket = TokioIo::new(self.connect().await?);
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.max_header_list_size(1 << 20);
        // These are client-go's windows.
        builder
            .initial_stream_window_size(4 << 20)
            .initial_connection_window_size(1 << 30);
        if self.reads_slowly {
            builder.initial_stream_window_size(65_535);
        }
        let (sender, connection) = builder.handshake(socket).await?;
        tokio::spawn(connection);
        Ok(slot.insert(sender).clone())
    }
}

/// A reply whose body is read as it arrives. Dropping it abandons the request.
pub struct Stream {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Incoming,
    buffer: BytesMut,
}

impl Stream {
    /// The next bytes, or `None` once the body has ended or broken off.
    pub async fn chunk(&mut self) -> Option<Bytes> {
        if !self.buffer.is_empty() {
            return Some(self.buffer.split().freeze());
        }
        self.read().await
    }

    /// The next event of a JSON watch, or `None` once it has ended or broken off.
    pub async fn event(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.buffer) {
                return Some(serde_json::from_slice(&self.buffer.split_to(end + 1)).unwrap());
            }
            let data = self.read().await?;
            self.buffer.extend_from_slice(&data);
        }
    }

    /// Skips to the first event that `wanted` accepts.
    pub async fn event_where(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let event = self
                .event()
                .await
                .expect("the watch ended before the event");
            if wanted(&event) {
                return event;
            }
        }
    }

    pub async fn wait_for_end(&mut self) {
        while self.chunk().await.is_some() {}
    }

    async fn read(&mut self) -> Option<Bytes> {
        let frame = within("more of a streamed reply", self.body.frame()).await;
        frame?.ok()?.into_data().ok()
    }
}
