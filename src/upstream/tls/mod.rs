//! TLS towards a server: whom to trust, and which certificate to present.

mod client_certificate;
mod trust;

use std::sync::Arc;

pub use client_certificate::Pair;
use rustls::{AlertDescription, CertificateError, ClientConfig, Error, sign::SingleCertAndKey};
pub use trust::Trust;

use super::{error::ConfigError, principal::Principal};

/// Whether a connection presents the proxy's client certificate.
#[derive(Clone, Copy)]
pub enum Identity {
    Own,
    None,
}

pub struct Tls {
    own: Arc<ClientConfig>,
    anonymous: Arc<ClientConfig>,
    /// Who the client certificate names.
    pub certified: Option<Principal>,
}

impl Tls {
    pub fn new(trust: &Trust, pair: Option<&Pair>) -> Result<Self, ConfigError> {
        let provider = Arc::new(crate::pki::crypto());
        let verifier = trust
            .verifier(&provider)
            .map_err(ConfigError::Credentials)?;
        let key = pair.map(|pair| pair.load(&provider)).transpose();
        let key = key.map_err(ConfigError::Credentials)?;
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| ConfigError::Credentials(error.to_string()))?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        // Built apart, so that no stranger resumes a session that the certificate began.
        let anonymous = builder.clone().with_no_client_auth().into();
        Ok(Self {
            certified: key
                .as_ref()
                .and_then(|key| Some(Principal::of_certificate(key.cert.first()?))),
            own: Arc::new(match key {
                Some(key) => {
                    builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(key)))
                }
                None => builder.with_no_client_auth(),
            }),
            anonymous,
        })
    }

    pub fn config(&self, identity: Identity) -> Arc<ClientConfig> {
        match identity {
            Identity::Own => self.own.clone(),
            Identity::None => self.anonymous.clone(),
        }
    }
}

/// The way out of a handshake that failed for how one side is set up.
pub fn remedy(error: &Error) -> Option<&'static str> {
    use CertificateError::*;
    Some(match error {
        Error::InvalidCertificate(UnknownIssuer) => {
            "put the CA that signed it into the kubeconfig's certificate-authority, or its idp-certificate-authority for an oidc issuer"
        }
        Error::InvalidCertificate(NotValidForName | NotValidForNameContext { .. }) => {
            "set the kubeconfig's tls-server-name to one of its names"
        }
        Error::InvalidCertificate(
            Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. },
        ) => "check this machine's clock, or renew the certificate",
        Error::InvalidCertificate(_) => {
            "if kubectl accepts it, add the server's own certificate to the kubeconfig's certificate-authority, or issue it again as a plain server certificate with an ECDSA, Ed25519 or RSA key of 2048 bits or more"
        }
        Error::AlertReceived(
            AlertDescription::HandshakeFailure | AlertDescription::ProtocolVersion,
        ) => "the server must offer TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM or ChaCha20",
        _ => return None,
    })
}
