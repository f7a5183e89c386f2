//! What a saving comes to, and whether that is worth a sidecar.

pub const SECONDS_A_DAY: f64 = 86_400.0;
pub const DAYS_A_MONTH: f64 = 30.0;
/// As AWS bills it.
const BYTES_A_GB: f64 = (1u64 << 30) as f64;

/// About a megabyte of audit log.
const LEAST_A_DAY: f64 = 1000.0;
const LEAST_SHARE: f64 = 0.1;

pub fn dollars(bytes: f64, price_per_gb: f64) -> f64 {
    bytes / BYTES_A_GB * price_per_gb
}

/// Both are requests a day. `saved` is net of the proxy's own, and `all` is without a proxy.
pub fn is_worth_a_sidecar(saved: f64, all: f64) -> bool {
    saved >= LEAST_A_DAY.max(LEAST_SHARE * all)
}
