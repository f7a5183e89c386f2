//! The report's figures, its command, and who may see it.

use serde_json::{Value, json};
use testbed::*;

use super::{releases::admin_listener, report_json, report_text, run_report};

/// What the command prints for the proxy's present report, once the proxy has run for an hour.
pub async fn report_after_an_hour(proxy: &Proxy, flags: &[&str]) -> String {
    let mut report = proxy.admin.get("/report").await;
    report["uptime_seconds"] = 3600.into();
    let url = admin_listener(report.to_string());
    run_report(&url, flags).await.success()
}

#[tokio::test]
async fn the_figures_are_net_and_agree_with_the_audit_log() {
    let t = Fixture::new().await;
    let (proxy, apply) = (t.proxy(&[]).await, t.apply_config_map("a", "1"));
    proxy.until_local(&apply).await;
    for _ in 0..19 {
        proxy.send(&apply).await.local();
    }
    let json = report_after_an_hour(&proxy, &["--json", "--price-per-gb", "2"]).await;
    let report: Value = serde_json::from_str(&json).unwrap();
    let (forwarded, own) = (t.forwarded().len(), t.own_requests().len());
    let requests = ["saved", "forwarded", "own"].map(|kind| &report[kind]["requests"]);
    assert_eq!(requests, [20, forwarded, own]);
    let number = |pointer| report.pointer(pointer).unwrap().as_f64().unwrap();
    let days = number("/recent_seconds") / 86_400.0;
    let bytes_a_day = (number("/saved/audit_bytes") - number("/own/audit_bytes")) / days;
    for (field, expected) in [
        ("/net_requests_per_day", (20 - own) as f64 / days),
        ("/net_audit_bytes_per_day", bytes_a_day),
        (
            "/net_dollars_per_month",
            bytes_a_day * 30.0 / f64::from(1 << 30) * 2.0,
        ),
    ] {
        assert!(
            expected > 0.0 && (number(field) / expected - 1.0).abs() < 1e-9,
            "{field}"
        );
    }

    let share = (20 - own) as f64 / (20 + forwarded) as f64;
    assert!((number("/saved_share/requests") - share).abs() < 1e-9);
    assert_eq!(report["verdict"], "pays");

    let table = report_after_an_hour(&proxy, &[]).await;
    assert!(table.starts_with("kube-hush saves "), "{table}");
    let summary =
        format!("kube-hush saved 20 requests, forwarded {forwarded}, and made {own} of its own");
    assert!(
        table.contains(&summary) && table.contains("a month at $0.50 a GB"),
        "{table}"
    );
    let row = table
        .lines()
        .find(|line| line.contains("patch  configmaps"))
        .unwrap();
    let cells: Vec<_> = row.split_whitespace().collect();
    assert_eq!(cells[..2], ["20", &forwarded.to_string()]);
    assert_eq!(cells[4..6], ["patch", "configmaps"]);
}

#[tokio::test]
async fn observe_mode_reports_what_would_be_saved() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&["--mode", "observe"]).await;
    eventually("three saveable requests", async || {
        proxy.send(&t.apply_config_map("a", "1")).await.forwarded();
        proxy
            .metrics()
            .await
            .count("kube_hush_saveable_requests_total", &[])
            == 3
    })
    .await;
    let report = report_json(&proxy).await;
    assert_eq!(report["saved"]["requests"], 3);
    assert_eq!(report["forwarded"]["requests"], t.forwarded().len() - 3);
    let bytes = proxy
        .metrics()
        .await
        .count("kube_hush_saveable_audit_bytes_total", &[]);
    assert!(bytes > 0 && report["saved"]["audit_bytes"] == bytes);
    let text = report_text(&proxy).await;
    assert!(text.contains("kube-hush would have saved 3 requests"));
    let verdict = "Observe mode: 3 answers compared with the apiserver's, 0 wrong.\n\
        It has observed for only ";
    assert!(text.starts_with(verdict), "{text}");
    assert!(text.contains("\nTo enforce sooner: start the proxy with --mode enforce\n"));
    assert_eq!(report["compared"], 3);
    assert_eq!(report["comparison"], "all_right");
}

async fn until_saveable(proxy: &Proxy, call: &Call) {
    let saved = async || proxy.admin.get("/report").await["saved"]["requests"].take();
    let before = saved().await;
    eventually("a saveable request", async || {
        proxy.send(call).await.forwarded();
        saved().await != before
    })
    .await;
}

#[tokio::test]
async fn the_verdict_counts_only_what_was_compared_and_one_wrong_answer_turns_it() {
    let t = Fixture::new().await;
    let relay = t.relay();
    let flags = ["--mode=observe", "--preset=quiet"];
    let proxy = t.proxy_via(&relay.url(), &flags).await;
    let version = Call::get("/version");
    proxy.send(&version).await.ok();
    let text = report_text(&proxy).await;
    assert!(
        text.contains("No verdict yet") && !text.contains("To enforce"),
        "{text}"
    );

    let list = Call::get(&t.collection("v1", "configmaps"));
    until_saveable(&proxy, &version).await;
    until_saveable(&proxy, &list).await;
    assert_eq!(report_json(&proxy).await["compared"], 2);
    let metrics = proxy.metrics().await;
    assert_eq!(metrics.count("kube_hush_compared_answers_total", &[]), 2);

    relay.hold_own_watches();
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    proxy.send(&list).await.ok();
    relay.intercept(|_, _| async { Ok(server::respond(503, "text/plain", "")) });
    assert_eq!(proxy.send(&version).await.status, 503);
    eventually("the mismatch", async || {
        report_json(&proxy).await["comparison"] == "some_wrong"
    })
    .await;
    let text = report_text(&proxy).await;
    let verdict = "Observe mode: 3 answers compared with the apiserver's, 1 wrong.\n\
        Do not enforce yet. The proxy's log says what differed. Adding configmaps to the setting `exclude` avoids it.\n";
    assert!(
        text.starts_with(verdict) && !text.contains("To enforce"),
        "{text}"
    );
}

