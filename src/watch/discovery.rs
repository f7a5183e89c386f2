//! Asking the cluster what it serves.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use serde::{Deserialize, de::DeserializeOwned};

use super::client::{CallError, Client};
use crate::api::{
    media::JSON,
    resource::{Resource, ResourcePattern},
};

const ALL_RESOURCES: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "resource")]
    name: String,
    verbs: Option<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    resources: Vec<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    metadata: Named,
    versions: Vec<Resources>,
}

#[derive(Deserialize)]
struct Groups {
    items: Vec<Group>,
}

async fn read<T: DeserializeOwned>(
    client: &Client,
    path: &str,
    accept: &'static str,
) -> Result<T, CallError> {
    serde_json::from_slice(&client.fetch(path, accept).await?).map_err(|_| CallError::Incomplete)
}

/// Whether the resource at `base`, such as `/apis/apps/v1`, has a status subresource.
pub(super) async fn has_status(
    client: &Client,
    base: &str,
    plural: &str,
) -> Result<bool, CallError> {
    let listed: Resources = match read(client, base, JSON).await {
        // Treating status as an ordinary field is always safe.
        Err(error) if error.code() == Some(403) => return Ok(false),
        listed => listed?,
    };
    let find = |name: &str| {
        listed
            .resources
            .iter()
            .find(|resource| resource.name == name)
    };
    if !find(plural)
        .ok_or(CallError::Unserved)?
        .verbs
        .iter()
        .flatten()
        .any(|verb| verb == "watch")
    {
        return Err(CallError::Unwatchable);
    }
    Ok(find(&format!("{plural}/status")).is_some())
}

/// Warns of each `(flag, pattern)` that names nothing, once the cluster can be asked.
pub async fn warn_of_unserved(client: Client, patterns: Vec<(&'static str, ResourcePattern)>) {
    if patterns.is_empty() {
        return;
    }
    let backoff = ExponentialBuilder::new()
        .with_jitter()
        .with_max_delay(Duration::from_secs(600));
    let mut delays = backoff.with_max_times(16).build();
    let groups = loop {
        match (all_groups(&client).await, delays.next()) {
            (Ok(groups), _) => break groups,
            (Err(error), Some(delay)) if !matches!(error.code(), Some(404 | 406)) => {
                tokio::time::sleep(delay).await
            }
            (Err(error), _) => {
                return tracing::warn!(%error, "cannot check the resources that flags name");
            }
        }
    };
    let served = || {
        groups.iter().flat_map(|group| {
            let resources = group.versions.iter().flat_map(|version| &version.resources);
            resources.map(|resource| Resource {
                group: &group.metadata.name,
                plural: &resource.name,
            })
        })
    };
    for (flag, pattern) in patterns {
        if !served().any(|resource| pattern.matches(resource)) {
            tracing::warn!(
                "{flag} names {pattern}, which the cluster does not serve; use the plural that `kubectl api-resources` lists"
            );
        }
    }
}

async fn all_groups(client: &Client) -> Result<Vec<Group>, CallError> {
    let mut groups = read::<Groups>(client, "/api", ALL_RESOURCES).await?.items;
    groups.extend(read::<Groups>(client, "/apis", ALL_RESOURCES).await?.items);
    Ok(groups)
}
