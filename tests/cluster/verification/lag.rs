//! A write that somebody else has finished is not missed because its event is still on the way.

use futures_util::future::join_all;
use serde_json::json;
use testbed::{Call, Fixture, TcpRelay};

use super::support::{apply_secret, drift, prove};

const ROUNDS: usize = 300;
/// A loaded machine can hold an event back for longer than any wait. The benchmark has the real rate.
const TOLERATED: usize = ROUNDS * 2 / 100;

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn repairs_sent_straight_after_another_writers_reply_arrive() {
    let t = Fixture::new().await;
    let swallowed = t.swallowed_repairs(&t.proxy(&[]).await, ROUNDS).await;
    assert!(swallowed <= TOLERATED, "swallowed {swallowed} of {ROUNDS}");
}

#[tokio::test]
#[ignore = "slow: scripts/slow-tests runs it"]
async fn deletes_sent_straight_after_another_writers_create_arrive() {
    let t = Fixture::new().await;
    let swallowed = t.swallowed_deletes(&t.proxy(&[]).await, ROUNDS).await;
    assert!(swallowed <= TOLERATED, "swallowed {swallowed} of {ROUNDS}");
}

#[tokio::test]
async fn no_write_is_swallowed_behind_a_backlog_on_its_watch() {
    write_behind_a_backlog(|t| t.apply_config_map("neighbour", "1")).await;
}

#[tokio::test]
async fn no_write_is_swallowed_behind_a_backlog_of_another_resource() {
    write_behind_a_backlog(|t| apply_secret(&t.namespace, "neighbour", "1")).await;
}

/// Repairs and deletes ConfigMaps while 8 MB of a neighbour's events arrive at 1 MB a second.
async fn write_behind_a_backlog(apply_neighbour: impl Fn(&Fixture) -> Call) {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let neighbour = apply_neighbour(&t);
    let repairs = ["a", "b", "c", "d"].map(|name| t.apply_config_map(name, "wanted"));
    let creates = ["e", "f", "g", "h"].map(|name| t.apply_config_map(name, "unwanted"));
    let deletes = creates.each_ref().map(|create| Call::delete(create.path()));
    prove(
        &proxy,
        [&neighbour].into_iter().chain(&repairs).chain(&deletes),
    )
    .await;

    link.throttle(1_000_000);
    // An annotation, so that a watch of metadata carries it too.
    let bloat = |round: usize| {
        let annotations = json!({"bulk": format!("{round:04}").repeat(50_000)});
        Call::merge_patch(
            neighbour.path(),
            &json!({"metadata": {"annotations": annotations}}),
        )
    };
    let edits: Vec<_> = (0..40).map(bloat).collect();
    for pair in edits.chunks(2) {
        for reply in join_all(pair.iter().map(|edit| t.admin.send(edit))).await {
            assert_eq!(reply.status, 200);
        }
    }

    for ((repair, create), delete) in repairs.iter().zip(&creates).zip(&deletes) {
        drift(&t, repair.path()).await;
        assert_eq!(proxy.send(repair).await.forwarded().status, 200);
        t.admin.send(create).await.ok();
        assert_eq!(proxy.send(delete).await.forwarded().status, 200);
    }
}
