//! Observe mode compares the lists and documents that it would have replayed.

use testbed::server::respond;
use testbed::wire::JSON;
use testbed::{Call, Proxy, eventually};

use super::config_maps;
use crate::writes::relayed_proxy;

const FLAGS: &[&str] = &["--preset=quiet", "--mode=observe"];

async fn until_saveable(proxy: &Proxy, call: &Call) {
    eventually("a saveable request", async || {
        proxy.send(call).await.forwarded();
        proxy
            .metrics()
            .await
            .count("kube_hush_saveable_requests_total", &[])
            > 1
    })
    .await;
}

async fn mismatches(proxy: &Proxy) -> usize {
    proxy
        .metrics()
        .await
        .count("kube_hush_mismatches_total", &[])
}

#[tokio::test]
async fn a_list_that_a_lagging_watch_would_have_left_stale_is_a_mismatch() {
    let (t, relay, proxy) = relayed_proxy(FLAGS).await;
    until_saveable(&proxy, &config_maps(&t)).await;
    // The list's own version moves with the whole cluster, which is no difference.
    t.service_account("a").await;
    proxy.send(&config_maps(&t)).await.ok();
    assert_eq!(mismatches(&proxy).await, 0);

    relay.hold_own_watches();
    t.admin.send(&t.apply_config_map("a", "private")).await.ok();
    for _ in 0..3 {
        proxy.send(&config_maps(&t)).await.ok();
    }
    assert_eq!(mismatches(&proxy).await, 1);
    assert!(proxy.log().contains("configmaps") && !proxy.log().contains("private"));
}

#[tokio::test]
async fn a_changed_document_is_a_mismatch_and_a_failing_apiserver_is_none() {
    let (_t, relay, proxy) = relayed_proxy(FLAGS).await;
    let version = Call::get("/version");
    until_saveable(&proxy, &version).await;
    for (code, expected) in [(503, 0), (200, 1), (200, 1)] {
        relay.intercept(move |call, upstream| async move {
            match call.path() {
                "/version" => Ok(respond(code, JSON, r#"{"minor":"99"}"#)),
                _ => upstream.forward(call).await,
            }
        });
        assert_eq!(proxy.send(&version).await.status, code);
        assert_eq!(mismatches(&proxy).await, expected);
    }
    assert!(proxy.log().contains("/version"));
}
