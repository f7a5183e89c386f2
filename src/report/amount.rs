//! The unit in which everything is counted: requests, and their bytes of audit log.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};

/// A number of requests, and the estimated size of their audit records.
///
/// `+=` and `-` saturate, because a report that came over the network can hold any number.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Amount {
    pub requests: u64,
    pub audit_bytes: u64,
}

impl Amount {
    /// Counts one more request, whose audit records take `audit_bytes`.
    pub fn add_request(&mut self, audit_bytes: u64) {
        self.requests += 1;
        self.audit_bytes += audit_bytes;
    }
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.requests = self.requests.saturating_add(other.requests);
        self.audit_bytes = self.audit_bytes.saturating_add(other.audit_bytes);
    }
}

impl Sub for Amount {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            requests: self.requests.saturating_sub(other.requests),
            audit_bytes: self.audit_bytes.saturating_sub(other.audit_bytes),
        }
    }
}
