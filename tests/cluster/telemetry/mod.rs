//! Metrics, the report, the dashboard and the alerts.

mod audit_bytes;
mod causes;
mod dashboard;
mod metrics;
mod monitoring;
mod report;

use serde_json::Value;

use crate::testbed::{Finished, Process, Proxy, kube_hush};

async fn run_report(url: &str, flags: &[&str]) -> Finished {
    Process::run(kube_hush().args(["report", "--url", url]).args(flags)).await
}

async fn report_text(proxy: &Proxy) -> String {
    run_report(&proxy.admin_url, &[]).await.success()
}

async fn report_json(proxy: &Proxy) -> Value {
    serde_json::from_str(&run_report(&proxy.admin_url, &["--json"]).await.success()).unwrap()
}
