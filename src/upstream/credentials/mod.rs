//! The proxy's credentials and trust roots, kept fresh.

#[cfg(test)]
mod tests;

use std::{
    fs,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use futures_util::{TryFutureExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue, Request, Response, header::AUTHORIZATION};
use kube::{
    Config,
    client::{ConfigExt, middleware::AuthLayer},
    config::AuthInfo,
};
use parking_lot::Mutex;
use rustls::ClientConfig;
use tower::{Layer, Service, ServiceExt, service_fn};

use super::{
    Cluster, ConfigError, SendError, bearer_token, context, dial::Identity, principal::Principal,
    token_file::TokenFile,
};
use crate::throttle::Throttle;

/// How often a plugin may be run again because the apiserver refused what it gave.
const PLUGIN_RETRY: Duration = Duration::from_secs(10);

enum Authorization {
    Fixed(Option<HeaderValue>),
    /// Runs the plugin again when its token is about to expire.
    Plugin(Arc<AuthLayer>),
}

/// What is derived from the configuration, its files and its plugin.
struct Material {
    authorization: Authorization,
    own_tls: Arc<ClientConfig>,
    anonymous_tls: Arc<ClientConfig>,
    certified: Option<Principal>,
    /// The content of the certificate files.
    files: Vec<Option<Vec<u8>>>,
    made: Instant,
}

pub struct Credentials {
    config: Config,
    ca_file: Option<PathBuf>,
    impersonation: HeaderMap,
    token_file: Option<Mutex<TokenFile>>,
    material: Mutex<Arc<Material>>,
    was_refused: AtomicBool,
    generation: AtomicU64,
    /// The first generation whose client certificate names who it names now.
    certified_since: AtomicU64,
    /// The last token that a plugin gave.
    plugin_token: Mutex<Option<HeaderValue>>,
    identity: AtomicU64,
    unusable: Throttle,
}

impl Credentials {
    pub(super) async fn load(cluster: &Cluster) -> Result<Self, ConfigError> {
        // kube builds its TLS settings on the process's provider. It may be installed already.
        let _ = crate::pki::crypto().install_default();
        let mut config = cluster.config.clone();
        let token_file = config
            .auth_info
            .token_file
            .take()
            .map(|path| TokenFile::open(path.into()))
            .transpose()?;
        Ok(Self {
            impersonation: headers_added_by(config.extra_headers_layer()?).await?,
            material: Mutex::new(Arc::new(
                Material::make(config.clone(), cluster.ca_file.clone()).await?,
            )),
            config,
            ca_file: cluster.ca_file.clone(),
            token_file: token_file.map(Mutex::new),
            was_refused: AtomicBool::new(false),
            generation: AtomicU64::new(0),
            certified_since: AtomicU64::new(0),
            plugin_token: Mutex::default(),
            identity: AtomicU64::new(0),
            unusable: Throttle::default(),
        })
    }

    /// Rises whenever who the proxy is upstream may have changed, and not on a routine rotation.
    ///
    /// It rises before new credentials are sent or shared, with no `await` between. So a request
    /// ran under one identity if this is the same when its caller is identified and at its reply.
    #[allow(dead_code)]
    pub fn identity(&self) -> u64 {
        self.identity.load(Relaxed)
    }

    fn became_someone_else(&self) {
        self.identity.fetch_add(1, Relaxed);
        tracing::info!("the upstream credentials may now name another identity");
    }

    /// Whether the upstream kubeconfig makes the proxy act as another user.
    pub fn impersonate(&self) -> bool {
        !self.impersonation.is_empty()
    }

    /// Whether `authorization` names the same identity that the proxy has upstream.
    pub fn share_identity_with(&self, authorization: &HeaderValue) -> bool {
        let has_held = |file: &Mutex<TokenFile>| {
            file.lock()
                .has_held(authorization.as_bytes(), SystemTime::now())
        };
        !self.impersonate() && self.token_file.as_ref().is_some_and(has_held)
    }

    /// Picks up rotated files. Call it about every second.
    pub async fn refresh(&self) {
        if let Some(file) = &self.token_file {
            let mut file = file.lock();
            let before = file.principal();
            match file.reread(SystemTime::now()) {
                Ok(()) if file.principal() != before => self.became_someone_else(),
                Ok(()) => {}
                Err(error) => self.keep_despite(&error),
            }
        }
        let material = self.material();
        let files = certificate_files(&self.config, self.ca_file.as_ref());
        let is_refused =
            material.made.elapsed() > PLUGIN_RETRY && self.was_refused.swap(false, Relaxed);
        if files == material.files && !(is_refused && self.config.auth_info.exec.is_some()) {
            return;
        }
        match Material::make(self.config.clone(), self.ca_file.clone()).await {
            Ok(made) => {
                let generation = self.generation.fetch_add(1, Relaxed) + 1;
                if made.certified != material.certified {
                    self.certified_since.store(generation, Relaxed);
                    self.became_someone_else();
                }
                *self.material.lock() = Arc::new(made);
                tracing::info!("reloaded the upstream's certificates and credentials");
            }
            // Files that are replaced one by one disagree for a moment.
            Err(error) => self.keep_despite(&error),
        }
    }

    fn keep_despite(&self, error: &ConfigError) {
        if self.unusable.admit().is_some() {
            tracing::warn!(%error, "keeping the last usable upstream credentials");
        }
    }

    /// Rises when connections made before should take no more requests.
    pub(super) fn generation(&self) -> u64 {
        self.generation.load(Relaxed)
    }

    /// False once a connection of that generation has another identity's client certificate.
    /// No request may start on it then.
    pub(super) fn speaks_for_us(&self, generation: u64) -> bool {
        generation >= self.certified_since.load(Relaxed)
    }

    pub(super) fn were_refused(&self) {
        self.was_refused.store(true, Relaxed);
    }

    pub(super) fn tls(&self, identity: Identity) -> Arc<ClientConfig> {
        match identity {
            Identity::Own => self.material().own_tls.clone(),
            Identity::None => self.material().anonymous_tls.clone(),
        }
    }

    pub(super) async fn authorization(&self) -> Result<Option<HeaderValue>, SendError> {
        Ok(match (&self.token_file, &self.material().authorization) {
            (Some(file), _) => Some(file.lock().header()),
            (None, Authorization::Fixed(value)) => value.clone(),
            (None, Authorization::Plugin(layer)) => {
                let headers = headers_added_by(&**layer).await;
                let token = headers.map_err(SendError::not_sent)?.remove(AUTHORIZATION);
                token.inspect(|token| self.note_plugin_token(token))
            }
        })
    }

    fn note_plugin_token(&self, token: &HeaderValue) {
        let principal = |it: &HeaderValue| bearer_token(it.as_bytes()).map(Principal::of_token);
        let last = self.plugin_token.lock().replace(token.clone());
        if last.is_some_and(|last| last != token && principal(&last) != principal(token)) {
            self.became_someone_else();
        }
    }

    /// Replaces whatever authorization the headers hold with the proxy's.
    pub(super) fn sign(&self, headers: &mut HeaderMap, authorization: Option<&HeaderValue>) {
        match authorization {
            Some(value) => headers.insert(AUTHORIZATION, value.clone()),
            None => headers.remove(AUTHORIZATION),
        };
        for (name, value) in &self.impersonation {
            headers.append(name, value.clone());
        }
    }

    fn material(&self) -> Arc<Material> {
        self.material.lock().clone()
    }
}

impl Material {
    async fn make(mut config: Config, ca_file: Option<PathBuf>) -> Result<Self, ConfigError> {
        let files = certificate_files(&config, ca_file.as_ref());
        if ca_file.is_some() {
            let pem = files.first().and_then(Option::as_deref).unwrap_or_default();
            config.root_cert = Some(context::roots(pem));
        }
        if config.root_cert.as_ref().is_some_and(Vec::is_empty) {
            let source = ca_file.unwrap_or_else(|| "certificate-authority-data".into());
            let cause = format!("{} holds no certificate", source.display());
            return Err(ConfigError::Credentials(cause));
        }
        let has_plugin =
            config.auth_info.exec.is_some() || config.auth_info.auth_provider.is_some();
        let mut build = move || -> Result<_, ConfigError> {
            let layer = config.auth_layer()?;
            if layer.is_some() {
                // It gives a token, so asking it for a certificate too would only run it twice.
                config.auth_info.exec = None;
            }
            let own_tls = config.rustls_client_config()?;
            config.auth_info = AuthInfo::default();
            Ok((layer, own_tls, config.rustls_client_config()?))
        };
        let built = match has_plugin {
            true => tokio::task::spawn_blocking(build)
                .await
                .map_err(|error| ConfigError::Credentials(error.to_string()))?,
            false => build(),
        };
        let (layer, own_tls, anonymous_tls) = built?;
        let authorization = match layer {
            Some(layer) if has_plugin => Authorization::Plugin(Arc::new(layer)),
            Some(layer) => {
                Authorization::Fixed(headers_added_by(layer).await?.remove(AUTHORIZATION))
            }
            None => Authorization::Fixed(None),
        };
        Ok(Self {
            authorization,
            certified: Principal::of_client(&own_tls),
            own_tls: own_tls.into(),
            anonymous_tls: anonymous_tls.into(),
            files,
            made: Instant::now(),
        })
    }
}

fn certificate_files(config: &Config, ca_file: Option<&PathBuf>) -> Vec<Option<Vec<u8>>> {
    let AuthInfo {
        client_certificate,
        client_key,
        ..
    } = &config.auth_info;
    let client_files = [client_certificate, client_key]
        .into_iter()
        .flatten()
        .map(PathBuf::from);
    ca_file
        .cloned()
        .into_iter()
        .chain(client_files)
        .map(|path| fs::read(path).ok())
        .collect()
}

type Echo = tower::util::ServiceFn<
    fn(Request<String>) -> std::future::Ready<Result<Response<HeaderMap>, tower::BoxError>>,
>;

/// kube offers credentials only as middleware, so an empty request is run through it.
fn headers_added_by<L>(layer: L) -> BoxFuture<'static, Result<HeaderMap, ConfigError>>
where
    L: Layer<Echo, Service: Send + 'static>,
    L::Service: Service<
            Request<String>,
            Response = Response<HeaderMap>,
            Error = tower::BoxError,
            Future: Send,
        >,
{
    let echo: Echo =
        service_fn(|request| std::future::ready(Ok(Response::new(request.into_parts().0.headers))));
    let explain = |error: tower::BoxError| match error.downcast::<kube::client::AuthError>() {
        Ok(error) => kube::Error::Auth(*error).into(),
        Err(error) => ConfigError::Credentials(error.to_string()),
    };
    Box::pin(
        layer
            .layer(echo)
            .oneshot(Request::default())
            .map_ok(Response::into_body)
            .map_err(explain),
    )
}
