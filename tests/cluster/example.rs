//! The example operator and the demo.

use std::process::Command;

use serde_json::json;
use testbed::operator::{WRITES_PER_RECONCILE, create_websites, example};
use testbed::{Call, Fixture, Operator, Process, Signal, eventually, scratch_dir};

#[tokio::test]
async fn the_operator_alone_repeats_every_write_on_every_reconcile() {
    let t = Fixture::new().await;
    create_websites(&t, 2).await;
    let kubeconfig = t.kubeconfig().write(t.dir.path().join("config"));
    let operator = Operator::start(&kubeconfig, "50ms").await;
    operator.wait_for_passes(2, 5).await;
    operator.process.signal(Signal::SIGTERM);
    assert_eq!(operator.process.wait().await.stderr, "");
    let writes = t
        .forwarded()
        .iter()
        .filter(|record| record.is_write())
        .count();
    assert_eq!(writes, operator.reconciles() * WRITES_PER_RECONCILE);
}

#[tokio::test]
async fn an_idle_operator_sends_the_apiserver_nothing() {
    let t = Fixture::new().await;
    create_websites(&t, 3).await;
    let proxy = t.proxy(&[]).await;
    let operator = Operator::start(&proxy.kubeconfig_path(), "50ms").await;
    proxy.wait_for_watches(WRITES_PER_RECONCILE).await;
    operator.wait_for_passes(3, 5).await;

    let requests = || t.plane.audit.requests(&t.user.name).len();
    let before = requests();
    operator.wait_for_passes(3, 10).await;
    assert_eq!(requests(), before);
    assert_eq!(operator.process.stderr(), "");
}

/// With no periodic reconcile, a swallowed repair would never be sent again.
#[tokio::test]
async fn an_operator_that_only_reacts_repairs_drift_that_the_proxy_has_not_heard_of() {
    let t = Fixture::new().await;
    create_websites(&t, 1).await;
    let relay = t.relay();
    let proxy = t.proxy_via(&relay.url(), &[]).await;
    let operator = Operator::start(&proxy.kubeconfig_path(), "1h").await;
    let website = t.path("example.com/v1", "websites", "site-0");
    let (config_map, deployment) = (
        t.config_map_path("site-0"),
        t.path("apps/v1", "deployments", "site-0"),
    );
    let mut nudges = 0;
    eventually("both children to be answered locally", async || {
        nudges += 1;
        let nudge = json!({"metadata": {"annotations": {"nudge": nudges.to_string()}}});
        t.admin
            .send(&Call::merge_patch(&website, &nudge))
            .await
            .ok();
        let metrics = proxy.metrics().await;
        let saved =
            |resource| metrics.count("kube_hush_saved_requests_total", &[("resource", resource)]);
        saved("configmaps") > 0 && saved("deployments") > 0
    })
    .await;

    relay.hold_own_watches();
    let edit = json!({"data": {"GREETING": "defaced"}});
    t.admin
        .send(&Call::merge_patch(&config_map, &edit))
        .await
        .ok();
    t.admin.send(&Call::delete(&deployment)).await.ok();
    eventually("both repairs", async || {
        t.admin.get(&config_map).await["data"]["GREETING"] == "hello"
            && t.admin.send(&Call::get(&deployment)).await.status == 200
    })
    .await;
    assert_eq!(operator.process.stderr(), "");
}

#[tokio::test]
async fn a_running_operator_carries_on_across_a_restart_of_the_proxy() {
    let t = Fixture::new().await;
    create_websites(&t, 1).await;
    let mut proxy = t.proxy(&[]).await;
    let _operator = Operator::start(&proxy.kubeconfig_path(), "50ms").await;
    eventually("savings", async || proxy.metrics().await.saved() > 0).await;

    proxy.restart().await;
    let publish = json!({"spec": {"host": "www.example.com"}});
    let website = t.path("example.com/v1", "websites", "site-0");
    t.admin
        .send(&Call::merge_patch(&website, &publish))
        .await
        .ok();
    let ingress = Call::get(&t.path("networking.k8s.io/v1", "ingresses", "site-0"));
    eventually("the Ingress", async || {
        t.admin.send(&ingress).await.status == 200
    })
    .await;
    eventually("savings again", async || proxy.metrics().await.saved() > 0).await;
}

#[tokio::test]
async fn the_demo_shows_the_savings_the_repairs_and_a_calmed_loop() {
    let demo = Process::spawn(&mut Command::new(example("demo").await));
    for step in ["2/6", "3/6", "4/6", "5/6", "6/6"] {
        demo.wait_for_output(step).await;
    }
    let output = demo.wait().await.success();
    let requests = |row| -> usize {
        let line = output
            .lines()
            .find_map(|line| line.trim().strip_prefix(row))
            .unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    // A loaded machine can leave a little of the learning for the idle passes.
    assert!(
        requests("idle, kube-hush") * 2 < requests("idle, direct"),
        "{output}"
    );
    assert_eq!(output.matches("repaired").count(), 2, "{output}");
    let figure_after = |words| -> usize {
        let rest = output.split_once(words).unwrap().1;
        rest.split([' ', '.']).next().unwrap().parse().unwrap()
    };
    assert!(figure_after("from the direct run: ") > 0, "{output}");
    assert!(figure_after("number of passes: ") > 0, "{output}");
    assert_eq!(output.matches("Hot loop: websites").count(), 2, "{output}");
    assert!(
        figure_after("With --calm: ") * 4 < figure_after("On default flags: "),
        "{output}"
    );
}

/// Harsher than Ctrl-C, for which the demo has no handler either.
#[tokio::test]
async fn a_killed_demo_leaves_no_process_and_no_file() {
    let temp = scratch_dir();
    let demo = Process::spawn(Command::new(example("demo").await).env("TMPDIR", temp.path()));
    demo.wait_for_output("2/6").await;
    let output = demo.stdout();
    let port = output
        .split_once("127.0.0.1:")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap();
    let marks = [
        format!("--secure-port={port} "),
        format!("--data-dir {}", temp.path().display()),
    ];
    let running = async || {
        let all = Process::run(Command::new("ps").args(["-A", "-ww", "-o", "args"]))
            .await
            .success();
        marks.iter().filter(|mark| all.contains(*mark)).count()
    };
    assert_eq!(running().await, 2);

    demo.kill();
    eventually("the control plane to end", async || running().await == 0).await;
    eventually("the files to go", async || {
        temp.path().read_dir().unwrap().count() == 0
    })
    .await;
}
