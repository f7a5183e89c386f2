//! Warns of flags that name a resource which the cluster does not serve.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use tokio::time::{error::Elapsed, sleep, timeout};
use tower::BoxError;

use super::client::Client;
use crate::{
    api::{
        MAX_OBJECT, Unreadable,
        discovery::{ALL_RESOURCES, Groups},
        resource::ResourcePattern,
    },
    upstream::SendError,
};

/// For one try at reading both discovery documents.
const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF: Duration = Duration::from_secs(600);
const MAX_RETRIES: usize = 16;

/// Why the cluster's resources could not be read.
#[derive(Debug, thiserror::Error)]
enum DiscoveryError {
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("the apiserver answered with {0}")]
    Refused(StatusCode),
    /// The body was cut off or too long. [`Limited`] boxes its error.
    #[error(transparent)]
    Body(BoxError),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error(transparent)]
    Timeout(#[from] Elapsed),
}

impl DiscoveryError {
    /// Whether the server does not offer this discovery at all, so that a retry can't help.
    fn is_permanent(&self) -> bool {
        matches!(
            self,
            Self::Refused(StatusCode::NOT_FOUND | StatusCode::NOT_ACCEPTABLE)
        )
    }
}

/// Warns of each `(flag, pattern)` that matches no resource, once the cluster can be asked.
pub async fn warn_of_unserved(client: Client, patterns: Vec<(&'static str, ResourcePattern)>) {
    if patterns.is_empty() {
        return;
    }
    let groups = match discover_with_retries(&client).await {
        Ok(groups) => groups,
        Err(error) => {
            tracing::warn!(%error, "cannot check the resources that flags name");
            return;
        }
    };
    for (flag, pattern) in patterns {
        let mut served = groups.iter().flat_map(Groups::resources);
        if !served.any(|resource| pattern.matches(resource)) {
            tracing::warn!(
                "{flag} names {pattern}, which the cluster does not serve; use the plural that `kubectl api-resources` lists"
            );
        }
    }
}

async fn discover_with_retries(client: &Client) -> Result<[Groups; 2], DiscoveryError> {
    let mut delays = ExponentialBuilder::new()
        .with_jitter()
        .with_max_delay(LONGEST_BACKOFF)
        .with_max_times(MAX_RETRIES)
        .build();
    loop {
        let error = match discover(client).await {
            Ok(groups) => return Ok(groups),
            Err(error) => error,
        };
        match delays.next() {
            Some(delay) if !error.is_permanent() => sleep(delay).await,
            _ => return Err(error),
        }
    }
}

/// Reads the core group, and then all others.
async fn discover(client: &Client) -> Result<[Groups; 2], DiscoveryError> {
    let both = async {
        let core = read_groups(client, "/api").await?;
        let others = read_groups(client, "/apis").await?;
        Ok([core, others])
    };
    timeout(TIMEOUT, both).await?
}

async fn read_groups(client: &Client, path: &str) -> Result<Groups, DiscoveryError> {
    let reply = client.get(path, ALL_RESOURCES, None).await?;
    if reply.status() != StatusCode::OK {
        return Err(DiscoveryError::Refused(reply.status()));
    }
    let body = Limited::new(reply.into_body(), MAX_OBJECT).collect().await;
    let body = body.map_err(DiscoveryError::Body)?.to_bytes();
    client.count_reply(&Method::GET, path, body.len());
    Ok(Groups::read(&body)?)
}
