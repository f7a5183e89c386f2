//! Accepts and serves HTTP connections, for the proxy, the admin port and the webhook alike.
//!
//! Invariants:
//!
//! - A connection with an open request is never timed out, nor closed to make room for another.
//!   A request is open until the body of its reply has ended.
//! - Connections, and the size and time of a request's headers, are all bounded: see `limits.rs`.
//! - At shutdown the listener takes no new connection, and lets open requests finish.
//!
//! Start with [`serve`] in `accept.rs`, and then read `connection.rs`.

mod accept;
mod accept_gate;
mod activity;
mod connection;
mod connection_limit;
mod handler;
mod hangup;
mod intercept;
mod limits;
mod long_url;
mod oversized;
mod socket;
mod tracked;

pub use accept::serve;
pub use accept_gate::AcceptGate;
pub use handler::{Handler, Peer};
pub use hangup::{AbortConnection, Hangup};
pub use limits::{Limits, MAX_HEADERS};
pub use long_url::LongUrlWarning;
pub use socket::bind;
