//! TLS towards a server: whom to trust, and which client certificate to present.
//!
//! The aim is to accept the certificates that Go's clients, and so kubectl, accept. `trust.rs` and
//! `client_certificate.rs` each say where that takes more than rustls's defaults.
//!
//! A connection without the client certificate never resumes a TLS session that began with it.
//! Start at [`TlsConfigs`].

mod client_certificate;
mod error;
mod trust;

use std::sync::Arc;

pub use client_certificate::ClientCertificate;
pub use error::{HandshakeError, TlsError};
use rustls::{ClientConfig, sign::SingleCertAndKey};
pub use trust::Trust;

use super::principal::Principal;

/// Whether a connection presents the proxy's client certificate, if the proxy has one.
#[derive(Clone, Copy)]
pub enum ClientAuth {
    WithCertificate,
    WithoutCertificate,
}

/// rustls's configurations for one server, with the client certificate and without.
pub struct TlsConfigs {
    with_certificate: Arc<ClientConfig>,
    without_certificate: Arc<ClientConfig>,
    /// Who the client certificate names. `None` if there is no client certificate.
    pub principal: Option<Principal>,
}

impl TlsConfigs {
    /// Parses the certificates and the key, and checks that they are usable.
    pub fn new(trust: &Trust, client: Option<&ClientCertificate>) -> Result<Self, TlsError> {
        let provider = Arc::new(crate::pki::crypto());
        let verifier = trust.verifier(&provider)?;
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        // Each is built on its own, and so has its own session cache. Otherwise another caller
        // could resume a session that the client certificate began.
        let without_certificate = Arc::new(builder.clone().with_no_client_auth());
        let Some(client) = client else {
            return Ok(Self {
                with_certificate: Arc::new(builder.with_no_client_auth()),
                without_certificate,
                principal: None,
            });
        };
        let key = client.load(&provider)?;
        let principal = key.cert.first().map(|leaf| Principal::of_certificate(leaf));
        let resolver = Arc::new(SingleCertAndKey::from(key));
        Ok(Self {
            with_certificate: Arc::new(builder.with_client_cert_resolver(resolver)),
            without_certificate,
            principal,
        })
    }

    /// The configuration for a new connection.
    pub fn get(&self, client_auth: ClientAuth) -> Arc<ClientConfig> {
        match client_auth {
            ClientAuth::WithCertificate => self.with_certificate.clone(),
            ClientAuth::WithoutCertificate => self.without_certificate.clone(),
        }
    }
}
