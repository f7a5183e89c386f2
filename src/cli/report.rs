//! `kube-hush report`: what a running proxy has saved, and why the rest is still forwarded.

use std::{env, io, process::ExitCode, time::Duration};

use clap::Args;
use http::{Uri, uri::Authority};
use serde_json::json;
use tokio::{net::TcpStream, time::timeout};

use super::{
    cluster::ClusterFlags,
    output::{Format, OutputFlags, PrintError},
};
use crate::{
    client,
    cluster::{self, FetchError, Reports, Workload},
    report::Report,
    terminal,
};

const URL_VARIABLE: &str = "KUBE_HUSH_URL";
const DEFAULT_ADDRESS: &str = "127.0.0.1:9444";
/// How long the proxy at `--url` gets to send its report.
const TIMEOUT: Duration = Duration::from_secs(10);

/// The flag for the price of the audit log, which `run` and `estimate` take too.
#[derive(Args)]
pub struct PriceFlag {
    /// Dollars for a GB of audit log. The default is CloudWatch's for standard ingestion
    #[arg(long, env = "KUBE_HUSH_PRICE_PER_GB", value_name = "DOLLARS", default_value = "0.50", value_parser = parse_price)]
    pub price_per_gb: f64,
}

/// The flags of `kube-hush report`.
#[derive(Args)]
pub struct ReportFlags {
    #[command(flatten)]
    cluster: ClusterFlags,

    /// Without a workload, -n or -A: the admin listener of a proxy on this machine [default: KUBE_HUSH_URL, else http://127.0.0.1:9444]
    #[arg(long, value_name = "URL", value_parser = parse_admin_address)]
    url: Option<Authority>,

    #[command(flatten)]
    output: OutputFlags,

    /// Print the rights that the proxy lacks, as roles and bindings to apply
    #[arg(long)]
    rbac: bool,

    #[command(flatten)]
    price: PriceFlag,
}

/// Why the command has no report to print.
#[derive(Debug, thiserror::Error)]
enum NoReport {
    #[error("--url names a single proxy, so it cannot go with a workload or a cluster's flags")]
    UrlAndCluster,
    #[error("{URL_VARIABLE}: {0}")]
    Variable(InvalidAddress),
    #[error("cannot get a report from http://{address}: no reply within {TIMEOUT:?}")]
    TimedOut { address: Authority },
    #[error(
        "cannot get a report from http://{address}: {source}. --url must lead to a proxy's --admin-listen port. For a proxy in a cluster, name its workload or give -A"
    )]
    Connect {
        address: Authority,
        source: io::Error,
    },
    #[error("cannot get a report from http://{address}: {source}")]
    Fetch {
        address: Authority,
        source: FetchError,
    },
    /// The cause for each pod has been printed already.
    #[error("no sidecar gave a report")]
    AllPodsFailed,
}

