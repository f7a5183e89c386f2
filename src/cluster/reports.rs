//! The reports of many sidecars: one for each workload, and their sum.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
};

use futures_util::{StreamExt, stream};
use kube::Client;
use serde::Serialize;

use super::{
    pod_report::report_of,
    pods::Pod,
    selection::{ListError, Selection},
    workload::Workload,
};
use crate::{
    report::{PricedReport, Report},
    terminal::{dollars, percent, printable, table},
};

const CONCURRENT_PORT_FORWARDS: usize = 16;

/// What `kube-hush report` prints for a cluster. Its fields are those of `--json`.
#[derive(Serialize)]
pub struct Reports {
    /// The sum of all workloads, or `None` if no pod was reached.
    #[serde(flatten)]
    pub total: Option<PricedReport>,
    /// The workload that saves the most requests comes first.
    pub workloads: Vec<WorkloadReport>,
    pub unreachable: Vec<UnreachablePod>,
}

/// The sum of the reports of one workload's pods.
#[derive(Serialize)]
pub struct WorkloadReport {
    namespace: String,
    workload: String,
    /// How many pods gave a report.
    pods: usize,
    #[serde(flatten)]
    pub priced: PricedReport,
}

/// A pod that has the sidecar and gave no report.
#[derive(Serialize)]
pub struct UnreachablePod {
    namespace: String,
    pod: String,
    error: String,
}

/// Why there is no sidecar to ask.
#[derive(Debug, thiserror::Error)]
pub enum GatherError {
    #[error(transparent)]
    List(#[from] ListError),
    #[error("there is no running pod {0}")]
    NoPod(Selection),
    #[error("no pod {0} has the sidecar")]
    NoSidecar(Selection),
}

/// The reports so far, summed by namespace and workload.
#[derive(Default)]
struct WorkloadSums(BTreeMap<(String, Workload), WorkloadSum>);

struct WorkloadSum {
    pods: usize,
    report: Report,
}

impl Reports {
    /// Asks every selected sidecar. A pod that cannot be reached is listed, and is no error.
    pub async fn gather(
        client: &Client,
        selection: &Selection,
        price_per_gb: f64,
    ) -> Result<Self, GatherError> {
        let pods = pods_with_sidecar(client, selection).await?;
        let requests = pods
            .iter()
            .map(async |pod| (pod, report_of(client, pod).await));
        let mut replies = stream::iter(requests).buffered(CONCURRENT_PORT_FORWARDS);

        let mut sums = WorkloadSums::default();
        let mut unreachable = Vec::new();
        while let Some((pod, reply)) = replies.next().await {
            match reply {
                Ok(report) => sums.add(pod, report),
                Err(error) => unreachable.push(UnreachablePod {
                    namespace: pod.namespace().to_owned(),
                    pod: pod.name().to_owned(),
                    error: error.to_string(),
                }),
            }
        }
        Ok(Self {
            total: sums.total().map(|total| total.priced(price_per_gb)),
            workloads: sums.into_ranking(price_per_gb),
            unreachable,
        })
    }
}

async fn pods_with_sidecar(
    client: &Client,
    selection: &Selection,
) -> Result<Vec<Pod>, GatherError> {
    let mut with_sidecar = Vec::new();
    let mut has_any_pod = false;
    let visit = |pod: Pod| {
        has_any_pod = true;
        if pod.sidecar().is_some() {
            with_sidecar.push(pod);
        }
    };
    selection.visit_pods(client, visit).await?;
    if !has_any_pod {
        return Err(GatherError::NoPod(selection.clone()));
    }
    if with_sidecar.is_empty() {
        return Err(GatherError::NoSidecar(selection.clone()));
    }
    Ok(with_sidecar)
}

impl WorkloadSums {
    fn add(&mut self, pod: &Pod, report: Report) {
        match self.0.entry((pod.namespace().to_owned(), pod.workload())) {
            Entry::Vacant(entry) => {
                entry.insert(WorkloadSum { pods: 1, report });
            }
            Entry::Occupied(entry) => {
                let sum = entry.into_mut();
                sum.pods += 1;
                sum.report.merge(&report);
            }
        }
    }

    fn total(&self) -> Option<Report> {
        let mut sums = self.0.values();
        let mut total = sums.next()?.report.clone();
        for sum in sums {
            total.merge(&sum.report);
        }
        Some(total)
    }

    /// The workload that saves the most requests comes first.
    fn into_ranking(self, price_per_gb: f64) -> Vec<WorkloadReport> {
        let mut workloads = Vec::new();
        for ((namespace, workload), sum) in self.0 {
            workloads.push(WorkloadReport {
                namespace,
                workload: workload.to_string(),
                pods: sum.pods,
                priced: sum.report.priced(price_per_gb),
            });
        }
        let saved = |workload: &WorkloadReport| workload.priced.net_requests_per_day();
        workloads.sort_by(|one, other| saved(other).total_cmp(&saved(one)));
        workloads
    }
}

impl WorkloadReport {
    const HEADINGS: [&str; 8] = [
        "SAVED",
        "LOG SAVED",
        "A DAY",
        "A MONTH",
        "PODS",
        "NAMESPACE",
        "WORKLOAD",
        "VERDICT",
    ];
    /// The columns up to `PODS` hold numbers.
    const NUMBER_COLUMNS: usize = 5;

    fn row(&self) -> [String; 8] {
        let priced = &self.priced;
        [
            percent(priced.saved_share.requests),
            percent(priced.saved_share.audit_bytes),
            format!("{:.0}", priced.net_requests_per_day()),
            dollars(priced.net_dollars_per_month),
            self.pods.to_string(),
            self.namespace.clone(),
            self.workload.clone(),
            priced.summary().into(),
        ]
    }
}

impl fmt::Display for UnreachablePod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("pod {}/{}: {}", self.namespace, self.pod, self.error);
        write!(f, "No report from {}", printable(&text))
    }
}

impl fmt::Display for Reports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.workloads.is_empty() {
            let rows = self.workloads.iter().map(WorkloadReport::row);
            table(
                f,
                WorkloadReport::HEADINGS,
                WorkloadReport::NUMBER_COLUMNS,
                rows,
            )?;
        }
        for pod in &self.unreachable {
            writeln!(f, "{pod}")?;
        }
        if let Some(total) = &self.total {
            write!(f, "\n{total}")?;
        }
        Ok(())
    }
}
