//! What a namespace and a pod leave room for, of CPU or of memory.

use serde_json::Value;

use super::fields::{containers, list};
use crate::api::quantity::Quantity;

/// The kubelet's name for it, and how much is one of the units that these amounts are in.
#[derive(Clone, Copy, PartialEq)]
pub struct Resource {
    pub name: &'static str,
    pub suffix: &'static str,
    unit: f64,
}

pub const CPU: Resource = Resource {
    name: "cpu",
    suffix: "m",
    unit: 1e-3,
};
pub const MEMORY: Resource = Resource {
    name: "memory",
    suffix: "Mi",
    unit: (1 << 20) as f64,
};

/// For one more container.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub least_request: f64,
    pub most_request: f64,
    pub most_limit: f64,
    /// Of the limit to the request.
    pub most_ratio: f64,
    pub needs_limit: bool,
}

impl Resource {
    pub fn units(self, quantity: &Quantity) -> f64 {
        // Without the noise of the division, which would be rounded up to a whole unit.
        (quantity.amount / self.unit * 1e6).round() / 1e6
    }

    pub fn amount(self, quantity: &Value) -> Option<f64> {
        Some(self.units(&Quantity::of(quantity)?))
    }

    pub fn limit(self, owner: &Value) -> Option<f64> {
        self.amount(&owner["resources"]["limits"][self.name])
    }

    pub fn request(self, owner: &Value) -> Option<f64> {
        self.amount(&owner["resources"]["requests"][self.name])
            .or(self.limit(owner))
    }

    /// Of what runs at once: the containers or one init container, beside the sidecars.
    pub fn total(self, pod: &Value, of: fn(Self, &Value) -> Option<f64>) -> f64 {
        let amount = |container| of(self, container).unwrap_or(0.0);
        let init = list(&pod["spec"]["initContainers"]).iter();
        let (sidecars, once): (Vec<_>, Vec<_>) =
            init.partition(|it| it["restartPolicy"] == "Always");
        let main = list(&pod["spec"]["containers"]).iter().map(amount).sum();
        sidecars.into_iter().map(amount).sum::<f64>()
            + once.into_iter().map(amount).fold(main, f64::max)
    }

    /// `None` unless every container has one.
    fn each(self, pod: &Value, of: fn(Self, &Value) -> Option<f64>) -> Option<Vec<f64>> {
        let amounts: Option<Vec<_>> = containers(pod).map(|it| of(self, it)).collect();
        amounts.filter(|it| !it.is_empty())
    }

    pub fn is_limited_in_all(self, pod: &Value) -> bool {
        self.each(pod, Self::limit).is_some()
    }
}

impl Bounds {
    pub const NONE: Self = Self {
        least_request: 0.0,
        most_request: f64::INFINITY,
        most_limit: f64::INFINITY,
        most_ratio: f64::INFINITY,
        needs_limit: false,
    };

    pub fn and(self, other: Self) -> Self {
        Self {
            least_request: self.least_request.max(other.least_request),
            most_request: self.most_request.min(other.most_request),
            most_limit: self.most_limit.min(other.most_limit),
            most_ratio: self.most_ratio.min(other.most_ratio),
            needs_limit: self.needs_limit || other.needs_limit,
        }
    }

    /// `item` is one of a LimitRange's `spec.limits`.
    pub fn of_limit_range(item: &Value, resource: Resource, pod: &Value) -> Self {
        let amount = |key: &str| resource.amount(&item[key][resource.name]);
        let ratio = Quantity::of(&item["maxLimitRequestRatio"][resource.name]).map(|it| it.amount);
        let (least_request, taken) = match item["type"].as_str() {
            Some("Container") => (amount("min").unwrap_or(0.0), 0.0),
            Some("Pod") => (0.0, resource.total(pod, Resource::limit)),
            _ => return Self::NONE,
        };
        Self {
            least_request,
            most_limit: amount("max").map_or(f64::INFINITY, |most| most - taken),
            most_ratio: ratio.unwrap_or(f64::INFINITY),
            // A default limit could be below the request.
            needs_limit: ratio.or(amount("max")).or(amount("default")).is_some(),
            ..Self::NONE
        }
    }

    /// From the pod's own `resources`, which all its containers share.
    pub fn of_pod(resource: Resource, pod: &Value) -> Self {
        let spare = |whole: f64, of| (whole - resource.total(pod, of)).max(0.0);
        let most_limit = resource.limit(&pod["spec"]).map(|whole| match resource {
            CPU => whole,
            // The operator must not be killed for what the sidecar takes.
            _ if resource.is_limited_in_all(pod) => spare(whole, Resource::limit),
            _ => whole / 2.0,
        });
        let most_request = resource
            .request(&pod["spec"])
            .map(|it| spare(it, Resource::request));
        Self {
            most_request: most_request.unwrap_or(f64::INFINITY),
            most_limit: most_limit.unwrap_or(f64::INFINITY),
            ..Self::NONE
        }
    }

    /// The tightest LimitRange that admits the pod's own containers, for when the real ones are
    /// unknown. No request above `dearest` is assumed, since that would waste more than it protects.
    pub fn implied_by(resource: Resource, pod: &Value, dearest: f64) -> Self {
        let Some(requests) = resource.each(pod, Resource::request) else {
            return Self::NONE;
        };
        let least_request = requests.iter().copied().fold(dearest, f64::min);
        let Some(limits) = resource.each(pod, Resource::limit) else {
            return Self {
                least_request,
                ..Self::NONE
            };
        };
        let ratios = limits
            .iter()
            .zip(&requests)
            .map(|(limit, request)| limit / request);
        // Admission leaves this where it has filled in a LimitRange's defaults.
        let has_range = !pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"].is_null();
        let lowest = if has_range { 0.0 } else { dearest };
        Self {
            least_request,
            most_limit: limits.iter().copied().fold(lowest, f64::max),
            most_ratio: ratios.fold(1.0, f64::max),
            ..Self::NONE
        }
    }
}