/// Runs the command.
pub async fn main(flags: ReportFlags) -> anyhow::Result<ExitCode> {
    if flags.cluster.are_given() {
        report_on_cluster(&flags).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let format = flags.output.format();
    let report = fetch_in_time(&address(flags.url)?).await?;
    if flags.rbac {
        print_roles([&report], format)?;
    } else {
        format.print(&report.priced(flags.price.price_per_gb))?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn report_on_cluster(flags: &ReportFlags) -> anyhow::Result<()> {
    if flags.url.is_some() {
        return Err(NoReport::UrlAndCluster.into());
    }
    let (cluster, selection) = flags.cluster.find()?;
    let client = client::connect(&cluster).await?;
    let mut reports = Reports::gather(&client, &selection, flags.price.price_per_gb).await?;
    let try_command = |workload: &Workload, namespace: &str| {
        flags.cluster.command("try", workload, namespace) + " --mode enforce"
    };
    reports.advise_enforcing(&client, try_command).await;
    let format = flags.output.format();
    if flags.rbac {
        // Standard output is for objects that can be applied.
        for pod in &reports.unreachable {
            eprintln!("{pod}");
        }
        let workloads = reports.workloads.iter();
        print_roles(workloads.map(|workload| &workload.priced.report), format)?;
    } else {
        format.print(&reports)?;
    }
    if reports.total.is_none() {
        return Err(NoReport::AllPodsFailed.into());
    }
    Ok(())
}

/// The variable is read here and not by clap, so that it has no say in a report on a cluster.
fn address(url: Option<Authority>) -> Result<Authority, NoReport> {
    if let Some(given) = url {
        return Ok(given);
    }
    let variable = env::var_os(URL_VARIABLE).unwrap_or_default();
    if variable.is_empty() {
        return Ok(Authority::from_static(DEFAULT_ADDRESS));
    }
    parse_admin_address(&variable.to_string_lossy()).map_err(NoReport::Variable)
}

fn print_roles<'a>(
    reports: impl IntoIterator<Item = &'a Report>,
    format: Format,
) -> Result<(), PrintError> {
    let mut objects = Vec::new();
    for report in reports {
        objects.extend(report.missing_roles()?);
    }
    if objects.is_empty() {
        eprintln!("kube-hush: no right to watch is known to be missing");
    }
    if format == Format::Json {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
        return format.print(&list);
    }
    let yaml = serde_saphyr::to_string_multiple(&objects)?;
    Ok(terminal::print(&yaml)?)
}

/// Gets the report of the proxy at `address`, within [`TIMEOUT`].
async fn fetch_in_time(address: &Authority) -> Result<Report, NoReport> {
    match timeout(TIMEOUT, connect_and_fetch(address)).await {
        Ok(result) => result,
        Err(_elapsed) => Err(NoReport::TimedOut {
            address: address.clone(),
        }),
    }
}

async fn connect_and_fetch(address: &Authority) -> Result<Report, NoReport> {
    // A URL has an IPv6 address in brackets.
    let host = address.host().trim_matches(['[', ']']);
    let port = address.port_u16().unwrap_or(80);
    let socket = TcpStream::connect((host, port)).await;
    let socket = socket.map_err(|source| NoReport::Connect {
        address: address.clone(),
        source,
    })?;
    let report = cluster::fetch(socket, address.as_str()).await;
    report.map_err(|source| NoReport::Fetch {
        address: address.clone(),
        source,
    })
}

#[derive(Debug, thiserror::Error)]
#[error("expected a plain HTTP address, such as http://127.0.0.1:9444")]
struct InvalidAddress;

/// Parses `--url`. It may lack `http://`, and may end in `/report`.
fn parse_admin_address(text: &str) -> Result<Authority, InvalidAddress> {
    let url: Uri = text.trim().parse().map_err(|_| InvalidAddress)?;
    let address = url.authority().ok_or(InvalidAddress)?;
    let is_plain_http = matches!(url.scheme_str(), None | Some("http"));
    let is_report_path = matches!(url.path(), "" | "/" | "/report");
    let has_user = address.as_str().contains('@');
    // `Uri` accepts a port that is out of range, and then says that there is none.
    let has_invalid_port = address.as_str() != address.host() && address.port_u16().is_none();
    if !is_plain_http || !is_report_path || has_user || has_invalid_port {
        return Err(InvalidAddress);
    }
    Ok(address.clone())
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("expected a price between 0 and 1000000, such as 0.50")]
struct InvalidPrice;

fn parse_price(text: &str) -> Result<f64, InvalidPrice> {
    match text.trim().parse() {
        Ok(price) if (0.0..=1e6).contains(&price) => Ok(price),
        _ => Err(InvalidPrice),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_may_lack_its_scheme_but_not_be_anything_else() {
        for text in [
            "[::1]:1",
            "http://[::1]:1",
            "http://[::1]:1/",
            "http://[::1]:1/report",
        ] {
            assert_eq!(parse_admin_address(text).unwrap(), "[::1]:1");
        }
        for text in [
            "",
            "/report",
            "https://a",
            "http://a/metrics",
            "http://u:p@a",
            "a:99999",
        ] {
            assert!(parse_admin_address(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_price_is_a_plain_amount() {
        assert_eq!(parse_price("0"), Ok(0.0));
        for text in ["-1", "NaN", "inf", "$1", ""] {
            assert!(parse_price(text).is_err(), "{text}");
        }
    }
}
