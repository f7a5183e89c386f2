//! What an idle operator costs in the audit log over an hour, with the proxy's own requests counted.
//! It takes real time, since the proxy's checks and the apiserver's bookmarks go by the clock.

use std::{path::Path, time::Duration};

use testbed::{
    ControlPlane, Fixture, PlaneOptions,
    audit::EKS_POLICY,
    operator::{Operator, create_websites},
};
use tokio::time::sleep;

use crate::compare;

const WEBSITES: usize = 100;
const WARM_UP: Duration = Duration::from_mins(5);
const HOUR: Duration = Duration::from_hours(1);

pub async fn measure() {
    let options = PlaneOptions {
        audit_policy: Some(EKS_POLICY.into()),
        notify_progress: true,
        ..Default::default()
    };
    let plane = ControlPlane::start(options).await;
    let direct = Fixture::on(plane.clone()).await;
    let proxied = Fixture::on(plane).await;
    create_websites(&direct, WEBSITES).await;
    create_websites(&proxied, WEBSITES).await;
    let proxy = proxied.proxy(&[]).await;
    let to_apiserver = direct.kubeconfig().write(direct.dir.path().join("config"));
    let to_proxy = proxy.kubeconfig_path();
    let (direct, proxied) = tokio::join!(cost(&direct, &to_apiserver), cost(&proxied, &to_proxy));
    for (index, what) in ["Reconciles", "Requests", "Audit bytes"].iter().enumerate() {
        let measure = format!("{what} in an idle hour, with {WEBSITES} resources");
        compare(
            &measure,
            proxied[index] as f64,
            "direct",
            direct[index] as f64,
        );
    }
}

async fn cost(t: &Fixture, kubeconfig: &Path) -> [usize; 3] {
    let operator = Operator::start(kubeconfig, "30s").await;
    sleep(WARM_UP).await;
    let earlier_records = t.plane.audit.records(&t.user.name).len();
    let earlier_reconciles = operator.reconciles();
    sleep(HOUR).await;
    operator.process.assert_running();
    let reconciles = operator.reconciles() - earlier_reconciles;
    let records = &t.plane.audit.records(&t.user.name)[earlier_records..];
    let requests = records.iter().filter(|record| !record.ends_stream).count();
    let bytes = records.iter().map(|record| record.bytes).sum();
    [reconciles, requests, bytes]
}
