//! Picks the sidecar's request and limit for one resource.

use serde_json::Value;

use super::{
    amounts::{AmountKind, Resource},
    bounds::Bounds,
    limit_ranges,
};
use crate::{
    api::quantity::Quantity,
    inject::pod::{
        admission::AdmissionContext,
        annotations::Annotations,
        refusal::{Refusal, UnmetBound},
    },
};

/// What the sidecar gets of one resource if nothing bounds it.
pub struct Defaults {
    pub resource: Resource,
    pub request: f64,
    pub limit: f64,
    /// Whether the sidecar gets a limit even if no LimitRange calls for one.
    pub always_has_limit: bool,
    /// The limit at which the sidecar still works well. To meet a ratio, the limit is lowered this
    /// far, and after that the request is raised.
    pub adequate_limit: f64,
}

/// The sidecar's request and limit for one resource.
pub struct Requirements {
    pub request: Quantity,
    pub limit: Option<Quantity>,
}

/// The amounts that the pod's annotations set for one resource.
#[derive(Clone, Copy)]
struct Annotated {
    request: Option<f64>,
    limit: Option<f64>,
}

impl Defaults {
    /// Applies the annotations, and moves the other amounts into the bounds of the pod and its
    /// namespace.
    pub fn fit(
        &self,
        pod: &Value,
        context: &AdmissionContext,
        annotations: &Annotations,
    ) -> Result<Requirements, Refusal> {
        let resource = self.resource;
        let annotated_request = self.read_annotation(annotations, AmountKind::Request)?;
        let annotated_limit = self.read_annotation(annotations, AmountKind::Limit)?;
        let in_units = |quantity| resource.in_units(quantity);
        let annotated = Annotated {
            request: annotated_request.as_ref().map(in_units),
            limit: annotated_limit.as_ref().map(in_units),
        };

        let known_bounds = self.known_bounds(pod, context);
        let mut bounds = known_bounds;
        if context.limit_ranges.is_none() {
            let guess = Bounds::guess_from_containers(resource, pod, self.adequate_limit);
            bounds = bounds.intersect(guess);
        }
        let limit = self.choose_limit(annotated, bounds);
        let request = self.choose_request(annotated, bounds, limit);

        if let Some(limit) = &annotated_limit
            && resource.in_units(limit) < request
        {
            let name = resource.annotation(AmountKind::Limit);
            let request = resource.format(request);
            let expected = format!("expected at least {request}, the request");
            return Err(Refusal::bad_value(name, &limit.text, expected));
        }
        // The guess has guided the choice, but only a known bound can refuse the pod.
        known_bounds
            .check(resource, request, limit)
            .map_err(|cause| self.no_room(cause))?;

        // An annotation's quantity keeps its spelling.
        let request = match annotated_request {
            Some(quantity) => quantity,
            None => self.to_quantity(request)?,
        };
        let limit = match (annotated_limit, limit) {
            (Some(quantity), _) => Some(quantity),
            (None, Some(amount)) => Some(self.to_quantity(amount)?),
            (None, None) => None,
        };
        Ok(Requirements { request, limit })
    }

    fn known_bounds(&self, pod: &Value, context: &AdmissionContext) -> Bounds {
        let mut bounds = Bounds::from_pod_resources(self.resource, pod);
        for item in limit_ranges::items(context) {
            bounds = bounds.intersect(Bounds::from_limit_range(item, self.resource, pod));
        }
        bounds
    }

    /// The request before any limit is taken into account.
    fn initial_request(&self, annotated: Annotated, bounds: Bounds) -> f64 {
        match annotated.request {
            Some(request) => request,
            None => self.request.max(bounds.min_request).ceil(),
        }
    }

    fn choose_limit(&self, annotated: Annotated, bounds: Bounds) -> Option<f64> {
        if let Some(limit) = annotated.limit {
            return Some(limit);
        }
        if !self.always_has_limit && !bounds.needs_limit {
            return None;
        }
        let request = self.initial_request(annotated, bounds);
        let lowered_for_ratio = (request * bounds.max_ratio).max(self.adequate_limit);
        let preferred = self.limit.min(lowered_for_ratio).max(request);
        // The bound is negative if the pod's own containers already exceed a maximum.
        let limit = preferred.min(bounds.max_limit).floor().max(0.0);
        match annotated.request {
            // An annotated request cannot be lowered to the limit, so the limit must cover it.
            Some(request) => Some(limit.max(request.ceil())),
            None => Some(limit),
        }
    }

    fn choose_request(&self, annotated: Annotated, bounds: Bounds, limit: Option<f64>) -> f64 {
        if let Some(request) = annotated.request {
            return request;
        }
        let mut request = self.initial_request(annotated, bounds);
        if let Some(limit) = limit {
            let raised_for_ratio = (limit / bounds.max_ratio).ceil();
            request = request.max(raised_for_ratio);
            // An annotated limit below the request is the user's mistake, which `fit` reports.
            if annotated.limit.is_none() {
                request = request.min(limit);
            }
        }
        request.min(bounds.max_request).floor()
    }

    fn read_annotation(
        &self,
        annotations: &Annotations,
        kind: AmountKind,
    ) -> Result<Option<Quantity>, Refusal> {
        let name = self.resource.annotation(kind);
        let Some(text) = annotations.get(name) else {
            return Ok(None);
        };
        let Some(quantity) = Quantity::parse(text) else {
            let expected = "expected a quantity such as 100m or 128Mi";
            return Err(Refusal::bad_value(name, text, expected));
        };
        Ok(Some(quantity))
    }

    fn to_quantity(&self, amount: f64) -> Result<Quantity, Refusal> {
        Quantity::parse(&self.resource.format(amount))
            .ok_or_else(|| self.no_room(UnmetBound::NoQuantity))
    }

    fn no_room(&self, cause: UnmetBound) -> Refusal {
        Refusal::NoRoom {
            resource: self.resource.name(),
            cause,
        }
    }
}
