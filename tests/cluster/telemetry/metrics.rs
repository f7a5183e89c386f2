//! What `/metrics` says, and that its manual is complete.

use std::collections::BTreeSet;

use testbed::{server::respond, *};

const ERRORS: &str = "kube_hush_upstream_errors_total";

fn families(metrics: &Metrics) -> BTreeSet<&str> {
    let types = metrics
        .text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE "));
    types.filter_map(|line| line.split(' ').next()).collect()
}

#[tokio::test]
async fn every_metric_exists_from_the_start_passes_promtool_and_is_documented() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let fresh = proxy.metrics().await;
    proxy.until_local(&t.apply_config_map("a", "1")).await;
    let busy = proxy.metrics().await;
    assert_eq!(families(&fresh), families(&busy));

    let mut check = Tool::Promtool.command().await;
    let check = Process::spawn_with_input(check.args(["check", "metrics"]), busy.text.as_bytes());
    check.wait().await.success();

    let words = include_str!("../../../docs/metrics.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let is_metric = |word: &&str| {
        word.starts_with("kube_hush_") || cfg!(target_os = "linux") && word.starts_with("process_")
    };
    assert_eq!(
        words.filter(is_metric).collect::<BTreeSet<_>>(),
        families(&busy)
    );
}

#[tokio::test]
async fn latency_the_ledger_and_the_build_are_measured() {
    let t = Fixture::new().await;
    let proxy = t
        .proxy(&["--max-memory", "64KiB", "--audit-profile", "metadata"])
        .await;
    proxy.until_local(&t.apply_config_map("small", "1")).await;
    let metrics = proxy.metrics().await;
    for (outcome, expected) in [("local", 1), ("forwarded", t.forwarded().len())] {
        let labels = [("outcome", outcome)];
        assert_eq!(
            metrics.count("kube_hush_request_duration_seconds_count", &labels),
            expected
        );
        assert!(metrics.sum("kube_hush_request_duration_seconds_sum", &labels) > 0.0);
    }
    let build = [
        ("version", env!("CARGO_PKG_VERSION")),
        ("mode", "enforce"),
        ("audit_profile", "metadata"),
    ];
    assert_eq!(metrics.count("kube_hush_build_info", &build), 1);
    assert_eq!(metrics.count("kube_hush_ledger_objects", &[]), 1);
    assert_eq!(metrics.count("kube_hush_ledger_limit_bytes", &[]), 64 << 10);
    assert_eq!(metrics.count("kube_hush_ledger_evictions_total", &[]), 0);

    for name in ["a", "b", "c", "d"] {
        let noise: String = std::iter::repeat_with(fastrand::alphanumeric)
            .take(25_000)
            .collect();
        proxy.until_local(&t.apply_config_map(name, &noise)).await;
    }
    let metrics = proxy.metrics().await;
    assert!(metrics.count("kube_hush_ledger_evictions_total", &[]) > 0);
    assert!((10_000..=64 << 10).contains(&metrics.count("kube_hush_ledger_bytes", &[])));
}

#[tokio::test]
async fn an_outage_is_counted_in_full_and_logged_sparingly() {
    let t = Fixture::new().await;
    let link = TcpRelay::start(t.plane.address());
    let proxy = t.proxy_via(&link.url(), &[]).await;
    proxy.until_local(&t.apply_config_map("a", "1")).await;
    link.refuse().await;
    link.cut();
    eventually("the watch to be down", async || {
        proxy.metrics().await.watches("down") == 1
    })
    .await;
    for _ in 0..10 {
        assert!(proxy.client.try_send(&Call::get("/version")).await.is_err());
    }
    // The proxy refuses connections by now, and its probes are what is counted.
    eventually("the count to go on rising", async || {
        proxy.metrics().await.count(ERRORS, &[("kind", "not_sent")]) > 10
    })
    .await;
    let metrics = proxy.metrics().await;
    assert!(metrics.count("kube_hush_watch_restarts_total", &[]) >= 1);
    assert_eq!(
        metrics.count("kube_hush_watch_restarts_total", &[("cause", "planned")]),
        0
    );
    assert!(metrics.count(ERRORS, &[]) <= metrics.count(ERRORS, &[("kind", "not_sent")]) + 1);
    assert_eq!(
        proxy
            .log()
            .matches("forwards to the apiserver are failing")
            .count(),
        1
    );
}

#[tokio::test]
async fn a_5xx_and_a_lost_reply_are_told_apart() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    relay.intercept(async |call, _| match call.path().ends_with("lost") {
        true => anyhow::bail!("no reply"),
        false => Ok(respond(500, "text/plain", "broken")),
    });
    for name in ["failed", "failed", "lost"] {
        let sent = proxy.client.try_send(&t.apply_config_map(name, "1")).await;
        assert_eq!(sent.is_err(), name == "lost");
    }
    let metrics = proxy.metrics().await;
    let kinds = ["server_error", "outcome_unknown", "not_sent"];
    assert_eq!(
        kinds.map(|kind| metrics.count(ERRORS, &[("kind", kind)])),
        [2, 1, 0]
    );
}
