//! A mutating admission webhook for one namespace.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::call::Call;
use super::client::Protocol;
use super::fixture::{Fixture, object};
use super::server::{Server, read_call, respond};

const API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// Serves until it is dropped.
pub struct Webhook {
    /// Makes the apiserver ask it about writes of Secrets and ConfigMaps in the fixture's namespace.
    pub registration: Call,
    _server: Server,
}

impl Webhook {
    pub fn start(t: &Fixture, mutate: impl Fn(&mut Value) + Send + Sync + 'static) -> Self {
        let mutate = Arc::new(mutate);
        let server = Server::start(
            &t.plane.ca.loopback_cert(),
            &[Protocol::Http1],
            move |request| {
                let mutate = mutate.clone();
                async move {
                    let review = serde_json::from_slice(&read_call(request).await?.body)?;
                    Ok(respond(
                        200,
                        "application/json",
                        answer(&review, &*mutate).to_string(),
                    ))
                }
            },
        );
        let webhooks = json!({"webhooks": [{
            "name": "mutate.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "clientConfig": {"url": server.url(), "caBundle": STANDARD.encode(t.plane.ca.cert())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}},
            "rules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["secrets", "configmaps"],
                "operations": ["CREATE", "UPDATE"],
            }],
        }]});
        let configuration = object(
            API_VERSION,
            "MutatingWebhookConfiguration",
            &t.namespace,
            webhooks,
        );
        let collection = format!("/apis/{API_VERSION}/mutatingwebhookconfigurations");
        Self {
            registration: Call::post(&collection, &configuration),
            _server: server,
        }
    }
}

fn answer(review: &Value, mutate: impl Fn(&mut Value)) -> Value {
    let sent = &review["request"]["object"];
    let mut mutated = sent.clone();
    mutate(&mut mutated);
    let patch = serde_json::to_vec(&json_patch::diff(sent, &mutated)).unwrap();
    json!({
        "apiVersion": "admission.k8s.io/v1",
        "kind": "AdmissionReview",
        "response": {
            "uid": review["request"]["uid"],
            "allowed": true,
            "patchType": "JSONPatch",
            "patch": STANDARD.encode(patch),
        },
    })
}
