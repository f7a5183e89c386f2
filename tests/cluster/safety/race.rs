//! The operator's watch and the proxy's run out of step by themselves, with no relay between.

use serde_json::json;
use testbed::{Call, Fixture, Protocol};

const ROUNDS: usize = 150;

#[tokio::test]
async fn a_repair_sent_the_moment_that_its_event_arrives_is_never_swallowed() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "wanted");
    let client = proxy.client.with_protocol(Protocol::Http2);
    let mut watch = client.watch(&t.collection("v1", "configmaps")).await;
    let edit = Call::merge_patch(apply.path(), &json!({"data": {"key": "drifted"}}));
    let delete = Call::delete(apply.path());
    for (round, drift) in [&edit, &delete]
        .into_iter()
        .cycle()
        .take(ROUNDS)
        .enumerate()
    {
        proxy.until_local(&apply).await;
        let repair = async {
            watch
                .event_where(|event| {
                    event["type"] == "DELETED" || event["object"]["data"]["key"] == "drifted"
                })
                .await;
            client.send(&apply).await
        };
        let (_, repair) = tokio::join!(t.admin.send(drift), repair);
        assert!(!repair.is_local(), "swallowed the repair of round {round}");
    }
}

#[tokio::test]
async fn a_change_of_mind_right_after_a_write_is_never_swallowed() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let (a, b) = (t.apply_config_map("a", "A"), t.apply_config_map("a", "B"));
    for _ in 0..ROUNDS {
        proxy.until_local(&a).await;
        proxy.send(&b).await.forwarded();
        proxy.send(&a).await.forwarded();
    }
}
