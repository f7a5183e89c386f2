//! Parses Google's LogEntry. It has no URI and no HTTP code, so both are derived from other fields.

use std::borrow::Cow;

use super::{
    Event, Stage, StatusReason, Timestamp,
    partial_json::{object_or_array, text_at, value_at},
};

/// Parses one entry. Returns `None` if it is from a service other than Kubernetes.
pub fn parse(entry: &[u8]) -> Option<Event<'_>> {
    let payload = value_at(entry, &["protoPayload"])
        .or_else(|| value_at(entry, &["protopayload_auditlog"]))
        .unwrap_or_default();
    let service = text_at(payload, &["serviceName"]);
    if !service.is_empty() && service != "k8s.io" {
        return None;
    }

    // A method's name is like `io.k8s.core.v1.services.patch`.
    let method = text_at(payload, &["methodName"]);
    let verb = method.rsplit('.').next().unwrap_or_default();
    let is_dry_run = value_at(entry, &["labels", "command.gke.io/dryRun"]).is_some();
    let target = RequestTarget::new(&text_at(payload, &["resourceName"]), verb, is_dry_run);
    let (code, reason) = http_status(&text_at(payload, &["status", "code"]));

    // A long request, such as a watch, has one entry for its start and another for its end.
    let is_first = is_true(entry, &["operation", "first"]);
    let is_last = is_true(entry, &["operation", "last"]);
    let logged = Timestamp::parse(&text_at(entry, &["timestamp"]));
    let received = if is_last && !is_first { None } else { logged };
    let stage = if is_first && !is_last {
        Stage::ResponseStarted
    } else {
        Stage::ResponseComplete
    };

    let mut id = text_at(entry, &["operation", "id"]);
    if id.is_empty() {
        id = text_at(entry, &["insertId"]);
    }
    Some(Event {
        id,
        stage,
        verb: verb.to_owned().into(),
        uri: target.uri.into(),
        user: text_at(payload, &["authenticationInfo", "principalEmail"]),
        source_ip: text_at(payload, &["requestMetadata", "callerIp"]),
        user_agent: text_at(payload, &["requestMetadata", "callerSuppliedUserAgent"]),
        object_name: target.created_name.into(),
        code: Some(code),
        reason,
        request: body(payload, "request").or_else(|| body(payload, "requestJson")),
        response: body(payload, "response").or_else(|| body(payload, "responseJson")),
        is_reordered: true,
        received,
        logged,
        is_free: text_at(entry, &["logName"]).ends_with("activity"),
        ..Event::default()
    })
}

fn is_true(entry: &[u8], path: &[&str]) -> bool {
    matches!(value_at(entry, path), Some(b"true" | b"\"true\""))
}

fn body<'a>(payload: &'a [u8], key: &str) -> Option<Cow<'a, [u8]>> {
    value_at(payload, &[key]).and_then(object_or_array)
}

/// What a request was for, in the apiserver's terms.
#[derive(Default)]
struct RequestTarget {
    uri: String,
    /// The name of the object, if the request is a create.
    created_name: String,
}

impl RequestTarget {
    /// `resource_name` is like `<group or core>/<version>/…`.
    fn new(resource_name: &str, verb: &str, is_dry_run: bool) -> Self {
        let mut segments: Vec<_> = resource_name
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        // An object is a group, version, resource and name, perhaps with a namespace in between.
        let ends_with_object_name = match segments.get(2) {
            Some(&"namespaces") => matches!(segments.len(), 4 | 6),
            _ => segments.len() == 4,
        };
        // A create is a POST to the collection, but GKE appends the new object's name.
        let created_name = if verb == "create" && ends_with_object_name {
            segments.pop()
        } else {
            None
        };
        let path = match segments[..] {
            [] => return Self::default(),
            ["core", ref rest @ ..] => format!("/api/{}", rest.join("/")),
            ["api" | "apis" | "openapi", ..] | [_] => format!("/{}", segments.join("/")),
            _ => format!("/apis/{}", segments.join("/")),
        };
        let query = if verb == "watch" {
            "?watch=true&resourceVersion=1"
        } else if is_dry_run {
            "?dryRun=All"
        } else {
            ""
        };
        Self {
            uri: path + query,
            created_name: created_name.unwrap_or_default().into(),
        }
    }
}

/// Converts a gRPC status code to an HTTP one. gRPC has two codes for a 409.
fn http_status(grpc_code: &str) -> (u16, StatusReason) {
    match grpc_code {
        "" | "0" => (200, StatusReason::NotLogged),
        "3" => (400, StatusReason::Other),
        "5" => (404, StatusReason::NotLogged),
        "6" | "10" => (409, StatusReason::NotLogged),
        "7" => (403, StatusReason::Other),
        "8" => (429, StatusReason::Other),
        "9" => (422, StatusReason::Other),
        "16" => (401, StatusReason::Other),
        _ => (500, StatusReason::Other),
    }
}
