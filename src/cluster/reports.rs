//! The reports of many sidecars: one for each workload, and their sum.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fmt,
};

use futures_util::{StreamExt, stream};
use kube::Client;
use serde::{Serialize, Serializer};

use super::{
    pod_report::report_of,
    pods::{Pod, sidecar_of},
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
    /// How many pods have run too briefly to count in the rates.
    too_early_pods: usize,
}

/// The sum of the reports of one workload's pods.
#[derive(Serialize)]
pub struct WorkloadReport {
    namespace: String,
    #[serde(serialize_with = "as_text")]
    workload: Workload,
    /// Whether `kube-hush try --mode` would change the pods' mode.
    #[serde(skip)]
    can_try_mode: bool,
    /// How many pods gave a report.
    pods: usize,
    #[serde(flatten)]
    pub priced: PricedReport,
}

fn as_text<S: Serializer>(workload: &Workload, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(workload)
}

/// A pod that has the sidecar and gave no report.
#[derive(Serialize)]
pub struct UnreachablePod {
    namespace: String,
    pod: String,
    #[serde(skip)]
    workload: Workload,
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
    has_mode_annotation: bool,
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
        let mut too_early_pods = 0;
        while let Some((pod, reply)) = replies.next().await {
            match reply {
                Ok(report) => {
                    too_early_pods += usize::from(report.is_too_early());
                    sums.add(pod, report);
                }
                Err(error) => unreachable.push(UnreachablePod {
                    namespace: pod.namespace().to_owned(),
                    pod: pod.name().to_owned(),
                    workload: pod.workload(),
                    error: error.to_string(),
                }),
            }
        }
        let mut total = sums.total().map(|total| total.priced(price_per_gb));
        if let Some(total) = &mut total {
            // Each workload has its own step.
            total.to_enforce = None;
        }
        let mut workloads = sums.into_ranking(price_per_gb);
        for report in &mut workloads {
            // The pod that gave no report may be the leader, and have found wrong answers.
            let is_own = |pod: &UnreachablePod| {
                pod.namespace == report.namespace && pod.workload == report.workload
            };
            if unreachable.iter().any(is_own) {
                report.priced.to_enforce = None;
            }
        }
        Ok(Self {
            total,
            workloads,
            unreachable,
            too_early_pods,
        })
    }

    /// Says how to enforce in each workload whose answers have all been right. `try_command` gives
    /// the command for a workload and its namespace.
    pub async fn advise_enforcing(
        &mut self,
        client: &Client,
        try_command: impl Fn(&Workload, &str) -> String,
    ) {
        for report in &mut self.workloads {
            if report.priced.to_enforce.is_none() {
                continue;
            }
            let step = if report.can_try_mode && !report.is_injected_by_webhook(client).await {
                try_command(&report.workload, &report.namespace)
            } else {
                "set the annotation kube-hush/mode to enforce in its pod template".into()
            };
            report.priced.to_enforce = Some(step);
        }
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
                let annotations = &pod.json()["metadata"]["annotations"];
                entry.insert(WorkloadSum {
                    pods: 1,
                    has_mode_annotation: annotations["kube-hush/mode"].is_string(),
                    report,
                });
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
                can_try_mode: workload.rolls_out() && !sum.has_mode_annotation,
                workload,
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

    /// `try` would write such a sidecar into the template, where the webhook no longer upgrades it.
    async fn is_injected_by_webhook(&self, client: &Client) -> bool {
        let stored = self.workload.get(client, &self.namespace).await;
        stored.is_ok_and(|workload| sidecar_of(&workload["spec"]["template"]).is_none())
    }

    fn row(&self) -> [String; 8] {
        let priced = &self.priced;
        let [a_day, a_month] = if priced.report.is_too_early() {
            ["-".into(), "-".into()]
        } else {
            [
                format!("{:.0}", priced.net_requests_per_day()),
                dollars(priced.net_dollars_per_month),
            ]
        };
        [
            percent(priced.saved_share.requests),
            percent(priced.saved_share.audit_bytes),
            a_day,
            a_month,
            self.pods.to_string(),
            self.namespace.clone(),
            self.workload.to_string(),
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
        for report in &self.workloads {
            if report.priced.comparison.is_some() {
                let title = format!("{}/{}", report.namespace, report.workload);
                writeln!(f, "\n{}", printable(&title))?;
                report.priced.write_comparison(f)?;
            }
        }
        let Some(total) = &self.total else {
            return Ok(());
        };
        writeln!(f)?;
        if self.too_early_pods > 0 && !total.report.is_too_early() {
            let count = self.too_early_pods;
            writeln!(
                f,
                "Pods that have run too briefly to count in the rates: {count}"
            )?;
        }
        total.write_floods(f)?;
        total.write_figures(f)
    }
}
