//! Finding the upstream cluster: in a kubeconfig, or in the pod's service account.

use std::{
    env, fs,
    net::{IpAddr, SocketAddr},
    path::Path,
};

use http::Uri;
use serde_json::json;

use super::{
    config_error::ConfigError,
    kubeconfig::{ClusterEntry, KubeconfigError, MergedKubeconfig, UserEntry},
    transport::{host, host_and_port, port},
};
use crate::pki::has_local_token;

/// Where the kubelet mounts a pod's service-account token, CA and namespace.
pub const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The upstream cluster: where its apiserver is, and which user the proxy is there.
pub struct Cluster {
    pub(super) url: Uri,
    pub(super) entry: ClusterEntry,
    pub(super) user: UserEntry,
    namespace: String,
    /// The name of the kubeconfig's context.
    pub context: String,
    /// Whether the cluster comes from the pod's service account, and not from a kubeconfig.
    pub is_in_cluster: bool,
}

impl Cluster {
    /// Finds the cluster for a server: in the kubeconfig `explicit`, else in the pod's service
    /// account, else in the usual kubeconfig. `context` replaces the kubeconfig's current context.
    ///
    /// The service account comes before `KUBECONFIG`, which in a pod may well point at the proxy.
    pub fn find(explicit: Option<&Path>, context: Option<&str>) -> Result<Self, ConfigError> {
        if let Some(path) = explicit {
            return MergedKubeconfig::read(path)
                .and_then(|kubeconfig| Self::from_kubeconfig(&kubeconfig, context))
                .map_err(|source| ConfigError::Kubeconfig {
                    path: path.to_owned(),
                    source,
                });
        }
        if let Some(server) = in_cluster_server()
            && Path::new(SERVICE_ACCOUNT_DIR).join("token").exists()
        {
            return Self::from_service_account(&server, context);
        }
        match MergedKubeconfig::read_usual() {
            Ok(kubeconfig) => {
                Self::from_kubeconfig(&kubeconfig, context).map_err(ConfigError::NoCluster)
            }
            // This is a pod, so the missing token is what the user has to hear about.
            Err(_) if env_var("KUBERNETES_SERVICE_HOST").is_some() => Err(ConfigError::NoToken),
            Err(error) => Err(ConfigError::NoCluster(error)),
        }
    }

    /// Finds the cluster for a command that a person runs. As with kubectl, the usual kubeconfig
    /// comes before the pod's service account.
    pub fn find_like_kubectl(
        explicit: Option<&Path>,
        context: Option<&str>,
    ) -> Result<Self, ConfigError> {
        if explicit.is_none()
            && let Ok(kubeconfig) = MergedKubeconfig::read_usual()
        {
            return Self::from_kubeconfig(&kubeconfig, context).map_err(ConfigError::NoCluster);
        }
        Self::find(explicit, context)
    }

    fn from_kubeconfig(
        kubeconfig: &MergedKubeconfig,
        context: Option<&str>,
    ) -> Result<Self, KubeconfigError> {
        let context = kubeconfig.select(context)?;
        let server = context.cluster.config.server.as_deref().unwrap_or_default();
        let Some(url) = parse_server_url(server) else {
            return Err(KubeconfigError::ServerNotUrl {
                context: context.name,
            });
        };
        Ok(Self {
            url,
            entry: context.cluster,
            user: context.user,
            namespace: context.namespace,
            context: context.name,
            is_in_cluster: false,
        })
    }

