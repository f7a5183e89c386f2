//! What an idle operator costs in the audit log, with a cold proxy and its own requests counted.

use std::{path::Path, sync::Arc, time::Duration};

use crate::{
    compare,
    testbed::{
        ControlPlane, Fixture, Record,
        operator::{Operator, create_websites},
    },
};

const WEBSITES: usize = 100;
/// Every direct pass costs the same, so a few are enough.
const DIRECT_PASSES: usize = 10;
/// Six hours, one `--max-age`, at the operator's default of a pass every 30 s.
const PROXIED_PASSES: usize = 720;

pub async fn measure(plane: &Arc<ControlPlane>) {
    let t = Fixture::on(plane.clone()).await;
    create_websites(&t, WEBSITES).await;
    let direct = t.kubeconfig().write(t.dir.path().join("config"));
    Operator::start(&direct, "100ms")
        .await
        .wait_for_passes(WEBSITES, 2)
        .await;
    let direct = cost_per_pass(&t, &direct, DIRECT_PASSES).await;
    let proxy = t.proxy(&[]).await;
    let proxied = cost_per_pass(&t, &proxy.kubeconfig_path(), PROXIED_PASSES).await;
    for (index, what) in ["Writes", "Requests", "Audit bytes"].iter().enumerate() {
        let measure =
            format!("{what} a pass of {WEBSITES} idle resources, over {PROXIED_PASSES} passes");
        compare(&measure, proxied[index], "direct", direct[index]);
    }
}

async fn cost_per_pass(t: &Fixture, kubeconfig: &Path, passes: usize) -> [f64; 3] {
    let earlier = t.plane.audit.records(&t.user.name).len();
    let operator = Operator::start(kubeconfig, "100ms").await;
    while operator.reconciles() < passes * WEBSITES {
        operator.process.assert_running();
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    operator.process.kill();
    let records = &t.plane.audit.records(&t.user.name)[earlier..];
    let requests = || records.iter().filter(|record| !record.ends_stream);
    let bytes = records.iter().map(|record: &Record| record.bytes).sum();
    let passes = operator.reconciles() as f64 / WEBSITES as f64;
    [
        requests().filter(|record| record.is_write()).count(),
        requests().count(),
        bytes,
    ]
    .map(|total| total as f64 / passes)
}
