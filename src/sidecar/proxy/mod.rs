//! Serving the operator: answering, forwarding, and inspecting what is relayed.

mod body;
mod buffer;
mod caller;
mod coalesce;
mod forward;
mod handler;
mod inspect;
mod local;
mod outage;
mod renew;
mod rewrite;
mod serve;
mod websocket;

use std::{sync::Arc, time::Duration};

pub use outage::Outage;
pub use renew::Streams;
use tokio_util::sync::CancellationToken;

use crate::{
    api::resource::ResourcePattern,
    pki::HandedOut,
    sidecar::{driver::Driver, telemetry::Telemetry},
    upstream::Upstream,
};

pub struct Proxy {
    /// The token in the kubeconfig that the proxy wrote.
    pub token: String,
    /// In a pod, the service-account tokens that the operator has been given.
    pub handed_out: Option<Arc<HandedOut>>,
    /// How long a replaced token counts as the proxy's own after the apiserver last accepted it.
    pub verify_interval: Duration,
    /// The window for each resource whose relayed events are thinned.
    pub coalesce: Vec<(ResourcePattern, Duration)>,
    pub engine: Arc<Driver>,
    pub streams: Arc<Streams>,
    pub upstream: Arc<Upstream>,
    pub outage: Outage,
    pub telemetry: Arc<Telemetry>,
    /// Ends the streams that would never finish by themselves.
    pub shutdown: CancellationToken,
}
