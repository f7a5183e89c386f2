//! The elections of fabric8 and Python ignore the duration in the Lease, so they are left alone.

use std::time::Duration;

use testbed::{Fixture, Process, eventually};
use tokio::time::sleep;

use crate::election::LEASE;
use crate::operator::Operator;
use crate::scenarios::{UNHURRIED, busy_plane};

/// The leader has the sidecar, and its rival has none.
async fn stays_unstretched(operator: Operator, start: &str) {
    let built = operator.built().await;
    let turn = UNHURRIED.lock().await;
    let t = Fixture::on(busy_plane().await).await;
    let proxy = t.proxy(&["--stretch-leases=2m"]).await;
    let candidate = |name: &str, kubeconfig| {
        Process::spawn(&mut built.shell(&format!("{start} {name}"), kubeconfig, &t.namespace))
    };
    let (through_proxy, direct) = (
        proxy.kubeconfig_path(),
        t.kubeconfig().write(t.dir.path().join("config")),
    );
    let leader = candidate("first", &through_proxy);
    leader.wait_for_output("leading\n").await;
    let standby = candidate("second", &direct);
    standby.wait_for_output("candidate\n").await;
    drop(turn);

    let path = t.path("coordination.k8s.io/v1", "leases", "election");
    for _ in 0..2 * LEASE.as_secs() {
        sleep(Duration::from_secs(1)).await;
        let spec = t.admin.get(&path).await["spec"].take();
        assert_eq!(spec["holderIdentity"], "first");
        assert_eq!(spec["leaseDurationSeconds"], LEASE.as_secs());
    }
    assert_eq!(proxy.metrics().await.saved(), 0);
    leader.kill();
    eventually("a successor", async || {
        standby.stdout().contains("leading\n")
    })
    .await;
}

#[tokio::test]
async fn fabric8() {
    let start = "java -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
        -cp 'target/classes:target/dependency/*' sites.Election";
    stays_unstretched(Operator::Fabric8, start).await;
}

#[tokio::test]
async fn python() {
    stays_unstretched(Operator::Kopf, ".venv/bin/python election.py").await;
}
