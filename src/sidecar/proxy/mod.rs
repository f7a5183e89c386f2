//! Serves the operator: answers a request locally if the engine says so, and otherwise forwards it.
//!
//! Start with `handler.rs`, which is the path of every request from top to bottom.
//!
//! | Step | Files |
//! |---|---|
//! | Read the body, and identify the caller | `buffer.rs`, `caller.rs` |
//! | Answer locally, or join a stream | `local.rs`, `watch_reuse/` |
//! | Forward | `forward.rs`, `rewrite.rs`, `compression.rs` |
//! | Send the reply's body | `body.rs`, `relay.rs`, `inspect.rs`; for watches `thinning/`, `websocket.rs` |
//! | Fail when the apiserver can't be reached | `failure.rs`, `outage.rs` |
//!
//! Invariants:
//!
//! - The engine decides which requests are answered locally. This folder moves the bytes.
//! - The engine sees a reply, and each chunk of a list or a watch, before the caller does. So the
//!   operator never knows of a change that the engine has yet to hear of.
//! - The engine learns the outcome of every forward, even if the caller disconnects.
//! - A full memory budget never fails a request. The request is forwarded unexamined instead.

mod body;
mod buffer;
mod caller;
mod compression;
mod failure;
mod forward;
mod handler;
mod inspect;
mod local;
mod outage;
mod relay;
mod rewrite;
mod thinning;
mod watch_reuse;
mod websocket;

use std::{sync::Arc, time::Duration};

pub use outage::Outage;
pub use thinning::Markers;
use tokio_util::sync::CancellationToken;
pub use watch_reuse::ParkedStreams;

use crate::{
    pki::HandedOut,
    sidecar::{driver::Driver, telemetry::Telemetry},
    upstream::Upstream,
};

/// The handler of the operator's requests, with the state that they all share.
pub struct Proxy {
    /// The token in the kubeconfig that the proxy wrote.
    pub token: String,
    /// In a pod, the service-account tokens that the operator has been given.
    pub handed_out: Option<Arc<HandedOut>>,
    /// How long a replaced token counts as the proxy's own after the apiserver last accepted it.
    pub verify_interval: Duration,
    /// Tells a restarted proxy which watches have had events held.
    pub markers: Arc<Markers>,
    /// The engine, behind the driver through which every call to it goes.
    pub engine: Arc<Driver>,
    /// The upstream watches that the operator's renewals can join.
    pub streams: Arc<ParkedStreams>,
    /// The connections to the apiserver.
    pub upstream: Arc<Upstream>,
    /// Refuses connections while the apiserver can't be reached.
    pub outage: Outage,
    /// Counts requests for the metrics and the report.
    pub telemetry: Arc<Telemetry>,
    /// Cancelled at shutdown, to end the replies that would never finish by themselves.
    pub shutdown: CancellationToken,
}
