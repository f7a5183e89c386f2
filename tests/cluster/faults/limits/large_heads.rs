//! Long URLs and many headers, of which the apiserver takes more than HTTP libraries do by default.

use serde_json::{Value, json};
use testbed::oracle::assert_same_reply;
use testbed::raw::{read_head, read_until_closed};
use testbed::server::respond;
use testbed::{Call, Fixture, Protocol, Proxy, Relay, within};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::faults::support::{logged, wait_for_log};

const PROTOCOLS: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];
const LONGEST_URL: usize = 65_534;

fn url_of(length: usize) -> String {
    let start = "/version?padding=";
    format!("{start}{}", "x".repeat(length - start.len()))
}

/// Sends `head` on a connection that has served a request, and gives the `Status` that ends it.
async fn refusal(proxy: &Proxy, head: &str, code: u16) -> Value {
    let mut socket = proxy.client.connect().await.unwrap();
    let first = b"HEAD /version HTTP/1.1\r\nHost: localhost\r\n\r\n";
    socket.write_all(first).await.unwrap();
    read_head(&mut socket).await;
    socket.write_all(head.as_bytes()).await.unwrap();
    socket.flush().await.unwrap();
    let reply = read_head(&mut socket).await;
    assert!(reply.starts_with(&format!("HTTP/1.1 {code} ")), "{reply}");
    let body = read_until_closed(&mut socket).await;
    assert!(reply.contains(&format!("content-length: {}\r\n", body.len())));
    let status: Value = serde_json::from_slice(&body).unwrap();
    assert!(
        status["kind"] == "Status" && status["code"] == code,
        "{status}"
    );
    status
}

#[tokio::test]
async fn a_reply_with_hundreds_of_warnings_is_relayed_between_any_protocols() {
    let t = Fixture::new().await;
    // The apiserver warns of each unknown field, up to 100 of them.
    let mut object = json!({"metadata": {"name": "a"}});
    for field in 0..150 {
        object[format!("f{field}")] = 1.into();
    }
    let update = Call::put(&t.config_map_path("a"), &object);
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    t.admin.send(&update).await.ok();
    let direct = t.admin.send(&update).await;
    assert!(direct.headers.len() > 100, "{}", direct.headers.len());
    for upstream in PROTOCOLS {
        let relay = Relay::start(&t.plane, &[upstream]);
        let proxy = t.proxy_via(&relay.url(), &[]).await;
        for protocol in PROTOCOLS {
            let client = proxy.client.with_protocol(protocol);
            assert_same_reply(&client.send(&update).await, &direct);
        }

        // Webhooks and policies can add many more.
        relay.intercept(async |_, _| {
            let mut reply = respond(200, "application/json", "{}");
            for number in 0..900 {
                let warning = format!("299 - \"{number}\"").parse()?;
                reply.headers_mut().append("warning", warning);
            }
            Ok(reply)
        });
        for protocol in PROTOCOLS {
            let client = proxy.client.with_protocol(protocol);
            let reply = client.send(&Call::get("/version")).await;
            assert_eq!(reply.headers.get_all("warning").iter().count(), 900);
        }
    }
}

#[tokio::test]
async fn a_request_with_hundreds_of_headers_is_forwarded_with_its_body() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let plain = Call::post(path, &json!({"metadata": {"name": "x".repeat(50_000)}}));
    for groups in [200, 2000] {
        let mut review = plain.clone().header("impersonate-user", "somebody");
        for group in 0..groups {
            review = review.header("impersonate-group", &format!("g{group}"));
        }
        let direct = t.admin.send(&review).await.ok();
        for protocol in PROTOCOLS {
            let client = proxy.client.with_protocol(protocol);
            // As a connection's first request, and as a later one.
            for _ in 0..2 {
                assert_eq!(client.send(&review).await.ok()["status"], direct["status"]);
                client.send(&plain).await.ok();
            }
        }
    }
    assert!(logged(&proxy, "too large").is_empty());
}

#[tokio::test]
async fn a_connection_that_has_had_many_headers_can_still_be_upgraded() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    let mut watch = Call::get(&t.collection("v1", "configmaps"))
        .query("watch=true")
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("origin", "https://localhost")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", "dGhlIHNhbXBsZSBub25jZQ==")
        .header("impersonate-user", "somebody");
    for _ in 0..200 {
        watch = watch.header("impersonate-group", "system:masters");
    }
    let reply = proxy.client.request(&watch).await.unwrap();
    assert_eq!(reply.status(), 101);
    let mut socket = hyper_util::rt::TokioIo::new(hyper::upgrade::on(reply).await.unwrap());
    let final_text_frame = 0x81;
    let first = within("an event", socket.read_u8()).await;
    assert_eq!(first.unwrap(), final_text_frame);
}

