//! `kube-hush estimate`: what a sidecar would save, from an audit log.

use std::{
    io::{self, IsTerminal},
    path::PathBuf,
    process::ExitCode,
    time::SystemTime,
};

use clap::{Args, ValueEnum};

use super::{flags::ProxyFlags, report::PriceFlag};
use crate::{
    estimate::{
        AuditLog, ByPreset, DateOrder, EstimateError, Input, Layout, Options, Period, Progress,
        ReadSummary, Timestamp,
    },
    terminal,
};

/// The engine's random seed. It is fixed so that one log always gives one result.
const SEED: u64 = 1;
/// The width of the text if it does not go to a terminal.
const DEFAULT_WIDTH: usize = 100;

/// The flags of `kube-hush estimate`.
#[derive(Args)]
pub struct EstimateFlags {
    /// Audit logs in any form: files, directories, or - for standard input [default: -]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Only requests from this time on: a date, an RFC 3339 time, or a time ago such as 6h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,

    /// Only requests before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,

    /// Show this user in full, or those whose name holds this (repeatable)
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,

    /// The cluster to estimate, if the export has several [default: the busiest]
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,

    /// How a date such as 2/3/2025 in a CSV file is meant, if none of its dates shows that
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrderFlag>,

    #[command(flatten)]
    price: PriceFlag,

    /// What to print
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// The same as -o json
    #[arg(long, conflicts_with = "output")]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
    Html,
}

#[derive(Clone, Copy, ValueEnum)]
enum DateOrderFlag {
    Mdy,
    Dmy,
}

