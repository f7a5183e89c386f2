//! Which of a user's credentials count, in kubectl's order.

use std::sync::Arc;

use http::HeaderValue;
use parking_lot::Mutex;

use super::{
    grant::{Grant, bearer},
    oidc::Oidc,
    plugin::Plugin,
    token_file::TokenFile,
};
use crate::upstream::{Cluster, ConfigError, route::basic_authorization, tls::Trust};

pub enum Source {
    Fixed(Option<HeaderValue>),
    File(Mutex<TokenFile>),
    Renewed(Arc<Renewer>),
}

pub enum Renewer {
    Plugin(Plugin),
    Oidc(Oidc),
}

impl Source {
    pub fn choose(
        cluster: &Cluster,
        trust: &Trust,
        has_certificate: bool,
    ) -> Result<Self, ConfigError> {
        let user = &cluster.user;
        let fixed = |authorization| Ok(Self::Fixed(authorization));
        if let Some(path) = cluster.token_file() {
            match TokenFile::open(path) {
                Ok(file) => return Ok(Self::File(Mutex::new(file))),
                Err(error) if user.token.get().is_none() => return Err(error),
                Err(error) => tracing::warn!(%error, "using the kubeconfig's own token instead"),
            }
        }
        if let Some(token) = user.token.get() {
            let unusable =
                || ConfigError::Credentials("the token is blank, or holds a line break".into());
            return fixed(Some(bearer(token).ok_or_else(unusable)?));
        }
        if let Some(name) = user.username.get() {
            return fixed(Some(basic_authorization(name, user.password.or_empty())));
        }
        let renewer = match (&user.auth_provider, &user.exec) {
            (Some(provider), _) => match provider.name.or_empty() {
                "oidc" => Ok(Renewer::Oidc(Oidc::new(provider, user))),
                "gcp" => Err(removed("gcp", "gke-gcloud-auth-plugin")),
                "azure" => Err(removed("azure", "kubelogin")),
                other => Err(removed(other, "your provider's")),
            },
            (None, Some(exec)) if !has_certificate => {
                Plugin::new(exec, cluster, trust).map(Renewer::Plugin)
            }
            (None, _) => return fixed(None),
        };
        Ok(Self::Renewed(
            renewer.map_err(ConfigError::Credentials)?.into(),
        ))
    }
}

fn removed(provider: &str, plugin: &str) -> String {
    format!(
        "Kubernetes no longer has the auth-provider {provider:?}; use an exec plugin, such as {plugin}"
    )
}

impl Renewer {
    pub async fn replace(self: Arc<Self>, spent: Grant) -> Result<Grant, String> {
        match &*self {
            Self::Plugin(plugin) => plugin.run().await,
            Self::Oidc(oidc) => oidc.grant(&spent).await,
        }
    }
}
