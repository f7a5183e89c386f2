//! Asking a proxy's admin listener for its report.

use bytes::Bytes;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{listener::BoxError, telemetry::Report};

const LARGEST_REPORT: usize = 8 << 20;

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
    match reply.status() {
        StatusCode::OK => {}
        StatusCode::FORBIDDEN => {
            return Err("it is served only to loopback; name the workload instead, as in `kube-hush report deployment/NAME`, or use kubectl port-forward".into());
        }
        code => return Err(not_admin(format!("it answered {code}")).into()),
    }
    let body = Limited::new(reply.into_body(), LARGEST_REPORT);
    let body = body.collect().await?.to_bytes();
    Ok(Report::read(&body).map_err(|_| not_admin("its reply is no report".into()))?)
}
