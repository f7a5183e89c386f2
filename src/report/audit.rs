//! Estimating what a request adds to the audit log, without parsing it.

use http::header;

use super::{Exchange, Replied, identity};
use crate::{
    api::{
        media::{Encoding, Framing},
        protobuf,
        route::{Route, Verb},
    },
    engine::Incoming,
};

/// What every record holds, whatever the request.
const SKELETON: &str = concat!(
    r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","#,
    r#""auditID":"00000000-0000-0000-0000-000000000000","stage":"ResponseComplete","#,
    r#""requestURI":"","verb":"","user":,"sourceIPs":["10.0.100.100"],"#,
    r#""responseStatus":{"metadata":{},"code":200},"#,
    r#""requestReceivedTimestamp":"2000-01-01T00:00:00.000000Z","#,
    r#""stageTimestamp":"2000-01-01T00:00:00.000000Z","#,
    r#""annotations":{"authorization.k8s.io/decision":"allow","authorization.k8s.io/reason":""}}"#,
    "\n"
);
const OBJECT_REF: &str = r#""objectRef":{"resource":"","apiVersion":""},"#;
const BODIES: &str = r#"RequestResponse"requestObject":,"responseObject":,"#;
/// The part of a `Status` reply that the record's `responseStatus` does not repeat.
const STATUS_FRAME: &str = r#"{"kind":"Status","apiVersion":"v1","metadata":{},"code":404}"#;
/// Chosen on a small Deployment.
const JSON_PER_MARK: usize = 6;
/// A create is logged with its defaults filled in, and a pod has many.
const POD_DEFAULTS: usize = 400;

/// EKS logs the bodies of writes to these, and not of those to other built-in groups.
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    None,
    /// Also `Request` for a read, which has no body.
    Metadata,
    RequestResponse,
}

impl AuditProfile {
    pub fn label(self) -> &'static str {
        match self {
            Self::Eks => "eks",
            Self::Gke => "gke",
            Self::Metadata => "metadata",
            Self::RequestResponse => "request-response",
        }
    }

    fn level(self, route: &Route<'_>, path: &str) -> Level {
        match self {
            Self::Eks => eks_level(route, path),
            Self::Gke if route.verb.is_write() || is_probe(path) => Level::None,
            Self::Gke | Self::Metadata => Level::Metadata,
            Self::RequestResponse => Level::RequestResponse,
        }
    }
}

fn eks_level(route: &Route<'_>, path: &str) -> Level {
    match (route.resource.group, route.resource.plural) {
        _ if is_probe(path) => Level::None,
        ("", "events") => Level::None,
        _ if !route.verb.is_write() || route.subresource == "token" => Level::Metadata,
        ("", "configmaps") if (route.namespace, route.name) == ("kube-system", "aws-auth") => {
            Level::RequestResponse
        }
        (_, "") | ("", "secrets" | "configmaps") | ("authentication.k8s.io", "tokenreviews") => {
            Level::Metadata
        }
        (group, _) if EKS_GROUPS.contains(&group) => Level::RequestResponse,
        _ => Level::Metadata,
    }
}

/// No managed cluster logs these.
fn is_probe(path: &str) -> bool {
    path.starts_with("/healthz") || path == "/version"
}

#[derive(Clone, Copy)]
pub struct Estimator {
    pub profile: AuditProfile,
    identity: usize,
}

impl Estimator {
    /// `token` is the bearer token that the proxy has upstream.
    pub fn new(profile: AuditProfile, token: Option<&str>) -> Self {
        let identity = identity::audit_bytes(token);
        Self { profile, identity }
    }

    pub fn exchange(&self, exchange: &Exchange<'_>) -> u64 {
        let request = &exchange.request;
        let level = self.profile.level(request.route, request.path);
        if level == Level::None {
            return 0;
        }
        let agent = request.headers.get(header::USER_AGENT);
        let agent = agent.map_or(0, |agent| agent.len());
        let mut bytes = self.records(request.route, request.path, agent);
        let has_failed = exchange.reply.is_some_and(|it| it.code.as_u16() >= 400);
        if !has_failed && level == Level::Metadata {
            return bytes as u64;
        }
        let sent = as_json(request.body.map_or(&[][..], |body| body));
        let reply = exchange.reply.map_or(0, |reply| match reply.body {
            Some(body) => as_json(body),
            None => unread_as_json(&reply, request, sent),
        });
        if has_failed {
            bytes += reply.saturating_sub(STATUS_FRAME.len());
        }
        if level == Level::RequestResponse {
            bytes += BODIES.len() + sent + reply;
            if creates_pod_spec(request.route) {
                bytes += POD_DEFAULTS;
            }
        }
        bytes as u64
    }

