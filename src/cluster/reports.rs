//! The reports of many sidecars: one for each workload, and their sum.

use std::{collections::BTreeMap, fmt, future::pending, time::Duration};

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tokio::time::timeout;
use tower::BoxError;

use super::{Selection, fetch, pods::Pod, port_forward};
use crate::{
    client::Api,
    report::{PricedReport, Report},
    terminal::{dollars, percent, printable, table},
};

const TIMEOUT: Duration = Duration::from_secs(15);
const AT_ONCE: usize = 16;

#[derive(Serialize)]
pub struct Reports {
    /// `None` if no pod was reached.
    #[serde(flatten)]
    pub total: Option<PricedReport>,
    /// The one that saves most comes first.
    pub workloads: Vec<WorkloadReport>,
    pub unreachable: Vec<Unreachable>,
}

#[derive(Serialize)]
pub struct WorkloadReport {
    namespace: String,
    workload: String,
    pods: usize,
    #[serde(flatten)]
    pub priced: PricedReport,
}

#[derive(Serialize)]
pub struct Unreachable {
    namespace: String,
    pod: String,
    error: String,
}

impl Reports {
    pub async fn gather(
        api: &Api,
        selection: &Selection,
        price_per_gb: f64,
    ) -> Result<Self, BoxError> {
        let (mut pods, mut others) = (Vec::new(), 0);
        let sort = |pod: Pod| match pod.sidecar() {
            Some(_) => pods.push(pod),
            None => others += 1,
        };
        selection.each_pod(api, sort).await?;
        match (pods.len(), others) {
            (0, 0) => return Err(format!("there is no running pod {selection}").into()),
            (0, _) => return Err(format!("no pod {selection} has the sidecar").into()),
            _ => {}
        }
        let asked = pods
            .iter()
            .map(async |pod| (pod, report_of(api, pod).await));
        let mut answers = stream::iter(asked).buffered(AT_ONCE);
        let (mut sums, mut unreachable) = (BTreeMap::<_, (usize, Report)>::new(), Vec::new());
        while let Some((pod, report)) = answers.next().await {
            match report {
                Ok(report) => {
                    let sum = sums.entry((pod.namespace(), pod.workload()));
                    let sum = sum.and_modify(|(_, sum)| sum.merge(&report));
                    sum.or_insert((0, report)).0 += 1;
                }
                Err(error) => unreachable.push(Unreachable {
                    namespace: pod.namespace().into(),
                    pod: pod.name().into(),
                    error: error.to_string(),
                }),
            }
        }
        let mut reports = sums.values().map(|(_, report)| report);
        let mut total = reports.next().cloned();
        reports.for_each(|report| total.iter_mut().for_each(|total| total.merge(report)));
        let mut workloads = Vec::new();
        for ((namespace, workload), (pods, report)) in sums {
            workloads.push(WorkloadReport {
                namespace: namespace.into(),
                workload: workload.to_string(),
                pods,
                priced: report.priced(price_per_gb),
            });
        }
        let saved = |it: &WorkloadReport| it.priced.net_requests_per_day();
        workloads.sort_by(|one, other| saved(other).total_cmp(&saved(one)));
        Ok(Self {
            total: total.map(|total| total.priced(price_per_gb)),
            workloads,
            unreachable,
        })
    }
}

pub(super) async fn report_of(api: &Api, pod: &Pod) -> Result<Report, BoxError> {
    if let Some(obstacle) = pod.obstacle() {
        return Err(obstacle.into());
    }
    let (port, (near, far)) = (
        pod.admin_port().ok_or("it has no sidecar")?,
        tokio::io::duplex(64 << 10),
    );
    let carrying = async {
        port_forward::carry(api, &pod.path(), port, far).await?;
        // What it has carried is still to be read.
        pending().await
    };
    let asking = async {
        tokio::select! {
            biased;
            failure = carrying => failure,
            report = fetch(near, "localhost") => report,
        }
    };
    let report = timeout(TIMEOUT, asking).await;
    let mut report = report.map_err(|_| format!("no reply within {TIMEOUT:?}"))??;
    report.account.get_or_insert_with(|| pod.user());
    Ok(report)
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("pod {}/{}: {}", self.namespace, self.pod, self.error);
        write!(f, "Could not reach {}", printable(&text))
    }
}

impl fmt::Display for Reports {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = self.workloads.iter().map(|line| {
            let priced = &line.priced;
            [
                percent(priced.saved_share.requests),
                percent(priced.saved_share.audit_bytes),
                format!("{:.0}", priced.net_requests_per_day()),
                dollars(priced.net_dollars_per_month),
                line.pods.to_string(),
                line.namespace.clone(),
                line.workload.clone(),
                priced.summary().into(),
            ]
        });
        let head = [
            "SAVED",
            "LOG SAVED",
            "A DAY",
            "A MONTH",
            "PODS",
            "NAMESPACE",
            "WORKLOAD",
            "VERDICT",
        ];
        if !self.workloads.is_empty() {
            table(f, head, 5, rows)?;
        }
        self.unreachable
            .iter()
            .try_for_each(|pod| writeln!(f, "{pod}"))?;
        self.total
            .iter()
            .try_for_each(|total| write!(f, "\n{total}"))
    }
}
