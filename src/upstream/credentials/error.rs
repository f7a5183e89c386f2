//! What can keep the proxy from getting its credentials.

use std::path::PathBuf;

use super::{oidc::OidcError, plugin::PluginError};
use crate::{
    pki::FileError,
    upstream::{kubeconfig::PemError, tls::TlsError},
};

/// Begins each message that does not name a file.
const PREFIX: &str = "cannot get credentials for the upstream";

/// Why the credentials of a kubeconfig's user, or the CAs of its cluster, are not usable.
#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("the token file {} is empty, or holds more than a token", .0.display())]
    TokenFile(PathBuf),
    #[error("{PREFIX}: the token is blank, or holds a line break")]
    InlineToken,
    #[error("{PREFIX}: the client-certificate has no client-key")]
    NoClientKey,
    /// It holds the header's name after `Impersonate-`.
    #[error("{PREFIX}: the {0} to impersonate holds a control character")]
    Impersonation(String),
    #[error(
        "{PREFIX}: Kubernetes no longer has the auth-provider {name:?}; use an exec plugin, such as {plugin}"
    )]
    RemovedProvider { name: String, plugin: &'static str },
    #[error("{PREFIX}: the user's exec names no command")]
    NoCommand,
    #[error("{PREFIX}: the plugin {program:?} {source}")]
    Plugin {
        program: PathBuf,
        source: PluginError,
    },
    #[error("{PREFIX}: {0}")]
    Oidc(#[from] OidcError),
    #[error("{PREFIX}: {0}")]
    Pem(#[source] PemError),
    #[error("{PREFIX}: {0}")]
    Tls(#[from] TlsError),
    #[error("{PREFIX}: {0}")]
    RenewalTask(#[source] tokio::task::JoinError),
}

impl From<PemError> for CredentialsError {
    fn from(error: PemError) -> Self {
        match error {
            PemError::File(error) => Self::File(error),
            PemError::NotBase64 { .. } => Self::Pem(error),
        }
    }
}
