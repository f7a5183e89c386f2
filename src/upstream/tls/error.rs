//! What can go wrong with TLS, and what the user can do about it.

use std::{fmt, io};

use rustls::{AlertDescription, CertificateError, client::VerifierBuilderError};

use crate::upstream::error::with_sources;

/// Why the certificates or the key in a kubeconfig are not usable. Each field of text names a file,
/// or a field of the kubeconfig.
#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error(
        "the kubeconfig names no certificate-authority, and the system's CAs are not usable: {0}"
    )]
    SystemAuthorities(#[source] rustls::Error),
    #[error("{origin} holds no certificate")]
    NoAuthority {
        origin: String,
        source: VerifierBuilderError,
    },
    #[error("{origin} holds no PEM certificate")]
    NoClientCertificate { origin: String },
    /// The PEM parser's error is not kept, since it can quote a line of the key.
    #[error("{origin} holds no unencrypted PEM key; decrypt it with `openssl pkey`")]
    NoClientKey { origin: String },
    #[error(
        "the key in {origin} is of a kind or size that is not supported; get a certificate for an RSA key of 2048 to 8192 bits, an ECDSA key on P-256, P-384 or P-521, or an Ed25519 key"
    )]
    UnsupportedKey {
        origin: String,
        source: rustls::Error,
    },
    #[error("the key in {key} does not belong to the certificate in {certificate}")]
    KeyMismatch { key: String, certificate: String },
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

/// A failed TLS handshake. If one side is set up wrongly, the message ends with the remedy.
#[derive(Debug, thiserror::Error)]
pub struct HandshakeError(#[source] pub io::Error);

impl fmt::Display for HandshakeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&with_sources(&self.0))?;
        let rustls_error = self.0.get_ref().and_then(|inner| inner.downcast_ref());
        if let Some(remedy) = rustls_error.and_then(remedy) {
            write!(f, "; {remedy}")?;
        }
        Ok(())
    }
}

fn remedy(error: &rustls::Error) -> Option<&'static str> {
    match error {
        rustls::Error::InvalidCertificate(error) => Some(certificate_remedy(error)),
        rustls::Error::AlertReceived(
            AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion,
        ) => Some("the server must offer TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM or ChaCha20"),
        _ => None,
    }
}

fn certificate_remedy(error: &CertificateError) -> &'static str {
    use CertificateError::*;
    match error {
        UnknownIssuer => {
            "put the CA that signed it into the kubeconfig's certificate-authority, or its idp-certificate-authority for an oidc issuer"
        }
        NotValidForName | NotValidForNameContext { .. } => {
            "set the kubeconfig's tls-server-name to one of its names"
        }
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "check this machine's clock, or renew the certificate"
        }
        _ => {
            "if kubectl accepts it, add the server's own certificate to the kubeconfig's certificate-authority, or issue it again as a plain server certificate with an ECDSA, Ed25519 or RSA key of 2048 bits or more"
        }
    }
}
