//! The certificates that a kubeconfig holds or names, as they are now.

use super::{error::CredentialsError, expiring::ExpiringCredential};
use crate::upstream::{
    kubeconfig::{ClusterEntry, Pem, PemError, UserEntry},
    tls::{ClientCertificate, TlsConfigs, TlsError, Trust},
};

/// All that TLS with the apiserver depends on. It is not yet parsed, so two are cheap to compare.
#[derive(Clone, PartialEq, Eq)]
pub struct Certificates {
    pub trust: Trust,
    pub client: Option<ClientCertificate>,
}

impl Certificates {
    /// Decodes the kubeconfig's inline certificates, and reads the files that it names.
    pub fn read(
        cluster: &ClusterEntry,
        user: &UserEntry,
        uses_tls: bool,
    ) -> Result<Self, CredentialsError> {
        Ok(Self {
            trust: read_trust(cluster, uses_tls)?,
            client: read_client_certificate(user)?,
        })
    }

    /// Takes the client certificate that a plugin gave, unless the kubeconfig has one.
    pub fn fall_back_on(&mut self, renewed: &ExpiringCredential) {
        if self.client.is_none() {
            self.client = renewed.client_certificate.clone();
        }
    }

    /// Parses the certificates and the key.
    pub fn to_tls_configs(&self) -> Result<TlsConfigs, TlsError> {
        TlsConfigs::new(&self.trust, self.client.as_ref())
    }
}

fn read_trust(cluster: &ClusterEntry, uses_tls: bool) -> Result<Trust, PemError> {
    let config = &cluster.config;
    if !uses_tls || config.insecure_skip_tls_verify == Some(true) {
        return Ok(Trust::Anyone);
    }
    let authorities = Pem::load(
        "certificate-authority",
        config.certificate_authority_data.as_deref(),
        config
            .certificate_authority
            .as_deref()
            .map(|path| cluster.resolve(path)),
    )?;
    Ok(authorities.map_or(Trust::System, Trust::Authorities))
}

fn read_client_certificate(
    user: &UserEntry,
) -> Result<Option<ClientCertificate>, CredentialsError> {
    let config = &user.config;
    let certificate = Pem::load(
        "client-certificate",
        config.client_certificate_data.as_deref(),
        config
            .client_certificate
            .as_deref()
            .map(|path| user.resolve(path)),
    )?;
    let Some(certificate) = certificate else {
        // kubectl ignores a key without a certificate.
        return Ok(None);
    };
    let key = Pem::load(
        "client-key",
        user.secrets.client_key_data.as_deref(),
        config.client_key.as_deref().map(|path| user.resolve(path)),
    )?;
    let key = key.ok_or(CredentialsError::NoClientKey)?;
    Ok(Some(ClientCertificate { certificate, key }))
}
