//! What else a reconcile sends must not keep its no-ops from being saved.

use serde_json::{Value, json};
use testbed::fixture::object;
use testbed::{Call, Fixture, Proxy, eventually};

/// Repeats a reconcile until `count` of its calls are local three times in a row.
async fn settle(proxy: &Proxy, calls: &[Call], count: usize) {
    let mut streak = 0;
    eventually("a reconcile's no-ops to stay local", async || {
        let mut local = 0;
        for call in calls {
            let reply = proxy.send(call).await;
            assert!(
                reply.status.is_success() || reply.status == 409,
                "{}",
                reply.text()
            );
            local += usize::from(reply.is_local());
        }
        streak = if local == count { streak + 1 } else { 0 };
        streak == 3
    })
    .await;
}

fn owned(name: &str) -> Value {
    object(
        "v1",
        "ConfigMap",
        name,
        json!({"metadata": {"labels": {"owner": name}}}),
    )
}

fn list_owned(t: &Fixture, name: &str) -> Call {
    Call::get(&t.collection("v1", "configmaps")).query(&format!("labelSelector=owner%3D{name}"))
}

#[tokio::test]
async fn failing_creates_are_saved_beside_lists_by_owner() {
    let t = Fixture::new().await;
    let create = |name| Call::post(&t.collection("v1", "configmaps"), &owned(name));
    let calls = ["a", "b"].map(|name| [list_owned(&t, name), create(name)]);
    settle(&t.proxy(&[]).await, &calls.concat(), 2).await;
}

#[tokio::test]
async fn dry_runs_are_saved_beside_lists_by_owner() {
    let t = Fixture::new().await;
    let apply = |name| Call::apply(&t.config_map_path(name), &owned(name));
    for name in ["a", "b"] {
        t.admin.send(&apply(name)).await.ok();
    }
    let calls = ["a", "b"].map(|name| [list_owned(&t, name), apply(name).query("dryRun=All")]);
    settle(&t.proxy(&[]).await, &calls.concat(), 2).await;
}

#[tokio::test]
async fn a_field_selector_suspends_only_the_objects_that_it_matches() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let apply = |name: &str| {
        let secret = object("v1", "Secret", name, json!({"type": name}));
        Call::apply(&t.path("v1", "secrets", name), &secret)
    };
    let list = Call::get(&t.collection("v1", "secrets")).query("fieldSelector=type%3Da");
    settle(&proxy, &[list.clone(), apply("a"), apply("b")], 2).await;

    relay.hold_own_watches();
    t.admin.send(&Call::delete(apply("a").path())).await.ok();
    proxy.send(&list).await.ok();
    assert_eq!(proxy.send(&apply("a")).await.status, 201);
    proxy.send(&apply("b")).await.local();
}

#[tokio::test]
async fn a_delete_of_a_collection_spares_what_it_did_not_delete() {
    let t = Fixture::new().await;
    let sweep = Call::delete(&t.collection("v1", "configmaps")).query("labelSelector=stale");
    settle(
        &t.proxy(&[]).await,
        &[t.apply_config_map("a", "1"), sweep],
        1,
    )
    .await;
}

#[tokio::test]
async fn a_token_request_spares_its_service_account() {
    let t = Fixture::new().await;
    let path = t.path("v1", "serviceaccounts", "a");
    let account = object(
        "v1",
        "ServiceAccount",
        "a",
        json!({"automountServiceAccountToken": false}),
    );
    let token = Call::post(&format!("{path}/token"), &json!({"spec": {}}));
    settle(
        &t.proxy(&[]).await,
        &[Call::apply(&path, &account), token],
        1,
    )
    .await;
}
