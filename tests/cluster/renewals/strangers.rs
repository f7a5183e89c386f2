//! Watches that must not join the stream that waits.

use serde_json::json;
use testbed::wire::{METADATA, PROTOBUF, TABLE};
use testbed::{ProxyBuilder, eventually};

use super::*;

#[tokio::test]
async fn a_watch_for_other_events_or_another_form_never_joins() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let version = park_a_stream(&t, &proxy).await;
    let same = || watch(&t, &version, LONG);
    let elsewhere = |collection: &str| Call {
        target: same().target.replace(same().path(), collection),
        ..same()
    };
    let others = [
        same().query("labelSelector=app%3Dtest"),
        same().query("fieldSelector=metadata.name%3Da"),
        same().query("allowWatchBookmarks=true"),
        // The apiserver reads the first of two, and unescapes names.
        same().query("labelSelector=a&labelSelector=b"),
        same().query("labelSelector=b&labelSelector=a"),
        same().query("l%61belSelector=a"),
        same().accept(PROTOBUF),
        same().accept(METADATA),
        same().accept(TABLE),
        same().header("cache-control", "no-cache"),
        elsewhere(&t.collection("v1", "secrets")),
        elsewhere("/api/v1/configmaps"),
    ];
    for call in &others {
        let events = Events::open(&proxy.client, call).await;
        assert!(!events.is_joined(), "{call:?}");
        events.hang_up(&proxy.client).await;
    }
    Events::open(&proxy.client, &same()).await.joined();
    assert_eq!(upstream(&t).len(), 1 + others.len());
}

#[tokio::test]
async fn another_caller_neither_joins_a_stream_nor_leaves_one() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let version = park_a_stream(&t, &proxy).await;
    let call = watch(&t, &version, LONG);
    let (permitted, refused) = (t.plane.new_operator(), t.plane.new_unprivileged_user());

    let client = proxy.client.with_token(&refused.token);
    assert_eq!(client.stream(&call).await.status, 403);
    assert!(
        proxy
            .client
            .anonymous()
            .stream(&call)
            .await
            .status
            .is_client_error()
    );
    let client = proxy.client.with_token(&permitted.token);
    for _ in 0..2 {
        Events::open(&client, &call)
            .await
            .forwarded()
            .hang_up(&client)
            .await;
    }
    let theirs = t.plane.audit.requests(&permitted.name);
    assert_eq!(theirs.iter().filter(|it| it.uri == call.target).count(), 2);

    let _first = Events::open(&proxy.client, &call).await.joined();
    Events::open(&proxy.client, &call).await.forwarded();
}

#[tokio::test]
async fn two_watches_at_once_each_keep_a_stream() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut version = edit(&t, 0).await;
    for round in 1..=3 {
        let call = watch(&t, &version, LONG);
        let both = [
            Events::open(&proxy.client, &call).await,
            Events::open(&proxy.client, &call).await,
        ];
        version = edit(&t, round).await;
        for mut events in both {
            events.expect(std::slice::from_ref(&version)).await;
            events.hang_up(&proxy.client).await;
        }
    }
    assert_eq!(upstream(&t).len(), 2);
}

#[tokio::test]
async fn a_new_identity_ends_the_streams_of_the_old() {
    let t = Fixture::new().await;
    let (old, new) = (
        t.service_account("old").await,
        t.service_account("new").await,
    );
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["watch"]}]);
    t.grant(&old, Some(&t.namespace), rules).await;
    let user = json!({"tokenFile": t.write("token", &old.token)});
    let proxy = ProxyBuilder::new(&t.kubeconfig().with_user(user))
        .start()
        .await;
    let version = park_a_stream(&t, &proxy).await;
    let call = watch(&t, &version, LONG);
    let selecting = call.clone().query("labelSelector=app");
    let running = Events::open(&proxy.client, &selecting).await;

    t.write("token", &new.token);
    assert!(running.rest().await.is_empty());
    assert_eq!(proxy.client.stream(&call).await.status, 403);
    let are_closed = async || t.plane.audit.open_watches(&old.name).is_empty();
    eventually("the old identity's watches to end", are_closed).await;
}
