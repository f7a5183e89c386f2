//! The watches that a role allows.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};
use testbed::fixture::config_map;
use testbed::{Call, Fixture, Proxy, eventually};

use crate::faults::support::{
    assert_no_complaints, complaints, forwards_for, logged, wait_for_log, wait_for_running,
};

async fn unprivileged() -> Fixture {
    let mut t = Fixture::new().await;
    t.user = t.plane.new_unprivileged_user();
    t
}

fn rule(verbs: &[&str], names: &[&str]) -> Value {
    json!({"apiGroups": [""], "resources": ["configmaps"], "verbs": verbs, "resourceNames": names})
}

fn writing() -> Value {
    rule(&["create", "patch"], &[])
}

fn watching(names: &[&str]) -> Value {
    json!([writing(), rule(&["list", "watch"], names)])
}

fn apply_in(namespace: &str, name: &str) -> Call {
    let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
    Call::apply(&path, &config_map(name, "1"))
}

/// Asserts that `calls`, repeated side by side, are all saved, and that each one's drift is seen.
async fn assert_all_saved(t: &Fixture, proxy: &Proxy, calls: &[Call]) {
    join_all(calls.iter().map(|call| proxy.until_local(call))).await;
    for call in calls {
        let drift = Call::merge_patch(call.path(), &json!({"data": {"key": "drifted"}}));
        t.admin.send(&drift).await.ok();
        assert_eq!(proxy.until_forwarded(call).await.ok()["data"]["key"], "1");
    }
}

async fn wait_for_open_watches(t: &Fixture, count: usize) -> Vec<String> {
    let open = || t.plane.audit.open_watches(&t.user.name);
    eventually(&format!("{count} open watches"), async || {
        open().len() == count
    })
    .await;
    open().into_iter().map(|watch| watch.uri).collect()
}

#[tokio::test]
async fn a_cluster_wide_role_ends_with_one_watch_for_many_namespaces() {
    let t = unprivileged().await;
    t.grant(&t.user, None, watching(&[])).await;
    let proxy = t.proxy(&[]).await;
    let mut calls = Vec::new();
    for _ in 0..4 {
        calls.push(apply_in(&t.new_namespace().await, "a"));
        proxy.until_local(calls.last().unwrap()).await;
    }
    assert_all_saved(&t, &proxy, &calls).await;
    let watches = wait_for_open_watches(&t, 1).await;
    assert!(watches[0].starts_with("/api/v1/configmaps?"), "{watches:?}");
    assert_no_complaints(&proxy);
}

#[tokio::test]
async fn roles_in_namespaces_give_a_watch_in_each() {
    let t = unprivileged().await;
    let mut calls = Vec::new();
    for _ in 0..8 {
        let namespace = t.new_namespace().await;
        t.grant(&t.user, Some(&namespace), watching(&[])).await;
        calls.push(apply_in(&namespace, "a"));
    }
    let proxy = t.proxy(&[]).await;
    assert_all_saved(&t, &proxy, &calls).await;
    let watches = wait_for_open_watches(&t, 8).await;
    assert!(!watches.concat().contains("fieldSelector"), "{watches:?}");
    assert_no_complaints(&proxy);
}

#[tokio::test]
async fn resource_names_give_a_watch_for_each_object_again_after_a_pause() {
    let t = unprivileged().await;
    t.grant(&t.user, None, watching(&["a", "b"])).await;
    let mut calls = Vec::new();
    for _ in 0..8 {
        let namespace = t.new_namespace().await;
        calls.extend(["a", "b"].map(|name| apply_in(&namespace, name)));
    }
    let proxy = t.proxy(&["--watch-idle", "4s"]).await;
    assert_all_saved(&t, &proxy, &calls).await;
    wait_for_running(&proxy, 0).await;
    assert_all_saved(&t, &proxy, &calls).await;
    assert_no_complaints(&proxy);
}

#[tokio::test]
async fn without_the_right_to_watch_it_forwards_names_the_verb_and_seldom_asks() {
    let t = unprivileged().await;
    let grant = async |rule| t.grant(&t.user, Some(&t.namespace), json!([rule])).await;
    grant(writing()).await;
    grant(rule(&["list"], &[])).await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");

    let started = Instant::now();
    t.assert_always_forwarded(&proxy, &apply).await;
    for _ in 0..100 {
        proxy.send(&apply).await.forwarded().ok();
    }
    let entry = wait_for_log(&proxy, "the verb watch").await;
    assert!(entry["resource"].as_str().unwrap().contains("configmaps"));
    assert_eq!(complaints(&proxy).len(), 1);
    assert_eq!(proxy.metrics().await.watches("forbidden"), 1);
    assert!(forwards_for(&proxy, "watch_forbidden").await > 50);
    // One try at once and one after 5 s. The next is minutes away.
    let tries = 1 + usize::from(started.elapsed() > Duration::from_secs(5));
    let own = t.own_requests();
    let refused = own.iter().filter(|request| request.response.code == 403);
    assert!((1..=tries).contains(&refused.count()), "{own:?}");
}

#[tokio::test]
async fn a_right_that_is_granted_later_is_used() {
    let t = unprivileged().await;
    t.grant(&t.user, Some(&t.namespace), json!([writing()]))
        .await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    eventually("a refusal", async || {
        proxy.send(&apply).await.forwarded().ok();
        !logged(&proxy, "the verb list").is_empty()
    })
    .await;

    t.grant(&t.user, Some(&t.namespace), watching(&[])).await;
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn sixty_unwatchable_names_cost_at_most_six_requests() {
    let t = unprivileged().await;
    let mut calls = Vec::new();
    for _ in 0..6 {
        let namespace = t.new_namespace().await;
        t.grant(&t.user, Some(&namespace), json!([writing()])).await;
        calls.extend((0..10).map(|n| apply_in(&namespace, &format!("name-{n}"))));
    }
    let proxy = t.proxy(&[]).await;
    // Long enough for the first retry.
    let started = Instant::now();
    let mut passes = 0;
    while passes < 4 || started.elapsed() < Duration::from_secs(8) {
        for call in &calls {
            proxy.send(call).await.forwarded().ok();
        }
        passes += 1;
    }
    let own = t.own_requests();
    assert!((1..=6).contains(&own.len()), "{own:?}");
}

#[tokio::test]
async fn discovery_is_asked_once_for_many_watches() {
    let t = unprivileged().await;
    let mut calls = Vec::new();
    for _ in 0..4 {
        let namespace = t.new_namespace().await;
        t.grant(&t.user, Some(&namespace), watching(&[])).await;
        calls.push(apply_in(&namespace, "a"));
    }
    let proxy = t.proxy(&[]).await;
    join_all(calls.iter().map(|call| proxy.until_local(call))).await;
    let own = t.own_requests();
    let discoveries = own.iter().filter(|request| request.uri == "/api/v1");
    assert_eq!(discoveries.count(), 1, "{own:?}");
}

#[tokio::test]
async fn each_missing_verb_is_named_once() {
    let t = unprivileged().await;
    t.grant(&t.user, Some(&t.namespace), json!([writing()]))
        .await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    let repeat_until_logged = async |text| {
        eventually(text, async || {
            proxy.send(&apply).await.forwarded().ok();
            !logged(&proxy, text).is_empty()
        })
        .await;
    };
    repeat_until_logged("the verb list").await;
    let listing = json!([rule(&["list"], &[])]);
    t.grant(&t.user, Some(&t.namespace), listing).await;
    repeat_until_logged("the verb watch").await;
    assert_eq!(complaints(&proxy).len(), 2);
}
