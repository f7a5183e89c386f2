//! Verifying a server's certificate.

use std::sync::Arc;

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use super::error::TlsError;
use crate::upstream::kubeconfig::Pem;

/// Whose word is taken for a server's certificate.
#[derive(Clone, PartialEq, Eq)]
pub enum Trust {
    /// The operating system's CAs.
    System,
    /// The certificates in a kubeconfig's `certificate-authority`.
    Authorities(Pem),
    /// Nothing is verified: `insecure-skip-tls-verify` is set, or the server has no TLS.
    Anyone,
}

impl Trust {
    pub(super) fn verifier(
        &self,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ServerCertVerifier>, TlsError> {
        match self {
            Self::System => {
                let verifier = rustls_platform_verifier::Verifier::new(provider.clone());
                Ok(Arc::new(verifier.map_err(TlsError::SystemAuthorities)?))
            }
            Self::Authorities(pem) => Ok(Arc::new(ListedCertificatesVerifier::new(pem, provider)?)),
            Self::Anyone => {
                let algorithms = &provider.signature_verification_algorithms;
                Ok(Arc::new(AcceptAllVerifier(algorithms.supported_schemes())))
            }
        }
    }
}

/// Trusts what the listed certificates have signed and, as Go does, those certificates themselves.
#[derive(Debug)]
struct ListedCertificatesVerifier {
    listed: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ListedCertificatesVerifier {
    fn new(pem: &Pem, provider: &Arc<CryptoProvider>) -> Result<Self, TlsError> {
        // As in Go, a certificate that cannot be read does not spoil the others.
        let listed: Vec<_> = CertificateDer::pem_slice_iter(&pem.content)
            .flatten()
            .collect();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(listed.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|source| TlsError::NoAuthority {
                origin: pem.origin.clone(),
                source,
            })?;
        Ok(Self { listed, chains })
    }
}

impl ServerCertVerifier for ListedCertificatesVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.listed.iter().any(|listed| listed == leaf) {
            return self
                .chains
                .verify_server_cert(leaf, intermediates, name, ocsp, now);
        }
        // Being listed byte for byte stands in for the chain alone. All else is still checked.
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)?;
        check_dates_and_purpose(leaf, now)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}

fn check_dates_and_purpose(leaf: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let (_, leaf) =
        x509_parser::parse_x509_certificate(leaf).map_err(|_| CertificateError::BadEncoding)?;
    let purposes = leaf
        .extended_key_usage()
        .map_err(|_| CertificateError::BadEncoding)?;
    let now = now.as_secs().cast_signed();
    if now < leaf.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > leaf.validity().not_after.timestamp() {
        Err(CertificateError::Expired)
    } else if purposes.is_some_and(|usage| !(usage.value.server_auth || usage.value.any)) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

/// Accepts any certificate and any signature. It holds the signature schemes to offer.
#[derive(Debug)]
struct AcceptAllVerifier(Vec<SignatureScheme>);

impl ServerCertVerifier for AcceptAllVerifier {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.clone()
    }
}
