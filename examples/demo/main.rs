//! Runs the example operator against a real apiserver, first directly and then through kube-hush,
//! and compares the audit logs. Then it lets the operator loop. `scripts/demo` builds and starts it.

use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::json;
use testbed::audit::EKS_POLICY;
use testbed::estimate::{estimate, estimate_for};
use testbed::operator::{Operator, create_websites};
use testbed::{Call, ControlPlane, Fixture, PlaneOptions, Process, eventually, kube_hush};

const WEBSITES: usize = 10;
const REQUEUE: &str = "1s";
const STARTING_PASSES: usize = 8;
const IDLE_PASSES: usize = 8;
const LOOP_TIME: Duration = Duration::from_secs(5);

/// What the operator did, and what the audit log holds for its user.
#[derive(Clone, Copy, Default)]
struct Tally {
    reconciles: usize,
    requests: usize,
    bytes: usize,
}

impl Tally {
    fn so_far(t: &Fixture, operator: &Operator) -> Self {
        let records = t.plane.audit.records(&t.user.name);
        Self {
            reconciles: operator.reconciles(),
            requests: records.iter().filter(|record| !record.ends_stream).count(),
            bytes: records.iter().map(|record| record.bytes).sum(),
        }
    }

    fn since(self, earlier: Self) -> Self {
        Self {
            reconciles: self.reconciles - earlier.reconciles,
            requests: self.requests - earlier.requests,
            bytes: self.bytes - earlier.bytes,
        }
    }
}

struct Run {
    starting: Tally,
    idle: Tally,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("1/6 Starting etcd and kube-apiserver, with an audit policy like EKS's");
    let options = PlaneOptions {
        audit_policy: Some(EKS_POLICY.into()),
        ..Default::default()
    };
    let plane = ControlPlane::start(options).await;
    let version = plane.admin().get("/version").await;
    println!(
        "    Kubernetes {} is ready at {}",
        version["gitVersion"].as_str().unwrap(),
        plane.url()
    );

    println!(
        "2/6 Running the operator directly: {WEBSITES} Websites, each reconciled every {REQUEUE}"
    );
    let t = Fixture::on(plane.clone()).await;
    create_websites(&t, WEBSITES).await;
    let operator =
        Operator::start(&t.kubeconfig().write(t.dir.path().join("config")), REQUEUE).await;
    let direct = measure(&t, &operator).await;
    let (user, direct_log) = (
        t.user.name.clone(),
        t.plane.audit.lines_with(&format!("\"{}\"", t.user.name)),
    );
    drop(operator);

    println!("3/6 Running the same operator through kube-hush, on {WEBSITES} new Websites");
    let t = Fixture::on(plane.clone()).await;
    create_websites(&t, WEBSITES).await;
    let proxy = t.proxy(&[]).await;
    let operator = Operator::start(&proxy.kubeconfig_path(), REQUEUE).await;
    let hushed = measure(&t, &operator).await;
    let metrics = proxy.metrics().await;
    let saved = metrics.saved() - metrics.count("kube_hush_own_requests_total", &[]);
    print_table(&direct, &hushed);

    println!("4/6 Changing children behind the operator's back");
    show_repairs(&t).await;

    println!("5/6 Estimating from the direct run's audit log alone\n");
    show_estimate(&user, &direct_log, saved).await;
    drop(operator);

    println!("\n6/6 Making the operator loop, by putting the time into a status");
    for (label, flags) in [("On default flags", &[][..]), ("With --calm", &["--calm"])] {
        show_loop(&Fixture::on(plane.clone()).await, label, flags).await;
    }
}

async fn show_loop(t: &Fixture, label: &str, flags: &[&str]) {
    create_websites(t, 1).await;
    let proxy = t.proxy(flags).await;
    let operator = Operator::with_flags(&proxy.kubeconfig_path(), &["--stamp-status"]).await;
    let is_named = async || proxy.admin.get("/report").await["floods"][0].is_object();
    eventually("the loop to be named", is_named).await;
    let before = Tally::so_far(t, &operator);
    tokio::time::sleep(LOOP_TIME).await;
    let requests = Tally::so_far(t, &operator).since(before).requests;
    println!("\n    {label}: {requests} requests in the next {LOOP_TIME:?}. The report begins:\n");
    let report = Process::run(kube_hush().args(["report", "--url", &proxy.admin_url])).await;
    for line in report.success().lines().take_while(|line| !line.is_empty()) {
        println!("    {line}");
    }
}

async fn show_estimate(user: &str, log: &[String], saved: usize) {
    for line in estimate(log, &[]).await.lines() {
        println!("    {line}");
    }
    let range = estimate_for(user, log).await["saved"]["default"].take();
    println!(
        "\n    Estimated from the direct run: {} to {} requests saved. EKS logs some writes without bodies.",
        range["low"], range["high"]
    );
    println!("    Really saved in the same number of passes: {saved}.");
}

async fn measure(t: &Fixture, operator: &Operator) -> Run {
    run_passes("starting", operator, STARTING_PASSES).await;
    let starting = Tally::so_far(t, operator);
    run_passes("idle", operator, IDLE_PASSES).await;
    Run {
        starting,
        idle: Tally::so_far(t, operator).since(starting),
    }
}

async fn run_passes(label: &str, operator: &Operator, count: usize) {
    print!("    {label:<9}");
    for _ in 0..count {
        std::io::stdout().flush().unwrap();
        operator.wait_for_passes(WEBSITES, 1).await;
        print!(".");
    }
    println!();
}

fn print_table(direct: &Run, hushed: &Run) {
    println!("\n    From the audit log, with kube-hush's own requests included:\n");
    println!(
        "    {:<22}{:>12}{:>12}{:>14}",
        "", "reconciles", "requests", "audit bytes"
    );
    for (
        label,
        Tally {
            reconciles,
            requests,
            bytes,
        },
    ) in [
        ("starting, direct", direct.starting),
        ("starting, kube-hush", hushed.starting),
        ("idle, direct", direct.idle),
        ("idle, kube-hush", hushed.idle),
    ] {
        println!("    {label:<22}{reconciles:>12}{requests:>12}{bytes:>14}");
    }
    println!();
}

async fn show_repairs(t: &Fixture) {
    let config_map = t.config_map_path("site-0");
    let edit = Call::merge_patch(&config_map, &json!({"data": {"GREETING": "defaced"}}));
    t.admin.send(&edit).await.ok();
    let started = Instant::now();
    println!("    set GREETING to \"defaced\" in configmap/site-0");
    eventually("the ConfigMap's repair", async || {
        t.admin.get(&config_map).await["data"]["GREETING"] == "hello"
    })
    .await;
    println!(
        "      repaired: it was \"hello\" again within {} ms",
        started.elapsed().as_millis()
    );

    let deployment = t.path("apps/v1", "deployments", "site-1");
    t.admin.send(&Call::delete(&deployment)).await.ok();
    let started = Instant::now();
    println!("    deleted deployment/site-1");
    eventually("the Deployment's return", async || {
        t.admin.send(&Call::get(&deployment)).await.status == 200
    })
    .await;
    println!(
        "      repaired: it was back within {} ms",
        started.elapsed().as_millis()
    );
}
