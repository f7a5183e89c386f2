//! The audit policies that `--audit-profile` can name, and the level at which each logs a request.

use crate::api::route::Route;

/// The API groups for whose writes EKS logs the bodies. It does not for the other built-in groups.
const EKS_GROUPS: [&str; 18] = [
    "",
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "apps",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "batch",
    "certificates.k8s.io",
    "extensions",
    "metrics.k8s.io",
    "networking.k8s.io",
    "policy",
    "rbac.authorization.k8s.io",
    "scheduling.k8s.io",
    "settings.k8s.io",
    "storage.k8s.io",
];

/// A cluster's audit policy. The comments on the variants are the flag's help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum AuditProfile {
    /// Amazon EKS's: bodies for writes to most built-in kinds, metadata for the rest
    Eks,
    /// Only what GKE bills: reads, if its Data Access log is on. Writes are free
    Gke,
    /// Metadata for every request
    Metadata,
    /// Both bodies for every request
    RequestResponse,
}

/// How much of a request is logged, as the `level` of a rule in an audit policy says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AuditLevel {
    None,
    /// Also stands for the level `Request` on a read, which has no request body to log.
    Metadata,
    RequestResponse,
}

impl AuditProfile {
    /// The profile's name, as the flag, the report and the metrics spell it.
    pub fn label(self) -> &'static str {
        match self {
            Self::Eks => "eks",
            Self::Gke => "gke",
            Self::Metadata => "metadata",
            Self::RequestResponse => "request-response",
        }
    }

    /// The level at which this policy logs a request.
    pub(super) fn level(self, route: &Route<'_>, path: &str) -> AuditLevel {
        match self {
            Self::Eks => eks_level(route, path),
            // GKE does log writes, but for free.
            Self::Gke if route.verb.is_write() || is_probe(path) => AuditLevel::None,
            Self::Gke | Self::Metadata => AuditLevel::Metadata,
            Self::RequestResponse => AuditLevel::RequestResponse,
        }
    }
}

/// As in an audit policy, the first rule that matches decides.
fn eks_level(route: &Route<'_>, path: &str) -> AuditLevel {
    let resource = (route.resource.group, route.resource.plural);
    if is_probe(path) || resource == ("", "events") {
        return AuditLevel::None;
    }
    if !route.verb.is_write() || route.subresource == "token" {
        return AuditLevel::Metadata;
    }
    match resource {
        ("", "configmaps") if route.namespace == "kube-system" && route.name == "aws-auth" => {
            AuditLevel::RequestResponse
        }
        ("", "secrets" | "configmaps") | ("authentication.k8s.io", "tokenreviews") => {
            AuditLevel::Metadata
        }
        // A path that names no resource.
        (_, "") => AuditLevel::Metadata,
        (group, _) if EKS_GROUPS.contains(&group) => AuditLevel::RequestResponse,
        _ => AuditLevel::Metadata,
    }
}

/// Whether `path` is a health or version check, which no managed cluster logs.
fn is_probe(path: &str) -> bool {
    path.starts_with("/healthz") || path == "/version"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eks_logs_bodies_only_for_writes_to_most_built_in_kinds() {
        for (request, expected) in [
            ("GET /healthz/etcd", AuditLevel::None),
            ("GET /version", AuditLevel::None),
            ("POST /api/v1/namespaces/a/events", AuditLevel::None),
            ("GET /api/v1", AuditLevel::Metadata),
            ("GET /api/v1/namespaces/a/pods/b", AuditLevel::Metadata),
            ("PUT /api/v1/namespaces/a/secrets/b", AuditLevel::Metadata),
            (
                "PUT /apis/coordination.k8s.io/v1/leases/b",
                AuditLevel::Metadata,
            ),
            ("PUT /apis/example.com/v1/events/b", AuditLevel::Metadata),
            (
                "PUT /apis/apps/v1/deployments/b",
                AuditLevel::RequestResponse,
            ),
            (
                "PUT /apis/discovery.k8s.io/v1/endpointslices/b",
                AuditLevel::Metadata,
            ),
            ("POST /apis/events.k8s.io/v1/events", AuditLevel::Metadata),
            (
                "PUT /apis/node.k8s.io/v1/runtimeclasses/b",
                AuditLevel::Metadata,
            ),
            (
                "PUT /api/v1/namespaces/kube-system/configmaps/aws-auth",
                AuditLevel::RequestResponse,
            ),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            let route = Route::parse(&method.parse().unwrap(), path, "");
            assert_eq!(eks_level(&route, path), expected, "{request}");
        }
    }
}
