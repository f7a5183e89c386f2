//! What can be wrong with a log as a whole, and when that rules out a verdict.

use std::{fmt, time::Duration};

use serde::Serialize;

use crate::{
    estimate::read::{CutOff, ReadSummary, TimeProblem},
    terminal::seconds,
};

/// Less than this may be only an operator's start, or miss the renewal of its watches.
pub const MIN_LENGTH: Duration = Duration::from_mins(10);
/// There is no verdict if more than one in this many requests lacks a time.
const UNDATED_ONE_IN: u64 = 20;

/// What the reader has found wrong with the inputs.
#[derive(Default)]
pub struct InputFlaws {
    pub(super) rescued_records: u64,
    pub(super) unreadable_records: u64,
    /// The first input that is cut off, by name.
    cut_off: Option<(String, CutOff)>,
    time_problem: Option<TimeProblem>,
}

impl InputFlaws {
    /// Adds the flaws of the input with this name.
    pub fn add(&mut self, name: &str, summary: &ReadSummary) {
        self.rescued_records += summary.counts.rescued;
        self.unreadable_records += summary.counts.unreadable;
        self.time_problem = self.time_problem.or(summary.time_problem);
        // A file without events is no part of the log, and gets a warning of its own.
        if summary.counts.events > 0
            && let Some(reason) = summary.cut_off
        {
            self.cut_off.get_or_insert((name.into(), reason));
        }
    }

    /// Returns why a log of `requests` that covers `length` gets no verdict, if it gets none.
    pub(super) fn no_verdict(
        &self,
        requests: u64,
        undated: u64,
        length: Duration,
    ) -> Option<NoVerdict> {
        let (cause, message) = if undated * UNDATED_ONE_IN > requests {
            let problem = self.time_problem.unwrap_or(TimeProblem::Unreadable);
            let message =
                format!("{undated} of {requests} requests have no readable time. {problem}.");
            (Cause::UnreadableTimes, message)
        } else if let Some((name, reason)) = &self.cut_off {
            let message =
                format!("{name} seems cut off: {reason}. Export it again, or export less.");
            (Cause::CutOff, message)
        } else if length < MIN_LENGTH {
            let message = format!(
                "the log is too short. It covers {}, and {} is the least. An hour is better.",
                seconds(length.as_secs_f64()),
                seconds(MIN_LENGTH.as_secs_f64())
            );
            (Cause::TooShort, message)
        } else {
            return None;
        };
        Some(NoVerdict { cause, message })
    }
}

/// Why a log gets no verdict and no rates.
#[derive(Serialize)]
pub struct NoVerdict {
    pub cause: Cause,
    message: String,
}

/// The kinds of log that get no verdict. The names are part of the JSON output.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    TooShort,
    CutOff,
    UnreadableTimes,
}

impl fmt::Display for NoVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "No verdict: {}", self.message)
    }
}
