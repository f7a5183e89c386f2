//! What the supervisor and its worker tell each other, as lines of JSON on a Unix socket.
//!
//! The supervisor sends one [`Handover`] first, and may send [`STOP`] later. The worker sends a
//! [`Notice`] for each thing that the next worker must keep.

use std::{
    ffi::OsString,
    io::{self, Write},
    net::SocketAddr,
    os::unix::net::UnixStream,
};

use serde::{Deserialize, Serialize};

use super::crash::CrashCause;

/// The byte that asks a worker to drain and exit.
pub const STOP: u8 = b'S';

/// All that a worker knows of the workers before it.
#[derive(Default, Serialize, Deserialize)]
pub struct Handover {
    pub(super) last_crash: Option<CrashCause>,
    /// How many workers have crashed so far.
    pub(super) crashes: u64,
    /// The addresses as they were bound, since clients have the port that port 0 turned into.
    pub(super) bound: Vec<(Port, SocketAddr)>,
    /// The cluster that the first worker found.
    pub cluster: Option<PinnedCluster>,
    /// The state directory that `run` chose. JSON can hold any `OsString`, but not any `PathBuf`.
    pub state_dir: Option<OsString>,
}

/// One of a worker's listening ports.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Port {
    /// `--listen`
    Main,
    /// `--admin-listen`
    Admin,
}

/// A kubeconfig context, and the address of the apiserver that it led to.
#[derive(Serialize, Deserialize)]
pub struct PinnedCluster {
    pub context: String,
    pub address: String,
}

/// A message from the worker.
#[derive(Serialize, Deserialize)]
pub enum Notice {
    /// The worker has bound a port that the handover did not have.
    Bound(Port, SocketAddr),
    /// The worker has found the cluster.
    Pinned(PinnedCluster),
    /// The worker has written its kubeconfig, and serves.
    Ready,
}

impl Handover {
    /// The handover for a first worker that is to keep its state in `dir`.
    pub fn with_state_dir(dir: impl Into<OsString>) -> Self {
        Self {
            state_dir: Some(dir.into()),
            ..Self::default()
        }
    }

    /// The address at which an earlier worker bound `port`.
    pub(super) fn address_of(&self, port: Port) -> Option<SocketAddr> {
        let (_, address) = self.bound.iter().find(|(bound, _)| *bound == port)?;
        Some(*address)
    }
}

/// Writes `message` as one line. The few short lines fit in the socket's buffer, so this does not
/// wait for the other side to read.
pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    socket.write_all(&line)
}
