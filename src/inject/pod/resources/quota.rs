//! Checks that a namespace's ResourceQuotas have room for the sidecar.

use serde_json::Value;

use super::amounts::{AmountKind, Resource};
use crate::inject::pod::{
    fields::{containers, list, name},
    refusal::Refusal,
};

/// The keys of a quota's `spec.hard` that the sidecar counts against, and what each one sums.
const KEYS: [(&str, Resource, AmountKind); 6] = [
    ("cpu", Resource::Cpu, AmountKind::Request),
    ("requests.cpu", Resource::Cpu, AmountKind::Request),
    ("limits.cpu", Resource::Cpu, AmountKind::Limit),
    ("memory", Resource::Memory, AmountKind::Request),
    ("requests.memory", Resource::Memory, AmountKind::Request),
    ("limits.memory", Resource::Memory, AmountKind::Limit),
];

/// Refuses `pod`, which does not have the container `sidecar` yet, if that would exceed a quota.
pub fn check_quotas(pod: &Value, sidecar: &Value, quotas: &[Value]) -> Result<(), Refusal> {
    for quota in quotas {
        let scopes = scopes(quota);
        if !scopes.iter().all(|scope| scope.matches_injected(pod)) {
            continue;
        }
        let skips_best_effort = scopes.iter().any(|scope| scope.name == "NotBestEffort");
        for (key, resource, kind) in KEYS {
            let Some(hard) = resource.parse(&quota["spec"]["hard"][key]) else {
                continue;
            };
            let used = resource.parse(&quota["status"]["used"][key]).unwrap_or(0.0);
            let room = room_for_sidecar(hard - used, resource.total(kind, pod));
            let is_too_large = resource.amount(kind, sidecar).unwrap_or(0.0) > room;
            // The sidecar's requests would bring a BestEffort pod into this quota, which then
            // rejects the pod for each container that does not name this amount.
            let lacks_amount = skips_best_effort
                && containers(pod).any(|container| resource.amount(kind, container).is_none());
            if is_too_large || lacks_amount {
                let quota = name(&quota["metadata"]).to_owned();
                return Err(Refusal::OverQuota { quota, key });
            }
        }
    }
    Ok(())
}

fn room_for_sidecar(unused: f64, pod_total: f64) -> f64 {
    if pod_total <= unused {
        unused - pod_total
    } else {
        // Even without the sidecar, the pod has to wait until the pod that it replaces is gone.
        // It then takes that pod's room, and only the sidecar needs more.
        unused
    }
}

/// A condition that a pod must meet for a quota to count it.
struct QuotaScope<'a> {
    name: &'a Value,
    /// The entry of `scopeSelector.matchExpressions`, if the scope is from there.
    expression: Option<&'a Value>,
}

fn scopes(quota: &Value) -> Vec<QuotaScope<'_>> {
    let mut scopes = Vec::new();
    for name in list(&quota["spec"]["scopes"]) {
        scopes.push(QuotaScope {
            name,
            expression: None,
        });
    }
    for expression in list(&quota["spec"]["scopeSelector"]["matchExpressions"]) {
        scopes.push(QuotaScope {
            name: &expression["scopeName"],
            expression: Some(expression),
        });
    }
    scopes
}

impl QuotaScope<'_> {
    /// Whether `pod` will meet the condition once it has the sidecar.
    fn matches_injected(&self, pod: &Value) -> bool {
        let has_deadline = !pod["spec"]["activeDeadlineSeconds"].is_null();
        match self.name.as_str() {
            // The sidecar has requests, so the pod is never BestEffort.
            Some("NotBestEffort") => true,
            Some("Terminating") => has_deadline,
            Some("NotTerminating") => !has_deadline,
            Some("PriorityClass") => self.matches_class(&pod["spec"]["priorityClassName"]),
            _ => false,
        }
    }

    fn matches_class(&self, class: &Value) -> bool {
        let Some(expression) = self.expression else {
            return !class.is_null();
        };
        match expression["operator"].as_str() {
            Some("In") => list(&expression["values"]).contains(class),
            Some("NotIn") => !list(&expression["values"]).contains(class),
            Some("DoesNotExist") => class.is_null(),
            // The operator `Exists`.
            _ => !class.is_null(),
        }
    }
}
