//! Joining two upgraded connections, as for `exec` or a port forward.

use std::io;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Why a tunnel ended early.
#[derive(Debug, thiserror::Error)]
pub enum TunnelError {
    /// One of the two connections did not complete its upgrade.
    #[error(transparent)]
    Upgrade(#[from] hyper::Error),
    /// The server's output could not be written to the caller.
    #[error(transparent)]
    Delivery(#[from] io::Error),
}

/// Copies both ways until both directions have ended. `before_delivery` sees each piece of the
/// server's output before the caller does.
pub async fn splice(
    caller: OnUpgrade,
    server: OnUpgrade,
    before_delivery: impl FnMut(&[u8]),
) -> Result<(), TunnelError> {
    let (caller, server) = tokio::try_join!(caller, server)?;
    let (from_caller, to_caller) = tokio::io::split(TokioIo::new(caller));
    let (from_server, to_server) = tokio::io::split(TokioIo::new(server));
    let input = async {
        // A server that has stopped reading may still have output to deliver.
        let _ = copy(from_caller, to_server, |_| {}).await;
        Ok(())
    };
    let output = copy(from_server, to_caller, before_delivery);
    tokio::try_join!(input, output)?;
    Ok(())
}

/// Copies until `from` ends, and then closes only this direction.
async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut before_write: impl FnMut(&[u8]),
) -> io::Result<()> {
    let mut buffer = vec![0; 16 * 1024];
    // A read error counts as the end, since many peers close without TLS's `close_notify`.
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        before_write(&buffer[..length]);
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
    }
    to.shutdown().await
}
