//! Reaching the apiserver: credentials, connections, forwarding and tunnels.

mod alarm;
mod body;
mod cluster;
mod credentials;
mod dial;
mod error;
mod failure;
mod headers;
mod http1;
mod http2;
mod kubeconfig;
mod lane;
mod link;
mod losses;
mod ping;
mod pool;
mod principal;
mod proxy_env;
mod route;
mod tls;
mod tunnel;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

pub use body::{Payload, ReplyBody};
use bytes::Bytes;
pub use cluster::{Cluster, SERVICE_ACCOUNT_DIR};
pub use credentials::Credentials;
use dial::{Dialer, Identity};
pub use error::{BodyError, ConfigError, SendError};
pub use headers::{impersonates, is_upgrade, offered_token};
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, header, request::Parts, uri,
};
pub use lane::Expected;
pub use link::H2Connection;
use losses::Losses;
use pool::Pool;
pub use tunnel::splice;

use crate::{api::media, throttle::Throttle};

pub const USER_AGENT: &str = concat!("kube-hush/", env!("CARGO_PKG_VERSION"));

/// Whose credentials a forwarded request goes out with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// The caller has the proxy's local token, for which the proxy's credentials stand in.
    Proxy,
    /// The caller has a token from the proxy's own token file, and keeps it.
    SharedToken,
    /// The caller keeps its credentials, or has none, and gets no client certificate.
    Stranger,
}

pub struct Upstream {
    server: uri::Parts,
    path_prefix: String,
    credentials: Arc<Credentials>,
    losses: Arc<Losses>,
    operator: Pool,
    strangers: Pool,
    /// Apart from the operator's, so that neither's load or faults reach the other.
    own: Pool,
    refusals: Throttle,
}

impl Upstream {
    pub async fn new(cluster: &Cluster, link_timeout: Duration) -> Result<Self, ConfigError> {
        let credentials = Arc::new(Credentials::load(cluster).await?);
        let dialer = Arc::new(Dialer::new(cluster, credentials.clone(), link_timeout)?);
        // Its losses are not counted: the apiserver closes a connection after any anonymous request.
        let for_strangers = Arc::new(Dialer::new(cluster, credentials.clone(), link_timeout)?);
        let url = &cluster.url;
        Ok(Self {
            server: url.clone().into_parts(),
            path_prefix: url.path().trim_end_matches('/').to_owned(),
            credentials,
            losses: dialer.losses.clone(),
            // One stream on each of these connections stays free for the health check.
            operator: Pool::new(dialer.clone(), Identity::Own, 1),
            strangers: Pool::new(for_strangers, Identity::None, 0),
            own: Pool::new(dialer, Identity::Own, 1),
            refusals: Throttle::default(),
        })
    }

    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// How many connections with the proxy's identity have been lost, or could not be made.
    pub fn lost_connections(&self) -> u64 {
        self.losses.count()
    }

    /// Sends a caller's request, with nothing changed but its hop-by-hop headers and credentials.
    pub async fn forward(
        &self,
        head: &Parts,
        payload: Payload,
        sender: Sender,
        expected: Expected,
    ) -> Result<Response<ReplyBody>, SendError> {
        let is_upgrade = is_upgrade(&head.headers);
        let uri = self.locate(head.uri.clone())?;
        let authorization = match sender {
            Sender::Proxy => Some(self.credentials.authorization().await?),
            Sender::SharedToken | Sender::Stranger => None,
        };
        let request = || {
            let mut request = Request::new(());
            (*request.method_mut(), *request.uri_mut()) = (head.method.clone(), uri.clone());
            *request.headers_mut() = head.headers.clone();
            headers::strip_hop_by_hop(request.headers_mut(), is_upgrade);
            if let Some(authorization) = &authorization {
                self.credentials
                    .sign(request.headers_mut(), authorization.as_ref());
            }
            request
        };
        let pool = if sender == Sender::Stranger {
            &self.strangers
        } else {
            &self.operator
        };
        let sent = Instant::now();
        let mut reply = match is_upgrade {
            true => Box::pin(pool.upgrade(request(), payload)).await?,
            false => pool.send(request, payload, expected).await?,
        };
        if sender == Sender::Proxy {
            self.note(reply.status());
        } else {
            self.credentials.note_reply(head, sent, reply.status());
        }
        let has_switched = reply.status() == StatusCode::SWITCHING_PROTOCOLS;
        headers::strip_hop_by_hop(reply.headers_mut(), has_switched);
        Ok(reply)
    }

    /// A GET of the proxy's own. It goes over `link` if that still takes requests.
    pub async fn get(
        &self,
        target: &str,
        accept: &'static str,
        link: Option<&Arc<H2Connection>>,
    ) -> Result<Response<ReplyBody>, SendError> {
        let request = self
            .own_request(Method::GET, target, own_headers(accept))
            .await?;
        let reply = match link {
            Some(link) => self.own.send_over(link, request).await?,
            None => {
                self.own
                    .send(request, Payload::default(), Expected::Own)
                    .await?
            }
        };
        self.note(reply.status());
        Ok(reply)
    }

    /// A POST of JSON, of the proxy's own.
    pub async fn post(&self, target: &str, body: Bytes) -> Result<Response<ReplyBody>, SendError> {
        let mut headers = own_headers(media::JSON);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media::JSON));
        self.write(Method::POST, target, headers, body).await
    }

    /// A write with the proxy's credentials.
    pub async fn write(
        &self,
        method: Method,
        target: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<ReplyBody>, SendError> {
        let request = self.own_request(method, target, headers).await?;
        let reply = self
            .own
            .send(request, Payload::new(body, None), Expected::Own)
            .await?;
        self.note(reply.status());
        Ok(reply)
    }

    async fn own_request(
        &self,
        method: Method,
        target: &str,
        mut headers: HeaderMap,
    ) -> Result<impl Fn() -> Request<()> + use<>, SendError> {
        let uri = self.locate(target.parse().map_err(SendError::not_sent)?)?;
        let authorization = self.credentials.authorization().await?;
        self.credentials.sign(&mut headers, authorization.as_ref());
        let mut request = Request::new(());
        (
            *request.method_mut(),
            *request.uri_mut(),
            *request.headers_mut(),
        ) = (method, uri, headers);
        Ok(move || request.clone())
    }

    fn note(&self, code: StatusCode) {
        if code == StatusCode::UNAUTHORIZED {
            self.credentials.were_refused();
            if let Some(suppressed) = self.refusals.admit() {
                tracing::warn!(
                    suppressed,
                    "the apiserver refuses the proxy's credentials with 401"
                );
            }
        }
    }

    /// Only the path and query of `target` count, so a caller cannot choose the host.
    fn locate(&self, target: Uri) -> Result<Uri, SendError> {
        let mut parts = uri::Parts::default();
        (parts.scheme, parts.authority) =
            (self.server.scheme.clone(), self.server.authority.clone());
        parts.path_and_query = match target.into_parts().path_and_query {
            Some(target) if !self.path_prefix.is_empty() => Some(
                format!("{}{target}", self.path_prefix)
                    .try_into()
                    .map_err(SendError::not_sent)?,
            ),
            target => target,
        };
        Uri::from_parts(parts).map_err(SendError::not_sent)
    }
}

fn own_headers(accept: &'static str) -> HeaderMap {
    let headers = [(header::ACCEPT, accept), (header::USER_AGENT, USER_AGENT)];
    HeaderMap::from_iter(headers.map(|(name, value)| (name, HeaderValue::from_static(value))))
}
