//! GOAWAY, the stream limit, and readers that leave or dawdle.

use std::collections::HashSet;

use futures_util::future::join_all;
use serde_json::json;
use testbed::fixture::object;
use testbed::{Call, ControlPlane, Fixture, Protocol, TcpRelay, eventually};

use crate::faults::support::{MIB, assert_no_complaints};

#[tokio::test]
async fn goaways_fail_no_request() {
    // Flow control would turn some of the burst away, which is not what is tested.
    let flags = [
        "--goaway-chance=0.02",
        "--max-mutating-requests-inflight=4000",
    ];
    let plane = ControlPlane::with_flags(&flags).await;
    no_create_fails_or_is_repeated(Fixture::on(plane.clone()).await).await;
    watches_move_to_where_health_can_be_checked(Fixture::on(plane).await).await;
}

async fn watches_move_to_where_health_can_be_checked(t: Fixture) {
    let proxy = t.proxy(&["--health-interval", "1ms"]).await;
    let apply = t.apply_config_map("a", "1");
    let count = |verb| t.own_requests().iter().filter(|it| it.verb == verb).count();
    eventually("a health check to draw a GOAWAY", async || {
        for _ in 0..20 {
            proxy.send(&apply).await.ok();
        }
        count("watch") >= 2
    })
    .await;
    proxy.until_local(&apply).await;
    assert_eq!(count("list"), 1, "the watch started over");
    assert_no_complaints(&proxy);
}

async fn no_create_fails_or_is_repeated(t: Fixture) {
    const CREATES: usize = 1000;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let client = proxy.client.with_protocol(Protocol::Http2);
    let collection = t.collection("v1", "configmaps");

    // With generated names, a create that was sent twice would leave two objects.
    let creates = (0..CREATES).map(async |number| {
        let object = json!({"metadata": {"generateName": format!("c{number}-")}});
        client.send(&Call::post(&collection, &object)).await.ok();
    });
    join_all(creates).await;

    let list = t.admin.get(&collection).await;
    let items = list["items"].as_array().unwrap();
    let origins = items.iter().map(|item| &item["metadata"]["generateName"]);
    assert_eq!(origins.collect::<HashSet<_>>().len(), CREATES);
    assert_eq!((items.len(), t.forwarded().len()), (CREATES, CREATES));
    eventually("a GOAWAY to close a connection", async || {
        link.open() < link.accepted()
    })
    .await;

    // A watch outlives the GOAWAY on its connection. Another apiserver may answer after it, so a
    // proof is made again.
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    let mut watch = client.watch(&collection).await;
    let before = link.accepted();
    eventually("a GOAWAY on the watch's connection", async || {
        let version = Call::get("/version");
        join_all((0..20).map(|_| client.send(&version))).await;
        link.accepted() > before
    })
    .await;
    proxy.send(&apply).await.forwarded();
    proxy.until_local(&apply).await;
    t.admin.send(&t.apply_config_map("b", "1")).await.ok();
    watch
        .event_where(|event| event["object"]["metadata"]["name"] == "b")
        .await;
    assert_no_complaints(&proxy);
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn a_lease_renewal_does_not_wait_behind_watches_at_the_stream_limit() {
    let plane = ControlPlane::with_flags(&["--http2-max-streams-per-connection=10"]).await;
    let t = Fixture::on(plane).await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let collection = t.collection("v1", "configmaps");
    let path = t.path("coordination.k8s.io/v1", "leases", "leader");
    let renew = async |holder: usize| {
        let spec = json!({"spec": {"holderIdentity": holder.to_string()}});
        let lease = object("coordination.k8s.io/v1", "Lease", "leader", spec);
        proxy
            .send(&Call::apply(&path, &lease))
            .await
            .forwarded()
            .ok();
    };

    // The watches never end, so a renewal that waited for a stream would never return.
    let mut watches = join_all((0..25).map(|_| proxy.client.watch(&collection))).await;
    while watches.len() < 50 {
        watches.push(proxy.client.watch(&collection).await);
        renew(watches.len()).await;
    }
    // 51 streams need six connections, and each of three widths of window may leave one half used.
    let needed = 6..=9;
    assert!(needed.contains(&link.accepted()), "{}", link.accepted());

    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    for watch in &mut watches {
        assert_eq!(watch.event().await.unwrap()["type"], "ADDED");
    }

    // The places of abandoned watches are used again.
    drop(watches);
    let open = || t.plane.audit.open_watches(&t.user.name).len();
    eventually("the watches to end upstream", async || open() == 0).await;
    let _watches = join_all((0..50).map(|_| proxy.client.watch(&collection))).await;
    renew(0).await;
    assert!(needed.contains(&link.accepted()), "{}", link.accepted());
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn an_abandoned_watch_frees_its_upstream_stream() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let open = || t.plane.audit.open_watches(&t.user.name).len();
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let client = proxy.client.with_protocol(protocol);
        let watch = client.watch(&t.collection("v1", "configmaps")).await;
        assert_eq!(open(), 1);
        drop(watch);
        eventually("the watch to end upstream", async || open() == 0).await;
    }
}

#[tokio::test]
async fn a_slow_reader_slows_only_itself() {
    const READERS: usize = 8;
    const OBJECTS: usize = 12;
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let collection = t.collection("v1", "configmaps");
    for name in 0..OBJECTS {
        let large = t.apply_config_map(&name.to_string(), &"x".repeat(1_000_000));
        t.admin.send(&large).await.ok();
    }

    // Each list is more than the sockets and windows on its way can hold.
    let mut stalled = Vec::new();
    for protocol in [Protocol::Http1, Protocol::Http2].repeat(READERS / 2) {
        let client = proxy.client.with_protocol(protocol);
        stalled.push(client.stream(&Call::get(&collection)).await);
    }
    let mut watch = proxy.client.watch(&collection).await;
    proxy.send(&t.apply_config_map("a", "1")).await.ok();
    assert_eq!(watch.event().await.unwrap()["type"], "ADDED");
    let list = proxy.send(&Call::get(&collection)).await;
    assert!(list.body.len() > OBJECTS * 1_000_000);
    assert!(link.accepted() <= 3, "one for each width of window");

    for mut reader in stalled {
        let mut length = 0;
        while let Some(chunk) = reader.chunk().await {
            length += chunk.len();
        }
        assert!(length > OBJECTS * 1_000_000, "{length}");
    }
    let peak = proxy.peak_memory();
    assert!(peak < 48 * MIB, "{peak}");
}
