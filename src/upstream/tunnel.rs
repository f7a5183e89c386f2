//! Joining two upgraded connections.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tower::BoxError;

/// Copies both ways until both have ended. `before_delivery` sees each piece before the caller does.
pub async fn splice(
    caller: OnUpgrade,
    server: OnUpgrade,
    before_delivery: impl FnMut(&[u8]),
) -> Result<(), BoxError> {
    let (caller, server) = tokio::try_join!(caller, server)?;
    let (from_caller, to_caller) = tokio::io::split(TokioIo::new(caller));
    let (from_server, to_server) = tokio::io::split(TokioIo::new(server));
    let upstream = async {
        // A server that has stopped reading may still have output to deliver.
        let _ = copy(from_caller, to_server, |_| {}).await;
        Ok(())
    };
    tokio::try_join!(upstream, copy(from_server, to_caller, before_delivery))?;
    Ok(())
}

/// Ends by closing only this direction.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut before_write: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    // Many peers close without TLS's goodbye, which reads as an error.
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        before_write(&buffer[..length]);
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
    to.shutdown().await
}
