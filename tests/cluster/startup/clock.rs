//! A clock that is wrong when the proxy starts, and is then corrected. kubectl is the client,
//! since Go checks a CA's dates too.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyUsagePurpose,
};
use serde_json::{Value, json};
use testbed::{Call, Client, Fixture, Process, Proxy, ProxyBuilder, Tool};

const HOUR: i64 = 3600;
const YEAR: i64 = 365 * 24 * HOUR;

async fn clock_library(t: &Fixture) -> PathBuf {
    let source = t.write("clock.c", include_str!("shifted_clock.c"));
    let library = t.dir.path().join("clock.so");
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC", "-o"]);
    Process::run(compile.arg(&library).arg(source))
        .await
        .success();
    library
}

async fn assert_kubectl_works(t: &Fixture, kubeconfig: &Path) {
    let mut kubectl = Tool::Kubectl.command().await;
    kubectl
        .env("KUBECONFIG", kubeconfig)
        .env("HOME", t.dir.path());
    Process::run(kubectl.args(["get", "--raw", "/api"]))
        .await
        .success();
}

/// By how many seconds the first line of its log is ahead of this process's clock.
fn lead(proxy: &Proxy) -> i64 {
    let logged = humantime::parse_rfc3339(proxy.log_entries()[0]["timestamp"].as_str().unwrap());
    let seconds = |time: SystemTime| {
        time.duration_since(SystemTime::UNIX_EPOCH)
            .unwrap()
            .as_secs()
    };
    seconds(logged.unwrap()).cast_signed() - seconds(SystemTime::now()).cast_signed()
}

#[tokio::test]
async fn what_a_client_read_under_a_wrong_clock_works_once_it_is_corrected() {
    let t = Fixture::new().await;
    let library = clock_library(&t).await;
    for shift in [2 * HOUR, -2 * HOUR, YEAR, -YEAR, -50 * YEAR] {
        let mut proxy = ProxyBuilder::new(&t.kubeconfig())
            .env("LD_PRELOAD", &library)
            .env("CLOCK_SHIFT", t.write("shift", shift.to_string()))
            .start()
            .await;
        assert!(
            (lead(&proxy) - shift).abs() < HOUR,
            "the clock was not moved"
        );
        let read_at_start = t.write("read", fs::read(proxy.kubeconfig_path()).unwrap());

        t.write("shift", "0");
        assert_kubectl_works(&t, &read_at_start).await;
        proxy.restart().await;
        assert_kubectl_works(&t, &read_at_start).await;
    }
}

/// `identity.json` as release 0.1 wrote it when its clock said `now`.
fn released_identity(now: SystemTime) -> Value {
    let seconds = |count: i64| Duration::from_secs(count.cast_unsigned());
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    (params.distinguished_name).push(DnType::CommonName, "kube-hush local CA");
    params.not_before = (now - seconds(HOUR)).into();
    params.not_after = (now + seconds(20 * YEAR)).into();
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = rcgen::KeyPair::generate().unwrap();
    let cert = params.self_signed(&key).unwrap().pem();
    json!({"format": 1, "token": "A".repeat(43), "ca_cert": cert, "ca_key": key.serialize_pem()})
}

#[tokio::test]
async fn a_stored_ca_gets_new_dates_only_if_its_own_are_wrong_and_keeps_its_clients() {
    let t = Fixture::new().await;
    let now = SystemTime::now();
    for (made, is_kept) in [
        (now, true),
        (now + Duration::from_secs(2 * 3600), false),
        (SystemTime::UNIX_EPOCH + Duration::from_secs(3600), false),
    ] {
        let stored = released_identity(made);
        let builder = ProxyBuilder::new(&t.kubeconfig());
        fs::create_dir(builder.state_dir()).unwrap();
        fs::write(
            builder.state_dir().join("identity.json"),
            stored.to_string(),
        )
        .unwrap();
        let proxy = builder.start().await;
        assert_kubectl_works(&t, &proxy.kubeconfig_path()).await;
        assert_eq!(proxy.kubeconfig.ca() == stored["ca_cert"], is_kept);

        // rustls does not look at a CA's dates, so such a client has been running all along.
        let [ca, token] = ["ca_cert", "token"].map(|key| stored[key].as_str().unwrap());
        let running = Client::new(proxy.kubeconfig.server(), ca).with_token(token);
        running.send(&Call::get("/api")).await.ok();
    }
}
