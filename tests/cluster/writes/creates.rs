//! A create is answered only with the 409 that storage gave.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use testbed::fixture::object;
use testbed::server::{read_call, respond};
use testbed::specimen::{Kind, Specimen};
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Call, Fixture, Protocol, Server, eventually};

use super::relayed_proxy;

#[tokio::test]
async fn a_create_that_succeeded_is_repeated_as_a_409() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::absent(Kind::ConfigMap, &t.namespace, "a").await;
    assert_eq!(proxy.send(&o.post()).await.forwarded().status, 201);
    let answer = t.assert_saved(&proxy, &o.post()).await;
    assert_eq!(answer.status, 409);
    assert_eq!(answer.json()["reason"], "AlreadyExists");

    relay.hold_own_watches();
    proxy.send(&o.delete()).await.ok();
    assert_eq!(proxy.send(&o.post()).await.forwarded().status, 201);
}

#[tokio::test]
async fn a_409_answers_no_other_create() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    proxy.until_local(&o.post()).await;

    let with = |fields| Call::post(&o.collection, &o.with(&fields));
    let renamed = with(json!({"metadata": {"name": "b"}}));
    assert_eq!(proxy.send(&renamed).await.forwarded().status, 201);
    let invalid = with(json!({"data": {"not a key": ""}}));
    assert_eq!(proxy.send(&invalid).await.forwarded().status, 422);
}

#[tokio::test]
async fn generated_names_and_dry_run_creates_are_always_forwarded() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    proxy.until_local(&o.post()).await;

    let absent = Specimen::absent(Kind::ConfigMap, &t.namespace, "b").await;
    let generated = json!({"metadata": {"generateName": "a-"}});
    let generated = Call::post(&o.collection, &generated);
    for create in [generated, o.post().dry_run(), absent.post().dry_run()] {
        t.assert_always_forwarded(&proxy, &create).await;
    }
}

#[tokio::test]
async fn the_409_of_an_object_that_is_being_deleted_is_no_proof() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    let finalizer = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    let finalizer = Call::merge_patch(&o.path, &finalizer);
    t.admin.send(&finalizer).await.ok();
    proxy.until_local(&o.post()).await;

    t.admin.send(&o.delete()).await.ok();
    assert_eq!(proxy.until_forwarded(&o.post()).await.status, 409);
    t.assert_always_forwarded(&proxy, &o.post()).await;
}

#[tokio::test]
async fn a_refusal_by_quota_is_no_proof() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    proxy.until_local(&o.apply()).await;

    let one = json!({"configmaps": "1"});
    let fields = json!({"spec": {"hard": one}, "status": {"hard": one, "used": one}});
    let quota = object("v1", "ResourceQuota", "full", fields);
    let path = t.path("v1", "resourcequotas", "full");
    t.admin.send(&Call::apply(&path, &quota)).await.ok();
    let usage = Call::put(&format!("{path}/status"), &quota);
    t.admin.send(&usage).await.ok();
    eventually("the quota to apply", async || {
        let reply = t.admin.send(&o.post()).await;
        reply.text().contains("exceeded quota")
    })
    .await;

    t.assert_always_forwarded(&proxy, &o.post()).await;
    assert_eq!(proxy.send(&o.post()).await.status, 403);
}

#[tokio::test]
async fn a_webhook_that_refuses_with_already_exists_is_no_proof() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let present = Specimen::create(&t, Kind::ConfigMap, "present").await;
    let absent = Specimen::absent(Kind::ConfigMap, &t.namespace, "absent").await;
    proxy.until_local(&present.apply()).await;

    let (_webhook, configuration) = refuse_creates_as_duplicates(&t).await;
    let is_refused = async || {
        let reply = t.admin.send(&present.post()).await;
        reply.text().contains("admission webhook")
    };
    eventually("the webhook to apply", is_refused).await;
    let refusal = proxy.send(&absent.post()).await;
    assert_eq!(refusal.status, 409);
    assert_eq!(refusal.json()["reason"], "AlreadyExists");
    for create in [
        present.post(),
        absent.post(),
        absent.post().accept(PROTOBUF),
    ] {
        t.assert_always_forwarded(&proxy, &create).await;
    }

    t.admin.send(&Call::delete(&configuration)).await.ok();
    eventually("the webhook to go", async || !is_refused().await).await;
    assert_eq!(proxy.send(&absent.post()).await.status, 201);
}

/// A webhook on this namespace's ConfigMaps that uses storage's own words, and the path of its
/// configuration.
async fn refuse_creates_as_duplicates(t: &Fixture) -> (Server, String) {
    let cert = t.plane.ca.loopback_cert();
    let server = Server::start(&cert, &[Protocol::Http1], async |request| {
        let mut review: Value = serde_json::from_slice(&read_call(request).await?.body)?;
        let request = review["request"].take();
        let message = format!("configmaps {} already exists", request["name"]);
        review["response"] = json!({
            "uid": request["uid"],
            "allowed": false,
            "status": {"code": 409, "reason": "AlreadyExists", "message": message},
        });
        Ok(respond(200, JSON, review.to_string()))
    });
    let webhook = json!({
        "name": "duplicates.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": server.url(), "caBundle": STANDARD.encode(t.plane.ca.cert())},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": t.namespace}},
        "rules": [{
            "operations": ["CREATE"],
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["configmaps"],
        }],
    });
    let collection = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let configuration = json!({"metadata": {"name": t.namespace}, "webhooks": [webhook]});
    let create = Call::post(collection, &configuration);
    t.admin.send(&create).await.ok();
    (server, format!("{collection}/{}", t.namespace))
}
