//! Leader election through stretched Leases, in JSON. The cluster tests have protobuf.

mod candidate;
mod elections;
mod model;
mod scenarios;
mod server;
mod sidecar;
mod story;
mod takeovers;
mod world;

use std::time::Duration;

/// client-go's defaults.
const LEASE: Duration = Duration::from_secs(15);
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