#[tokio::test]
async fn the_variable_names_a_proxy_unless_a_cluster_is_named() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    let kubeconfig = t.kubeconfig().write(t.dir.path().join("own"));
    let report = async |flags: &[&str]| {
        let mut command = kube_hush();
        command
            .env("KUBE_HUSH_URL", &proxy.admin_url)
            .env("KUBECONFIG", &kubeconfig);
        Process::run(command.args(flags)).await
    };
    let yaml = report(&["-o", "yaml", "report"]).await.success();
    assert!(yaml.starts_with("verdict: unused\n"), "{yaml}");
    for (flags, error) in [
        (
            &["report", "-A", "sts", "absent"][..],
            "no running pod of statefulset/absent in any namespace",
        ),
        (
            &["report", "-A", "--url", &proxy.admin_url],
            "--url names a single proxy",
        ),
    ] {
        let finished = report(flags).await;
        assert!(
            !finished.status.success() && finished.stderr.contains(error),
            "{finished:?}"
        );
    }
}

#[tokio::test]
async fn names_and_field_paths_stay_text() {
    let t = Fixture::new().await;
    let (proxy, crd) = (
        t.proxy(&[]).await,
        Crd::namespaced().install(&t.admin).await,
    );
    let path = crd.path(&t.namespace, "a");
    t.admin
        .send(&Call::apply(&path, &crd.object("a", json!({}))))
        .await
        .ok();
    for tick in 0..3 {
        let patch = json!({"spec": {"\u{1b}[31m\nkey": tick}});
        for path in [&path, &t.config_map_path("a%1B%5B2J%0Ab")] {
            proxy.send(&Call::merge_patch(path, &patch)).await;
        }
    }
    let table = report_text(&proxy).await;
    assert!(
        table.contains(r"a\u{1b}[2J\nb") && table.contains(r#"spec["\u{1b}[31m\nkey"]"#),
        "{table}"
    );
    assert!(!table.contains(|c: char| c.is_control() && c != '\n'));
}

#[tokio::test]
async fn only_the_metrics_are_served_under_another_host_name() {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[]).await;
    for tick in ["1", "2", "3"] {
        proxy
            .send(&t.apply_config_map("private-name", tick))
            .await
            .ok();
    }
    let get = async |path| {
        proxy
            .admin
            .send(&Call::get(path).header("host", "pod.invalid"))
            .await
    };
    let (report, metrics) = (get("/report").await, get("/metrics").await);
    assert_eq!([report.status, metrics.status], [403, 200]);
    assert!(!(report.text() + &metrics.text()).contains("private-name"));
    assert!(report_text(&proxy).await.contains("private-name"));
}

#[tokio::test]
async fn a_wrong_address_or_price_gets_an_error_that_names_it() {
    let t = Fixture::new().await;
    let (proxy, closed) = (t.proxy(&[]).await, Port::reserve());
    let (closed, tls) = (closed.address().to_string(), proxy.kubeconfig.server());
    for (url, flags, expected) in [
        (
            &*closed,
            &[][..],
            "--url must lead to a proxy's --admin-listen port",
        ),
        (
            &tls.replace("https", "http"),
            &[],
            "not a proxy's --admin-listen port",
        ),
        (tls, &[], "expected a plain HTTP address"),
        (&proxy.admin_url, &["--price-per-gb=-1"], "expected a price"),
    ] {
        let Finished {
            status,
            stdout,
            stderr,
        } = run_report(url, flags).await;
        assert!(!status.success() && stdout.is_empty());
        assert!(stderr.contains(expected), "{url}: {stderr}");
    }
}

#[tokio::test]
async fn run_prints_the_report_when_its_command_exits() {
    let t = Fixture::new().await;
    t.admin.send(&t.apply_config_map("a", "1")).await.ok();
    let mut run = kube_hush();
    run.args(["run", "--kubeconfig"])
        .arg(t.kubeconfig().write(t.dir.path().join("upstream")))
        .args([
            "--",
            "sh",
            "-c",
            r#""$0" get --raw "$1" && "$0" get --raw "$1""#,
        ])
        .arg(Tool::Kubectl.path().await)
        .arg(t.config_map_path("a"));
    let finished = Process::run(&mut run).await;
    for expected in [
        "kube-hush saved 0 requests",
        "too short for daily rates",
        "repeated read: see --cache-reads",
    ] {
        assert!(finished.stderr.contains(expected), "{}", finished.stderr);
    }
    for extrapolated in ["a day", "A DAY", "$", "paying"] {
        assert!(
            !finished.stderr.contains(extrapolated),
            "{}",
            finished.stderr
        );
    }
    assert!(!finished.success().contains("kube-hush saved"));
}

#[tokio::test]
async fn a_proxy_that_gets_no_request_warns() {
    let t = Fixture::new().await;
    let idle = t.proxy(&["--bypass-warning", "100ms"]).await;
    idle.process
        .wait_for_output("may be bypassing the proxy")
        .await;
    assert!(
        report_text(&idle)
            .await
            .contains("is the client bypassing the proxy?")
    );
}
