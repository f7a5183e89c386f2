//! The certificates that a kubeconfig holds or names, as they are now.

use crate::upstream::{
    ConfigError,
    kubeconfig::{Pem, Server, Text, User},
    tls::{Pair, Trust},
};

#[derive(Clone, PartialEq, Eq)]
pub struct Certificates {
    pub trust: Trust,
    pub pair: Option<Pair>,
}

impl Certificates {
    pub fn read(server: &Server, user: &User, is_tls: bool) -> Result<Self, ConfigError> {
        let trust = match is_tls && server.insecure_skip_tls_verify != Some(true) {
            true => {
                let (data, file) = (
                    &server.certificate_authority_data,
                    &server.certificate_authority,
                );
                Pem::load(
                    "certificate-authority",
                    data.get(),
                    file.get(),
                    &server.origin,
                )?
                .map_or(Trust::System, Trust::Authorities)
            }
            false => Trust::Anyone,
        };
        let load = |field, data: &Text, file: &Text| {
            Pem::load(field, data.get(), file.get(), &user.origin)
        };
        let certificate = load(
            "client-certificate",
            &user.client_certificate_data,
            &user.client_certificate,
        )?;
        let Some(certificate) = certificate else {
            return Ok(Self { trust, pair: None });
        };
        let key =
            load("client-key", &user.client_key_data, &user.client_key)?.ok_or_else(|| {
                ConfigError::Credentials("the client-certificate has no client-key".into())
            })?;
        Ok(Self {
            trust,
            pair: Some(Pair { certificate, key }),
        })
    }
}
