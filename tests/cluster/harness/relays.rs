use std::time::Duration;

use testbed::{Call, Client, Fixture, TcpRelay};
use tokio::time::timeout;

const A_WHILE: Duration = Duration::from_millis(200);

#[tokio::test]
async fn the_relay_holds_back_only_the_proxys_own_watches() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let client = Client::from_kubeconfig(&t.kubeconfig().with_server(&relay.url()));
    let watch = Call::get(&t.collection("v1", "configmaps")).query("watch=true&resourceVersion=0");
    let mut own = client
        .stream(&watch.clone().header("user-agent", "kube-hush/0"))
        .await;
    let mut other = client.stream(&watch).await;

    relay.hold_own_watches();
    client.send(&t.apply_config_map("a", "1")).await.ok();
    let event = other.event().await.unwrap();
    assert!(timeout(A_WHILE, own.event()).await.is_err());

    relay.release_own_watches();
    assert_eq!(own.event().await.unwrap(), event);
}

#[tokio::test]
async fn the_tcp_relay_goes_silent_cuts_and_refuses() {
    let t = Fixture::new().await;
    let relay = TcpRelay::start(t.plane.address());
    let client = Client::from_kubeconfig(&t.kubeconfig().with_server(&relay.url()));
    let mut watch = client.watch(&t.collection("v1", "configmaps")).await;

    relay.go_silent();
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    assert!(timeout(A_WHILE, watch.event()).await.is_err());
    relay.resume();
    assert_eq!(watch.event().await.unwrap()["type"], "ADDED");

    relay.refuse().await;
    relay.cut();
    assert!(watch.event().await.is_none());
    assert!(client.try_send(&Call::get("/version")).await.is_err());

    let accepted = relay.accepted();
    relay.resume();
    client.get("/version").await;
    assert_eq!((relay.accepted(), relay.open()), (accepted + 1, 1));
}
