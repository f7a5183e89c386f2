//! A watch with `sendInitialEvents` stands in for a list. The tests' etcd cannot serve one, so
//! the relay does, from the apiserver's objects.

use serde_json::{Value, json};
use testbed::specimen::{DESIRED, Kind, Specimen};
use testbed::wire::{JSON, gzip};
use testbed::{Call, Fixture, Proxy, Relay};

use super::stand_in;
use crate::writes::relayed_proxy;

const QUERY: &str = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan\
    &allowWatchBookmarks=true";

/// Streams the present ConfigMaps to the operator, with the bookmark that ends them.
async fn stream_list(t: &Fixture, relay: &Relay, proxy: &Proxy, coding: &str) {
    let collection = t.collection("v1", "configmaps");
    let list = t.admin.get(&collection).await;
    let event = |kind: &str, mut object: Value| {
        (object["apiVersion"], object["kind"]) = ("v1".into(), "ConfigMap".into());
        format!("{}\n", json!({"type": kind, "object": object}))
    };
    let items = list["items"].as_array().unwrap().iter().cloned();
    let mut events: String = items.map(|item| event("ADDED", item)).collect();
    let end = json!({"metadata": {
        "resourceVersion": list["metadata"]["resourceVersion"],
        "annotations": {"k8s.io/initial-events-end": "true"},
    }});
    events += &event("BOOKMARK", end);

    let body = match coding {
        "gzip" => gzip(events.as_bytes()),
        _ => events.into_bytes(),
    };
    let headers = [("content-type", JSON), ("content-encoding", coding)];
    let watch = Call::get(&collection).query(QUERY);
    let watch = stand_in(relay, watch, &headers, body.clone());
    assert_eq!(proxy.send(&watch).await.body, body);
}

#[tokio::test]
async fn initial_events_show_an_edit_and_an_absence() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    let bystander = Specimen::create(&t, Kind::ConfigMap, "b").await;
    proxy.until_local(&bystander.apply()).await;

    for coding in ["identity", "gzip"] {
        for drift in [o.set_spec(7), o.delete()] {
            proxy.until_local(&o.apply()).await;
            relay.hold_own_watches();
            stream_list(&t, &relay, &proxy, coding).await;
            t.admin.send(&drift).await.ok();
            proxy.send(&o.apply()).await.local();

            stream_list(&t, &relay, &proxy, coding).await;
            proxy.send(&o.apply()).await.forwarded();
            assert_eq!(o.stored_spec(&t.admin).await, DESIRED);
            proxy.send(&bystander.apply()).await.local();
            relay.release_own_watches();
        }
    }
}

#[tokio::test]
async fn initial_events_show_an_object_that_was_proven_absent() {
    let (t, relay, proxy) = relayed_proxy(&[]).await;
    let o = Specimen::absent(Kind::ConfigMap, &t.namespace, "a").await;
    proxy.until_local(&o.delete()).await;

    relay.hold_own_watches();
    stream_list(&t, &relay, &proxy, "identity").await;
    t.admin.send(&o.post()).await.ok();
    proxy.send(&o.delete()).await.local();
    stream_list(&t, &relay, &proxy, "identity").await;
    assert_eq!(proxy.send(&o.delete()).await.forwarded().status, 200);
}