#[derive(Debug, thiserror::Error)]
enum CommandError {
    #[error("--since must be before --until")]
    EmptyPeriod,
    #[error("name an audit log, or pipe one in")]
    NoInput,
    #[error("{name} {problem}")]
    BadInput {
        name: String,
        #[source]
        problem: InputProblem,
    },
    #[error("found no audit events in {files} files")]
    NoEvents { files: usize },
    #[error(transparent)]
    Estimate(#[from] EstimateError),
}

/// What is wrong with one input. Each message follows the input's name.
#[derive(Debug, thiserror::Error)]
enum InputProblem {
    #[error("cannot be read: {0}")]
    CannotOpen(#[source] io::Error),
    #[error("is read only as far as its first {events} events: {source}")]
    EndedEarly { events: u64, source: io::Error },
    #[error("has only audit events that are cut or lack a user, a verb or a URI ({count})")]
    OnlyUnreadable { count: u64 },
    #[error("has no audit events. It seems to be {looks_like}")]
    NotAnAuditLog { looks_like: &'static str },
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected a date such as 2026-01-31, a time such as 2026-01-31T08:00:00Z, or a time ago such as 6h"
)]
struct InvalidTime;

/// Reads the logs that the flags name, and prints the estimate.
pub fn main(flags: EstimateFlags) -> anyhow::Result<ExitCode> {
    let period = period(flags.since, flags.until)?;
    let paths = paths_or_stdin(flags.paths)?;
    let layout = if flags.user.is_empty() {
        Layout::Summary
    } else {
        Layout::Detail
    };
    let date_order = flags.date_order.map(|flag| match flag {
        DateOrderFlag::Mdy => DateOrder::MonthFirst,
        DateOrderFlag::Dmy => DateOrder::DayFirst,
    });
    let options = Options {
        cluster: flags.cluster,
        period,
        users: flags.user,
        price_per_gb: flags.price.price_per_gb,
        presets: ByPreset {
            default: ProxyFlags::parse::<&str>(&[])?.for_engine(SEED),
            quiet: ProxyFlags::parse(&["--preset=quiet"])?.for_engine(SEED),
            stretched: ProxyFlags::parse(&["--preset=quiet", "--stretch-leases=2m"])?
                .for_engine(SEED),
        },
    };
    let inputs = Input::find(&paths)?;
    let progress = Progress::reading(inputs.iter().map(Input::size).sum());
    let findings = read_all(&inputs, date_order, &progress)?.estimate(&options, &progress)?;
    // Clear the progress bar before printing.
    drop(progress);
    let format = if flags.json {
        Format::Json
    } else {
        flags.output
    };
    terminal::print(&match format {
        Format::Text => findings.to_text(layout, terminal_width()),
        Format::Json => serde_json::to_string_pretty(&findings)? + "\n",
        Format::Yaml => serde_saphyr::to_string(&findings)?,
        Format::Html => findings.to_html(),
    })?;
    Ok(ExitCode::SUCCESS)
}

/// As in other programs, `COLUMNS` overrides what the terminal says.
fn terminal_width() -> usize {
    if let Ok(columns) = std::env::var("COLUMNS")
        && let Ok(width @ 1..) = columns.parse()
    {
        return width;
    }
    let size = terminal_size::terminal_size_of(io::stdout());
    size.map_or(DEFAULT_WIDTH, |(width, _)| width.0.into())
}

fn period(since: Option<Timestamp>, until: Option<Timestamp>) -> Result<Period, CommandError> {
    if let (Some(since), Some(until)) = (since, until)
        && since >= until
    {
        return Err(CommandError::EmptyPeriod);
    }
    Ok(Period { since, until })
}

fn paths_or_stdin(paths: Vec<PathBuf>) -> Result<Vec<PathBuf>, CommandError> {
    if !paths.is_empty() {
        return Ok(paths);
    }
    if io::stdin().is_terminal() {
        return Err(CommandError::NoInput);
    }
    Ok(vec!["-".into()])
}

/// Reads every input. A bad input gets a warning, and is an error only if no input has events.
fn read_all(
    inputs: &[Input],
    date_order: Option<DateOrder>,
    progress: &Progress,
) -> Result<AuditLog, CommandError> {
    let mut log = AuditLog::new(date_order);
    for input in inputs {
        let problem = match input.open() {
            Ok(reader) => find_problem(log.read(&input.name(), progress.wrap_read(reader))?),
            Err(error) => Some(InputProblem::CannotOpen(error)),
        };
        let Some(problem) = problem else {
            continue;
        };
        let error = CommandError::BadInput {
            name: input.name(),
            problem,
        };
        if inputs.len() == 1 && log.is_empty() {
            return Err(error);
        }
        progress.warn(error);
    }
    if log.is_empty() {
        return Err(CommandError::NoEvents {
            files: inputs.len(),
        });
    }
    Ok(log)
}

fn find_problem(summary: ReadSummary) -> Option<InputProblem> {
    let counts = summary.counts;
    if let Some(source) = summary.failure {
        Some(InputProblem::EndedEarly {
            events: counts.events,
            source,
        })
    } else if counts.events > 0 {
        None
    } else if counts.unreadable > 0 {
        Some(InputProblem::OnlyUnreadable {
            count: counts.unreadable,
        })
    } else {
        Some(InputProblem::NotAnAuditLog {
            looks_like: summary.looks_like,
        })
    }
}

/// Parses the value of `--since` or `--until`.
fn parse_time(text: &str) -> Result<Timestamp, InvalidTime> {
    let text = text.trim();
    // A time may lack its seconds, and a date its time.
    for missing in ["", ":00", "T00:00:00"] {
        if let Some(time) = Timestamp::parse_any(&format!("{text}{missing}")) {
            return Ok(time);
        }
    }
    parse_time_ago(text).ok_or(InvalidTime)
}

/// Parses a duration such as `6h`, and returns the time that long ago unless it is before 1970.
fn parse_time_ago(text: &str) -> Option<Timestamp> {
    let ago = humantime::parse_duration(text).ok()?;
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    let then = now.checked_sub(ago)?;
    Some(Timestamp(then.as_micros() as u64))
}
