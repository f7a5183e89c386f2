//! What turns each replay on and off, and how it is counted.

use serde_json::Value;
use testbed::{Call, Crd, Fixture, Process, Proxy, eventually, kube_hush};

use super::{assert_replayed, config_maps, hashed_schema};

/// One request for each way of being saved, with its class.
async fn habits(t: &Fixture) -> [(&'static str, Call); 5] {
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    [
        ("reads", Call::get(&t.config_map_path("a"))),
        ("lists", config_maps(t)),
        (
            "writes",
            Call::delete(&Crd::namespaced().path(&t.namespace, "a")),
        ),
        ("discovery", Call::get("/api/v1")),
        ("immutable", hashed_schema(t).await),
    ]
}

async fn assert_saves_only(flags: &[&str], saved: &[&str]) {
    let t = Fixture::new().await;
    let proxy = t.proxy(flags).await;
    for (class, call) in habits(&t).await {
        if saved.contains(&class) {
            assert_replayed(&t, &proxy, &call).await;
        } else {
            t.assert_always_forwarded(&proxy, &call).await;
        }
    }
}

async fn count(proxy: &Proxy, class: &str, outcome: &str) -> usize {
    let labels = [("class", class), ("outcome", outcome)];
    let metrics = proxy.metrics().await;
    metrics.count("kube_hush_class_requests_total", &labels)
}

async fn report(proxy: &Proxy, flags: &[&str]) -> String {
    let mut command = kube_hush();
    command
        .args(["report", "--url", &proxy.admin_url])
        .args(flags);
    Process::run(&mut command).await.success()
}

async fn reported(proxy: &Proxy, class: &str) -> Value {
    let report: Value = serde_json::from_str(&report(proxy, &["--json"]).await).unwrap();
    let mut lines = report["classes"].as_array().unwrap().iter();
    lines.find(|line| line["class"] == class).unwrap().clone()
}

#[tokio::test]
async fn each_flag_saves_only_its_own_class() {
    assert_saves_only(&["--cache-reads"], &["reads", "immutable"]).await;
    assert_saves_only(&["--cache-lists"], &["lists", "immutable"]).await;
    assert_saves_only(&["--max-stale=5m"], &["writes", "discovery", "immutable"]).await;
}

#[tokio::test]
async fn a_flag_that_is_given_beats_the_preset() {
    let flags = ["--cache-lists=false", "--preset", "quiet", "--max-stale=0"];
    assert_saves_only(&flags, &["reads", "immutable"]).await;
    let flags = ["--preset", "quiet", "--cache-reads=false"];
    assert_saves_only(&flags, &["lists", "writes", "discovery", "immutable"]).await;
}

#[tokio::test]
async fn an_excluded_resource_is_forwarded() {
    let flags = ["--preset", "quiet", "--exclude", "configmaps,widgets"];
    assert_saves_only(&flags, &["discovery", "immutable"]).await;
}

#[tokio::test]
async fn no_cache_and_another_caller_reach_the_apiserver() {
    let t = Fixture::new().await;
    let (proxy, other) = (
        t.proxy(&["--preset", "quiet"]).await,
        t.plane.new_operator(),
    );
    for (class, call) in habits(&t).await {
        assert_replayed(&t, &proxy, &call).await;
        let fresh = call.clone().header("cache-control", "no-cache");
        t.assert_always_forwarded(&proxy, &fresh).await;

        let before = t.plane.audit.requests(&other.name).len();
        for _ in 0..4 {
            let client = proxy.client.with_token(&other.token);
            client.send(&call).await.forwarded();
        }
        assert_eq!(
            t.plane.audit.requests(&other.name).len(),
            before + 4,
            "{class}"
        );
        let anonymous = proxy.client.anonymous().send(&call).await.forwarded();
        assert!(matches!(anonymous.status.as_u16(), 401 | 403), "{class}");
    }
}

#[tokio::test]
async fn each_class_is_counted_in_the_metrics_and_the_report() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--preset", "quiet"]).await;
    for (class, call) in habits(&t).await {
        let before = t.forwarded().len();
        // It makes two local answers.
        assert_replayed(&t, &proxy, &call).await;
        let forwarded = t.forwarded().len() - before;
        assert_eq!(count(&proxy, class, "saved").await, 2, "{class}");
        assert_eq!(
            count(&proxy, class, "forwarded").await,
            forwarded,
            "{class}"
        );

        let line = reported(&proxy, class).await;
        assert_eq!(line["saved"]["requests"], 2, "{class}");
        assert_eq!(line["forwarded"]["requests"], forwarded, "{class}");
        assert!(line["saved"]["audit_bytes"].as_u64() > Some(0), "{class}");
        let table = report(&proxy, &[]).await;
        let row = table
            .lines()
            .find(|row| row.ends_with(&format!(" {class}")));
        let cells: Vec<_> = row.expect(&table).split_whitespace().collect();
        assert_eq!(cells[..2], ["2", &forwarded.to_string()], "{table}");
    }
    for (class, verb) in [("lists", "list"), ("watches", "watch")] {
        let own = t.own_requests().iter().filter(|it| it.verb == verb).count();
        assert_eq!(count(&proxy, class, "own").await, own, "{class}");
    }
}

#[tokio::test]
async fn observe_mode_forwards_each_as_it_came_and_counts_it() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--preset", "quiet", "--mode", "observe"]).await;
    let mut sent = Vec::new();
    for (class, call) in habits(&t).await {
        let real = t.admin.send(&call).await;
        eventually(&format!("three saveable {class}"), async || {
            let reply = proxy.send(&call).await.forwarded();
            sent.push(call.target.clone());
            assert_eq!(reply.status, real.status);
            match class {
                "lists" => assert_eq!(reply.ok()["items"], real.ok()["items"]),
                _ => assert_eq!(reply.body, real.body),
            }
            count(&proxy, class, "saveable").await == 3
        })
        .await;
        assert_eq!(reported(&proxy, class).await["saved"]["requests"], 3);
    }
    let arrived: Vec<_> = t.forwarded().into_iter().map(|it| it.uri).collect();
    assert_eq!(arrived, sent);
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.saved(), 0);
    assert_eq!(metrics.count("kube_hush_mismatches_total", &[]), 0);
}
