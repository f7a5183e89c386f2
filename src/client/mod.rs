//! The Kubernetes client of the commands and the webhook. The proxy does not use it.
//!
//! It is a [`kube::Client`] that runs over [`Upstream`], so that every command reads kubeconfigs,
//! credentials and proxy settings as the proxy does. None of kube's own layers is installed.
//!
//! - Every request has a time limit, and every reply a size limit. `Retry-After` is honoured.
//! - A [`kube::Error`] is converted to an [`ApiError`] before it is shown. kube's own text has
//!   debug output in it, and can quote the content of an object.
//! - An object that is changed or passed on goes through [`JsonApi`]. The types of `k8s-openapi`
//!   are those of the oldest Kubernetes that it supports, and would drop newer fields.
//!
//! Start at [`connect`]. `transport.rs` sends the requests.

mod error;
mod json_api;
mod transport;

use std::sync::Arc;

pub use error::ApiError;
pub use json_api::{DryRun, JsonApi};

use crate::upstream::{Cluster, ConfigError, Upstream};

/// Makes a client for `cluster`, whose default namespace is that of the kubeconfig's context.
pub async fn connect(cluster: &Cluster) -> Result<kube::Client, ConfigError> {
    let upstream = Arc::new(Upstream::new(cluster, transport::TIMEOUT).await?);
    let service = tower::service_fn(move |request| transport::send(upstream.clone(), request));
    Ok(kube::Client::new(service, cluster.default_namespace()))
}
