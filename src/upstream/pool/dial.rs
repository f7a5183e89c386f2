//! Opening a stream to the apiserver with the certificates that are current.

use std::{sync::Arc, time::Duration};

use tokio::time::timeout;

use super::lost_connections::LostConnections;
use crate::upstream::{
    credentials::Credentials,
    error::{SendError, with_sources},
    tls::ClientAuth,
    transport::{Connector, Protocol, Stream},
};

/// Opens the streams for one or more pools, and counts their lost connections.
pub struct Dialer {
    connector: Connector,
    client_auth: ClientAuth,
    pub(super) credentials: Arc<Credentials>,
    /// `--link-timeout`: how long a handshake may take, and how long a connection may be silent.
    pub(super) link_timeout: Duration,
    /// Counts failed dials too.
    pub lost_connections: Arc<LostConnections>,
}

impl Dialer {
    /// A dialer that has lost no connection yet.
    pub fn new(
        connector: Connector,
        credentials: Arc<Credentials>,
        client_auth: ClientAuth,
        link_timeout: Duration,
    ) -> Self {
        Self {
            connector,
            client_auth,
            credentials,
            link_timeout,
            lost_connections: Arc::default(),
        }
    }

    /// Connects, and returns the best protocol up to `highest` that the server has agreed to.
    pub(super) async fn dial(&self, highest: Protocol) -> Result<(Stream, Protocol), SendError> {
        let server_tls = self.credentials.tls(self.client_auth);
        let forward_proxy_tls = self.credentials.tls(ClientAuth::WithoutCertificate);
        let connecting = self
            .connector
            .connect(server_tls, forward_proxy_tls, highest);
        let cause = match timeout(self.link_timeout, connecting).await {
            Ok(Ok(connected)) => return Ok(connected),
            Ok(Err(error)) => with_sources(&error),
            Err(_elapsed) => "the handshake timed out".to_owned(),
        };
        self.lost_connections.add();
        Err(SendError::NotSent(format!("{}: {cause}", self.connector)))
    }
}
