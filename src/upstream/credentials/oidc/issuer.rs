//! Asking an OpenID issuer for new tokens.

use std::path::PathBuf;

use http::StatusCode;
use kube::config::AuthProviderConfig;
use serde_json::Value;

use super::{
    http_client::{self, FormPost, HttpError, JsonReply},
    tokens::OidcTokens,
};
use crate::upstream::{
    error::with_sources,
    headers::basic_authorization,
    kubeconfig::{Pem, PemError},
    tls::{TlsConfigs, TlsError, Trust},
};

/// An OpenID issuer, and the client that the kubeconfig has registered with it.
pub struct Issuer<'a> {
    url: &'a str,
    client_id: &'a str,
    /// Empty for a client without a secret.
    client_secret: &'a str,
    tls: TlsConfigs,
}

/// Why the issuer gave no tokens.
#[derive(Debug, thiserror::Error)]
pub enum IssuerError {
    #[error("the kubeconfig has no {0}")]
    MissingSetting(&'static str),
    #[error(transparent)]
    Pem(#[from] PemError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("{url}: {}", with_sources(source))]
    Request { url: String, source: HttpError },
    #[error("{url} did not answer")]
    TimedOut { url: String },
    #[error("{url} answered {status}, with no token_endpoint; check idp-issuer-url")]
    NoTokenEndpoint { url: String, status: StatusCode },
    #[error("{url} answered {status} ({code}); log in again")]
    Refused {
        url: String,
        status: StatusCode,
        /// OAuth's error code, such as `invalid_grant`.
        code: String,
    },
}

impl<'a> Issuer<'a> {
    /// Reads the issuer's settings from a kubeconfig's `auth-provider`.
    pub fn new(provider: &'a AuthProviderConfig) -> Result<Self, IssuerError> {
        let optional = |key: &str| provider.config.get(key).map(String::as_str);
        let required = |key| optional(key).ok_or(IssuerError::MissingSetting(key));
        let url = required("idp-issuer-url")?;
        let authorities = Pem::load(
            "idp-certificate-authority",
            optional("idp-certificate-authority-data"),
            // kubectl starts this path at the working directory, unlike a kubeconfig's other paths.
            optional("idp-certificate-authority").map(PathBuf::from),
        )?;
        let trust = authorities.map_or(Trust::System, Trust::Authorities);
        Ok(Self {
            url,
            client_id: required("client-id")?,
            client_secret: optional("client-secret").unwrap_or_default(),
            tls: TlsConfigs::new(&trust, None)?,
        })
    }

    /// Trades `refresh_token` for new tokens.
    pub async fn refresh(&self, refresh_token: &str) -> Result<OidcTokens, IssuerError> {
        let endpoint = self.discover_token_endpoint().await?;
        // Issuers differ in where they want the client's name and secret.
        let form = self.form_with_client_in_header(refresh_token);
        let mut reply = self.send(&endpoint, Some(form)).await?;
        if !reply.status.is_success() {
            let form = self.form_with_client_in_body(refresh_token);
            reply = self.send(&endpoint, Some(form)).await?;
        }
        if !reply.status.is_success() {
            return Err(IssuerError::Refused {
                url: endpoint,
                status: reply.status,
                code: error_code(&reply.body).to_owned(),
            });
        }
        Ok(OidcTokens {
            id: text_field(&reply.body, "id_token").map(String::from),
            refresh: text_field(&reply.body, "refresh_token").map(String::from),
        })
    }

    async fn discover_token_endpoint(&self) -> Result<String, IssuerError> {
        let issuer = self.url.trim_end_matches('/');
        let url = format!("{issuer}/.well-known/openid-configuration");
        let JsonReply { status, body } = self.send(&url, None).await?;
        match body["token_endpoint"].as_str() {
            Some(endpoint) => Ok(endpoint.to_owned()),
            None => Err(IssuerError::NoTokenEndpoint { url, status }),
        }
    }

    fn form_with_client_in_header(&self, refresh_token: &str) -> FormPost {
        let escape =
            |text: &str| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()));
        let client = basic_authorization(&escape(self.client_id), &escape(self.client_secret));
        FormPost {
            body: refresh_form(refresh_token).finish(),
            authorization: Some(client),
        }
    }

    fn form_with_client_in_body(&self, refresh_token: &str) -> FormPost {
        let mut form = refresh_form(refresh_token);
        form.append_pair("client_id", self.client_id);
        if !self.client_secret.is_empty() {
            form.append_pair("client_secret", self.client_secret);
        }
        FormPost {
            body: form.finish(),
            authorization: None,
        }
    }

    async fn send(&self, url: &str, form: Option<FormPost>) -> Result<JsonReply, IssuerError> {
        let sending = http_client::send(url, form, &self.tls);
        let url = url.to_owned();
        match tokio::time::timeout(http_client::TIMEOUT, sending).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(source)) => Err(IssuerError::Request { url, source }),
            Err(_elapsed) => Err(IssuerError::TimedOut { url }),
        }
    }
}

fn refresh_form(refresh_token: &str) -> form_urlencoded::Serializer<'static, String> {
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "refresh_token");
    form.append_pair("refresh_token", refresh_token);
    form
}

fn text_field<'a>(body: &'a Value, name: &str) -> Option<&'a str> {
    body[name].as_str().filter(|text| !text.is_empty())
}

/// The code of an OAuth error, if it looks like one. Any freer text, such as the error's
/// description, may quote the token.
fn error_code(body: &Value) -> &str {
    match text_field(body, "error") {
        Some(code)
            if code
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'_') =>
        {
            code
        }
        _ => "no error code",
    }
}
