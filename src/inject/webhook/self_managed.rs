//! A certificate that the webhook makes for itself.
//!
//! The replicas share one long-lived CA through a Secret, and each signs its own serving
//! certificate in memory, so renewal needs no coordination. Every write names the version that was
//! read: of two racing replicas one loses, and adopts the winner's CA on its next try.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{Method, Uri};
use rustls::sign::CertifiedKey;
use serde_json::{Value, json};
use tower::BoxError;

use crate::{
    client::Api,
    pki::{Authority, Term},
};

const CA_CERT: &str = "ca.crt";
const CA_KEY: &str = "ca.key";

pub struct SelfManaged {
    api: Arc<Api>,
    secret: Remote,
    configuration: Remote,
    lifetime: Duration,
    current: Option<Leaf>,
}

struct Remote {
    path: String,
    description: String,
}

struct Leaf {
    key: Arc<CertifiedKey>,
    ca_pem: String,
    names: Vec<String>,
    term: Term,
}

impl SelfManaged {
    /// The Secret is in the webhook's own namespace.
    pub fn new(api: Arc<Api>, secret: &str, configuration: &str, lifetime: Duration) -> Self {
        let namespace = &api.namespace;
        let configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        Self {
            secret: Remote {
                path: format!("/api/v1/namespaces/{namespace}/secrets/{secret}"),
                description: format!("Secret {namespace}/{secret}"),
            },
            configuration: Remote {
                path: format!("{configurations}/{configuration}"),
                description: format!("MutatingWebhookConfiguration {configuration}"),
            },
            api,
            lifetime,
            current: None,
        }
    }

    /// Returns a certificate that the configuration trusts.
    pub async fn reconcile(&mut self) -> Result<Arc<CertifiedKey>, BoxError> {
        // Read first, so that a CA which is stale by the time it is published meets a conflict.
        let configuration = self.send(Method::GET, &self.configuration, None).await?;
        let webhooks = configuration["webhooks"]
            .as_array()
            .map_or(&[][..], Vec::as_slice);
        let names: Vec<_> = webhooks.iter().filter_map(server_name).collect();
        if names.is_empty() {
            return Err(format!("{} has no webhook", self.configuration.description).into());
        }
        let authority = self.authority().await?;
        let bundle = STANDARD.encode(authority.cert_pem());
        if webhooks
            .iter()
            .any(|it| it["clientConfig"]["caBundle"] != bundle)
        {
            let trusting =
                |it: &Value| json!({"name": it["name"], "clientConfig": {"caBundle": bundle}});
            let change = json!({"webhooks": webhooks.iter().map(trusting).collect::<Value>()});
            self.patch(&self.configuration, &configuration, change)
                .await?;
            tracing::info!("published the CA");
        }

        let is_good = |leaf: &Leaf| {
            leaf.ca_pem == authority.cert_pem() && leaf.names == names && !leaf.term.is_over()
        };
        let leaf = match self.current.take().filter(is_good) {
            Some(leaf) => leaf,
            None => Leaf {
                key: Arc::new(authority.issue(&names, self.lifetime)?.certified_key()?),
                ca_pem: authority.cert_pem().to_owned(),
                names,
                term: Term::starting_now(self.lifetime),
            },
        };
        Ok(self.current.insert(leaf).key.clone())
    }

    async fn authority(&self) -> Result<Authority, BoxError> {
        let secret = self.send(Method::GET, &self.secret, None).await?;
        let read =
            |key| String::from_utf8(STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
        let stored = (read(CA_CERT), read(CA_KEY));
        if stored != (None, None) {
            // It may be someone's own CA, or the wrong Secret, so it is never overwritten.
            let (cert, key) = (stored.0.unwrap_or_default(), stored.1.unwrap_or_default());
            return Authority::from_pem(&cert, &key).map_err(|error| {
                let secret = &self.secret.description;
                format!(
                    "in {secret} {error}; remove {CA_CERT} and {CA_KEY} from it to get a new CA"
                )
                .into()
            });
        }
        let authority = Authority::generate("kube-hush webhook CA")?;
        let change = json!({"data": {
            CA_CERT: STANDARD.encode(authority.cert_pem()),
            CA_KEY: STANDARD.encode(authority.key_pem()),
        }});
        self.patch(&self.secret, &secret, change).await?;
        tracing::info!("made a CA");
        Ok(authority)
    }

    async fn patch(
        &self,
        remote: &Remote,
        read: &Value,
        mut change: Value,
    ) -> Result<(), BoxError> {
        change["metadata"] = json!({"resourceVersion": read["metadata"]["resourceVersion"]});
        self.send(Method::PATCH, remote, Some(change))
            .await
            .map(drop)
    }

    async fn send(
        &self,
        method: Method,
        remote: &Remote,
        body: Option<Value>,
    ) -> Result<Value, BoxError> {
        let action = format!(
            "cannot {} {}",
            method.as_str().to_lowercase(),
            remote.description
        );
        let reply = match body {
            None => self.api.get(&remote.path).await,
            Some(body) => self
                .api
                .write(method, &remote.path, &body)
                .await
                .map(|it| it.object),
        };
        Ok(reply.map_err(|cause| format!("{action}: {cause}"))?)
    }
}

/// The name that the apiserver expects in the webhook's certificate.
fn server_name(webhook: &Value) -> Option<String> {
    let client = &webhook["clientConfig"];
    if let Some(url) = client["url"].as_str() {
        let url: Uri = url.parse().ok()?;
        return Some(url.host()?.trim_matches(['[', ']']).to_owned());
    }
    let service = &client["service"];
    let (name, namespace) = (service["name"].as_str()?, service["namespace"].as_str()?);
    Some(format!("{name}.{namespace}.svc"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_name_follows_how_the_apiserver_dials() {
        let name = |client| server_name(&json!({"clientConfig": client})).unwrap();
        assert_eq!(
            name(json!({"service": {"name": "a", "namespace": "b"}})),
            "a.b.svc"
        );
        assert_eq!(name(json!({"url": "https://[::1]:8443/inject"})), "::1");
    }
}
