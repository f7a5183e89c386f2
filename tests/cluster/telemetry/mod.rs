//! Metrics, the report, the dashboard and the alerts.

mod audit_bytes;
mod causes;
mod dashboard;
mod estimate;
mod explanations;
mod metrics;
mod monitoring;
mod releases;
mod report;
mod rights;

use serde_json::Value;
use testbed::{Finished, Process, Proxy, kube_hush};

async fn run_report(url: &str, flags: &[&str]) -> Finished {
    Process::run(kube_hush().args(["report", "--url", url]).args(flags)).await
}

pub async fn report_text(proxy: &Proxy) -> String {
    run_report(&proxy.admin_url, &[]).await.success()
}

/// The line for `cause`. Its explanation must be in the table too.
pub async fn line(proxy: &Proxy, cause: &str) -> Value {
    let report = report_json(proxy).await;
    let mut lines = report["still_forwarded"].as_array().unwrap().iter();
    let line = lines.find(|line| line["cause"] == cause);
    let line = line.unwrap_or_else(|| panic!("no {cause} in {report:#}"));
    let table = report_text(proxy).await;
    let explanation = line["explanation"].as_str().unwrap();
    assert!(table.contains(explanation), "{table}");
    line.clone()
}

async fn report_json(proxy: &Proxy) -> Value {
    serde_json::from_str(&run_report(&proxy.admin_url, &["--json"]).await.success()).unwrap()
}
