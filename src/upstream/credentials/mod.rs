//! The proxy's credentials and trust roots, kept fresh.

mod certificates;
mod grant;
mod impersonation;
mod oidc;
mod plugin;
mod source;
#[cfg(test)]
mod tests;
mod token_file;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

use certificates::Certificates;
use grant::Grant;
use http::{HeaderMap, HeaderValue, StatusCode, header::AUTHORIZATION, request::Parts};
use parking_lot::Mutex;
use rustls::ClientConfig;
use source::{Renewer, Source};
use token_file::TokenFile;
pub use token_file::bearer_token;
use tokio::task::JoinHandle;

use super::{
    Cluster, ConfigError, SendError,
    headers::{is_authenticated_upstream, offered_token},
    kubeconfig::{Server, User},
    principal::Principal,
    tls::{Identity, Tls},
};
use crate::{pki::HandedOut, throttle::Throttle};

/// How often a grant may be replaced because the apiserver refused it.
const REFUSAL_RETRY: Duration = Duration::from_secs(10);

pub struct Credentials {
    server: Server,
    user: User,
    is_tls: bool,
    impersonation: HeaderMap,
    source: Source,
    current: Mutex<Current>,
    /// A task, so that a caller who gives up cuts short neither a login nor a token's rotation.
    renewal: tokio::sync::Mutex<Option<JoinHandle<Result<Grant, String>>>>,
    was_refused: AtomicBool,
    generation: AtomicU64,
    /// The first generation whose client certificate names who it names now.
    certified_since: AtomicU64,
    identity: AtomicU64,
    unusable: Throttle,
}

struct Current {
    /// The last from a [`Renewer`], and when that was last asked.
    grant: Grant,
    asked: Instant,
    /// What `tls` was made from.
    certificates: Certificates,
    tls: Tls,
}

impl Credentials {
    pub(super) async fn load(cluster: &Cluster) -> Result<Self, ConfigError> {
        let is_tls = cluster.url.scheme_str() == Some("https");
        let mut certificates = Certificates::read(&cluster.server, &cluster.user, is_tls)?;
        let source = Source::choose(cluster, &certificates.trust, certificates.pair.is_some())?;
        let mut grant = Grant::default();
        if let Source::Renewed(renewer) = &source {
            let first = renewer.clone().replace(grant).await;
            grant = first.map_err(ConfigError::Credentials)?;
        }
        certificates.pair = certificates.pair.or_else(|| grant.pair.clone());
        Ok(Self {
            server: cluster.server.clone(),
            user: cluster.user.clone(),
            is_tls,
            impersonation: impersonation::headers(&cluster.user)?,
            source,
            current: Mutex::new(Current {
                grant,
                asked: Instant::now(),
                tls: Tls::new(&certificates.trust, certificates.pair.as_ref())?,
                certificates,
            }),
            renewal: tokio::sync::Mutex::default(),
            was_refused: AtomicBool::new(false),
            generation: AtomicU64::new(0),
            certified_since: AtomicU64::new(0),
            identity: AtomicU64::new(0),
            unusable: Throttle::default(),
        })
    }

    /// Rises whenever who the proxy is upstream may have changed, and not on a routine rotation.
    ///
    /// It rises before new credentials are sent or shared, with no `await` between. So a request
    /// ran under one identity if this is the same when its caller is identified and at its reply.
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

    /// Whether a caller with `token` has, by itself, the identity that the proxy has upstream.
    ///
    /// A token that has been replaced may have been revoked since. It counts only if the apiserver
    /// has accepted it within `verify_interval`, as [`Self::note_reply`] records.
    pub fn share_identity_with(
        &self,
        token: &[u8],
        handed_out: Option<&HandedOut>,
        verify_interval: Duration,
    ) -> bool {
        let Source::File(file) = &self.source else {
            return false;
        };
        // The apiserver goes by a client certificate first, and the caller does not have that.
        if self.impersonate() || self.current.lock().certificates.pair.is_some() {
            return false;
        }
        let mut file = file.lock();
        if file.is_current(token) {
            return !file.has_expired(SystemTime::now());
        }
        let now = Instant::now();
        if !file.remembers(token) && handed_out.is_some_and(|it| it.contains(token)) {
            file.remember(token, now);
        }
        let accepted = file.last_accepted(token, SystemTime::now());
        accepted.is_some_and(|sent| now.duration_since(sent) < verify_interval)
    }

