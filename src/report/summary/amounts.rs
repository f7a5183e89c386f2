//! Requests with their audit bytes, as counts and as rates.

use std::ops::{AddAssign, Sub};

use serde::{Deserialize, Serialize};

use crate::report::{Volume, worth::SECONDS_A_DAY};

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Amount {
    pub requests: u64,
    pub audit_bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Rate {
    pub requests_per_day: f64,
    pub audit_bytes_per_day: f64,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Rates {
    pub saved: Rate,
    pub forwarded: Rate,
    pub own: Rate,
    /// The most of `forwarded` that the flags which are off would answer.
    pub avoidable: Rate,
}

impl Rates {
    /// The amounts are in the order of the fields.
    pub fn over(seconds: f64, amounts: [Amount; 4]) -> Self {
        let days = seconds.max(f64::EPSILON) / SECONDS_A_DAY;
        let [saved, forwarded, own, avoidable] = amounts.map(|amount| Rate {
            requests_per_day: amount.requests as f64 / days,
            audit_bytes_per_day: amount.audit_bytes as f64 / days,
        });
        Self {
            saved,
            forwarded,
            own,
            avoidable,
        }
    }

    pub fn net(&self) -> Rate {
        Rate {
            requests_per_day: self.saved.requests_per_day - self.own.requests_per_day,
            audit_bytes_per_day: self.saved.audit_bytes_per_day - self.own.audit_bytes_per_day,
        }
    }

    /// What the apiserver would get without a proxy.
    pub fn direct(&self) -> Rate {
        let mut all = self.saved;
        all += self.forwarded;
        all
    }
}

impl From<Volume> for Amount {
    fn from(volume: Volume) -> Self {
        Self {
            requests: volume.requests,
            audit_bytes: volume.audit_bytes,
        }
    }
}

// Reports come over the network, so their sums saturate.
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

impl AddAssign for Rate {
    fn add_assign(&mut self, other: Self) {
        self.requests_per_day += other.requests_per_day;
        self.audit_bytes_per_day += other.audit_bytes_per_day;
    }
}

impl AddAssign for Rates {
    fn add_assign(&mut self, other: Self) {
        self.saved += other.saved;
        self.forwarded += other.forwarded;
        self.own += other.own;
        self.avoidable += other.avoidable;
    }
}
