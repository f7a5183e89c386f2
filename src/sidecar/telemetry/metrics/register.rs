//! Making a metric and adding it to a registry, in one call.

use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result, core::Collector};

/// Adds `metric` to `registry`, and returns a handle that shares its values.
pub fn register<M: Collector + Clone + 'static>(registry: &Registry, metric: M) -> Result<M> {
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}

/// Registers a gauge without labels.
pub fn register_gauge(registry: &Registry, name: &str, help: &str) -> Result<IntGauge> {
    register(registry, IntGauge::new(name, help)?)
}

/// Registers a counter without labels.
pub fn register_counter(registry: &Registry, name: &str, help: &str) -> Result<IntCounter> {
    register(registry, IntCounter::new(name, help)?)
}

/// Registers a counter with `labels`. It has no series until their values are given.
pub fn register_counters(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> Result<IntCounterVec> {
    register(registry, IntCounterVec::new(Opts::new(name, help), labels)?)
}