    /// Learns from the reply to a request that was `sent` with its caller's own token.
    pub(super) fn note_reply(&self, request: &Parts, sent: Instant, code: StatusCode) {
        let Source::File(file) = &self.source else {
            return;
        };
        let Some(token) = offered_token(&request.headers) else {
            return;
        };
        let mut file = file.lock();
        if file.is_current(token) {
            return;
        }
        // Other codes, such as 403, 429 and 503, can come from a gateway that checked no token.
        let is_accepted =
            code.is_success() || matches!(code, StatusCode::NOT_FOUND | StatusCode::CONFLICT);
        if code == StatusCode::UNAUTHORIZED {
            file.note_refused(token, Instant::now());
        } else if is_accepted && is_authenticated_upstream(request) {
            file.note_accepted(token, sent);
        }
    }

    /// Picks up rotated files. Call it about every second.
    pub async fn refresh(&self) {
        let refreshed = match &self.source {
            Source::Fixed(_) => Ok(()),
            Source::File(file) => self.reread(&mut file.lock()),
            Source::Renewed(renewer) => {
                let is_refused = self.current.lock().asked.elapsed() > REFUSAL_RETRY
                    && self.was_refused.swap(false, Relaxed);
                self.renew_if(renewer, |_| is_refused).await
            }
        };
        // Files that are replaced one by one disagree for a moment.
        let reloaded =
            Certificates::read(&self.server, &self.user, self.is_tls).and_then(|mut read| {
                let mut current = self.current.lock();
                read.pair = read.pair.or_else(|| current.grant.pair.clone());
                self.adopt(read, &mut current)
            });
        if let Err(error) = refreshed.and(reloaded)
            && self.unusable.admit().is_some()
        {
            tracing::warn!(%error, "keeping the last usable upstream credentials");
        }
    }

    fn reread(&self, file: &mut TokenFile) -> Result<(), ConfigError> {
        let before = file.principal();
        file.reread(Instant::now())?;
        if file.principal() != before {
            self.became_someone_else();
        }
        Ok(())
    }

    async fn renew_if(
        &self,
        renewer: &Arc<Renewer>,
        is_spent: impl Fn(&Grant) -> bool,
    ) -> Result<(), ConfigError> {
        if !is_spent(&self.current.lock().grant) {
            return Ok(());
        }
        let mut renewal = self.renewal.lock().await;
        let spent = self.current.lock().grant.clone();
        // Another caller may have renewed it during the wait.
        if !is_spent(&spent) {
            return Ok(());
        }
        let renewed = renewal
            .get_or_insert_with(|| tokio::spawn(renewer.clone().replace(spent)))
            .await;
        *renewal = None;
        let mut current = self.current.lock();
        current.asked = Instant::now();
        let renewed = renewed.unwrap_or_else(|error| Err(error.to_string()));
        let grant = renewed.map_err(ConfigError::Credentials)?;
        if grant.pair != current.grant.pair {
            let (trust, pair) = (current.certificates.trust.clone(), grant.pair.clone());
            self.adopt(Certificates { trust, pair }, &mut current)?;
        }
        let named = |grant: &Grant| {
            bearer_token(grant.authorization.as_ref()?.as_bytes()).map(Principal::of_token)
        };
        if named(&grant) != named(&current.grant) {
            self.became_someone_else();
        }
        current.grant = grant;
        Ok(())
    }

    fn adopt(&self, certificates: Certificates, current: &mut Current) -> Result<(), ConfigError> {
        if certificates == current.certificates {
            return Ok(());
        }
        let tls = Tls::new(&certificates.trust, certificates.pair.as_ref())?;
        let generation = self.generation.fetch_add(1, Relaxed) + 1;
        if tls.certified != current.tls.certified {
            self.certified_since.store(generation, Relaxed);
            self.became_someone_else();
        }
        (current.certificates, current.tls) = (certificates, tls);
        tracing::info!("reloaded the upstream's certificates");
        Ok(())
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
        self.current.lock().tls.config(identity)
    }

    pub(super) async fn authorization(&self) -> Result<Option<HeaderValue>, SendError> {
        Ok(match &self.source {
            Source::Fixed(authorization) => authorization.clone(),
            Source::File(file) => Some(file.lock().header()),
            Source::Renewed(renewer) => {
                let renewed = self.renew_if(renewer, Grant::is_due).await;
                renewed.map_err(|error| SendError::NoCredentials(error.to_string()))?;
                self.current.lock().grant.authorization.clone()
            }
        })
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
}
