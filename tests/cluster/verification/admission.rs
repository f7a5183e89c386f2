//! Admission that starts to change or refuse a proven request.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde_json::{Value, json};
use testbed::fixture::{config_map, object};
use testbed::webhook::Webhook;
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Call, Client, Fixture, Proxy, eventually};

use super::support::*;

fn labelling_webhook(t: &Fixture) -> Webhook {
    Webhook::start(t, |object| {
        object["metadata"]["labels"]["mutated"] = "yes".into()
    })
}

fn is_labelled(object: &Value) -> bool {
    object["metadata"]["labels"]["mutated"] == "yes"
}

/// Whether the apiserver has loaded the labelling webhook.
async fn is_labelling(t: &Fixture) -> bool {
    let canary = t.apply_config_map("canary", "1").dry_run();
    is_labelled(&t.admin.send(&canary).await.ok())
}

async fn assert_next_apply_is_labelled(t: &Fixture, proxy: &Proxy, apply: &Call) {
    assert!(
        is_labelled(&proxy.send(apply).await.ok()),
        "the reply to {}",
        apply.path()
    );
    assert!(is_labelled(&t.admin.get(apply.path()).await));
}

#[tokio::test]
async fn a_webhook_registered_through_the_proxy_applies_at_once() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let applies = ["a", "b"].map(|name| t.apply_config_map(name, "1"));
    prove(&proxy, &applies).await;

    let webhook = labelling_webhook(&t);
    proxy.send(&webhook.registration).await.ok();
    eventually("the webhook to be loaded", async || {
        // A no-op from before the apiserver has loaded the webhook must not become a proof.
        proxy.send(&applies[0]).await.ok();
        is_labelling(&t).await
    })
    .await;
    for apply in &applies {
        assert_next_apply_is_labelled(&t, &proxy, apply).await;
    }
}

#[tokio::test]
async fn a_webhook_registered_elsewhere_applies_within_the_interval() {
    let t = Fixture::new().await;
    let proxy = t.proxy(SHORT_INTERVAL).await;
    let applies = ["a", "b", "c"].map(|name| t.apply_config_map(name, "1"));
    prove(&proxy, &applies).await;

    let webhook = labelling_webhook(&t);
    t.admin.send(&webhook.registration).await.ok();
    eventually("the webhook to be loaded", async || is_labelling(&t).await).await;
    let_the_interval_pass().await;
    for apply in applies.iter().rev() {
        assert_next_apply_is_labelled(&t, &proxy, apply).await;
    }
    prove(&proxy, &applies).await;
}

#[tokio::test]
async fn a_webhook_for_one_of_two_namespaces_applies_within_the_interval() {
    let t = Fixture::new().await;
    let proxy = t.proxy(SHORT_INTERVAL).await;
    let elsewhere = format!(
        "/api/v1/namespaces/{}/configmaps/a",
        t.new_namespace().await
    );
    let unselected = Call::apply(&elsewhere, &config_map("a", "1"));
    let selected = t.apply_config_map("a", "1");
    prove(&proxy, [&unselected, &selected, &unselected]).await;

    let webhook = labelling_webhook(&t);
    t.admin.send(&webhook.registration).await.ok();
    eventually("the webhook to be loaded", async || is_labelling(&t).await).await;
    let_the_interval_pass().await;
    assert!(!is_labelled(&proxy.send(&unselected).await.ok()));
    assert_next_apply_is_labelled(&t, &proxy, &selected).await;
}

/// Has `client` register a policy against the ConfigMap `denied` in the fixture's namespace.
async fn register_policy(t: &Fixture, client: &Client) {
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}},
            "resourceRules": [{
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "resources": ["configmaps"],
                "operations": ["UPDATE"],
            }],
        },
        "validations": [{"expression": "object.metadata.name != 'denied'"}],
    });
    let binding = json!({"policyName": t.namespace, "validationActions": ["Deny"]});
    for (resource, spec) in [
        ("validatingadmissionpolicies", policy),
        ("validatingadmissionpolicybindings", binding),
    ] {
        let collection = format!("/apis/admissionregistration.k8s.io/v1/{resource}");
        let object = json!({"metadata": {"name": t.namespace}, "spec": spec});
        client.send(&Call::post(&collection, &object)).await.ok();
    }
}

/// Proves dry runs of three ConfigMaps, the last of which is `denied`.
async fn prove_dry_runs(t: &Fixture, proxy: &Proxy) -> [Call; 3] {
    let applies = ["a", "b", "denied"].map(|name| t.apply_config_map(name, "1"));
    for apply in &applies {
        t.admin.send(apply).await.ok();
    }
    let dry_runs = applies.map(Call::dry_run);
    prove(proxy, &dry_runs).await;
    dry_runs
}

async fn assert_only_the_last_is_denied(proxy: &Proxy, dry_runs: &[Call; 3]) {
    for (dry_run, status) in dry_runs.iter().zip([200, 200, 422]) {
        assert_eq!(
            proxy.send(dry_run).await.status,
            status,
            "{}",
            dry_run.path()
        );
    }
}

