//! Whether a namespace's ResourceQuotas have room for the sidecar.

use serde_json::Value;

use super::{
    Refusal,
    bounds::{CPU, MEMORY, Resource},
    fields::{containers, list, name},
};

type Measure = fn(Resource, &Value) -> Option<f64>;

const KEYS: [(&str, Resource, Measure); 6] = [
    ("cpu", CPU, Resource::request),
    ("requests.cpu", CPU, Resource::request),
    ("limits.cpu", CPU, Resource::limit),
    ("memory", MEMORY, Resource::request),
    ("requests.memory", MEMORY, Resource::request),
    ("limits.memory", MEMORY, Resource::limit),
];

pub fn check(pod: &Value, sidecar: &Value, quotas: &[Value]) -> Result<(), Refusal> {
    for quota in quotas.iter().filter(|quota| applies(quota, pod)) {
        for (key, resource, measure) in KEYS {
            let Some(hard) = resource.amount(&quota["spec"]["hard"][key]) else {
                continue;
            };
            let room = hard
                - resource
                    .amount(&quota["status"]["used"][key])
                    .unwrap_or(0.0);
            // A pod that does not fit now has to wait for the room of the one that it replaces.
            let spare = Some(room - resource.total(pod, measure)).filter(|it| *it >= 0.0);
            // The sidecar's requests would bring the pod into this quota, which then rejects it.
            let is_new_to_it = has_scope(quota, "NotBestEffort")
                && containers(pod).any(|it| measure(resource, it).is_none());
            if is_new_to_it || measure(resource, sidecar).unwrap_or(0.0) > spare.unwrap_or(room) {
                let quota = name(&quota["metadata"]).to_owned();
                return Err(Refusal::OverQuota { quota, key });
            }
        }
    }
    Ok(())
}

/// Each scope's name, and its expression if it has one.
fn scopes(quota: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let plain = list(&quota["spec"]["scopes"])
        .iter()
        .map(|it| (it, &Value::Null));
    let expressions = list(&quota["spec"]["scopeSelector"]["matchExpressions"]).iter();
    plain.chain(expressions.map(|it| (&it["scopeName"], it)))
}

fn has_scope(quota: &Value, wanted: &str) -> bool {
    scopes(quota).any(|(scope, _)| scope == wanted)
}

/// To the pod with the sidecar.
fn applies(quota: &Value, pod: &Value) -> bool {
    let (class, deadline) = (
        &pod["spec"]["priorityClassName"],
        &pod["spec"]["activeDeadlineSeconds"],
    );
    scopes(quota).all(|(scope, expression)| match scope.as_str() {
        Some("NotBestEffort") => true,
        Some("Terminating") => !deadline.is_null(),
        Some("NotTerminating") => deadline.is_null(),
        Some("PriorityClass") => match expression["operator"].as_str() {
            Some("In") => list(&expression["values"]).contains(class),
            Some("NotIn") => !list(&expression["values"]).contains(class),
            Some("DoesNotExist") => class.is_null(),
            _ => !class.is_null(),
        },
        _ => false,
    })
}
