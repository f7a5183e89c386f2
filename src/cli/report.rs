//! `kube-hush report`: what a running proxy has saved, and why the rest is still forwarded.

use std::{fmt::Display, process::ExitCode, time::Duration};

use clap::Args;
use http::{Uri, uri::Authority};
use serde::Serialize;
use tokio::net::TcpStream;
use tower::BoxError;

use super::cluster::ClusterFlags;
use crate::{
    cluster::{
        Reports, {self},
    },
    report::Report,
    terminal,
};

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Args)]
pub struct PriceFlag {
    /// Dollars for a GB of audit log. The default is CloudWatch's for standard ingestion
    #[arg(long, env = "KUBE_HUSH_PRICE_PER_GB", value_name = "DOLLARS", default_value = "0.50", value_parser = price)]
    pub price_per_gb: f64,
}

#[derive(Args)]
pub struct ReportFlags {
    #[command(flatten)]
    cluster: ClusterFlags,

    /// Without a workload, -n or -A: the admin listener of a proxy on this machine
    #[arg(long, env = "KUBE_HUSH_URL", value_name = "URL", default_value = "http://127.0.0.1:9444", value_parser = admin_address, conflicts_with = "ClusterFlags")]
    url: Authority,

    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,

    /// Print the rights that the proxy lacks, as roles and bindings to apply
    #[arg(long, conflicts_with = "json")]
    rbac: bool,

    #[command(flatten)]
    price: PriceFlag,
}

pub async fn main(flags: ReportFlags) -> Result<ExitCode, BoxError> {
    let price = flags.price.price_per_gb;
    if !flags.cluster.are_given() {
        let report = tokio::time::timeout(TIMEOUT, fetch(&flags.url))
            .await
            .unwrap_or_else(|_| Err(format!("no reply within {TIMEOUT:?}").into()))
            .map_err(|error| format!("cannot get a report from http://{}: {error}", flags.url))?;
        match flags.rbac {
            true => print_roles([&report])?,
            false => print(&report.priced(price), flags.json)?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let (api, selection) = flags.cluster.connect().await?;
    let reports = Reports::gather(&api, &selection, price).await?;
    if flags.rbac {
        reports
            .unreachable
            .iter()
            .for_each(|pod| eprintln!("{pod}"));
        print_roles(reports.workloads.iter().map(|it| &it.priced.report))?;
    } else {
        print(&reports, flags.json)?;
    }
    reports.total.ok_or("no sidecar could be reached")?;
    Ok(ExitCode::SUCCESS)
}

pub fn print(result: &(impl Display + Serialize), as_json: bool) -> Result<(), BoxError> {
    let text = match as_json {
        true => serde_json::to_string_pretty(result)? + "\n",
        false => result.to_string(),
    };
    Ok(terminal::print(&text)?)
}

fn print_roles<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Result<(), BoxError> {
    let mut objects = Vec::new();
    for report in reports {
        objects.extend(report.missing_roles()?);
    }
    if objects.is_empty() {
        eprintln!("kube-hush: no right to watch is known to be missing");
    }
    Ok(terminal::print(&serde_saphyr::to_string_multiple(
        &objects,
    )?)?)
}

async fn fetch(address: &Authority) -> Result<Report, BoxError> {
    let host = address.host().trim_matches(['[', ']']);
    let socket = TcpStream::connect((host, address.port_u16().unwrap_or(80)))
        .await
        .map_err(|error| format!("{error}. --url must lead to a proxy's --admin-listen port. For a proxy in a cluster, name its workload or give -A"))?;
    cluster::fetch(socket, address.as_str()).await
}

fn admin_address(text: &str) -> Result<Authority, &'static str> {
    let url = text.trim().parse::<Uri>().ok().filter(|url| {
        matches!(url.scheme_str(), None | Some("http"))
            && matches!(url.path(), "" | "/" | "/report")
    });
    let has_valid_port =
        |address: &Authority| address.as_str() == address.host() || address.port_u16().is_some();
    url.and_then(|url| url.into_parts().authority)
        .filter(|address| !address.as_str().contains('@') && has_valid_port(address))
        .ok_or("expected a plain HTTP address, such as http://127.0.0.1:9444")
}

fn price(text: &str) -> Result<f64, &'static str> {
    let price = text.trim().parse().ok();
    price
        .filter(|price| (0.0..=1e6).contains(price))
        .ok_or("expected a price between 0 and 1000000, such as 0.50")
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
            assert_eq!(admin_address(text).unwrap(), "[::1]:1");
        }
        for text in [
            "",
            "/report",
            "https://a",
            "http://a/metrics",
            "http://u:p@a",
            "a:99999",
        ] {
            assert!(admin_address(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_price_is_a_plain_amount() {
        assert_eq!(price("0"), Ok(0.0));
        for text in ["-1", "NaN", "inf", "$1", ""] {
            assert!(price(text).is_err(), "{text}");
        }
    }
}
