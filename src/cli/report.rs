//! `kube-hush report`: what a running proxy has saved, and why the rest is still forwarded.

use std::{
    io::{self, ErrorKind, Write},
    process::ExitCode,
    time::Duration,
};

use bytes::Bytes;
use clap::Args;
use http::{Request, StatusCode, Uri, header, uri::Authority};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use crate::{listener::BoxError, telemetry::Report};

const TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_REPORT: usize = 8 << 20;

#[derive(Args)]
pub struct PriceFlag {
    /// Dollars for a GB of audit log. The default is CloudWatch's for standard ingestion
    #[arg(long, env = "KUBE_HUSH_PRICE_PER_GB", value_name = "DOLLARS", default_value = "0.50", value_parser = price)]
    pub price_per_gb: f64,
}

#[derive(Args)]
pub struct ReportFlags {
    /// The proxy's admin listener, which gives the report only to loopback
    #[arg(long, env = "KUBE_HUSH_URL", value_name = "URL", default_value = "http://127.0.0.1:9444", value_parser = admin_address)]
    url: Authority,

    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    price: PriceFlag,
}

pub async fn main(flags: ReportFlags) -> Result<ExitCode, BoxError> {
    let report = tokio::time::timeout(TIMEOUT, fetch(&flags.url))
        .await
        .unwrap_or_else(|_| Err(format!("no reply within {TIMEOUT:?}").into()))
        .map_err(|error| format!("cannot get a report from http://{}: {error}", flags.url))?
        .priced(flags.price.price_per_gb);
    let text = if flags.json {
        serde_json::to_string_pretty(&report)? + "\n"
    } else {
        report.to_string()
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(ExitCode::SUCCESS),
    }
}

async fn fetch(address: &Authority) -> Result<Report, BoxError> {
    let host = address.host().trim_matches(['[', ']']);
    let socket = TcpStream::connect((host, address.port_u16().unwrap_or(80)))
        .await
        .map_err(|error| format!("{error}. --url must lead to a proxy's --admin-listen port"))?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(socket)).await?;
    tokio::spawn(connection);
    let request = Request::get("/report")
        .header(header::HOST, address.as_str())
        .body(Empty::<Bytes>::new())?;
    let not_admin = |cause: String| format!("that is not a proxy's --admin-listen port ({cause})");
    let reply = sender.send_request(request).await;
    let reply = reply.map_err(|error| not_admin(error.to_string()))?;
    match reply.status() {
        StatusCode::OK => {}
        StatusCode::FORBIDDEN => {
            return Err(
                "it is served only to loopback; use kubectl exec or kubectl port-forward".into(),
            );
        }
        code => return Err(not_admin(format!("it answered {code}")).into()),
    }
    let body = Limited::new(reply.into_body(), LARGEST_REPORT)
        .collect()
        .await?;
    Ok(serde_json::from_slice(&body.to_bytes())
        .map_err(|_| not_admin("its reply is no report".into()))?)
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
