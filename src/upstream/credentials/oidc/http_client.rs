//! One HTTP request to an OpenID issuer, on a connection of its own.

use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use crate::upstream::{
    headers::USER_AGENT,
    tls::{ClientAuth, TlsConfigs},
    transport::{ConnectError, Connector, ConnectorError, Protocol},
};

/// How long a request may take as a whole.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;

/// The content of a POST.
pub struct FormPost {
    /// Encoded as `application/x-www-form-urlencoded`.
    pub body: String,
    pub authorization: Option<HeaderValue>,
}

/// An issuer's reply.
pub struct JsonReply {
    pub status: StatusCode,
    /// Null if the body is not JSON.
    pub body: Value,
}

/// Why a request to the issuer got no reply.
#[derive(Debug, thiserror::Error)]
pub enum HttpError {
    #[error(transparent)]
    InvalidUrl(#[from] http::uri::InvalidUri),
    #[error("it is not a URL")]
    NoHost,
    #[error(transparent)]
    InvalidRequest(#[from] http::Error),
    #[error(transparent)]
    Connector(#[from] ConnectorError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Http(#[from] hyper::Error),
    /// The body broke off or is too large. `Limited` has only this type of error.
    #[error(transparent)]
    Body(BoxError),
}

/// Sends a POST of `form` to `url`, or a GET if there is no form.
pub async fn send(
    url: &str,
    form: Option<FormPost>,
    tls: &TlsConfigs,
) -> Result<JsonReply, HttpError> {
    let url: Uri = url.parse()?;
    let request = build_request(&url, form)?;

    let tls = tls.get(ClientAuth::WithoutCertificate);
    let connector = Connector::new(&url, None, None, TIMEOUT)?;
    let (stream, _protocol) = connector.connect(tls.clone(), tls, Protocol::Http1).await?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));

    let (head, body) = sender.send_request(request).await?.into_parts();
    let body = Limited::new(body, MAX_REPLY_BYTES).collect().boxed().await;
    let body = body.map_err(HttpError::Body)?.to_bytes();
    Ok(JsonReply {
        status: head.status,
        body: serde_json::from_slice(&body).unwrap_or_default(),
    })
}

fn build_request(url: &Uri, form: Option<FormPost>) -> Result<Request<Full<Bytes>>, HttpError> {
    let host = url.authority().ok_or(HttpError::NoHost)?;
    let mut request = Request::builder()
        .uri(url.path_and_query().map_or("/", |target| target.as_str()))
        .header(header::HOST, host.as_str())
        .header(header::ACCEPT, "application/json")
        .header(header::USER_AGENT, USER_AGENT);
    let Some(form) = form else {
        return Ok(request.body(Full::default())?);
    };
    request = request
        .method(Method::POST)
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded");
    if let Some(authorization) = form.authorization {
        request = request.header(header::AUTHORIZATION, authorization);
    }
    Ok(request.body(Full::from(form.body))?)
}
