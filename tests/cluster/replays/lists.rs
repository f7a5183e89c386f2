//! `--cache-lists`.

use serde_json::json;
use testbed::fixture::config_map;
use testbed::wire::{GZIP_SIZE, METADATA_LIST, PROTOBUF, PROTOBUF_METADATA_LIST, TABLE};
use testbed::{Call, Crd, Fixture, Proxy, eventually};

use super::{assert_replayed, config_maps, names};
use crate::writes::relayed_proxy;

const FLAGS: &[&str] = &["--cache-lists"];

async fn with_config_maps(names: &[&str]) -> (Fixture, Proxy) {
    let t = Fixture::new().await;
    for name in names {
        t.admin.send(&t.apply_config_map(name, "1")).await.ok();
    }
    let proxy = t.proxy(FLAGS).await;
    (t, proxy)
}

fn label(t: &Fixture, name: &str, app: &str) -> Call {
    let patch = json!({"metadata": {"labels": {"app": app}}});
    Call::merge_patch(&t.config_map_path(name), &patch)
}

#[tokio::test]
async fn a_list_is_replayed_in_each_encoding_until_a_member_changes() {
    let (t, proxy) = with_config_maps(&["a"]).await;
    let large = t.apply_config_map("large", &"x".repeat(GZIP_SIZE));
    t.admin.send(&large).await.ok();
    let list = || config_maps(&t);
    let encodings = [
        (list(), None),
        (list().query("limit=500"), None),
        (list().query("pretty=true"), None),
        (list().accept(PROTOBUF), None),
        (list().accept(METADATA_LIST), None),
        (list().accept(PROTOBUF_METADATA_LIST), None),
        (list().accept_gzip(), Some("gzip")),
        (list().accept(PROTOBUF).accept_gzip(), Some("gzip")),
    ];
    for (call, coding) in &encodings {
        let answer = assert_replayed(&t, &proxy, call).await;
        assert_eq!(answer.status, 200);
        assert_eq!(answer.header("content-encoding"), *coding);
    }
    t.admin.send(&label(&t, "a", "relabelled")).await.ok();
    for (call, coding) in &encodings {
        let reply = proxy.until_forwarded(call).await;
        let reply = if coding.is_some() {
            reply.inflated()
        } else {
            reply
        };
        assert!(reply.text().contains("relabelled"));
    }
    let own = t.own_requests();
    assert_eq!(own.iter().filter(|it| it.verb == "watch").count(), 1);
}

#[tokio::test]
async fn an_object_that_enters_or_leaves_a_selector_ends_the_replay() {
    let (t, proxy) = with_config_maps(&["a", "b"]).await;
    let list = config_maps(&t).query("labelSelector=app+in+(x,y)");
    for (change, after) in [
        (label(&t, "a", "x"), &["a"][..]),
        (label(&t, "b", "y"), &["a", "b"]),
        (label(&t, "a", "z"), &["b"]),
        (Call::delete(&t.config_map_path("b")), &[]),
    ] {
        proxy.until_local(&list).await;
        t.admin.send(&change).await.ok();
        assert_eq!(names(&proxy.until_forwarded(&list).await), after);
    }
}

#[tokio::test]
async fn a_change_outside_the_selector_leaves_the_replay_until_the_operator_is_shown_it() {
    let (t, proxy) = with_config_maps(&["a", "b"]).await;
    t.admin.send(&label(&t, "a", "x")).await.ok();
    let selected = ["labelSelector=app%3Dx", "fieldSelector=metadata.name%3Da"];
    let selected = selected.map(|query| config_maps(&t).query(query));
    // The first sight of each list outdates those before it.
    for list in [&config_maps(&t), &selected[0], &selected[1]].repeat(2) {
        proxy.until_local(list).await;
    }
    t.admin.send(&t.apply_config_map("b", "2")).await.ok();
    for list in &selected {
        assert_eq!(names(&proxy.send(list).await.local()), ["a"]);
    }
    // Once the operator has been shown the change, each is forwarded once.
    proxy.until_forwarded(&config_maps(&t)).await;
    for list in &selected {
        proxy.send(list).await.forwarded();
        proxy.send(list).await.local();
    }
}

