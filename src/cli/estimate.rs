//! `kube-hush estimate`: what a sidecar would save, from an audit log.

use std::{
    io::{
        IsTerminal, {self},
    },
    path::PathBuf,
    process::ExitCode,
    time::SystemTime,
};

use clap::Args;
use tower::BoxError;

use super::{
    flags::ProxyFlags,
    report::{PriceFlag, print},
};
use crate::estimate::{Input, Log, Options, Period, Progress, Timestamp};

/// So that one log always gives one result.
const SEED: u64 = 1;

#[derive(Args)]
pub struct EstimateFlags {
    /// Audit logs in any form: files, directories, or - for standard input [default: -]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Only requests from this time on: a date, an RFC 3339 time, or a time ago such as 6h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Timestamp>,

    /// Only requests before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Timestamp>,

    /// Only this user, or those whose name holds this (repeatable). Others' writes still count
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,

    #[command(flatten)]
    price: PriceFlag,

    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
}

pub fn main(mut flags: EstimateFlags) -> Result<ExitCode, BoxError> {
    let (since, until) = (flags.since, flags.until);
    if since
        .zip(until)
        .is_some_and(|(since, until)| since >= until)
    {
        return Err("--since must be before --until".into());
    }
    if flags.paths.is_empty() {
        if io::stdin().is_terminal() {
            return Err("name an audit log, or pipe one in".into());
        }
        flags.paths.push("-".into());
    }
    let preset = |arguments: &[&str]| ProxyFlags::parse(arguments).map(|it| it.for_engine(SEED));
    let options = Options {
        period: Period { since, until },
        users: flags.user,
        price_per_gb: flags.price.price_per_gb,
        presets: [preset(&[])?, preset(&["--preset=quiet"])?],
    };
    let inputs = Input::find(&flags.paths)?;
    let progress = Progress::reading(inputs.iter().map(|input| input.size).sum());
    let findings = read(&inputs, &progress)?.estimate(&options, &progress)?;
    drop(progress);
    print(&findings, flags.json)?;
    Ok(ExitCode::SUCCESS)
}

/// An input that is of no use is named, and stops nothing unless all are.
fn read(inputs: &[Input], progress: &Progress) -> Result<Log, BoxError> {
    let mut log = Log::new();
    for input in inputs {
        let complaint = match input.open() {
            Err(error) => Some(format!("cannot be read: {error}")),
            Ok(file) => match &log.read(progress.follow(file))? {
                it if let Some(error) = &it.failure => Some(format!(
                    "is read only as far as its first {} events: {error}",
                    it.events
                )),
                it if it.events > 0 => None,
                it if it.unreadable > 0 => Some(format!(
                    "has only audit events that are cut or lack a user, a verb or a URI ({})",
                    it.unreadable
                )),
                it => Some(format!(
                    "has no audit events. It seems to be {}",
                    it.semblance
                )),
            },
        };
        match complaint.map(|it| format!("{} {it}", input.name())) {
            Some(complaint) if inputs.len() == 1 && log.is_empty() => return Err(complaint.into()),
            complaint => complaint.iter().for_each(|it| progress.warn(it)),
        }
    }
    match log.is_empty() {
        true => Err(format!("found no audit events in {} files", inputs.len()).into()),
        false => Ok(log),
    }
}

fn time(text: &str) -> Result<Timestamp, &'static str> {
    let ago = || {
        let then = SystemTime::now().checked_sub(humantime::parse_duration(text.trim()).ok()?)?;
        let micros = then
            .duration_since(SystemTime::UNIX_EPOCH)
            .ok()?
            .as_micros();
        Some(Timestamp(micros as u64))
    };
    let completed = |rest| Timestamp::parse_any(&format!("{}{rest}", text.trim()));
    let time = ["", ":00", "T00:00:00"]
        .into_iter()
        .find_map(completed)
        .or_else(ago);
    time.ok_or("expected a date such as 2026-01-31, a time such as 2026-01-31T08:00:00Z, or a time ago such as 6h")
}
