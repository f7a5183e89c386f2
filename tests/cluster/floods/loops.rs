//! A loop that the test itself plays, so that it knows which event is held.

use serde_json::{Value, json};
use testbed::*;

use super::flood;
use crate::telemetry::report_text;

/// A loop's echo is then held for longer than any test lasts.
const HOLDING: &[&str] = &["--calm", "--coalesce=configmaps=1h"];

fn version_of(event: &Value) -> String {
    event["object"]["metadata"]["resourceVersion"]
        .as_str()
        .unwrap()
        .into()
}

async fn watch(t: &Fixture, proxy: &Proxy, version: &str) -> Stream {
    proxy
        .client
        .watch_from(&t.collection("v1", "configmaps"), version)
        .await
}

async fn held_events(proxy: &Proxy) -> usize {
    proxy
        .metrics()
        .await
        .count("kube_hush_calmed_total", &[("what", "held_event")])
}

/// Writes `a` after each echo, until one is held. Returns the watch, and the held event's version.
async fn loop_until_held(t: &Fixture, proxy: &Proxy) -> (Stream, String) {
    let created = t.admin.send(&t.apply_config_map("a", "0")).await;
    let mut events = watch(t, proxy, &created.resource_version()).await;
    for value in 1..200 {
        let version = proxy
            .send(&t.apply_config_map("a", &value.to_string()))
            .await
            .resource_version();
        let is_held = async || held_events(proxy).await > 0;
        tokio::select! {
            event = events.event() => assert_eq!(version_of(&event.unwrap()), version),
            () = eventually("an echo", is_held) => return (events, version),
        }
    }
    panic!("no echo was held");
}

/// Has a new object overtake what is held, and returns its version.
async fn overtake(t: &Fixture, events: &mut Stream, name: &str) -> String {
    let version = t
        .admin
        .send(&t.apply_config_map(name, "1"))
        .await
        .resource_version();
    assert_eq!(version_of(&events.event().await.unwrap()), version);
    version
}

async fn conflict(t: &Fixture, proxy: &Proxy) {
    let stale = Call::merge_patch(
        &t.config_map_path("a"),
        &json!({"metadata": {"resourceVersion": "1"}}),
    );
    assert_eq!(proxy.send(&stale).await.status, 409);
}

/// Returns once the proxy has noticed.
async fn hang_up(events: Stream, proxy: &Proxy) {
    drop(events);
    // On HTTP/2 the first request can overtake the reset, and the second cannot.
    for _ in 0..2 {
        proxy.send(&Call::get("/version")).await;
    }
}

#[tokio::test]
async fn a_held_event_outlasts_a_cut_and_its_client_is_not_sent_back() {
    for joining in ["--join-watches=true", "--join-watches=false"] {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[HOLDING, &[joining]].concat()).await;
        let (mut events, held) = loop_until_held(&t, &proxy).await;
        let overtaking = overtake(&t, &mut events, "b").await;
        hang_up(events, &proxy).await;

        let mut events = watch(&t, &proxy, &overtaking).await;
        conflict(&t, &proxy).await;
        assert_eq!(version_of(&events.event().await.unwrap()), held);
        hang_up(events, &proxy).await;

        // From that version, the apiserver would send `b` again.
        let mut events = watch(&t, &proxy, &held).await;
        overtake(&t, &mut events, "c").await;
    }
}

#[tokio::test]
async fn after_a_restart_the_client_is_told_once_to_list_again() {
    let t = Fixture::new().await;
    let mut proxy = t.proxy(HOLDING).await;
    let (mut events, _) = loop_until_held(&t, &proxy).await;
    let overtaking = overtake(&t, &mut events, "b").await;
    proxy.process.kill();
    proxy.restart().await;

    let error = watch(&t, &proxy, &overtaking).await.event().await.unwrap();
    assert_eq!(
        (&error["type"], &error["object"]["code"]),
        (&json!("ERROR"), &json!(410))
    );
    for name in ["c", "d"] {
        let list = proxy
            .send(&Call::get(&t.collection("v1", "configmaps")))
            .await;
        let mut events = watch(&t, &proxy, &list.resource_version()).await;
        overtake(&t, &mut events, name).await;
        proxy.restart().await;
    }
}

#[tokio::test]
async fn a_loop_leads_the_report_and_is_in_the_metrics_and_the_log() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--calm", "--mode=observe"]).await;
    let mut events = proxy.client.watch(&t.collection("v1", "configmaps")).await;
    let mut value = 0;
    eventually("an echo that would have been held", async || {
        value += 1;
        let version = proxy
            .send(&t.apply_config_map("a", &value.to_string()))
            .await
            .resource_version();
        assert_eq!(version_of(&events.event().await.unwrap()), version);
        value > 40 && held_events(&proxy).await > 0
    })
    .await;

    assert_eq!(flood(&proxy).await["calming"], "off");
    let text = report_text(&proxy).await;
    assert!(
        text.starts_with(&format!("Hot loop: configmaps {}/a, ", t.namespace)),
        "{text}"
    );
    for words in [
        "each write changes `data.key` again",
        "--calm slows it",
        "--calm would have held ",
    ] {
        assert!(text.contains(words), "{text}");
    }
    let metrics = proxy.metrics().await;
    assert!(metrics.sum("kube_hush_flood_requests_per_second", &[("kind", "loop")]) > 1.0);
    assert_eq!(metrics.count("kube_hush_flood_objects", &[]), 1);
    eventually("a log line", async || proxy.log().contains("is flooding")).await;
}

#[tokio::test]
async fn a_selector_that_the_platform_keeps_adding_to_a_webhook_is_named() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let api = "admissionregistration.k8s.io/v1";
    let collection = format!("/apis/{api}/validatingwebhookconfigurations");
    let path = format!("{collection}/{}", t.namespace);
    // It has no rules, and so is never called.
    let apply = |manager, expressions: Value| {
        let webhook = json!({"name": "a.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:1"}, "namespaceSelector": {"matchExpressions": expressions}});
        let fields = json!({"webhooks": [webhook]});
        let object = fixture::object(api, "ValidatingWebhookConfiguration", &t.namespace, fields);
        Call::apply_as(manager, &path, &object)
    };
    let ours = apply("operator", json!([]));
    let theirs = apply(
        "platform",
        json!([{"key": "control-plane", "operator": "DoesNotExist"}]),
    );
    let mut events = proxy.client.watch(&collection).await;
    // `managedFields` names the other writer only once a second has passed, however many turns that takes.
    let flood = within("a flood with another writer", async {
        loop {
            proxy.send(&ours).await.ok();
            let version = t.admin.send(&theirs).await.resource_version();
            events
                .event_where(|event| version_of(event) == version)
                .await;
            let flood = proxy.admin.get("/report").await["floods"][0].clone();
            if flood["other_writer"].is_string() {
                return flood;
            }
        }
    })
    .await;
    assert_eq!(
        [&flood["kind"], &flood["other_writer"]],
        ["fight", "platform"]
    );
    assert_eq!(
        flood["fields"][0],
        "webhooks.namespaceSelector.matchExpressions.key"
    );
    assert!(
        flood["remedy"]
            .as_str()
            .unwrap()
            .ends_with("leave that field alone")
    );
    t.admin.send(&Call::delete(&path)).await.ok();
}
