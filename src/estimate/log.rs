//! Collects the events of an audit log, and runs the passes of the estimate over them.

use std::io::{self, Read};

use super::{
    accounts::{Accounts, NoSuchUser, Selection},
    bodies::BodyCache,
    findings::{Findings, LogTotals},
    period::{Period, Span},
    progress::Progress,
    read::{self, ReadSummary},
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
    accounts: Accounts,
    bodies: BodyCache,
    by_id: Sorter,
    /// From when the first record was written to when the last was.
    span: Option<Span>,
    rescued_records: u64,
    unreadable_records: u64,
}

impl AuditLog {
    /// Creates an empty log.
    pub fn new() -> Self {
        Self {
            accounts: Accounts::default(),
            bodies: BodyCache::new(),
            by_id: Sorter::new(),
            span: None,
            rescued_records: 0,
            unreadable_records: 0,
        }
    }

    /// Adds the events in `input`. Problems with the input are in the summary, and are not errors.
    pub fn read(&mut self, input: impl Read) -> Result<ReadSummary, EstimateError> {
        // The callback cannot stop the reader, so the first error is kept until the end.
        let mut stored = Ok(());
        let summary = read::read(input, &mut |event| {
            let account = self.accounts.observe(event);
            let request = Request::from_event(event, account, &mut self.bodies);
            if let Some(time) = request.facts.logged {
                self.span.get_or_insert(Span::at(time)).include(time);
            }
            if stored.is_ok() {
                stored = self.by_id.push(stages::sort_key(request.id), &request);
            }
        });
        stored?;
        self.rescued_records += summary.counts.rescued;
        self.unreadable_records += summary.counts.unreadable;
        Ok(summary)
    }

    /// Whether no event has been read.
    pub fn is_empty(&self) -> bool {
        self.by_id.count() == 0
    }

    /// Works out each account's traffic, and how much of it a sidecar would save.
    pub fn estimate(
        self,
        options: &Options,
        progress: &Progress,
    ) -> Result<Findings, EstimateError> {
        let selection = self.accounts.select(&options.users)?;
        let by_time = merge_stages(self.by_id, options.period, progress)?;
        if by_time.count() == 0 {
            return Err(match self.span {
                Some(log) => EstimateError::NothingInPeriod { log },
                None => EstimateError::NothingDated,
            });
        }
        let (traffic, by_process) = count_traffic(by_time, &self.accounts, &selection, progress)?;
        let savings = replay(by_process, &traffic, options, progress)?;
        let totals = LogTotals {
            accounts: &self.accounts,
            selection: &selection,
            tallies: &traffic.tallies,
            floods: &traffic.floods,
            savings,
            span: self.span.map(|span| options.period.clamp(span)),
            rescued_records: self.rescued_records,
            unreadable_records: self.unreadable_records,
        };
        Ok(totals.into_findings(options.price_per_gb))
    }
}

/// Returns the requests within `period`, to be sorted by time.
fn merge_stages(by_id: Sorter, period: Period, progress: &Progress) -> io::Result<Sorter> {
    let mut merger = StageMerger::new(period);
    progress.drain("sorting", by_id, |key, record| merger.add(key, record))?;
    merger.finish()
}

/// Returns the counts, and the requests to replay, to be sorted by process.
fn count_traffic(
    by_time: Sorter,
    accounts: &Accounts,
    selection: &Selection,
    progress: &Progress,
) -> io::Result<(Traffic, Sorter)> {
    let mut pass = TrafficPass::new(accounts, selection);
    progress.drain("comparing", by_time, |_, request| pass.add(request))?;
    Ok(pass.finish())
}

/// Returns the savings of each account.
fn replay(
    by_process: Sorter,
    traffic: &Traffic,
    options: &Options,
    progress: &Progress,
) -> io::Result<Vec<AccountSavings>> {
    let mut pass = SavingsPass::new(&options.presets, traffic);
    progress.drain("replaying", by_process, |_, request| pass.add(request))?;
    Ok(pass.finish())
}
