//! The proxy's credentials and trusted CAs, kept up to date while it runs.
//!
//! # Invariants
//!
//! - [`Credentials::identity`] rises before credentials that may name someone else are used.
//! - A file that is missing or unusable for a while leaves the last good content in use.
//! - One renewal runs at a time, and runs to its end even if its caller gives up.
//!
//! # Where to start
//!
//! `source.rs` says which of a user's credentials count, and [`Credentials`] keeps them fresh.
//! `token_file.rs` decides when a caller's own token has the proxy's identity.

mod certificates;
mod error;
mod expiring;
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
    time::{Duration, Instant},
};

use certificates::Certificates;
pub use error::CredentialsError;
use expiring::ExpiringCredential;
use http::{HeaderMap, HeaderValue, StatusCode, header::AUTHORIZATION, request::Parts};
use parking_lot::Mutex;
use rustls::ClientConfig;
use source::{CredentialSource, Renewer};
use token_file::TokenFile;
use tokio::task::JoinHandle;

use super::{
    error::SendError,
    kubeconfig::{ClusterEntry, UserEntry},
    tls::{ClientAuth, TlsConfigs},
};
use crate::{pki::HandedOut, throttle::Throttle};

/// The least time from one renewal to a renewal that a 401 causes.
const RENEWAL_PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10);

/// What the proxy authenticates with at the apiserver, and the CAs by which it verifies the apiserver.
pub struct Credentials {
    cluster: ClusterEntry,
    user: UserEntry,
    uses_tls: bool,
    /// The `Impersonate-` headers that the kubeconfig asks for.
    impersonation: HeaderMap,
    source: CredentialSource,
    current: Mutex<CurrentCredentials>,
    /// The renewal that is under way. It is a task, so that a caller who gives up cuts short
    /// neither a login nor a token's rotation.
    renewal: tokio::sync::Mutex<Option<RenewalTask>>,
    /// Whether the apiserver has answered 401, and no renewal has been started for that yet.
    was_refused: AtomicBool,
    /// See [`Self::tls_generation`].
    tls_generation: AtomicU64,
    /// The first TLS generation whose client certificate names who the current one names.
    first_generation_of_identity: AtomicU64,
    /// See [`Self::identity`].
    identity: AtomicU64,
    refresh_failure_log: Throttle,
}

type RenewalTask = JoinHandle<Result<ExpiringCredential, CredentialsError>>;

struct CurrentCredentials {
    /// What the [`Renewer`] gave last. Empty for any other source.
    renewed: ExpiringCredential,
    /// When the last renewal ended, with success or without.
    last_renewal: Instant,
    /// What `tls` was made from.
    certificates: Certificates,
    tls: TlsConfigs,
}

impl Credentials {
    /// Reads the files that the kubeconfig names, and runs its plugin or asks its OpenID issuer.
    pub(super) async fn load(
        cluster: &ClusterEntry,
        user: &UserEntry,
        uses_tls: bool,
    ) -> Result<Self, CredentialsError> {
        let mut certificates = Certificates::read(cluster, user, uses_tls)?;
        let source = CredentialSource::choose(cluster, user, &certificates)?;
        let mut renewed = ExpiringCredential::default();
        if let CredentialSource::Renewer(renewer) = &source {
            renewed = renewer.clone().renew(renewed).await?;
        }
        certificates.fall_back_on(&renewed);
        Ok(Self {
            cluster: cluster.clone(),
            user: user.clone(),
            uses_tls,
            impersonation: impersonation::headers(&user.config)?,
            source,
            current: Mutex::new(CurrentCredentials {
                renewed,
                last_renewal: Instant::now(),
                tls: certificates.to_tls_configs()?,
                certificates,
            }),
            renewal: tokio::sync::Mutex::default(),
            was_refused: AtomicBool::new(false),
            tls_generation: AtomicU64::new(0),
            first_generation_of_identity: AtomicU64::new(0),
            identity: AtomicU64::new(0),
            refresh_failure_log: Throttle::default(),
        })
    }

