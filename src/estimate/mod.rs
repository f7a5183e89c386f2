//! What a sidecar would save each account, from an audit log alone.
//!
//! A log can be in any order and larger than memory, so it goes through three sorts on disk:
//!
//! 1. [`read`] finds the events. Sorted by audit id, [`stages`] makes one request of each id.
//! 2. Sorted by time, [`history`] works out what each did to its object, and [`traffic`] counts it.
//! 3. Sorted by process, [`savings`] has [`replay`] drive the proxy's own engine with them.

mod accounts;
mod bodies;
mod findings;
mod history;
mod inputs;
mod lanes;
mod progress;
mod read;
mod replay;
mod request;
mod rights;
mod savings;
mod sort;
mod stages;
mod table;
#[cfg(test)]
mod tests;
mod traffic;

use std::io::{
    Read, {self},
};

use accounts::Accounts;
use bodies::Bodies;
pub use findings::Findings;
use findings::Gathered;
pub use inputs::Input;
pub use progress::Progress;
pub use read::{Summary, Timestamp};
use request::Request;
pub use savings::Presets;
use savings::Savings;
use sort::Sorter;
pub use stages::Period;
use stages::Stages;
use traffic::Traffic;

pub struct Options {
    pub period: Period,
    pub users: Vec<String>,
    pub price_per_gb: f64,
    pub presets: Presets,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot keep temporary files in {dir}: {0}. Set TMPDIR to a place with room for a quarter of the log", dir = std::env::temp_dir().display())]
    Scratch(#[from] io::Error),
    #[error("--user: the log has no user whose name holds {0:?}")]
    NoSuchUser(String),
    #[error("no request is between --since and --until{}", .0.map(|(first, last)| format!(": the log runs from {first} to {last}")).unwrap_or_default())]
    NothingInPeriod(Option<(Timestamp, Timestamp)>),
}

/// The events that have been read so far.
pub struct Log {
    accounts: Accounts,
    bodies: Bodies,
    by_id: Sorter,
    /// When the first record and the last were written.
    span: Option<(Timestamp, Timestamp)>,
    rescued: u64,
    unreadable: u64,
}

impl Log {
    pub fn new() -> Self {
        Self {
            accounts: Accounts::default(),
            bodies: Bodies::new(),
            by_id: Sorter::new(),
            span: None,
            rescued: 0,
            unreadable: 0,
        }
    }

    pub fn read(&mut self, input: impl Read) -> Result<Summary, Error> {
        let mut kept = Ok(());
        let summary = read::read(input, &mut |event| {
            let request = Request::of(event, self.accounts.note(event), &mut self.bodies);
            if let Some(time) = request.facts.logged {
                let (first, last) = self.span.unwrap_or((time, time));
                self.span = Some((first.min(time), last.max(time)));
            }
            if kept.is_ok() {
                kept = self.by_id.push(stages::key_of(request.id), &request);
            }
        });
        self.rescued += summary.rescued;
        self.unreadable += summary.unreadable;
        Ok(kept.map(|()| summary)?)
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.count == 0
    }

    pub fn estimate(self, options: &Options, progress: &Progress) -> Result<Findings, Error> {
        let selected = self
            .accounts
            .select(&options.users)
            .map_err(Error::NoSuchUser)?;
        let (mut stages, mut by_time) = (Stages::default(), Sorter::new());
        progress.drain("sorting", self.by_id, |key, value| {
            stages.take(key, value, options.period, &mut by_time)
        })?;
        stages.flush(options.period, &mut by_time)?;
        if by_time.count == 0 {
            return Err(Error::NothingInPeriod(self.span));
        }

        let (mut traffic, mut by_process) =
            (Traffic::new(&self.accounts, &selected), Sorter::new());
        progress.drain("comparing", by_time, |_, value| {
            traffic.take(value, &mut by_process)
        })?;
        let (tallies, rights, lanes) = traffic.finish();

        let mut savings = Savings::new(&options.presets, &rights, &lanes, tallies.len());
        progress.drain("replaying", by_process, |_, value| savings.take(value))?;
        let gathered = Gathered {
            accounts: &self.accounts.all,
            selected: &selected,
            saved: savings.finish(),
            tallies: &tallies,
            span: self.span.map(|span| options.period.narrow(span)),
            rescued: self.rescued,
            unreadable: self.unreadable,
        };
        Ok(gathered.findings(options.price_per_gb))
    }
}
