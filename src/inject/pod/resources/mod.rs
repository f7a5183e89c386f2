//! Chooses the sidecar's requests and limits, so that a pod which is admitted without the sidecar
//! is also admitted with it.
//!
//! Invariants:
//!
//! - The defaults move only as far as a LimitRange or the pod's own `resources` require.
//! - An amount that an annotation sets is never changed. If it does not fit, the pod is refused.
//! - Amounts are `f64`, in millicores for CPU and in MiB for memory.
//!
//! Start reading at [`fit`]. `bounds.rs` works out what is allowed, and `choose.rs` picks amounts
//! within that. `quota.rs` only checks the result.

mod amounts;
mod bounds;
mod choose;
mod limit_ranges;
mod quota;

use amounts::Resource;
use choose::{Defaults, Requirements};
pub use quota::check_quotas;
use serde_json::{Value, json};

use super::{
    admission::AdmissionContext,
    annotations::Annotations,
    refusal::{Refusal, UnmetBound},
};

/// What the sidecar needs beside its store: connections, bodies in flight and the memory-backed
/// volumes.
const HEADROOM_MIB: f64 = 64.0;
/// `--max-memory` is not lowered below this.
const MIN_MAX_MEMORY_MIB: f64 = 4.0;
/// In bytes. With less, not even the smallest store fits.
pub const LEAST_MEMORY_LIMIT: f64 = (HEADROOM_MIB + 2.0 * MIN_MAX_MEMORY_MIB) * 1024.0 * 1024.0;
/// With a lower CPU limit, relaying a large list would take minutes.
const ADEQUATE_MILLICORES: f64 = 100.0;

/// The sidecar's requests and limits, fitted to one pod.
pub struct SidecarResources {
    /// The `resources` field of the sidecar's container.
    pub field: Value,
    /// The `--max-memory` to pass, if the proxy's default does not fit the memory limit.
    pub lowered_max_memory_mib: Option<f64>,
}

/// Fits the sidecar into `pod`. `max_memory` is the proxy's `--max-memory`, in bytes.
pub fn fit(
    pod: &Value,
    context: &AdmissionContext,
    annotations: &Annotations,
    max_memory: usize,
) -> Result<SidecarResources, Refusal> {
    limit_ranges::check_other_resources(context)?;
    let pod = limit_ranges::with_default_limits(pod, context);
    // The store is allowed twice `--max-memory` at its peak. This counts halves of a MiB.
    let store_peak_mib = max_memory.div_ceil(512 << 10) as f64;

    let cpu_defaults = Defaults {
        resource: Resource::Cpu,
        request: 10.0,
        limit: 500.0,
        // A quota on CPU limits rejects a pod in which one container has none.
        always_has_limit: Resource::Cpu.is_limited_in_every_container(&pod),
        adequate_limit: ADEQUATE_MILLICORES,
    };
    let memory_defaults = Defaults {
        resource: Resource::Memory,
        request: 16.0,
        limit: store_peak_mib + HEADROOM_MIB,
        always_has_limit: true,
        adequate_limit: store_peak_mib + HEADROOM_MIB,
    };
    let cpu = cpu_defaults.fit(&pod, context, annotations)?;
    let memory = memory_defaults.fit(&pod, context, annotations)?;

    let limit = memory.limit.as_ref();
    let limit_mib = limit.map_or(0.0, |limit| Resource::Memory.in_units(limit));
    Ok(SidecarResources {
        lowered_max_memory_mib: lowered_max_memory(limit_mib, store_peak_mib, annotations)?,
        field: resources_field(cpu, memory),
    })
}

/// The `--max-memory`, in MiB, at which the sidecar fits its memory limit. `None` if it fits as is.
fn lowered_max_memory(
    limit_mib: f64,
    store_peak_mib: f64,
    annotations: &Annotations,
) -> Result<Option<f64>, Refusal> {
    if let Some(text) = annotations.get("memory-limit") {
        // A limit that the user has chosen may go without the headroom.
        if limit_mib < store_peak_mib {
            let expected = format!("expected at least {store_peak_mib}Mi, twice max-memory");
            return Err(Refusal::bad_value("memory-limit", text, expected));
        }
        return Ok(None);
    }
    if limit_mib >= store_peak_mib + HEADROOM_MIB {
        return Ok(None);
    }
    let lowered_mib = ((limit_mib - HEADROOM_MIB) / 2.0).floor();
    if annotations.contains("max-memory") || lowered_mib < MIN_MAX_MEMORY_MIB {
        return Err(Refusal::NoRoom {
            resource: Resource::Memory.name(),
            cause: UnmetBound::TooLittleMemory(Resource::Memory.format(limit_mib)),
        });
    }
    Ok(Some(lowered_mib))
}

fn resources_field(cpu: Requirements, memory: Requirements) -> Value {
    let mut field = json!({"requests": {"cpu": cpu.request.text, "memory": memory.request.text}});
    if let Some(limit) = memory.limit {
        field["limits"]["memory"] = limit.text.into();
    }
    if let Some(limit) = cpu.limit {
        field["limits"]["cpu"] = limit.text.into();
    }
    field
}
