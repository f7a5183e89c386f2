//! Finding the upstream cluster.

use std::{
    env, fs,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use http::Uri;
use serde_json::json;

use super::{
    error::ConfigError,
    kubeconfig::{Kubeconfig, Selection, Server, User, resolve},
    route::address,
};

pub const SERVICE_ACCOUNT_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub struct Cluster {
    pub(super) url: Uri,
    pub(super) server: Server,
    pub(super) user: User,
    namespace: String,
    pub context: String,
    pub is_in_cluster: bool,
}

impl Cluster {
    /// The pod's own cluster comes before `KUBECONFIG`, which in a pod may well point at the proxy.
    /// `context` stands in for the current one.
    pub fn find(explicit: Option<&Path>, context: Option<&str>) -> Result<Self, ConfigError> {
        let load = |file: Result<Kubeconfig, String>, is_in_cluster| {
            Self::new(file?.select(context)?, is_in_cluster)
        };
        if let Some(path) = explicit {
            return load(Kubeconfig::read(path), false).map_err(|cause| ConfigError::Kubeconfig {
                path: path.to_owned(),
                cause,
            });
        }
        match in_cluster() {
            Some(_) if !Path::new(SERVICE_ACCOUNT_DIR).join("ca.crt").exists() => {
                Err(ConfigError::NoCa)
            }
            Some(file) => load(file, true).map_err(ConfigError::InCluster),
            None => match Kubeconfig::usual() {
                Err(_)
                    if env::var_os("KUBERNETES_SERVICE_HOST").is_some_and(|it| !it.is_empty()) =>
                {
                    Err(ConfigError::NoToken)
                }
                file => load(file, false).map_err(ConfigError::NoCluster),
            },
        }
    }

    /// As kubectl does: the pod's own cluster only if there is no kubeconfig.
    pub fn of_user(explicit: Option<&Path>, context: Option<&str>) -> Result<Self, ConfigError> {
        match Kubeconfig::usual() {
            Ok(file) if explicit.is_none() => file
                .select(context)
                .and_then(|selection| Self::new(selection, false))
                .map_err(ConfigError::NoCluster),
            _ => Self::find(explicit, context),
        }
    }

    fn new(selection: Selection, is_in_cluster: bool) -> Result<Self, String> {
        // It is not quoted, since it may hold a password.
        let url = server_url(selection.server.server.or_empty()).ok_or_else(|| {
            let context = &selection.context;
            format!("the server of the context {context:?} is not a URL; write it as https://HOST:PORT or http://HOST:PORT")
        })?;
        Ok(Self {
            url,
            server: selection.server,
            user: selection.user,
            namespace: selection.namespace,
            context: selection.context,
            is_in_cluster,
        })
    }

    pub fn default_namespace(&self) -> &str {
        &self.namespace
    }

    pub(super) fn token_file(&self) -> Option<PathBuf> {
        Some(resolve(&self.user.origin, self.user.token_file.get()?))
    }

    /// The token as it is now, unless a plugin or a certificate stands in for one.
    pub fn bearer_token(&self) -> Option<String> {
        let stored = self
            .token_file()
            .and_then(|path| fs::read_to_string(path).ok());
        stored.or_else(|| self.user.token.get().map(Into::into))
    }

    /// The server's host and port.
    pub fn address(&self) -> String {
        let (host, port) = address(&self.url);
        format!("{host}:{port}")
    }

    /// Whether this is the proxy that listens on `listen` and hands out `token`.
    pub fn is_proxy(&self, listen: SocketAddr, token: &str) -> bool {
        let (host, port) = address(&self.url);
        let is_own_host = match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(host) => host.to_canonical() == listen.ip() || host.is_unspecified(),
            Err(_) => host.trim_end_matches('.').eq_ignore_ascii_case("localhost"),
        };
        let inline = self.user.token.or_empty().as_bytes();
        is_own_host && port == listen.port() || crate::pki::has_local_token(inline, token)
    }
}

/// kubectl takes a bare `HOST:PORT` for plain text, but a token must not go out so on a guess.
fn server_url(text: &str) -> Option<Uri> {
    let url: Uri = text.trim().parse().ok()?;
    let scheme = url
        .scheme_str()
        .filter(|it| ["http", "https"].contains(it))?;
    let host = url.host().filter(|host| !host.is_empty())?;
    // A user and a password would go out with each request's target, and no apiserver takes them.
    let place = url
        .authority()?
        .as_str()
        .rsplit('@')
        .next()?
        .trim_end_matches(':');
    if place != host && url.port().is_none() {
        return None;
    }
    format!("{scheme}://{place}{}", url.path()).parse().ok()
}

/// The pod's service account as a kubeconfig, so that one code path serves both.
fn in_cluster() -> Option<Result<Kubeconfig, String>> {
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
    Some(Kubeconfig::parse(&document.to_string(), dir))
}
