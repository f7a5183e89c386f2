//! What can go wrong on the way to the apiserver, in words that hold no secret.

use std::{error::Error, path::PathBuf};

use crate::pki::FileError;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("cannot use the kubeconfig {}: {cause}", path.display())]
    Kubeconfig { path: PathBuf, cause: String },
    #[error(
        "found no cluster: this is not a pod, and the usual kubeconfig is not usable ({0}). Name one with --kubeconfig"
    )]
    NoCluster(String),
    #[error(
        "the pod has no service-account token; set automountServiceAccountToken to true in its spec, or take the sidecar out"
    )]
    NoToken,
    #[error(
        "the pod's service-account directory has no ca.crt; add the ConfigMap kube-root-ca.crt to its volume, or take the sidecar out"
    )]
    NoCa,
    #[error("cannot use the pod's service account: {0}")]
    InCluster(String),
    #[error("proxy-url or HTTPS_PROXY is not a URL, such as http://HOST:3128")]
    ProxyUrl,
    #[error(
        "the upstream's proxy URL has the scheme {0:?}; only http, https and socks5 are supported"
    )]
    ProxyScheme(String),
    #[error(
        "{0:?} is not a valid TLS server name; set tls-server-name to a host name or an address"
    )]
    ServerName(String),
    #[error("the token file {} is empty, or holds more than a token", .0.display())]
    Token(PathBuf),
    #[error("cannot get credentials for the upstream: {0}")]
    Credentials(String),
    #[error(transparent)]
    File(#[from] FileError),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum SendError {
    /// The apiserver provably did not process the request.
    #[error("cannot reach the apiserver: {0}")]
    NotSent(String),
    /// It was not sent either, but that is no outage.
    #[error("cannot reach the apiserver: {0}")]
    NoCredentials(String),
    #[error(
        "lost the apiserver before its reply, so the request may or may not have taken effect: {0}"
    )]
    Unknown(String),
}

impl SendError {
    /// Whether the apiserver may have got it.
    pub fn was_sent(&self) -> bool {
        matches!(self, Self::Unknown(_))
    }

    pub(super) fn not_sent(error: impl Error) -> Self {
        Self::NotSent(causes(&error))
    }

    pub(super) fn unknown(error: impl Error) -> Self {
        Self::Unknown(causes(&error))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the connection went silent")]
    Silent,
    #[error("the watch stalled in the middle of an event")]
    Stalled,
    #[error(transparent)]
    Http1(#[from] hyper::Error),
    #[error("{0}")]
    Http2(h2::Error),
}

/// An error with all of its sources, since the innermost is usually the one to act on.
pub(super) fn causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |error| (*error).source()) {
        let source = source.to_string();
        if !text.contains(&source) {
            text = format!("{text}: {source}");
        }
    }
    text
}

/// A YAML error goes on to quote the lines around it, which may hold a token.
pub(super) fn first_line(error: &dyn Error) -> String {
    causes(error).lines().next().unwrap_or_default().to_owned()
}
