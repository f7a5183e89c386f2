//! `--stretch-leases`, in JSON and protobuf.

mod candidate;
mod exceptions;
mod faults;
mod leader;
mod standby;

use candidate::Candidate;
use serde_json::Value;
use testbed::wire::{JSON, PROTOBUF};
use testbed::{Fixture, Proxy};

const FORMS: [&str; 2] = [JSON, PROTOBUF];
const MARK: &str = "kube-hush/stretched";
const STRETCH: &str = "--stretch-leases=10m";
/// Long enough that a loaded machine is never taken for a silent operator.
const SECONDS: u64 = 900;
const STRETCHED: u64 = SECONDS + 600;

fn collection(t: &Fixture) -> String {
    t.collection("coordination.k8s.io/v1", "leases")
}

fn path(t: &Fixture) -> String {
    format!("{}/lock", collection(t))
}

async fn stored(t: &Fixture) -> Value {
    t.admin.get(&path(t)).await
}

async fn stored_seconds(t: &Fixture) -> Value {
    stored(t).await["spec"]["leaseDurationSeconds"].take()
}

/// A holder whose last renewal was answered locally.
async fn leader(form: &'static str, flags: &[&str]) -> (Fixture, Proxy, Candidate) {
    let t = Fixture::new().await;
    let proxy = t.proxy(&[&[STRETCH], flags].concat()).await;
    let mut leader = Candidate::holding(&t, &proxy.client, form, SECONDS).await;
    leader.until_local().await;
    (t, proxy, leader)
}
