//! TLS for a listener, with a certificate that renews itself.

use std::{fmt, net::IpAddr, sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustls::{
    NamedGroup, ServerConfig,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use super::{Authority, CertificateError, RenewalWindow};

/// The TLS configuration of a listener. It offers HTTP/2 and HTTP/1.1, and also serves a client that
/// names no protocol.
pub fn server_config(
    certificate: Arc<dyn ResolvesServerCert>,
) -> Result<Arc<ServerConfig>, CertificateError> {
    let mut provider = super::crypto();
    // rustls ranks P-384 above the groups for which clients send a key share. Choosing it would cost
    // each handshake a further round trip, and more CPU.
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

/// A certificate for loopback. The first handshake after half of its life replaces it.
pub struct RenewingCertificate {
    authority: Authority,
    names: Vec<String>,
    lifetime: Duration,
    current: Mutex<CurrentCertificate>,
}

struct CurrentCertificate {
    key: Arc<CertifiedKey>,
    renewal_window: RenewalWindow,
}

impl RenewingCertificate {
    /// Issues the first certificate, for the loopback names and for `address`.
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
) -> Result<CurrentCertificate, CertificateError> {
    let key = authority.issue(names, lifetime)?.certified_key()?;
    Ok(CurrentCertificate {
        key: Arc::new(key),
        renewal_window: RenewalWindow::starting_now(lifetime),
    })
}

impl ResolvesServerCert for RenewingCertificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let mut current = self.current.lock();
        if current.renewal_window.is_over() {
            match issue(&self.authority, &self.names, self.lifetime) {
                Ok(renewed) => *current = renewed,
                Err(error) => tracing::error!(%error, "cannot renew the serving certificate"),
            }
        }
        Some(current.key.clone())
    }
}

impl fmt::Debug for RenewingCertificate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RenewingCertificate")
            .field("names", &self.names)
            .finish_non_exhaustive()
    }
}
