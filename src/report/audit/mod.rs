//! Estimating how many bytes a request adds to the apiserver's audit log.
//!
//! An estimate adds up the lengths of the parts of an audit record. It is made for every request,
//! so it parses no body. Start at [`AuditEstimator::exchange_bytes`]. [`profile`] says which parts a
//! cluster logs, [`identity`] sizes the caller's part, and [`body`] sizes the bodies.
//!
//! The cluster test `audit_bytes` compares the estimates with a real apiserver's log.

mod body;
mod identity;
mod profile;

use http::header;
use profile::AuditLevel;
pub use profile::AuditProfile;

use super::exchange::Exchange;
use crate::api::route::{Route, Verb};

/// The text that every audit record has, whatever the request.
const EMPTY_RECORD: &str = concat!(
    r#"{"kind":"Event","apiVersion":"audit.k8s.io/v1","level":"Metadata","#,
    r#""auditID":"00000000-0000-0000-0000-000000000000","stage":"ResponseComplete","#,
    r#""requestURI":"","verb":"","user":,"sourceIPs":["10.0.100.100"],"#,
    r#""responseStatus":{"metadata":{},"code":200},"#,
    r#""requestReceivedTimestamp":"2000-01-01T00:00:00.000000Z","#,
    r#""stageTimestamp":"2000-01-01T00:00:00.000000Z","#,
    r#""annotations":{"authorization.k8s.io/decision":"allow","authorization.k8s.io/reason":""}}"#,
    "\n"
);
/// The text that a request for a resource adds, apart from the values.
const EMPTY_OBJECT_REF: &str = r#""objectRef":{"resource":"","apiVersion":""},"#;
/// The text that the level `RequestResponse` adds, apart from the two bodies.
const BODY_KEYS: &str = r#"RequestResponse"requestObject":,"responseObject":,"#;
/// The part of a `Status` reply that the record's `responseStatus` does not repeat.
const EMPTY_STATUS: &str = r#"{"kind":"Status","apiVersion":"v1","metadata":{},"code":404}"#;
/// A create is logged with its defaults filled in, and those of a pod take about this many bytes.
const POD_DEFAULTS_BYTES: usize = 400;

/// Estimates the size of audit records, for one audit policy and one caller.
#[derive(Clone, Copy)]
pub struct AuditEstimator {
    /// The policy that the cluster is taken to have.
    pub profile: AuditProfile,
    /// The bytes in each record that name the caller and say why it was allowed.
    identity_bytes: usize,
}

impl AuditEstimator {
    /// `token` is the bearer token that the proxy sends to the apiserver, if it has one.
    pub fn new(profile: AuditProfile, token: Option<&str>) -> Self {
        Self {
            profile,
            identity_bytes: identity::audit_bytes(token),
        }
    }

    /// The bytes that a client's request adds to the log if it reaches the apiserver.
    pub fn exchange_bytes(&self, exchange: &Exchange<'_>) -> u64 {
        let request = &exchange.request;
        let level = self.profile.level(request.route, request.path);
        if level == AuditLevel::None {
            return 0;
        }
        let user_agent = request.headers.get(header::USER_AGENT);
        let user_agent_length = user_agent.map_or(0, |value| value.len());
        let mut bytes = self.metadata_bytes(request.route, request.path, user_agent_length);

        let has_failed = exchange.reply.is_some_and(|reply| reply.is_error());
        if level == AuditLevel::Metadata && !has_failed {
            return bytes as u64;
        }
        let bodies = body::lengths_as_json(exchange);
        if has_failed {
            // Even at the level `Metadata`, `responseStatus` holds the error's message and details.
            bytes += bodies.reply.saturating_sub(EMPTY_STATUS.len());
        }
        if level == AuditLevel::RequestResponse {
            bytes += BODY_KEYS.len() + bodies.request + bodies.reply;
            if creates_pod_spec(request.route) {
                bytes += POD_DEFAULTS_BYTES;
            }
        }
        bytes as u64
    }

    /// The bytes that one of the proxy's own requests adds, without those for the reply's body.
    pub fn own_request_bytes(&self, route: &Route<'_>, path: &str, user_agent: &str) -> u64 {
        match self.profile.level(route, path) {
            AuditLevel::None => 0,
            AuditLevel::Metadata | AuditLevel::RequestResponse => {
                self.metadata_bytes(route, path, user_agent.len()) as u64
            }
        }
    }

    /// The bytes that the reply to one of the proxy's own requests adds, if its body has `length`.
    pub fn own_reply_bytes(&self, route: &Route<'_>, path: &str, length: usize) -> u64 {
        match self.profile.level(route, path) {
            AuditLevel::None | AuditLevel::Metadata => 0,
            AuditLevel::RequestResponse => length as u64,
        }
    }

    /// The size of a request's records at the level `Metadata`.
    fn metadata_bytes(&self, route: &Route<'_>, path: &str, user_agent_length: usize) -> usize {
        let query = route.query.0;
        // Go writes each `&` as `\u0026`, which is five bytes more.
        let escape_bytes = 5 * query.bytes().filter(|byte| *byte == b'&').count();
        let mut bytes = EMPTY_RECORD.len() + self.identity_bytes + route.verb.as_str().len();
        bytes += path.len() + query.len() + escape_bytes;
        bytes += optional_field_bytes("userAgent", user_agent_length);
        if route.is_resource() {
            bytes += EMPTY_OBJECT_REF.len() + route.resource.plural.len() + route.version.len();
            bytes += optional_field_bytes("apiGroup", route.resource.group.len());
            bytes += optional_field_bytes("namespace", route.namespace.len());
            bytes += optional_field_bytes("name", route.name.len());
            bytes += optional_field_bytes("subresource", route.subresource.len());
        }
        // A long-running request is logged when it starts and again when it ends.
        if route.verb == Verb::Watch || route.is_stream() {
            bytes *= 2;
        }
        bytes
    }
}

/// The size of `"name":"value",` in a record, which leaves out a field whose value is empty.
fn optional_field_bytes(name: &str, value_length: usize) -> usize {
    if value_length == 0 {
        return 0;
    }
    name.len() + value_length + r#""":"","#.len()
}

/// Whether the request creates a pod, or a workload that has a pod template.
fn creates_pod_spec(route: &Route<'_>) -> bool {
    let resource = (route.resource.group, route.resource.plural);
    route.verb == Verb::Create
        && route.subresource.is_empty()
        && matches!(resource, ("apps" | "batch", _) | ("", "pods"))
}
