//! Requests and their audit bytes for each day.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

use crate::report::{amount::Amount, worth::SECONDS_A_DAY};

/// An [`Amount`] for each day.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Rate {
    pub requests_per_day: f64,
    pub audit_bytes_per_day: f64,
}

/// A rate for each thing that can become of a request.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Rates {
    pub saved: Rate,
    pub forwarded: Rate,
    pub own: Rate,
    /// The most of `forwarded` that the flags which are off would answer.
    pub avoidable: Rate,
}

impl Rate {
    /// The rate at which `amount` was counted in `seconds`.
    pub fn of(amount: Amount, seconds: f64) -> Self {
        // Dividing by zero would give a number that JSON cannot hold.
        let days = seconds.max(f64::EPSILON) / SECONDS_A_DAY;
        Self {
            requests_per_day: amount.requests as f64 / days,
            audit_bytes_per_day: amount.audit_bytes as f64 / days,
        }
    }
}

impl Rates {
    /// What the apiserver is spared: the local answers less the own requests. It can be negative.
    pub fn net(&self) -> Rate {
        Rate {
            requests_per_day: self.saved.requests_per_day - self.own.requests_per_day,
            audit_bytes_per_day: self.saved.audit_bytes_per_day - self.own.audit_bytes_per_day,
        }
    }

    /// What the apiserver would get without a proxy.
    pub fn without_proxy(&self) -> Rate {
        let mut all = self.saved;
        all += self.forwarded;
        all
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