    /// Writes the service account down as a kubeconfig, so that one code path serves both.
    fn from_service_account(server: &str, context: Option<&str>) -> Result<Self, ConfigError> {
        let dir = Path::new(SERVICE_ACCOUNT_DIR);
        if !dir.join("ca.crt").exists() {
            return Err(ConfigError::NoCa);
        }
        let namespace = fs::read_to_string(dir.join("namespace")).unwrap_or_default();
        let document = json!({
            "current-context": "pod",
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod", "namespace": namespace.trim()}}],
            "clusters": [{"name": "pod", "cluster": {"server": server, "certificate-authority": dir.join("ca.crt")}}],
            "users": [{"name": "pod", "user": {"tokenFile": dir.join("token")}}],
        });
        let mut cluster = MergedKubeconfig::parse(&document.to_string(), dir)
            .and_then(|kubeconfig| Self::from_kubeconfig(&kubeconfig, context))
            .map_err(ConfigError::InCluster)?;
        cluster.is_in_cluster = true;
        Ok(cluster)
    }

    /// Acts as another user, in place of any that the kubeconfig impersonates.
    pub fn impersonate(&mut self, user: &str, groups: &[String], uid: Option<&str>) {
        self.stop_impersonating();
        let config = &mut self.user.config;
        config.impersonate = Some(user.to_owned());
        config.impersonate_groups = Some(groups.to_vec());
        config.impersonate_uid = uid.map(str::to_owned);
    }

    /// Acts as the user whose credentials these are. Returns whether that is a change.
    pub fn stop_impersonating(&mut self) -> bool {
        let config = &mut self.user.config;
        config.impersonate_groups = None;
        config.impersonate_uid = None;
        config.impersonate_user_extra = None;
        config.impersonate.take().is_some()
    }

    /// The namespace of the context, or of the pod.
    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    pub(super) fn uses_tls(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    /// The user's token as it is now. `None` if the user has neither a token nor a token file.
    pub fn bearer_token(&self) -> Option<String> {
        if let Some(path) = self.user.token_file()
            && let Ok(token) = fs::read_to_string(path)
        {
            return Some(token);
        }
        self.user.secrets.token.clone()
    }

    /// The server's `HOST:PORT`.
    pub fn address(&self) -> String {
        host_and_port(&self.url)
    }

    /// Whether this "cluster" is in fact the proxy that listens on `listen` and has `local_token`.
    pub fn is_proxy(&self, listen: SocketAddr, local_token: &str) -> bool {
        let host = host(&self.url);
        let is_own_host = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => ip.to_canonical() == listen.ip() || ip.is_unspecified(),
            Err(_) => host.trim_end_matches('.').eq_ignore_ascii_case("localhost"),
        };
        let is_own_address = is_own_host && port(&self.url) == listen.port();
        let inline_token = self.user.secrets.token.as_deref().unwrap_or_default();
        is_own_address || has_local_token(inline_token.as_bytes(), local_token)
    }
}

/// Reads a kubeconfig's `server`, and leaves out any user, password and query.
fn parse_server_url(text: &str) -> Option<Uri> {
    let url: Uri = text.trim().parse().ok()?;
    let Some(scheme @ ("http" | "https")) = url.scheme_str() else {
        // kubectl takes a bare `HOST:PORT` for plain text, but a token must not go out unencrypted
        // on a guess.
        return None;
    };
    let authority = url.authority()?;
    if authority.host().is_empty() {
        return None;
    }
    // A user and a password would go out with each request's target, and no apiserver takes them.
    let address = match authority.as_str().rsplit_once('@') {
        Some((_user, address)) => address,
        None => authority.as_str(),
    };
    let address = address.trim_end_matches(':');
    let has_port = address != authority.host();
    if has_port && authority.port().is_none() {
        // `Uri` accepts a port that is not a number.
        return None;
    }
    format!("{scheme}://{address}{}", url.path()).parse().ok()
}

/// The apiserver's URL from the variables that the kubelet sets. `None` outside a pod.
fn in_cluster_server() -> Option<String> {
    let host = env_var("KUBERNETES_SERVICE_HOST")?;
    let port = env_var("KUBERNETES_SERVICE_PORT")?;
    let is_ipv6 = host.contains(':');
    if is_ipv6 {
        Some(format!("https://[{host}]:{port}"))
    } else {
        Some(format!("https://{host}:{port}"))
    }
}

/// An empty variable counts as unset.
fn env_var(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
