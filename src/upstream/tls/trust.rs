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

use crate::upstream::kubeconfig::Pem;

#[derive(Clone, PartialEq, Eq)]
pub enum Trust {
    System,
    Authorities(Pem),
    /// `insecure-skip-tls-verify`, or a server without TLS.
    Anyone,
}

impl Trust {
    pub(super) fn verifier(
        &self,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Arc<dyn ServerCertVerifier>, String> {
        let pem = match self {
            Self::Authorities(pem) => pem,
            Self::Anyone => {
                let schemes = provider
                    .signature_verification_algorithms
                    .supported_schemes();
                return Ok(Arc::new(Unverified(schemes)));
            }
            Self::System => {
                return match rustls_platform_verifier::Verifier::new(provider.clone()) {
                    Ok(verifier) => Ok(Arc::new(verifier)),
                    Err(error) => Err(format!(
                        "the kubeconfig names no certificate-authority, and the system's CAs are not usable: {error}"
                    )),
                };
            }
        };
        let listed: Vec<_> = CertificateDer::pem_slice_iter(&pem.content)
            .flatten()
            .collect();
        let mut roots = RootCertStore::empty();
        // As in Go, one that can't be read does not spoil the others.
        roots.add_parsable_certificates(listed.iter().cloned());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|_| format!("{} holds no certificate", pem.source))?;
        Ok(Arc::new(Listed { listed, chains }))
    }
}

/// Trusts what the listed certificates have signed and, as Go does, those certificates themselves.
#[derive(Debug)]
struct Listed {
    listed: Vec<CertificateDer<'static>>,
    chains: Arc<WebPkiServerVerifier>,
}

impl ServerCertVerifier for Listed {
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
    } else if purposes.is_some_and(|it| !(it.value.server_auth || it.value.any)) {
        Err(CertificateError::InvalidPurpose)
    } else {
        Ok(())
    }
}

#[derive(Debug)]
struct Unverified(Vec<SignatureScheme>);

impl ServerCertVerifier for Unverified {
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
