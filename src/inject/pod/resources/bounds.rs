//! Works out how much CPU or memory a pod and its namespace allow for one more container.

use serde_json::Value;

use super::amounts::{AmountKind, Resource};
use crate::{api::quantity::Quantity, inject::pod::refusal::UnmetBound};

/// The bounds on the sidecar's request and limit for one resource. A maximum may be infinite.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub min_request: f64,
    pub max_request: f64,
    pub max_limit: f64,
    /// The highest ratio of the limit to the request.
    pub max_ratio: f64,
    /// Whether the sidecar must name a limit.
    pub needs_limit: bool,
}

impl Bounds {
    const UNBOUNDED: Self = Self {
        min_request: 0.0,
        max_request: f64::INFINITY,
        max_limit: f64::INFINITY,
        max_ratio: f64::INFINITY,
        needs_limit: false,
    };

    /// The bounds that allow only what both `self` and `other` allow.
    pub fn intersect(self, other: Self) -> Self {
        Self {
            min_request: self.min_request.max(other.min_request),
            max_request: self.max_request.min(other.max_request),
            max_limit: self.max_limit.min(other.max_limit),
            max_ratio: self.max_ratio.min(other.max_ratio),
            needs_limit: self.needs_limit || other.needs_limit,
        }
    }

    /// The bounds from `item`, which is one of a LimitRange's `spec.limits`.
    pub fn from_limit_range(item: &Value, resource: Resource, pod: &Value) -> Self {
        let amount = |key: &str| resource.parse(&item[key][resource.name()]);
        let max = amount("max");
        let ratio = Quantity::of(&item["maxLimitRequestRatio"][resource.name()]);
        let mut bounds = Self {
            max_limit: max.unwrap_or(f64::INFINITY),
            // Without a limit of its own the sidecar would get the default, which could be below
            // its request.
            needs_limit: ratio.is_some() || max.is_some() || amount("default").is_some(),
            max_ratio: ratio.map_or(f64::INFINITY, |ratio| ratio.amount),
            ..Self::UNBOUNDED
        };
        match item["type"].as_str() {
            Some("Container") => bounds.min_request = amount("min").unwrap_or(0.0),
            // The maximum is for all the pod's containers together.
            Some("Pod") => bounds.max_limit -= resource.total(AmountKind::Limit, pod),
            _ => return Self::UNBOUNDED,
        }
        bounds
    }

    /// The bounds from the pod's `spec.resources`, which all its containers share.
    pub fn from_pod_resources(resource: Resource, pod: &Value) -> Self {
        let unused = |kind, of_pod: f64| (of_pod - resource.total(kind, pod)).max(0.0);
        let mut bounds = Self::UNBOUNDED;
        if let Some(request) = resource.amount(AmountKind::Request, &pod["spec"]) {
            bounds.max_request = unused(AmountKind::Request, request);
        }
        if let Some(limit) = resource.amount(AmountKind::Limit, &pod["spec"]) {
            bounds.max_limit = match resource {
                Resource::Cpu => limit,
                // The operator must not be killed for the memory that the sidecar takes.
                Resource::Memory if resource.is_limited_in_every_container(pod) => {
                    unused(AmountKind::Limit, limit)
                }
                Resource::Memory => limit / 2.0,
            };
        }
        bounds
    }

    /// A guess for when the namespace's LimitRanges are unknown: the tightest LimitRange that
    /// admits the pod's own containers.
    ///
    /// No minimum request above `adequate_limit` is assumed, since that would waste more than it
    /// protects. No maximum limit below it is assumed without a sign that a LimitRange exists.
    pub fn guess_from_containers(resource: Resource, pod: &Value, adequate_limit: f64) -> Self {
        let mut bounds = Self::UNBOUNDED;
        let Some(requests) = resource.of_every_container(AmountKind::Request, pod) else {
            return bounds;
        };
        bounds.min_request = requests.iter().copied().fold(adequate_limit, f64::min);

        let Some(limits) = resource.of_every_container(AmountKind::Limit, pod) else {
            return bounds;
        };
        bounds.max_limit = limits.iter().copied().fold(0.0, f64::max);
        // Admission leaves this annotation where it has filled in a LimitRange's defaults.
        if pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"].is_null() {
            bounds.max_limit = bounds.max_limit.max(adequate_limit);
        }
        bounds.max_ratio = limits
            .iter()
            .zip(&requests)
            .map(|(limit, request)| limit / request)
            .fold(1.0, f64::max);
        bounds
    }

    /// Checks a request and a limit against these bounds.
    pub fn check(
        self,
        resource: Resource,
        request: f64,
        limit: Option<f64>,
    ) -> Result<(), UnmetBound> {
        if request < self.min_request {
            return Err(UnmetBound::MinRequest(resource.format(self.min_request)));
        }
        if request > self.max_request {
            return Err(UnmetBound::MaxRequest(resource.format(self.max_request)));
        }
        let Some(limit) = limit else {
            return Ok(());
        };
        // A limit that had to go below the request, or below one unit, is of no use.
        if limit > self.max_limit || limit < request.max(1.0) {
            let highest = self.max_limit.min(limit);
            return Err(UnmetBound::MaxLimit(resource.format(highest)));
        }
        if limit / request > self.max_ratio {
            return Err(UnmetBound::MaxRatio(self.max_ratio));
        }
        Ok(())
    }
}
