//! `--cache-reads`. The table in `writes::ways` has the reads that are saved, and their drift.

use serde_json::json;
use testbed::specimen::{Kind, Specimen};
use testbed::wire::{METADATA, PROTOBUF, TABLE};
use testbed::{Call, Fixture, assert_same_reply, eventually};

use crate::writes::relayed_proxy;

#[tokio::test]
async fn reads_are_forwarded_by_default() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let o = Specimen::create(&t, Kind::ServiceAccount, "a").await;
    let absent = Specimen::absent(Kind::ServiceAccount, &t.namespace, "b").await;
    proxy.until_local(&o.put()).await;
    proxy.until_local(&absent.delete()).await;
    t.assert_always_forwarded(&proxy, &o.get()).await;
    t.assert_always_forwarded(&proxy, &absent.get()).await;
}

#[tokio::test]
async fn lists_tables_and_reads_that_insist_are_always_forwarded() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--cache-reads"]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    proxy.until_local(&o.get()).await;

    for read in [
        Call::get(&o.collection),
        Call::get(&o.collection).query("fieldSelector=metadata.name%3Da"),
        // A table holds the object's age.
        o.get().accept(TABLE),
        o.get().query("resourceVersion=0"),
        o.get().header("cache-control", "no-cache"),
        Call::get(&t.path("coordination.k8s.io/v1", "leases", "a")),
        Call::get("/version"),
    ] {
        t.assert_always_forwarded(&proxy, &read).await;
    }
}

#[tokio::test]
async fn a_read_after_a_write_shows_the_write() {
    let (t, relay, proxy) = relayed_proxy(&["--cache-reads"]).await;
    let o = Specimen::create(&t, Kind::Deployment, "a").await;
    let reads = [
        o.get(),
        o.get().accept(PROTOBUF),
        Call::get(&o.scale_path()),
    ];
    let replace = json!([{"op": "replace", "path": "/spec/replicas", "value": 5}]);
    for write in [
        o.set_spec(3),
        o.set_spec(4).accept(METADATA),
        Call::json_patch(&o.path, &replace).accept(PROTOBUF),
        o.set_status(6),
        Call::put(&o.scale_path(), &o.scale(7)),
        o.put().protobuf(&o.manifest_protobuf()),
        o.set_spec(8).header("cache-control", "no-cache"),
        o.set_spec(9).accept(TABLE),
        o.delete(),
        o.post(),
        Call::delete(&o.collection),
        o.apply(),
    ] {
        let mut earlier = Vec::new();
        for read in &reads {
            let reply = proxy.send(read).await;
            // Kubernetes 1.30 names the subresource in this 404, which then is no proof.
            if !(reply.status == 404 && read.path() == o.scale_path()) {
                proxy.until_local(read).await;
            }
            earlier.push(reply.body);
        }
        relay.hold_own_watches();
        let written = proxy.send(&write).await.forwarded();
        assert!(written.status.is_success(), "{}", written.text());
        for (read, earlier) in reads.iter().zip(earlier) {
            let reply = proxy.send(read).await;
            assert_ne!(reply.body, earlier, "after {write:?}");
            assert_same_reply(&reply, &t.admin.send(read).await);
        }
        relay.release_own_watches();
    }
}

#[tokio::test]
async fn a_read_shows_each_write_while_other_reads_race_with_it() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--cache-reads"]).await;
    let o = Specimen::create(&t, Kind::ConfigMap, "a").await;
    proxy.until_local(&o.get()).await;

    let read = async || o.spec_in(&proxy.client.get(&o.path).await);
    let write_and_read = async {
        for value in 10..50 {
            proxy.send(&o.set_spec(value)).await.ok();
            assert_eq!(read().await, value);
        }
    };
    let keep_reading = async {
        let mut newest = 0;
        loop {
            let value = read().await;
            assert!(value >= newest, "read {value} after {newest}");
            newest = value;
        }
    };
    tokio::select! {
        () = write_and_read => {}
        () = keep_reading => {}
    }
}

#[tokio::test]
async fn a_change_that_only_the_proxy_saw_reaches_the_reader() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--cache-reads"]).await;
    let o = Specimen::absent(Kind::Widget, &t.namespace, "a").await;
    for change in [o.post(), o.set_status(3), o.set_spec(4), o.delete()] {
        t.assert_saved(&proxy, &o.get()).await;
        t.admin.send(&change).await.ok();
        let real = t.admin.send(&o.get()).await;
        let is_current = async || proxy.send(&o.get()).await.body == real.body;
        eventually("the read to show the change", is_current).await;
    }
}
