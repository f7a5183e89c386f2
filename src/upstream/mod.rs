//! Reaching the apiserver: kubeconfigs, credentials, connections, forwarding and tunnels.
//!
//! # Invariants
//!
//! - A request is sent a second time only if the apiserver provably did not process it.
//! - A caller that does not have the proxy's identity never gets the proxy's token, nor a
//!   connection that presented the proxy's client certificate.
//! - A caller chooses the path and the query of its request, and never the host.
//! - No error message and no log line holds a token, a password or a key.
//!
//! # Where to start
//!
//! `cluster.rs` finds the apiserver, and [`Upstream`] in `client.rs` sends requests to it. They use
//! these folders, each of which imports only from those below it:
//!
//! | Folder | Its job |
//! |---|---|
//! | `pool/` | Keeps HTTP/2 and HTTP/1.1 connections, and sends a request over one. |
//! | `credentials/` | Keeps the proxy's token, client certificate and trusted CAs up to date. |
//! | `transport/` | Opens a byte stream to a server, directly or through a forward proxy. |
//! | `tls/` | Builds rustls's configuration. |
//! | `kubeconfig/` | Reads and merges kubeconfigs. |

mod client;
mod cluster;
mod config_error;
mod credentials;
mod error;
mod headers;
mod kubeconfig;
mod pool;
mod principal;
mod tls;
mod transport;
mod tunnel;

pub use client::{Sender, Upstream};
pub use cluster::{Cluster, SERVICE_ACCOUNT_DIR};
pub use config_error::ConfigError;
pub use credentials::Credentials;
pub use error::{BodyError, SendError};
pub use headers::{USER_AGENT, is_impersonation_hop_by_hop, is_upgrade, offered_token};
pub use pool::{H2Connection, ReplyBody, ReplyKind, RequestBody};
pub use tunnel::splice;
