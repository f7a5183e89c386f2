//! What the operator and the log are told when a forward fails.

use std::sync::Arc;

use parking_lot::Mutex;
use testbed::fixture::config_map;
use testbed::server::{Server, read_call, respond};
use testbed::{
    Authority, Call, Client, Fixture, Kubeconfig, Protocol, ProxyBuilder, Relay, TcpRelay,
};

use crate::faults::support::{
    Gate, assert_hung_up, assert_ready, complaints, logged, own_failure, refusal, send_later,
    stored_value, wait_for_log, wait_until_open,
};

#[tokio::test]
async fn the_apiservers_429_and_5xx_arrive_unchanged_and_are_not_retried() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let direct = Client::from_kubeconfig(&t.kubeconfig().with_server(&relay.url()));
    for code in [429, 500, 502, 503, 504] {
        relay.intercept(move |_, _| async move { refusal(code, Some(7)) });
        for call in [t.apply_config_map("a", "1"), Call::get("/api")] {
            let given = direct.send(&call).await;
            let before = relay.seen().len();
            let reply = proxy.send(&call).await;
            assert_eq!((reply.status.as_u16(), &reply.body), (code, &given.body));
            assert_eq!(reply.header("retry-after"), Some("7"));
            assert_eq!(relay.seen().len(), before + 1);
        }
    }
}

#[tokio::test]
async fn a_request_that_may_have_been_processed_is_not_sent_again() {
    for protocol in [Protocol::Http2, Protocol::Http1] {
        let t = Fixture::new().await;
        let relay = Relay::start(&t.plane, &[protocol]);
        let link = TcpRelay::start(relay.server.address);
        let proxy = t.proxy_via(&link.url(), &[]).await;
        let create = |name| Call::post(&t.collection("v1", "configmaps"), &config_map(name, "1"));

        relay.intercept(async |call, upstream| {
            upstream.forward(call).await?;
            anyhow::bail!("the reply is lost")
        });
        own_failure(&proxy, &create("reset"), "may or may not").await;
        assert_eq!(stored_value(&t, "reset").await, "1");

        let gate = Gate::hold(&relay, |_| true);
        let reply = send_later(&proxy, &create("cut"));
        gate.wait_for(1).await;
        link.cut();
        assert_hung_up(&proxy, reply.await.unwrap(), "may or may not");

        assert_eq!(relay.seen().len(), 2, "{protocol:?}");
        assert_eq!(complaints(&proxy).len(), 1);
    }
}

#[tokio::test]
async fn a_refused_stream_is_sent_again_whole_but_not_for_ever() {
    let ca = Authority::new("stand-in");
    let (refusals, bodies) = (Arc::new(Mutex::new(2)), Arc::new(Mutex::new(Vec::new())));
    let shared = (refusals.clone(), bodies.clone());
    let server = Server::start(&ca.loopback_cert(), &[Protocol::Http2], move |request| {
        let (refusals, bodies) = shared.clone();
        async move {
            let call = read_call(request).await?;
            bodies.lock().push(call.body);
            let mut left = refusals.lock();
            if *left == 0 {
                return Ok(respond(201, "application/json", "{}"));
            }
            *left -= 1;
            // The server resets the stream with the reason that it finds among the error's sources.
            Err(anyhow::Error::from(h2::Error::from(h2::Reason::REFUSED_STREAM)).context("refused"))
        }
    });
    let upstream = Kubeconfig::new(&server.url(), &ca.cert(), "token");
    let proxy = ProxyBuilder::new(&upstream).start().await;
    let create = Call::post("/api/v1/namespaces/a/configmaps", &config_map("a", "1"));

    assert_eq!(proxy.send(&create).await.status, 201);
    assert_eq!(*bodies.lock(), [&create.body; 3]);

    *refusals.lock() = usize::MAX;
    own_failure(&proxy, &create, "refused stream").await;
    // The probes that follow have no body.
    bodies.lock().retain(|body| !body.is_empty());
    assert_eq!(bodies.lock().len(), 3 + 16);
}

#[tokio::test]
async fn it_starts_without_an_apiserver_names_the_cause_and_recovers() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    link.refuse().await;
    let proxy = t.proxy_via(&link.url(), &[]).await;
    let apply = t.apply_config_map("a", "1");

    for _ in 0..50 {
        let message = own_failure(&proxy, &apply, "refused").await;
        assert!(message.contains(&link.address().to_string()), "{message}");
    }
    assert_ready(&proxy).await;
    let complaints = complaints(&proxy);
    assert_eq!(complaints.len(), 1, "{complaints:?}");
    assert!(complaints[0]["error"].as_str().unwrap().contains("refused"));

    link.resume();
    wait_until_open(&proxy).await;
    proxy.send(&apply).await.forwarded().ok();
    t.assert_saved(&proxy, &apply).await;
}

#[tokio::test]
async fn refused_credentials_are_relayed_and_logged_once() {
    let t = Fixture::new().await;
    let upstream = Kubeconfig::new(&t.plane.url(), &t.plane.ca.cert(), "revoked");
    let proxy = ProxyBuilder::new(&upstream).start().await;
    for _ in 0..20 {
        assert_eq!(proxy.send(&Call::get("/api")).await.forwarded().status, 401);
    }
    assert_eq!(logged(&proxy, "refuses the proxy's credentials").len(), 1);
}

#[tokio::test]
async fn a_client_that_trusts_another_ca_is_logged_once() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let client = Client::new(proxy.kubeconfig.server(), &t.plane.ca.cert());
    for _ in 0..5 {
        assert!(client.connect().await.is_err());
    }
    let entry = wait_for_log(&proxy, "TLS handshake failed").await;
    assert!(entry["error"].as_str().unwrap().contains("UnknownCA"));
    assert_eq!(complaints(&proxy).len(), 1);
}
