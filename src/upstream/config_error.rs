//! What can keep the proxy from setting up its client for the apiserver.

use std::path::PathBuf;

use super::{
    credentials::CredentialsError, kubeconfig::KubeconfigError, transport::ConnectorError,
};

/// Why the upstream cluster cannot be found or used.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    /// The kubeconfig that the user has named is not usable.
    #[error("cannot use the kubeconfig {}: {source}", path.display())]
    Kubeconfig {
        path: PathBuf,
        source: KubeconfigError,
    },
    #[error(
        "found no cluster: this is not a pod, and the usual kubeconfig is not usable ({0}). Name one with --kubeconfig"
    )]
    NoCluster(#[source] KubeconfigError),
    #[error(
        "the pod has no service-account token; set automountServiceAccountToken to true in its spec, or take the sidecar out"
    )]
    NoToken,
    #[error(
        "the pod's service-account directory has no ca.crt; add the ConfigMap kube-root-ca.crt to its volume, or take the sidecar out"
    )]
    NoCa,
    #[error("cannot use the pod's service account: {0}")]
    InCluster(#[source] KubeconfigError),
    #[error(transparent)]
    Connector(#[from] ConnectorError),
    #[error(transparent)]
    Credentials(#[from] CredentialsError),
}
