//! TLS for a listener, with a certificate that renews itself.

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustls::{
    NamedGroup, ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::{Authority, CertificateError, Term};

/// Offers HTTP/2 and HTTP/1.1, and serves a client that names no protocol too.
pub fn server_config(
    certificate: Arc<dyn ResolvesServerCert>,
) -> Result<Arc<ServerConfig>, CertificateError> {
    let mut provider = super::crypto();
    // rustls would choose it over the key that a client has sent, for a round trip and 2 ms of CPU.
    provider
        .kx_groups
        .retain(|group| group.name() != NamedGroup::secp384r1);
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config))
}

/// A loopback certificate, replaced by the first handshake after its term.
pub struct RenewingCertificate {
    authority: Authority,
    names: Vec<String>,
    lifetime: Duration,
    current: Mutex<(Arc<CertifiedKey>, Term)>,
}

impl RenewingCertificate {
    pub fn new(
        authority: Authority,
        address: IpAddr,
        lifetime: Duration,
    ) -> Result<Self, CertificateError> {
        let mut names = Vec::from(["127.0.0.1", "::1", "localhost"].map(String::from));
        if !names.contains(&address.to_string()) {
            names.push(address.to_string());
        }
        let current = Mutex::new(issue(&authority, &names, lifetime)?);
        Ok(Self {
            authority,
            names,
            lifetime,
            current,
        })
    }
}

fn issue(
    authority: &Authority,
    names: &[String],
    lifetime: Duration,
) -> Result<(Arc<CertifiedKey>, Term), CertificateError> {
    let key = authority.issue(names, lifetime)?.certified_key()?;
    Ok((Arc::new(key), Term::starting_now(lifetime)))
}

impl ResolvesServerCert for RenewingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        if current.1.is_over() {
            match issue(&self.authority, &self.names, self.lifetime) {
                Ok(renewed) => *current = renewed,
                Err(error) => tracing::error!(%error, "cannot renew the serving certificate"),
            }
        }
        Some(current.0.clone())
    }
}

impl fmt::Debug for RenewingCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RenewingCertificate")
            .field("names", &self.names)
            .finish_non_exhaustive()
    }
}
