//! What a saving is worth in dollars, and whether it justifies a sidecar.
//!
//! `kube-hush report` and `kube-hush estimate` both use these rules, so that they agree.

/// The length of a day, for daily rates.
pub const SECONDS_A_DAY: f64 = 86_400.0;
const DAYS_A_MONTH: f64 = 30.0;
/// AWS bills 2^30 bytes as one GB.
const BYTES_A_GB: f64 = (1u64 << 30) as f64;

/// A sidecar must save this many requests a day, which is about a megabyte of audit log.
const MIN_SAVED_A_DAY: f64 = 1000.0;
/// A sidecar must also save this share of all requests.
const MIN_SAVED_SHARE: f64 = 0.1;

/// The price of `bytes` of audit log.
pub fn dollars(bytes: f64, price_per_gb: f64) -> f64 {
    bytes / BYTES_A_GB * price_per_gb
}

/// The price of a month of audit log that grows by `bytes_a_day`.
pub fn dollars_a_month(bytes_a_day: f64, price_per_gb: f64) -> f64 {
    dollars(bytes_a_day * DAYS_A_MONTH, price_per_gb)
}

/// Whether a sidecar pays for itself. Both arguments are requests a day.
///
/// `saved` is the local answers less the proxy's own requests. `all` is what the apiserver would
/// get without a proxy.
pub fn is_worth_a_sidecar(saved: f64, all: f64) -> bool {
    saved >= MIN_SAVED_A_DAY.max(MIN_SAVED_SHARE * all)
}
