//! Warning of flags that name a resource which the cluster does not serve.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use http::{Method, StatusCode};
use http_body_util::{BodyExt, Limited};
use tower::BoxError;

use super::client::Client;
use crate::api::{
    MAX_OBJECT,
    discovery::{ALL_RESOURCES, Groups},
    resource::ResourcePattern,
};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("the apiserver answered with {0}")]
struct Refused(StatusCode);

/// Warns of each `(flag, pattern)` that names nothing, once the cluster can be asked.
pub async fn warn_of_unserved(client: Client, patterns: Vec<(&'static str, ResourcePattern)>) {
    if patterns.is_empty() {
        return;
    }
    let backoff = ExponentialBuilder::new()
        .with_jitter()
        .with_max_delay(Duration::from_secs(600));
    let mut delays = backoff.with_max_times(16).build();
    let is_final = |error: &BoxError| {
        error
            .downcast_ref()
            .is_some_and(|Refused(code)| matches!(code.as_u16(), 404 | 406))
    };
    let served = loop {
        let both = async {
            Ok([
                groups(&client, "/api").await?,
                groups(&client, "/apis").await?,
            ])
        };
        let both = tokio::time::timeout(TIMEOUT, both).await;
        match (both.unwrap_or_else(|late| Err(late.into())), delays.next()) {
            (Ok(groups), _) => break groups,
            (Err(error), Some(delay)) if !is_final(&error) => tokio::time::sleep(delay).await,
            (Err(error), _) => {
                return tracing::warn!(%error, "cannot check the resources that flags name");
            }
        }
    };
    for (flag, pattern) in patterns {
        if !served
            .iter()
            .flat_map(Groups::resources)
            .any(|resource| pattern.matches(resource))
        {
            tracing::warn!(
                "{flag} names {pattern}, which the cluster does not serve; use the plural that `kubectl api-resources` lists"
            );
        }
    }
}

async fn groups(client: &Client, path: &str) -> Result<Groups, BoxError> {
    let reply = client.get(path, ALL_RESOURCES, None).await?;
    if reply.status() != StatusCode::OK {
        return Err(Refused(reply.status()).into());
    }
    let body = Limited::new(reply.into_body(), MAX_OBJECT).boxed_unsync();
    let body = body.collect().await?.to_bytes();
    client.count_reply(&Method::GET, path, body.len());
    Ok(Groups::read(&body)?)
}
