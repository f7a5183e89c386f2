//! What the proxy doesn't answer passes through it unchanged.

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, Method};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use serde_json::json;
use testbed::server::respond;
use testbed::{Call, Fixture, Protocol, Relay, assert_same_reply};
use tokio::sync::broadcast;

const PROTOCOLS: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];

/// All headers but those that belong to one hop, in a comparable form.
fn end_to_end(headers: &HeaderMap) -> Vec<(&str, &[u8])> {
    let hop = [
        "host",
        "authorization",
        "content-length",
        "transfer-encoding",
    ];
    let pairs = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.as_bytes()));
    let mut pairs: Vec<_> = pairs.filter(|(name, _)| !hop.contains(name)).collect();
    pairs.sort_by_key(|(name, _)| *name);
    pairs
}

#[tokio::test]
async fn path_query_body_and_headers_arrive_as_they_were_sent() {
    let t = Fixture::new().await;
    let path = t.config_map_path("a");
    let spaced =
        "{ \"kind\":\"ConfigMap\" ,\n\t\"apiVersion\":\"v1\", \"data\":{\"k\":\"\\u00e9 é\"}}\n";
    let calls = [
        Call::new(
            Method::PATCH,
            &format!("{path}?&force=true&fieldManager=a%20b+c"),
        )
        .body("application/apply-patch+yaml", spaced)
        .header("user-agent", "operator/1.0 (x; y)")
        .header("accept", "application/json, */*;q=0.5")
        .header("accept-encoding", "gzip"),
        Call::get(&format!("{path}?")),
        Call::get("/apis/rbac.authorization.k8s.io/v1/clusterroles/system%3Anode?x=%2f&x=1&y"),
        Call::get("/api//v1/./nodes/")
            .header("x-twice", "1")
            .header("x-twice", "2")
            .header("x-empty", ""),
        Call::delete(&path).body("application/json", r#"{"dryRun": ["All"]}"#),
        Call::new(Method::POST, "/unknown").body("application/octet-stream", vec![0, 255, 10, 13]),
        Call {
            body: spaced.into(),
            ..Call::new(Method::PUT, &path)
        },
        Call::new(Method::OPTIONS, "/api"),
    ];
    for upstream in PROTOCOLS {
        let relay = Relay::start(&t.plane, &[upstream]);
        let proxy = t.proxy_via(&relay.url(), &[]).await;
        for (downstream, sent) in PROTOCOLS
            .into_iter()
            .flat_map(|p| calls.iter().map(move |call| (p, call)))
        {
            proxy.client.with_protocol(downstream).send(sent).await;
            let (_, seen) = relay
                .seen()
                .into_iter()
                .rfind(|(_, call)| !call.is_own())
                .unwrap();
            assert_eq!(
                (&seen.method, &seen.target, &seen.body),
                (&sent.method, &sent.target, &sent.body)
            );
            assert_eq!(
                end_to_end(&seen.headers),
                end_to_end(&sent.headers),
                "{}",
                sent.target
            );
            assert_eq!(
                seen.headers["authorization"],
                format!("Bearer {}", t.user.token)
            );
        }
    }
}

#[tokio::test]
async fn a_replys_status_headers_and_body_arrive_as_they_were_given() {
    const BODY: &[u8] = b"\x00not what was asked for\xff";
    let t = Fixture::new().await;
    let headers = [
        ("date", "Mon, 01 Jan 2024 00:00:00 GMT"),
        ("warning", "299 - \"1\""),
        ("warning", "299 - \"2\""),
    ];
    let reply = move |status| {
        let mut response = respond(status, "application/x-odd", BODY);
        for (name, value) in headers {
            response.headers_mut().append(name, value.parse().unwrap());
        }
        response
    };
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    for status in [200, 202, 302, 418] {
        relay.intercept(move |_, _| async move { Ok(reply(status)) });
        for protocol in PROTOCOLS {
            let got = proxy
                .client
                .with_protocol(protocol)
                .send(&t.apply_config_map("a", "1"))
                .await;
            assert_eq!((got.status.as_u16(), &got.body[..]), (status, BODY));
            assert_eq!(
                end_to_end(&got.headers),
                end_to_end(reply(status).headers())
            );
        }
    }
}

#[tokio::test]
async fn headers_for_one_hop_stop_at_the_proxy() {
    let t = Fixture::new().await;
    let relay = Relay::start(&t.plane, &[Protocol::Http1]);
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let call = Call::get("/api")
        .header("connection", "keep-alive, x-hop")
        .header("x-hop", "1")
        .header("keep-alive", "timeout=5");
    proxy.send(&call).await.ok();
    let (_, seen) = relay
        .seen()
        .into_iter()
        .rfind(|(_, call)| !call.is_own())
        .unwrap();
    assert_eq!(end_to_end(&seen.headers), []);
    assert_eq!(seen.headers["host"], relay.server.address.to_string());
}

#[tokio::test]
async fn the_apiservers_replies_are_the_same_with_and_without_the_proxy() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let large = t.apply_config_map("large", &"x".repeat(900_000));
    proxy.send(&large).await.ok();
    let invalid = Call::post(
        &t.collection("v1", "configmaps"),
        &json!({"metadata": {"name": "NO"}}),
    );
    for call in [
        Call::get("/version"),
        Call::new(Method::HEAD, "/version"),
        Call::get("/apis/apps/v1"),
        Call::get("/apis/no.such.group/v1/things"),
        Call::get(&t.config_map_path("absent")),
        Call::get(large.path()),
        Call::get(large.path()).header("accept-encoding", "gzip"),
        Call::get(large.path()).header("accept", "application/yaml"),
        Call::get(large.path()).header("accept", "application/vnd.kubernetes.protobuf"),
        invalid.clone().body("application/json", "{broken"),
        invalid,
    ] {
        for protocol in PROTOCOLS {
            let relayed = proxy
                .client
                .with_protocol(protocol)
                .send(&call)
                .await
                .forwarded();
            assert_same_reply(&relayed, &t.admin.send(&call).await);
        }
    }
}

