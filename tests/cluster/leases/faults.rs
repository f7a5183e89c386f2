//! A holder whose apiserver fails.

use http::Method;
use testbed::server::respond;
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Fixture, Signal, eventually};

use super::candidate::{Candidate, Spec};
use super::{SECONDS, STRETCH, stored, stored_seconds};

#[tokio::test]
async fn no_renewal_is_answered_without_a_health_check_that_passes() {
    for code in [500, 403, 404] {
        let t = Fixture::new().await;
        let relay = t.relay();
        let proxy = t.proxy_via(&relay.url(), &[STRETCH]).await;
        let mut leader = Candidate::holding(&t, &proxy.client, PROTOBUF, SECONDS).await;
        leader.until_local().await;
        let checks = || {
            relay
                .seen()
                .iter()
                .filter(|(_, it)| it.path() == "/healthz")
                .count()
        };
        let before = checks();
        for _ in 0..3 {
            leader.renew().await.local();
        }
        assert_eq!(checks(), before + 3);
        let metrics = proxy.metrics().await;
        assert_eq!(metrics.count("kube_hush_lease_health_checks_total", &[]), 4);

        relay.intercept(move |call, upstream| async move {
            match call.path() {
                "/healthz" => Ok(respond(code, JSON, "{}")),
                _ => upstream.forward(call).await,
            }
        });
        assert_eq!(leader.renew().await.forwarded().status, 200);
        assert_eq!(Spec::of_json(&stored(&t).await), leader.written());
    }
}

#[tokio::test]
async fn a_health_check_over_another_connection_than_the_watchs_allows_no_answer() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[STRETCH]).await;
    let mut leader = Candidate::holding(&t, &proxy.client, PROTOBUF, SECONDS).await;
    leader.until_local().await;
    // No new watch opens, so the old one stays on the connection that takes no more requests.
    relay.intercept(|call, upstream| async move {
        if call.target.contains("watch=true") {
            std::future::pending::<()>().await;
        }
        upstream.forward(call).await
    });
    relay.server.send_goaway();
    // This one's health check may cross the GOAWAY.
    leader.renew().await;
    assert_eq!(leader.renew().await.forwarded().status, 200);
}

#[tokio::test]
async fn a_hand_back_outlasts_refusals_and_the_proxy_waits_for_it() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[STRETCH]).await;
    let mut leader = Candidate::holding(&t, &proxy.client, JSON, SECONDS).await;
    leader.until_local().await;
    relay.intercept(|call, upstream| async move {
        match call.method == Method::PUT {
            true => Ok(respond(429, JSON, "{}")),
            false => upstream.forward(call).await,
        }
    });
    let puts = || {
        relay
            .seen()
            .iter()
            .filter(|(_, it)| it.method == Method::PUT)
            .count()
    };
    let before = puts();
    proxy.process.signal(Signal::SIGTERM);
    eventually("four tries", async || puts() >= before + 4).await;
    relay.stop_intercepting();
    proxy.process.wait().await.success();
    assert_eq!(stored_seconds(&t).await, SECONDS);
}
