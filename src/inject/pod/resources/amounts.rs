//! Reads the amounts of CPU and memory that a pod and its containers ask for.

use serde_json::Value;

use crate::{
    api::quantity::Quantity,
    inject::pod::fields::{containers, list},
};

/// A resource that the sidecar asks for. Its unit is a millicore or a MiB.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Resource {
    Cpu,
    Memory,
}

/// One of the two amounts that a `resources` field has for each resource.
#[derive(Clone, Copy)]
pub enum AmountKind {
    Request,
    Limit,
}

impl Resource {
    /// Both resources.
    pub const ALL: [Self; 2] = [Self::Cpu, Self::Memory];

    /// The resource's key in `requests` and `limits`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    /// The name of the annotation that sets the sidecar's request or limit.
    pub fn annotation(self, kind: AmountKind) -> &'static str {
        match (self, kind) {
            (Self::Cpu, AmountKind::Request) => "cpu-request",
            (Self::Cpu, AmountKind::Limit) => "cpu-limit",
            (Self::Memory, AmountKind::Request) => "memory-request",
            (Self::Memory, AmountKind::Limit) => "memory-limit",
        }
    }

    /// Writes an amount as a Kubernetes quantity, such as `10m`. A negative amount becomes zero.
    pub fn format(self, amount: f64) -> String {
        let amount = amount.max(0.0);
        match self {
            Self::Cpu => format!("{amount}m"),
            Self::Memory => format!("{amount}Mi"),
        }
    }

    /// Converts a quantity to millicores or MiB.
    pub fn in_units(self, quantity: &Quantity) -> f64 {
        let unit = match self {
            Self::Cpu => 1e-3,
            Self::Memory => f64::from(1 << 20),
        };
        // Six decimals drop the noise of the division, which would be rounded up to a whole unit.
        (quantity.amount / unit * 1e6).round() / 1e6
    }

    /// Reads a JSON quantity in millicores or MiB. `None` if it is absent or invalid.
    pub fn parse(self, quantity: &Value) -> Option<f64> {
        Quantity::of(quantity).map(|quantity| self.in_units(&quantity))
    }

    /// The request or limit in the `resources` of `owner`, which is a container or a pod's spec.
    pub fn amount(self, kind: AmountKind, owner: &Value) -> Option<f64> {
        let read = |field: &str| self.parse(&owner["resources"][field][self.name()]);
        match kind {
            // Kubernetes sets a missing request to the limit.
            AmountKind::Request => read("requests").or_else(|| read("limits")),
            AmountKind::Limit => read("limits"),
        }
    }

    /// The sum over the containers of `pod` that run at the same time, at its highest.
    ///
    /// Native sidecars run all the time. Beside them runs either one init container, or everything
    /// in `spec.containers`.
    pub fn total(self, kind: AmountKind, pod: &Value) -> f64 {
        let amount = |container| self.amount(kind, container).unwrap_or(0.0);
        let mut sidecars = 0.0;
        let mut others: f64 = list(&pod["spec"]["containers"]).iter().map(amount).sum();
        for container in list(&pod["spec"]["initContainers"]) {
            if container["restartPolicy"] == "Always" {
                sidecars += amount(container);
            } else {
                others = others.max(amount(container));
            }
        }
        sidecars + others
    }

    /// The request or limit of each container. `None` if one lacks it, or if there is no container.
    pub fn of_every_container(self, kind: AmountKind, pod: &Value) -> Option<Vec<f64>> {
        let mut amounts = Vec::new();
        for container in containers(pod) {
            amounts.push(self.amount(kind, container)?);
        }
        if amounts.is_empty() {
            return None;
        }
        Some(amounts)
    }

    /// Whether each container of `pod` has a limit on this resource.
    pub fn is_limited_in_every_container(self, pod: &Value) -> bool {
        self.of_every_container(AmountKind::Limit, pod).is_some()
    }
}