    /// For a GET of the proxy's own, without its reply.
    pub fn own_request(&self, route: &Route<'_>, path: &str, agent: &str) -> u64 {
        match self.profile.level(route, path) {
            Level::None => 0,
            _ => self.records(route, path, agent.len()) as u64,
        }
    }

    pub fn own_reply(&self, route: &Route<'_>, path: &str, length: usize) -> u64 {
        match self.profile.level(route, path) {
            Level::RequestResponse => length as u64,
            _ => 0,
        }
    }

    fn records(&self, route: &Route<'_>, path: &str, agent: usize) -> usize {
        let member = |name: &str, length: usize| match length {
            0 => 0,
            _ => name.len() + length + r#""":"","#.len(),
        };
        let query = route.query.0;
        // Go writes each `&` as `\u0026`.
        let escapes = 5 * query.bytes().filter(|byte| *byte == b'&').count();
        let mut bytes = SKELETON.len() + self.identity + route.verb.as_str().len();
        bytes += path.len() + query.len() + escapes + member("userAgent", agent);
        if route.is_resource() {
            bytes += OBJECT_REF.len() + route.resource.plural.len() + route.version.len();
            bytes += member("apiGroup", route.resource.group.len())
                + member("namespace", route.namespace.len())
                + member("name", route.name.len())
                + member("subresource", route.subresource.len());
        }
        // A stream is logged when it starts and again when it ends.
        if route.verb == Verb::Watch || route.is_stream() {
            bytes *= 2;
        }
        bytes
    }
}

fn creates_pod_spec(route: &Route<'_>) -> bool {
    let resource = (route.resource.group, route.resource.plural);
    route.verb == Verb::Create
        && route.subresource.is_empty()
        && matches!(resource, ("apps" | "batch", _) | ("", "pods"))
}

/// The log is JSON, which names the fields that protobuf numbers. Text is the same in both, so
/// what counts is the tags and short lengths, which are mostly control characters.
fn as_json(body: &[u8]) -> usize {
    if !body.starts_with(protobuf::MAGIC) {
        return body.len();
    }
    let is_mark = |byte: &u8| u8::from((1..b' ').contains(byte) & (*byte != b'\n'));
    // In pieces whose sums fit a byte, which the compiler adds many at a time.
    let marks = body
        .chunks(128)
        .map(|it| it.iter().map(is_mark).sum::<u8>());
    body.len() + JSON_PER_MARK * marks.map(usize::from).sum::<usize>()
}

/// `sent` is what the request's body comes to.
fn unread_as_json(reply: &Replied<'_>, request: &Incoming<'_>, sent: usize) -> usize {
    let is_plain_json = Framing::of(reply.headers)
        .is_some_and(|framing| framing.encoding == Encoding::Json && !framing.gzip);
    let returns_what_was_sent = matches!(request.route.verb, Verb::Create | Verb::Update);
    match reply.declared_length() {
        Some(length) if is_plain_json => length,
        _ if returns_what_was_sent && reply.code.is_success() => sent,
        length => length.unwrap_or(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eks_logs_bodies_only_for_writes_to_most_built_in_kinds() {
        for (request, expected) in [
            ("GET /healthz/etcd", Level::None),
            ("GET /version", Level::None),
            ("POST /api/v1/namespaces/a/events", Level::None),
            ("GET /api/v1", Level::Metadata),
            ("GET /api/v1/namespaces/a/pods/b", Level::Metadata),
            ("PUT /api/v1/namespaces/a/secrets/b", Level::Metadata),
            ("PUT /apis/coordination.k8s.io/v1/leases/b", Level::Metadata),
            ("PUT /apis/example.com/v1/events/b", Level::Metadata),
            ("PUT /apis/apps/v1/deployments/b", Level::RequestResponse),
            (
                "PUT /apis/discovery.k8s.io/v1/endpointslices/b",
                Level::Metadata,
            ),
            ("POST /apis/events.k8s.io/v1/events", Level::Metadata),
            ("PUT /apis/node.k8s.io/v1/runtimeclasses/b", Level::Metadata),
            (
                "PUT /api/v1/namespaces/kube-system/configmaps/aws-auth",
                Level::RequestResponse,
            ),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            let route = Route::parse(&method.parse().unwrap(), path, "");
            assert_eq!(eks_level(&route, path), expected, "{request}");
        }
    }
}
