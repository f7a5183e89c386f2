//! Asking a proxy's admin listener for its report.

use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::BoxError;

use crate::{report::Report, terminal::printable};

const LARGEST_REPORT: usize = 8 << 20;
const LONGEST_CAUSE: usize = 256;

pub async fn fetch(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    host: &str,
) -> Result<Report, BoxError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let request = Request::get("/report")
        .header(header::HOST, host)
        .body(Empty::<Bytes>::new())?;
    let not_admin = |cause: String| format!("that is not a proxy's --admin-listen port ({cause})");
    let reply = sender.send_request(request).await;
    let reply = reply.map_err(|error| not_admin(error.to_string()))?;
    let code = reply.status();
    let body = Limited::new(reply.into_body(), LARGEST_REPORT);
    let body = body.collect().await?.to_bytes();
    let failure = match code {
        StatusCode::OK => match Report::read(&body) {
            Ok(report) => return Ok(report),
            Err(_) => not_admin("its reply is no report".into()),
        },
        StatusCode::FORBIDDEN => "it is served only to loopback; name the workload instead, as in `kube-hush report deployment/NAME`, or use kubectl port-forward".into(),
        StatusCode::SERVICE_UNAVAILABLE => {
            let cause = String::from_utf8_lossy(&body[..body.len().min(LONGEST_CAUSE)]);
            format!("the sidecar only stands by: {}", printable(&cause))
        }
        code => not_admin(format!("it answered {code}")),
    };
    Err(failure.into())
}
