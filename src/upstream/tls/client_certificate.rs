//! A client certificate and its key.

use std::sync::Arc;

use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SigningKey},
};

use super::error::TlsError;
use crate::upstream::kubeconfig::Pem;

/// A client certificate and its key, not yet parsed.
#[derive(Clone, PartialEq, Eq)]
pub struct ClientCertificate {
    /// The certificate, which its chain may follow.
    pub certificate: Pem,
    pub key: Pem,
}

impl ClientCertificate {
    /// Parses the certificate and the key, and checks that they belong together.
    ///
    /// rustls's own check is not used. It refuses a certificate of version 1, which is what OpenSSL
    /// before 3.2 signs unless it is given extensions.
    pub(super) fn load(&self, provider: &CryptoProvider) -> Result<CertifiedKey, TlsError> {
        let no_certificate = || TlsError::NoClientCertificate {
            origin: self.certificate.origin.clone(),
        };
        let chain: Vec<_> = CertificateDer::pem_slice_iter(&self.certificate.content)
            .flatten()
            .collect();
        let leaf = chain.first().ok_or_else(no_certificate)?;
        let (_, leaf) = x509_parser::parse_x509_certificate(leaf).map_err(|_| no_certificate())?;
        let key = self.load_key(provider)?;
        if let Some(public_key) = key.public_key()
            && public_key.as_ref() != leaf.public_key().raw
        {
            return Err(TlsError::KeyMismatch {
                key: self.key.origin.clone(),
                certificate: self.certificate.origin.clone(),
            });
        }
        Ok(CertifiedKey::new(chain, key))
    }

    fn load_key(&self, provider: &CryptoProvider) -> Result<Arc<dyn SigningKey>, TlsError> {
        let origin = self.key.origin.clone();
        let Ok(der) = PrivateKeyDer::from_pem_slice(&self.key.content) else {
            return Err(TlsError::NoClientKey { origin });
        };
        let key = provider.key_provider.load_private_key(der);
        key.map_err(|source| TlsError::UnsupportedKey { origin, source })
    }
}
