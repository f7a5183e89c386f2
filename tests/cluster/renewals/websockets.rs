//! Watches over WebSocket, whether the proxy or the apiserver speaks it.

use http::Request;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use testbed::server::read_call;
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Protocol, Relay, Server, assert_same_reply};

use super::socket::{BINARY, CLOSE, TEXT, WebSocket, upgrading};
use super::*;

/// The proxy speaks it, and then it is a tunnel in each encoding.
const WAYS: [(&str, &str, u8); 3] = [
    ("--join-watches=true", JSON, TEXT),
    ("--join-watches=false", JSON, TEXT),
    ("--join-watches=true", PROTOBUF, BINARY),
];

#[tokio::test]
async fn renewals_join_and_get_the_apiservers_own_messages() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut version = edit(&t, 0).await;
    let mut direct = WebSocket::open(&t.admin, &upgrading(watch(&t, &version, LONG))).await;
    // Each size has its own form of length, and the last comes in many pieces.
    for size in [1, 2_000, 200_000] {
        let call = upgrading(watch(&t, &version, LONG))
            .header("sec-websocket-extensions", "permessage-deflate");
        edit(&t, size).await;
        let mut socket = WebSocket::open(&proxy.client, &call).await;
        let write = t.apply_config_map("b", &"é".repeat(size as usize));
        version = t.admin.send(&write).await.resource_version();
        for _ in 0..2 {
            assert_eq!(socket.next().await, direct.next().await);
        }
        socket.send(TEXT, b"ignored").await;
        socket.ping("still there?").await;
        socket.close().await;
    }
    assert_eq!(upstream(&t).len(), 1);
}

#[tokio::test]
async fn a_websocket_closes_at_its_timeout_as_the_apiservers_does() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let call = upgrading(watch(&t, &edit(&t, 0).await, 1));
    let mut direct = WebSocket::open(&t.admin, &call).await;
    let mut sockets = Vec::new();
    for _ in 0..2 {
        let mut socket = WebSocket::open(&proxy.client, &call).await;
        sockets.push([socket.next().await, socket.next().await]);
    }
    let ending = [direct.next().await, direct.next().await];
    assert!(matches!(ending, [Some((CLOSE, _)), None]));
    assert_eq!(sockets, [ending.clone(), ending]);
    assert_eq!(upstream(&t).len(), 1);
}

#[tokio::test]
async fn a_lost_connection_leaves_the_stream_to_a_watch_of_either_sort() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let version = park_a_stream(&t, &proxy).await;
    let call = watch(&t, &version, LONG);
    let mut socket = WebSocket::open(&proxy.client, &upgrading(call.clone())).await;
    let versions = edits(&t, 2..=3).await;
    socket.expect(&versions).await;
    drop(socket);
    proxy.send(&Call::get("/version")).await;

    Events::open(&proxy.client, &call)
        .await
        .joined()
        .expect(&versions)
        .await;
    assert_eq!(upstream(&t).len(), 1);
}

#[tokio::test]
async fn a_refusal_is_the_apiservers_own() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let version = park_a_stream(&t, &proxy).await;
    let call = upgrading(watch(&t, &version, LONG));
    let mut calls = vec![call.clone().query("labelSelector=%21%21")];
    for name in ["origin", "sec-websocket-key", "sec-websocket-version"] {
        calls.push(call.clone());
        calls.last_mut().unwrap().headers.remove(name);
    }
    for call in calls {
        let real = t.plane.admin().send(&call).await;
        assert!(real.status.is_client_error(), "{call:?}");
        assert_same_reply(&proxy.send(&call).await, &real);
    }
}

#[tokio::test]
async fn pings_and_other_objects_events_leave_a_proof_alone() {
    for (flag, accept, opcode) in WAYS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[flag]).await;
        let apply = t.apply_config_map("ours", "1");
        let version = proxy.until_local(&apply).await.resource_version();
        let call = upgrading(watch(&t, &version, LONG)).accept(accept);
        let mut socket = WebSocket::open(&proxy.client, &call).await;
        for round in 0..3 {
            socket.ping(&"x".repeat(round * 60)).await;
            edit(&t, round as u32).await;
            assert_eq!(socket.next().await.unwrap().0, opcode);
            proxy.send(&apply).await.local();
        }
    }
}

#[tokio::test]
async fn an_event_in_a_frame_takes_a_proof_away_while_the_own_watch_lags() {
    for (flag, accept, opcode) in WAYS {
        let t = Fixture::new().await;
        let relay = t.relay();
        let fork = fork(&t, &relay);
        let proxy = t.proxy_via(&fork.url(), &[flag]).await;
        let apply = t.apply_config_map("a", "ours");
        let version = proxy.until_local(&apply).await.resource_version();
        relay.hold_own_watches();
        edit(&t, 1).await;
        proxy.send(&apply).await.local();

        let call = upgrading(watch(&t, &version, LONG)).accept(accept);
        let mut socket = WebSocket::open(&proxy.client, &call).await;
        assert_eq!(socket.next().await.unwrap().0, opcode);
        assert_eq!(
            proxy.send(&apply).await.forwarded().ok()["data"]["key"],
            "ours"
        );
    }
}

/// Takes upgrades to the apiserver, and all else to `relay`, which passes on none.
fn fork(t: &Fixture, relay: &Relay) -> Server {
    let ways = [t.plane.url(), relay.url()].map(|url| Client::new(&url, &t.plane.ca.cert()));
    let handle = move |mut request: Request<Incoming>| {
        let [direct, relayed] = ways.clone();
        async move {
            let caller = hyper::upgrade::on(&mut request);
            let call = read_call(request).await?;
            let is_upgrade = call.headers.contains_key("upgrade");
            let mut reply = if is_upgrade { direct } else { relayed }
                .request(&call)
                .await?;
            let server = hyper::upgrade::on(&mut reply);
            tokio::spawn(async move {
                let mut caller = TokioIo::new(caller.await?);
                let mut server = TokioIo::new(server.await?);
                anyhow::Ok(tokio::io::copy_bidirectional(&mut caller, &mut server).await?)
            });
            Ok(reply.map(|body| body.map_err(Into::into).boxed_unsync()))
        }
    };
    Server::start(
        &t.plane.ca.loopback_cert(),
        &[Protocol::Http2, Protocol::Http1],
        handle,
    )
}