    /// A counter that rises whenever the proxy may have become another user upstream. A routine
    /// rotation leaves it as it is.
    ///
    /// It rises before new credentials are sent or shared, with no `await` between. So a request ran
    /// under one identity if the counter is the same when its caller is identified and at its reply.
    pub fn identity(&self) -> u64 {
        self.identity.load(Relaxed)
    }

    /// Whether the upstream kubeconfig makes the proxy act as another user.
    pub fn impersonate(&self) -> bool {
        !self.impersonation.is_empty()
    }

    /// Whether a caller with `token` has, by itself, the identity that the proxy has upstream.
    ///
    /// A token that has been replaced may have been revoked since. It counts only if the apiserver
    /// has accepted it within `verify_interval`, as [`Self::note_reply`] records.
    pub fn shares_identity_with(
        &self,
        token: &[u8],
        handed_out: Option<&HandedOut>,
        verify_interval: Duration,
    ) -> bool {
        let CredentialSource::TokenFile(file) = &self.source else {
            return false;
        };
        if self.impersonate() {
            // The proxy is then not the user that its token names.
            return false;
        }
        if self.current.lock().certificates.client.is_some() {
            // The apiserver goes by a client certificate first, and the caller does not have it.
            return false;
        }
        file.lock()
            .shares_identity_with(token, handed_out, verify_interval)
    }

    /// Learns from the reply to a request that went out at `sent_at` with its caller's own token.
    pub(super) fn note_reply(&self, request: &Parts, sent_at: Instant, status: StatusCode) {
        if let CredentialSource::TokenFile(file) = &self.source {
            file.lock().note_reply(request, sent_at, status);
        }
    }

    /// Records that the apiserver has answered 401 to the proxy's own credentials.
    pub(super) fn note_refused(&self) {
        self.was_refused.store(true, Relaxed);
    }

    /// The `Authorization` header for the next request, if the proxy uses one. A credential that is
    /// about to expire is renewed first.
    pub(super) async fn authorization(&self) -> Result<Option<HeaderValue>, SendError> {
        match &self.source {
            CredentialSource::Fixed(authorization) => Ok(authorization.clone()),
            CredentialSource::TokenFile(file) => Ok(Some(file.lock().header())),
            CredentialSource::Renewer(renewer) => {
                if let Err(error) = self.renew_if(renewer, ExpiringCredential::is_due).await {
                    return Err(SendError::NoCredentials(error.to_string()));
                }
                Ok(self.current.lock().renewed.authorization.clone())
            }
        }
    }

    /// Replaces any `Authorization` in `headers` with the proxy's, and adds its impersonation.
    pub(super) fn authorize(&self, headers: &mut HeaderMap, authorization: Option<&HeaderValue>) {
        match authorization {
            Some(value) => headers.insert(AUTHORIZATION, value.clone()),
            None => headers.remove(AUTHORIZATION),
        };
        for (name, value) in &self.impersonation {
            headers.append(name, value.clone());
        }
    }

    /// The TLS configuration for a new connection.
    pub(super) fn tls(&self, client_auth: ClientAuth) -> Arc<ClientConfig> {
        self.current.lock().tls.get(client_auth)
    }

    /// A counter that rises when the CAs or the client certificate change. A pool then stops using
    /// the connections that it made before.
    pub(super) fn tls_generation(&self) -> u64 {
        self.tls_generation.load(Relaxed)
    }

    /// Whether the client certificate of `tls_generation` names who the proxy is now. If it does
    /// not, no request may start on a connection of that generation.
    pub(super) fn has_current_identity(&self, tls_generation: u64) -> bool {
        tls_generation >= self.first_generation_of_identity.load(Relaxed)
    }

