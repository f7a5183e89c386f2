//! The sidecar's requests and limits: the usual ones, moved as far as its surroundings require.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Refusal, Surroundings,
    bounds::{Bounds, CPU, MEMORY, Resource},
    fields::{containers_mut, list},
};
use crate::api::quantity::Quantity;

pub const ANNOTATIONS: [&str; 4] = ["cpu-request", "cpu-limit", "memory-request", "memory-limit"];

/// Added to twice the ledger, for connections, bodies in flight and the memory-backed volumes.
const HEADROOM_MIB: f64 = 64.0;
const SMALLEST_LEDGER_MIB: f64 = 4.0;
/// With less, relaying a large list would take minutes.
const LEAST_MILLICORES: f64 = 100.0;

pub struct Resources {
    pub field: Value,
    /// In MiB, if the usual `max-memory` does not fit the limit.
    pub smaller_ledger: Option<f64>,
}

/// What the sidecar would like of one resource, in that resource's units.
struct Wish {
    resource: Resource,
    annotations: [&'static str; 2],
    request: f64,
    limit: f64,
    is_limited: bool,
    /// A ratio lowers the limit no further, and a guess raises the request no further.
    modest_limit: f64,
}

struct Share {
    request: Quantity,
    limit: Option<Quantity>,
}

pub fn read(
    pod: &Value,
    around: &Surroundings,
    given: &BTreeMap<String, String>,
    ledger_bytes: usize,
) -> Result<Resources, Refusal> {
    check_other_resources(around)?;
    let pod = &with_default_limits(pod.clone(), around);
    let ledger_peak = ledger_bytes.div_ceil(1 << 19) as f64;
    let cpu = Wish {
        resource: CPU,
        annotations: ["cpu-request", "cpu-limit"],
        request: 10.0,
        limit: 500.0,
        // A quota on CPU limits rejects a pod in which one container has none.
        is_limited: CPU.is_limited_in_all(pod),
        modest_limit: LEAST_MILLICORES,
    };
    let memory = Wish {
        resource: MEMORY,
        annotations: ["memory-request", "memory-limit"],
        request: 16.0,
        limit: ledger_peak + HEADROOM_MIB,
        is_limited: true,
        modest_limit: ledger_peak + HEADROOM_MIB,
    };
    let (cpu, memory) = (
        cpu.fit(pod, around, given)?,
        memory.fit(pod, around, given)?,
    );
    let limit = memory.limit.as_ref().map_or(0.0, |it| MEMORY.units(it));
    let ledger = ((limit - HEADROOM_MIB) / 2.0).floor();
    let smaller_ledger = match given.get("memory-limit") {
        Some(text) if limit < ledger_peak => {
            let expected = format!("expected at least {ledger_peak}Mi, twice max-memory");
            return Err(Refusal::bad_value("memory-limit", text, expected));
        }
        None if limit < ledger_peak + HEADROOM_MIB => {
            if given.contains_key("max-memory") || ledger < SMALLEST_LEDGER_MIB {
                let cause = format!("its limit could be only {}Mi", limit.max(0.0));
                return Err(no_room(MEMORY, cause));
            }
            Some(ledger)
        }
        _ => None,
    };
    let mut field = json!({"requests": {"cpu": cpu.request.text, "memory": memory.request.text}});
    for (name, limit) in [("memory", memory.limit), ("cpu", cpu.limit)] {
        if let Some(limit) = limit {
            field["limits"][name] = limit.text.into();
        }
    }
    Ok(Resources {
        field,
        smaller_ledger,
    })
}

impl Wish {
    fn fit(
        &self,
        pod: &Value,
        around: &Surroundings,
        given: &BTreeMap<String, String>,
    ) -> Result<Share, Refusal> {
        let resource = self.resource;
        let [chosen_request, chosen_limit] = self.annotations.map(|name| chosen(given, name));
        let (chosen_request, chosen_limit) = (chosen_request?, chosen_limit?);
        let units = |quantity: &Option<Quantity>| quantity.as_ref().map(|it| resource.units(it));
        let ranges = limits(around).map(|item| Bounds::of_limit_range(item, resource, pod));
        let known = ranges.fold(Bounds::of_pod(resource, pod), Bounds::and);
        let bounds = match around.limit_ranges {
            Some(_) => known,
            None => known.and(Bounds::implied_by(resource, pod, self.modest_limit)),
        };

        let usual = units(&chosen_request).unwrap_or(self.request.max(bounds.least_request).ceil());
        let limit = units(&chosen_limit).or((self.is_limited || bounds.needs_limit).then(|| {
            let proportionate = (usual * bounds.most_ratio).max(self.modest_limit);
            let limit = self
                .limit
                .min(proportionate)
                .max(usual)
                .min(bounds.most_limit)
                .floor();
            limit.max(units(&chosen_request).unwrap_or(0.0).ceil())
        }));
        let request = units(&chosen_request).unwrap_or_else(|| {
            let raised = usual.max((limit.unwrap_or(0.0) / bounds.most_ratio).ceil());
            let most = limit
                .filter(|_| chosen_limit.is_none())
                .unwrap_or(f64::INFINITY);
            raised.min(most).min(bounds.most_request).floor()
        });

        let show = |amount: f64| format!("{}{}", amount.max(0.0), resource.suffix);
        if let Some(limit) = chosen_limit
            .as_ref()
            .filter(|it| resource.units(it) < request)
        {
            let expected = format!("expected at least {}, the request", show(request));
            return Err(Refusal::bad_value(
                self.annotations[1],
                &limit.text,
                expected,
            ));
        }
        if let Some(cause) = violation(known, request, limit, show) {
            return Err(no_room(resource, cause));
        }
        let quantity = |amount| {
            Quantity::parse(&show(amount)).ok_or(no_room(resource, "no amount fits".into()))
        };
        Ok(Share {
            request: chosen_request.map_or_else(|| quantity(request), Ok)?,
            limit: chosen_limit.map(Ok).or(limit.map(quantity)).transpose()?,
        })
    }
}

fn violation(
    bounds: Bounds,
    request: f64,
    limit: Option<f64>,
    show: impl Fn(f64) -> String,
) -> Option<String> {
    Some(match limit {
        _ if request < bounds.least_request => format!(
            "its request must be at least {}",
            show(bounds.least_request)
        ),
        _ if request > bounds.most_request => {
            format!("its request may be at most {}", show(bounds.most_request))
        }
        Some(limit) if limit > bounds.most_limit || limit < request.max(1.0) => {
            format!(
                "its limit may be at most {}",
                show(bounds.most_limit.min(limit))
            )
        }
        Some(limit) if limit / request > bounds.most_ratio => {
            format!(
                "its limit may be at most {} times its request",
                bounds.most_ratio
            )
        }
        _ => return None,
    })
}

/// As admission will fill them in, if it has not yet.
fn with_default_limits(mut pod: Value, around: &Surroundings) -> Value {
    for item in limits(around).filter(|item| item["type"] == "Container") {
        for resource in [CPU, MEMORY] {
            let default = item["default"]
                .get(resource.name)
                .or(item["max"].get(resource.name));
            for container in containers_mut(&mut pod)
                .filter(|it| default.is_some() && resource.limit(it).is_none())
            {
                json_patch::merge(
                    container,
                    &json!({"resources": {"limits": {resource.name: default}}}),
                );
            }
        }
    }
    pod
}

/// The sidecar asks for no other resource, and gets a LimitRange's defaults for those.
fn check_other_resources(around: &Surroundings) -> Result<(), Refusal> {
    for item in limits(around) {
        let keys = |field: &str| item[field].as_object().into_iter().flat_map(|it| it.keys());
        let is_unmet = |name: &&String| match item["type"].as_str() {
            _ if [CPU.name, MEMORY.name].contains(&name.as_str()) => false,
            Some("Container") => item["default"][name].is_null() && item["max"][name].is_null(),
            kind => kind == Some("Pod"),
        };
        if let Some(name) = keys("maxLimitRequestRatio")
            .chain(keys("max"))
            .find(is_unmet)
        {
            return Err(Refusal::OtherResource(name.clone()));
        }
    }
    Ok(())
}

fn limits(around: &Surroundings) -> impl Iterator<Item = &Value> {
    let ranges = around.limit_ranges.iter().flatten();
    ranges.flat_map(|range| list(&range["spec"]["limits"]))
}

fn chosen(
    given: &BTreeMap<String, String>,
    name: &'static str,
) -> Result<Option<Quantity>, Refusal> {
    let parse = |text: &String| {
        let expected = "expected a quantity such as 100m or 128Mi";
        Quantity::parse(text).ok_or_else(|| Refusal::bad_value(name, text, expected))
    };
    given.get(name).map(parse).transpose()
}

fn no_room(resource: Resource, cause: String) -> Refusal {
    Refusal::NoRoom {
        resource: resource.name,
        cause,
    }
}
