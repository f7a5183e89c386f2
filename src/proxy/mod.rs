//! Serving the operator: answering, forwarding, and inspecting what is relayed.

mod body;
mod buffer;
mod caller;
mod forward;
mod handler;
mod inspect;
mod local;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    ledger::{Ledger, Policy},
    telemetry::Telemetry,
    upstream::Upstream,
    watch::Registry,
};

pub use buffer::Budget;

pub struct Proxy {
    /// The token in the kubeconfig that the proxy wrote.
    pub token: String,
    pub policy: Policy,
    pub ledger: Arc<Mutex<Ledger>>,
    pub upstream: Arc<Upstream>,
    pub watches: Arc<Registry>,
    pub telemetry: Arc<Telemetry>,
    pub budget: Budget,
    /// Ends the streams that would never finish by themselves.
    pub shutdown: CancellationToken,
}