#[tokio::test]
async fn too_many_headers_get_a_status_that_names_the_limit() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let long = format!("a: {}\r\n", "b".repeat(300_000));
    for headers in ["a: b\r\n".repeat(4001), long] {
        let head = format!("GET /version HTTP/1.1\r\n{headers}\r\n");
        let message = refusal(&proxy, &head, 431).await["message"].to_string();
        assert!(
            message.contains("4000 headers or 131072 bytes"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn the_longest_url_is_forwarded_and_a_longer_one_gets_a_status_that_names_the_limit() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let longest = Call::get(&url_of(LONGEST_URL));
    proxy.send(&longest).await.forwarded().ok();
    // The second does not even fit the buffer for a request's head.
    for length in [LONGEST_URL + 1, 500_000] {
        let head = format!("GET {} HTTP/1.1\r\nHost: localhost\r\n\r\n", url_of(length));
        let message = refusal(&proxy, &head, 414).await["message"].to_string();
        assert!(message.contains("URL is longer than 65534"), "{message}");
    }
    assert_eq!(logged(&proxy, "too large").len(), 1);
}

#[tokio::test]
async fn the_upstreams_own_refusal_for_size_is_relayed_as_it_is() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    for (code, body) in [(414, ""), (431, ""), (414, "from a gateway")] {
        relay.intercept(move |_, _| async move { Ok(respond(code, "text/plain", body)) });
        let reply = proxy.send(&Call::get("/version")).await;
        assert_eq!((reply.status.as_u16(), reply.text()), (code, body.into()));
    }
}

/// A GET in HTTP/2 frames. It is written by hand, since no `Uri` can hold a long URL.
fn http2_get(stream: u32, url: &str) -> Vec<u8> {
    // In HPACK: GET, https, an authority, and a path whose length takes further bytes.
    let mut block = b"\x82\x87\x01\x09localhost\x04\x7f".to_vec();
    let mut length = url.len() - 127;
    while length >= 128 {
        block.push(length as u8 | 128);
        length >>= 7;
    }
    block.push(length as u8);
    block.extend(url.as_bytes());

    let mut frames = Vec::new();
    let pieces: Vec<_> = block.chunks(16_384).collect();
    for (at, piece) in pieces.iter().enumerate() {
        // HEADERS with END_STREAM, then CONTINUATION. The last has END_HEADERS.
        let [kind, mut flags] = if at == 0 { [1, 1] } else { [9, 0] };
        if at + 1 == pieces.len() {
            flags |= 4;
        }
        frames.extend(&(piece.len() as u32).to_be_bytes()[1..]);
        frames.extend([kind, flags]);
        frames.extend(stream.to_be_bytes());
        frames.extend(*piece);
    }
    frames
}

#[tokio::test]
async fn over_http2_a_longer_url_fails_its_stream_alone_and_the_log_names_the_limit() {
    const HEADERS: u8 = 1;
    const RST_STREAM: u8 = 3;
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--log-level", "debug"]).await;
    let client = proxy.client.with_protocol(Protocol::Http2);
    let mut socket = client.connect().await.unwrap();
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
    socket.write_all(preface).await.unwrap();
    for (stream, length, expected) in [
        (1, LONGEST_URL + 1, RST_STREAM),
        (3, 70_000, RST_STREAM),
        (5, LONGEST_URL, HEADERS),
    ] {
        let request = http2_get(stream, &url_of(length));
        socket.write_all(&request).await.unwrap();
        socket.flush().await.unwrap();
        let kind = loop {
            let mut head = [0; 9];
            let read = within("a frame", socket.read_exact(&mut head)).await;
            read.unwrap();
            let length = u32::from_be_bytes([0, head[0], head[1], head[2]]);
            let mut payload = vec![0; length as usize];
            socket.read_exact(&mut payload).await.unwrap();
            if head[5..] == stream.to_be_bytes() {
                break head[3];
            }
        };
        assert_eq!(kind, expected, "{length}");
    }
    let entry = wait_for_log(&proxy, "too large").await;
    assert!(
        entry["cause"]
            .to_string()
            .contains("URL is longer than 65534")
    );
    assert_eq!(logged(&proxy, "too large").len(), 1);
    assert!(!proxy.log().contains("padding"));
}
