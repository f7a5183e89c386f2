//! An HTTPS server on loopback, for relays, webhooks and stand-ins.

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::call::Call;
use super::client::Protocol;
use super::identity::KeyPair;

pub type Body = UnsyncBoxBody<Bytes, anyhow::Error>;

/// An error breaks the request off without a reply.
pub type Outcome = anyhow::Result<Response<Body>>;

/// Runs on the runtime that started it, until it is dropped.
pub struct Server {
    pub address: SocketAddr,
    going_away: Arc<Notify>,
    _task: AbortOnDropHandle<()>,
}

impl Server {
    pub fn start<F>(
        cert: &KeyPair,
        protocols: &[Protocol],
        handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    ) -> Self
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let chain = vec![CertificateDer::from_pem_slice(cert.cert.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(cert.key.as_bytes()).unwrap();
        let mut config = rustls::ServerConfig::builder_with_provider(super::identity::crypto())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        config.alpn_protocols = protocols.iter().map(|protocol| protocol.alpn()).collect();
        let acceptor = TlsAcceptor::from(Arc::new(config));
        let listener = listen("127.0.0.1:0".parse().unwrap());
        let address = listener.local_addr().unwrap();
        let going_away = Arc::new(Notify::new());
        let signal = going_away.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((tcp, _)) = listener.accept().await {
                let (acceptor, handle, signal) = (acceptor.clone(), handle.clone(), signal.clone());
                connections.spawn(async move {
                    tcp.set_nodelay(true).ok()?;
                    let socket = TokioIo::new(acceptor.accept(tcp).await.ok()?);
                    let builder = auto::Builder::new(TokioExecutor::new());
                    let serving =
                        builder.serve_connection_with_upgrades(socket, service_fn(handle));
                    let mut serving = std::pin::pin!(serving);
                    tokio::select! {
                        served = serving.as_mut() => return served.ok(),
                        () = signal.notified() => serving.as_mut().graceful_shutdown(),
                    }
                    serving.await.ok()
                });
            }
        });
        Self {
            address,
            going_away,
            _task: AbortOnDropHandle::new(task),
        }
    }

    /// Sends a GOAWAY on each open connection. Their streams go on, and new connections are served.
    pub fn send_goaway(&self) {
        self.going_away.notify_waiters();
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }
}

pub fn listen(address: SocketAddr) -> TcpListener {
    let listener = std::net::TcpListener::bind(address).unwrap();
    listener.set_nonblocking(true).unwrap();
    TcpListener::from_std(listener).unwrap()
}

pub fn respond(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response<Body> {
    let body = Full::new(body.into())
        .map_err(|never| match never {})
        .boxed_unsync();
    Response::builder()
        .status(status)
        .header("content-type", content_type)
        .body(body)
        .unwrap()
}

/// Reads a request to its end.
pub async fn read_call(request: Request<Incoming>) -> anyhow::Result<Call> {
    let (head, body) = request.into_parts();
    Ok(Call {
        method: head.method,
        target: head
            .uri
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default(),
        headers: head.headers,
        body: body.collect().await?.to_bytes(),
    })
}
