//! Runs the example operator through kube-hush under drift, apiserver restarts and token
//! rotations, and fails on a lost repair or on growing memory or file descriptors.
//! `scripts/soak` builds and starts it.

#[path = "../../tests/testbed/mod.rs"]
mod testbed;
#[allow(dead_code)]
#[path = "../usage/mod.rs"]
mod usage;

use std::time::{Duration, Instant};

use serde_json::json;

use testbed::{
    Call, ControlPlane, Fixture, PlaneOptions, Proxy, ProxyBuilder, eventually,
    operator::{Operator, create_websites},
};
use usage::{mebibytes, median, open_files};

const WEBSITES: usize = 20;
const RESTART_EVERY: Duration = Duration::from_secs(150);
const ROTATE_EVERY: Duration = Duration::from_secs(40);
const ACCOUNT: &str = "operator";

#[derive(Debug, Default)]
struct Counts {
    repairs: usize,
    restarts: u32,
    rotations: u32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let length = std::env::args()
        .skip(1)
        .find(|word| word != "--bench")
        .unwrap_or("20m".into());
    let length = humantime::parse_duration(&length).expect("a duration such as 20m");
    let t = Fixture::on(ControlPlane::start(PlaneOptions::default()).await).await;
    create_websites(&t, WEBSITES).await;
    let account = t.service_account(ACCOUNT).await;
    t.grant(
        &account,
        Some(&t.namespace),
        json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
    )
    .await;
    let token_file = t.write("token", &account.token);
    let proxy = ProxyBuilder::new(&t.kubeconfig().with_user(json!({"tokenFile": token_file})))
        .start()
        .await;
    // It never comes back by itself, so a repair that is swallowed stays undone.
    let operator = Operator::start(&proxy.kubeconfig_path(), "24h").await;
    operator.wait_for_passes(WEBSITES, 1).await;

    let (started, mut counts, mut samples) = (Instant::now(), Counts::default(), Vec::new());
    let mut rng = fastrand::Rng::with_seed(1);
    while started.elapsed() < length {
        if started.elapsed() > RESTART_EVERY * (counts.restarts + 1) {
            t.plane.restart_apiserver().await;
            counts.restarts += 1;
        }
        if started.elapsed() > ROTATE_EVERY * (counts.rotations + 1) {
            std::fs::rename(
                t.write("next-token", t.service_account(ACCOUNT).await.token),
                &token_file,
            )
            .unwrap();
            counts.rotations += 1;
        }
        drift(&t, &format!("site-{}", rng.usize(..WEBSITES)), rng.u8(..4)).await;
        counts.repairs += 1;
        let pid = proxy.process.pid();
        samples.push((
            started.elapsed(),
            [mebibytes(pid, "VmRSS"), open_files(pid) as f64],
        ));
        if counts.repairs % 500 == 0 {
            println!("{:.0?}: {counts:?}", started.elapsed());
        }
        tokio::time::sleep(Duration::from_millis(rng.u64(..200))).await;
    }
    conclude(&proxy, &counts, &samples, length).await;
}

/// Changes or deletes a child, and waits for the operator to put it right.
async fn drift(t: &Fixture, name: &str, kind: u8) {
    let (path, pointer, wanted) = match kind % 2 {
        0 => (t.config_map_path(name), "/data/GREETING", "hello"),
        _ => (
            t.path("apps/v1", "deployments", name),
            "/spec/template/spec/containers/0/image",
            "example.invalid/web:1",
        ),
    };
    let change = match kind / 2 {
        0 => Call::json_patch(
            &path,
            &json!([{"op": "replace", "path": pointer, "value": "drifted"}]),
        ),
        _ => Call::delete(&path),
    };
    t.admin.send(&change).await.ok();
    eventually(&format!("the repair of {path}"), async || {
        t.admin
            .send(&Call::get(&path))
            .await
            .json()
            .pointer(pointer)
            .is_some_and(|value| value == wanted)
    })
    .await;
}

async fn conclude(
    proxy: &Proxy,
    counts: &Counts,
    samples: &[(Duration, [f64; 2])],
    length: Duration,
) {
    let metrics = proxy.metrics().await;
    let forwarded = metrics.count("kube_hush_forwarded_requests_total", &[]);
    println!(
        "{counts:?}, none lost; {} requests saved, {forwarded} forwarded",
        metrics.saved()
    );
    assert!(
        metrics.saved() > forwarded,
        "too little was answered locally to prove anything"
    );
    for (index, (what, slack)) in [("MiB", 1.0), ("open files", 8.0)].into_iter().enumerate() {
        let quarters = [0, 1, 2, 3].map(|quarter| {
            let within =
                |at: &Duration| (length * quarter / 4..length * (quarter + 1) / 4).contains(at);
            median(
                samples
                    .iter()
                    .filter(|(at, _)| within(at))
                    .map(|(_, sample)| sample[index])
                    .collect(),
            )
        });
        println!("median {what} by quarter: {quarters:.1?}");
        assert!(quarters[3] <= quarters[1] + slack, "{what} kept growing");
    }
}
