//! Estimating what a request adds to the audit log, from lengths alone.

use std::time::Duration;

use http::{StatusCode, header};

use super::identity;
use crate::api::{
    protobuf,
    route::{Route, Verb},
};
use crate::engine::request::Incoming;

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
/// The log is JSON, which spells out the field names that protobuf numbers.
const JSON_PER_100_PROTOBUF_BYTES: usize = 180;
/// A create is logged with its defaults filled in, and a pod has many.
const POD_DEFAULTS: usize = 400;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum AuditProfile {
    /// Amazon EKS's: bodies for writes to most built-in kinds, metadata for the rest
    Eks,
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
            Self::Metadata => "metadata",
            Self::RequestResponse => "request-response",
        }
    }

    fn level(self, route: &Route<'_>, path: &str) -> Level {
        match self {
            Self::Eks => eks_level(route, path),
            Self::Metadata => Level::Metadata,
            Self::RequestResponse => Level::RequestResponse,
        }
    }
}

fn eks_level(route: &Route<'_>, path: &str) -> Level {
    match (route.resource.group, route.resource.plural) {
        (_, "") if path.starts_with("/healthz") || path == "/version" => Level::None,
        ("", "events") => Level::None,
        (_, "")
        | ("", "secrets" | "configmaps")
        | ("authentication.k8s.io", "tokenreviews")
        | ("coordination.k8s.io", _) => Level::Metadata,
        _ if route.verb.is_write() && route.resource.is_built_in() => Level::RequestResponse,
        _ => Level::Metadata,
    }
}

/// A request and what came of it.
pub struct Exchange<'a> {
    pub request: Incoming<'a>,
    /// The code and the body's length (0 if streamed). `None` when no reply came.
    pub reply: Option<(StatusCode, usize)>,
    /// Until the reply's headers.
    pub elapsed: Duration,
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
        let (code, reply) = exchange.reply.unwrap_or((StatusCode::OK, 0));
        let mut bytes = self.records(request.route, request.path, agent);
        if !code.is_success() {
            bytes += reply.saturating_sub(STATUS_FRAME.len());
        }
        if level == Level::RequestResponse {
            let body = request.body.map_or(&[][..], |body| body);
            let accept = request.headers.get(header::ACCEPT);
            let gets_protobuf = accept
                .is_some_and(|accept| accept.as_bytes().starts_with(b"application/vnd.kubernetes"))
                && request.route.resource.is_built_in();
            bytes += BODIES.len()
                + as_json(body.len(), body.starts_with(protobuf::MAGIC))
                + as_json(reply, gets_protobuf);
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

fn as_json(length: usize, is_protobuf: bool) -> usize {
    if is_protobuf {
        length * JSON_PER_100_PROTOBUF_BYTES / 100
    } else {
        length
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
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            let route = Route::parse(&method.parse().unwrap(), path, "");
            assert_eq!(eks_level(&route, path), expected, "{request}");
        }
    }
}
