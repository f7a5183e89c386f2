//! A limit on the CPU time that goes to comparing bodies, since each comparison takes two parses.

use std::time::Instant;

/// How many bytes may be compared in one burst.
const BURST_BYTES: f64 = (4 << 20) as f64;
/// How many bytes may be compared each second after that. It takes about a thousandth of a core.
const BYTES_PER_SECOND: f64 = (64 << 10) as f64;

/// A token bucket of bytes that may be compared.
pub struct ComparisonBudget {
    available_bytes: f64,
    refilled_at: Instant,
}

impl ComparisonBudget {
    /// Makes a full bucket.
    pub fn new(now: Instant) -> Self {
        Self {
            available_bytes: BURST_BYTES,
            refilled_at: now,
        }
    }

    /// Takes `bytes` out of the bucket if it has that many, and says whether it did.
    pub fn try_spend(&mut self, bytes: usize, now: Instant) -> bool {
        let refill = (now - self.refilled_at).as_secs_f64() * BYTES_PER_SECOND;
        self.available_bytes = BURST_BYTES.min(self.available_bytes + refill);
        self.refilled_at = now;
        if self.available_bytes < bytes as f64 {
            return false;
        }
        self.available_bytes -= bytes as f64;
        true
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_spent_budget_refills_with_time_up_to_one_burst() {
        let start = Instant::now();
        let after = |seconds| start + Duration::from_secs(seconds);
        let mut budget = ComparisonBudget::new(start);
        assert!(budget.try_spend(4 << 20, start));
        assert!(!budget.try_spend(128 << 10, after(1)));
        assert!(budget.try_spend(128 << 10, after(2)));
        assert!(!budget.try_spend((4 << 20) + 1, after(1000)));
    }
}
