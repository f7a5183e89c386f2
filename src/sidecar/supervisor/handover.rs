//! What one life of the process tells the next. It travels in the environment, so it holds no secret.

use std::{env, ffi::OsString, fmt, net::SocketAddr, process};

use serde::{Deserialize, Serialize};

const VARIABLE: &str = "KUBE_HUSH_HANDOVER";

#[derive(Default, Serialize, Deserialize)]
pub struct Handover {
    /// Children inherit the variable, and it is not meant for them.
    pid: u32,
    pub(super) crash: Option<Crash>,
    /// As bound, since clients have the port that port 0 turned into.
    pub listen: Option<SocketAddr>,
    pub admin: Option<SocketAddr>,
    pub upstream: Option<Pinned>,
    /// The temporary directory of `run`.
    pub scratch: Option<OsString>,
    pub child: Option<ChildState>,
}

/// The cluster that the first life found.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pinned {
    pub context: String,
    pub address: String,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum ChildState {
    Running { pid: i32 },
    Ended { code: u8 },
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Crash {
    pub cause: Cause,
    pub count: u64,
    /// How many lives in a row have ended as soon as they began.
    pub short_lives: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Cause {
    Panic,
    Abort,
    Hang,
}

impl Handover {
    /// Empty in the first life.
    pub(super) fn receive() -> Self {
        let pid = process::id();
        let text = env::var(VARIABLE).unwrap_or_default();
        match serde_json::from_str::<Self>(&text) {
            Ok(received) if received.pid == pid => received,
            _ => Self {
                pid,
                ..Self::default()
            },
        }
    }

    pub(super) fn variable(&self) -> Option<(&'static str, String)> {
        Some((VARIABLE, serde_json::to_string(self).ok()?))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Panic => "a panic",
            Self::Abort => "an abort",
            Self::Hang => "a hang",
        })
    }
}
