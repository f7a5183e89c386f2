//! A real etcd and kube-apiserver on loopback, and what it takes to put kube-hush in front of them.
//!
//! Tests, the demo and benchmarks use this crate. Everything panics with the cause
//! when it fails, and nothing outlives the process. `CONTRIBUTING.md` has an overview.

pub mod audit;
pub mod call;
pub mod client;
pub mod control_plane;
pub mod crd;
pub mod crowd;
pub mod encryption;
pub mod estimate;
pub mod fixture;
pub mod forward_proxy;
pub mod hanging;
pub mod identity;
pub mod install;
pub mod metrics;
pub mod operator;
pub mod oracle;
pub mod port;
pub mod process;
pub mod proxy;
pub mod race;
pub mod raw;
pub mod relay;
pub mod server;
pub mod specimen;
pub mod tcp_relay;
pub mod tools;
pub mod wait;
pub mod webhook;
pub mod wire;

pub use audit::{AuditLog, Record};
pub use call::{Call, Reply};
pub use client::{Client, Protocol, Stream};
pub use control_plane::{ControlPlane, Peer, PlaneOptions};
pub use crd::Crd;
pub use fixture::Fixture;
pub use identity::{Authority, KeyPair, Kubeconfig, User};
pub use metrics::Metrics;
pub use operator::Operator;
pub use oracle::assert_same_reply;
pub use port::Port;
pub use process::{Finished, Process, Signal, scratch_dir};
pub use proxy::{Proxy, ProxyBuilder, kube_hush};
pub use relay::Relay;
pub use server::Server;
pub use tcp_relay::TcpRelay;
pub use tools::Tool;
pub use wait::{eventually, eventually_some, next_second, within};
