//! The certificate that the webhook serves, and keeping it fresh.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustls::{
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tower::BoxError;

use super::SelfManaged;
use crate::pki::{FileError, Issued};

const FIRST_RETRY: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub struct ServedCertificate(Mutex<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for ServedCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        self.0.lock().clone()
    }
}

pub enum Source {
    Files(CertificateFiles),
    SelfManaged(Box<SelfManaged>),
}

/// A pair that someone else renews, such as cert-manager.
pub struct CertificateFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
}

impl Source {
    /// On an error the certificate that is being served stays.
    pub async fn refresh(&mut self, served: &ServedCertificate) -> Result<(), BoxError> {
        let fresh = match self {
            Self::Files(files) => files.read()?,
            Self::SelfManaged(managed) => managed.reconcile().await?,
        };
        let mut current = served.0.lock();
        if current
            .as_ref()
            .is_none_or(|current| current.cert != fresh.cert)
        {
            tracing::info!("serving a new certificate");
            *current = Some(fresh);
        }
        Ok(())
    }

    /// Tries until it works, ever more slowly, down to once in `interval`.
    pub async fn refresh_with_retries(&mut self, served: &ServedCertificate, interval: Duration) {
        let mut pause = FIRST_RETRY.min(interval);
        while let Err(error) = self.refresh(served).await {
            tracing::warn!(%error, "cannot refresh the certificate");
            tokio::time::sleep(pause).await;
            pause = interval.min(pause * 2);
        }
    }
}

impl CertificateFiles {
    fn read(&self) -> Result<Arc<CertifiedKey>, BoxError> {
        let read = |path| std::fs::read_to_string(path).map_err(FileError::on("read", path));
        let pair = Issued {
            cert_pem: read(&self.cert)?,
            key_pem: read(&self.key)?,
        };
        let (cert, key) = (self.cert.display(), self.key.display());
        let unusable = |error| format!("{cert} and {key} are not a usable pair: {error}");
        Ok(Arc::new(pair.certified_key().map_err(unusable)?))
    }
}
