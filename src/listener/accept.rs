//! The accept loop.

use std::{sync::Arc, time::Duration};

use tokio::net::{TcpListener, TcpStream};
use tokio_util::sync::CancellationToken;

use super::{
    activity::Activity,
    connection::{Connection, ConnectionError},
    connection_limit::ConnectionLimit,
    handler::Handler,
    limits::Limits,
};
use crate::throttle::Throttle;

const ACCEPT_RETRY: Duration = Duration::from_millis(200);

/// Serves `socket` until `shutdown`, and then returns once the open requests have finished.
pub async fn serve<H: Handler>(
    socket: TcpListener,
    tls: Option<Arc<rustls::ServerConfig>>,
    limits: Limits,
    shutdown: CancellationToken,
    handler: Arc<H>,
) {
    let mut connections = ConnectionLimit::new(limits.connections);
    let accept_warnings = Throttle::default();
    let handshake_warnings = Arc::new(Throttle::default());
    let gate = handler.accept_gate();
    let address = socket.local_addr();

    let accept_loop = async {
        // The loop owns the socket, so that a shutdown closes it before the requests are drained.
        let mut socket = socket;
        loop {
            let stream = match &address {
                Ok(address) => tokio::select! {
                    biased;
                    () = gate.closed() => {
                        socket = gate.refuse_until_open(socket, *address).await;
                        continue;
                    }
                    stream = accept(&socket, &accept_warnings) => stream,
                },
                // The gate is ignored: without its address, the socket could not be bound again.
                Err(_) => accept(&socket, &accept_warnings).await,
            };
            let activity = Arc::new(Activity::default());
            let connection = Connection::new(limits, activity.clone(), shutdown.child_token());
            let serving = connection.serve(stream, tls.clone(), handler.clone());
            let handshake_warnings = handshake_warnings.clone();
            let task = async move {
                if let Err(error) = Box::pin(serving).await {
                    log_failure(&error, &handshake_warnings);
                }
            };
            connections.spawn(activity, task).await;
        }
    };
    shutdown.run_until_cancelled(accept_loop).await;
    connections.wait_until_empty().await;
}

/// Returns the next connection, and retries after any error.
async fn accept(socket: &TcpListener, warnings: &Throttle) -> TcpStream {
    loop {
        match socket.accept().await {
            Ok((stream, _)) => return stream,
            Err(error) => {
                if let Some(suppressed) = warnings.admit() {
                    tracing::warn!(%error, suppressed, "cannot accept a connection");
                }
                // The usual cause is a lack of file descriptors, so retrying at once would spin.
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// Logs why a connection failed. Only a TLS error is worth a warning: clients come and go, but one
/// that fails at TLS is set up wrongly, usually with another CA.
fn log_failure(error: &ConnectionError, handshake_warnings: &Throttle) {
    if error.is_tls()
        && let Some(suppressed) = handshake_warnings.admit()
    {
        tracing::warn!(%error, suppressed, "a client's TLS handshake failed");
    } else {
        tracing::debug!(%error, "a client's connection failed");
    }
}
