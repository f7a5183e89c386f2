//! A certificate that the webhook makes for itself.
//!
//! The replicas share one long-lived CA through a Secret, and each signs its own serving
//! certificate in memory, so renewal needs no coordination. Every write names the version that was
//! read: of two racing replicas one loses, and adopts the winner's CA on its next try.

use std::{sync::Arc, time::Duration};

use http::Uri;
use k8s_openapi::{
    ByteString,
    api::{
        admissionregistration::v1::{MutatingWebhookConfiguration, WebhookClientConfig},
        core::v1::Secret,
    },
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use rustls::sign::CertifiedKey;
use serde_json::json;

use crate::{
    client::ApiError,
    pki::{Authority, CertificateError, RenewalWindow},
};

/// The Secret's key for the CA's certificate.
const CA_CERT: &str = "ca.crt";
/// The Secret's key for the CA's private key.
const CA_KEY: &str = "ca.key";

/// Keeps a CA in a Secret, has the webhook's configuration trust it, and signs with it.
pub struct SelfManagedCertificate {
    client: Client,
    secret_name: String,
    configuration_name: String,
    lifetime: Duration,
    current: Option<ServingCertificate>,
}

/// A serving certificate, with what decides whether it is still the right one.
struct ServingCertificate {
    key: Arc<CertifiedKey>,
    ca_pem: String,
    server_names: Vec<String>,
    renewal: RenewalWindow,
}

/// Why there is no certificate that the apiserver trusts.
#[derive(Debug, thiserror::Error)]
pub enum ReconcileError {
    #[error("cannot {verb} MutatingWebhookConfiguration {name}: {source}")]
    Configuration {
        verb: &'static str,
        name: String,
        source: ApiError,
    },
    #[error("MutatingWebhookConfiguration {0} has no webhook")]
    NoWebhook(String),
    /// `name` is `NAMESPACE/NAME`.
    #[error("cannot {verb} Secret {name}: {source}")]
    Secret {
        verb: &'static str,
        name: String,
        source: ApiError,
    },
    #[error("in Secret {name} {source}; remove {CA_CERT} and {CA_KEY} from it to get a new CA")]
    UnusableCa {
        name: String,
        source: CertificateError,
    },
    #[error(transparent)]
    Sign(#[from] CertificateError),
}

impl SelfManagedCertificate {
    /// The Secret is in the client's default namespace, which is the webhook's own. `lifetime` is
    /// that of each serving certificate.
    pub fn new(
        client: Client,
        secret_name: &str,
        configuration_name: &str,
        lifetime: Duration,
    ) -> Self {
        Self {
            client,
            secret_name: secret_name.to_owned(),
            configuration_name: configuration_name.to_owned(),
            lifetime,
            current: None,
        }
    }

    /// Brings the Secret and the configuration up to date, and returns a certificate that the
    /// configuration trusts.
    pub async fn reconcile(&mut self) -> Result<Arc<CertifiedKey>, ReconcileError> {
        // The configuration is read before the CA. If the CA is stale by the time that it is
        // published, the write then meets a conflict.
        let configuration = self.configurations().get(&self.configuration_name).await;
        let configuration =
            configuration.map_err(|error| self.configuration_error("get", error))?;
        let webhooks = configuration.webhooks.iter().flatten();
        let server_names: Vec<_> = webhooks
            .filter_map(|webhook| server_name(&webhook.client_config))
            .collect();
        if server_names.is_empty() {
            return Err(ReconcileError::NoWebhook(self.configuration_name.clone()));
        }
        let authority = self.load_or_create_ca().await?;
        self.publish_ca(&configuration, &authority).await?;
        Ok(self.reuse_or_issue(&authority, server_names)?)
    }

    async fn load_or_create_ca(&self) -> Result<Authority, ReconcileError> {
        let secret = self.secrets().get(&self.secret_name).await;
        let secret = secret.map_err(|error| self.secret_error("get", error))?;
        let data = secret.data.unwrap_or_default();
        if data.contains_key(CA_CERT) || data.contains_key(CA_KEY) {
            // It may be someone's own CA, or the wrong Secret, so it is never overwritten.
            let pem = |key| match data.get(key) {
                Some(ByteString(bytes)) => String::from_utf8_lossy(bytes),
                None => "".into(),
            };
            let stored = Authority::from_pem(&pem(CA_CERT), &pem(CA_KEY));
            return stored.map_err(|source| ReconcileError::UnusableCa {
                name: self.qualified_secret_name(),
                source,
            });
        }

        let authority = Authority::generate("kube-hush webhook CA")?;
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": secret.metadata.resource_version},
            "data": {
                CA_CERT: ByteString(authority.cert_pem().into()),
                CA_KEY: ByteString(authority.key_pem().into()),
            },
        }));
        self.secrets()
            .patch(&self.secret_name, &PatchParams::default(), &patch)
            .await
            .map_err(|error| self.secret_error("patch", error))?;
        tracing::info!("made a CA");
        Ok(authority)
    }

    /// Makes `authority` the `caBundle` of every webhook in `configuration`, unless it is already.
    async fn publish_ca(
        &self,
        configuration: &MutatingWebhookConfiguration,
        authority: &Authority,
    ) -> Result<(), ReconcileError> {
        let bundle = ByteString(authority.cert_pem().into());
        let webhooks = configuration.webhooks.as_deref().unwrap_or_default();
        let is_published = webhooks
            .iter()
            .all(|webhook| webhook.client_config.ca_bundle.as_ref() == Some(&bundle));
        if is_published {
            return Ok(());
        }
        // The patch merges webhooks by name, so it keeps the fields that `k8s-openapi` lacks.
        let webhooks: Vec<_> = webhooks
            .iter()
            .map(|webhook| json!({"name": webhook.name, "clientConfig": {"caBundle": bundle}}))
            .collect();
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": configuration.metadata.resource_version},
            "webhooks": webhooks,
        }));
        self.configurations()
            .patch(&self.configuration_name, &PatchParams::default(), &patch)
            .await
            .map_err(|error| self.configuration_error("patch", error))?;
        tracing::info!("published the CA");
        Ok(())
    }

    /// Keeps the current certificate while it has this CA and these names, and is not due for renewal.
    fn reuse_or_issue(
        &mut self,
        authority: &Authority,
        server_names: Vec<String>,
    ) -> Result<Arc<CertifiedKey>, CertificateError> {
        if let Some(current) = &self.current
            && current.ca_pem == authority.cert_pem()
            && current.server_names == server_names
            && !current.renewal.is_over()
        {
            return Ok(current.key.clone());
        }
        let issued = authority.issue(&server_names, self.lifetime)?;
        let key = Arc::new(issued.certified_key()?);
        self.current = Some(ServingCertificate {
            key: key.clone(),
            ca_pem: authority.cert_pem().to_owned(),
            server_names,
            renewal: RenewalWindow::starting_now(self.lifetime),
        });
        Ok(key)
    }

    fn configurations(&self) -> Api<MutatingWebhookConfiguration> {
        Api::all(self.client.clone())
    }

    fn secrets(&self) -> Api<Secret> {
        Api::default_namespaced(self.client.clone())
    }

    fn qualified_secret_name(&self) -> String {
        format!("{}/{}", self.client.default_namespace(), self.secret_name)
    }

    fn configuration_error(&self, verb: &'static str, error: kube::Error) -> ReconcileError {
        ReconcileError::Configuration {
            verb,
            name: self.configuration_name.clone(),
            source: error.into(),
        }
    }

    fn secret_error(&self, verb: &'static str, error: kube::Error) -> ReconcileError {
        ReconcileError::Secret {
            verb,
            name: self.qualified_secret_name(),
            source: error.into(),
        }
    }
}

/// The name that the apiserver expects in the certificate of a webhook with this configuration.
fn server_name(config: &WebhookClientConfig) -> Option<String> {
    if let Some(url) = &config.url {
        let url: Uri = url.parse().ok()?;
        // A URL has an IPv6 address in brackets, and a certificate has it without.
        return Some(url.host()?.trim_matches(['[', ']']).to_owned());
    }
    let service = config.service.as_ref()?;
    Some(format!("{}.{}.svc", service.name, service.namespace))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_follows_how_the_apiserver_dials() {
        let name = |config| server_name(&serde_json::from_value(config).unwrap()).unwrap();
        assert_eq!(
            name(json!({"service": {"name": "a", "namespace": "b"}})),
            "a.b.svc"
        );
        assert_eq!(name(json!({"url": "https://[::1]:8443/inject"})), "::1");
    }
}
