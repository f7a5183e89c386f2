//! Clients that never finish asking, on both listeners.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use testbed::client::Socket;
use testbed::raw::{read_head, read_until_closed};
use testbed::{Call, Client, Fixture, Protocol, within};
use tokio::io::AsyncWriteExt;
use tokio::time::sleep;

use crate::faults::support::{assert_ready, logged};

const TIMEOUT: Duration = Duration::from_secs(3);
const FLAGS: [&str; 2] = ["--header-timeout", "3s"];
const REQUEST_START: &[u8] = b"GET /livez HTTP/1.1\r\nHost: localhost\r\n";
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// Writes `start`, and then `drip` again and again, until the proxy hangs up.
async fn assert_dropped(socket: Box<dyn Socket>, start: &[u8], drip: &[u8], pause: Duration) {
    let (mut from, mut to) = tokio::io::split(socket);
    let write = async {
        let mut next = start;
        while to.write_all(next).await.is_ok() && to.flush().await.is_ok() {
            next = drip;
            sleep(pause).await;
        }
        std::future::pending().await
    };
    let received = tokio::select! {
        received = read_until_closed(&mut from) => received,
        never = write => never,
    };
    assert!(!received.starts_with(b"HTTP/1.1 2"));
}

#[tokio::test]
async fn idle_handshakes_and_slow_headers_are_dropped() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&FLAGS).await;
    let without_tls = Client::new(&proxy.kubeconfig.server().replace("https", "http"), "");
    let http2 = proxy.client.with_protocol(Protocol::Http2);
    let slow_header = [REQUEST_START, b"X-Slow: "].concat();
    // A HEADERS frame of 1,000 bytes, which then arrive one by one.
    let slow_frame = [HTTP2_PREFACE, b"\0\x03\xe8\x01\x04\0\0\0\x01"].concat();
    let cases: [(&Client, &[u8], &[u8]); 8] = [
        (&without_tls, b"", b""),
        (&without_tls, b"\x16\x03\x01\x10\0", b"\x01"),
        (&proxy.client, b"", b""),
        (&proxy.client, &slow_header, b"x"),
        (&http2, b"", b""),
        (&http2, &slow_frame, b"\x82"),
        (&proxy.admin, b"", b""),
        (&proxy.admin, &slow_header, b"x"),
    ];
    join_all(cases.map(async |(client, start, drip)| {
        let started = Instant::now();
        let socket = client.connect().await.unwrap();
        assert_dropped(socket, start, drip, Duration::from_millis(200)).await;
        assert!(started.elapsed() >= TIMEOUT, "{start:?}");
    }))
    .await;
    proxy
        .client
        .with_protocol(Protocol::Http1)
        .get("/version")
        .await;
}

#[tokio::test]
async fn a_later_request_gets_the_whole_timeout_and_an_idle_connection_is_kept() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&FLAGS).await;
    let mut socket = proxy.client.connect().await.unwrap();
    for pause in [TIMEOUT * 7 / 4, Duration::ZERO] {
        let request = b"HEAD /version HTTP/1.1\r\nHost: localhost\r\n\r\n";
        socket.write_all(request).await.unwrap();
        assert!(read_head(&mut socket).await.starts_with("HTTP/1.1 "));
        sleep(pause).await;
    }
    sleep(TIMEOUT / 2).await;

    let started = Instant::now();
    assert_dropped(socket, REQUEST_START, b"", Duration::from_secs(1)).await;
    assert!(started.elapsed() >= TIMEOUT);
}

#[tokio::test]
async fn endless_headers_are_refused_by_their_size() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--header-timeout", "1h"]).await;
    let start = [REQUEST_START, b"X-Endless: "].concat();
    for client in [&proxy.client, &proxy.admin] {
        let socket = client.connect().await.unwrap();
        assert_dropped(socket, &start, &[b'x'; 16 * 1024], Duration::ZERO).await;
    }
    let http2 = proxy.client.with_protocol(Protocol::Http2);
    let with_header = |length| Call::get("/version").header("x-large", &"x".repeat(length));
    let refused = within("a refusal", http2.try_send(&with_header(200_000))).await;
    assert!(refused.ok().is_none_or(|reply| reply.status == 431));
    assert!(t.forwarded().is_empty());

    // Tokens with many groups are large, and must pass.
    for client in [&proxy.client, &http2] {
        client.send(&with_header(60_000)).await.forwarded().ok();
    }
    assert_ready(&proxy).await;
}

#[tokio::test]
async fn idle_connections_do_not_crowd_out_the_probes() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--header-timeout", "1h"]).await;
    let mut idle = Vec::new();
    for _ in 0..300 {
        idle.push(proxy.admin.connect().await.unwrap());
    }
    assert_ready(&proxy).await;
    read_until_closed(&mut idle[0]).await;
    assert_eq!(logged(&proxy, "too many connections").len(), 1);
}