#[tokio::test]
async fn a_watchs_head_and_each_event_arrive_without_waiting_for_more() {
    for protocol in PROTOCOLS {
        let t = Fixture::new().await;
        let proxy = t.proxy(&[]).await;
        let client = proxy.client.with_protocol(protocol);
        let mut watch = client.watch(&t.collection("v1", "configmaps")).await;
        for value in ["1", "2", &"x".repeat(200_000), "3"] {
            let written = t.admin.send(&t.apply_config_map("a", value)).await.ok();
            assert_eq!(watch.event().await.unwrap()["object"], written);
        }
    }
}

#[tokio::test]
async fn a_watch_that_the_apiserver_ends_ends_cleanly() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    let watch = Call::get(&t.collection("v1", "configmaps")).query("watch=1&timeoutSeconds=1");
    assert!(
        proxy
            .send(&watch)
            .await
            .forwarded()
            .text()
            .contains("ADDED")
    );
}

#[tokio::test]
async fn a_followed_log_streams_even_without_line_ends() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let output = broadcast::Sender::<Bytes>::new(1);
    let source = output.clone();
    relay.intercept(move |_, _| {
        let frames = stream::unfold(source.subscribe(), |mut chunks| async {
            Some((Ok(Frame::data(chunks.recv().await.ok()?)), chunks))
        });
        async { Ok(respond(200, "text/plain", "").map(|_| StreamBody::new(frames).boxed_unsync())) }
    });
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let mut log = proxy
        .client
        .stream(&Call::get(&t.path("v1", "pods", "a/log?follow=true")))
        .await;
    for chunk in ["{", "no line end", "\n"] {
        output.send(chunk.into()).unwrap();
        assert_eq!(log.chunk().await.unwrap(), chunk);
    }
}
