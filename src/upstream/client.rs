//! Sending requests to the apiserver: those of callers, and the proxy's own.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri, header, request::Parts, uri,
};

use super::{
    Credentials,
    cluster::Cluster,
    config_error::ConfigError,
    error::SendError,
    headers::{USER_AGENT, is_upgrade, strip_hop_by_hop},
    pool::{Dialer, H2Connection, LostConnections, Pool, ReplyBody, ReplyKind, RequestBody},
    tls::ClientAuth,
    transport::Connector,
};
use crate::{
    api::{impersonation::Impersonation, media},
    throttle::Throttle,
};

/// The streams that stay free on each connection with the proxy's identity. A watch's health check
/// has to go over the connection of that watch.
const HEALTH_CHECK_STREAMS: usize = 1;

/// Whose credentials a forwarded request goes out with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sender {
    /// The caller has the proxy's local token, which is replaced by the proxy's credentials.
    Proxy,
    /// The caller has a token from the proxy's own token file, and keeps that token.
    SharedToken,
    /// Any other caller. It keeps its credentials, or has none, and gets no client certificate.
    OtherCaller,
}

/// The client for one apiserver.
pub struct Upstream {
    server: uri::Parts,
    /// The path of the server's URL, without a slash at its end. It goes before each request's path.
    path_prefix: String,
    credentials: Arc<Credentials>,
    lost_connections: Arc<LostConnections>,
    /// For callers that have the proxy's identity.
    operator_pool: Pool,
    /// For all other callers. Its connections present no client certificate.
    other_callers_pool: Pool,
    /// For own requests. It is separate, so that the operator's load and faults do not reach the
    /// proxy's own requests, nor the other way round.
    own_pool: Pool,
    unauthorized_log: Throttle,
}

impl Upstream {
    /// Loads the cluster's credentials. It does not connect to the apiserver yet.
    ///
    /// `link_timeout` is `--link-timeout`: how long a connection may be silent before it is closed.
    pub async fn new(cluster: &Cluster, link_timeout: Duration) -> Result<Self, ConfigError> {
        let credentials = Credentials::load(&cluster.entry, &cluster.user, cluster.uses_tls());
        let credentials = Arc::new(credentials.await?);
        let connector = Connector::new(
            &cluster.url,
            cluster.entry.config.tls_server_name.as_deref(),
            cluster.entry.config.proxy_url.as_deref(),
            link_timeout,
        )?;
        let dialer = |client_auth| {
            Dialer::new(
                connector.clone(),
                credentials.clone(),
                client_auth,
                link_timeout,
            )
        };
        let own_dialer = Arc::new(dialer(ClientAuth::WithCertificate));
        // Nothing reads this dialer's count of lost connections, because the apiserver closes a
        // connection after any anonymous request.
        let other_callers_dialer = Arc::new(dialer(ClientAuth::WithoutCertificate));
        Ok(Self {
            server: cluster.url.clone().into_parts(),
            path_prefix: cluster.url.path().trim_end_matches('/').to_owned(),
            credentials,
            lost_connections: own_dialer.lost_connections.clone(),
            operator_pool: Pool::new(own_dialer.clone(), HEALTH_CHECK_STREAMS),
            other_callers_pool: Pool::new(other_callers_dialer, 0),
            own_pool: Pool::new(own_dialer, HEALTH_CHECK_STREAMS),
            unauthorized_log: Throttle::default(),
        })
    }

    /// The credentials with which the proxy talks to the apiserver.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// How many connections with the proxy's identity have been lost, or could not be made.
    pub fn lost_connections(&self) -> u64 {
        self.lost_connections.count()
    }

    /// Sends a caller's request, with nothing changed but its hop-by-hop headers and credentials.
    pub async fn forward(
        &self,
        head: &Parts,
        payload: RequestBody,
        sender: Sender,
        expected: ReplyKind,
    ) -> Result<Response<ReplyBody>, SendError> {
        let is_upgrade = is_upgrade(&head.headers);
        let uri = self.upstream_uri(head.uri.clone())?;
        let uses_proxy_credentials = sender == Sender::Proxy;
        let authorization = if uses_proxy_credentials {
            self.credentials.authorization().await?
        } else {
            None
        };
        let build_request = || {
            let mut headers = head.headers.clone();
            strip_hop_by_hop(&mut headers, is_upgrade);
            if uses_proxy_credentials {
                self.credentials
                    .authorize(&mut headers, authorization.as_ref());
            }
            request_head(head.method.clone(), uri.clone(), headers)
        };
        let pool = match sender {
            Sender::Proxy | Sender::SharedToken => &self.operator_pool,
            Sender::OtherCaller => &self.other_callers_pool,
        };

        let sent_at = Instant::now();
        let mut reply = if is_upgrade {
            Box::pin(pool.upgrade(build_request(), payload)).await?
        } else {
            pool.send(build_request, payload, expected).await?
        };

        if uses_proxy_credentials {
            self.note_if_unauthorized(reply.status());
        } else {
            self.credentials.note_reply(head, sent_at, reply.status());
        }
        let has_switched = reply.status() == StatusCode::SWITCHING_PROTOCOLS;
        strip_hop_by_hop(reply.headers_mut(), has_switched);
        Ok(reply)
    }

