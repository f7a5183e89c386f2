//! Bodies that the proxy must not try to understand.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use testbed::raw::read_until_closed;
use testbed::server::respond;
use testbed::{Call, Fixture, Protocol, assert_same_reply};
use tokio::io::AsyncWriteExt;

use crate::faults::support::{MIB, forwards_for};

const APPLY: &str = "application/apply-patch+yaml";

fn gzip(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    for piece in pieces {
        encoder.write_all(piece.as_ref()).unwrap();
    }
    encoder.finish().unwrap()
}

#[tokio::test]
async fn the_apiserver_gives_its_own_error_for_a_body_over_its_limit() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let mut sent = 0;
    for length in [3 * MIB, 20 * MIB] {
        let apply = t.apply_config_map("a", &"x".repeat(length));
        for protocol in [Protocol::Http1, Protocol::Http2] {
            let client = proxy.client.with_protocol(protocol);
            let reply = client.send(&apply).await.forwarded();
            assert_eq!(reply.json()["reason"], "RequestEntityTooLarge");
            sent += 1;
        }
    }
    assert_eq!(forwards_for(&proxy, "unexamined").await, sent);
}

#[tokio::test]
async fn the_apiserver_gives_its_own_error_for_a_deep_or_malformed_body() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    proxy.until_local(&apply).await;
    let deep = format!(r#"{{"data":{}{}}}"#, "[".repeat(20_000), "]".repeat(20_000));
    let bodies: [(&str, Vec<u8>); 8] = [
        ("application/json", deep.clone().into()),
        ("application/json", br#"{"metadata":{"name":"a""#.into()),
        ("application/json", b"{\xff\xfe\0".into()),
        ("application/json", gzip([&apply.body])),
        ("application/yaml", format!("data: {deep}").into()),
        ("application/yaml", b"metadata: *nowhere".into()),
        (
            "application/vnd.kubernetes.protobuf",
            b"k8s\0\x12\xff\xff\xff\xff\xff\xff\xff\xff\x7f".into(),
        ),
        ("text/plain", b"hello".into()),
    ];
    for (media, body) in bodies {
        let create = Call::new(http::Method::POST, &t.collection("v1", "configmaps"));
        for call in [
            create.body(media, body.clone()),
            apply.clone().body(APPLY, body),
        ] {
            let real = t.admin.send(&call).await;
            assert!(!real.status.is_success(), "{}", real.text());
            for _ in 0..4 {
                assert_same_reply(&proxy.send(&call).await.forwarded(), &real);
            }
        }
    }
    proxy.until_local(&apply).await;
}

#[tokio::test]
async fn a_body_that_breaks_off_never_looks_whole_to_the_apiserver() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let apply = t.apply_config_map("a", "1");
    let (target, token) = (&apply.target, proxy.kubeconfig.token());
    let body = str::from_utf8(&apply.body).unwrap();
    let request = format!(
        "PATCH {target} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\
         Content-Type: {APPLY}\r\nTransfer-Encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n",
        body.len()
    );
    let mut socket = proxy.client.connect().await.unwrap();
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.shutdown().await.unwrap();
    read_until_closed(&mut socket).await;
    assert_eq!(proxy.send(&apply).await.status, 201);
}

#[tokio::test]
async fn a_reply_that_inflates_without_end_is_relayed_and_not_trusted() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let apply = t.apply_config_map("a", "1");
    let (start, filler) = (
        br#"{"kind":"ConfigMapList","items":["#.to_vec(),
        vec![b' '; MIB],
    );
    let swollen = gzip([&start].into_iter().chain([&filler; 200]));

    for target in [apply.path(), &t.collection("v1", "configmaps")] {
        proxy.until_local(&apply).await;
        let body = swollen.clone();
        relay.intercept(move |_, _| {
            let mut reply = respond(200, "application/json", body.clone());
            let encoding = "gzip".parse().unwrap();
            reply.headers_mut().insert("content-encoding", encoding);
            async { Ok(reply) }
        });
        let read = Call::get(target).header("accept-encoding", "gzip");
        assert!(proxy.send(&read).await.body == swollen);
        relay.stop_intercepting();
        proxy.send(&apply).await.forwarded().ok();
    }
    let peak = proxy.peak_memory();
    assert!(peak < 48 * MIB, "{peak}");
}