#[tokio::test]
async fn a_policy_against_one_object_denies_its_dry_run_within_the_interval() {
    let t = Fixture::new().await;
    let proxy = t.proxy(SHORT_INTERVAL).await;
    let dry_runs = prove_dry_runs(&t, &proxy).await;

    register_policy(&t, &t.admin).await;
    eventually("the policy to be loaded", async || {
        proxy.send(&dry_runs[2]).await;
        t.admin.send(&dry_runs[2]).await.status == 422
    })
    .await;
    let_the_interval_pass().await;
    assert_only_the_last_is_denied(&proxy, &dry_runs).await;
}

#[tokio::test]
async fn a_policy_registered_through_the_proxy_denies_at_once() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let dry_runs = prove_dry_runs(&t, &proxy).await;

    register_policy(&t, &proxy.client).await;
    eventually("the policy to be loaded", async || {
        // The apiserver takes up to a second, which is long enough to prove the request again.
        proxy.send(&dry_runs[2]).await;
        t.admin.send(&dry_runs[2]).await.status == 422
    })
    .await;
    assert_only_the_last_is_denied(&proxy, &dry_runs).await;
}

const PLACEHOLDER: &str = "vault:db#password";

/// `field` is `data` or `stringData`.
async fn follow_a_changed_password(field: &str, accept: &str) {
    let t = Fixture::new().await;
    let vault = Arc::new(Mutex::new("first"));
    let password = vault.clone();
    let webhook = Webhook::start(&t, move |secret| {
        if password_in(secret) == PLACEHOLDER {
            secret["data"]["password"] = STANDARD.encode(*password.lock()).into();
        }
    });
    t.admin.send(&webhook.registration).await.ok();
    let canary = apply_secret(&t.namespace, "canary", PLACEHOLDER).dry_run();
    eventually("the webhook to be loaded", async || {
        password_in(&t.admin.send(&canary).await.ok()) == "first"
    })
    .await;

    let proxy = t.proxy(SHORT_INTERVAL).await;
    let applies = [("a", "plain"), ("b", "plain"), ("db", PLACEHOLDER)].map(|(name, value)| {
        let value = if field == "data" {
            STANDARD.encode(value)
        } else {
            value.into()
        };
        let secret = object("v1", "Secret", name, json!({field: {"password": value}}));
        Call::apply(&t.path("v1", "secrets", name), &secret).accept(accept)
    });
    prove(&proxy, &applies).await;

    *vault.lock() = "second";
    let_the_interval_pass().await;
    for apply in &applies {
        assert_eq!(proxy.send(apply).await.status, 200);
    }
    let stored = t.admin.get(&t.path("v1", "secrets", "db")).await;
    assert_eq!(password_in(&stored), "second", "{field}, {accept}");
}

#[tokio::test]
async fn a_password_that_a_webhook_fills_into_data_is_renewed_within_the_interval() {
    join_all([JSON, PROTOBUF].map(|accept| follow_a_changed_password("data", accept))).await;
}

#[tokio::test]
async fn a_password_that_a_webhook_fills_into_string_data_is_renewed_within_the_interval() {
    join_all([JSON, PROTOBUF].map(|accept| follow_a_changed_password("stringData", accept))).await;
}

/// How the operator comes to see that its namespace is terminating.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Sign {
    OwnDelete,
    Get,
    List,
    Event,
}

async fn create_in_a_terminating_namespace(sign: Sign) {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let namespace = format!("/api/v1/namespaces/{}", t.namespace);
    let selection = format!(
        "/api/v1/namespaces?fieldSelector=metadata.name%3D{}",
        t.namespace
    );
    let version = t
        .admin
        .send(&Call::get(&selection))
        .await
        .resource_version();
    let create = Call::post(&t.collection("v1", "configmaps"), &config_map("a", "1"));
    assert_eq!(proxy.until_local(&create).await.status, 409);

    let deleter = if sign == Sign::OwnDelete {
        &proxy.client
    } else {
        &t.admin
    };
    deleter.send(&Call::delete(&namespace)).await.ok();
    eventually("the apiserver to refuse creates", async || {
        t.admin.send(&create).await.status == 403
    })
    .await;
    match sign {
        Sign::OwnDelete => {}
        Sign::Get => drop(proxy.client.get(&namespace).await),
        Sign::List => drop(proxy.client.get(&selection).await),
        Sign::Event => {
            let mut events = proxy.client.watch_from(&selection, &version).await;
            events.skip_event_with("Terminating").await;
        }
    }
    assert_eq!(proxy.send(&create).await.status, 403, "after {sign:?}");
}

#[tokio::test]
async fn a_create_is_refused_at_once_in_a_namespace_seen_terminating() {
    let signs = [Sign::OwnDelete, Sign::Get, Sign::List, Sign::Event];
    join_all(signs.map(create_in_a_terminating_namespace)).await;
}
