//! Asking an OpenID issuer for new tokens.

use std::{path::Path, time::Duration};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderValue, Method, Request, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use crate::upstream::{
    USER_AGENT,
    error::causes,
    kubeconfig::{Pem, Provider},
    route::{Protocol, Route, basic_authorization},
    tls::{Identity, Tls, Trust},
};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: usize = 1 << 20;
const FORM: &str = "application/x-www-form-urlencoded";

#[derive(Clone, PartialEq, Eq)]
pub struct Tokens {
    pub id: Option<String>,
    pub refresh: Option<String>,
}

pub struct Issuer<'a> {
    url: &'a str,
    client_id: &'a str,
    client_secret: &'a str,
    tls: Tls,
}

impl<'a> Issuer<'a> {
    pub fn new(provider: &'a Provider) -> Result<Self, String> {
        let required = |key| {
            provider
                .get(key)
                .ok_or(format!("the kubeconfig has no {key}"))
        };
        let url = required("idp-issuer-url")?;
        let (data, file) = (
            provider.get("idp-certificate-authority-data"),
            provider.get("idp-certificate-authority"),
        );
        // kubectl starts this path at the working directory, unlike the others.
        let authority = Pem::load("idp-certificate-authority", data, file, Path::new(""));
        let trust = authority.map_err(|error| error.to_string())?;
        let trust = trust.map_or(Trust::System, Trust::Authorities);
        Ok(Self {
            url,
            client_id: required("client-id")?,
            client_secret: provider.get("client-secret").unwrap_or_default(),
            tls: Tls::new(&trust, None).map_err(|error| error.to_string())?,
        })
    }

    pub async fn refresh(&self, refresh_token: &str) -> Result<Tokens, String> {
        let discovery = format!(
            "{}/.well-known/openid-configuration",
            self.url.trim_end_matches('/')
        );
        let (code, metadata) = self.send(&discovery, None).await?;
        let endpoint = metadata["token_endpoint"].as_str().ok_or_else(|| {
            format!("{discovery} answered {code}, with no token_endpoint; check idp-issuer-url")
        })?;
        let form = |more: &[(&str, &str)]| {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.append_pair("grant_type", "refresh_token");
            form.append_pair("refresh_token", refresh_token);
            form.extend_pairs(more.iter().filter(|(_, value)| !value.is_empty()))
                .finish()
        };
        let (id, secret) = (self.client_id, self.client_secret);
        let escape =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let basic = basic_authorization(&escape(id), &escape(secret));
        // Issuers differ in where they want the client's name and secret.
        let mut answer = self.send(endpoint, Some((form(&[]), Some(basic)))).await?;
        if !answer.0.is_success() {
            let named = form(&[("client_id", id), ("client_secret", secret)]);
            answer = self.send(endpoint, Some((named, None))).await?;
        }
        let (code, body) = answer;
        let text = |key| body[key].as_str().filter(|text| !text.is_empty());
        if !code.is_success() {
            // Only the error's code: its description may quote the token.
            let error = text("error")
                .filter(|it| it.bytes().all(|it| it.is_ascii_lowercase() || it == b'_'));
            let error = error.unwrap_or("no error code");
            return Err(format!(
                "{endpoint} answered {code} ({error}); log in again"
            ));
        }
        Ok(Tokens {
            id: text("id_token").map(Into::into),
            refresh: text("refresh_token").map(Into::into),
        })
    }

    /// A GET, or a POST of a form. A body that is not JSON reads as null.
    async fn send(
        &self,
        url: &str,
        form: Option<(String, Option<HeaderValue>)>,
    ) -> Result<(StatusCode, Value), String> {
        let exchange = async {
            let url: Uri = url.parse()?;
            let mut request = Request::builder()
                .uri(url.path_and_query().map_or("/", |it| it.as_str()))
                .header(
                    header::HOST,
                    url.authority().ok_or("it is not a URL")?.as_str(),
                )
                .header(header::ACCEPT, "application/json")
                .header(header::USER_AGENT, USER_AGENT);
            let mut body = Bytes::new();
            if let Some((form, authorization)) = form {
                request = request
                    .method(Method::POST)
                    .header(header::CONTENT_TYPE, FORM);
                if let Some(authorization) = authorization {
                    request = request.header(header::AUTHORIZATION, authorization);
                }
                body = form.into();
            }
            let tls = self.tls.config(Identity::None);
            let route = Route::new(&url, None, None, TIMEOUT)?;
            let (stream, _) = route.connect(tls.clone(), tls, Protocol::Http1).await?;
            let (mut sender, connection) =
                hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
            let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
            let (head, body) = sender
                .send_request(request.body(Full::new(body))?)
                .await?
                .into_parts();
            let body = Limited::new(body, MAX_REPLY)
                .collect()
                .boxed()
                .await?
                .to_bytes();
            Ok::<_, BoxError>((
                head.status,
                serde_json::from_slice(&body).unwrap_or_default(),
            ))
        };
        match tokio::time::timeout(TIMEOUT, exchange).await {
            Ok(answer) => answer.map_err(|error| format!("{url}: {}", causes(&*error))),
            Err(_) => Err(format!("{url} did not answer")),
        }
    }
}
