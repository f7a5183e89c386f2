//! Reading from the cluster what a sidecar has to fit: the namespace's LimitRanges and
//! ResourceQuotas, and the version of Kubernetes.

use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use kube::Client;

use super::pod::{AdmissionContext, TokenMounts};
use crate::{
    api::resource::is_dns_name,
    client::{ApiError, JsonApi},
};

/// As much of a pod's surroundings as could be read.
pub struct SurroundingsLookup {
    /// What could not be read is left unknown.
    pub surroundings: AdmissionContext,
    /// The first failure to read the LimitRanges or the ResourceQuotas.
    pub failure: Option<LookupError>,
}

/// Why a namespace's limits could not be read.
#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error("the pod names no namespace")]
    NoNamespace,
    #[error(transparent)]
    Api(ApiError),
}

/// Reads the surroundings of a pod in `namespace`. `token_mounts` is passed on as it is.
pub async fn look_up_surroundings(
    client: &Client,
    namespace: &str,
    token_mounts: TokenMounts,
) -> SurroundingsLookup {
    let mut surroundings = AdmissionContext::unknown(token_mounts);
    // The webhook takes the name from a review, which anyone who reaches its port can send.
    if !is_dns_name(namespace) {
        return SurroundingsLookup {
            surroundings,
            failure: Some(LookupError::NoNamespace),
        };
    }
    let limit_ranges = JsonApi::of::<LimitRange>(client, Some(namespace));
    let quotas = JsonApi::of::<ResourceQuota>(client, Some(namespace));
    let (limit_ranges, quotas, version) =
        tokio::join!(limit_ranges.list(), quotas.list(), minor_version(client));

    let mut failures = Vec::new();
    match limit_ranges {
        Ok(limit_ranges) => surroundings.limit_ranges = Some(limit_ranges),
        Err(error) => failures.push(error),
    }
    match quotas {
        Ok(quotas) => surroundings.quotas = quotas,
        Err(error) => failures.push(error),
    }
    if let Ok(minor) = version {
        surroundings.minor_version = minor;
    }
    SurroundingsLookup {
        surroundings,
        failure: failures.into_iter().next().map(LookupError::Api),
    }
}

/// The apiserver's minor version, such as 34 for 1.34, or `None` if its version has another form.
pub async fn minor_version(client: &Client) -> Result<Option<u32>, ApiError> {
    let version = client.apiserver_version().await?;
    if version.major != "1" {
        return Ok(None);
    }
    // Managed clusters add a `+`.
    Ok(version.minor.trim_end_matches('+').parse().ok())
}