    /// Picks up rotated files, and renews a credential that was refused. Call it about every second.
    pub async fn refresh(&self) {
        let token_outcome = match &self.source {
            CredentialSource::Fixed(_) => Ok(()),
            CredentialSource::TokenFile(file) => self.reread_token(&mut file.lock()),
            CredentialSource::Renewer(renewer) => self.renew_if_refused(renewer).await,
        };
        let certificates_outcome = self.reread_certificates();
        // A failure may pass: files that are replaced one by one disagree for a moment.
        if let Err(error) = token_outcome.and(certificates_outcome)
            && self.refresh_failure_log.admit().is_some()
        {
            tracing::warn!(%error, "keeping the last usable upstream credentials");
        }
    }

    fn reread_token(&self, file: &mut TokenFile) -> Result<(), CredentialsError> {
        let before = file.principal();
        file.reread(Instant::now())?;
        if file.principal() != before {
            self.note_new_identity();
        }
        Ok(())
    }

    fn reread_certificates(&self) -> Result<(), CredentialsError> {
        let mut certificates = Certificates::read(&self.cluster, &self.user, self.uses_tls)?;
        let mut current = self.current.lock();
        certificates.fall_back_on(&current.renewed);
        self.install_certificates(certificates, &mut current)
    }

    async fn renew_if_refused(&self, renewer: &Arc<Renewer>) -> Result<(), CredentialsError> {
        if self.current.lock().last_renewal.elapsed() <= RENEWAL_PAUSE_AFTER_REFUSAL {
            return Ok(());
        }
        if !self.was_refused.swap(false, Relaxed) {
            return Ok(());
        }
        self.renew_if(renewer, |_current| true).await
    }

    /// Replaces the current credential if it `needs_renewal`.
    async fn renew_if(
        &self,
        renewer: &Arc<Renewer>,
        needs_renewal: fn(&ExpiringCredential) -> bool,
    ) -> Result<(), CredentialsError> {
        if !needs_renewal(&self.current.lock().renewed) {
            return Ok(());
        }
        let mut renewal = self.renewal.lock().await;
        let old = self.current.lock().renewed.clone();
        if !needs_renewal(&old) {
            // Another caller has renewed the credential during the wait for the lock.
            return Ok(());
        }
        // There is a task already if the caller that started it has given up.
        let task = renewal.get_or_insert_with(|| tokio::spawn(renewer.clone().renew(old)));
        let joined = task.await;
        *renewal = None;

        let mut current = self.current.lock();
        current.last_renewal = Instant::now();
        let outcome = joined.map_err(CredentialsError::RenewalTask)?;
        self.install_renewed(outcome?, &mut current)
    }

    fn install_renewed(
        &self,
        new: ExpiringCredential,
        current: &mut CurrentCredentials,
    ) -> Result<(), CredentialsError> {
        if new.client_certificate != current.renewed.client_certificate {
            let certificates = Certificates {
                trust: current.certificates.trust.clone(),
                client: new.client_certificate.clone(),
            };
            self.install_certificates(certificates, current)?;
        }
        if new.token_principal() != current.renewed.token_principal() {
            self.note_new_identity();
        }
        current.renewed = new;
        Ok(())
    }

    fn install_certificates(
        &self,
        certificates: Certificates,
        current: &mut CurrentCredentials,
    ) -> Result<(), CredentialsError> {
        if certificates == current.certificates {
            return Ok(());
        }
        let tls = certificates.to_tls_configs()?;
        let generation = self.tls_generation.fetch_add(1, Relaxed) + 1;
        if tls.principal != current.tls.principal {
            self.first_generation_of_identity.store(generation, Relaxed);
            self.note_new_identity();
        }
        current.certificates = certificates;
        current.tls = tls;
        tracing::info!("reloaded the upstream's certificates");
        Ok(())
    }

    fn note_new_identity(&self) {
        self.identity.fetch_add(1, Relaxed);
        tracing::info!("the upstream credentials may now name another identity");
    }
}
