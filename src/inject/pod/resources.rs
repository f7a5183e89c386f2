//! The sidecar's requests and limits.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Refusal, fields::containers, quantity::Quantity};

pub const ANNOTATIONS: [&str; 4] = ["cpu-request", "cpu-limit", "memory-request", "memory-limit"];

/// Added to twice the ledger, for connections, bodies in flight and the memory-backed volumes.
const HEADROOM_MIB: u64 = 64;

pub fn read(
    pod: &Value,
    given: &BTreeMap<String, String>,
    ledger_bytes: usize,
) -> Result<Value, Refusal> {
    let quantity = |name: &'static str| {
        let parse = |text: &String| {
            let expected = "expected a quantity such as 100m or 128Mi";
            Quantity::parse(text).ok_or_else(|| Refusal::bad_value(name, text, expected))
        };
        given.get(name).map(parse).transpose()
    };
    let least = |name, limit: &Quantity, floor: &Quantity, what| match limit.amount < floor.amount {
        true => Err(Refusal::bad_value(
            name,
            &limit.text,
            format!("expected at least {}, {what}", floor.text),
        )),
        false => Ok(()),
    };
    let at_least = |a: Quantity, b: &Quantity| if a.amount < b.amount { b.clone() } else { a };

    let ledger_peak = (ledger_bytes as u64).div_ceil(1 << 19);
    let memory_request = quantity("memory-request")?.unwrap_or(Quantity::mebibytes(16));
    let memory_limit = quantity("memory-limit")?.unwrap_or_else(|| {
        let roomy = Quantity::mebibytes(ledger_peak + HEADROOM_MIB);
        at_least(roomy, &memory_request)
    });
    let peak = Quantity::mebibytes(ledger_peak);
    least("memory-limit", &memory_limit, &peak, "twice max-memory")?;
    least(
        "memory-limit",
        &memory_limit,
        &memory_request,
        "the request",
    )?;
    let cpu_request = quantity("cpu-request")?.unwrap_or(Quantity::millicores(10));
    let mut resources = json!({
        "requests": {"cpu": cpu_request.text, "memory": memory_request.text},
        "limits": {"memory": memory_limit.text},
    });

    // A quota on CPU limits rejects a pod in which one container has none.
    let all_limited = containers(pod).next().is_some()
        && containers(pod).all(|container| !container["resources"]["limits"]["cpu"].is_null());
    let usual = all_limited.then(|| at_least(Quantity::millicores(500), &cpu_request));
    if let Some(cpu_limit) = quantity("cpu-limit")?.or(usual) {
        least("cpu-limit", &cpu_limit, &cpu_request, "the request")?;
        resources["limits"]["cpu"] = cpu_limit.text.into();
    }
    Ok(resources)
}