    /// Sends a GET as an own request. It goes over `connection` if that still takes requests.
    pub async fn get(
        &self,
        target: &str,
        accept: &'static str,
        connection: Option<&Arc<H2Connection>>,
    ) -> Result<Response<ReplyBody>, SendError> {
        let request = self
            .own_request(Method::GET, target, own_headers(accept))
            .await?;
        let build_request = move || request.clone();
        let pool = &self.own_pool;
        let reply = match connection {
            Some(connection) => pool.send_over(connection, build_request).await?,
            None => {
                pool.send(build_request, RequestBody::default(), ReplyKind::Own)
                    .await?
            }
        };
        self.note_if_unauthorized(reply.status());
        Ok(reply)
    }

    /// Sends a POST with a JSON body as an own request.
    pub async fn post(
        &self,
        target: &str,
        body: Bytes,
        impersonation: &Impersonation,
    ) -> Result<Response<ReplyBody>, SendError> {
        let mut headers = own_headers(media::JSON);
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media::JSON));
        for (name, value) in impersonation.headers() {
            headers.append(name.clone(), value.clone());
        }
        self.write(Method::POST, target, headers, body).await
    }

    /// Sends a write as an own request. Only the proxy's credentials are added to `headers`.
    pub async fn write(
        &self,
        method: Method,
        target: &str,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<ReplyBody>, SendError> {
        let request = self.own_request(method, target, headers).await?;
        let build_request = move || request.clone();
        let payload = RequestBody::new(body, None);
        let reply = self
            .own_pool
            .send(build_request, payload, ReplyKind::Own)
            .await?;
        self.note_if_unauthorized(reply.status());
        Ok(reply)
    }

    async fn own_request(
        &self,
        method: Method,
        target: &str,
        mut headers: HeaderMap,
    ) -> Result<Request<()>, SendError> {
        let uri = self.upstream_uri(target.parse().map_err(SendError::not_sent)?)?;
        let authorization = self.credentials.authorization().await?;
        self.credentials
            .authorize(&mut headers, authorization.as_ref());
        Ok(request_head(method, uri, headers))
    }

    /// Takes the status of a reply to a request that had the proxy's credentials.
    fn note_if_unauthorized(&self, status: StatusCode) {
        if status != StatusCode::UNAUTHORIZED {
            return;
        }
        self.credentials.note_refused();
        if let Some(suppressed) = self.unauthorized_log.admit() {
            tracing::warn!(
                suppressed,
                "the apiserver refuses the proxy's credentials with 401"
            );
        }
    }

    /// Only the path and query of `target` count, so a caller cannot choose the host.
    fn upstream_uri(&self, target: Uri) -> Result<Uri, SendError> {
        let mut parts = uri::Parts::default();
        parts.scheme = self.server.scheme.clone();
        parts.authority = self.server.authority.clone();
        parts.path_and_query = target.into_parts().path_and_query;
        if !self.path_prefix.is_empty()
            && let Some(path) = &mut parts.path_and_query
        {
            let prefixed = format!("{}{path}", self.path_prefix);
            *path = prefixed.try_into().map_err(SendError::not_sent)?;
        }
        Uri::from_parts(parts).map_err(SendError::not_sent)
    }
}

fn request_head(method: Method, uri: Uri, headers: HeaderMap) -> Request<()> {
    let mut request = Request::new(());
    *request.method_mut() = method;
    *request.uri_mut() = uri;
    *request.headers_mut() = headers;
    request
}

fn own_headers(accept: &'static str) -> HeaderMap {
    HeaderMap::from_iter([
        (header::ACCEPT, HeaderValue::from_static(accept)),
        (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
    ])
}
