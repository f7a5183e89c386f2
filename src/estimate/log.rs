//! Collects the events of an audit log, and runs the passes of the estimate over them.

use std::io::{self, Read};

use super::{
    accounts::{Accounts, NoSuchUser, Selection},
    bodies::BodyCache,
    clusters::{ClusterError, ClusterId, Clusters},
    coverage::Coverage,
    findings::{Findings, InputFlaws, LogTotals},
    period::{Period, Span},
    progress::Progress,
    read::{self, DateOrder, Event, ReadSummary},
    request::Request,
    savings::{AccountSavings, SavingsPass},
    scenario::ByPreset,
    sort::Sorter,
    stages::{self, StageMerger},
    traffic::{Traffic, TrafficPass},
};
use crate::engine::{Policy, Settings};

/// What the user has asked for.
pub struct Options {
    pub period: Period,
    /// The names given with `--user`. If there are none, every account is reported.
    pub users: Vec<String>,
    /// The name given with `--cluster`. Without one, the cluster with most records is estimated.
    pub cluster: Option<String>,
    pub price_per_gb: f64,
    /// The engine's configuration under each preset.
    pub presets: ByPreset<(Settings, Policy)>,
}

/// Why there is no estimate.
#[derive(Debug, thiserror::Error)]
pub enum EstimateError {
    /// Sorting on disk failed.
    #[error(
        "cannot keep temporary files in {dir}: {0}. Set TMPDIR to a place with room for a quarter of the log",
        dir = std::env::temp_dir().display()
    )]
    TemporaryFiles(#[from] io::Error),
    #[error(transparent)]
    NoSuchUser(#[from] NoSuchUser),
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    #[error(
        "no request is between --since and --until: the log runs from {} to {}",
        log.first,
        log.last
    )]
    NothingInPeriod { log: Span },
    /// A period was given, and no record has a time.
    #[error("no request is between --since and --until")]
    NothingDated,
}

/// The events read so far. Call [`Self::read`] for each file, and then [`Self::estimate`].
pub struct AuditLog {
    date_order: Option<DateOrder>,
    clusters: Clusters,
    bodies: BodyCache,
    by_id: Sorter,
    inputs_read: usize,
    flaws: InputFlaws,
}

impl AuditLog {
    /// Creates an empty log. `date_order` is for dates that do not show theirs.
    pub fn new(date_order: Option<DateOrder>) -> Self {
        Self {
            date_order,
            clusters: Clusters::default(),
            bodies: BodyCache::new(),
            by_id: Sorter::new(),
            inputs_read: 0,
            flaws: InputFlaws::default(),
        }
    }

    /// Adds the events in `input`. Problems with the input are in the summary, and are not errors.
    pub fn read(&mut self, name: &str, input: impl Read) -> Result<ReadSummary, EstimateError> {
        // The callback cannot stop the reader, so the first error is kept until the end.
        let mut stored = Ok(());
        let summary = read::read(input, self.date_order, &mut |event| {
            if stored.is_ok() {
                stored = self.add(event);
            }
        });
        stored?;
        self.inputs_read += 1;
        self.flaws.add(name, &summary);
        Ok(summary)
    }

    fn add(&mut self, event: &Event<'_>) -> Result<(), EstimateError> {
        let (id, cluster) = self.clusters.count_record(&event.origin.cluster)?;
        let time = event.logged.or(event.received);
        let apiserver = &event.origin.apiserver;
        let source = cluster.sources.add(self.inputs_read, apiserver, time);
        let account = cluster.accounts.observe(event, source);
        let request = Request::from_event(event, account, &mut self.bodies);
        Ok(self
            .by_id
            .push(stages::sort_key(request.id, id), &request)?)
    }

    /// Whether no event has been read.
    pub fn is_empty(&self) -> bool {
        self.by_id.count() == 0
    }

    /// Works out the traffic of each account in one cluster, and how much a sidecar would save.
    pub fn estimate(
        self,
        options: &Options,
        progress: &Progress,
    ) -> Result<Findings, EstimateError> {
        let (id, cluster) = self.clusters.select(options.cluster.as_deref())?;
        let accounts = &cluster.accounts;
        let selection = accounts.select(&options.users)?;
        let by_time = merge_stages(self.by_id, id, options.period, progress)?;
        if by_time.count() == 0 {
            return Err(match cluster.sources.coverage(Period::default()).span() {
                Some(log) => EstimateError::NothingInPeriod { log },
                None => EstimateError::NothingDated,
            });
        }
        let coverage = cluster.sources.coverage(options.period);
        let (traffic, by_process) =
            count_traffic(by_time, accounts, &selection, &coverage, progress)?;
        let savings = replay(by_process, &traffic, &coverage, options, progress)?;
        let totals = LogTotals {
            cluster: self.clusters.name_of(cluster),
            clusters: self.clusters.names(),
            accounts,
            audit_profile: accounts.audit_profile(),
            selection: &selection,
            tallies: &traffic.tallies,
            floods: &traffic.floods,
            savings,
            coverage: &coverage,
            flaws: self.flaws,
        };
        Ok(totals.into_findings(options.price_per_gb))
    }
}

/// Returns the requests of `cluster` within `period`, to be sorted by time.
fn merge_stages(
    by_id: Sorter,
    cluster: ClusterId,
    period: Period,
    progress: &Progress,
) -> io::Result<Sorter> {
    let mut merger = StageMerger::new(period);
    progress.drain("sorting", by_id, |key, record| {
        if stages::cluster_of(key) != cluster {
            return Ok(());
        }
        merger.add(key, record)
    })?;
    merger.finish()
}

/// Returns the counts, and the requests to replay, to be sorted by process.
fn count_traffic(
    by_time: Sorter,
    accounts: &Accounts,
    selection: &Selection,
    coverage: &Coverage,
    progress: &Progress,
) -> io::Result<(Traffic, Sorter)> {
    let mut pass = TrafficPass::new(accounts, selection, coverage);
    progress.drain("comparing", by_time, |_, request| pass.add(request))?;
    Ok(pass.finish())
}

/// Returns the savings of each account.
fn replay(
    by_process: Sorter,
    traffic: &Traffic,
    coverage: &Coverage,
    options: &Options,
    progress: &Progress,
) -> io::Result<Vec<AccountSavings>> {
    let mut pass = SavingsPass::new(&options.presets, traffic, coverage);
    progress.drain("replaying", by_process, |_, request| pass.add(request))?;
    Ok(pass.finish())
}
