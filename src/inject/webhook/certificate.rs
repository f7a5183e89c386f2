//! The certificate that the webhook serves, and keeping it fresh.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::self_managed::{ReconcileError, SelfManagedCertificate};
use crate::pki::{CertificateError, FileError, IssuedCertificate};

const FIRST_RETRY_PAUSE: Duration = Duration::from_millis(250);

/// The certificate for new TLS handshakes. There is none until the first refresh has succeeded.
#[derive(Debug, Default)]
pub struct ServedCertificate(Mutex<Option<Arc<CertifiedKey>>>);

impl ServedCertificate {
    fn update(&self, fresh: Arc<CertifiedKey>) {
        let mut current = self.0.lock();
        if current
            .as_ref()
            .is_none_or(|current| current.cert != fresh.cert)
        {
            tracing::info!("serving a new certificate");
            *current = Some(fresh);
        }
    }
}

impl ResolvesServerCert for ServedCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }
}

/// Where the webhook's certificate comes from.
pub enum CertificateSource {
    Files(CertificateFiles),
    SelfManaged(Box<SelfManagedCertificate>),
}

/// The PEM files of a certificate and its key, which someone else renews, such as cert-manager.
pub struct CertificateFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// Why a [`CertificateSource`] gave no certificate.
#[derive(Debug, thiserror::Error)]
pub enum RefreshError {
    #[error(transparent)]
    Read(#[from] FileError),
    #[error("{} and {} are not a usable pair: {source}", cert.display(), key.display())]
    UnusablePair {
        cert: PathBuf,
        key: PathBuf,
        source: CertificateError,
    },
    #[error(transparent)]
    Reconcile(#[from] ReconcileError),
}

impl CertificateSource {
    /// Gives `served` the source's present certificate. On an error, `served` keeps the one it has.
    pub async fn refresh(&mut self, served: &ServedCertificate) -> Result<(), RefreshError> {
        let fresh = match self {
            Self::Files(files) => files.read()?,
            Self::SelfManaged(certificate) => certificate.reconcile().await?,
        };
        served.update(fresh);
        Ok(())
    }

    /// Refreshes until that succeeds. The pause doubles after each failure, up to `max_pause`.
    pub async fn refresh_with_retries(&mut self, served: &ServedCertificate, max_pause: Duration) {
        let mut pause = FIRST_RETRY_PAUSE.min(max_pause);
        while let Err(error) = self.refresh(served).await {
            tracing::warn!(%error, "cannot refresh the certificate");
            tokio::time::sleep(pause).await;
            pause = max_pause.min(pause * 2);
        }
    }
}

impl CertificateFiles {
    fn read(&self) -> Result<Arc<CertifiedKey>, RefreshError> {
        let read = |path| std::fs::read_to_string(path).map_err(FileError::on("read", path));
        let pair = IssuedCertificate {
            cert_pem: read(&self.cert)?,
            key_pem: read(&self.key)?,
        };
        match pair.certified_key() {
            Ok(key) => Ok(Arc::new(key)),
            Err(source) => Err(RefreshError::UnusablePair {
                cert: self.cert.clone(),
                key: self.key.clone(),
                source,
            }),
        }
    }
}
