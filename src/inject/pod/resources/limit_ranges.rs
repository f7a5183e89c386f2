//! What a namespace's LimitRanges do to a pod, apart from bounding the sidecar's CPU and memory.

use serde_json::{Value, json};

use super::amounts::{AmountKind, Resource};
use crate::inject::pod::{
    admission::AdmissionContext,
    fields::{containers_mut, keys, list},
    refusal::Refusal,
};

/// The items in `spec.limits` of all the namespace's known LimitRanges.
pub fn items(context: &AdmissionContext) -> impl Iterator<Item = &Value> {
    let ranges = context.limit_ranges.iter().flatten();
    ranges.flat_map(|range| list(&range["spec"]["limits"]))
}

/// Returns `pod` with the default limits that admission will fill in, if it has not yet.
pub fn with_default_limits(pod: &Value, context: &AdmissionContext) -> Value {
    let mut pod = pod.clone();
    for item in items(context).filter(|item| item["type"] == "Container") {
        for resource in Resource::ALL {
            let name = resource.name();
            // A LimitRange without a default uses its maximum.
            let Some(default) = item["default"].get(name).or(item["max"].get(name)) else {
                continue;
            };
            for container in containers_mut(&mut pod) {
                if resource.amount(AmountKind::Limit, container).is_none() {
                    let limit = json!({"resources": {"limits": {name: default}}});
                    json_patch::merge(container, &limit);
                }
            }
        }
    }
    pod
}

/// Refuses a namespace whose bounds on a resource other than CPU and memory the sidecar may break.
///
/// The sidecar asks for no such resource, so it gets only a LimitRange's defaults for them.
pub fn check_other_resources(context: &AdmissionContext) -> Result<(), Refusal> {
    for item in items(context) {
        for name in keys(&item["maxLimitRequestRatio"]).chain(keys(&item["max"])) {
            if Resource::ALL.iter().any(|resource| resource.name() == name) {
                continue;
            }
            let may_be_broken = match item["type"].as_str() {
                Some("Container") => item["default"][name].is_null() && item["max"][name].is_null(),
                Some("Pod") => true,
                _ => false,
            };
            if may_be_broken {
                return Err(Refusal::OtherResource(name.to_owned()));
            }
        }
    }
    Ok(())
}