#[tokio::test]
async fn lists_by_a_field_that_the_proxy_cannot_read_are_replayed_side_by_side() {
    let (t, proxy) = with_config_maps(&[]).await;
    let secrets = t.collection("v1", "secrets");
    for name in ["a", "b"] {
        let secret = json!({"metadata": {"name": name}, "type": name});
        t.admin.send(&Call::post(&secrets, &secret)).await.ok();
    }
    let lists =
        ["a", "b"].map(|it| Call::get(&secrets).query(&format!("fieldSelector=type%3D{it}")));
    let mut count = 0;
    eventually("both to be replayed", async || {
        let mut is_quiet = true;
        for list in &lists {
            // It moves the version of the next list on.
            count += 1;
            t.admin
                .send(&t.apply_config_map("c", &count.to_string()))
                .await
                .ok();
            is_quiet &= proxy.send(list).await.is_local();
        }
        is_quiet
    })
    .await;
}

#[tokio::test]
async fn a_list_shows_each_write_through_the_proxy_while_its_watch_lags() {
    let (t, relay, proxy) = relayed_proxy(FLAGS).await;
    let list = config_maps(&t);
    for write in [
        Call::post(list.path(), &config_map("a", "1")),
        Call::post(list.path(), &json!({"metadata": {"generateName": "b-"}})),
        t.apply_config_map("a", "2").accept(PROTOBUF),
        t.apply_config_map("c", "1")
            .header("cache-control", "no-cache"),
        Call::delete(&t.config_map_path("a")),
        Call::delete(list.path()),
    ] {
        let earlier = proxy.until_local(&list).await.ok();
        relay.hold_own_watches();
        assert!(proxy.send(&write).await.forwarded().status.is_success());
        let items = proxy.send(&list).await.forwarded().ok()["items"].take();
        assert_ne!(items, earlier["items"], "after {write:?}");
        relay.release_own_watches();
    }
}

#[tokio::test]
async fn a_list_is_not_older_than_an_event_or_a_read_while_its_watch_lags() {
    let (t, relay, proxy) = relayed_proxy(FLAGS).await;
    let (list, get) = (config_maps(&t), Call::get(&t.config_map_path("a")));
    proxy.until_local(&list).await;
    relay.hold_own_watches();

    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    proxy.send(&get).await.ok();
    assert_eq!(names(&proxy.send(&list).await.forwarded()), ["a"]);

    proxy.until_local(&list).await;
    t.admin.send(&Call::delete(get.path())).await.ok();
    assert_eq!(proxy.send(&get).await.status, 404);
    assert_eq!(names(&proxy.send(&list).await.forwarded()), [""; 0]);

    let version = proxy.until_local(&list).await.resource_version();
    let mut watch = proxy.client.watch_from(list.path(), &version).await;
    t.admin.send(&t.apply_config_map("b", "1")).await.ok();
    watch.event_where(|event| event["type"] == "ADDED").await;
    assert_eq!(names(&proxy.send(&list).await.forwarded()), ["b"]);
}

#[tokio::test]
async fn a_custom_kind_is_replayed_across_namespaces() {
    let (t, proxy) = with_config_maps(&[]).await;
    let crd = Crd::namespaced().with_status().install(&t.admin).await;
    let list = Call::get(&format!("/apis/{}/v1/widgets", crd.group));
    assert_replayed(&t, &proxy, &list).await;
    let create = Call::post(&crd.collection(&t.namespace), &crd.object("a", json!({})));
    t.admin.send(&create).await.ok();
    assert_eq!(names(&proxy.until_forwarded(&list).await), ["a"]);
    assert_eq!(names(&proxy.until_local(&list).await), ["a"]);
}

#[tokio::test]
async fn pages_tables_and_lists_that_name_a_version_are_forwarded_and_cost_nothing() {
    let (t, proxy) = with_config_maps(&["a", "b"]).await;
    let first_page = config_maps(&t).query("limit=1");
    let token = t.admin.send(&first_page).await.ok()["metadata"]["continue"].take();
    for call in [
        first_page
            .clone()
            .query(&format!("continue={}", token.as_str().unwrap())),
        first_page,
        config_maps(&t).query("resourceVersion=0"),
        config_maps(&t).accept(TABLE),
        Call::get(&t.collection("v1", "events")),
        Call::get(&t.collection("coordination.k8s.io/v1", "leases")),
    ] {
        t.assert_always_forwarded(&proxy, &call).await;
    }
    assert_eq!(t.own_requests().len(), 0);
}
