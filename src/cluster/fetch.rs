//! Asking a proxy's admin listener for its report.

use bytes::Bytes;
use http::{Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::BoxError;

use crate::{
    report::{ReadError, Report},
    terminal::printable,
};

const MAX_REPORT_BYTES: usize = 8 << 20;
/// How much is shown of the cause that a sidecar gives for standing by.
const MAX_CAUSE_BYTES: usize = 256;

/// Why a connection gave no report.
#[derive(Debug, thiserror::Error)]
pub enum FetchError {
    #[error(transparent)]
    InvalidHost(http::Error),
    #[error(transparent)]
    Handshake(hyper::Error),
    /// The other end did not answer in HTTP, as the proxy's TLS port does not.
    #[error("that is not a proxy's --admin-listen port ({0})")]
    NoHttpReply(#[source] hyper::Error),
    /// The body was cut short, or too long. `Limited` boxes its errors.
    #[error(transparent)]
    Body(BoxError),
    #[error("that is not a proxy's --admin-listen port (it answered {0})")]
    UnexpectedStatus(StatusCode),
    #[error("that is not a proxy's --admin-listen port ({0})")]
    NotAReport(#[source] ReadError),
    /// The sidecar's release has a report that this one cannot read.
    #[error(transparent)]
    OtherRelease(ReadError),
    #[error(
        "it is served only to loopback; name the workload instead, as in `kube-hush report deployment/NAME`, or use kubectl port-forward"
    )]
    NotLoopback,
    /// The sidecar could not start its proxy, and serves only the probes.
    #[error("the sidecar only stands by: {}", printable(cause))]
    StandingBy { cause: String },
}

/// Gets the report over `stream`, which is connected to an admin listener.
///
/// `host` is sent as `Host`. The listener refuses any that is not `localhost` or a loopback address.
pub async fn fetch(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    host: &str,
) -> Result<Report, FetchError> {
    let reply = get_report(stream, host).await?;
    read_reply(&reply)
}

/// Sends `GET /report`, and reads the whole reply.
async fn get_report(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    host: &str,
) -> Result<Response<Bytes>, FetchError> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream))
        .await
        .map_err(FetchError::Handshake)?;
    tokio::spawn(connection);
    let request = Request::get("/report")
        .header(header::HOST, host)
        .body(Empty::<Bytes>::new())
        .map_err(FetchError::InvalidHost)?;
    let reply = sender
        .send_request(request)
        .await
        .map_err(FetchError::NoHttpReply)?;
    let (head, body) = reply.into_parts();
    let body = Limited::new(body, MAX_REPORT_BYTES)
        .collect()
        .await
        .map_err(FetchError::Body)?;
    Ok(Response::from_parts(head, body.to_bytes()))
}

fn read_reply(reply: &Response<Bytes>) -> Result<Report, FetchError> {
    let body = reply.body();
    match reply.status() {
        StatusCode::OK => Report::read(body).map_err(|error| match error {
            ReadError::NotAReport(_) => FetchError::NotAReport(error),
            ReadError::OlderSidecar(_) | ReadError::NewerSidecar(_) => {
                FetchError::OtherRelease(error)
            }
        }),
        StatusCode::FORBIDDEN => Err(FetchError::NotLoopback),
        StatusCode::SERVICE_UNAVAILABLE => {
            let shown = &body[..body.len().min(MAX_CAUSE_BYTES)];
            let cause = String::from_utf8_lossy(shown).into_owned();
            Err(FetchError::StandingBy { cause })
        }
        code => Err(FetchError::UnexpectedStatus(code)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reply_that_is_no_report_says_what_answered() {
        for (code, body, expected) in [
            (200, "{}", "--admin-listen port (its reply is no report)"),
            (404, "", "--admin-listen port (it answered 404 Not Found)"),
            (403, "", "it is served only to loopback"),
            (503, "no\ntoken", r"the sidecar only stands by: no\ntoken"),
        ] {
            let reply = Response::builder().status(code).body(body.into()).unwrap();
            let message = read_reply(&reply).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
