//! The verdict of observe mode as text.

use std::fmt::{self, Write};

use crate::{
    report::summary::{Comparison, PricedReport},
    terminal::{printable, seconds},
};

/// One default `--max-age`, in which an operator usually resyncs and has something real to do.
const ADVISED_TRIAL_SECONDS: f64 = 3600.0;

impl PricedReport {
    /// Writes how many answers were compared, how many were wrong, and what to do next. It writes
    /// nothing unless the proxy runs in observe mode.
    pub fn write_comparison(&self, out: &mut impl Write) -> fmt::Result {
        let Some(comparison) = self.comparison else {
            return Ok(());
        };
        let wrong = self.report.mismatches;
        let counts = match self.report.compared {
            Some(1) => format!("1 answer compared with the apiserver's, {wrong} wrong"),
            Some(all) => format!("{all} answers compared with the apiserver's, {wrong} wrong"),
            None => format!("{wrong} answers wrong"),
        };
        writeln!(out, "Observe mode: {counts}.")?;
        let is_early = self.report.uptime_seconds < ADVISED_TRIAL_SECONDS;
        match comparison {
            Comparison::AllRight if is_early => writeln!(
                out,
                "It has observed for only {}. Ask again after an hour, which covers more.",
                seconds(self.report.uptime_seconds)
            )?,
            Comparison::AllRight => {}
            Comparison::SomeWrong => {
                write!(
                    out,
                    "Do not enforce yet. The proxy's log says what differed"
                )?;
                let resources = Vec::from_iter(self.report.mismatched_resources.iter().cloned());
                if !resources.is_empty() {
                    let resources = printable(&resources.join(","));
                    write!(
                        out,
                        ". Adding {resources} to the setting `exclude` avoids it"
                    )?;
                }
                writeln!(out, ".")?;
            }
            Comparison::NoneCompared => writeln!(
                out,
                "No verdict yet. Ask again once the operator has repeated a request, as at a resync."
            )?,
            Comparison::NotCounted => writeln!(
                out,
                "No verdict: a sidecar of an earlier release does not count the answers that it compares."
            )?,
        }
        match &self.to_enforce {
            Some(step) if is_early => writeln!(out, "To enforce sooner: {}", printable(step)),
            Some(step) => writeln!(out, "To enforce: {}", printable(step)),
            None => Ok(()),
        }
    }
}
