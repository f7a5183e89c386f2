use std::net::TcpListener;

use testbed::{Call, Fixture, Kubeconfig, Port, Process, ProxyBuilder, kube_hush};

#[tokio::test]
async fn a_bad_value_is_refused_by_name() {
    let t = Fixture::new().await;
    for (flag, value) in [
        ("--max-age", "soon"),
        ("--max-age", "90"),
        ("--max-age", "0s"),
        ("--listen", "6444"),
        ("--listen", "127.0.0.1:99999"),
        ("--admin-listen", "nowhere"),
        ("--log-format", "xml"),
        ("--mode", "dry"),
        ("--max-memory", "plenty"),
        ("--max-watches", "many"),
    ] {
        let message = ProxyBuilder::new(&t.kubeconfig())
            .flags(&[flag, value])
            .refusal()
            .await;
        assert!(
            message.contains(flag) && message.contains(value),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_bad_value_in_a_variable_is_refused_by_name() {
    let t = Fixture::new().await;
    let message = ProxyBuilder::new(&t.kubeconfig())
        .env("KUBE_HUSH_MAX_AGE", "soon")
        .refusal()
        .await;
    assert!(
        message.contains("max-age") && message.contains("soon"),
        "{message}"
    );
}

#[tokio::test]
async fn listening_beyond_loopback_is_refused() {
    let t = Fixture::new().await;
    for address in ["0.0.0.0:0", "[::]:0"] {
        let message = ProxyBuilder::new(&t.kubeconfig())
            .flags(&["--listen", address])
            .refusal()
            .await;
        assert!(message.contains("loopback"), "{message}");
    }
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let t = Fixture::new().await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    for flag in ["--listen", "--admin-listen"] {
        let message = ProxyBuilder::new(&t.kubeconfig())
            .flags(&[flag, &address])
            .refusal()
            .await;
        assert!(
            message.contains(&address) && message.contains("in use"),
            "{message}"
        );
    }
}

#[tokio::test]
async fn every_flag_has_its_variable() {
    let help = Process::run(kube_hush().args(["proxy", "--help"]))
        .await
        .success();
    let flags = help
        .lines()
        .filter_map(|line| line.trim().strip_prefix("--")?.split([' ', '[']).next());
    let flags: Vec<_> = flags.collect();
    assert!(flags.contains(&"max-age"), "{help}");
    for flag in flags {
        let variable = format!("KUBE_HUSH_{}=", flag.replace('-', "_").to_uppercase());
        assert!(help.contains(&variable), "--{flag} has no {variable}");
    }
}

#[tokio::test]
async fn variables_alone_configure_a_proxy() {
    let t = Fixture::new().await;
    let (port, admin_port) = (Port::reserve(), Port::reserve());
    let proxy = ProxyBuilder::without_kubeconfig()
        .env(
            "KUBE_HUSH_KUBECONFIG",
            t.kubeconfig().write(t.dir.path().join("upstream")),
        )
        .env("KUBE_HUSH_LISTEN", port.address().to_string())
        .env("KUBE_HUSH_ADMIN_LISTEN", admin_port.address().to_string())
        .env("KUBE_HUSH_STATE_DIR", t.dir.path().join("new/state"))
        .env("KUBE_HUSH_LOG_FORMAT", "json")
        .start()
        .await;
    assert_eq!(
        proxy.kubeconfig.server(),
        format!("https://{}", port.address())
    );
    assert_eq!(proxy.admin_url, format!("http://{}", admin_port.address()));
    assert!(!proxy.log_entries().is_empty());
    proxy.send(&Call::get("/api")).await.forwarded().ok();
}

#[tokio::test]
async fn port_zero_picks_free_ports_and_logs_them() {
    let t = Fixture::new().await;
    let proxy = t
        .proxy(&["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"])
        .await;
    let entries = proxy.log_entries();
    let ready = entries
        .iter()
        .find(|entry| entry["message"] == "listening")
        .unwrap();
    assert_eq!(
        proxy.kubeconfig.server(),
        format!("https://{}", ready["listen"].as_str().unwrap())
    );
    proxy.send(&Call::get("/api")).await.forwarded().ok();
    for probe in ["/livez", "/readyz"] {
        assert_eq!(
            proxy.admin.send(&Call::get(probe)).await.status,
            200,
            "{probe}"
        );
    }
}

#[tokio::test]
async fn logs_hold_no_token_and_no_content_in_either_format() {
    for format in ["text", "json"] {
        let t = Fixture::new().await;
        let proxy = t
            .proxy(&["--log-format", format, "--log-level", "debug"])
            .await;
        let apply = t.apply_config_map("a", "confidential");
        proxy.until_local(&apply).await;
        proxy.client.with_token("mistaken").send(&apply).await;
        let log = proxy.stop().await.stderr;
        for line in log.lines() {
            let is_json = serde_json::from_str::<serde_json::Value>(line).is_ok();
            assert_eq!(is_json, format == "json", "{line}");
        }
        for secret in [
            &t.user.token,
            proxy.kubeconfig.token(),
            "mistaken",
            "confidential",
        ] {
            assert!(!log.contains(secret), "{secret} is in the log:\n{log}");
        }
    }
}

#[tokio::test]
async fn a_missing_or_broken_kubeconfig_is_named() {
    let t = Fixture::new().await;
    for path in [
        t.dir.path().join("missing"),
        t.write("broken", "clusters: [{"),
        t.write("empty", ""),
    ] {
        let path = path.to_str().unwrap();
        let message = ProxyBuilder::without_kubeconfig()
            .flags(&["--kubeconfig", path])
            .refusal()
            .await;
        assert!(message.contains(path), "{message}");
    }
}

#[tokio::test]
async fn without_the_flag_the_usual_kubeconfig_is_the_upstream() {
    let t = Fixture::new().await;
    std::fs::create_dir(t.dir.path().join(".kube")).unwrap();
    let path = t.kubeconfig().write(t.dir.path().join(".kube/config"));
    let by_variable = ProxyBuilder::without_kubeconfig().env("KUBECONFIG", path);
    let by_home = ProxyBuilder::without_kubeconfig()
        .env("KUBECONFIG", "")
        .env("HOME", t.dir.path());
    for builder in [by_variable, by_home] {
        builder.start().await.send(&Call::get("/api")).await.ok();
    }
    assert_eq!(t.forwarded().len(), 2);
}

#[tokio::test]
async fn a_kubeconfig_that_points_back_at_the_proxy_is_refused() {
    let t = Fixture::new().await;
    let port = Port::reserve();
    for host in ["127.0.0.1", "localhost"] {
        let upstream = t
            .kubeconfig()
            .with_server(&format!("https://{host}:{}", port.number));
        let builder =
            ProxyBuilder::new(&upstream).flags(&["--listen", &port.address().to_string()]);
        let message = builder.refusal().await;
        assert!(message.contains(&port.number.to_string()), "{message}");
    }
}

/// As when the pod's `KUBECONFIG`, meant for the operator, is set on the sidecar too.
#[tokio::test]
async fn the_proxys_own_kubeconfig_is_refused_as_its_upstream_and_kept() {
    let t = Fixture::new().await;
    let first = t.proxy(&[]).await;
    first.stop().await;
    let message = ProxyBuilder::without_kubeconfig()
        .env("KUBECONFIG", first.kubeconfig_path())
        .env("KUBE_HUSH_STATE_DIR", first.state_dir())
        .env(
            "KUBE_HUSH_LISTEN",
            first.kubeconfig.server().trim_start_matches("https://"),
        )
        .refusal()
        .await;
    assert!(message.to_lowercase().contains("kubeconfig"), "{message}");
    assert_eq!(
        Kubeconfig::read(&first.kubeconfig_path()).token(),
        first.kubeconfig.token()
    );
}

#[tokio::test]
async fn an_empty_variable_counts_as_unset_and_the_probe_waits_for_the_proxy() {
    let t = testbed::Fixture::new().await;
    let port = testbed::Port::reserve();
    let probe = |wait: &str| {
        let mut command = testbed::kube_hush();
        command.args(["probe", wait, &format!("--port={}", port.number)]);
        testbed::Process::spawn(&mut command)
    };
    let refused = probe("--wait=0").wait().await;
    assert!(!refused.status.success() && refused.stderr.contains("no proxy serves"));

    let waiting = probe("--wait=2m");
    let proxy = testbed::ProxyBuilder::new(&t.kubeconfig())
        .flags(&[&format!("--admin-listen={}", port.address())])
        .env("KUBE_HUSH_MODE", "");
    let proxy = proxy.start().await;
    waiting.wait().await.success();
    assert_eq!(proxy.admin.get("/report").await["mode"], "enforce");
}

#[tokio::test]
async fn version_is_a_command_as_well_as_a_flag() {
    let print =
        async |arguments: &[&str]| Process::run(kube_hush().args(arguments)).await.success();
    assert_eq!(print(&["version"]).await, print(&["--version"]).await);
    let json: serde_json::Value =
        serde_json::from_str(&print(&["version", "--client", "-ojson"]).await).unwrap();
    assert_eq!(json["version"], env!("CARGO_PKG_VERSION"));
}
