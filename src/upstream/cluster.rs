//! Finding the upstream cluster.

use std::{
    env, fs,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use kube::config::{Config, Kubeconfig, KubeconfigError};
use serde_json::json;

use super::{
    context,
    error::{ConfigError, first_line},
};

pub const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Cluster {
    pub(super) config: Config,
    /// Set when the CA comes from a file, which may be replaced.
    pub(super) ca_file: Option<PathBuf>,
    pub is_in_cluster: bool,
}

impl Cluster {
    /// The pod's own cluster comes before `KUBECONFIG`, which in a pod may well point at the proxy.
    pub fn find(explicit: Option<&Path>) -> Result<Self, ConfigError> {
        if let Some(path) = explicit {
            let failed = |cause| ConfigError::Kubeconfig {
                path: path.to_owned(),
                cause,
            };
            return Self::load(Kubeconfig::read_from(path), false).map_err(failed);
        }
        match in_cluster() {
            Some(kubeconfig) => Self::load(Ok(kubeconfig?), true).map_err(ConfigError::InCluster),
            None => Self::load(Kubeconfig::read(), false).map_err(ConfigError::NoCluster),
        }
    }

    fn load(
        kubeconfig: Result<Kubeconfig, KubeconfigError>,
        is_in_cluster: bool,
    ) -> Result<Self, String> {
        let (config, ca_file) = kubeconfig
            .and_then(context::current)
            .map_err(|error| first_line(&error))?;
        Ok(Self {
            config,
            ca_file,
            is_in_cluster,
        })
    }

    pub fn default_namespace(&self) -> &str {
        &self.config.default_namespace
    }

    /// The token as it is now, unless a plugin or a certificate stands in for one.
    pub fn bearer_token(&self) -> Option<String> {
        let user = &self.config.auth_info;
        match &user.token_file {
            Some(path) => fs::read_to_string(path).ok(),
            None => Some(secrecy::ExposeSecret::expose_secret(user.token.as_ref()?).into()),
        }
    }

    /// The server's host and port, without any credentials that its URL holds.
    pub fn address(&self) -> String {
        format!(
            "{}:{}",
            self.config.cluster_url.host().unwrap_or_default(),
            self.port()
        )
    }

    /// The host, with no brackets around an IPv6 address.
    pub(super) fn host(&self) -> &str {
        self.config
            .cluster_url
            .host()
            .unwrap_or_default()
            .trim_matches(['[', ']'])
    }

    pub(super) fn port(&self) -> u16 {
        let url = &self.config.cluster_url;
        url.port_u16()
            .unwrap_or(if url.scheme_str() == Some("http") {
                80
            } else {
                443
            })
    }

    /// Whether this is the proxy that listens on `listen` and hands out `token`.
    pub fn is_proxy(&self, listen: SocketAddr, token: &str) -> bool {
        let is_own_host = match self.host().parse::<IpAddr>() {
            Ok(host) => host.to_canonical() == listen.ip() || host.is_unspecified(),
            Err(_) => self
                .host()
                .trim_end_matches('.')
                .eq_ignore_ascii_case("localhost"),
        };
        let upstream_token = self.config.auth_info.token.as_ref();
        is_own_host && self.port() == listen.port()
            || upstream_token
                .is_some_and(|theirs| secrecy::ExposeSecret::expose_secret(theirs) == token)
    }
}

/// The pod's service account as a kubeconfig, so that one code path serves both.
fn in_cluster() -> Option<Result<Kubeconfig, ConfigError>> {
    let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
    let (host, port) = (
        variable("KUBERNETES_SERVICE_HOST")?,
        variable("KUBERNETES_SERVICE_PORT")?,
    );
    let dir = Path::new(SERVICE_ACCOUNT_DIR);
    if !dir.join("token").exists() {
        return None;
    }
    let host = if host.contains(':') {
        format!("[{host}]")
    } else {
        host
    };
    let namespace = fs::read_to_string(dir.join("namespace")).unwrap_or_else(|_| "default".into());
    let document = json!({
        "current-context": "pod",
        "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod", "namespace": namespace.trim()}}],
        "clusters": [{"name": "pod", "cluster": {"server": format!("https://{host}:{port}"), "certificate-authority": dir.join("ca.crt")}}],
        "users": [{"name": "pod", "user": {"tokenFile": dir.join("token")}}],
    });
    Some(
        serde_json::from_value(document).map_err(|error| ConfigError::InCluster(error.to_string())),
    )
}
