//! Which of a user's credentials count, in kubectl's order.

use std::sync::Arc;

use http::HeaderValue;
use kube::config::{AuthProviderConfig, ExecConfig};
use parking_lot::Mutex;

use super::{
    certificates::Certificates, error::CredentialsError, expiring::ExpiringCredential, oidc::Oidc,
    plugin::Plugin, token_file::TokenFile,
};
use crate::upstream::{
    headers::{basic_authorization, bearer_authorization},
    kubeconfig::{ClusterEntry, UserEntry},
    tls::Trust,
};

/// Where the proxy's `Authorization` header comes from.
pub enum CredentialSource {
    /// An inline token or password. `None` for a user with only a client certificate, or nothing.
    Fixed(Option<HeaderValue>),
    TokenFile(Mutex<TokenFile>),
    Renewer(Arc<Renewer>),
}

/// Something that gives a new credential when the last one has expired or was refused.
pub enum Renewer {
    /// An exec plugin.
    Plugin(Box<Plugin>),
    /// The `oidc` auth provider.
    Oidc(Box<Oidc>),
}

impl CredentialSource {
    /// Takes the first that `user` has of a token file, a token, a password, an auth provider and
    /// an exec plugin.
    pub fn choose(
        cluster: &ClusterEntry,
        user: &UserEntry,
        certificates: &Certificates,
    ) -> Result<Self, CredentialsError> {
        if let Some(path) = user.token_file() {
            match TokenFile::open(path) {
                Ok(file) => return Ok(Self::TokenFile(Mutex::new(file))),
                Err(error) if user.secrets.token.is_none() => return Err(error),
                Err(error) => tracing::warn!(%error, "using the kubeconfig's own token instead"),
            }
        }
        if let Some(token) = &user.secrets.token {
            let header = bearer_authorization(token).ok_or(CredentialsError::InlineToken)?;
            return Ok(Self::Fixed(Some(header)));
        }
        if let Some(name) = &user.config.username {
            let password = user.secrets.password.as_deref().unwrap_or_default();
            return Ok(Self::Fixed(Some(basic_authorization(name, password))));
        }
        if let Some(provider) = &user.config.auth_provider {
            let renewer = Renewer::for_provider(provider, user)?;
            return Ok(Self::Renewer(Arc::new(renewer)));
        }
        // kubectl does not run the plugin of a user that has a client certificate.
        if let Some(exec) = &user.config.exec
            && certificates.client.is_none()
        {
            let renewer = Renewer::for_plugin(exec, cluster, user, &certificates.trust)?;
            return Ok(Self::Renewer(Arc::new(renewer)));
        }
        Ok(Self::Fixed(None))
    }
}

impl Renewer {
    fn for_provider(
        provider: &AuthProviderConfig,
        user: &UserEntry,
    ) -> Result<Self, CredentialsError> {
        let plugin = match provider.name.as_str() {
            "oidc" => return Ok(Self::Oidc(Box::new(Oidc::new(provider, user)))),
            "gcp" => "gke-gcloud-auth-plugin",
            "azure" => "kubelogin",
            _ => "your provider's",
        };
        let name = provider.name.clone();
        Err(CredentialsError::RemovedProvider { name, plugin })
    }

    fn for_plugin(
        exec: &ExecConfig,
        cluster: &ClusterEntry,
        user: &UserEntry,
        trust: &Trust,
    ) -> Result<Self, CredentialsError> {
        let Some(command) = &exec.command else {
            return Err(CredentialsError::NoCommand);
        };
        // A bare name is looked up on `PATH`.
        let program = if command.contains('/') {
            user.resolve(command)
        } else {
            command.into()
        };
        let plugin = Plugin::new(program, exec, &cluster.config, trust);
        Ok(Self::Plugin(Box::new(plugin)))
    }

    /// Gets the credential that follows `old`. Calls must not overlap.
    pub async fn renew(
        self: Arc<Self>,
        old: ExpiringCredential,
    ) -> Result<ExpiringCredential, CredentialsError> {
        match &*self {
            Self::Plugin(plugin) => plugin.run().await.map_err(|source| {
                let program = plugin.program.clone();
                CredentialsError::Plugin { program, source }
            }),
            Self::Oidc(oidc) => Ok(oidc.renew(&old).await?),
        }
    }
}
