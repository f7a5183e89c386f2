//! What the patch knows of the command line of `kube-hush proxy`.
//!
//! `cli` defines that command line and imports this module, so it passes the parser in as a value.

use std::net::SocketAddr;

/// The proxy's command line. Each of its flags is also an annotation.
#[derive(Clone)]
pub struct ProxyCommand {
    /// The long name of each flag, without the dashes.
    pub flags: Vec<String>,
    /// Parses arguments as the proxy will.
    pub check: fn(&[String]) -> Result<CheckedFlags, ProxyFlagsError>,
}

/// The parsed values of the flags that the rest of the pod depends on.
pub struct CheckedFlags {
    /// Where the proxy listens for the operator.
    pub listen: SocketAddr,
    /// Where the proxy serves metrics and probes.
    pub admin_listen: SocketAddr,
    /// `--max-memory`, in bytes.
    pub max_memory: usize,
}

/// Why the proxy would not run as a sidecar with some arguments.
#[derive(Debug, thiserror::Error)]
pub enum ProxyFlagsError {
    /// The parser rejects them. `message` is its reason, on one line.
    #[error("{message}")]
    Rejected { message: String },
    /// `--listen` or `--admin-listen` has no value.
    #[error("a sidecar needs both of its addresses")]
    MissingAddress,
}
